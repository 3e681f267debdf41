from fleets import fleet  # noqa: F401
