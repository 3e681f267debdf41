"""Fetch a secret of config.toml, from its value there or from a variable, a file or a command."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from subprocess import PIPE

from bringup.config.reader import Section
from bringup.errors import BringupError
from bringup.system.processes import ChildProcess, is_readable, start

MAX_BYTES = 48 * 1024  # GitHub's limit for a secret or a variable
COMMAND_SECONDS = 120  # enough to type a passphrase

_KINDS = ("env", "file", "command")
_FORMS = 'a string in quotes, { env = "NAME" }, { file = "PATH" } or { command = "COMMAND" }'

_fetching = threading.Lock()  # jobs start side by side, and two commands cannot both ask at the terminal


class SecretSource:
    """This fetches one secret of config.toml. None of its messages holds the value."""

    def __init__(self, secrets: Section, name: str) -> None:
        self._name = name
        self._error = partial(secrets.error, name)
        self._folder = secrets.path("")  # that of config.toml, so that no repository decides what a command finds
        self._value: str | None = None
        if secrets.is_string(name):
            self.kind, self._text = "value", secrets.string(name)
            return
        try:
            reference = secrets.section(name)
            (self.kind,) = reference.only(_KINDS)
        except (BringupError, ValueError):
            raise self._error(f"the secret '{name}' must be {_FORMS}") from None
        self._text = reference.string(self.kind)
        if not self._text.strip() or "\0" in self._text:
            raise self._error(f"the secret '{name}' names no {self.kind.replace('env', 'variable')}")

    @property
    def variable(self) -> str | None:
        """Return the name of the environment variable that holds it, if one does."""
        return self._text if self.kind == "env" else None

    def value(self, *, can_be_passed: bool = True) -> str:
        """Return the secret, which is fetched once. An error suggests --secret if it `can_be_passed` that way."""
        with _fetching:
            if self._value is None:
                try:
                    self._value = self._fetched()
                except BringupError as error:
                    remedy = error.remedy
                    if can_be_passed:
                        remedy = f"{remedy or 'mend that'}, or pass --secret {self._name}=VALUE"
                    raise self._error(f"cannot get the secret '{self._name}': {error.cause}", remedy) from None
            return self._value

    def known_value(self) -> str:
        """Return the secret if it can be had without running a command, and else ""."""
        if self._value is None and self.kind != "command":
            with suppress(BringupError):
                return self._fetched()
        return self._value or ""

    def _fetched(self) -> str:
        if self.kind == "value":
            data = os.fsencode(self._text)
        elif self.kind == "env":
            if self._text not in os.environ:
                raise BringupError(f"the variable {self._text} is not set", "set it")
            data = os.fsencode(os.environ[self._text])
        else:
            data = (_read if self.kind == "file" else _output)(self._text, self._folder)
            data = data.removeprefix(b"\xef\xbb\xbf")
            lines = [line for line in data.splitlines() if line.strip()]
            data = b"".join(lines) if len(lines) < 2 else data  # a key of several lines needs its last line end
        if len(data) > MAX_BYTES:
            raise BringupError("it is larger than 48 KiB", "keep only a key to it in the secret")
        if b"\0" in data:
            raise BringupError("it has a null character", "save it as UTF-8, or in base64")
        return os.fsdecode(data)


def _read(name: str, folder: str) -> bytes:
    path = os.path.join(folder, os.path.expanduser(name))
    try:
        with open(path, "rb") as file:
            return file.read(2 * MAX_BYTES)
    except OSError as error:
        raise BringupError(f"cannot read {path}: {(error.strerror or '').lower()}") from None


def _output(command: str, folder: str) -> bytes:
    """Return what a command prints. It keeps bringup's terminal, to ask for a passphrase there."""
    deadline = time.monotonic() + COMMAND_SECONDS
    with start(["/bin/sh", "-c", command], cwd=folder, stdout=PIPE) as process:
        assert process.stdout
        try:
            data = b"".join(_blocks(process.stdout.fileno(), deadline))
            code = 0 if len(data) >= 2 * MAX_BYTES else ChildProcess(process).wait(deadline - time.monotonic())
        finally:
            process.kill()
    if code is None:
        raise BringupError(f"its command took more than {COMMAND_SECONDS} seconds")
    if code:
        raise BringupError(f"its command ended with exit code {code}")
    return data


def _blocks(descriptor: int, deadline: float) -> Iterator[bytes]:
    room = 2 * MAX_BYTES
    while room and is_readable(descriptor, max(0, deadline - time.monotonic())):
        if not (block := os.read(descriptor, room)):
            return
        room -= len(block)
        yield block
