"""Hold the commits that may be to blame, and which of them each one contains. A set of them is the bits of an int."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_


class CommitGraph:
    """This holds the suspect commits between a good commit and a bad one."""

    def __init__(self, good: str, parents: Mapping[str, Sequence[str]]) -> None:
        """Build it from `parents`: the commits that the bad end has and `good` lacks, each after its parents.

        Where a line of them starts at another commit than `good`, that fork is a suspect too: it may be bad, with the
        remedy on the way to `good`.
        """
        outside = (parent for own in parents.values() for parent in own if parent not in parents and parent != good)
        self.forks = list(dict.fromkeys(outside))
        self.suspects = [*self.forks, *parents]
        self.good, self.bad = good, self.suspects[-1]
        self.parents = dict.fromkeys(self.forks, ()) | dict(parents)
        self.contents = {good: 0}
        for index, commit in enumerate(self.suspects):
            self.contents[commit] = reduce(or_, (self.contents[one] for one in self.parents[commit]), 1 << index)

    def members(self, bits: int) -> list[str]:
        """Return the commits in a set, the oldest first."""
        return [commit for commit, bit in zip(self.suspects, f"{bits:b}"[::-1], strict=False) if bit == "1"]
