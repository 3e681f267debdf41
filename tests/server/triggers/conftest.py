import hashlib
import hmac
import itertools
import json

import pytest
from labs import Lab
from mock_github import REPOSITORY, TOKEN, MockGitHub
from project import eventually

from bringup.config.home import Home
from bringup.server.core import Server
from bringup.server.runs.queries import find_runs
from bringup.server.triggers import merge_worker, registration, retries, run_listener, supervisor
from bringup.server.triggers.context import RepoContext
from bringup.server.triggers.registration import new_repo_record
from bringup.server.triggers.webhooks import receive
from bringup.store.run_search import RunFilter
from bringup.store.runs import RunStore

_deliveries = itertools.count()


class ForgeLab(Lab):
    """A server with triggers. The project pushes to a bare repository that git finds as GitHub's lab/compiler."""

    def __init__(self, project, monkeypatch):
        super().__init__(project, monkeypatch)
        self.github = MockGitHub()
        self.remote = self.github.remote = project.folder / "github/lab/compiler.git"
        self.git = project.git
        self.git("init", "-q", "--bare", str(self.remote))

    def start(self, attached=True):
        self.server = Server(Home(str(self.project.home)), "none", self.slots)
        self.server.url = "https://ci.example.com"
        self.supervisor = supervisor.RepoSupervisor(self.server)
        if attached:
            self.supervisor.enable()
        self.server.start()
        return self

    def restart(self, attached=True):
        self.close()
        return self.start(attached)

    def workflow(self, on, name="main", step="exit 0", head=""):
        text = f"name: {name}\n{head}\non: {on}\njobs:\n  build:\n    runs-on: any\n    steps:\n    - run: {step}\n"
        self.project.workflow(text, f"{name}.yml")
        return self

    def register_repo(self, credentials=None, poll_seconds=0):
        self.push()
        self.start()
        repo = new_repo_record(
            "compiler", "https://github.com/lab/compiler.git", api_url=self.github.url, poll_seconds=poll_seconds
        )
        self.registration = registration.register_repo(
            self.server, self.supervisor, repo, credentials or {"TOKEN": TOKEN}
        )
        self.repo = self.registration.repo
        return self

    def commit(self, files=None, message="Change"):
        self.project.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", f"{message}" if files else f"{next(_deliveries)} {message}")
        return self.git("rev-parse", "HEAD")

    def push(self, ref="refs/heads/main", sha=None):
        """A new commit, unless one is named; "" deletes. Returns GitHub's payload."""
        sha = self.commit() if sha is None else sha
        before = self.git("for-each-ref", "--format=%(objectname)", ref, root=self.remote)
        self.git("push", "-qf", "origin", f"{sha}:{ref}")
        commit = sha and self.git("log", "-1", "--format=%H%n%B", sha).split("\n", 1)
        head = {"id": commit[0], "message": commit[1], "added": []} if commit else None
        return {"ref": ref, "before": before or "0" * 40, "after": sha or "0" * 40, "head_commit": head}

    def pull(self, head, number=1, fork="lab/compiler", **fields):
        self.push(f"refs/pull/{number}/head", head)
        repo = fork and {**REPOSITORY, "full_name": fork, "id": 7 if fork == "lab/compiler" else 8}
        self.github.pulls[number] = {
            "number": number,
            "title": "Improve it",
            "state": "open",
            "user": {"login": "sam"},
            "head": {"ref": "topic", "sha": head, "repo": repo},
            "base": {"ref": "main", "sha": self.git("rev-parse", "main", root=self.remote), "repo": REPOSITORY},
            **fields,
        }
        return self.github.pulls[number]

    def send(self, event, payload, key=None):
        body = json.dumps({"repository": REPOSITORY, "sender": {"login": "pat"}, **payload}).encode()
        signature = hmac.new(self.registration.webhook_secret.encode(), body, hashlib.sha256).hexdigest()
        headers = {"x-github-event": event, "x-hub-signature-256": f"sha256={signature}"}
        return receive(
            self.server,
            self.supervisor,
            "compiler",
            {**headers, "x-github-delivery": key or str(next(_deliveries))},
            body,
        )

    def deliver(self, event, payload, key=None):
        """Returns the runs that it starts."""
        return self._new_runs(lambda: self.send(event, payload, key))

    def poll(self):
        def once():
            workers, repo_context = self.supervisor.find(self.repo.id), self.repo_context()
            repo_context.repo = repo_context.repo._replace(poll_seconds=30)
            workers.poller.work(repo_context)
            workers.wake()

        eventually(lambda: self.supervisor.find(self.repo.id))
        return self._new_runs(once)

    def repo_context(self):
        return RepoContext(self.server, self.repo.id)

    def health(self):
        return self.supervisor.health(self.repo)

    def runs(self):
        return find_runs(self.server, RunFilter())[::-1]

    def payload(self, run):
        return RunStore(self.server.database).invocation(int(run["id"]))["wishes"]["payload"]

    def settle(self):
        """Until all runs have ended, and all that follows from that is done."""
        sql = (
            "SELECT 1 FROM followed UNION SELECT 1 FROM deliveries WHERE state = 'waiting'"
            " UNION SELECT 1 FROM pending_merges UNION SELECT 1 FROM missed_runs WHERE NOT is_reported"
            " UNION SELECT 1 FROM statuses WHERE turn IS NOT NULL"
        )
        eventually(lambda: not self.server.database.query(sql))

    def _new_runs(self, action):
        count = len(self.runs())
        action()
        eventually(lambda: not self.health()["deliveries_waiting"])
        return self.runs()[count:]


@pytest.fixture
def lab(project, monkeypatch):
    monkeypatch.setattr(run_listener, "_GATHER_SECONDS", 0.01)
    monkeypatch.setattr(supervisor, "_SETTLE_SECONDS", 0.01)
    monkeypatch.setattr(supervisor, "_LOOK_SECONDS", 0.01)
    monkeypatch.setattr(retries, "_FIRST_PAUSE_SECONDS", 0.02)
    monkeypatch.setattr(merge_worker, "_FIRST_PAUSE_SECONDS", 0.02)
    monkeypatch.setattr("bringup.engine.engine._TICK_SECONDS", 0.02)
    lab = ForgeLab(project, monkeypatch)
    yield lab
    lab.close()
    lab.github.close()
