"""Gather what processing the events of one repository needs."""

from bringup.forge.client import ForgeClient
from bringup.git.origin import HEADS
from bringup.server.core import Server
from bringup.server.runs.planning import RunTrigger
from bringup.store.deliveries import Inbox, Payload
from bringup.store.pending_merges import PendingMerges
from bringup.store.refs import KnownRefs
from bringup.store.schedules import Schedules
from bringup.store.statuses import NO_RUN, Outbox, Status


class RepoContext:
    """This holds a repository's clone and tables. It is made anew for each task, since the settings can change."""

    def __init__(self, server: Server, repo_id: int) -> None:
        self.server = server
        self.repo = server.repos.with_id(repo_id)
        self.bare_repo = server.resource_provider.bare_repo(self.repo)
        self.inbox = Inbox(server.database, repo_id)
        self.pending_merges = PendingMerges(server.database, repo_id)
        self.known_refs = KnownRefs(server.database, repo_id)
        self.outbox = Outbox(server.database, repo_id)
        self.schedules = Schedules(server.database, repo_id)

    def forge_client(self) -> ForgeClient:
        """Return the client for the repository's forge."""
        return self.server.forges.forge_client(self.repo)

    def link_of(self, status: Status) -> str:
        """Return the URL of a status's run, or for a disabled workflow that of the repository's page."""
        page = f"repos/{self.repo.name}" if status.run == NO_RUN else f"runs/{status.run}"
        return f"{self.server.url}/{page}"

    def default_tip(self) -> str:
        """Return the commit of the default branch as of the last fetch, or "" if it has not been pushed."""
        return self.bare_repo.tip(HEADS + self.repo.default_branch)

    def on_default_branch(self, key: str, event: str, actor: str, payload: Payload) -> list[RunTrigger]:
        """Return the trigger for an event that runs on the default branch, if that branch exists."""
        sha = self.default_tip()
        return [RunTrigger(key, event, HEADS + self.repo.default_branch, sha, actor, payload)] if sha else []

    def change_default_branch(self, branch: str) -> None:
        """Store the default branch if it has changed."""
        if branch != self.repo.default_branch:
            self.repo = self.bare_repo.repo = self.server.repos.with_id(self.repo.id)._replace(default_branch=branch)
            self.server.repos.update(self.repo)
