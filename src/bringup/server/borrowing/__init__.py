"""This package lends devices to people. A borrowing is a run with one job, whose last step is a shell."""
