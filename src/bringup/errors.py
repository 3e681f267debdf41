"""Define the error that users see as a message, never as a traceback, and the helpers that word it."""

from __future__ import annotations

import errno
import sys
from collections.abc import Iterable

_DISK_FULL = errno.ENOSPC, errno.EDQUOT
_OUT_OF_FILES = errno.EMFILE, errno.ENFILE
OUT_OF_RESOURCES = *_DISK_FULL, *_OUT_OF_FILES, errno.EIO, errno.ENOMEM, errno.ENOBUFS, errno.EAGAIN
MAKE_ROOM = "make room on the disk of BRINGUP_HOME, as 'bringup gc' does"


class BringupError(Exception):
    """An error that the user can fix, with its cause and a remedy.

    It fails the step that it happens in. Outside a step, the command exits with 2.
    """

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}" if self.remedy else self.cause


class NotFound(BringupError):
    """An error for a named thing that does not exist, which a server reports with a status of its own."""


class Forbidden(BringupError):
    """The user may not do this. A server responds with a status of its own, as it does to the next three."""


class Conflict(BringupError):
    """It cannot be done in the state that things are in."""


class Gone(BringupError):
    """An agent has asked about a job that is not its own any more."""


class NotYet(BringupError):
    """The caller is to ask again."""


class OutOfResources(BringupError):
    """The machine lacks something for now: disk space, file descriptors, memory, a working disk or the database's lock.

    Neither the code nor the request is to blame, and the same work may succeed later.
    """

    def __init__(self, cause: str, remedy: str = "", *, is_disk_full: bool = False) -> None:
        super().__init__(cause, remedy)
        self.is_disk_full = is_disk_full


def out_of_resources(error: BaseException | None) -> OutOfResources | None:
    """Return what the machine ran out of, if that caused an error, however the error has been reworded since."""
    while isinstance(error, BringupError | OSError):
        if isinstance(error, OutOfResources):
            return error
        if isinstance(error, OSError) and error.errno in OUT_OF_RESOURCES:
            return OutOfResources(*_cause_and_remedy(error), is_disk_full=error.errno in _DISK_FULL)
        error = error.__cause__ or error.__context__
    return None


def quoted(text: str) -> str:
    """Quote a value for a message, or give only its length if it is long.

    It is never cut short, since the start of a secret would not be recognised and masked.
    """
    return f"'{text}'" if len(text) <= 200 else f"a text of {len(text):,} characters"


def well_formed(text: str) -> str:
    """Replace the bytes of a file name or an argument that are not UTF-8, which SQLite and HTTP refuse."""
    return text.encode(errors="replace").decode()


def explained(error: BringupError | OSError) -> str:
    """Return the message for an error, with a remedy if the disk is full or too many files are open."""
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    return str(BringupError(*_cause_and_remedy(error)))


def _cause_and_remedy(error: OSError) -> tuple[str, str]:
    cause = str(error.strerror).lower()
    if error.filename:
        cause = f"{error.filename}: {cause}"
    if error.errno in (*_DISK_FULL, errno.EFBIG):
        return cause, MAKE_ROOM
    if error.errno in _OUT_OF_FILES:
        return cause, "raise the limit with 'ulimit -n' or LimitNOFILE, or run fewer jobs at once"
    return cause, ""


def missing_extra(what: str, package: str | None, extra: str) -> BringupError:
    """Return the error for a feature whose optional extra is not installed."""
    # A plain `pip` is another Python's if bringup was installed with pipx.
    remedy = f"in bringup's source, run: {sys.executable} -m pip install '.[{extra}]'"
    return BringupError(f"{what} needs the package {package}", remedy)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a remedy that names the choice nearest to `word`, or "" if none is near."""
    from difflib import get_close_matches

    by_lower_case = {choice.lower(): choice for choice in choices}
    word = word[:100].lower()
    shuffled = [choice for choice in by_lower_case if sorted(choice) == sorted(word)]  # too short for difflib to see
    nearest = get_close_matches(word, by_lower_case, n=1, cutoff=0.7) or shuffled
    return f"did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""


def one_of(word: str, choices: Iterable[str]) -> str:
    """Return a remedy for a word that should have been one of `choices`."""
    listed = list(choices)
    return did_you_mean(word, listed) or (f"expected one of: {', '.join(listed)}" if listed else "")
