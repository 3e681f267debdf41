"""Split pytest's sections ERRORS and FAILURES into the outputs of tests. They name a test without its file."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bringup.reports.results import MAX_OUTPUTS, Excerpt

_TITLE = re.compile(r"_+ (?:ERROR (?:at \w+ of|collecting) |\[doctest\] )?(.*[^_ ].*) _+$")
_LOCATION = re.compile(r"\S.*?:\d+: ")
_SUBTEST = re.compile(r" [\[(]")


class _Block(NamedTuple):
    title: str  # empty with --tb=line
    heading: str
    text: Excerpt


class OutputSection:
    """This reads one section, in which each failure has a block of lines."""

    def __init__(self, width: int) -> None:
        self.titles: set[str] = set()
        self._width = width  # of pytest's own headings
        self._blocks: list[_Block] = []
        self._text: Excerpt | None = None
        self._has_titles = self._starts_with_error = self._follows_location = False

    def read(self, line: str) -> None:
        """Read one line."""
        title = _TITLE.match(line)
        if not self._blocks:
            self._has_titles, self._starts_with_error = bool(title), line.startswith("E ")
        if title and self._has_titles:
            self._begin(title[1], line)
            return
        if not self._has_titles:  # a block ends with its location, and before pytest 9 has nothing else
            is_next = self._follows_location and (line.startswith("E ") or not self._starts_with_error)
            if is_next or not self._blocks:
                self._begin("", "")
            self._follows_location = bool(_LOCATION.match(line))
        if self._text:
            self._text.add(line)

    def outputs(self, names: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Yield pieces of output with the names of their tests. `names` are in the order that pytest reported them."""
        if not self._has_titles:
            if len(self._blocks) == min(len(names), MAX_OUTPUTS):
                yield from ((name, str(block.text)) for name, block in zip(names, self._blocks, strict=False))
            return
        owners, name = self._owners(names), ""
        for index, block in enumerate(self._blocks):
            name = owners.get(index, name)  # a heading that is no test's was printed by the test before it
            if name:
                yield name, str(block.text) if index in owners else f"{block.heading}\n{block.text}"

    def _begin(self, title: str, heading: str) -> None:
        self._text = Excerpt() if len(self._blocks) < MAX_OUTPUTS else None
        if self._text:
            self._blocks.append(_Block(title, heading, self._text))
            self.titles.add(title)

    def _owners(self, names: Sequence[str]) -> dict[int, str]:
        """Return the test of each block that begins a test's output, by the block's index."""
        tests, blocks = defaultdict(list), defaultdict(list)
        for name in names:
            tests[title_of(name)].append(name)
        for index, block in enumerate(self._blocks):
            blocks[block.title if block.title in tests else _SUBTEST.split(block.title)[0]].append(index)
        owners: dict[int, str] = {}
        for title in tests.keys() & blocks.keys():
            own = [index for index in blocks[title] if len(self._blocks[index].heading) >= self._width] or blocks[title]
            owners |= dict.fromkeys(own, tests[title][-1]) | dict(zip(own, tests[title], strict=False))
        return owners


def title_of(name: str) -> str:
    """Return the title that pytest gives the output of a test, as "TestK.test_add[a::b]"."""
    function, bracket, parameters = name.partition("::")[2].partition("[")
    return function.replace("::", ".") + bracket + parameters or name
