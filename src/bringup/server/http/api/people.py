"""Serve the routes for people who sign in: `bringup login`, `bringup logout` and `bringup people`."""

from collections import Counter

from fastapi import APIRouter, Request

from bringup.server.http.api.models import Line, RequestModel, ResponseModel
from bringup.server.http.auth.login import limit_sign_ins
from bringup.server.http.context import Admin, TheServer, audit, people_of, request_state_of, tokens_of
from bringup.server.people.login_codes import CODE_SECONDS
from bringup.store.run_json import Time
from bringup.store.tokens import Role
from bringup.units import DAY

router = APIRouter(tags=["people"])

_TOKEN_SECONDS = 90 * DAY


class PendingLogin(ResponseModel):
    """This is a login that waits for a person to confirm its code."""

    url: str
    """The page on which to type the code."""
    code: str
    secret: str
    """For asking whether it is confirmed."""
    seconds: int
    """For how long the code is valid."""


class LoginPollRequest(RequestModel):
    """This names a login that was begun."""

    secret: Line


class LoginResult(ResponseModel):
    """This is the result of a login."""

    token: str | None
    """Null until the code is confirmed. It is given once."""


class LogoutRequest(RequestModel):
    """This names a token to end."""

    token: Line


class Person(ResponseModel):
    """This describes a person who has signed in."""

    name: str
    account_id: int
    """Their id at the forge."""
    signed_in: Time
    """When they last signed in."""
    logins: int
    """How many browsers and command lines they are logged in on."""
    is_admin: bool
    """Whether they are an admin of the server."""
    roles: dict[str, Role] | None
    """By owner/name, as last checked. Null if they are signed out, or have not been here since the server started."""


@router.post("/login", dependencies=[limit_sign_ins], openapi_extra={"security": []})
def begin_login(server: TheServer, request: Request) -> PendingLogin:
    """Begin a login for a command line. This needs no token."""
    login = people_of(request).login_codes.begin()
    return PendingLogin(url=f"{server.url}/login/code", code=login.code, secret=login.secret, seconds=CODE_SECONDS)


@router.post("/login/token", openapi_extra={"security": []})
def poll_login(body: LoginPollRequest, request: Request) -> LoginResult:
    """Get a token for 90 days, once a person has confirmed the login's code. This needs no token."""
    people = people_of(request)
    if not (session := people.login_codes.take_confirmed(body.secret)):
        return LoginResult(token=None)
    request_state_of(request).token, secret = people.create_token(session, _TOKEN_SECONDS)
    audit(request, "login", "for a command line")
    return LoginResult(token=secret)


@router.post("/logout", status_code=204, openapi_extra={"security": []})
def end_login(body: LogoutRequest, request: Request) -> None:
    """Revoke a token that a login gave; any other is left as it is. This works while the forge is down."""
    token = tokens_of(request).find(body.token)
    if token and token.person is not None:
        request_state_of(request).token = tokens_of(request).revoke(token.id)
        audit(request, "logout")


@router.get("/people")
def list_people(_: Admin, server: TheServer, request: Request) -> list[Person]:
    """List the people who have signed in."""
    people, tokens, full_names = people_of(request), tokens_of(request), server.repos.full_names
    valid_ids = tokens.valid_ids()
    logins = Counter(token.person for token in tokens.all() if token.id in valid_ids)
    listed = []
    for person in people.store.all():
        checked, roles = people.last_roles(person), None
        if checked:
            roles = {full_names[repo]: role for repo, role in checked.repos.items() if repo in full_names}
        listed.append(
            Person(
                name=person.name,
                account_id=person.account_id,
                signed_in=person.signed_in,
                logins=logins[person.id],
                is_admin=person.name.lower() in people.settings.admins,
                roles=roles,
            )
        )
    return listed


@router.post("/people/{name}/sign-out", status_code=204)
def sign_out_person(_: Admin, name: str, request: Request) -> None:
    """End a person's logins, with their streams and shells. They can sign in again."""
    people = people_of(request)
    people.sign_out(person := people.named(name))
    audit(request, "person.sign-out", person.name)


@router.delete("/people/{name}", status_code=204)
def remove_person(_: Admin, name: str, request: Request) -> None:
    """Sign a person out and forget them, so that their name is free for whoever has that login at the forge."""
    people = people_of(request)
    people.remove(person := people.named(name))
    audit(request, "person.remove", f"{person.name}, account {person.account_id}")
