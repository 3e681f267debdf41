"""Give a server's run its sources, its variables, and as many of the secrets as its trust allows."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial

from bringup.config.model import Config
from bringup.errors import Conflict
from bringup.expressions.values import overlaid
from bringup.forge.api import ForgeError
from bringup.git.repository import Repository
from bringup.github_api.run_control import RunControl
from bringup.runs.project_values import ProjectValues
from bringup.runs.request import VarsAndSecrets
from bringup.secrets.masking import Masker, prepare_secrets
from bringup.secrets.trust import Trust
from bringup.server.repos.bare_repo import BRANCHES_AND_TAGS, BareRepo
from bringup.server.repos.credentials import ForgeCredentials
from bringup.server.repos.merge_commits import is_own_merge
from bringup.server.repos.private_actions import PrivateActions
from bringup.server.repos.protected_refs import ProtectedRefs
from bringup.store.database import Database
from bringup.store.forge_repo_ids import ForgeRepoIdStore
from bringup.store.repo_sharing import RepoSharing
from bringup.store.repos import RepoRecord
from bringup.store.run_metadata import RunMetadata
from bringup.store.vault import ALL_REPOS, Kind, SecretScope, Vault, VaultEntry
from bringup.system.stop_token import StopToken
from bringup.worker.repository_files import OWN_SERVER, claim_repository_files
from bringup.worker.resources import RunResources, SharedSources


class ResourceProvider:
    """This class provides the resources of runs, from the vault, config.toml and the bare repositories."""

    def __init__(
        self,
        database: Database,
        config: Config,
        vault: Vault,
        forges: ForgeCredentials,
        run_control: Callable[[int], RunControl],
        stop: StopToken,
    ) -> None:
        self.protected_refs = ProtectedRefs(forges, stop)
        self._database = database
        self._sharing = RepoSharing(database)
        self._config = config
        self._vault = vault
        self._forges = forges
        self._run_control = run_control
        self._stop = stop
        self._configured: dict[str, ProjectValues] = {}

    def bare_repo(self, repo: RepoRecord) -> BareRepo:
        """Return the server's bare clone of a repository."""
        return BareRepo(self._database.home, repo, partial(self._forges.git_token, repo), self._stop)

    def check_not_replaced(self, repo: RepoRecord) -> None:
        """Raise Conflict if another repository has taken this one's name at the forge, or it would get its secrets."""
        if (known_id := ForgeRepoIdStore(self._database, repo.api_url).find(repo.id)) is None:
            return
        try:
            forge_id = self._forges.forge_client(repo).describe().get("id")
        except ForgeError:  # an outage of the API is no reason to stop all runs
            return
        if forge_id != known_id:
            cause = f"{repo.full_name} is now another repository at the forge"
            raise Conflict(cause, "an admin must remove it from the server, and add it again if the new one is yours")

    def sources(self, repo: RepoRecord, repository: Repository, trust: Trust) -> SharedSources:
        """Return the sources for a run of a commit. The caller closes them."""
        realm = f"{repo.full_name} {repository.registration} {'trusted' if trust.is_repository_code else trust.origin}"
        actions = PrivateActions(self._forges, self._sharing, repo, self._config, is_fork_run=trust.origin == "fork")
        return SharedSources(
            self._database.home,
            repository._replace(realm=realm, uses_machine_logins=trust.gets_secrets),
            self._config,
            uncommitted=False,
            offline=False,
            fetch_own_lfs=self.bare_repo(repo).fetch_lfs,
            forge_access=actions.access(),
        )

    def variables(self, repo: RepoRecord) -> dict[str, str]:
        """Return a repository's variables. Its own in the vault win over config.toml's, and both over shared ones."""
        return overlaid(self.configured(repo).entries.variables, self.stored_values(repo, "variable"))

    def stored_entries(self, repo: RepoRecord, kind: Kind) -> list[VaultEntry]:
        """List a repository's own secrets or variables, and those of all repositories whose names it does not use."""
        own, configured = self._vault.entries(SecretScope(repo.id), kind), self.configured(repo).entries
        names = {entry.name for entry in own}
        names |= {name.upper() for name in (configured.secrets if kind == "secret" else configured.variables)}
        return own + [entry for entry in self._vault.entries(ALL_REPOS, kind) if entry.name not in names]

    def stored_values(self, repo: RepoRecord, kind: Kind, *, protected_too: bool = True) -> dict[str, str]:
        """Return the values of `stored_entries`. A shared secret does not stand in for a withheld one of its name."""
        names = {entry.name for entry in self.stored_entries(repo, kind) if entry.all_repos}
        shared = self._vault.values(ALL_REPOS, kind, protected_too=protected_too)
        own = self._vault.values(SecretScope(repo.id), kind, protected_too=protected_too)
        return {name: value for name, value in shared.items() if name in names} | own

    def resources(
        self, repo: RepoRecord, repository: Repository, trust: Trust, wanted: Collection[str]
    ) -> RunResources:
        """Return the resources of a run.

        `wanted` names the secrets to fetch of those in config.toml, which all count as protected.
        """
        claim_repository_files(self._database.home, OWN_SERVER, repo.full_name, repository.registration)
        configured = self.configured(repo)
        if not trust.is_repository_code:
            wanted = ()

        def environment(name: str) -> VarsAndSecrets:
            scope, below = SecretScope(repo.id, name), configured.environment(wanted, VarsAndSecrets(), name)
            secrets = self._vault.values(scope, "secret") if trust.is_repository_code else {}
            variables = self._vault.values(scope, "variable")
            return VarsAndSecrets(overlaid(below.variables, variables), overlaid(below.secrets, secrets))

        is_folder = repo.url.startswith(("/", "file://"))
        is_ssh = not (is_folder or repo.url.startswith(("http://", "https://")))
        repository = repository._replace(
            is_on_forge=not (is_folder or trust.origin == "upload" or is_own_merge(repository)),
            needs_credentials=is_ssh or self._forges.forge_client(repo).has_credentials,
        )
        stored = {}
        if trust.gets_secrets:
            stored = self.stored_values(repo, "secret", protected_too=trust.is_repository_code)
        secrets = configured.secrets(wanted, stored)
        prepare_secrets(frozenset(secrets.values()))  # here, and not in the transaction that stores the run
        return RunResources(
            self._database,
            self._config,
            self.sources(repo, repository, trust),
            secrets,
            environment,
            upstream=partial(self._forges.upstream, repo),
            update_clone=partial(self._update_clone, repo),
            run_control=self._run_control(repo.id),
            may_read_artifacts_of=partial(self._sharing.is_shared, reader=repo),
        )

    def had_protected_secrets(self, repo: RepoRecord, metadata: RunMetadata, environment: str) -> bool:
        """Say whether a job may have had protected secrets. Its files may then hold what was made from them."""
        of_environment = self._vault.entries(SecretScope(repo.id, environment), "secret") if environment else []
        protected = [entry for entry in self.stored_entries(repo, "secret") if entry.protected]
        configured = self.configured(repo).entries.all_secrets()
        return metadata.trust.is_repository_code and bool(of_environment or protected or configured)

    def masker(self, repo: RepoRecord) -> Masker:
        """Return a masker of all the secrets of a repository and its environments, for text that no job has masked."""
        configured = [source.known_value() for source in self.configured(repo).entries.all_secrets()]
        return Masker([*self._vault.all_secrets(repo.id), *configured])

    def configured(self, repo: RepoRecord) -> ProjectValues:
        """Return what config.toml gives a repository, which the vault's values win over."""
        if repo.full_name not in self._configured:
            self._configured[repo.full_name] = ProjectValues(self._config.settings, repo.full_name)
        return self._configured[repo.full_name]

    def _update_clone(self, repo: RepoRecord, prefixes: Sequence[str], stop: StopToken) -> None:
        token, stop = partial(self._forges.git_token, repo), StopToken(math.inf, stop, self._stop)
        refspecs = [*BRANCHES_AND_TAGS, *(f"+{prefix}*:{prefix}*" for prefix in prefixes)]
        BareRepo(self._database.home, repo, token, stop).fetch(refspecs)
