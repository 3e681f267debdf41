"""Find the actions and called workflows that can be read with no network."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress

from bringup.actions.builtin import find_builtin
from bringup.actions.builtin.releases import release_of
from bringup.actions.invocation import Builtin
from bringup.actions.resolution import read_action
from bringup.check.subject import ActionInterface
from bringup.config.home import Home
from bringup.config.model import SourceSettings, load_config
from bringup.config.text_files import read_source
from bringup.errors import BringupError
from bringup.git.repository import NO_COMMIT, Repository
from bringup.git.sources import Sources
from bringup.git.urls import GITHUB
from bringup.system.stop_token import StopToken
from bringup.tuples import NamedTuple
from bringup.workflow.action import ActionInput, Composite
from bringup.workflow.calls import can_inherit_secrets
from bringup.workflow.model import Reference
from bringup.workflow.source import SourceFile, WorkflowError

_NO_REPOSITORY = Repository("", "", GITHUB, NO_COMMIT, "", "", "", None, NO_COMMIT)


def find_root(folder: str) -> str | None:
    """Return the nearest folder from this one up that has .github or .git, as a relative path if `folder` is one."""
    current = os.path.abspath(folder)
    while not any(os.path.exists(os.path.join(current, name)) for name in (".github", ".git")):
        if current == os.path.dirname(current):
            return None
        current = os.path.dirname(current)
    return current if os.path.isabs(folder) else os.path.relpath(current)


class FetchedRepos:
    """This finds actions and workflows in the repositories that earlier runs fetched."""

    def __init__(self, repository: Repository | None) -> None:
        """Look as a run of `repository` would. Without one, actions are taken for those of github.com."""
        home, self._sources = Home.from_environment(), None
        self._repository, self._settings = repository, SourceSettings()
        if os.path.isdir(home.path):
            with suppress(BringupError):  # a run reports a mistake in config.toml
                self._settings = load_config(home).sources
            self._sources = Sources(home, repository or _NO_REPOSITORY, offline=True, settings=self._settings)
        self._trees: dict[tuple[str, str], str | None] = {}

    def find(self, reference: Reference) -> str | None:
        """Return the path of a remote action or workflow, or None if it has not been fetched."""
        key = (reference.repository, reference.ref)
        if self._sources and key not in self._trees:
            self._trees[key] = None
            with suppress(BringupError, OSError):
                self._trees[key] = self._sources.tree(*key, StopToken()).path
        tree = self._trees.get(key)
        return os.path.join(tree, reference.path) if tree else None

    def can_inherit_secrets(self, name: str) -> bool:
        """Tell whether a workflow of the repository `name` inherits this repository's secrets, or that is unknown."""
        own = self._repository.name if self._repository else "local/"
        return own.startswith("local/") or can_inherit_secrets(name, [own], self._settings.enterprise_owners)

    def close(self) -> None:
        """Release the fetched repositories."""
        if self._sources:
            self._sources.close()


class OfflineLoader(NamedTuple):
    """This loads actions and called workflows from the checkout and from what was fetched before."""

    root: str | None  # None for a file that is in no repository; then only the current folder is searched
    spellings: Mapping[str, str]  # of the files that are checked, by real path, so that a problem is shown once
    fetched: FetchedRepos

    def load_callee(self, reference: Reference) -> SourceFile:
        """Read a called workflow, or raise BringupError if it has not been fetched."""
        if reference.kind != "remote":
            path = self._local(reference)
            return read_source(path, self.spellings.get(os.path.realpath(path), path))
        if found := self.fetched.find(reference):
            return read_source(found, reference.text)
        raise BringupError(f"'{reference.text}' is not at hand, so this call is not checked", "run 'bringup fetch'")

    def find_action(self, reference: Reference) -> ActionInterface | None:
        """Return what an action declares, or None if it cannot be read offline."""
        if reference.kind == "docker":
            return None
        if reference.kind == "remote" and (builtin := find_builtin(reference.name)):
            return _of_builtin(builtin.as_of(release_of(reference)))
        folder = self.fetched.find(reference) if reference.kind == "remote" else self._local(reference)
        if not folder:
            return None
        try:
            action = read_action(folder, reference)
            return ActionInterface(action.inputs, action.outputs, runs_code=not isinstance(action.runs, Composite))
        except WorkflowError:
            raise
        except BringupError as error:
            if reference.kind == "remote" or not self.root:
                return None
            raise BringupError(error.cause.removeprefix(f"{reference.at}: "), error.remedy) from None

    def _local(self, reference: Reference) -> str:
        if "\0" in reference.path:
            raise BringupError("a path cannot hold the character U+0000", "remove it")
        return os.path.normpath(os.path.join(self.root or ".", reference.path))


def _of_builtin(builtin: Builtin) -> ActionInterface:
    inputs = {name: ActionInput(None, name in builtin.required, None) for name in builtin.inputs}
    return ActionInterface(inputs, builtin.outputs, runs_code=False)
