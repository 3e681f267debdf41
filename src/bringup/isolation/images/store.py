"""Store images in the home, and find them by label.

Each image is a folder `images/ID`, with its root file system and a description. A label is a link to one in
`images/labels`. An image's files stay while a label, a running job or a kept job needs them.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from bringup.config.home import Home
from bringup.errors import BringupError, NotFound, one_of
from bringup.isolation.images.image import Image
from bringup.isolation.kept_jobs import list_kept
from bringup.isolation.tool_cache import remove_tools_of
from bringup.system.files import clear_inherited_access
from bringup.system.locks import Lock, locked, try_lock
from bringup.system.removal import remove_tree

_FORMAT = 1
_DESCRIPTION = "image.json"
_MAX_LABEL_BYTES = 200


class ImageStore:
    """The store adds, finds and removes the images of one home."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._folder = os.path.join(home.path, "images")
        self._labels = os.path.join(self._folder, "labels")

    def labels(self) -> list[str]:
        """Return the labels that have an image, in lower case."""
        with suppress(FileNotFoundError):
            return sorted(name.replace("%2F", "/").replace("%25", "%") for name in os.listdir(self._labels))
        return []

    def images(self) -> list[Image]:
        """Return one image for each label."""
        return [image for label in self.labels() if (image := self.find([label]))]

    def find(self, labels: Iterable[str]) -> Image | None:
        """Return the image of the first of these labels that has one."""
        for label in labels:
            try:
                image_id = os.path.basename(os.readlink(self._link(label)))
            except (OSError, ValueError):
                continue
            if image := self.get(image_id, label.lower()):
                return image
        return None

    def get(self, image_id: str, label: str) -> Image | None:
        """Return the image with this id, which may have lost its label."""
        folder = os.path.join(self._folder, image_id)
        try:
            with open(os.path.join(folder, _DESCRIPTION), "rb") as file:
                fields = json.load(file)
        except (FileNotFoundError, ValueError):
            return None
        if fields.pop("format") > _FORMAT:
            raise BringupError(f"the image of {label} was added by a newer bringup", "upgrade bringup")
        return Image(image_id, os.path.join(folder, "root"), label, **fields)

    @contextmanager
    def using(self, image: Image) -> Iterator[Lock]:
        """Keep the image's files from being removed."""
        with locked(self._lock_path(image.id), shared=True) as lock:
            try:
                os.utime(os.path.join(self._folder, image.id, _DESCRIPTION))
            except FileNotFoundError:
                raise BringupError(f"the image of {image.label} has just been removed", "add it again") from None
            yield lock

    @contextmanager
    def draft(self, label: str) -> Iterator[Image]:
        """Give an image with an empty root, which is removed at the end unless `save` was called for it."""
        _check_label(label)
        os.chmod(self._home.folder("images"), 0o700)  # images hold setuid programs
        clear_inherited_access(self._folder)
        image_id = os.urandom(8).hex()
        folder = os.path.join(self._folder, image_id)
        with locked(self._lock_path(image_id), shared=True):
            try:
                os.makedirs(root := os.path.join(folder, "root"))
                yield Image(image_id, root, label.lower())
            finally:
                if not os.path.exists(os.path.join(folder, _DESCRIPTION)):
                    remove_tree(folder)
                    os.unlink(self._lock_path(image_id))

    def save(self, image: Image) -> None:
        """Finish a draft, and give it its label."""
        fields = {name: value for name, value in image._asdict().items() if name not in ("id", "root", "label")}
        path = os.path.join(self._folder, image.id, _DESCRIPTION)
        with open(f"{path}.new", "w") as file:
            json.dump({"format": _FORMAT, **fields}, file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, path)
        self.set_label(image.label, image)

    def set_label(self, label: str, image: Image) -> None:
        """Point a label at an image, in place of the one that it had."""
        _check_label(label)
        self._home.folder("images", "labels")
        new_link = os.path.join(self._folder, image.id, f"label-{os.urandom(4).hex()}")
        os.symlink(f"../{image.id}", new_link)
        os.replace(new_link, self._link(label))

    def remove_label(self, label: str) -> None:
        """Take a label's image away. `remove_unused` then frees its files."""
        if label.lower() not in (labels := self.labels()):
            raise NotFound(f"there is no image for '{label}'", one_of(label, labels) or "no image has been added")
        os.unlink(self._link(label))

    def remove_unused(self, container_seconds: float | None = None, *, dry_run: bool = False) -> list[Image]:
        """Remove the images that nothing needs, and those of containers that no job has used for that long."""
        if not os.path.isdir(self._folder):
            return []
        stale = [image for image in self.images() if container_seconds and self._is_stale(image, container_seconds)]
        if not dry_run:
            for image in stale:
                self.remove_label(image.label)
        removed = []
        for image_id in {name.removesuffix(".lock") for name in os.listdir(self._folder)} - {"labels"}:
            if not (lock := try_lock(self._lock_path(image_id))):
                continue
            with lock:
                if image_id not in self._needed_ids(but=stale):
                    removed.append(self.get(image_id, "") or Image(image_id, "", source="an add that was cut short"))
                    if not dry_run:
                        self._remove(image_id)
        return removed

    def _needed_ids(self, but: Sequence[Image]) -> set[str]:
        labelled = {image.id for image in self.images() if image not in but}
        return labelled | {kept.contents["image"][0] for kept in list_kept(self._home) if kept.contents.get("image")}

    def _is_stale(self, image: Image, seconds: float) -> bool:
        last_used = os.stat(os.path.join(self._folder, image.id, _DESCRIPTION)).st_mtime
        return image.is_container and last_used < time.time() - seconds

    def _remove(self, image_id: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(self._folder, image_id, _DESCRIPTION))  # first, so that no job gets half of it
        remove_tree(os.path.join(self._folder, image_id))
        remove_tools_of(self._home, image_id)
        os.unlink(self._lock_path(image_id))

    def _link(self, label: str) -> str:
        return os.path.join(self._labels, label.lower().replace("%", "%25").replace("/", "%2F"))

    def _lock_path(self, image_id: str) -> str:
        return os.path.join(self._folder, f"{image_id}.lock")


def _check_label(label: str) -> None:
    if not label.strip(". ") or not label.isprintable() or len(label.encode()) > _MAX_LABEL_BYTES:
        remedy = f"use a label of 'runs-on', such as ubuntu-latest, of at most {_MAX_LABEL_BYTES} bytes"
        raise BringupError(f"{label[:80]!r} cannot be a label", remedy)
