"""Read images from files: OCI archives and layout folders, Docker archives, and tars of a root file system."""

from __future__ import annotations

import hashlib
import json
import os
import re
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

from bringup.errors import BringupError
from bringup.isolation.images import manifests
from bringup.isolation.images.base_source import ImageSource, Progress, progress_after
from bringup.isolation.images.manifests import GET_IT_AGAIN, MAX_JSON_BYTES, Blob, ImageConfig, check_digest, parsing
from bringup.isolation.images.tar_reader import FileRange, NotATar, TarReader, reading_tar
from bringup.isolation.images.unpack import read_file_start, unpack_layer
from bringup.system.files import chunks_of
from bringup.system.stop_token import StopToken
from bringup.tuples import NamedTuple

_MAX_ARCHIVE_ENTRIES = 10_000
_MAX_ARCHIVE_JSON_BYTES = 32 * 2**20
_ROOT_FOLDERS = {"bin", "boot", "dev", "etc", "home", "lib", "nix", "opt", "root", "sbin", "usr", "var"}
_KINDS = "name an OCI or Docker archive, or a tar of a root file system (plain, gzip, xz, bzip2 or zstd)"


def open_file(path: str, stop: StopToken) -> ImageSource:
    """Find out what kind of image a file or folder holds, and open it."""
    mode = os.stat(path).st_mode
    if stat.S_ISDIR(mode):
        folder = _Folder(path)
        if not folder.has("index.json"):
            remedy = "if it is a root file system, make a tar of it with 'tar --numeric-owner -C FOLDER -cf FILE .'"
            raise BringupError(f"the folder {path} is not an OCI layout, as it has no index.json", remedy)
        return _ArchiveSource(path, folder)
    if not stat.S_ISREG(mode):
        raise BringupError(f"{path} is a pipe or a device, and an image is read twice", "save it to a file first")
    with ExitStack() as on_error:
        file = on_error.enter_context(open(path, "rb", buffering=0))
        archive = _Archive(path, file)
        source = _ArchiveSource(path, archive) if archive.scan(stop) else _RootTarSource(path, file)
        on_error.pop_all()
    return source


class _RootTarSource(ImageSource):
    def __init__(self, path: str, file: IO[bytes]) -> None:
        self.name = path
        self.download_size = FileRange.whole(file).size
        self._file = file

    def close(self) -> None:
        self._file.close()

    def _unpack(self, root: str, progress: Progress, stop: StopToken) -> None:
        unpack_layer(self.name, FileRange.whole(self._file), root, progress, stop, has_digest=False)
        platform = manifests.elf_platform(read_file_start(root, "/bin/sh", 20))
        if platform and platform != manifests.host_platform():
            raise manifests.wrong_platform(self.name, [platform])


class _Layer(NamedTuple):
    file: str
    digest: str
    is_diff_id: bool = False  # whether the digest is that of the decompressed layer


class _ArchiveSource(ImageSource):
    def __init__(self, path: str, files: _Folder | _Archive) -> None:
        self.name = path
        self._files = files
        # A new `docker save` writes both. Its index may list platforms that the archive does not hold.
        self.digest, config, self._layers = self._read_docker() if files.has("manifest.json") else self._read_oci()
        self.env, self.user = config
        self.download_size = sum(files.size(layer.file) for layer in self._layers)

    def close(self) -> None:
        self._files.close()

    def _read_oci(self) -> tuple[str, ImageConfig, list[_Layer]]:
        def read(blob: Blob) -> bytes:
            return self._files.read_json(_blob_file(blob))

        manifest = manifests.resolve_manifest(self.name, self._files.read_json("index.json"), read, read)
        return manifest.digest, manifest.config, [_Layer(_blob_file(blob), blob.digest) for blob in manifest.layers]

    def _read_docker(self) -> tuple[str, ImageConfig, list[_Layer]]:
        with parsing(f"the manifest of {self.name}"):
            images = json.loads(self._files.read_json("manifest.json"))
            if len({image["Config"] for image in images}) > 1:
                raise manifests.several_images(self.name)
            config_file = os.path.normpath(images[0]["Config"])
            layer_files = [os.path.normpath(file) for file in images[0]["Layers"]]
        manifests.check_layer_count(self.name, len(layer_files))
        data = self._files.read_json(config_file)
        if named := re.search(r"\b[0-9a-f]{64}\b", config_file):
            check_digest(f"the configuration of {self.name}", [data], f"sha256:{named[0]}")
        config = manifests.parse_config(self.name, data)
        layers = []
        with parsing(f"the configuration of {self.name}"):
            for file, diff_id in zip(layer_files, json.loads(data)["rootfs"]["diff_ids"], strict=True):
                if named := re.fullmatch(r"blobs/sha256/([0-9a-f]{64})", file):
                    layers.append(_Layer(file, f"sha256:{named[1]}"))
                else:
                    layers.append(_Layer(file, manifests.checked_digest(diff_id), is_diff_id=True))
        return f"sha256:{hashlib.sha256(data).hexdigest()}", config, layers

    def _unpack(self, root: str, progress: Progress, stop: StopToken) -> None:
        done = 0
        for number, layer in enumerate(self._layers, 1):
            what = f"layer {number} of {self.name}"
            with self._files.open(layer.file, os.path.dirname(root), stop) as data:
                with reading_tar(what):
                    file = data.open_decompressed() if layer.is_diff_id else data.open()
                    check_digest(what, chunks_of(file, stop), layer.digest)
                unpack_layer(what, data, root, progress_after(done, progress), stop)
                done += data.size


