"""Give a job its token, and the address of the API that accepts it."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from socket import socket
from typing import TYPE_CHECKING

from bringup.actions.api import MIN_TOKEN_LENGTH
from bringup.actions.services import Services
from bringup.expressions.values import Value, find_key
from bringup.isolation.protocol import JobMachine
from bringup.job.gh_config import configure_gh, find_gh_logins
from bringup.job.spec import JobSpec
from bringup.secrets.masking import Masker
from bringup.system.listener import Listener, no_proxy_env

if TYPE_CHECKING:
    from bringup.actions.toolkit.api_service import ApiService
    from bringup.isolation.container.group import ContainerGroup

_GH_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")


def with_github_token(secrets: Mapping[str, str], token: str) -> dict[str, str]:
    """Return the secrets with the job's token as GITHUB_TOKEN."""
    return {**secrets, find_key(secrets, "github_token") or "github_token": token}


class ApiAccess:
    """This gives a job its `github.token`, and serves its API at GITHUB_API_URL and on a socket for `gh`."""

    def __init__(
        self, spec: JobSpec, services: Services, masker: Masker, minted_token: str, cleanup: ExitStack
    ) -> None:
        """Listen until `cleanup` closes."""
        self.services = services
        self.token = minted_token if services.api.shown_token is None else services.api.shown_token
        self.token_listeners: list[Callable[[str], None]] = []  # each is told of a renewed token
        self._tokens = [self.token]
        self._spec = spec
        self._masker = masker
        self._listener = cleanup.enter_context(closing(Listener(self._serve)))
        self.urls = {"api_url": self._listener.url, "graphql_url": f"{self._listener.url}/graphql"}
        self._cleanup = cleanup
        self._lock = threading.Lock()
        self._is_wanted = False
        self._gh_folders: dict[str, str] = {}  # by the path at which a process sees RUNNER_TEMP

    def keep_token_valid(self, contexts: Mapping[str, Value]) -> None:
        """Renew an App's token until the job ends, also in the job's contexts."""
        from bringup.job.token_renewal import TokenRenewal

        def use(token: str) -> None:
            if token not in self._tokens:
                self._masker.add(token)
                self._tokens.append(token)
                for context in contexts["github"], contexts["secrets"]:
                    context.update({name: token for name, value in context.items() if value == self.token})
                self.token = token
                for listener in self.token_listeners:
                    listener(token)

        self._cleanup.enter_context(closing(TokenRenewal(self.services.api, use)))

    def with_current_token(self, values: Mapping[str, str]) -> dict[str, str]:
        """Return those of the values that hold an earlier token of the job, with the current one in its place."""
        if len(self._tokens) == 1:
            return {}
        pattern = "|".join(map(re.escape, reversed(self._tokens)))
        renewed = {name: re.sub(pattern, lambda _: self.token, value) for name, value in values.items()}
        return {name: value for name, value in renewed.items() if value != values[name]}

    def open_for(
        self, machine: JobMachine, group: ContainerGroup | None, env: Mapping[str, str], script: str, temp: str = ""
    ) -> dict[str, str]:
        """Make the API reachable for a process that may call it, and return the variables to add.

        `temp` is where the process sees RUNNER_TEMP, if that is not where the job does.
        """
        renewed = self.with_current_token(env)
        return renewed | self._open(machine, group, {**env, **renewed}, script, temp)

    def _open(
        self, machine: JobMachine, group: ContainerGroup | None, env: Mapping[str, str], script: str, temp: str
    ) -> dict[str, str]:
        if env.get("GITHUB_API_URL") != self._listener.url:
            return {}
        given = "\0".join([script, *env.values()])
        has_token = bool(self.token) and any(token in given for token in self._tokens)
        has_secret = any(len(value) >= MIN_TOKEN_LENGTH and value in given for value in self.services.secrets.values())
        self._is_wanted |= has_token or has_secret or "GITHUB_API_URL" in script or self._listener.url in script
        may_run_gh = has_token or has_secret or any(map(env.get, _GH_TOKENS)) or bool(re.search(r"\bgh\b", script))
        added = self._for_gh(machine, env, temp or machine.folders.temp, may_run_gh=may_run_gh)
        if not self._is_wanted:
            return added
        if group:
            group.forward(self._listener.port)
        return no_proxy_env(env) | added

    def _for_gh(self, machine: JobMachine, env: Mapping[str, str], temp: str, *, may_run_gh: bool) -> dict[str, str]:
        """Return variables that redirect `gh`, which would otherwise list and delete the caches and runs on GitHub."""
        if env.get("GH_CONFIG_DIR") not in (None, machine.environment.get("GH_CONFIG_DIR")):  # the workflow's own
            return {}
        with self._lock, suppress(OSError):
            logins = find_gh_logins(machine, env)
            if not (may_run_gh or logins):
                return {}
            if not (temp in self._gh_folders and os.path.isdir(machine.reach(self._gh_folders[temp]))):
                self._gh_folders[temp] = configure_gh(machine, temp, logins, self._serve_gh, self._cleanup)
        return {"GH_CONFIG_DIR": self._gh_folders[temp]} if temp in self._gh_folders else {}

    # What follows is imported when a step first calls the API, since it loads http.server.

    def _serve(self, connection: socket) -> None:
        from bringup.actions.toolkit.connection import handle_connection

        handle_connection(connection, self._service().respond)

    def _serve_gh(self, connection: socket) -> None:
        from bringup.actions.toolkit.connection import handle_connection
        from bringup.actions.toolkit.gh_service import GhService

        github = self._spec.github
        service = GhService(self._service(), github["server_url"], github["repository"], self._spec.trust.is_full)
        handle_connection(connection, service.respond)

    def _service(self) -> ApiService:
        from bringup.actions.redacting import RedactingServices
        from bringup.actions.toolkit.api_service import ApiService

        api = RedactingServices(self.services, self._masker, self._spec.github["repository"]).api
        return ApiService(api, self._listener.url, self._tokens, self.services.secrets.values())
