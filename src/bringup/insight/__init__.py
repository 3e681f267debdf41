"""What the history of runs says about tests. Its queries return plain data that is ready to be JSON."""
