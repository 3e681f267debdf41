"""Download an official build of Node.js into the home."""

from __future__ import annotations

import hashlib
import http.client
import os
import re
import shutil
import tarfile
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import suppress

from bringup.config.home import Home
from bringup.errors import BringupError, explained
from bringup.isolation.node import downloaded_nodes, platform
from bringup.isolation.tool_cache import node_folder
from bringup.system.locks import locked
from bringup.system.removal import remove_tree
from bringup.system.stop_token import StopToken
from bringup.system.threads import in_thread, wait_for

_TIMEOUT_SECONDS = 30  # with no byte received
_MAX_LIST_BYTES = 2**20
_MAX_BYTES = 2**29  # of the archive, and of the program in it


def download_node(home: Home, major: int, mirror: str, stop: StopToken, tell: Callable[[str], None]) -> None:
    """Download the newest release of a major version, unless the home has one. Jobs that need it at once share it."""
    if not re.fullmatch(r"(https?|file)://[^/@\s]*(/\S*)?", mirror):
        raise BringupError("the mirror of Node.js is not an http, https or file URL without a user name")

    def install_once() -> None:
        with locked(os.path.join(node_folder(home), f".{major}.lock"), stop=stop):
            if major not in dict(downloaded_nodes(home)):
                _install(node_folder(home), major, f"{mirror}/latest-v{major}.x", stop, tell)

    try:
        wait_for(in_thread(install_once), stop)
    except OSError as error:
        raise BringupError(explained(error)) from None


def _install(parent: str, major: int, release: str, stop: StopToken, tell: Callable[[str], None]) -> None:
    checksums = b"".join(_get(f"{release}/SHASUMS256.txt", _MAX_LIST_BYTES, stop)).decode(errors="replace")
    pattern = rf"(?m)^([0-9a-f]{{64}}) [ *](node-v{major}\.\d+\.\d+-{platform()})(\.tar\.[gx]z)\s*$"
    if not (found := re.search(pattern, checksums)):
        raise BringupError(f"{release}/SHASUMS256.txt lists no build for {platform()}")
    checksum, name, extension = found.groups()
    url, scratch = f"{release}/{name}{extension}", os.path.join(parent, f".{major}.partial")
    tell(f"Downloading {url}")
    remove_tree(scratch)  # of a bringup that was killed
    os.makedirs(f"{scratch}/{name}")
    try:
        digest = hashlib.sha256()
        with open(f"{scratch}/archive", "wb") as file:
            for chunk in _get(url, _MAX_BYTES, stop):
                digest.update(chunk)
                file.write(chunk)
        if digest.hexdigest() != checksum:
            raise BringupError(f"{url} does not match its checksum in SHASUMS256.txt")
        if not _extract(file.name, f"{name}/bin/node", f"{scratch}/{name}/node"):
            raise BringupError(f"{url} is not an archive with bin/node in it")
        os.rename(f"{scratch}/{name}", f"{parent}/{name}")
    finally:
        remove_tree(scratch)


def _get(url: str, limit: int, stop: StopToken) -> Iterator[bytes]:
    """Yield the body in parts. urllib takes proxies and certificates from the environment."""
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            while chunk := response.read1(2**20):
                stop.check()
                if (limit := limit - len(chunk)) < 0:
                    raise BringupError(f"{url} is too large")
                yield chunk
    except urllib.error.HTTPError as error:
        raise BringupError(f"{url} answers {error.code} {error.reason}") from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise BringupError(f"cannot get {url}: {getattr(error, 'reason', error)}") from None


def _extract(archive: str, name: str, target: str) -> bool:
    """Write one member as a program, and return whether the archive has it."""
    with suppress(tarfile.TarError), tarfile.open(archive, "r|*") as members:
        for member in members:
            if member.name == name and member.isfile() and member.size <= _MAX_BYTES:
                content = members.extractfile(member)
                assert content
                with open(target, "wb") as file:
                    shutil.copyfileobj(content, file)
                    file.flush()
                    os.fsync(file.fileno())
                os.chmod(target, 0o755)
                return True
    return False
