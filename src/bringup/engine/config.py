"""$BRINGUP_HOME/config.toml."""

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from bringup.actions.resolution import SKIP, read_replacement, read_source
from bringup.errors import BringupError, one_of
from bringup.store.home import Home
from bringup.workflow.source import Position, Source


class Retention(NamedTuple):
    runs_days: float = 90
    artifacts_days: float = 90
    cache_days: float = 30  # since its last use
    mirrors_days: float = 30


class Config(NamedTuple):
    labels: tuple[str, ...] | None = None
    actions: Mapping[str, str] = {}
    repositories: Mapping[str, str] = {}
    cache_quota_bytes: int = 50 * 2**30
    retention: Retention = Retention()


_KEYS: dict[str, tuple[str, ...] | None] = {  # None where the keys are the user's own
    "machine": ("labels",),
    "actions": None,
    "repositories": None,
    "cache": ("quota_gib",),
    "retention": Retention._fields,
}


def load_config(home: Home) -> Config:
    path = os.path.join(home.path, "config.toml")
    if not os.path.lexists(path):
        return Config()
    import tomllib

    source = read_source(path, path)
    try:
        return _Reader(source, tomllib.loads(source.text)).config()
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BringupError(f"{path} is not valid TOML: {error}", 'strings and keys with a "/" need quotes') from None


class _Reader:
    def __init__(self, source: Source, document: dict[str, Any]) -> None:
        self._source = source
        self._document = document

    def config(self) -> Config:
        self._check_keys()
        labels = self._section("machine").get("labels")
        if labels is not None and not (isinstance(labels, list) and all(isinstance(label, str) for label in labels)):
            raise self._error("labels", "'labels' must be a list of strings")
        quota = self._numbers("cache").get("quota_gib")
        return Config(
            labels=tuple(labels) if labels else None,
            actions={name.lower(): self._replacement(name, text) for name, text in self._strings("actions").items()},
            repositories={name.lower(): self._folder(text) for name, text in self._strings("repositories").items()},
            cache_quota_bytes=Config().cache_quota_bytes if quota is None else int(quota * 2**30),
            retention=Retention(**self._numbers("retention")),
        )

    def _check_keys(self) -> None:
        for name, section in self._document.items():
            if name == "devices":
                continue
            if name not in _KEYS:
                raise self._error(name, f"unknown section '{name}'", one_of(name, _KEYS))
            if not isinstance(section, dict):
                raise self._error(name, f"'{name}' must be a section", f"start it with [{name}]")
            for key in section if (known := _KEYS[name]) else ():
                if known and key not in known:
                    raise self._error(key, f"unknown key '{key}' in [{name}]", one_of(key, known))

    def _section(self, name: str) -> dict[str, Any]:
        return dict(self._document.get(name, {}))

    def _strings(self, name: str) -> dict[str, str]:
        for key, value in self._section(name).items():
            if not isinstance(value, str) or not value:
                raise self._error(key, f"'{key}' must be a string", "put the key and its value in double quotes")
        return self._section(name)

    def _numbers(self, name: str) -> dict[str, float]:
        for key, value in self._section(name).items():
            if type(value) not in (int, float) or not 0 <= value <= 1e6:
                raise self._error(key, f"'{key}' must be a number from 0 to 1,000,000, without quotes")
        return self._section(name)

    def _replacement(self, name: str, text: str) -> str:
        text = os.path.expanduser(text)
        try:
            return text if text == SKIP else read_replacement(text, Position(self._source)).text
        except BringupError as error:
            raise self._error(name, error.cause, error.remedy) from None

    def _folder(self, text: str) -> str:
        return os.path.join(os.path.dirname(self._source.path), os.path.expanduser(text))

    def _error(self, key: str, cause: str, remedy: str = "") -> BringupError:
        """tomllib keeps no positions, so this looks for the line that the key starts."""
        found = re.search(rf"""(?m)^[ \t\["']*{re.escape(key)}\b""", self._source.text)
        line = self._source.text.count("\n", 0, found.start() if found else 0) + 1
        return BringupError(f"{self._source.path}:{line}: {cause}", remedy)
