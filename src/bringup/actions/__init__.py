"""Actions: finding them, and the ones that are built in."""
