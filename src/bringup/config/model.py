"""Read the sections of config.toml that the engine itself acts on."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence

from bringup.config.home import Home
from bringup.config.reader import Section, load_settings
from bringup.config.warm import WarmSettings, read_project_warm_settings, read_warm_settings
from bringup.errors import BringupError, quoted
from bringup.system.limits import RESOURCES, UNLIMITED, Limits, is_allowed
from bringup.tuples import NamedTuple
from bringup.workflow.source import Position, SourceFile

_OF_THE_MACHINE = ("machine", "devices", "labels", "sandbox", "containers", "tools")
_OF_WORKFLOWS = ("actions", "steps", "repositories", "sources", "projects")
_OF_STORAGE = ("cache", "retention", "blobs", "insight", "warm")
_MACHINE_KEYS = ("labels", "group", "limits", "before_job", "after_job", "hook_minutes", "untrusted_env")
_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}
_SECTIONS = (*_OF_THE_MACHINE, *_OF_WORKFLOWS, *_OF_STORAGE, "server", "notify")


class Retention(NamedTuple):
    """These are the keys of [retention]."""

    runs_days: float = 90
    artifacts_days: float = 90
    cache_days: float = 30  # since its last use
    mirrors_days: float = 30
    kept_days: float = 3  # the files of failed jobs
    kept_gib: float = 50


class SourceSettings(NamedTuple):
    """These are the keys of [sources], in lower case."""

    enterprise_owners: Sequence[str] = ()
    from_github: Sequence[str] = ("actions/*", "github/*")
    # On these, a stranger can own any name that is another's on github.com.
    plain_git_hosts: Sequence[str] = ("bitbucket.org", "codeberg.org", "git.sr.ht", "gitea.com", "gitlab.com")


class Config(NamedTuple):
    """This is config.toml, with the engine's own sections checked."""

    settings: Section  # the whole file, for the parts that read their own sections
    labels: tuple[str, ...] | None
    limits: Limits
    actions: Mapping[str, str]
    repositories: Mapping[str, str]
    cache_quota_bytes: int
    retention: Retention
    cache_wait_seconds: float = 0  # for another job that is building the same entry
    skip_steps: Sequence[str] = ()
    project_skip_steps: Mapping[str, Sequence[str]] = {}  # by the repository's name in lower case
    sources: SourceSettings = SourceSettings()
    untrusted_env: Sequence[str] = ()  # more variables for untrusted jobs to inherit
    project_private_actions: Mapping[str, Sequence[str]] = {}  # by the repository's name in lower case
    warm: WarmSettings = WarmSettings()
    project_warm: Mapping[str, WarmSettings] = {}  # by the repository's name in lower case
    group: str | None = None  # of this machine

    def warm_of(self, repository: str) -> WarmSettings:
        """Return the settings for the warm runs of a repository."""
        return self.project_warm.get(repository.lower(), self.warm)

    def skip_steps_of(self, repository: str) -> list[str]:
        """Return the names of the steps that are skipped in a repository."""
        return [*self.skip_steps, *self.project_skip_steps.get(repository.lower(), ())]


def load_config(home: Home) -> Config:
    """Read and check a home's config.toml."""
    settings = load_settings(home).only(_SECTIONS)
    actions, repositories = settings.section("actions"), settings.section("repositories")
    machine = settings.section("machine").only(_MACHINE_KEYS)
    retention = settings.section("retention").only(Retention._fields)
    cache = settings.section("cache").only(["quota_gib", "wait_minutes"])
    projects = settings.section("projects")
    warm = read_warm_settings(settings.section("warm"))
    return Config(
        settings=settings,
        labels=machine.strings("labels") or None,
        group=_group(machine),
        limits=_limits(machine.section("limits").only(RESOURCES)),
        actions={name.lower(): _replacement(actions, name) for name in actions},
        repositories={name.lower(): repositories.path(name) for name in repositories},
        cache_quota_bytes=int(cache.number("quota_gib", 50) * 2**30),
        retention=Retention(**{key: retention.number(key) for key in retention}),
        cache_wait_seconds=cache.number("wait_minutes") * 60,
        skip_steps=_skip_steps(settings),
        project_skip_steps={name.lower(): _skip_steps(projects.section(name)) for name in projects},
        untrusted_env=_untrusted_env(machine),
        sources=_source_settings(settings.section("sources").only(SourceSettings._fields)),
        project_private_actions={
            name.lower(): _repository_patterns(projects.section(name), "private_actions") for name in projects
        },
        warm=warm,
        project_warm={
            name.lower(): read_project_warm_settings(projects.section(name).section("warm"), warm) for name in projects
        },
    )


