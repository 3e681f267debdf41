"""Find which of many byte strings a text holds, at a cost that does not grow with their number."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import islice

from bringup.system.files import read_or_empty

_KEY_BYTES = 8  # as many as Hyperscan looks a literal up by, from its end
_LITERAL_BYTES = 20  # longer ones are slower to compile, and shorter ones are often found without their pattern
_BATCH_PATTERNS = 2**14  # about a second of compiling, which a cancel cannot interrupt
# Vectorscan 5.4.12 can miss a short literal at the end of a small text, and can read past the end of a text.
_PADDING = bytes(128)

# Costs, each as the number of bytes that could be searched for one pattern in that time.
_COST_OF_A_SEARCH = 128
_COST_OF_A_LOOK_UP = 128
_COST_OF_THE_IMPORT = 2**23
_COST_OF_COMPILING_A_PATTERN = 2**12  # an eighth of the truth, since a job that has printed much goes on to print more


class PatternSet:
    """This searches for a set of byte strings. Any thread may add to it and search.

    Hyperscan searches fastest, but is slow to compile and cannot be added to. So new patterns are searched for without
    it until that has cost enough to pay for compiling a batch. A run that prints little never compiles.
    """

    def __init__(self, patterns: Iterable[bytes] = ()) -> None:
        self.patterns: set[bytes] = set()
        self.longest = 0
        self._keys: dict[bytes, bytes] = {}  # for each pattern, a short part that tells it from the others
        self._used_keys: set[bytes] = set()
        self._padded: dict[bytes, list[bytes]] = {}  # base64 by its text without the last group, which is found first
        self._batches: list[_CompiledMatcher] = []  # in the order of `_keys`; the last is replaced until it is full
        self._full_batches = 0
        self._recent = _RecentPatterns()
        self._cost = 0  # of searching for the recent ones
        self._lock = threading.Lock()
        self._compiling = threading.Lock()
        self.add(set(patterns))

    def __reduce__(self) -> tuple[type[PatternSet], tuple[set[bytes]]]:
        return PatternSet, (self.patterns,)

    def add(self, patterns: set[bytes]) -> None:
        """Add patterns, of which none is empty."""
        with self._lock:
            new = patterns - self.patterns
            self.patterns |= new
            self.longest = max([self.longest, *map(len, new)])
            keys = {}
            for pattern in new:
                if pattern[-1:] == b"=" and (unpadded := pattern[:-4]) in self.patterns and unpadded[-1:] != b"=":
                    self._padded.setdefault(unpadded, []).append(pattern)
                    continue
                if (key := pattern[-_KEY_BYTES:]) in self._used_keys:
                    key = self._unused_key(pattern) or key
                self._used_keys.add(key)
                keys[pattern] = key
            self._keys |= keys
            self._recent.add(keys)

    def candidates(self, data: bytes, *, may_compile: bool) -> list[bytes]:
        """Return every pattern that is in the data, and perhaps a few of which only a part is."""
        self._cost += self._recent.cost(len(data))
        if may_compile and self._is_worth_compiling() and _processor_runs_hyperscan():
            self._compile_batch()
        with self._lock:
            found = self._recent.candidates(data)
            for batch in self._batches:
                found += batch.candidates(data)
            return found + [padded for pattern in found for padded in self._padded.get(pattern, ())]

    def _unused_key(self, pattern: bytes) -> bytes | None:
        """Return a part of a pattern that is not yet a key.

        Patterns with one key, such as addresses in one domain, are compared one by one wherever that key occurs.
        """
        parts = (pattern[end - _KEY_BYTES : end] for end in range(len(pattern), _KEY_BYTES - 1, -1))
        return next((part for part in parts if part not in self._used_keys), None)

    def _is_worth_compiling(self) -> bool:
        count = min(len(self._keys) - self._full_batches * _BATCH_PATTERNS, _BATCH_PATTERNS)
        return self._cost > _COST_OF_THE_IMPORT + _COST_OF_COMPILING_A_PATTERN * count

    def _compile_batch(self) -> None:
        """Compile the patterns that follow the full batches. Threads that may not compile go on searching meanwhile."""
        with self._compiling:
            if not self._is_worth_compiling():  # another thread has just done it
                return
            with self._lock:
                start = self._full_batches * _BATCH_PATTERNS
                keys = dict(islice(self._keys.items(), start, start + _BATCH_PATTERNS))
            batch = _CompiledMatcher(keys)
            with self._lock:
                self._batches[self._full_batches :] = [batch]
                if len(keys) == _BATCH_PATTERNS:
                    self._full_batches += 1
                self._recent, self._cost = _RecentPatterns(), 0
                self._recent.add(dict(islice(self._keys.items(), start + len(keys), None)))


@cache
def _processor_runs_hyperscan() -> bool:
    """Return whether Hyperscan is installed for this processor, as pyproject.toml says, and can run on it.

    On x86 it kills a process that lacks SSE 4.2, as in a virtual machine with QEMU's default processor.
    """
    if (machine := os.uname().machine) != "x86_64":
        return machine in ("aarch64", "arm64")
    description = read_or_empty("/proc/cpuinfo")  # macOS has none, and no such processors
    return not description or {"sse4_2", "popcnt"} <= set(description.split())


class _RecentPatterns:
    """These patterns are not compiled yet. A few are searched for one by one, and many are looked up by their keys."""

    def __init__(self) -> None:
        self.patterns: list[bytes] = []
        self._by_key: dict[bytes, list[bytes]] = {}
        self._key_lengths: set[int] = set()

    def add(self, keys: Mapping[bytes, bytes]) -> None:
        """Add patterns, each with its key."""
        self.patterns += keys
        self._key_lengths.update(map(len, keys.values()))
        for pattern, key in keys.items():
            self._by_key.setdefault(key, []).append(pattern)

    def cost(self, size: int) -> int:
        """Return the cost of searching that many bytes."""
        return min(self._cost_of_finding(size), self._cost_of_looking_up(size))

    def candidates(self, data: bytes) -> list[bytes]:
        """Return every pattern that is in the data, and perhaps a few more."""
        if self._cost_of_finding(len(data)) <= self._cost_of_looking_up(len(data)):
            return [pattern for pattern in self.patterns if data.find(pattern) >= 0]
        parts = (data[start : start + length] for length in self._key_lengths for start in range(len(data)))
        return [pattern for key in set(filter(self._by_key.__contains__, parts)) for pattern in self._by_key[key]]

    def _cost_of_finding(self, size: int) -> int:
        return len(self.patterns) * (_COST_OF_A_SEARCH + size)

    def _cost_of_looking_up(self, size: int) -> int:
        return len(self._key_lengths) * size * _COST_OF_A_LOOK_UP


class _CompiledMatcher:
    """This searches in one pass for what leads up to the key of each pattern. One thread at a time may use it."""

    def __init__(self, keys: Mapping[bytes, bytes]) -> None:
        import hyperscan

        by_literal: dict[bytes, list[bytes]] = {}
        self._always: list[bytes] = []
        for pattern, key in keys.items():
            literal = pattern[: pattern.rindex(key) + len(key)][-_LITERAL_BYTES:]
            if b"\0" in literal:  # the library takes C strings
                self._always.append(pattern)
            else:
                by_literal.setdefault(literal, []).append(pattern)
        self._patterns = list(by_literal.values())
        self._database = hyperscan.Database()
        if by_literal:
            self._database.compile(list(by_literal), flags=hyperscan.HS_FLAG_SINGLEMATCH, literal=True)

    def candidates(self, data: bytes) -> list[bytes]:
        """Return every pattern that is in the data, and perhaps a few more."""
        found = self._always.copy()
        if self._patterns:
            self._database.scan(data + _PADDING, lambda index, *_: found.extend(self._patterns[index]))
        return found
