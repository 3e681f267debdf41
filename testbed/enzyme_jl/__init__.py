"""Enzyme.jl: 27 legs over Julia's versions, systems and builds, with the julia-actions and Codecov."""
