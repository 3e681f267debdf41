"""Unpack a source of an image, and look at its files as a job would."""

import os
import stat
from contextlib import closing
from typing import NamedTuple

import pytest

from bringup.errors import BringupError
from bringup.isolation.images.sources import open_source
from bringup.system.removal import remove_tree
from bringup.system.stop_token import StopToken
from bringup.system.user_namespace import call_in_namespace, image_id_map


def _obstacle():
    try:
        call_in_namespace(image_id_map(), os.getpid)
    except BringupError as error:
        return str(error)
    return ""


def require_subordinate_ids():
    if obstacle := _obstacle():
        pytest.skip(obstacle, allow_module_level=True)


class File(NamedTuple):
    content: object  # a file's text, "-> TARGET" for a symlink, None for a folder
    stat: os.stat_result

    @property
    def owner_and_mode(self):
        return self.stat.st_uid, self.stat.st_gid, stat.S_IMODE(self.stat.st_mode)


def _list_files(root):
    files = {".": File(None, os.stat(root))}
    for parent, folders, names in os.walk(root):
        for path in (os.path.join(parent, name) for name in folders + names):
            content = None
            if os.path.islink(path):
                content = f"-> {os.readlink(path)}"
            elif os.path.isfile(path):
                with open(path, errors="surrogateescape", newline="") as file:
                    content = file.read()
            files[os.path.relpath(path, root)] = File(content, os.lstat(path))
    return files


def contents(files):
    """Return the text of each file and the target of each symlink."""
    return {path: file.content for path, file in files.items() if file.content is not None}


class Unpacker:
    """Unpacks sources, and checks what must hold for all of them."""

    def __init__(self, folder):
        self.folder = folder
        self.parent = folder / "image"
        self.root = self.parent / "root"
        self.source = None

    def __call__(self, source, credentials=None, stop=None):
        """Return the files of a source. Bytes are written to a file first."""
        if isinstance(source, bytes):
            (self.folder / "source").write_bytes(source)
            source = self.folder / "source"
        self.remove()
        self.root.mkdir(parents=True)
        reports = []
        try:
            with closing(open_source(str(source), credentials, stop)) as self.source:
                self.source.unpack(str(self.root), reports.append, stop or StopToken())
        finally:
            assert os.listdir(self.parent) == ["root"]
        assert reports == sorted(reports)
        assert reports[-1] == self.source.download_size
        return call_in_namespace(image_id_map(), _list_files, str(self.root))

    def error(self, source, credentials=None):
        with pytest.raises(BringupError) as raised:
            self(source, credentials)
        assert raised.value.remedy
        return str(raised.value)

    def remove(self):
        remove_tree(str(self.root))


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    for name in "HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME":  # the logins of whoever runs the tests stay unread
        monkeypatch.setenv(name, str(tmp_path))
    for name in list(os.environ):
        if name in ("DOCKER_CONFIG", "REGISTRY_AUTH_FILE") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    unpacker = Unpacker(tmp_path)
    yield unpacker
    unpacker.remove()
