"""Read the [server] section of config.toml."""

import ipaddress
import re

from bringup.agent.protocol import Timing
from bringup.config.reader import Section
from bringup.server.people.settings import SignInSettings, read_sign_in_settings
from bringup.server.queue.dispatcher import QueueRules
from bringup.tuples import NamedTuple

_KEYS = ("url", "retries", "queue_hours", "proxies", "requests_per_second", "audit_days", "debug", "sign_in")
_STATUS_RATES = {"statuses_per_minute": 70, "statuses_per_hour": 450}  # jobs get the rest of GitHub's 80 and 500
_BORROW_LIMITS = {"max_borrow_minutes": 240, "busy_extension_minutes": 15}
_TIMING_KEYS = ("silence_seconds", "grace_seconds", "cut_off_seconds")


class ServerSettings(NamedTuple):
    """These are the settings of the [server] section."""

    url: str  # by which people reach the server, for links; empty if that is the address that it listens at
    rules: QueueRules
    proxies: tuple[str, ...]  # the addresses whose X-Forwarded headers are believed
    requests_per_second: float  # of one token
    audit_days: float
    timing: Timing  # of a fleet
    statuses_per_minute: float  # that one credential sends to GitHub
    statuses_per_hour: float
    max_borrow_minutes: float  # of one borrowing, with its extensions
    busy_extension_minutes: float  # by which one can be extended while others wait for its device
    debug: bool = False  # whether the log also says what the server does, and why
    sign_in: SignInSettings | None = None


def read_settings(settings: Section, *, fetch_secret: bool = True) -> ServerSettings:
    """Read and check the [server] section. Without `fetch_secret`, the sign-in's client secret is left empty."""
    section = settings.section("server").only((*_KEYS, *_STATUS_RATES, *_BORROW_LIMITS, *_TIMING_KEYS))
    url = section.string("url").rstrip("/")
    if url and not re.fullmatch(r"https?://[^/\s@?#]+", url):
        raise section.error("url", f"'url' cannot be '{url}'", 'write a scheme and a host, as "https://ci.example.com"')
    rules = QueueRules(int(section.number("retries", 1)), section.number("queue_hours", 24) * 3600)
    rate, audit_days = _rate(section, "requests_per_second", 500), section.number("audit_days", 365)
    status_rates = {key: _rate(section, key, default) for key, default in _STATUS_RATES.items()}
    borrow_limits = {key: section.number(key, default) for key, default in _BORROW_LIMITS.items()}
    debug = section.flag("debug")
    return ServerSettings(
        url,
        rules,
        _proxies(section),
        rate,
        audit_days,
        _timing(section),
        debug=debug,
        sign_in=read_sign_in_settings(section, fetch_secret=fetch_secret),
        **status_rates,
        **borrow_limits,
    )


def _rate(section: Section, key: str, default: float) -> float:
    if not (rate := section.number(key, default)) >= 1:
        raise section.error(key, f"'{key}' must be at least 1")
    return rate


def _timing(section: Section) -> Timing:
    given = {key: section.number(key) for key in _TIMING_KEYS if key in section}
    for key, seconds in given.items():
        if seconds < 2:
            raise section.error(key, f"'{key}' must be at least 2")
    if (timing := Timing(**given)).cut_off_seconds < timing.silence_seconds:
        raise section.error("cut_off_seconds", "'cut_off_seconds' must be at least 'silence_seconds'")
    return timing


def _proxies(section: Section) -> tuple[str, ...]:
    for proxy in (proxies := section.strings("proxies")):
        try:
            ipaddress.ip_network(proxy)
        except ValueError:
            remedy = 'write an IP address or a network, as "127.0.0.1" or "10.0.0.0/24"'
            raise section.error("proxies", f"'proxies' cannot have '{proxy}'", remedy) from None
    return proxies
