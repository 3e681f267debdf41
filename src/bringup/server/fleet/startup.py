"""Start a server's fleet, with Temporal's single binary unless there is a cluster."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec

from fastapi import FastAPI

from bringup.errors import missing_extra
from bringup.server.fleet.fleet import Fleet
from bringup.server.fleet.temporal.address import TemporalAddress
from bringup.server.fleet.temporal.dev_server import DevServer


@contextmanager
def attached_fleet(app: FastAPI, cluster: TemporalAddress | None) -> Iterator[list[str]]:
    """Attach a fleet before the server starts, and give notes for the admin. With no cluster, run Temporal here."""
    if not find_spec("temporalio"):
        raise missing_extra("a fleet", "temporalio", "fleet")
    server = app.state.server
    notes = ["Jobs run on agents: set BRINGUP_URL and BRINGUP_TOKEN, and run 'bringup agent'."]
    with ExitStack() as held:
        if not cluster:
            dev_server = DevServer(server.home)
            dev_server.start()
            cluster = held.enter_context(closing(dev_server)).address
            if dev_server.exposure:
                notes.append(f"Every process on this machine can reach Temporal, since {dev_server.exposure}.")
                notes.append("It has no authentication, so run no agent here.")
        app.state.fleet = fleet = Fleet(server, app.state.tokens, cluster)
        fleet.bridge.start()
        held.callback(fleet.bridge.close)
        yield notes
