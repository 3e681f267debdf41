"""Add comments and empty tables to a TOML text, or uncomment a setting. Its other lines stay as and where they are."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from typing import Any

Keys = tuple[str, ...]

_KEY = r"""(?:[\w-]+|"(?:[^"\\]|\\.)*"|'[^']*')"""
_HEADER = re.compile(rf"\s*(#?)\s*\[\[?\s*({_KEY}(?:\s*\.\s*{_KEY})*)\s*\]\]?\s*(#.*)?")
_COMMENTED_KEY = re.compile(rf"\s*#\s*({_KEY})\s*=.*")


def quoted(text: str) -> str:
    """Write a text as a TOML string."""
    return _escaped('"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"')


def key(name: str) -> str:
    """Write a name as a TOML key, in quotes if it needs them."""
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else quoted(name)


class TomlEditor:
    """This adds lines to a TOML text, in which names ignore case."""

    def __init__(self, text: str) -> None:
        self.added: dict[str, list[str]] = {}  # the new lines, by the header of their table
        self._lines = text.removesuffix("\n").split("\n") if text else []
        self._values = tomllib.loads(text)

    @property
    def text(self) -> str:
        """Return the edited text."""
        return "".join(f"{line}\n" for line in self._lines)

    def sets(self, keys: Keys) -> bool:
        """Return whether the text sets this key."""
        return self._spelling(keys)[1]

    def has(self, keys: Keys) -> bool:
        """Return whether the key is set, or a comment has the line that would set it."""
        table: Keys = ()
        for line in self._lines:
            if header := _HEADER.fullmatch(line):
                table = _keys(header[2])
            offer = _COMMENTED_KEY.fullmatch(line)
            if _is_same((*table, *_keys(offer[1])) if offer else table, keys):
                return True
        return self.sets(keys)

    def mentions(self, name: str) -> bool:
        """Return whether the name stands in quotes anywhere, even in a comment."""
        return quoted(name).lower() in self.text.lower()

    def add(self, table: Keys, comments: Sequence[str]) -> None:
        """Add comments under a table's header.

        TOML allows no header for a table that is written inline or with dots, so those go at the end.
        """
        if not comments:
            return
        header, *lines = self._shown(table, comments)
        if block := self._comments_under(table):
            self._lines[block.stop : block.stop] = lines
        elif _is_valid([*self._lines, header]):
            self._lines += ["", header, *lines] if self._lines else [header, *lines]
        else:
            self._lines += ["", "# Add these where the file has this table.", f"# {header}", *lines]

    def uncomment(self, table: Keys, name: str) -> bool:
        """Remove the '#' before a setting below a table's header, and return whether the text now sets it."""
        block = self._comments_under(table) or slice(0, 0)
        for number in range(block.start, block.stop):
            comment = self._lines[number]
            lines = [*self._lines[:number], setting := comment.lstrip("# "), *self._lines[number + 1 :]]
            if (offer := _COMMENTED_KEY.fullmatch(comment)) and _keys(offer[1]) == (name,) and _is_valid(lines):
                self._lines = lines
                added = self.added.setdefault(self._shown(table, [])[0], [])
                added[:] = [*(line for line in added if line != comment), setting]
                return True
        return False

    def extend_list(self, table: Keys, name: str, comments: Sequence[str]) -> bool:
        """Add items to a commented-out list with one item to a line, and return whether there is one."""
        block = self._comments_under(table)
        lines = self._lines[block] if block else []
        if not block or f"# {name} = [" not in lines or "# ]" not in lines:
            return False
        end = block.start + lines.index("# ]")
        self._lines[end:end] = self._shown(table, comments)[1:]
        return True

    def _shown(self, table: Keys, comments: Sequence[str]) -> list[str]:
        lines = [f"[{'.'.join(map(key, self._spelling(table)[0]))}]", *(f"# {_escaped(text)}" for text in comments)]
        self.added.setdefault(lines[0], []).extend(lines[1:])
        return lines

    def _comments_under(self, table: Keys) -> slice | None:
        """Find the comments right below a table's header, up to one that would start another table."""
        table = self._spelling(table)[0]
        for start, line in enumerate(self._lines, 1):
            header = _HEADER.fullmatch(line)
            # What only looks like a header, in a string of several lines, does not end a valid text.
            if header and not header[1] and _keys(header[2]) == table and _is_valid(self._lines[:start]):
                below = self._lines[start:]
                block = takewhile(lambda text: text.startswith("#") and not _HEADER.fullmatch(text), below)
                return slice(start, start + len(list(block)))
        return None

    def _spelling(self, keys: Keys) -> tuple[Keys, bool]:
        """Return the keys as the file spells them, and whether the file has all of them."""
        value: Any = self._values
        for depth, name in enumerate(keys):
            own = next((own for own in value if own.lower() == name.lower()), None) if type(value) is dict else None
            if own is None:
                return keys, False
            value, keys = value[own], (*keys[:depth], own, *keys[depth + 1 :])
        return keys, True


def _escaped(text: str) -> str:
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in text)


@cache
def _keys(dotted: str) -> Keys:
    names: list[str] = []
    try:
        value = tomllib.loads(f"{dotted} = 0")
    except tomllib.TOMLDecodeError:
        return ("",)
    while isinstance(value, dict):
        ((name, value),) = value.items()
        names.append(name)
    return tuple(names)


def _is_same(one: Keys, other: Keys) -> bool:
    return [name.lower() for name in one] == [name.lower() for name in other]


def _is_valid(lines: Sequence[str]) -> bool:
    try:
        tomllib.loads("\n".join(lines) + "\n")
    except tomllib.TOMLDecodeError:
        return False
    return True
