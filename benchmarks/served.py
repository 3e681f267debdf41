"""A server for a bench."""

import http.client
import json
import subprocess
import time
from contextlib import closing, contextmanager

from harness import BRINGUP, Bench


class BenchServer:
    """`bringup serve`, with the bench's repository."""

    def __init__(self, bench: Bench, pid: int) -> None:
        self.pid = pid
        self.url = json.loads((bench.home / "server.json").read_text())["url"]
        self.headers = {"Authorization": f"Bearer {(bench.home / 'token').read_text().strip()}"}
        self.address = self.url.removeprefix("http://")
        self.repo = json.loads(
            self.ask("/api/repos", {"name": "project", "url": str(bench.project), "poll_seconds": 0})
        )

    def ask(self, path: str, body: object = None, token: str = "") -> bytes:
        with closing(http.client.HTTPConnection(self.address)) as connection:
            headers = self.headers | {"Content-Type": "application/json"}
            if token:
                headers["Authorization"] = f"Bearer {token}"
            connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
            answer = (response := connection.getresponse()).read()
        if response.status >= 300:
            raise RuntimeError(f"{path} gave {response.status}: {answer[-500:]!r}")
        return answer

    def dispatch(self) -> str:
        return json.loads(self.ask("/api/repos/project/dispatch", {"workflow": "main.yml"}))["id"]

    def wait(self, run: str, until=lambda run: run["result"]) -> dict:
        while not until(described := json.loads(self.ask(f"/api/runs/{run}"))):
            time.sleep(0.25)
        return described


@contextmanager
def serving(bench: Bench, isolation: str = "none"):
    bench.shell("sed -i '1s/push/[push, workflow_dispatch]/' .github/workflows/main.yml; git commit -qam Dispatch")
    command = [BRINGUP, "serve", "--listen", "127.0.0.1:0", "--isolation", isolation]
    with subprocess.Popen(command, env=bench.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not (bench.home / "server.json").exists() and process.poll() is None:
                time.sleep(0.05)
            yield BenchServer(bench, process.pid)
        finally:
            process.terminate()
