"""The [sandbox] section of config.toml."""

import os
from typing import NamedTuple

from bringup.store.settings import Section


class Config(NamedTuple):
    persist: tuple[str, ...] = ()
    share: tuple[str, ...] = ()
    hide: tuple[str, ...] = ()


def read_config(settings: Section, user_home: str) -> Config:
    """All paths come back absolute, with no links in them."""
    section = settings.section("sandbox").only(Config._fields)

    def resolve(key: str, text: str) -> str:
        path = user_home + text[1:] if text.partition("/")[0] == "~" else text
        if not os.path.isabs(path) or "\0" in path or os.path.realpath(path) == "/":
            raise section.error(key, f"'{key}' cannot have {text!r}", "write a path below / or ~/")
        if key == "share" and not os.path.exists(path):
            raise section.error(key, f"{text} cannot be shared, since it does not exist", "create it on this machine")
        return os.path.realpath(path)

    return Config(*(tuple(resolve(key, text) for text in section.strings(key)) for key in Config._fields))
