"""This package connects the server to Temporal. Agents load none of it."""
