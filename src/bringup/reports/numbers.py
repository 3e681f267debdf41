"""Parse numbers with a decimal point or a decimal comma, and with or without separators of thousands."""

from __future__ import annotations

import re
from collections.abc import Iterable

from bringup.errors import BringupError, quoted
from bringup.reports.metrics import is_usable

_GROUPS = r"[1-9]\d{0,2}(?:%s\d\d)*(?:%s\d{3})+"  # in India, all but the last have two digits
_SPACERS = " \u00a0\u202f\u2009'\u2019"
_FORMS = {
    mark: re.compile(
        rf"[-+]?(?:\d+|{_GROUPS % (spacer, spacer)}|(?=[{mark}]\d))(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?", re.A
    )
    for mark, spacer in ((".", f"[,{_SPACERS}]"), (",", f"[.{_SPACERS}]"))
}


class Notation:
    """This parses one file's numbers. Its other numbers tell what 1,234 means, and failing that its delimiter."""

    def __init__(self, texts: Iterable[str] = (), delimiter: str = ",") -> None:
        self._shown: set[str] = set()
        self._has_whole_numbers = False
        self._delimiter = delimiter
        for text in texts:
            marks = _possible_marks(text)
            self._shown.update(marks if len(marks) == 1 else ())
            self._has_whole_numbers |= text.isdigit() and len(text) <= 3

    def read(self, text: str) -> float:
        """Parse a number, or raise BringupError if it is none or is ambiguous."""
        if not (marks := _possible_marks(text)):
            raise BringupError(f"{quoted(text)} is not a number" if text else "it has no value")
        mark = self._decimal_mark(text) if len(marks) > 1 else marks[0]
        value = float(re.sub(rf"[^-+\deE{mark}]", "", text.replace("\u2212", "-")).replace(",", "."))
        if not is_usable(value):
            raise BringupError(f"{quoted(text)} is out of range", "keep its size between 1e-100 and 1e100")
        return value

    def _decimal_mark(self, text: str) -> str:
        written = next((mark for mark in ",." if mark in text), "")
        if len(self._shown) == 1:
            return next(iter(self._shown))
        if not written or (not self._shown and self._delimiter == ","):
            return "."
        is_in_doubt = self._has_whole_numbers and (self._delimiter, written) in ((";", "."), ("\t", ","))
        if self._shown or is_in_doubt:
            remedy = "save the file with one decimal mark and no separators of thousands"
            raise BringupError(f"the '{written}' in {quoted(text)} may mark decimals or thousands", remedy)
        return written


def _possible_marks(text: str) -> list[str]:
    return [mark for mark, form in _FORMS.items() if form.fullmatch(text.replace("\u2212", "-"))]
