"""Keep secrets out of what is stored for later, and put back those that the user gives again."""

import os
import re
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from bringup.expressions.values import look_up
from bringup.job.masking import Masker

MAX_SCRUBBED_BYTES = 2**20

_PLACEHOLDER = r"\*\*\*([^*\s]+)\*\*\*"


def masked(value: Any, masker: Masker) -> Any:
    return _with_strings(value, masker.hide_text)


def redacted(value: Any, secrets: Mapping[str, str], masker: Masker) -> Any:
    """A JSON value with ***NAME*** for each secret, and *** for its other forms and for what a step has masked."""
    names = {text: name for name, text in secrets.items() if text.strip()}
    pattern = f"({'|'.join(map(re.escape, sorted(names, key=len, reverse=True))) or '(?!)'})"

    def redact(text: str) -> str:
        if not masker.holds_secret(text):
            return text
        parts = re.split(pattern, text)
        return "".join(
            f"***{names[part]}***" if index % 2 else masker.hide_text(part) for index, part in enumerate(parts)
        )

    return _with_strings(value, redact)


def restored(value: Any, secrets: Mapping[str, str]) -> Any:
    return _with_strings(
        value, lambda text: re.sub(_PLACEHOLDER, lambda found: look_up(secrets, found[1]) or found[0], text)
    )


def scrub(folder: str, masker: Masker) -> int:
    """Mask the secrets in the files of up to 1 MiB below a folder, keeping their times. Returns the bytes of all."""
    total = 0
    for parent, _, names in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            with suppress(OSError):
                status = os.lstat(path)
                total += status.st_blocks * 512
                if not masker.is_empty and stat.S_ISREG(status.st_mode) and 0 < status.st_size <= MAX_SCRUBBED_BYTES:
                    _scrub_file(path, status, masker)
    return total


def _scrub_file(path: str, status: os.stat_result, masker: Masker) -> None:
    with open(path, "rb") as file:
        data = file.read()
    if (clean := masker.hide(data, same_length=b"\0" in data)) is not data:
        os.unlink(path)  # it may be read-only, or a hard link to a file that is not the job's
        with open(path, "wb") as file:
            file.write(clean)
        os.chown(path, status.st_uid, status.st_gid)
        os.chmod(path, status.st_mode)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def _with_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, Mapping):
        return {key: _with_strings(item, change) for key, item in value.items()}
    return [_with_strings(item, change) for item in value] if isinstance(value, list | tuple) else value
