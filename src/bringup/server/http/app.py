"""Build the HTTP application: the API, the pages and the webhooks, behind one guard."""

from functools import cache, partial

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from bringup.errors import BringupError, explained, out_of_resources
from bringup.server.access import Callers
from bringup.server.background import log
from bringup.server.borrowing.borrowings import Borrowings
from bringup.server.core import Server
from bringup.server.fleet import job_api, job_compiler_cache, job_sources, job_storage, routes
from bringup.server.fleet.staging import clear_staging
from bringup.server.http import context, pages
from bringup.server.http.api.routes import document
from bringup.server.http.api.routes import router as api_router
from bringup.server.http.auth import login, sign_in
from bringup.server.http.auth.guard import Guard, handle_error, refusal_limiter
from bringup.server.http.pages.rendering import error_page, invalid_address
from bringup.server.people.people import People
from bringup.server.prometheus import PrometheusMetrics, TimingMiddleware
from bringup.server.runs.idle_bisection import bisect_when_idle
from bringup.server.triggers import webhooks
from bringup.server.triggers.supervisor import RepoSupervisor
from bringup.store.audit import AuditLog
from bringup.store.tokens import Tokens
from bringup.system.stop_token import Stopped

_RETENTION_SECONDS = 3600


def create_app(server: Server, supervisor: RepoSupervisor) -> FastAPI:
    """Build the FastAPI app. Call it before `Server.start()`."""
    app = FastAPI(
        openapi_url="/api/openapi.json",
        docs_url=None,  # those pages load their scripts from elsewhere
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        dependencies=[Depends(context.close_unless_route_asks)],
    )
    app.openapi = cache(partial(document, app))  # type: ignore[method-assign]
    app.state.server, app.state.tokens, app.state.refusals = server, Tokens(server.database), refusal_limiter()
    settings = server.settings.sign_in
    app.state.people = people = People(server, app.state.tokens, settings) if settings else None
    app.state.callers = Callers(server.repos, people.roles if people else None)
    app.state.borrowings = Borrowings(server, app.state.tokens, app.state.callers, people)
    app.state.sign_ins = login.sign_in_limiter()
    app.state.supervisor = supervisor
    app.state.error_page = error_page
    app.state.staged_jobs = {}
    app.state.metrics = metrics = PrometheusMetrics(server, supervisor)
    server.add_periodic_task("staging", partial(clear_staging, server, app.state.staged_jobs))
    server.add_periodic_task("audit", partial(_forget_old_audit_entries, server))
    bisect_when_idle(server)

    app.add_middleware(Guard, requests_per_second=server.settings.requests_per_second)
    app.add_middleware(TimingMiddleware, latency=metrics.latency)
    app.exception_handler(BringupError)(handle_error)
    app.exception_handler(HTTPException)(_handle_http_error)
    app.exception_handler(RequestValidationError)(_handle_invalid)
    app.exception_handler(OSError)(_handle_os_error)
    app.exception_handler(Stopped)(_handle_stopped)
    app.exception_handler(ClientDisconnect)(lambda *_: Response(status_code=400))
    app.exception_handler(Exception)(_handle_bug)

    app.add_api_route("/healthz", health, methods=["GET", "HEAD"], include_in_schema=False)
    app.add_api_route("/metrics", metrics.show, include_in_schema=False)
    for router in (login.router, sign_in.router, routes.router, webhooks.router):
        app.include_router(router)
    # Without a prefix here, FastAPI would build every route of a nested router once more, to check its path.
    app.include_router(api_router, prefix="/api")
    for router in pages.routers:
        app.include_router(router, include_in_schema=False)
    storage_routers = job_storage.cache_router, job_storage.artifacts_router, job_compiler_cache.router
    for router in (job_sources.router, *storage_routers, job_api.router):
        app.include_router(router)
    return app


async def health(request: Request) -> dict[str, str]:
    """Respond to a health check. The status is 200 even with a full disk, since a restart would end running jobs."""
    if shortage := context.server_of(request).engine.shortage:  # whose own text has paths, and this needs no token
        cause = "its disk is full" if shortage.is_disk_full else "its log says why"
        return {"status": "degraded", "problem": f"the server cannot write, so no job starts: {cause}"}
    return {"status": "ok"}


def _forget_old_audit_entries(server: Server) -> float:
    AuditLog(server.database).forget(server.settings.audit_days)
    return _RETENTION_SECONDS


def _handle_http_error(request: Request, error: HTTPException) -> Response:
    if isinstance(error.__cause__, BringupError):  # FastAPI wraps what is raised while it reads a body
        return context.error_response(request, error.__cause__)
    response = context.error_response(request, BringupError(_uncapitalised(str(error.detail))), error.status_code)
    response.headers.update(error.headers or {})
    return response


def _handle_invalid(request: Request, error: RequestValidationError) -> Response:
    """Report a validation error without the values, which FastAPI would quote and which may be secrets."""
    if context.is_page(request):
        return context.error_response(request, invalid_address(error))
    faults = [f"{'.'.join(map(str, one['loc']))[:200]}: {_uncapitalised(one['msg'])}" for one in error.errors()[:5]]
    return context.error_response(request, BringupError("; ".join(faults)))


def _handle_os_error(request: Request, error: OSError) -> Response:
    if shortage := out_of_resources(error):
        return context.error_response(request, shortage)
    log.error("a request failed: %s", explained(error))
    return context.error_response(request, BringupError(f"the server cannot do that: {explained(error)}"), 500)


def _handle_stopped(request: Request, _: Stopped) -> Response:
    cause = "the server is stopping" if context.server_of(request).stop.stopped else "it took too long"
    return context.error_response(request, BringupError(cause, "try again"), 503)


def _handle_bug(request: Request, _: Exception) -> Response:
    return context.error_response(request, BringupError("the server failed", "please report this, with its log"), 500)


def _uncapitalised(text: str) -> str:
    return " ".join(word.lower() if word.istitle() else word for word in text.split(" "))
