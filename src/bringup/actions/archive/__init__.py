"""Packing a job's files and unpacking them safely: bringup's own format for caches, and zip for artifacts."""
