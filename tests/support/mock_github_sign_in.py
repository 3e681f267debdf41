"""GitHub Enterprise's OAuth routes, /user and repositories' permissions, on the loopback, as GitHub documents them."""

import hashlib
import json
import secrets
import threading
from base64 import urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

CLIENT_ID, CLIENT_SECRET = "Iv1.client", "the-client-secret"
_LEVELS = ("pull", "triage", "push", "maintain", "admin")


class MockGitHubSignIn(ThreadingHTTPServer):
    request_queue_size = 100

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.logins = {}  # by the account's id
        self.levels = {}  # by the account's id and owner/name
        self.public = set()
        self.repo_ids = {}  # by owner/name, of those that have been asked for
        self.broken = set()  # repositories that answer 500
        self.is_app = True  # whose tokens expire, unlike an OAuth app's
        self.access_tokens = {}  # the account of each
        self.refresh_tokens = {}  # the account and the access token of each
        self.calls = []  # the account and the path of each call to the API
        self.outage = None  # or the status of every answer
        self.is_answering = threading.Event()
        self.is_answering.set()
        self._codes = {}
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.is_answering.set()
        self.shutdown()
        self.server_close()

    def authorize(self, url, account):
        """Return where the browser is sent after a person agrees on the page at `url`."""
        assert url.startswith(f"{self.url}/login/oauth/authorize?")
        asked = dict(parse_qsl(urlsplit(url).query))
        assert (asked["client_id"], asked["scope"], asked["code_challenge_method"]) == (CLIENT_ID, "repo", "S256")
        self._codes[code := secrets.token_hex()] = account, asked["code_challenge"], asked["redirect_uri"]
        return f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"

    def give_token(self, form):
        """GitHub sends these errors with the status 200."""
        if (form["client_id"], form["client_secret"]) != (CLIENT_ID, CLIENT_SECRET):
            return {"error": "incorrect_client_credentials"}
        if form["grant_type"] == "refresh_token":
            if form["refresh_token"] not in self.refresh_tokens:
                return {"error": "bad_refresh_token"}
            account, old = self.refresh_tokens.pop(form["refresh_token"])
            self.access_tokens.pop(old, None)
        else:
            challenge = urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
            account, *expected = self._codes.pop(form["code"], [None])
            if expected != [challenge, form["redirect_uri"]]:
                return {"error": "bad_verification_code"}
        self.access_tokens[token := f"ghu_{secrets.token_hex()}"] = account
        if not self.is_app:
            return {"access_token": token, "token_type": "bearer", "scope": "repo"}
        self.refresh_tokens[refresh := f"ghr_{secrets.token_hex()}"] = account, token
        return {"access_token": token, "token_type": "bearer", "expires_in": 28800, "refresh_token": refresh}

    def get(self, path, token):
        if not (account := self.access_tokens.get(token)):
            return 401, {"message": "Bad credentials"}
        self.calls.append((account, path))
        if path == "/api/v3/user":
            return 200, {"id": account, "login": self.logins[account]}
        name = path.removeprefix("/api/v3/repos/")
        if name in self.broken:
            return 500, {"message": "Server Error"}
        if not (level := self.levels.get((account, name), "pull" if name in self.public else None)):
            return 404, {"message": "Not Found"}
        permissions = {one: _LEVELS.index(one) <= _LEVELS.index(level) for one in _LEVELS}
        about = {"id": self.repo_ids.setdefault(name, secrets.randbits(31)), "full_name": name}
        return 200, about | {"private": name not in self.public, "permissions": permissions}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.is_answering.wait()
        self._send(*self.server.get(self.path, self.headers.get("Authorization", "").removeprefix("Bearer ")))

    def do_POST(self):
        assert (self.path, self.headers["Accept"]) == ("/login/oauth/access_token", "application/json")
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self._send(200, {} if self.server.outage else self.server.give_token(form))

    def _send(self, status, answer):
        if self.server.outage:
            status, answer = self.server.outage, {"message": "Unicorn"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass
