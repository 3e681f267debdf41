"""What the history of runs says about tests and metrics. Its queries return plain data that is ready to be JSON."""
