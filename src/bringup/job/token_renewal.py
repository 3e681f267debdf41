"""Renew the token of a GitHub App for as long as its job runs, since each lasts only an hour."""

from __future__ import annotations

import threading
from collections.abc import Callable

from bringup.actions.api import JobApiClient
from bringup.errors import BringupError
from bringup.system.stop_token import Stopped

_RETRY_SECONDS = 30


class TokenRenewal:
    """This asks for the job's current token whenever a new one is due, in a thread."""

    def __init__(self, api: JobApiClient, use_token: Callable[[str], None]) -> None:
        self._api = api
        self._use_token = use_token
        self._closed = threading.Event()
        self._lock = threading.Lock()
        threading.Thread(target=self._repeat, name="token renewal", daemon=True).start()

    def close(self) -> None:
        """Stop renewing. A request that is under way is left behind, since its server may be out of reach."""
        with self._lock:
            self._closed.set()

    def _repeat(self) -> None:
        seconds = 0.0
        while not self._closed.wait(seconds):
            try:
                token, seconds = self._api.renew_token()
            except (BringupError, Stopped):  # the last token is valid for many more tries
                seconds = _RETRY_SECONDS
                continue
            with self._lock:
                if not self._closed.is_set():
                    self._use_token(token)
