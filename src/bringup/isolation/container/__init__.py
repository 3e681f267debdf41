"""Containers, through podman or docker: those of jobs, of services and of Docker actions."""
