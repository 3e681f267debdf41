"""Workflow and action files, from bytes to a frozen model in which every node knows its position."""
