"""Run the server of a lab: it starts workflows on pushes and schedules, and shows them in a browser.

  bringup serve                                  for this machine only
  bringup serve --listen 0.0.0.0:8443 --tls-cert cert.pem --tls-key key.pem

An admin's token is in $BRINGUP_HOME/token, where the commands on this machine find it.
"""

from __future__ import annotations

import argparse
import gc
import logging
import socket

from bringup.cli.driving_flags import _positive
from bringup.isolation.choice import choose_kind
from bringup.store.home import Home


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--listen", metavar="HOST:PORT", default="127.0.0.1:8470", help="(default: %(default)s)")
    parser.add_argument("--isolation", choices=("auto", "none", "sandbox", "container"), default="auto")
    parser.add_argument("--jobs", metavar="N", type=_positive, help="how many jobs run at once (default: one a core)")
    parser.add_argument("--tls-cert", metavar="FILE", help="the certificate and its chain, in PEM")
    parser.add_argument("--tls-key", metavar="FILE", help="its private key, in PEM")


def main(arguments: argparse.Namespace) -> int:
    from bringup.server import triggers
    from bringup.server.app import create_app
    from bringup.server.core import Server
    from bringup.server.listening import Listener, leave_directions

    gc.enable()
    logging.basicConfig(format="%(asctime)s %(message)s")
    home = Home.from_environment()
    kind, _ = choose_kind("sandbox" if arguments.isolation == "auto" else arguments.isolation, home)
    server = Server(home, kind, arguments.jobs)
    try:
        host, _, port = arguments.listen.rpartition(":")
        listening = socket.create_server((host, int(port)))
        url = f"http://{host}:{listening.getsockname()[1]}"
        server.url = server.url or url
        app = create_app(server)
        triggers.attach(server)
        leave_directions(server, app.state.tokens, url)
        Listener(app, arguments.tls_cert, arguments.tls_key).serve_on(listening, server.start)
    finally:
        server.close()
    return 0
