"""Read the [notify] section of config.toml, and send messages to its URLs through Apprise."""

import hashlib
import logging
import re
import threading
from typing import TYPE_CHECKING

from bringup.config.reader import Section
from bringup.errors import BringupError
from bringup.store.alerts import Level

if TYPE_CHECKING:
    from apprise import AppriseResult, NotifyBase

_MAX_URLS = 50
_READ_SECONDS = 30  # with Apprise's own 4, a slow receiver would get each alert again and again


class AlertReceiver:
    """This is one of the URLs. It holds tokens, so no message quotes it or what Apprise says about it."""

    def __init__(self, number: int, url: str, service: "NotifyBase") -> None:
        self.name = f"URL {number} of [notify] ({service.service_name})"
        self.id = hashlib.sha256(url.encode()).hexdigest()
        self._service = service
        self._lock = threading.Lock()

    def send(self, level: Level, title: str, body: str) -> None:
        """Send a message in plain text, or raise BringupError."""
        from apprise import Apprise

        # For a service that takes only Markdown, Apprise would escape the link too. The text has no markup left.
        body_format = "markdown" if self._service.resolve_format("text") == "markdown" else "text"
        with self._lock, Apprise([self._service]).notify(body, title, level, body_format=body_format) as result:
            if not result:
                raise BringupError(_why_failed(result), "check the URL, and that the service is up")


def read_receivers(settings: Section) -> list[AlertReceiver]:
    """Read and check the [notify] section. Apprise is large, so it is imported only if there are URLs."""
    section = settings.section("notify").only(["urls"])
    if not (urls := [url.strip() for url in section.strings("urls")]):
        return []
    if len(urls) > _MAX_URLS:
        raise section.error("urls", f"'urls' can have {_MAX_URLS} URLs at most")
    for library in "apprise", "urllib3":  # their warnings quote URLs
        logging.getLogger(library).propagate = False
    receivers = []
    for number, url in enumerate(urls, 1):
        if not (service := _service_of(url)):
            remedy = 'write one in each string, as "json://HOST:PORT/PATH" or "slack://TOKEN_A/TOKEN_B/TOKEN_C"'
            raise section.error("urls", f"URL {number} in 'urls' is not a valid Apprise URL", remedy)
        if url not in urls[: number - 1]:
            receivers.append(AlertReceiver(number, url, service))
    return receivers


def _service_of(url: str) -> "NotifyBase | None":
    from apprise import Apprise, AppriseAsset

    if re.search(r"\s\w+://", url):  # Apprise's own command takes several in one string
        return None
    asset = AppriseAsset(app_id="bringup", app_desc="bringup", image_url_mask="", image_url_logo="", async_mode=False)
    try:
        service = Apprise.instantiate(url, asset)
    except Exception:  # each service parses its own URLs, and its error may quote them
        return None
    if service and not re.search(r"[?&]rto=", url):
        service.socket_read_timeout = _READ_SECONDS
    return service


def _why_failed(result: "AppriseResult") -> str:
    messages = " ".join(entry.message for entry in result.logs())
    if status := re.search(r"error=([0-9]{3})\b", messages):
        return f"it answers with the status {status[1]}"
    return "it cannot be reached" if "connection error" in messages.lower() else "it did not take the alert"
