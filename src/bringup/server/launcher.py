"""Store runs, and hand them to the engine: when they are made, when they are approved, and after a restart."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from bringup.engine.engine import Engine
from bringup.engine.journal import Journal
from bringup.engine.precedent import Precedent
from bringup.engine.requests import Request
from bringup.engine.services import Resources
from bringup.errors import BringupError
from bringup.server.causes import Cause
from bringup.server.drafts import Draft, draft_again, drafts_of
from bringup.server.news import News
from bringup.server.repos import Repo, Repos
from bringup.server.served import FORK, Attempt, Provenance, Served, ServedRuns
from bringup.server.supplies import Supplies
from bringup.store.database import Database
from bringup.store.events import JobFinished
from bringup.store.owners import SERVER
from bringup.store.records import RunRecord
from bringup.store.runs import RunStore
from bringup.workflow.model import Result

_MAX_TITLE_LENGTH = 200


class Launcher:
    def __init__(self, database: Database, engine: Engine, journal: Journal, supplies: Supplies, news: News) -> None:
        self.lock = threading.RLock()  # held from the decision about a run that the engine lacks until it is acted on
        self._database = database
        self._engine = engine
        self._journal = journal
        self._supplies = supplies
        self._news = news
        self._store = RunStore(database)
        self._served = ServedRuns(database)
        self._driven: dict[tuple[int, int], Resources] = {}
        news.subscribe(self._let_go)

    def start(self, repo: Repo, cause: Cause) -> list[int]:
        """The ids of its runs, which are on disk by now. A cause that was acted on before gives the same ids again."""
        if (known := self._served.of_cause(repo.id, cause.key)) is not None:
            return known
        variables, drafts = self._supplies.variables(repo), drafts_of(self._supplies, repo, cause)
        with self.lock:
            with self._database.transaction():
                if (known := self._served.of_cause(repo.id, cause.key)) is not None:
                    return known
                number, made = self._served.add_cause(repo.id, cause.key), []
                for draft in drafts:
                    attempt = Attempt(cause.actor, variables=variables, callees=draft.callees)
                    served = Served(_provenance(repo, number, cause, draft), attempt)
                    made.append((self._register(repo, draft, served, None), draft, served))
            for run, draft, served in made:
                self._launch(repo, run, draft, served)
        return [run.id for run, _, _ in made]

    def attempt_again(self, run: RunRecord, before: Served, attempt: Attempt, *, resumes: bool) -> RunRecord:
        repo = Repos(self._database).with_id(before.provenance.repo)
        variables, callees = self._supplies.variables(repo), before.attempt.callees if attempt.only_failed else {}
        recipe = self._store.recipe(run.id)
        draft = draft_again(self._supplies, repo, run, recipe, before.provenance.actor, variables, callees)
        if isinstance(draft.request, BringupError):
            raise draft.request
        served = Served(before.provenance, attempt._replace(variables=variables, callees=draft.callees))
        precedent = Precedent(self._database.home, run, only_failed=attempt.only_failed, resumes=resumes)
        with self.lock:
            with self._database.transaction():
                again = self._register(repo, draft, served, precedent)
            self._launch(repo, again, draft, served)
        return again

    def recover(self) -> None:
        """Go on with all that the last server left unfinished."""
        sql = "SELECT run FROM attempts WHERE owner = ? AND result IS NULL ORDER BY run"
        for (run,) in self._database.query(sql, SERVER):
            self.take_up(self._store.load(run))

    def take_up(self, run: RunRecord) -> None:
        served = self._served.of(run)
        assert served
        try:
            repo, recipe = Repos(self._database).with_id(served.provenance.repo), self._store.recipe(run.id)
            values = served.attempt.variables, served.attempt.callees
            draft = draft_again(self._supplies, repo, run, recipe, served.provenance.actor, *values)
            if isinstance(draft.request, BringupError):
                raise draft.request
            self._launch(repo, run, draft, served)
        except BringupError as error:
            self.end(run, "failure", f"the server cannot go on with it: {error}")

    def awaits_approval(self, run: RunRecord, served: Served) -> bool:
        return served.provenance.origin == "fork" and not run.result and not self._served.review_of(run, FORK)

    def end(self, run: RunRecord, result: Result, reason: str) -> None:
        """For a run that the engine does not have."""
        for job in [job for job in run.jobs.values() if not job.end]:
            self._journal.add(run, job.key, JobFinished("cancelled", {}, reason))
        self._journal.conclude(run, result, reason)
        self._journal.flush()

    def _register(self, repo: Repo, draft: Draft, served: Served, precedent: Precedent | None) -> RunRecord:
        if isinstance(draft.request, BringupError):
            run = self._engine.register_failure(draft.heading(), draft.recipe(), str(draft.request))
        else:
            resources = self._supplies.resources(repo, draft.occasion.repository, served)
            run = self._engine.register(draft.request, resources, draft.recipe(), precedent)
        self._served.add(run, served)
        return run

    def _launch(self, repo: Repo, run: RunRecord, draft: Draft, served: Served) -> None:
        if isinstance(draft.request, Request) and not self.awaits_approval(run, served):
            attempt, precedent = served.attempt, None
            if run.attempt > 1:
                earlier = self._store.load(run.id, run.attempt - 1)
                precedent = Precedent(
                    self._database.home, earlier, only_failed=attempt.only_failed, resumes=run.resumed
                )
            request = draft.request._replace(
                trusted=served.is_trusted, triggering_actor=attempt.actor, resume_from=attempt.resume_from
            )
            resources = self._supplies.resources(repo, draft.occasion.repository, served)
            self._driven[run.id, run.attempt] = resources
            self._engine.take_up(run, request, resources, precedent)
        self._news.publish([run.id], [run] if isinstance(draft.request, BringupError) else [])

    def _let_go(self, _: Sequence[int], concluded: Sequence[RunRecord]) -> None:
        for run in concluded:
            if resources := self._driven.pop((run.id, run.attempt), None):
                resources.sources.close()


def _provenance(repo: Repo, number: int, cause: Cause, draft: Draft) -> Provenance:
    message = (draft.occasion.repository.head_commit or {}).get("message", "")
    title = (cause.title or message).partition("\n")[0][:_MAX_TITLE_LENGTH]
    texts = cause.actor, title, cause.branch or cause.ref.split("/", 2)[-1], cause.head_sha or cause.sha
    actor, title, branch, head_sha = (text.encode(errors="replace").decode() for text in texts)
    return Provenance(repo.id, number, cause.origin, actor, title, branch, head_sha, cause.pull)
