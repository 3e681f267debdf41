"""Keep what a rerun or a resume needs, on a laptop or a server: the invocation, and the previous attempt."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from bringup.config.home import Home
from bringup.errors import NotFound, one_of, quoted
from bringup.expressions.values import Value
from bringup.isolation.kept_jobs import KeptJob, list_kept
from bringup.isolation.protocol import IsolationKind
from bringup.runs.request import RunOptions, RunRequest
from bringup.schedule.messages import Leg
from bringup.schedule.selection import EarlierLeg, JobRerun, is_within, normalized
from bringup.secrets.masking import Masker
from bringup.secrets.redaction import redacted, restored
from bringup.store.database import Database
from bringup.store.records import JobRecord, RunRecord
from bringup.store.runs import RunStore
from bringup.tuples import NamedTuple


class StoredInvocation(NamedTuple):
    """This is all that it takes to make a run again, but for the values of its secrets.

    It is stored as JSON in the column `recipe`, with the options under the key "wishes".
    """

    run_options: RunOptions
    # Of a local run:
    root: str = ""
    path: str = ""  # of the workflow's file
    isolation: IsolationKind = "none"
    committed: bool = True
    secrets: Sequence[str] = ()  # the names of those on its command line
    uses_machine_logins: bool = True  # false for a fork's code, which git's stored logins must not serve
    # Of a server's run:
    served: bool = False
    default_branch: str = ""
    late: bool = False  # its event came out of order, and its ref had moved on
    ref_protected: bool = False
    # Of a job that GitHub's runner ran:
    github_url: str = ""  # of its run

    @classmethod
    def of(
        cls,
        request: RunRequest,
        run_options: RunOptions,
        isolation: IsolationKind,
        committed: bool,
        secrets: Mapping[str, str],
    ) -> StoredInvocation:
        """Return the invocation of a local run."""
        repository, shown = request.event_context.repository, request.workflow.source.path
        root, uses_logins = repository.root, repository.uses_machine_logins
        path = shown if os.path.exists(os.path.join(root, shown)) else os.path.abspath(shown)
        return cls(run_options.for_request(request), root, path, isolation, committed, list(secrets), uses_logins)

    @classmethod
    def load(cls, database: Database, run_id: int) -> StoredInvocation:
        """Read a run's invocation, in which a placeholder stands for each secret."""
        fields = RunStore(database).invocation(run_id)
        return cls(RunOptions(**fields.pop("wishes")), **fields)

    def with_secrets(self, secrets: Mapping[str, str]) -> StoredInvocation:
        """Return it with these secrets back in the place of their placeholders."""
        return self._replace(run_options=RunOptions(**restored(self.run_options._asdict(), secrets)))

    def stored(self, secrets: Mapping[str, str]) -> dict[str, Value]:
        """Return its stored form. A command line may repeat a secret, so a local run's options are redacted."""
        options = self.run_options._asdict()
        if self.github_url:
            return {"github_url": self.github_url, "wishes": options}
        if self.served:
            served = {name: getattr(self, name) for name in ("served", "default_branch", "late", "ref_protected")}
            return {**served, "wishes": options}
        # Stored bisections are found by a digest that lacks these three fields.
        if not self.run_options.skip_steps:
            del options["skip_steps"]
        if self.run_options.warm is None:
            del options["warm"]
        if not self.run_options.device:
            del options["device"]
        local = {name: getattr(self, name) for name in ("root", "path", "isolation", "committed", "secrets")}
        if not self.uses_machine_logins:
            local["uses_machine_logins"] = False
        return {**local, "wishes": redacted(options, secrets, Masker(secrets.values()), RunOptions._fields)}


class PreviousAttempt:
    """This class decides what a new attempt takes over from the last one: results, and kept jobs."""

    def __init__(
        self, home: Home, run: RunRecord, *, only_failed: bool, resumes: bool, jobs: Sequence[str] = ()
    ) -> None:
        """`jobs` has the keys of the jobs that are chosen to run again, if any are."""
        self.run = run
        self.resumes = resumes
        self.kept: dict[str, KeptJob] = {kept.key: kept for kept in list_kept(home, run.id)}
        self.reruns_all = not (only_failed or jobs)
        self._only_failed = only_failed
        self._jobs = jobs
        self._run_again: set[str] = set()

    def job_rerun(self) -> JobRerun | None:
        """Return what the scheduler needs for a rerun of chosen jobs, or None for any other attempt."""
        if not self._jobs:
            return None
        earlier = []
        for job in self.run.jobs.values():
            if end := job.end:
                result = "success" if end.result == "failure" and job.leg.may_fail else end.result
                earlier.append(EarlierLeg(job.key, job.leg.matrix, result, end.outputs, end.left_out))
        return JobRerun(self._jobs, earlier)

    def kept_for(self, leg: Leg) -> KeptJob | None:
        """Take the kept job of a leg. It is found by its matrix values, since an edit to the matrix moves the keys."""
        stem = leg.key.rstrip("0123456789]")
        alike = (job for job in self.run.jobs.values() if job.leg.job == leg.job and job.leg.matrix == leg.matrix)
        return next(
            (self.kept.pop(job.key) for job in alike if job.key in self.kept and job.key.rstrip("0123456789]") == stem),
            None,
        )

    def resumes_in(self, kept: KeptJob, leg: Leg) -> bool:
        """Tell whether a leg goes on in its kept files. It does not if a job that it needs has run again since."""
        needed = [job for job in self.run.jobs.values() if any(is_within(job.leg.job, need) for need in leg.needs)]
        return self.resumes and not any(job.finished and job.finished > kept.time for job in needed)

    def reusable(self, leg: Leg) -> JobRecord | None:
        """Return the leg's earlier success, unless it is to run again.

        As on GitHub, a leg runs again if a job that it needs does.
        """
        earlier = self.run.jobs.get(leg.key)
        is_stale = any(f"{job}/".startswith(f"{need}/") for job in self._run_again for need in leg.needs)
        if (
            self._only_failed
            and earlier
            and earlier.result == "success"
            and earlier.leg.matrix == leg.matrix
            and not is_stale
        ):
            return earlier
        self._run_again.add(leg.job)
        return None


def keys_of_jobs(run: RunRecord, names: Sequence[str]) -> list[str]:
    """Return the keys of the legs that these ids, keys or names stand for, or raise NotFound."""
    keys = []
    for name in names:
        if not (found := _jobs_named(run, name)):
            remedy = one_of(name, [job.leg.name for job in run.jobs.values()]) or "rerun all of it"
            raise NotFound(f"run {run.id} has no job {quoted(name)}", remedy)
        keys += [job.key for job in found]
    return list(dict.fromkeys(keys))


def _jobs_named(run: RunRecord, name: str) -> list[JobRecord]:
    """Find legs by a key or an id, else by a name, else by an id in a called workflow. A caller stands for its jobs."""
    jobs, start = run.jobs.values(), f"{normalized(name)} / "
    by_key = [job for job in jobs if is_within(job.key, name) or is_within(job.leg.job, name)]
    by_name = [job for job in jobs if f"{normalized(job.leg.name)} / ".startswith(start)]
    return by_key or by_name or [job for job in jobs if job.is_named(name)]
