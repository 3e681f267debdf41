"""GitHub's REST API for lab/compiler, on the loopback. It refuses what GitHub's description of its API refuses."""

import json
import re
import subprocess
import threading
import time
from collections import Counter
from datetime import UTC, datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from mock_check_runs import CheckRuns, is_valid
from mock_github_limits import Clock, RateLimits

TOKEN = "ghp_personal"
APP_ID = "1234"
REPOSITORY = {"id": 7, "full_name": "lab/compiler", "default_branch": "main", "private": True, "fork": False}
GRANTED = {"metadata": "read", "contents": "write", "statuses": "write", "pull_requests": "read"}


@cache
def _key():
    return rsa.generate_private_key(65537, 2048)


def app_credentials():
    formats = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    return {"APP_ID": APP_ID, "APP_KEY": _key().private_bytes(*formats).decode()}


class Refusal(Exception):
    pass


def require(condition, status, message):
    if not condition:
        raise Refusal(status, message, {})


def check_app_jwt(token):
    options = {"require": ["iat", "exp"], "verify_iat": False}  # by a clock that tests cannot move
    claims = jwt.decode(token, _key().public_key(), ["RS256"], issuer=APP_ID, options=options)
    require(claims["iat"] <= time.time(), 401, "'Issued at' claim ('iat') must be in the past")
    require(claims["exp"] <= time.time() + 600, 401, "'Expiration time' claim ('exp') is too far in the future")


class MockGitHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls = []  # the method, the path and the status of each
        self.clock = Clock()
        self.limits = RateLimits(self.clock)
        self.granted = dict(GRANTED)  # to the App
        self.check_runs = CheckRuns()
        self.statuses = []
        self.pulls = {}
        self.remote = None  # the bare repository, in which it merges pull requests
        self.merge_delay = 1  # how often a pull request is asked for before its merge is ready
        self._asked = Counter()
        self.protected_branches = set()
        self.rulesets = []  # for a branch, only whole names are matched
        self.events = []  # of repository_dispatch
        self.installed_on = ["compiler"]  # the others only get tokens
        self.hooks = []
        self.tokens = {}  # the permissions of each live installation token
        self._expiries = {}
        self.minted = []
        self.lifetime = 3600
        self.obstacle = lambda method, path: None  # or a status, a message and headers
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def shown(self, sha):
        return {one["context"]: one for one in self.statuses if one["sha"] == sha}

    def states(self, sha):
        return {context: one["state"] for context, one in self.shown(sha).items()}

    def answer(self, method, path, query, headers, body):
        if obstacle := self.obstacle(method, path):
            raise Refusal(*obstacle)
        require(headers["User-Agent"], 403, "Please make sure your request has a User-Agent header")
        require(headers["X-GitHub-Api-Version"] in (None, "2022-11-28"), 400, "Unsupported version")
        token, route = (headers["Authorization"] or "").partition(" ")[2], f"{method} {path}"
        installations = [f"GET /repos/lab/{name}/installation" for name in self.installed_on]
        if route in (*installations, "POST /app/installations/5/access_tokens"):
            require(headers["Authorization"].startswith("Bearer "), 401, "A JSON web token could not be decoded")
            return self._as_app(token, body)
        require(token == TOKEN or token in self.tokens, 401, "Bad credentials")
        require(token not in self._expiries or time.time() < self._expiries[token], 401, "Bad credentials")
        if over_a_limit := self.limits.count("the user" if token == TOKEN else "the installation", method, path):
            raise Refusal(*over_a_limit)
        if route == "DELETE /installation/token":
            del self.tokens[token]
            return 204, None
        return self._of_repository(route.replace("/repos/lab/compiler", "", 1), query, self.tokens.get(token), body)

    def _as_app(self, token, body):
        check_app_jwt(token)
        if body is None:
            return 200, {"id": 5, "app_slug": "lab-ci", "permissions": self.granted}
        require(
            len(body["repositories"]) == 1 and body["repositories"][0] in self.installed_on,
            422,
            "There is at least one repository that does not exist",
        )
        wanted = body.get("permissions") or dict(self.granted)
        require(
            all(
                level in ("read", self.granted.get(scope)) and scope in self.granted for scope, level in wanted.items()
            ),
            422,
            "The permissions requested are not granted",
        )
        self.minted.append(wanted)
        self.tokens[token := f"ghs_installation{len(self.minted)}"] = wanted
        self._expiries[token] = time.time() + self.lifetime
        expiry = datetime.fromtimestamp(self._expiries[token], UTC)
        return 201, {"token": token, "expires_at": f"{expiry:%Y-%m-%dT%H:%M:%SZ}"}

    def _git(self, *arguments):
        identity = "-c", "user.name=GitHub", "-c", "user.email=noreply@github.com"
        done = subprocess.run(["git", *identity, "-C", self.remote, *arguments], capture_output=True, text=True)
        return "" if done.returncode else done.stdout.strip()

    def _with_merge(self, pull):
        """The first request starts the merge. `mergeable` is null until it is done, and for a closed pull request."""
        head, ref = pull["head"]["sha"], f"refs/pull/{pull['number']}/merge"
        self._asked[ref, head] += 1
        if "mergeable" in pull or pull["state"] != "open" or self._asked[ref, head] <= self.merge_delay:
            return {"mergeable": None, "merge_commit_sha": None, **pull}
        base = f"refs/heads/{pull['base']['ref']}"
        if not (tree := self._git("merge-tree", "--write-tree", base, head)):
            return {**pull, "mergeable": False, "merge_commit_sha": None}
        self._git("update-ref", ref, merge := self._git("commit-tree", "-p", base, "-p", head, "-m", "Merge", tree))
        return {**pull, "mergeable": True, "merge_commit_sha": merge}

    def _of_repository(self, route, query, permissions, body):
        if found := re.fullmatch("POST /statuses/([0-9a-f]{40})", route):
            require(
                not permissions or permissions.get("statuses") == "write", 403, "Resource not accessible by integration"
            )
            require(body.keys() <= {"state", "target_url", "description", "context"}, 422, "Unknown field")
            require(body["state"] in ("error", "failure", "pending", "success"), 422, "Validation Failed")
            require(len(body["description"]) <= 140 and len(body["context"]) <= 255, 422, "Validation Failed")
            require(max(body["description"] + body["context"]) <= "\uffff", 422, "Doesn't accept 4-byte Unicode")
            self.statuses.append({"sha": found[1], **body})
            return 201, body
        if found := re.fullmatch(r"POST /check-runs|PATCH /check-runs/(\d+)", route):
            require(permissions, 403, "You must authenticate via a GitHub App.")
            may_write = permissions.get("checks") == self.granted.get("checks") == "write"
            require(may_write, 403, "Resource not accessible by integration")
            require(is_valid(body) and (found[1] or body.keys() >= {"name", "head_sha"}), 422, "Validation Failed")
            return (
                (200, self.check_runs.update(int(found[1]), body)) if found[1] else (201, self.check_runs.create(body))
            )
        if route == "GET /pulls":
            size, page = min(int(query["per_page"]), 100), int(query["page"])
            listed = [pull for pull in self.pulls.values() if pull["state"] == query["state"]]
            return 200, listed[size * (page - 1) : size * page]
        if found := re.fullmatch(r"GET /pulls/(\d+)", route):
            require(int(found[1]) in self.pulls, 404, "Not Found")
            return 200, self._with_merge(self.pulls[int(found[1])])
        if found := re.fullmatch("GET /branches/(.+)", route):
            return 200, {"name": unquote(found[1]), "protected": unquote(found[1]) in self.protected_branches}
        if found := re.fullmatch("GET /rules/branches/(.+)", route):
            ref, active = (
                f"refs/heads/{unquote(found[1])}",
                [one for one in self.rulesets if one["enforcement"] == "active"],
            )
            return 200, [{"type": "deletion"} for one in active if ref in one["conditions"]["ref_name"]["include"]]
        if route == "GET /rulesets":
            return 200, [{name: one[name] for name in ("id", "target", "enforcement")} for one in self.rulesets]
        if found := re.fullmatch(r"GET /rulesets/(\d+)", route):
            return 200, next(one for one in self.rulesets if one["id"] == int(found[1]))
        if route == "POST /dispatches":
            self.events.append(body["event_type"])
            return 204, None
        if route == "POST /hooks":
            require(body.keys() <= {"name", "config", "events", "active"} and body["name"] == "web", 422, "Invalid")
            require(
                all(hook["config"]["url"] != body["config"]["url"] for hook in self.hooks), 422, "Hook already exists"
            )
            require(not {"merge_group", "repository_dispatch"} & {*body["events"]}, 422, "These are only for Apps")
            self.hooks.append({"id": 1, **body})
            return 201, body
        if route == "DELETE /hooks/1":
            self.hooks.clear()
            return 204, None
        require(route in ("GET ", "GET /hooks"), 404, "Not Found")
        return 200, self.hooks if route == "GET /hooks" else REPOSITORY


class _Handler(BaseHTTPRequestHandler):
    def _respond(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        path, _, query = self.path.partition("?")
        try:
            status, answer = self.server.answer(self.command, path, dict(parse_qsl(query)), self.headers, body)
            headers = {"ETag": f'"{hash(json.dumps(answer))}"'}
        except Refusal as refusal:
            status, message, headers = refusal.args
            answer = {"message": message}
        if self.headers["If-None-Match"] == headers.get("ETag", ""):
            status, answer = 304, None
        self.server.calls.append((self.command, path, status))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if answer is not None:
            self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST = do_PATCH = do_DELETE = _respond  # noqa: N815

    def log_message(self, *_):
        pass
