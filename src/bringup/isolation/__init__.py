"""Where a job's processes run and its files lie."""
