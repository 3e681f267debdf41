"""Log in, which exchanges a token for a session cookie, and log out."""

import re
from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, Response
from fastapi.requests import HTTPConnection
from fastapi.responses import RedirectResponse

from bringup.errors import Forbidden
from bringup.server.http import context
from bringup.server.http.auth.errors import unknown_token
from bringup.store.tokens import SESSION_SECONDS

router = APIRouter(include_in_schema=False)


@router.post("/login")
def log_in(
    request: Request, token: Annotated[str, Form()] = "", target: Annotated[str, Form(alias="next")] = "/"
) -> Response:
    """Start a session for a token, and redirect to the page that was asked for."""
    request.state.next = target if re.fullmatch(r"/(?![/\\])[!-~]{0,2000}", target) else "/"  # never another site
    if _is_cross_site(request):
        raise Forbidden("the login came from another site's page", "open the server's own address, and log in there")
    state, tokens = context.request_state_of(request), context.tokens_of(request)
    state.token = tokens.find(token.strip())
    if not state.token:
        raise unknown_token()
    context.require_role_anywhere(request, "viewer")
    response = RedirectResponse(request.state.next, 303)
    response.set_cookie(value=tokens.open_session(state.token), max_age=SESSION_SECONDS, **_attributes(request))
    context.audit(request, "login")
    return response


@router.post("/logout")
def log_out(request: Request, _: context.TheCaller) -> Response:
    """End the session, and delete its cookie."""
    context.tokens_of(request).close_session(context.request_state_of(request).cookie)
    response = RedirectResponse("/", 303)
    response.delete_cookie(**_attributes(request))
    context.audit(request, "logout")
    return response


def cookie_name(request: HTTPConnection) -> str:
    """Return the session cookie's name. Over HTTPS its prefix keeps a neighbouring host from setting one."""
    return "__Host-bringup" if _is_secure(request) else "bringup"


def _attributes(request: Request) -> dict[str, Any]:
    """Return the cookie's attributes. SameSite is Lax, so that a link on the forge leads straight to its run."""
    return {"key": cookie_name(request), "httponly": True, "samesite": "lax", "secure": _is_secure(request)}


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
