"""Define the outcomes and results of tests, and the base class of the readers of logs."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

# How a test ended. These numbers are stored. They are bits, so that a test can have both passed and failed.
SKIPPED = 0
PASSED = 1
FAILED = 2
FLAKY = PASSED | FAILED
WORDS: tuple[Literal["skipped", "passed", "failed", "flaky"], ...] = ("skipped", "passed", "failed", "flaky")

MAX_TESTS = 500_000
MAX_OUTPUTS = 1000  # more than a report lists, since a new failure may come after many old ones
_END_LINES = 40
_LINE_LENGTH = 300


class Excerpt:
    """This keeps the first and the last lines of a text of any length."""

    def __init__(self, text: str = "") -> None:
        self._first: list[str] = []
        self._last: deque[str] = deque(maxlen=_END_LINES)
        self._count = 0
        for line in text.splitlines():
            self.add(line)

    def add(self, line: str) -> None:
        """Add a line, cut to a limited length."""
        (self._first if self._count < _END_LINES else self._last).append(line[:_LINE_LENGTH])
        self._count += 1

    def __str__(self) -> str:
        left_out = self._count - len(self._first) - len(self._last)
        gap = [f"… {left_out:,} more lines …"] if left_out else []
        return "\n".join([*self._first, *gap, *self._last]).strip("\n")


@dataclass(slots=True)
class TestResult:
    """The result of one test in one job."""

    outcome: int
    seconds: float | None = None
    step: int = 0  # none, for a file; ResultMerger fills in these three
    suite: str = ""
    output: str = ""


@dataclass
class TestSession:
    """This collects the results of one run of a tool, from its first line to its summary."""

    suite: str  # the tool, with the name of what it ran if it always prints that
    results: dict[str, TestResult] = field(default_factory=dict)
    outputs: dict[str, Excerpt] = field(default_factory=dict)
    passed: int = 0  # by its summary, which also counts those that it did not name
    is_whole: bool = False  # it came to its end, and left no test out because another had failed
    hides_passes: bool = False  # it leaves tests unnamed, and does not count them either

    def add(self, name: str, outcome: int, seconds: float | None = None) -> None:
        """Add a result. A test that is reported twice has both outcomes."""
        if known := self.results.get(name):
            known.outcome |= outcome
            known.seconds = known.seconds if seconds is None else seconds
        elif len(self.results) <= MAX_TESTS:
            self.results[name] = TestResult(outcome, seconds)

    def output_of(self, name: str) -> Excerpt:
        """Return the excerpt that collects a test's output. Past the limit, it is not kept."""
        has_room = len(self.outputs) < MAX_OUTPUTS
        return self.outputs.setdefault(name, Excerpt()) if has_room else self.outputs.get(name, Excerpt())

    @property
    def unnamed_passes(self) -> int:
        """Return how many tests passed by the summary without being named."""
        return max(0, self.passed - sum(result.outcome & PASSED for result in self.results.values()))


class TestLogReader:
    """This follows one tool through the lines of one stream."""

    tool: str

    def __init__(self, on_session: Callable[[TestSession], None]) -> None:
        self._on_session = on_session
        self._reset()

    def read(self, line: str) -> bool:
        """Read one line, and tell whether it is this tool's.

        What a test prints is, so that a tool inside a test is not counted.
        """
        raise NotImplementedError

    def finish(self) -> None:
        """Pass on the results, at the end of a session or of the stream."""
        if self._session.results or self._session.passed or self._session.hides_passes:
            self._on_session(self._session)
        self._reset()

    def _reset(self) -> None:
        self.is_busy = False  # while it is, it sees every line, with or without a marker of `sniff`
        self._session = TestSession(self.tool)
        self._output: Excerpt | None = None  # where lines go at present

    def _capture(self, line: str) -> bool:
        if self._output:
            self._output.add(line)
        return self._output is not None
