"""Read the [server.sign_in] section of config.toml."""

import os
import re

from bringup.config.reader import Section
from bringup.errors import one_of
from bringup.git.urls import GITHUB, parse_url
from bringup.secrets.sources import SecretSource
from bringup.store.repos import RepoRecord
from bringup.tuples import NamedTuple

MAX_CHECK_SECONDS = 180
_FORGE_NAMES = {"github": "GitHub", "gitea": "Gitea"}
_KEYS = ("forge", "url", "api_url", "client_id", "client_secret", "admins", "allow_strangers", "check_seconds")


class SignInSettings(NamedTuple):
    """These are the settings of the [server.sign_in] section."""

    forge: str
    url: str
    api_url: str
    client_id: str
    client_secret: str
    admins: frozenset[str]  # in lower case
    allow_strangers: bool  # to see public repositories
    check_seconds: float

    @property
    def forge_name(self) -> str:
        """Return the name of the forge, as people write it."""
        return _FORGE_NAMES[self.forge]

    def hosts(self, repo: RepoRecord) -> bool:
        """Tell whether a repository is on this forge. Anyone might own the same name on another."""
        if not parse_url(repo.url):  # a folder, which is called local/NAME
            return False
        if repo.api_url:
            return repo.api_url.lower() == self.api_url.lower()
        return self.url != GITHUB and repo.server_url == self.url  # an unknown form of URL also gets GitHub's


def read_sign_in_settings(server: Section, *, fetch_secret: bool) -> SignInSettings | None:
    """Read and check the section. Returns None if there is no such section."""
    if "sign_in" not in server:
        return None
    section = server.section("sign_in").only(_KEYS)
    for key in ("forge", "client_id", "client_secret"):
        if key not in section:
            raise server.error("sign_in", f"[server.sign_in] lacks '{key}'", "docs/sign-in.md has an example")
    if (forge := section.string("forge")) not in _FORGE_NAMES:
        raise section.error("forge", f"people cannot sign in with '{forge}'", one_of(forge, _FORGE_NAMES))
    if forge == "gitea" and "url" not in section:
        raise server.error("sign_in", "[server.sign_in] lacks 'url'", "give the address of your Gitea")
    url = _url(section, "url", GITHUB)
    if url == GITHUB:
        usual_api_url = "https://api.github.com"
    else:
        usual_api_url = f"{url}/api/v3" if forge == "github" else f"{url}/api/v1"
    check_seconds = section.number("check_seconds", MAX_CHECK_SECONDS)
    if not 0 < check_seconds <= MAX_CHECK_SECONDS:
        raise section.error("check_seconds", f"'check_seconds' must be above 0, and at most {MAX_CHECK_SECONDS}")
    secret_source = SecretSource(section, "client_secret")
    return SignInSettings(
        forge=forge,
        url=url,
        api_url=_url(section, "api_url", usual_api_url),
        client_id=section.string("client_id").strip(),
        client_secret=_client_secret(section, secret_source) if fetch_secret else "",
        admins=frozenset(name.lower().removeprefix("@") for name in section.strings("admins")),
        allow_strangers=section.flag("allow_strangers"),
        check_seconds=check_seconds,
    )


def _url(section: Section, key: str, default: str) -> str:
    found = re.fullmatch(r"(https?://[\w.:\[\]-]+)((?:/[\w.~-]+)*)/?", section.string(key, default), re.ASCII)
    if not found:  # it is not quoted, since people put credentials into URLs
        raise section.error(key, f"'{key}' is not an address", 'write one such as "https://git.example.com"')
    return found[1].lower() + found[2]


def _client_secret(section: Section, source: SecretSource) -> str:
    if not (secret := source.value(can_be_passed=False).strip()):
        raise section.error("client_secret", "the client secret is empty", "copy it from the application at the forge")
    if source.variable:
        del os.environ[source.variable]  # or jobs would inherit it
    return secret
