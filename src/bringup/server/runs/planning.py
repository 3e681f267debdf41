"""Work out the runs that an event starts on a server, and the request of a stored run. Nothing is stored here."""

from collections.abc import Mapping, Sequence
from contextlib import closing

from bringup.errors import BringupError, well_formed
from bringup.expressions.values import Value
from bringup.git.repository import Repository
from bringup.runs.event import event_context_for
from bringup.runs.request import RunOptions, RunRequest, choose_workflows, only_request
from bringup.runs.rerun import StoredInvocation
from bringup.secrets.trust import Origin
from bringup.server.background import log
from bringup.server.repos.workflows import Workflows
from bringup.server.runs.resources import ResourceProvider
from bringup.store.records import RunInfo, RunRecord
from bringup.store.repos import RepoRecord
from bringup.store.run_metadata import Attempt, Provenance, RunMetadata
from bringup.tuples import NamedTuple

_MAX_TITLE_LENGTH = 200


class RunTrigger(NamedTuple):
    """An event in the form that the server starts runs for."""

    key: str  # the same key of the same repository starts runs only once
    event: str
    ref: str  # github.ref
    sha: str  # github.sha, whose workflows are read; the server's bare repository must have it
    actor: str
    payload: Mapping[str, Value] | None = None  # None makes one up from the commit
    base_sha: str = ""  # what path filters compare `sha` with, by default its first parent
    origin: Origin = "repository"
    title: str = ""  # by default the commit's subject
    branch: str = ""  # that people know it by, by default the ref's
    head_sha: str = ""  # the commit that statuses go to, if that is not `sha`
    pull: int | None = None
    is_late: bool = False  # it came out of order, and its ref has moved on
    workflows: Sequence[str] = ()  # only these start, with no filter; paths, or names in .github/workflows
    options: RunOptions = RunOptions(filters=True)  # its event, ref and payload are replaced by those above

    @property
    def is_requested(self) -> bool:
        """Tell whether a person, a job or a schedule asked for its workflows, and gets an error if one cannot run."""
        return bool(self.workflows) and not self.pull


class PlannedRun(NamedTuple):
    """A run of the server that is not stored yet. A workflow that cannot run gets one too, which says why."""

    request: RunRequest | BringupError
    invocation: StoredInvocation
    metadata: RunMetadata
    run_info: RunInfo  # for the record of one that cannot run


def plan_runs(provider: ResourceProvider, repo: RepoRecord, trigger: RunTrigger) -> list[PlannedRun]:
    """Return the runs that a trigger starts. Raises BringupError if a requested workflow cannot run."""
    if trigger.origin != "upload":
        provider.check_not_replaced(repo)
    bare_repo = provider.bare_repo(repo)
    repository = bare_repo.repository(trigger.sha, trigger.ref, trigger.actor)
    repository = repository._replace(parent_sha=trigger.base_sha or repository.parent_sha)
    workflows = Workflows(bare_repo, trigger.sha)
    is_protected = trigger.origin == "repository" and provider.protected_refs.is_protected(
        repo, trigger.ref, is_needed=workflows.mentions(b"ref_protected")
    )
    repository = repository._replace(is_ref_protected=is_protected)
    filters = trigger.options.filters and not trigger.workflows
    options = trigger.options._replace(event=trigger.event, ref=trigger.ref, payload=trigger.payload, filters=filters)
    invocation = StoredInvocation(
        options, served=True, default_branch=repository.default_branch, late=trigger.is_late, ref_protected=is_protected
    )
    attempt = Attempt(trigger.actor, variables=provider.variables(repo))
    metadata = RunMetadata(_provenance(repo, trigger, repository), attempt)
    planned = []
    for path in dict.fromkeys(map(workflows.find, trigger.workflows)) or workflows.paths:
        run, is_started = _plan(provider, repo, workflows, repository, path, invocation, metadata)
        if trigger.is_requested and isinstance(run.request, BringupError):
            raise run.request
        if is_started:
            planned.append(run)
        else:
            log.debug("%s: %s at %s: %s", repo.name, trigger.event, trigger.sha[:12], run.request)
    if not workflows.paths:
        log.debug("%s: %s at %s: the commit has no workflow", repo.name, trigger.event, trigger.sha[:12])
    return planned


def plan_rerun(
    provider: ResourceProvider, repo: RepoRecord, run: RunRecord, invocation: StoredInvocation, metadata: RunMetadata
) -> PlannedRun:
    """Return a stored run as it is to run again, or to go on after an approval or a restart."""
    bare_repo, run_info = provider.bare_repo(repo), run.info
    repository = bare_repo.repository(run_info.sha, run_info.ref, metadata.provenance.actor)
    repository = repository._replace(
        default_branch=invocation.default_branch, is_ref_protected=invocation.ref_protected
    )
    workflows = Workflows(bare_repo, run_info.sha)
    return _plan(provider, repo, workflows, repository, run_info.workflow, invocation, metadata)[0]


def _plan(
    provider: ResourceProvider,
    repo: RepoRecord,
    workflows: Workflows,
    repository: Repository,
    path: str,
    invocation: StoredInvocation,
    metadata: RunMetadata,
) -> tuple[PlannedRun, bool]:
    """Plan the run of one workflow, and say whether the event starts it."""
    options, callees = invocation.run_options, dict(metadata.attempt.callees)
    event = options.event or "push"
    is_started = event == "push"  # as on GitHub, every push reports an invalid file, since its triggers are unknown
    request: RunRequest | BringupError
    try:
        workflow = workflows.read(path)
        is_started = True
        trust = metadata.trust
        if options.payload:  # it tells Dependabot's runs, which fetch without the machine's logins
            trust = trust.for_event(event_context_for(repository, event, options.ref, options.payload).github_context())
        with closing(provider.sources(repo, repository, trust)) as sources:
            link, variables = workflows.linker(sources, callees), metadata.attempt.variables
            requests, skipped = choose_workflows(
                [workflow], repository, options, link, variables=variables, trust=metadata.trust
            )
        is_started = not skipped
        request = only_request(requests, skipped)
        options = options.for_request(request)
        if metadata.attempt.warm is not None:
            request = request._replace(warm=bool(metadata.attempt.warm))
    except BringupError as error:
        request = error
        options = options.for_event(event_context_for(repository, event, options.ref, options.payload))
    metadata = metadata._replace(attempt=metadata.attempt._replace(callees=callees))
    run_info = RunInfo(repository.name, path, path, event, options.ref or "", repository.sha)
    return PlannedRun(request, invocation._replace(run_options=options), metadata, run_info), is_started


def _provenance(repo: RepoRecord, trigger: RunTrigger, repository: Repository) -> Provenance:
    message = repository.head_commit["message"] if repository.head_commit else ""
    title = (trigger.title or message).partition("\n")[0][:_MAX_TITLE_LENGTH]
    texts = trigger.actor, title, trigger.branch or trigger.ref.split("/", 2)[-1], trigger.head_sha or trigger.sha
    actor, title, branch, head_sha = map(well_formed, texts)
    return Provenance(repo.id, 0, trigger.origin, actor, title, branch, head_sha, trigger.pull)
