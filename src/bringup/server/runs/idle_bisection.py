"""Find the commit that broke a test on the default branch, while a machine has nothing else to do.

Each run tests the middle one of the commits that were not run, and its results join the history. That halves the gap,
so the history is all the state that the search has.
"""

import re
import time
from collections.abc import Iterator

from bringup.errors import BringupError
from bringup.insight.bisect.runs import shared_concurrency_group
from bringup.insight.flakiness import flaky_failures
from bringup.insight.ingest import read_insight_settings
from bringup.insight.streaks import FailureStreak, current_streaks
from bringup.runs.request import RunOptions, RunRequest
from bringup.runs.rerun import StoredInvocation
from bringup.server.background import log
from bringup.server.core import Server
from bringup.server.runs.planning import RunTrigger, plan_runs
from bringup.store.disabled_workflows import DisabledWorkflows
from bringup.store.executions import has_unfinished_bisection
from bringup.store.repos import RepoRecord
from bringup.store.runs import BISECT_REFS
from bringup.store.test_results import ResultFilter, StoredResults, failing_on_default_branch

_CHECK_SECONDS = 30
_TESTS = 200  # of a repository
_EVENTS = ("push", "schedule", "workflow_dispatch")  # whose payloads can be made up for any commit
_USES_SECRETS = re.compile(r"(?i)\bsecrets\b(?!\.GITHUB_TOKEN\b)")


def bisect_when_idle(server: Server) -> None:
    """Have a server bisect broken tests, if its config.toml asks for that."""
    if read_insight_settings(server.config).bisect_when_idle:
        server.add_periodic_task("bisection", IdleBisector(server).start_next_run)


class IdleBisector:
    """This starts the runs of bisections, one at a time."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._refused: set[str] = set()  # the keys of triggers

    def start_next_run(self) -> float:
        """Start a run if one is needed and a machine is idle. Return the seconds until the next look."""
        server = self._server
        if server.dispatcher.is_draining or server.dispatcher.waiting():
            return _CHECK_SECONDS
        if has_unfinished_bisection(server.database):
            return _CHECK_SECONDS
        for repo in server.repos.all():
            disabled = DisabledWorkflows(server.database, repo.id).all()
            for streak in self._streaks(repo):
                if streak.leg.workflow in disabled:
                    continue
                if self._has_idle_machine(repo, streak) and self._start(repo, streak):
                    return _CHECK_SECONDS
        return _CHECK_SECONDS

    def _streaks(self, repo: RepoRecord) -> Iterator[FailureStreak]:
        """Yield the streaks that one run of a commit can narrow: on any device, or on the one that fails."""
        results, on_default = StoredResults(self._server.database), ResultFilter(branch="")
        for test in failing_on_default_branch(self._server.database, repo.full_name, _TESTS):
            if not flaky_failures(results.around_failures(test.id)):
                streaks = current_streaks(results, test, on_default, time.time())
                yield from (streak for streak in streaks if streak.is_general or self._device(streak))

    def _device(self, streak: FailureStreak) -> str:
        """Return the id of the device that a streak's runs must have, or "" if it has none or that id is ambiguous."""
        machines = self._server.dispatcher.pool.machines_with_device(streak.device)
        return streak.device if machines == [streak.failures[-1].machine] else ""

    def _has_idle_machine(self, repo: RepoRecord, streak: FailureStreak) -> bool:
        """Tell whether a machine with the job's labels is idle, in the group of the machine that it failed on."""
        pool, failure = self._server.dispatcher.pool, streak.failures[-1]
        labels = [*failure.runs_on.split(", "), self._device(streak)]
        with self._server.dispatcher.lock:
            failed_on, allowed_groups = pool.hosts.get(failure.machine), pool.allowed_groups(repo.full_name)
            hosts = [
                host for host in pool.hosts_with(list(filter(None, labels))) if pool.is_open(host.group, allowed_groups)
            ]
            if failed_on:
                hosts = [host for host in hosts if host.group == failed_on.group]
            return any(not (host.entries or host.closed or host.capacity.out_of_service) for host in hosts)

    def _start(self, repo: RepoRecord, streak: FailureStreak) -> bool:
        """Start a run of the commit nearest the middle that has had none, and tell whether there is one."""
        server, failure, commits = self._server, streak.failures[0], streak.untested_commits(self._server.database)
        for _, commit in sorted(enumerate(commits), key=lambda pair: abs(pair[0] - len(commits) // 2)):
            key = f"bisect {failure.leg} {commit} {self._device(streak)}".strip()
            if key in self._refused or server.run_metadata.runs_of_trigger(repo.id, key) is not None:
                continue
            try:
                server.launcher.start(repo, self._trigger(repo, streak, commit, key))
            except BringupError as error:
                log.info("%s: '%s' is not bisected at %s: %s", repo.name, failure.name, commit[:12], error.cause)
                self._refused.add(key)
                return False
            return True
        return False

    def _trigger(self, repo: RepoRecord, streak: FailureStreak, commit: str, key: str) -> RunTrigger:
        """Return the trigger that runs a streak's job at a commit, with an upload's rights. Raises BringupError."""
        server, leg = self._server, streak.leg
        failed = server.operations.load(streak.failures[0].run)
        if failed.info.event not in _EVENTS:
            raise BringupError(f"its event, {failed.info.event}, cannot be made up")
        inputs = StoredInvocation.load(server.database, failed.id).run_options.inputs
        options = RunOptions(jobs=leg.jobs, matrix=leg.matrix_filter, inputs=inputs, device=self._device(streak))
        ref = f"{BISECT_REFS}{repo.default_branch}/{commit[:12]}"
        trigger = RunTrigger(
            key, failed.info.event, ref, commit, "bringup", origin="upload", workflows=[leg.workflow], options=options
        )
        request = plan_runs(server.resource_provider, repo, trigger)[0].request
        assert isinstance(request, RunRequest)
        self._check_harmless(repo, request, streak)
        return trigger

    def _check_harmless(self, repo: RepoRecord, request: RunRequest, streak: FailureStreak) -> None:
        """Refuse a run that could disturb others, or whose results would differ for want of a secret."""
        if shared_concurrency_group(request.workflow):
            raise BringupError("it would share a concurrency group with other runs")
        if any(job.environment for job in request.jobs()):
            raise BringupError("it has an environment")
        server = self._server
        metadata = server.run_metadata.of(server.operations.load(streak.failures[-1].run))
        has_protected = not metadata or server.resource_provider.had_protected_secrets(repo, metadata, "")
        if has_protected and _USES_SECRETS.search(request.workflow.source.text):
            raise BringupError("it may need a protected secret")
