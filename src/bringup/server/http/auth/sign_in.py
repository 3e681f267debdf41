"""Sign in with the forge: send the browser there, and start a session when it comes back.

Both routes are open to anyone. A link leads to the first, since `form-action` forbids a form's redirect to a forge.
"""

import hmac
import secrets
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from bringup.errors import BringupError, Forbidden
from bringup.server.http import context
from bringup.server.http.auth.login import cookie_attributes, limit_sign_ins, safe_target, start_session
from bringup.tuples import NamedTuple

router = APIRouter(include_in_schema=False)

_SIGN_IN_SECONDS = 900
_COOKIE_SUFFIX = "-sign-in"
_LABEL = b"sign-in cookie"


class _PendingSignIn(NamedTuple):
    """This is kept encrypted in a cookie, so only the browser that began a sign-in can finish it."""

    state: str
    code_verifier: str
    target: str
    expires: float


@router.get("/login/forge")
def begin_sign_in(request: Request, target: Annotated[str, Query(alias="next")] = "/") -> Response:
    """Redirect to the forge's page that asks the person to let this server in."""
    request.state.next = safe_target(target)
    oauth_app = context.people_of(request).oauth_app
    expires = time.time() + _SIGN_IN_SECONDS
    pending = _PendingSignIn(secrets.token_urlsafe(32), secrets.token_urlsafe(48), request.state.next, expires)
    url = oauth_app.authorization_url(_callback_url(request), pending.state, pending.code_verifier)
    text = "\n".join(map(str, pending))
    cookie = urlsafe_b64encode(context.server_of(request).vault.encrypt(text.encode(), _LABEL)).decode()
    response = RedirectResponse(url, 303)
    response.set_cookie(value=cookie, max_age=_SIGN_IN_SECONDS, **cookie_attributes(request, _COOKIE_SUFFIX))
    return response


@router.get("/login/callback", dependencies=[limit_sign_ins])
def finish_sign_in(request: Request, state: str = "", code: str = "", error: str = "") -> Response:
    """Exchange the forge's code for a session, and redirect to the page that was asked for."""
    request.state.next = "/"
    people, pending = context.people_of(request), _pending_sign_in(request)
    if not (pending and hmac.compare_digest(state.encode(errors="replace"), pending.state.encode())):
        raise Forbidden("this sign-in took too long, or was not begun in this browser", "sign in again")
    request.state.next = pending.target
    if error == "access_denied":
        raise Forbidden(f"you did not allow this at {people.settings.forge_name}")
    if error or not code:
        cause = f"{people.settings.forge_name} refused the sign-in ({error[:100] or 'it sent no code'})"
        raise BringupError(cause, f"an admin must check that the callback URL there is {_callback_url(request)}")
    forge_token = people.oauth_app.fetch_token(_callback_url(request), code, pending.code_verifier)
    response = start_session(request, people.sign_in(forge_token), f"with {people.settings.url}")
    response.delete_cookie(**cookie_attributes(request, _COOKIE_SUFFIX))
    return response


def _callback_url(request: Request) -> str:
    return f"{context.server_of(request).url}/login/callback"


def _pending_sign_in(request: Request) -> _PendingSignIn | None:
    cookie = request.cookies.get(cookie_attributes(request, _COOKIE_SUFFIX)["key"], "")
    try:
        text = context.server_of(request).vault.decrypt(urlsafe_b64decode(cookie), _LABEL)
    except (BringupError, ValueError):
        return None
    state, code_verifier, target, expires = text.split("\n")
    return _PendingSignIn(state, code_verifier, target, float(expires)) if time.time() < float(expires) else None
