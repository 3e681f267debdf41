"""A job's token, and the address at which that is good."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from bringup.actions.api import mint_token
from bringup.actions.listener import Listener, past_proxies
from bringup.actions.services import Services

if TYPE_CHECKING:
    from socket import socket

    from bringup.job.state import JobState


class ApiAccess:
    def __init__(self, services: Services) -> None:
        self.services = services
        shown = services.api.shown_token
        self.token = mint_token() if shown is None else shown
        self._listener = Listener(self._serve)
        self.urls = {"api_url": self._listener.url, "graphql_url": f"{self._listener.url}/graphql"}
        self._is_wanted = False

    def open_for(self, job: JobState, env: Mapping[str, str], script: str = "") -> dict[str, str]:
        """Once a step has the token or names the address, clear the way. Returns the variables that it takes."""
        if env.get("GITHUB_API_URL") != self._listener.url:
            return {}
        has_token = bool(self.token) and any(self.token in text for text in (script, *env.values()))
        self._is_wanted |= has_token or "GITHUB_API_URL" in script or self._listener.url in script
        if not self._is_wanted:
            return {}
        if job.container_group:
            job.container_group.forward(self._listener.port)
        return past_proxies(env)

    def close(self) -> None:
        self._listener.close()

    def _serve(self, connection: socket) -> None:
        from bringup.actions.toolkit.api_service import ApiService
        from bringup.actions.toolkit.connection import converse

        service = ApiService(self.services.api, self._listener.url, self.token, self.services.secrets.values())
        converse(connection, service.respond)