class _Folder:
    """This reads the files of an OCI layout folder."""

    def __init__(self, path: str) -> None:
        self._path = path

    def has(self, name: str) -> bool:
        is_inside = not name.startswith(("/", "../"))
        return is_inside and os.path.isfile(os.path.join(self._path, name))

    def size(self, name: str) -> int:
        if not self.has(name):
            raise _missing(self._path, name)
        return os.path.getsize(os.path.join(self._path, name))

    def read_json(self, name: str) -> bytes:
        if self.size(name) > MAX_JSON_BYTES:
            raise manifests.too_large(f"{name} in {self._path}")
        with open(os.path.join(self._path, name), "rb") as file:
            return file.read()

    @contextmanager
    def open(self, name: str, scratch: str, stop: StopToken) -> Iterator[FileRange]:
        with open(os.path.join(self._path, name), "rb") as file:
            yield FileRange.whole(file)

    def close(self) -> None:
        pass


class _Archive:
    """This reads the files of an OCI or Docker archive."""

    def __init__(self, path: str, file: IO[bytes]) -> None:
        self._path = path
        self._file = file
        self._places: dict[str, tuple[int, int]] = {}  # the offset in the decompressed tar, and the size
        self._links: dict[str, str] = {}  # a layer that is used twice is stored once
        self._json: dict[str, bytes] = {}  # kept from the scan, since a compressed tar cannot be read at an offset

    def scan(self, stop: StopToken) -> bool:
        """List the tar, and return whether it is an archive of an image. A root file system is told early."""
        tar = TarReader(FileRange.whole(self._file))
        json_bytes = 0
        with reading_tar(self._path):
            try:
                for count, entry in enumerate(tar):
                    stop.check()
                    name = os.path.normpath(entry.name.lstrip("/"))
                    if name.partition("/")[0] in _ROOT_FOLDERS or count >= _MAX_ARCHIVE_ENTRIES:
                        return False
                    if entry.issym():
                        self._links[name] = os.path.normpath(os.path.join(os.path.dirname(name), entry.linkname))
                    elif entry.islnk():
                        self._links[name] = os.path.normpath(entry.linkname)
                    elif entry.isreg() and not entry.issparse():
                        self._places[name] = entry.offset_data, entry.size
                        if entry.size <= MAX_JSON_BYTES and json_bytes <= _MAX_ARCHIVE_JSON_BYTES:
                            data = b"".join(tar.chunks(entry.size))
                            if data.lstrip().startswith((b"{", b"[")):
                                self._json[name] = data
                                json_bytes += len(data)
            except NotATar:
                raise BringupError(f"{self._path} is not a tar archive, or it is truncated", _KINDS) from None
        return self.has("manifest.json") or self.has("index.json")

    def has(self, name: str) -> bool:
        return self._links.get(name, name) in self._places

    def size(self, name: str) -> int:
        if not self.has(name):
            raise _missing(self._path, name)
        return self._places[self._links.get(name, name)][1]

    def read_json(self, name: str) -> bytes:
        if self.size(name) > MAX_JSON_BYTES:
            raise manifests.too_large(f"{name} in {self._path}")
        return self._json.get(self._links.get(name, name), b"")

    @contextmanager
    def open(self, name: str, scratch: str, stop: StopToken) -> Iterator[FileRange]:
        if FileRange.whole(self._file).compression():
            with self._file as compressed, reading_tar(self._path):
                self._file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115 - `close` closes it
                self._file.writelines(chunks_of(FileRange.whole(compressed).open_decompressed(), stop))
                self._file.flush()
        yield FileRange(self._file.fileno(), *self._places[self._links.get(name, name)])

    def close(self) -> None:
        with suppress(OSError):  # closing flushes, which fails again on a full disk
            self._file.close()


def _blob_file(blob: Blob) -> str:
    return f"blobs/{blob.digest.replace(':', '/')}"


def _missing(path: str, name: str) -> BringupError:
    return BringupError(f"{path} lacks the file {name[:200]!r}, which its manifest names", GET_IT_AGAIN)
