"""Run the CI server, which starts workflows on pushes and schedules, and shows them in a browser.

  bringup serve                                                              for this machine only
  bringup serve --listen 0.0.0.0:8443 --tls-cert cert.pem --tls-key key.pem  for the whole lab
  bringup serve --fleet --listen …                                           with its jobs on other machines

It writes an admin's token to $BRINGUP_HOME/token, where the commands on this machine find it.
Ctrl-C or SIGTERM stops it. Running jobs start again with the server; 'bringup drain' lets them end first.
"""

from __future__ import annotations

import argparse
import gc
import logging
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from bringup import __version__
from bringup.cli.background_output import never_blocking_streams
from bringup.cli.options.run_flags import add_isolation_flag, add_jobs_flag
from bringup.cli.options.server_flags import (
    ISOLATION_DESCRIPTIONS,
    add_temporal_flags,
    cluster_address,
    strict_isolation,
)
from bringup.cli.service_log import log_to_stderr
from bringup.cli.views.text import printable
from bringup.config.home import Home
from bringup.errors import missing_extra
from bringup.store.database import Database
from bringup.system.limits import raise_open_files_limit

if TYPE_CHECKING:
    from bringup.server.core import Server

_MAX_DEBUG_CHARACTERS = 2000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup serve`."""
    text = "listen on this address; port 0 takes any that is free (default: %(default)s)"
    parser.add_argument("--listen", metavar="HOST:PORT", default="127.0.0.1:8470", help=text)
    add_isolation_flag(parser, strict=True)
    add_jobs_flag(parser)
    parser.add_argument("--tls-cert", metavar="FILE", help="serve TLS with this certificate and its chain, in PEM")
    parser.add_argument("--tls-key", metavar="FILE", help="read the certificate's private key, in PEM")
    text = "listen beyond loopback with no TLS, on a network where nobody else can listen in"
    parser.add_argument("--plain-http", action="store_true", help=text)
    text = "if vault.key is missing, delete the secrets, variables and forge credentials that it encrypted"
    parser.add_argument("--forget-secrets", action="store_true", help=text)
    text = "also log each event, why it starts a run or none, where jobs go, agents, and calls to the forge"
    parser.add_argument("--debug", action="store_true", help=text)
    add_temporal_flags(parser)


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup serve`, and return its exit code."""
    raise_open_files_limit()
    with never_blocking_streams():
        return _serve(arguments)


def _serve(arguments: argparse.Namespace) -> int:
    try:
        from bringup.server.alerts.checks import enable_alerts
        from bringup.server.core import Server
        from bringup.server.fleet.startup import attached_fleet
        from bringup.server.http.app import create_app
        from bringup.server.http.endpoint import Endpoint
        from bringup.server.http.serve import HttpServer, address_file, ensure_admin_token
        from bringup.server.triggers.supervisor import RepoSupervisor
        from bringup.store.vault import forget_unreadable
    except ModuleNotFoundError as error:
        raise missing_extra("the server", error.name, "server") from None

    log_to_stderr(logging.WARNING)
    home, endpoint = Home.from_environment(), Endpoint(arguments.listen, arguments.tls_cert, arguments.tls_key)
    cluster = cluster_address(arguments)
    isolation = None if arguments.fleet or cluster else strict_isolation(arguments.isolation, home)
    if arguments.forget_secrets:
        with closing(Database(home)) as database:
            forget_unreadable(database)
    with closing(Server(home, isolation, arguments.jobs)) as server, ExitStack() as held:
        if arguments.debug or server.settings.debug:
            _enable_debug_log()
        endpoint.check(server.settings, plain_http=arguments.plain_http)
        socket = endpoint.open()
        server.url = endpoint.public_url(server.settings)
        supervisor = RepoSupervisor(server)
        app = create_app(server, supervisor)
        notes = [] if isolation else held.enter_context(attached_fleet(app, cluster))
        supervisor.enable()
        enable_alerts(server)
        token_file = ensure_admin_token(server, app.state.tokens)
        listener = HttpServer(app, endpoint.tls)
        gc.freeze()
        gc.enable()
        with address_file(server, endpoint.local_url(server.settings)):
            server.start()
            if server.local_host and server.local_host.capacity.slots < (arguments.jobs or 0):
                notes.append("The hard limit of open files is too low for --jobs; raise 'ulimit -Hn' or LimitNOFILE.")
            _welcome(server, token_file, notes, is_unencrypted=endpoint.is_unencrypted and arguments.plain_http)
            listener.run([socket])
    return 0


def _enable_debug_log() -> None:
    """Turn on bringup's own debug lines, and not those of libraries, which quote headers and URLs with tokens."""
    log = logging.getLogger("bringup")
    log.setLevel(logging.DEBUG)
    log.addFilter(_format_debug_line)


def _format_debug_line(record: logging.LogRecord) -> bool:
    """Mark a debug message and keep it on one line, since it quotes names that anyone who pushes can choose."""
    if record.levelno < logging.WARNING:
        message = " ".join(printable(record.getMessage()).split())
        record.msg, record.args = f"debug: {message[:_MAX_DEBUG_CHARACTERS]}", ()
    return True


def _welcome(server: Server, token_file: str, notes: list[str], *, is_unencrypted: bool) -> None:
    lines = [f"bringup {__version__} is serving at {server.url}", f"  Log in with the token in {token_file}"]
    if sign_in := server.settings.sign_in:
        lines.append(f"  People sign in with {sign_in.forge_name}, with the callback URL {server.url}/login/callback")
    lines += [f"  {note}" for note in notes]
    if host := server.local_host:
        isolation = ISOLATION_DESCRIPTIONS[host.machine.kind]
        lines.append(f"  Jobs run on this machine, {host.capacity.slots} at a time, {isolation}.")
    if is_unencrypted:
        lines.append("  There is no TLS: whoever can listen in on the network can read tokens and secrets.")
    if not server.repos.all():
        lines.append("  Next, in another terminal: bringup repo add NAME GIT_URL")
    print("\n".join(lines), flush=True)
