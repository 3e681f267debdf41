"""Download the official release of the runner into the home, and keep it current."""

from __future__ import annotations

import hashlib
import logging
import os
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from bringup.config.home import Home
from bringup.errors import BringupError
from bringup.forge.api import ForgeError
from bringup.git.sources import unpack_tar
from bringup.git.urls import is_safe_for_tokens
from bringup.github_runner.api import RunnerDownload, RunnersApi
from bringup.github_runner.installation import RunnerInstallation
from bringup.system.locks import locked, try_lock
from bringup.system.removal import remove_tree
from bringup.system.stop_token import StopToken
from bringup.system.this_machine import architecture

_CHECK_SECONDS = 3600
_TIMEOUT_SECONDS = 30  # with no byte received
_MAX_BYTES = 2**31

_logger = logging.getLogger(__name__)


class RunnerReleases:
    """These are the downloaded releases, each in a folder of its own. Any thread may call it."""

    def __init__(self, home: Home, api: RunnersApi) -> None:
        self._folder = home.folder("github-runner", "releases")
        self._api = api
        self._lock = threading.Lock()
        self._current: RunnerDownload | None = None
        self._next_check = 0.0

    def check_again(self) -> None:
        """Have the next runner ask GitHub which release is current."""
        self._next_check = 0

    @contextmanager
    def using_current(self, stop: StopToken) -> Iterator[RunnerInstallation]:
        """Give the current release, which is not removed while it is in use."""
        download = self._current_download()
        name = hashlib.sha256(f"{download.filename} {download.sha256}".encode()).hexdigest()[:16]
        folder = os.path.join(self._folder, name)
        with locked(f"{folder}.lock", shared=True, stop=stop):
            with locked(os.path.join(self._folder, "download.lock"), stop=stop):
                if not os.path.isdir(folder):
                    self._install(download, folder, stop)
                self._remove_unused()
            yield RunnerInstallation.find(folder)

    def _current_download(self) -> RunnerDownload:
        with self._lock:
            if not self._current or time.monotonic() >= self._next_check:
                try:
                    self._current = self._api.download(architecture())
                except ForgeError as error:
                    if not self._current:
                        raise
                    _logger.warning("Cannot ask for a newer release than %s: %s.", self._current.filename, error.cause)
                    return self._current
                self._next_check = time.monotonic() + _CHECK_SECONDS
            return self._current

    def _install(self, download: RunnerDownload, folder: str, stop: StopToken) -> None:
        if not (download.sha256 or is_safe_for_tokens("/".join(download.url.split("/")[:3]))):
            cause = f"GitHub offers {download.filename} with no checksum, and not over HTTPS"
            raise BringupError(cause, "name a runner with --runner-dir")
        _logger.info("Downloading %s.", download.filename)
        scratch = os.path.join(self._folder, "partial")
        remove_tree(scratch)  # of a bringup that was killed
        os.makedirs(f"{scratch}/runner")
        try:
            checksum = _fetch(download, f"{scratch}/archive", stop)
            if download.sha256 and checksum != download.sha256.lower():
                raise BringupError(f"{download.filename} does not match the checksum that GitHub gives for it")
            unpack_tar(f"{scratch}/archive", f"{scratch}/runner", download.filename, is_gzip=True)
            os.sync()  # or a power cut could leave the folder with empty files
            os.rename(f"{scratch}/runner", folder)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            self.check_again()  # its token may have expired
            raise BringupError(f"cannot get {download.filename}: {error}") from None
        finally:
            remove_tree(scratch)

    def _remove_unused(self) -> None:
        for name in os.listdir(self._folder):
            folder = os.path.join(self._folder, name)
            if os.path.isdir(folder) and (lock := try_lock(f"{folder}.lock")):
                with lock:
                    remove_tree(scratch := os.path.join(self._folder, "partial"))
                    if folder != scratch:
                        os.rename(folder, scratch)  # first, so that half a release is never taken for a whole one
                        remove_tree(scratch)
                    os.unlink(f"{folder}.lock")


def _fetch(download: RunnerDownload, path: str, stop: StopToken) -> str:
    """Write a release to a file, and return its checksum."""
    headers = {"authorization": f"Bearer {download.token}"} if download.token else {}
    client = httpx.Client(timeout=_TIMEOUT_SECONDS, follow_redirects=True, verify=ssl.create_default_context())
    digest = hashlib.sha256()
    with client, client.stream("GET", download.url, headers=headers) as response, open(path, "wb") as file:
        if not response.is_success:
            raise httpx.HTTPError(f"the server answers {response.status_code} {response.reason_phrase}")
        for chunk in response.iter_bytes():
            stop.check()
            digest.update(chunk)
            file.write(chunk)
            if file.tell() > _MAX_BYTES:
                raise BringupError(f"{download.filename} is larger than {_MAX_BYTES >> 30} GiB")
    return digest.hexdigest()
