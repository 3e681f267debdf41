"""Serve the REST API to a job on an agent, with the permissions that it would have on the server."""

from fastapi import Response
from pydantic import TypeAdapter

from bringup.actions.api import ApiCall, ApiResponse, error_response
from bringup.actions.toolkit.api_service import MAX_BODY_BYTES
from bringup.agent.protocol import pack_api_message, unpack_api_message
from bringup.errors import BringupError
from bringup.server.fleet.job_routes import Name, TheBody, TheServices, TheStaging, job_router, slow
from bringup.server.http.api.downloads import BYTES
from bringup.server.http.api.models import raw_json_response
from bringup.server.http.context import MIB, body_limit

router = job_router("api")
_MAX_HEAD_BYTES = 2**18
_CALL = TypeAdapter(tuple[str, str, str, dict[str, str], bytes, bool, str])
_UNKNOWN = error_response(502, "The server was restarted during this call, which may or may not have been carried out.")


@router.post("/token")
@slow
def renew_token(services: TheServices) -> Response:
    """Give a job that has an App's token the current one, and the seconds until the next is due."""
    return raw_json_response(services.api.renew_token())


@router.post("/{name}", dependencies=[body_limit(MAX_BODY_BYTES + MIB)])
@slow
def call_api(name: Name, packed: TheBody, services: TheServices, staging: TheStaging) -> Response:
    """Answer a job's call. A call that changes something is carried out at most once."""
    if b"\n" not in packed[:_MAX_HEAD_BYTES]:
        raise BringupError(f"the call's path and headers are longer than {_MAX_HEAD_BYTES // 1024} KiB")
    try:
        call = ApiCall(*_CALL.validate_python(ApiCall(**unpack_api_message(packed))))
    except (ValueError, TypeError, RecursionError):
        raise BringupError("the server cannot read this call") from None
    if call.method in ("GET", "HEAD"):
        return _packed(services.api.answer(call))
    answers = staging.track()
    with staging.lock(name) as mark:
        if mark.exists():
            return _packed(dict(answers.copy()).get(name, _UNKNOWN))
        mark.touch()
        answers.append((name, answer := services.api.answer(call)))
        return _packed(answer)


def _packed(answer: ApiResponse) -> Response:
    return Response(pack_api_message(answer), media_type=BYTES)
