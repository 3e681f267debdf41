"""The HTTP application: the API, the pages and the webhooks, behind one guard."""

from __future__ import annotations

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from bringup import __version__
from bringup.errors import BringupError
from bringup.server import api, pages, triggers, web
from bringup.server.access import login
from bringup.server.access.guard import Guard, answer_refusal, refusal_rate
from bringup.server.access.tokens import Tokens
from bringup.server.core import Server


def create_app(server: Server) -> FastAPI:
    app = FastAPI(title="bringup", version=__version__, openapi_url="/api/openapi.json", docs_url=None, redoc_url=None)
    app.state.server, app.state.tokens, app.state.refusals = server, Tokens(server.database), refusal_rate()
    app.add_middleware(Guard, requests_per_second=200)
    app.exception_handler(BringupError)(answer_refusal)
    app.exception_handler(HTTPException)(_answer_http_error)
    app.exception_handler(RequestValidationError)(_answer_invalid)
    app.get("/healthz", include_in_schema=False)(_health)
    for router in (login.router, api.router, triggers.router, pages.router):
        app.include_router(router)
    return app


async def _health() -> dict[str, str]:
    return {"status": "ok"}


def _answer_http_error(request: Request, error: HTTPException) -> Response:
    if isinstance(error.__cause__, BringupError):  # FastAPI wraps what is raised while it reads a body
        return web.error_response(request, error.__cause__)
    response = web.error_response(request, BringupError(str(error.detail).lower()), error.status_code)
    response.headers.update(error.headers or {})
    return response


def _answer_invalid(request: Request, error: RequestValidationError) -> Response:
    """Without the values, which FastAPI would quote and which may be secrets."""
    faults = [
        f"{'.'.join(map(str, one['loc']))[:200]}: {one['msg'][:1].lower()}{one['msg'][1:]}" for one in error.errors()
    ]
    return web.error_response(request, BringupError("; ".join(faults[:5])))
