"""Render templates: pages, the parts that are sent alone, and errors."""

import time
from http import HTTPStatus
from shlex import quote
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from bringup.actions.toolkit.messages import timestamp
from bringup.errors import BringupError, NotFound
from bringup.insight.step_details import step_details
from bringup.insight.timing import notable_spans
from bringup.insight.views import amount, leg_name
from bringup.server.http import context
from bringup.server.http.pages import assets, formats, plots
from bringup.server.http.pages.commits import short
from bringup.server.http.pages.markup import markdown
from bringup.server.http.pages.sanitizer import LINK_RELATION, safe_url

NAVIGATION = {
    "Runs": "/",
    "Tests": "/tests",
    "Performance": "/performance",
    "Queue": "/queue",
    "Machines": "/machines",
    "Devices": "/devices",
    "Repositories": "/repos",
}

templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters.update(
    {shape.__name__: shape for shape in formats.FILTERS}, markdown=markdown, safe_url=safe_url, shell_quoted=quote
)
templates.filters.update(amount=amount, leg_name=leg_name, short=short, instant=timestamp)
templates.filters.update(step_details=step_details, notable_spans=notable_spans)
templates.globals.update(
    NAVIGATION=NAVIGATION, STATES=formats.STATES, LINK_RELATION=LINK_RELATION, assets=assets, link=formats.link
)
templates.globals.update(now=time.time, OUTCOME_STATES=formats.OUTCOME_STATES, sparkline=plots.sparkline)


def page(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    """Render a template. It shows a button only `if may("developer", repository)`, or `if may("admin")`."""
    token = context.token_of(request)
    html = templates.get_template(template).render(
        token=token,
        may=context.caller_of(request).has,
        csrf=context.csrf_token(request),
        template=template,
        write_failure=token and context.server_of(request).engine.shortage,
        **values,
    )
    return HTMLResponse(html.encode(errors="replace"), status)


def invalid_address(error: RequestValidationError) -> BringupError:
    """Return what is wrong with a page's address, in words for a person."""
    fault = error.errors()[0]
    if fault["loc"][0] == "path":
        return NotFound("there is no such page")
    problem = "lacks" if fault["type"] == "missing" else "has a wrong value for"
    return BringupError(f"this address {problem} '{fault['loc'][-1]}'", "check that the link was copied whole")


def error_page(request: Request, status: int, error: BringupError) -> HTMLResponse:
    """Show an error outside the API. It is called in a thread.

    A caller who is not logged in gets a form that posts `token` and `next` to /login; static files are out of that
    page's reach. After a login that failed, `request.state.next` has where that was to lead.
    """
    if context.caller_of(request).has_anywhere("viewer") and request.scope["path"] != "/login":
        phrase = HTTPStatus(status).phrase
        if error.cause == phrase.lower():  # no route has the address, or none has it for this method
            error = BringupError("there is no such page")
        return page(request, "error.html", status, error=error, code=status, phrase=phrase)
    query = request.scope["query_string"]
    asked = request.scope["raw_path"] + (b"?" + query if query else b"")
    is_first_visit = request.method == "GET" and status == 401
    return page(
        request,
        "login.html",
        status,
        error=None if is_first_visit else error,
        server=context.server_of(request),
        target=getattr(request.state, "next", asked.decode("latin-1") if request.method == "GET" else "/"),
        nonce=context.request_state_of(request).nonce,  # without which the page could have no inline style or script
    )
