"""A copy-on-write view of this machine for each job, made with Linux's namespaces and overlays."""
