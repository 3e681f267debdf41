"""The [server] section of config.toml."""

from __future__ import annotations

import re

from bringup.engine.queue.dispatcher import Rules
from bringup.store.settings import Section
from bringup.tuples import NamedTuple

_KEYS = ("url", "retries", "queue_hours", "proxies")


class Settings(NamedTuple):
    url: str  # by which people reach the server, for links; empty if that is the address that it listens at
    rules: Rules
    proxies: tuple[str, ...]  # the addresses whose X-Forwarded headers are believed


def read_settings(settings: Section) -> Settings:
    section = settings.section("server").only(_KEYS)
    url = section.string("url").rstrip("/")
    if url and not re.fullmatch(r"https?://[^/\s@?#]+", url):
        raise section.error("url", f"'url' cannot be '{url}'", 'write a scheme and a host, as "https://ci.example.com"')
    rules = Rules(int(section.number("retries", 1)), section.number("queue_hours", 24) * 3600)
    return Settings(url, rules, section.strings("proxies"))
