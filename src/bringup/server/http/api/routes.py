"""Gather all the routes under /api/, in the order of their document."""

from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.openapi.utils import get_openapi

from bringup import __version__
from bringup.server.http.api import (
    admin,
    alerts,
    borrowings,
    devices,
    environments,
    groups,
    logs,
    machines,
    people,
    perf,
    queue_moves,
    repos,
    runs,
    shells,
    storage,
    tests,
    tokens,
    uploads,
    values,
    warm,
    workflows,
)
from bringup.server.http.api.models import Error

router = APIRouter()
for _module in (repos, workflows, uploads, runs, queue_moves, logs, shells, borrowings, storage, warm, tests, perf):
    router.include_router(_module.router)
for _module in (values, environments, devices, machines, groups, tokens, people, alerts, admin):
    router.include_router(_module.router)


_DESCRIPTION = """Every call needs the header `Authorization: Bearer TOKEN`.

Viewers read. Developers also dispatch, cancel, rerun, resume, review and borrow devices.
Admins do the rest, and only they see tokens and the audit log.
A role holds in one repository or on the whole server. What the caller may not see is 404, and is left out of lists."""

_ERROR_RESPONSE = {
    "description": "400: the request is wrong. 401: the token is. 403: its role is too low. 404: there is no such"
    " thing. 409: not in the state that things are in. 413: the body is too large. 429: too many requests.",
    "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}},
}


def document(app: FastAPI) -> dict[str, Any]:
    """Build the OpenAPI document. FastAPI knows neither of the guard nor of the form that errors have here."""
    whole = get_openapi(title="bringup", version=__version__, description=_DESCRIPTION, routes=app.routes)
    whole["paths"] = {path: methods for path, methods in whole["paths"].items() if path.startswith("/api/")}
    for operation in (operation for methods in whole["paths"].values() for operation in methods.values()):
        operation["responses"].pop("422", None)
        operation["responses"]["4XX"] = _ERROR_RESPONSE
    schemas = {name: one for name, one in whole["components"]["schemas"].items() if "ValidationError" not in name}
    whole["components"] = {
        "schemas": schemas | {"Error": Error.model_json_schema()},
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    }
    return whole | {"security": [{"token": []}]}
