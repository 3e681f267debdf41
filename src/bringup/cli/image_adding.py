"""Add an image with a progress bar, for `bringup image add` and for the offer that `bringup run` makes."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from rich import progress as bars
from rich.console import Console

from bringup.cli.views.text import is_terminal, print_note, printable
from bringup.config.home import Home
from bringup.config.reader import load_settings
from bringup.errors import BringupError
from bringup.isolation.container.settings import read_settings
from bringup.isolation.images.add import add_for_label, check_support, default_source
from bringup.isolation.images.image import CONTAINER_PREFIX, Image
from bringup.isolation.images.references import full_name
from bringup.isolation.images.sources import open_source
from bringup.isolation.images.store import ImageStore
from bringup.system import this_machine
from bringup.units import size
from bringup.worker.labels import why_not_here


def add_image(
    home: Home, label: str, source: str | None, *, bare: bool = False, extra_packages: Sequence[str] = ()
) -> None:
    """Give the label an image from `source`, or from the public Ubuntu image for it."""
    gc.enable()  # `bringup run` offers an image while the collector is off
    store = ImageStore(home)
    if label.lower().startswith(CONTAINER_PREFIX):
        remedy = "a job pulls the image of its container itself; [containers.images] in config.toml can replace it"
        raise BringupError(f"a label cannot start with '{CONTAINER_PREFIX}'", remedy)
    if reason := why_not_here([label], None, this_machine.OS, this_machine.architecture()):
        raise BringupError(reason, "an image cannot change that, and its jobs would pass on the wrong machine")
    if existing := _existing_image(home, label, source, bare=bare or bool(extra_packages)):
        if extra_packages:
            remedy = f"use --from {existing.source}"
            raise BringupError(f"--install cannot change the image of {existing.label}", remedy)
        store.set_label(label, existing)
        outcome = f"{label} now has the image of {existing.label}, which takes no more room."
    else:
        source = source or _replacement(home, default_source(label))
        check_support(home)
        with _interruptible(), closing(open_source(source)) as opened, closing(_Bar()) as bar:
            image = add_for_label(home, label, opened, bar, bare=bare, extra_packages=extra_packages)
        outcome = f"Jobs with the label {label} now run on this image, which takes {size(image.size)}."
    print_note(outcome)
    store.remove_unused()


def shareable_image(home: Home, label: str) -> Image | None:
    """Return the image of another label that was made from the Ubuntu that this one would get."""
    source = _replacement(home, default_source(label))
    return next((image for image in ImageStore(home).images() if image.source == source and not image.bare), None)


def _existing_image(home: Home, label: str, source: str | None, *, bare: bool) -> Image | None:
    """Return the image of another label that is asked for, or that a new label can share."""
    store = ImageStore(home)
    if source:
        image = None if os.path.exists(source) or source.lower() == label.lower() else store.find([source])
        return image if image and not image.is_container else None
    return None if bare or store.find([label]) else shareable_image(home, label)


def _replacement(home: Home, name: str) -> str:
    replacements = read_settings(load_settings(home)).images
    return next((other for written, other in replacements.items() if full_name(written) == name), name)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C, after which the unfinished image is removed."""
    numbers = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


class _Bar:
    """This shows progress: as a bar on a terminal, and elsewhere as a line for each stage."""

    def __init__(self) -> None:
        self._is_live = is_terminal(sys.stderr)
        columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TaskProgressColumn()
        console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._bar = bars.Progress(*columns, bars.TimeElapsedColumn(), console=console, transient=True)
        self._task = self._bar.add_task("", total=None)
        if self._is_live:
            self._bar.start()

    def say(self, text: str) -> None:
        self._bar.console.print(printable(text))

    def say_sizes(self, what: str, download_bytes: int, disk_bytes: int) -> None:
        more = f" to fetch, {size(disk_bytes)} on disk" if disk_bytes else ""
        self.say(f"{what}: {size(download_bytes)}{more}")

    def start(self, stage: str, total: float | None) -> None:
        self._bar.remove_task(self._task)
        self._task = self._bar.add_task(stage, total=total)
        if not self._is_live:
            self.say(f"{stage}…")

    def update(self, done: float) -> None:
        self._bar.update(self._task, completed=done)

    def close(self) -> None:
        if self._is_live:
            self._bar.stop()
