"""Create one job's token, and the signatures that stand in for it in the URLs of blobs."""

from __future__ import annotations

import hmac
import json
import os
import time
import uuid
from base64 import urlsafe_b64encode

from bringup.units import DAY
from bringup.workflow.cache_mode import CacheMode, can_restore, can_save

_TOKEN_SECONDS = 30 * DAY  # clients want an expiry; the token really ends with its server


class RuntimeToken:
    """This signs and checks a job's ACTIONS_RUNTIME_TOKEN and the URLs of its blobs."""

    def __init__(self, cache_mode: CacheMode) -> None:
        permission = can_restore(cache_mode) + 2 * can_save(cache_mode)
        self._secret = os.urandom(32)
        self.run, self.job = str(uuid.uuid4()), str(uuid.uuid4())
        claims = {
            "scp": f"Actions.Results:{self.run}:{self.job}",
            "ac": json.dumps([{"Scope": "", "Permission": permission}]),  # BuildKit reads its cache access from this
            "nbf": int(time.time()),
            "exp": int(time.time()) + _TOKEN_SECONDS,
        }
        signed = ".".join(_encode(json.dumps(part).encode()) for part in ({"typ": "JWT", "alg": "HS256"}, claims))
        self.token = f"{signed}.{self.sign(signed)}"

    def sign(self, text: str) -> str:
        """Return the signature of a text."""
        return _encode(hmac.digest(self._secret, text.encode(), "sha256"))

    def accepts_header(self, authorization: str) -> bool:
        """Return whether an Authorization header has this token."""
        return hmac.compare_digest(authorization.encode(), f"Bearer {self.token}".encode())

    def accepts_signature(self, path: str, signature: str) -> bool:
        """Return whether a signature is valid for a path."""
        return hmac.compare_digest(signature.encode(), self.sign(path).encode())


def _encode(data: bytes) -> str:
    return urlsafe_b64encode(data).rstrip(b"=").decode()
