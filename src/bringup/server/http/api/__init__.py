"""This package serves the routes under /api/. The guard has checked that the caller is at least a viewer."""
