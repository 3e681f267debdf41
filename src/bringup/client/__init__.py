"""The command line's side of the server's API."""
