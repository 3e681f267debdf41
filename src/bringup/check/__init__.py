"""Find what GitHub rejects, and what it accepts but is surely a mistake."""
