"""Log in, which exchanges a token for a session cookie, and log out. `sign_in.py` has the way through a forge."""

import re
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.requests import HTTPConnection
from fastapi.responses import RedirectResponse

from bringup.errors import Forbidden
from bringup.server.http import context
from bringup.server.http.auth.errors import TooManyRequests, unknown_token
from bringup.server.http.auth.limits import RateLimiter
from bringup.store.tokens import SESSION_SECONDS, AccessToken

router = APIRouter(include_in_schema=False)

_SIGN_INS_A_MINUTE = 60


@router.post("/login")
def log_in(
    request: Request, token: Annotated[str, Form()] = "", target: Annotated[str, Form(alias="next")] = "/"
) -> Response:
    """Start a session for a token, and redirect to the page that was asked for."""
    request.state.next = safe_target(target)
    if _is_cross_site(request):
        raise Forbidden("the login came from another site's page", "open the server's own address, and log in there")
    state = context.request_state_of(request)
    state.token = context.tokens_of(request).find(token.strip())
    if not state.token:
        raise unknown_token()
    if state.token.person is not None:  # or a stolen one could confirm new logins for ever
        raise Forbidden("that token is for a command line", "sign in with your account")
    context.require_role_anywhere(request, "viewer")
    return start_session(request, state.token)


@router.post("/logout")
def log_out(request: Request, _: context.TheCaller) -> Response:
    """End the session, and delete its cookie."""
    state, tokens = context.request_state_of(request), context.tokens_of(request)
    tokens.close_session(state.cookie)
    if state.cookie and state.token and state.token.person is not None:
        tokens.revoke(state.token.id)  # it was made for this session alone
    response = RedirectResponse("/", 303)
    response.delete_cookie(**cookie_attributes(request))
    context.audit(request, "logout")
    return response


def start_session(request: Request, token: AccessToken, subject: str = "") -> Response:
    """Start and audit a session for a token, and redirect to `request.state.next`."""
    context.request_state_of(request).token = token
    cookie = context.tokens_of(request).open_session(token)
    response = RedirectResponse(request.state.next, 303)
    response.set_cookie(value=cookie, max_age=SESSION_SECONDS, **cookie_attributes(request))
    context.audit(request, "login", subject)
    return response


def safe_target(target: str) -> str:
    """Return the path to go to after a login, or "/" if it could lead to another site."""
    return target if re.fullmatch(r"/(?![/\\])[!-~]{0,2000}", target) else "/"


def sign_in_limiter() -> RateLimiter:
    """Return a rate limiter for the sign-ins of each address, which anyone can attempt."""
    return RateLimiter(_SIGN_INS_A_MINUTE / 60, _SIGN_INS_A_MINUTE)


async def _limit_sign_ins(request: Request) -> None:
    if not request.app.state.sign_ins.allows(context.address_of(request)):
        raise TooManyRequests("too many sign-ins came from this address", "wait a minute")


limit_sign_ins = Depends(_limit_sign_ins)


def cookie_name(request: HTTPConnection) -> str:
    """Return the session cookie's name. Over HTTPS its prefix keeps a neighbouring host from setting one."""
    return "__Host-bringup" if _is_secure(request) else "bringup"


def cookie_attributes(request: Request, suffix: str = "") -> dict[str, Any]:
    """Return a cookie's attributes. SameSite is Lax, so that a link on the forge leads straight to its run."""
    return {"key": cookie_name(request) + suffix, "httponly": True, "samesite": "lax", "secure": _is_secure(request)}


def _is_secure(request: HTTPConnection) -> bool:
    """Tell whether the browser uses HTTPS, even behind a proxy that does not say so."""
    host = request.headers.get("host")
    return request.scope["scheme"] == "https" or context.server_of(request).url == f"https://{host}"


def _is_cross_site(request: Request) -> bool:
    """Tell whether another site's page sent the request.

    Browsers send Sec-Fetch-Site only to secure sites. A client that is no browser sends neither header.
    """
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    own_origin = f"{request.scope['scheme']}://{request.headers.get('host')}"
    return request.headers.get("origin") not in (None, context.server_of(request).url, own_origin)
