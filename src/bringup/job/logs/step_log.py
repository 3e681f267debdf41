"""Write the log of one step. Nothing leaves a job except through here, masked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from bringup.secrets.masking import Masker, encode
from bringup.store.events import Annotation, Event, Output, Style

MAX_ANNOTATIONS = 10  # of each level in a step, as on GitHub; the rest are still in the log
_MAX_MESSAGE = 4096
_TAIL_BYTES = 2**13


class StepLog:
    """This masks and writes the log of a step, or of the job itself."""

    def __init__(self, step: int, masker: Masker, emit: Callable[[Event], None], *, debugging: bool) -> None:
        self.step = step
        self.masker = masker
        self.emit = emit
        self.tail = b""  # the end of what was shown, by which a failure may be explained
        self._debugging = debugging
        self._annotations: Counter[str] = Counter()

    def write(self, data: bytes, style: Style = Style.TEXT) -> bytes:
        """Write bytes, and return them as they are shown."""
        self.emit(Output(self.step, style, shown := self.masker.hide(data)))
        self.tail = (self.tail + shown[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        return shown

    def write_line(self, style: Style, text: str) -> None:
        """Write a line in a given style."""
        self.write(encode(text) + b"\n", style)

    def info(self, text: str) -> None:
        """Write a line of ordinary output."""
        self.write_line(Style.TEXT, text)

    def note(self, text: str) -> None:
        """Write a line of bringup's own."""
        self.write_line(Style.NOTE, text)

    def debug(self, text: str) -> None:
        """Write a line, if debug logging is on."""
        if self._debugging:
            self.write_line(Style.DEBUG, text)

    def notice(self, text: str) -> None:
        """Write a notice, which is also an annotation."""
        self.report(Annotation(self.step, "notice", text))

    def warning(self, text: str) -> None:
        """Write a warning, which is also an annotation."""
        self.report(Annotation(self.step, "warning", text))

    def error(self, text: str) -> None:
        """Write an error, which is also an annotation."""
        self.report(Annotation(self.step, "error", text))

    def report(self, annotation: Annotation) -> None:
        """Write an annotation to the log, and record it."""
        self.write_line(Style[annotation.level.upper()], str(annotation))
        self.annotate(annotation)

    def annotate(self, annotation: Annotation) -> None:
        """Record an annotation, unless the step has too many of its level."""
        self._annotations[annotation.level] += 1
        if self._annotations[annotation.level] <= MAX_ANNOTATIONS:
            message, title, file = (
                text and self.masker.hide_text(text)[:_MAX_MESSAGE]
                for text in (annotation.message, annotation.title, annotation.file)
            )
            self.emit(annotation._replace(step=self.step, message=message or "", title=title, file=file))

    def mask(self, secret: str) -> None:
        """Mask a secret in all later output of the job."""
        self.masker.add(secret)
