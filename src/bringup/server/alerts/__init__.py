"""This package tells people what needs them: `checks.py` finds the changes, and `outbox.py` logs and sends them."""
