"""Tell a server's repository from another that has taken its owner/name at the forge, by the forge's id."""

from bringup.errors import BringupError
from bringup.forge.api import checking_responses
from bringup.server.background import log
from bringup.server.core import Server
from bringup.server.people.settings import SignInSettings
from bringup.store.forge_repo_ids import ForgeRepoIdStore
from bringup.store.repos import RepoRecord

_NEW_REPOS_SECONDS = 5


class ForgeRepoIds:
    """This keeps the first id that the forge gives for each repository, to the server or to any person."""

    def __init__(self, server: Server, settings: SignInSettings) -> None:
        self._server = server
        self._settings = settings
        self._store = ForgeRepoIdStore(server.database, settings.api_url)
        self._asked: set[int] = set()
        self._warned: set[int] = set()

    def matches(self, repo: RepoRecord, forge_id: int) -> bool:
        """Tell whether the repository that has this id at the forge is the server's."""
        if self._store.find(repo.id) is None:
            self._store.add(repo.id, forge_id)
        if self._store.find(repo.id) == forge_id:
            return True
        if repo.id not in self._warned:
            self._warned.add(repo.id)
            cause = f"{repo.full_name} is now another repository at {self._settings.forge_name}, so it gives no roles"
            log.warning("%s: %s; remove it, and add it again if the new one is yours", repo.name, cause)
        return False

    def read_missing(self) -> float:
        """Ask once, with each repository's own credentials, for the ids that are not known. Returns the pause."""
        if self._asked.issuperset(self._server.repos.full_names):
            return _NEW_REPOS_SECONDS
        for repo in self._server.repos.all():
            is_new = repo.id not in self._asked
            self._asked.add(repo.id)
            if is_new and repo.api_url and self._settings.hosts(repo) and self._store.find(repo.id) is None:
                self._read(repo)
        return _NEW_REPOS_SECONDS

    def _read(self, repo: RepoRecord) -> None:
        try:
            with checking_responses():
                self._store.add(repo.id, int(self._server.forges.forge_client(repo).describe()["id"]))
        except BringupError as error:
            log.debug("%s: its id is left to a person's check of rights: %s", repo.name, error.cause)
