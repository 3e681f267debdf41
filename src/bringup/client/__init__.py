"""This package calls a server's API for the command line."""
