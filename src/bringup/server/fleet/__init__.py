"""This package tracks a fleet's agents and the jobs that are placed on them, and serves the routes that they call."""
