"""A real Gitea on the loopback, offline, with the users lab, ada and stranger."""

import json
import os
import pwd
import shutil
import socket
import subprocess

import httpx
import pytest
from project import eventually

from bringup.system.locks import locked

PASSWORD = "the same for all"
_SETTINGS = """
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
; The usual RSA key takes seconds to make.
JWT_SIGNING_ALGORITHM = HS256
; So short that bringup renews a token at each check.
ACCESS_TOKEN_EXPIRATION_TIME = 290
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
[queue]
TYPE = channel
[log]
LEVEL = Warn
"""


class Gitea:
    def __init__(self, folder):
        """Start Gitea in a folder that `prepare` has filled."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self.tokens = json.loads((folder / "tokens.json").read_text())
        self._client = httpx.Client(base_url=f"{self.url}/api/v1", timeout=60, trust_env=False)
        command, env = _configure(folder, port)
        with (folder / "gitea.log").open("w") as log:
            self._process = subprocess.Popen([*command, "web"], env=env, stdout=log, stderr=log)

    def await_start(self):
        def answers():
            assert self._process.poll() is None
            try:
                return self._client.get("/version").is_success
            except httpx.TransportError:
                return False

        eventually(answers)

    def request(self, method, path, body=None, user="lab"):
        return self._client.request(method, path, json=body, headers={"Authorization": f"token {self.tokens[user]}"})

    def api(self, method, path, body=None, user="lab"):
        response = self.request(method, path, body, user)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def push_url(self, user, owner=None):
        return self.url.replace("://", f"://{user}:{self.tokens[user]}@") + f"/{owner or user}/compiler.git"

    def states(self, sha):
        combined = self.api("GET", f"/repos/lab/compiler/commits/{sha}/status")
        return {one["context"]: one["status"] for one in combined["statuses"] or []}

    def close(self):
        self._client.close()
        self._process.kill()
        self._process.wait()


def prepare(folder):
    """Fill a new folder with Gitea's database, its users and their tokens."""
    folder.mkdir()
    command, env = _configure(folder, 3000)

    def run(*arguments):
        done = subprocess.run([*command, *arguments], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run("migrate")
    tokens = {}
    for name in "lab", "ada", "stranger":
        account = "--username", name, "--email", f"{name}@example.com", "--password", PASSWORD
        output = run("admin", "user", "create", *account, "--must-change-password=false", "--access-token")
        tokens[name] = output.split()[-1]
    (folder / "tokens.json").write_text(json.dumps(tokens))


def _configure(folder, port):
    """Write the settings, and return the command and the environment that use them."""
    user = pwd.getpwuid(os.getuid()).pw_name
    (folder / "app.ini").write_text(_SETTINGS.format(port=port, user=user))
    command = ["gitea", "--work-path", str(folder), "--config", str(folder / "app.ini")]
    return command, {"PATH": os.environ["PATH"], "HOME": str(folder), "USER": user}


def _prepared_folder(tmp_path_factory):
    """Return a folder that is prepared once for the whole test session, since that takes seconds."""
    session = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        session = session.parent  # which all workers share
    folder = session / "prepared-gitea"
    with locked(f"{folder}.lock"):
        if not (folder / "tokens.json").exists():
            shutil.rmtree(folder, ignore_errors=True)
            prepare(folder)
    return folder


@pytest.fixture
def gitea(tmp_path, tmp_path_factory):
    if not shutil.which("gitea"):
        pytest.skip("gitea is not on the PATH")
    gitea = Gitea(shutil.copytree(_prepared_folder(tmp_path_factory), tmp_path / "gitea"))
    try:
        gitea.await_start()
        yield gitea
    finally:
        gitea.close()