def _source_settings(section: Section) -> SourceSettings:
    for key, example in ("enterprise_owners", "lab"), ("plain_git_hosts", "git.lab.example"):
        for text in section.strings(key):
            if not re.fullmatch(r"[\w.-]+", text):
                raise section.error(key, f"'{key}' cannot have '{text}'", f'write each like "{example}"')
    usual, from_github = SourceSettings(), _repository_patterns(section, "from_github")
    is_turned_off = "from_github" in section and not from_github
    return SourceSettings(
        enterprise_owners=tuple(map(str.lower, section.strings("enterprise_owners"))),
        from_github=() if is_turned_off else (*usual.from_github, *from_github),
        plain_git_hosts=(*usual.plain_git_hosts, *map(str.lower, section.strings("plain_git_hosts"))),
    )


def _repository_patterns(section: Section, key: str) -> tuple[str, ...]:
    for text in section.strings(key):
        if not re.fullmatch(r"\*|[\w.*-]+/[\w.*-]+", text):
            raise section.error(key, f"'{text}' does not name repositories", 'write "owner/name" or "owner/*"')
    return tuple(map(str.lower, section.strings(key)))


def check_group_name(name: str) -> None:
    """Raise BringupError if a group of machines cannot have this name."""
    if not (0 < len(name) <= 100 and name.isprintable() and name == name.strip() and "/" not in name):
        raise BringupError(f"a group cannot be called {quoted(name)}", "use 1 to 100 characters, with no / among them")


def _group(machine: Section) -> str | None:
    if "group" not in machine:
        return None
    group = machine.string("group")
    try:
        check_group_name(group)
    except BringupError as error:
        raise machine.error("group", error.cause, error.remedy) from None
    return group


def _untrusted_env(machine: Section) -> tuple[str, ...]:
    for name in (names := machine.strings("untrusted_env")):
        if not re.fullmatch(r"[\w*.-]+", name):
            remedy = 'write a name such as "ARCH_NAME", or a pattern such as "TT_METAL_*"'
            raise machine.error("untrusted_env", f"'{name}' is not the name of a variable", remedy)
    return names


def _skip_steps(parent: Section) -> tuple[str, ...]:
    return parent.section("steps").only(["skip"]).strings("skip")


def _limits(section: Section) -> Limits:
    resources = {}
    for name in section:
        text = section.string(name) if section.is_string(name) else str(int(section.number(name)))
        if not (found := re.fullmatch(r"(?i)unlimited|([0-9]{1,12}) ?(?:([KMGT])i?B?)?", text)):
            remedy = 'write a number, a size such as "8G", or "unlimited"'
            raise section.error(name, f"'{name}' cannot be '{text}'", remedy)
        resources[name] = int(found[1]) * _UNITS[(found[2] or "").upper()] if found[1] else UNLIMITED
        if not is_allowed(name, resources[name]):
            remedy = "raise that in /etc/security/limits.conf or in the systemd unit that starts bringup"
            raise section.error(name, f"'{name}' is above the hard limit of this process", remedy)
    return Limits(resources)


def _replacement(actions: Section, name: str) -> str:
    from bringup.workflow.references import SKIP, read_replacement

    text = os.path.expanduser(actions.string(name))
    try:
        return text if text == SKIP else read_replacement(text, Position(SourceFile("", ""))).text
    except BringupError as error:
        raise actions.error(name, error.cause, error.remedy) from None
