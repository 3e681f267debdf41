"""Graphcore's XLA client for IPUs: a lint job on the host, and a Bazel job in a container."""
