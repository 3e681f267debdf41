"""Parse the URLs of repositories, in the forms that git accepts."""

from __future__ import annotations

import re

from bringup.tuples import NamedTuple

GITHUB = "https://github.com"

_URL = r"(?P<scheme>https?|ssh|git|git\+ssh)://(?:[^/]*@)?(?P<host>[^/:]+|\[[^/]+\])(?P<port>:\d*)?/(?P<path>.*)"
_SCP = r"(?:[^/]*@)?(?P<host>[^/:]+):(?!//)(?P<path>.*)"


class RepoUrl(NamedTuple):
    """A repository's place on the web."""

    server_url: str
    name: str  # owner/name

    @property
    def url(self) -> str:
        """Return the URL of its web page."""
        return f"{self.server_url}/{self.name}"


def is_repository_name(text: str) -> bool:
    """Tell whether a text has the form owner/name."""
    parts = text.split("/")
    return len(parts) == 2 and all(re.fullmatch(r"[\w.-]+", part, re.ASCII) and part.strip(".") for part in parts)


def github_api_url(server_url: str) -> str:
    """Return the address of a GitHub's REST API, which GitHub Enterprise Server has below its own."""
    host = server_url.partition("://")[2]
    is_cloud = host == "github.com" or host.endswith(".ghe.com")
    return f"https://api.{host}" if is_cloud else f"{server_url}/api/v3"


def is_safe_for_tokens(server_url: str) -> bool:
    """Tell whether what is sent to a server is encrypted, or stays on this machine."""
    return bool(re.fullmatch(r"https://.*|http://(localhost|127(\.[0-9]+){3})(:[0-9]+)?", server_url))


def owner_of(name: str) -> str:
    """Return the owner of owner/name, in lower case."""
    return name.lower().partition("/")[0]


def parse_url(url: str) -> RepoUrl | None:
    """Return where on the web a repository is, with no credentials, or None for a folder or an unknown form."""
    match = _match(url)
    if not match:
        return None
    *prefix, name = match["path"].strip("/").removesuffix(".git").split("/")
    if not (prefix and prefix[-1] and name):
        return None
    host, scheme = match["host"].lower(), match.groupdict().get("scheme")
    if scheme in ("http", "https"):
        server_url = "/".join([f"{scheme}://{host.removeprefix('www.')}{match['port'] or ''}", *prefix[:-1]])
    elif alias_in(url) or host == "ssh.github.com" or host.startswith("github.com-"):
        server_url = GITHUB  # the usual meaning of an alias; `address_behind_alias` finds out
    else:
        server_url = f"https://{host}"
    return RepoUrl(server_url, f"{prefix[-1]}/{name}")


def alias_in(url: str) -> str:
    """Return the host of an SSH address if it has no dot, as an alias of ~/.ssh/config or of insteadOf has none."""
    match = _match(url)
    return match["host"] if match and not url.startswith(("http://", "https://")) and "." not in match["host"] else ""


def identity(url: str) -> str:
    """Return a text that is the same for all the ways to write one repository's URL, and has no credentials."""
    match = _match(url)
    if not match:
        return url
    port = match.groupdict().get("port") or ""
    return f"{match['host']}{port}/{match['path'].strip('/')}".removesuffix(".git").lower()


def without_credentials(text: str) -> str:
    """Remove user names and passwords from the URLs in a text."""
    return re.sub(r"(https?://)[^/\s]*@", r"\1", text)


def _match(url: str) -> re.Match[str] | None:
    return re.fullmatch(_URL if "://" in url else _SCP, url)
