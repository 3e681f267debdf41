"""Fetch everything remote that workflows name, so that they can run with no network."""

import os
from collections.abc import Callable, Iterable, Mapping

from bringup.actions.resolution import read_action, resolve
from bringup.errors import BringupError
from bringup.forge.sources import Sources
from bringup.host.stop import Stop
from bringup.workflow.action import Composite
from bringup.workflow.model import Reference, Step, Use, Workflow


class Prefetcher:
    """Goes on past what it cannot get, and collects those errors."""

    def __init__(
        self, sources: Sources, substitutions: Mapping[str, str], token: str, tell: Callable[[str], None]
    ) -> None:
        self.failures: list[BringupError] = []
        self._sources = sources
        self._substitutions = substitutions
        self._token = token
        self._tell = tell
        self._seen: set[tuple[str, ...]] = set()

    def fetch_for(self, workflow: Workflow) -> None:
        """`workflow` is linked to its callees."""
        if workflow.origin:
            self._tree(*workflow.origin)
        for job in workflow.jobs.values():
            self._fetch_steps(job.steps, workflow.origin)
        for callee in workflow.callees.values():
            self.fetch_for(callee)

    def _fetch_steps(self, steps: Iterable[Step], origin: tuple[str, str] | None) -> None:
        for use in (step.body for step in steps if isinstance(step.body, Use)):
            target = resolve(use.action, self._substitutions)
            try:
                if target.builtin and target.reference.name.lower() == "actions/checkout":
                    self._fetch_checkout(use)
                elif not (target.builtin or target.skipped or target.reference.kind == "docker"):
                    self._fetch_action(target.reference, origin)
            except BringupError as error:
                self.failures.append(BringupError(f"{use.action.at}: {error.cause}", error.remedy))

    def _fetch_action(self, reference: Reference, origin: tuple[str, str] | None) -> None:
        if reference.kind != "own":
            origin = (reference.repository, reference.ref) if reference.kind == "remote" else None
        if not self._is_new(reference.path, *(origin or ())):
            return
        folder = os.path.join(self._tree(*origin) if origin else self._sources.repository.root, reference.path)
        if origin or os.path.isdir(folder):  # a step may make a local action, or check it out elsewhere
            runs = read_action(folder, reference).runs
            self._fetch_steps(runs.steps if isinstance(runs, Composite) else (), origin)

    def _tree(self, repository: str, ref: str) -> str:
        tree = self._sources.tree(repository, ref, Stop(), self._token)
        if self._is_new("told", repository, ref):
            self._tell(f"{repository}@{ref}  {tree.sha[:12]}  {tree.note}".rstrip())
        return tree.path

    def _is_new(self, *key: str) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new
