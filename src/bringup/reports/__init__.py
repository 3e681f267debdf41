"""Readers of what test tools print and write. They touch no clock, disk or network."""
