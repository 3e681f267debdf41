"""Run one job: its steps, their contexts and commands, and the masking of what they print."""
