import tempfile
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingUnixStreamServer

import pytest
from hosted_runner import HostedRunner


@pytest.fixture
def runner(project, github_service, runner_prefix):
    runner = HostedRunner(project, github_service, runner_prefix)
    yield runner
    runner.close()


class _EngineRequest(BaseHTTPRequestHandler):
    def answer(self):
        self.server.calls.append(f"{self.command} {self.path.partition('?')[0]}")
        if self.command == "DELETE":
            self.server.may_remove.wait()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'[{"Id": "left-over"}]')

    do_GET = do_POST = do_DELETE = answer  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def mock_engine():
    """A container engine that always has one container. It records its `calls`, and removes once it `may_remove`."""
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,  # a socket's path is short
        ThreadingUnixStreamServer(f"{folder}/podman.sock", _EngineRequest) as engine,
    ):
        engine.calls, engine.may_remove = [], threading.Event()
        engine.may_remove.set()
        threading.Thread(target=engine.serve_forever, args=[0.01], daemon=True).start()
        yield engine
        engine.may_remove.set()
        engine.shutdown()
