"""Read a repository's workflows from the server's bare clone."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, MutableMapping

from bringup.errors import BringupError, NotFound, did_you_mean, one_of, quoted, well_formed
from bringup.git.sources import Sources
from bringup.runs.workflow_files import WORKFLOWS, callee_loader, with_callees
from bringup.server.repos.bare_repo import BareRepo
from bringup.tuples import NamedTuple
from bringup.workflow.model import Reference, Trigger, Workflow
from bringup.workflow.nodes import Items, as_table
from bringup.workflow.parser import parse_workflow
from bringup.workflow.source import MAX_FILE_BYTES, SourceFile, decode

MAX_WORKFLOWS = 500


class Workflows:
    """This reads the workflow files of one commit."""

    def __init__(self, bare_repo: BareRepo, sha: str) -> None:
        self._bare_repo = bare_repo
        self._sha = sha
        files = [file for file in bare_repo.files(sha, WORKFLOWS) if re.search(r"/[^./][^/]*\.ya?ml\Z", file.path)]
        if len(files) > MAX_WORKFLOWS:
            raise BringupError(f"{WORKFLOWS} has more than {MAX_WORKFLOWS} workflows")
        self.paths = [file.path for file in files]
        self._contents = bare_repo.contents([file for file in files if file.size <= MAX_FILE_BYTES])

    def find(self, name: str) -> str:
        """Return the path of a workflow, given that path or its file name."""
        if path := path_among(self.paths, name):
            return path
        file, known = os.path.basename(name), [os.path.basename(path) for path in self.paths]
        cause = f"{self._bare_repo.repo.name} has no workflow {quoted(name)} at {self._sha[:12]}"
        raise NotFound(cause, did_you_mean(file, known) or one_of(file, known))

    def read(self, path: str) -> Workflow:
        """Parse a workflow, or raise BringupError."""
        return parse_workflow(self._source(path))

    def read_all(self) -> dict[str, Workflow | BringupError]:
        """Return each workflow, or the error in it, by path."""
        read: dict[str, Workflow | BringupError] = {}
        for path in self.paths:
            try:
                read[path] = self.read(path)
            except BringupError as error:
                read[path] = error
        return read

    def mentions(self, word: bytes) -> bool:
        """Tell whether any workflow has a lower-case word in its text, in any case."""
        return any(word in content.lower() for content in self._contents.values())

    def linker(
        self, sources: Callable[[], Sources], remote: MutableMapping[str, str]
    ) -> Callable[[Workflow], Workflow]:
        """Return a function that loads the reusable workflows that a workflow calls.

        `remote` has the texts of those in other repositories, and gets the ones that it lacks.
        """

        def load(reference: Reference) -> SourceFile:
            if reference.kind != "remote":
                return self._source(self.find(reference.path))
            if reference.text not in remote:
                remote[reference.text] = callee_loader("", sources)(reference).text
            return SourceFile(reference.text, remote[reference.text])

        return lambda workflow: with_callees(workflow, load, required=True)

    def _source(self, path: str) -> SourceFile:
        if path not in self._contents:
            return decode(path, bytes(MAX_FILE_BYTES + 1))  # which raises the usual error for a file that is too large
        return decode(path, self._contents[path])


def path_among(paths: Iterable[str], name: str) -> str | None:
    """Return the one of these workflows that a path or a file name, with or without its suffix, stands for."""
    known = {os.path.basename(path): path for path in paths}
    file = name.removeprefix("./").removeprefix(f"{WORKFLOWS}/")
    return next((known[one] for one in (file, f"{file}.yml", f"{file}.yaml") if one in known), None)


class IndexedWorkflow(NamedTuple):
    """The triggers and the schedules of a workflow."""

    path: str
    triggers: Mapping[str, Trigger]
    schedules: frozenset[tuple[str, str]]  # each a cron expression and its time zone

    @property
    def label(self) -> str:
        """Return its path in a form that can be stored."""
        return well_formed(self.path)


# One commit for each bare repository is enough, since callers ask about the default branch.
_latest: dict[str, tuple[str, list[IndexedWorkflow]]] = {}


def workflows_for_event(bare_repo: BareRepo, sha: str, event: str) -> list[IndexedWorkflow]:
    """Return the valid workflows of a commit that have a trigger for an event. With no commit there are none."""
    if not sha:
        return []
    known, found = _latest.get(bare_repo.folder, ("", []))
    if known != sha:
        found = []
        for path, workflow in Workflows(bare_repo, sha).read_all().items():
            if isinstance(workflow, Workflow):  # each push reports the others
                found.append(IndexedWorkflow(path, workflow.triggers, _schedules(workflow)))
        _latest[bare_repo.folder] = sha, found
    return [workflow for workflow in found if event in workflow.triggers]


def workflow_name(bare_repo: BareRepo, sha: str, path: str) -> str:
    """Return a workflow's `name`, or its path if it is invalid. A run's own name may be from `run-name`."""
    try:
        return Workflows(bare_repo, sha).read(path).name
    except BringupError:
        return path


def _schedules(workflow: Workflow) -> frozenset[tuple[str, str]]:
    node = workflow.node.table("on").get("schedule")
    entries = [as_table(item, node.at) for item in node.items] if isinstance(node, Items) else []
    return frozenset((str(entry.constant("cron")), str(entry.constant("timezone") or "UTC")) for entry in entries)
