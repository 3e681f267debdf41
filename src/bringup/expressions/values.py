"""Convert and compare the values of the language, which are JSON's."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

Value: TypeAlias = Any  # None, bool, int, float, str, a list of values, or a mapping from strings to values


class ExpressionError(Exception):
    """An expression is malformed or cannot be evaluated. `offset` counts characters into it, from 0."""

    def __init__(self, message: str, offset: int = 0) -> None:
        super().__init__(message)
        self.offset = offset


class Undecided(Exception):
    """An expression reached UNKNOWN, so only a real run can tell its value."""


UNKNOWN = object()  # stands in a context for what is not known yet


class ExactKeys(dict[str, str]):
    """An object whose keys keep their case, as those of `env` do outside Windows."""


_DECIMAL = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_INFINITIES = {"Infinity": math.inf, "+Infinity": math.inf, "-Infinity": -math.inf}


def is_primitive(value: Value) -> bool:
    """Return whether a value is null, a boolean, a number or a string."""
    return value is None or isinstance(value, str | int | float)


def truthy(value: Value) -> bool:
    """Return whether a value counts as true in a condition."""
    if isinstance(value, float) and math.isnan(value):
        return False
    return bool(value) if is_primitive(value) else True


def int_if_whole(number: float) -> float:
    """Return a whole number as an int, which reads better in Python and JSON, though all numbers are doubles."""
    return int(number) if number.is_integer() and abs(number) < 1e15 else number


def parse_number(text: str) -> float:
    """Return the number that `text` spells, or NaN."""
    if _DECIMAL.fullmatch(text):
        return int_if_whole(float(text))
    if text.startswith(("0x", "0o")) and text.isascii() and text.isalnum():
        try:
            bits = int(text, 0)
        except ValueError:
            return math.nan
        if bits < 2**32:  # GitHub reads these as signed 32-bit integers
            return bits - 2**32 if bits >= 2**31 else bits
    return _INFINITIES.get(text, math.nan)


def to_number(value: Value) -> float:
    """Convert a value to a number as GitHub does, or to NaN."""
    if isinstance(value, str):
        return parse_number(value.strip() or "0")
    return float(value or 0) if is_primitive(value) else math.nan


def to_string(value: Value) -> str:
    """Convert a value to a string as GitHub does."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        text = f"{value or 0:.15G}"
        return {"NAN": "NaN", "INF": "Infinity", "-INF": "-Infinity"}.get(text, text)
    return "Object" if isinstance(value, Mapping) else "Array"


def fold(text: str) -> str:
    """Remove differences of case as .NET does: one character at a time, so that `ß` never equals `SS`."""
    if text.isascii():
        return text.upper()
    return "".join(upper if len(upper := letter.upper()) == 1 and letter != "\u0131" else letter for letter in text)


def comparable(left: Value, right: Value) -> tuple[Any, Any]:
    """Return two strings without their case, or else two numbers."""
    if isinstance(left, str) and isinstance(right, str):
        return fold(left), fold(right)
    return to_number(left), to_number(right)


def equal(left: Value, right: Value) -> bool:
    """Compare two values as `==` does."""
    if not (is_primitive(left) and is_primitive(right)):
        return left is right
    left, right = comparable(left, right)
    return bool(left == right)


def overlaid(below: Mapping[str, str], above: Mapping[str, str]) -> dict[str, str]:
    """Merge two mappings whose names ignore case, with `above` winning."""
    return {**{name: value for name, value in below.items() if find_key(above, name) is None}, **above}


def find_key(mapping: Mapping[str, Any], key: str) -> str | None:
    """Return the key of `mapping` that differs from `key` in case at most."""
    if key in mapping:
        return key
    if isinstance(mapping, ExactKeys):
        return None
    folded = fold(key)
    return next((own for own in mapping if fold(own) == folded), None)


def look_up(mapping: Mapping[str, Value], key: str) -> Value:
    """Return the value under a key in any case, or None."""
    own = find_key(mapping, key)
    return None if own is None else mapping[own]


def value_at(payload: Value, *keys: str) -> Value:
    """Return the value under nested keys, or None.

    A payload is the user's own JSON, so anything in it may be missing or of another type.
    """
    for key in keys:
        payload = payload.get(key) if isinstance(payload, Mapping) else None
    return payload


def text_at(payload: Value, *keys: str) -> str:
    """Return the string or the integer at a path in a payload as text, or "" if there is none."""
    return str(value) if isinstance(value := value_at(payload, *keys), str | int) else ""
