"""The settings that the engine itself acts on."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from bringup.errors import BringupError
from bringup.store.home import Home
from bringup.store.settings import Section, load_settings
from bringup.workflow.source import Position, Source

_SECTIONS = ("machine", "devices", "labels", "sandbox", "containers", "actions", "repositories", "cache", "retention")


class Retention(NamedTuple):
    runs_days: float = 90
    artifacts_days: float = 90
    cache_days: float = 30  # since its last use
    mirrors_days: float = 30


class Config(NamedTuple):
    settings: Section  # the whole file, for the parts that read their own sections
    labels: tuple[str, ...] | None
    actions: Mapping[str, str]
    repositories: Mapping[str, str]
    cache_quota_bytes: int
    retention: Retention


def load_config(home: Home) -> Config:
    settings = load_settings(home).only(_SECTIONS)
    actions, repositories = settings.section("actions"), settings.section("repositories")
    retention = settings.section("retention").only(Retention._fields)
    return Config(
        settings=settings,
        labels=settings.section("machine").only(["labels"]).strings("labels") or None,
        actions={name.lower(): _replacement(actions, name) for name in actions},
        repositories={name.lower(): repositories.path(name) for name in repositories},
        cache_quota_bytes=int(settings.section("cache").only(["quota_gib"]).number("quota_gib", 50) * 2**30),
        retention=Retention(**{key: retention.number(key) for key in retention}),
    )


def _replacement(actions: Section, name: str) -> str:
    from bringup.actions.resolution import SKIP, read_replacement

    text = os.path.expanduser(actions.string(name))
    try:
        return text if text == SKIP else read_replacement(text, Position(Source("", ""))).text
    except BringupError as error:
        raise actions.error(name, error.cause, error.remedy) from None
