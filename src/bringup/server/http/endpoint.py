"""Open the server's listening socket, and refuse to send tokens over a network unencrypted by mistake."""

import errno
import ipaddress
import re
import socket
import ssl
from typing import Any

from bringup.errors import BringupError, explained, quoted
from bringup.server.settings import ServerSettings

_BACKLOG = 2048


class Endpoint:
    """This opens the address that the server listens on, and holds its TLS settings."""

    def __init__(self, listen: str, certificate: str | None, key: str | None) -> None:
        found = re.fullmatch(r"(?:\[(.+)\]|([^:]+)):([0-9]{1,5})", listen)
        if not found or int(found[3]) > 65_535:
            raise BringupError(f"cannot listen at {quoted(listen)}", "write HOST:PORT, as 127.0.0.1:8470 or [::1]:8470")
        self._listen, self._host = listen, found[1] or found[2]
        try:
            choices = socket.getaddrinfo(self._host, found[3], type=socket.SOCK_STREAM)
        except (socket.gaierror, UnicodeError):
            raise BringupError(f"cannot listen at {quoted(listen)}: that host is unknown") from None
        chosen = min(choices, key=lambda choice: choice[0])  # IPv4 first, as clients have it
        self._family = chosen[0]
        self._address: tuple[Any, ...] = chosen[-1]
        self._ip = ipaddress.ip_address(self._address[0])
        self.tls = _tls_context(certificate, key) if certificate or key else None

    @property
    def is_unencrypted(self) -> bool:
        """Tell whether other machines could connect without TLS."""
        return not (self.tls or self._ip.is_loopback)

    def check(self, settings: ServerSettings, *, plain_http: bool) -> None:
        """Refuse an unencrypted endpoint, unless it is behind a TLS proxy or `plain_http` allows it."""
        is_behind_proxy = settings.url.startswith("https://") and settings.proxies
        if self.is_unencrypted and not (is_behind_proxy or plain_http):
            raise BringupError(
                f"other machines can reach {self._listen}, and tokens and secrets would travel unencrypted",
                "give --tls-cert and --tls-key, set an https 'url' and 'proxies' in [server] of config.toml,"
                " or on a network that you trust give --plain-http",
            )

    def open(self) -> socket.socket:
        """Bind the socket, and listen."""
        try:
            listening = socket.create_server(self._address, family=self._family, backlog=_BACKLOG)
        except OSError as error:
            cause = "another program listens there" if error.errno == errno.EADDRINUSE else explained(error)
            raise BringupError(f"cannot listen at {self._listen}: {cause}", "choose another with --listen") from None
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each response body waits 40 ms for an ACK
        self._address = listening.getsockname()
        return listening

    def public_url(self, settings: ServerSettings) -> str:
        """Return the URL for links and for other machines."""
        return settings.url or self._url(socket.gethostname() if self._ip.is_unspecified else self._host)

    def local_url(self, settings: ServerSettings) -> str:
        """Return the URL for commands on this machine. With TLS they too must use the certificate's name."""
        if self.tls:
            return self.public_url(settings)
        loopback = "::1" if self._ip.version == 6 else "127.0.0.1"
        return self._url(loopback if self._ip.is_unspecified else str(self._ip))

    def _url(self, host: str) -> str:
        bracketed = f"[{host}]" if ":" in host else host
        return f"{'https' if self.tls else 'http'}://{bracketed}:{self._address[1]}"


def _tls_context(certificate: str | None, key: str | None) -> ssl.SSLContext:
    if not (certificate and key):
        raise BringupError("--tls-cert and --tls-key go together", "give both, even if they are one file")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")  # with no password at all, OpenSSL would ask for one
    except ssl.SSLError:
        cause = f"{certificate} and {key} are not a certificate and its key"
        raise BringupError(cause, "give both in PEM, and the key without a passphrase") from None
    except OSError as error:
        raise BringupError(f"cannot read {certificate} and {key}: {explained(error)}") from None
    return context
