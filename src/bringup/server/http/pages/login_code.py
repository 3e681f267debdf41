"""Show the page on which a person confirms the code of `bringup login`."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from bringup.errors import Forbidden, NotFound
from bringup.server.http.context import TheCaller, audit, people_of, request_state_of
from bringup.server.http.pages.rendering import page
from bringup.store.tokens import AccessToken

router = APIRouter()


@router.get("/login/code")
def ask_for_code(_: TheCaller, request: Request) -> Response:
    """Ask for the code. No link can fill it in, or a stranger could have theirs confirmed with one click."""
    _session_of_person(request)
    return page(request, "login_code.html", error=None, is_confirmed=False)


@router.post("/login/code")
def confirm_code(_: TheCaller, request: Request, code: Annotated[str, Form()] = "") -> Response:
    """Let the command line that shows this code act as the person."""
    session = _session_of_person(request)
    try:
        people_of(request).login_codes.confirm(code, session)
    except NotFound as error:
        return page(request, "login_code.html", 404, error=error, is_confirmed=False)
    audit(request, "login.confirm")
    return page(request, "login_code.html", error=None, is_confirmed=True)


def _session_of_person(request: Request) -> AccessToken:
    forge_name, state = people_of(request).settings.forge_name, request_state_of(request)
    if not (state.cookie and state.token and state.token.person is not None):
        raise Forbidden("you are logged in with a token", f"log out, and sign in with {forge_name}")
    return state.token
