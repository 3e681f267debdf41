"""A webhook for Apprise's json://. Import the fixture with `from alert_receiver import receiver`."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class AlertReceiver(ThreadingHTTPServer):
    """It takes what is sent to any path, but refuses those that `failing` lists."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.failing = set()
        self.taken = []
        self.refused = []

    def config(self, *paths):
        urls = [f"json://127.0.0.1:{self.server_port}{path}" for path in paths]
        return f"[notify]\nurls = {json.dumps(urls)}\n"

    def titles(self, path):
        return [alert["title"] for alert in self.taken if alert["path"] == path]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        alert = json.loads(self.rfile.read(int(self.headers["content-length"]))) | {"path": self.path}
        is_failing = self.path in self.server.failing
        (self.server.refused if is_failing else self.server.taken).append(alert)
        self.send_response(503 if is_failing else 200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with AlertReceiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.02], daemon=True).start()
        yield receiver
        receiver.shutdown()
