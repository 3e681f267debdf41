"""Decide what runs when. Facts go in and commands come out; nothing here has a clock, a disk or a network."""
