"""How a test ended. These numbers are stored. They are bits, so that a test can have both passed and failed."""

from __future__ import annotations

SKIPPED = 0
PASSED = 1
FAILED = 2
FLAKY = PASSED | FAILED

WORDS = ("skipped", "passed", "failed", "flaky")
