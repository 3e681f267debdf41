"""Tenstorrent's profiler tests: a called workflow builds, and a job that has a whole T3000 profiles the artifact."""
