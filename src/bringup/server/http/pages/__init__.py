"""This package renders the web pages. Each module has its own router and templates; static/live.js refreshes them."""

from fastapi import APIRouter

from bringup.server.http.pages import (
    assets,
    badges,
    dispatch,
    fleet,
    forge_links,
    job,
    login_code,
    performance,
    repos,
    run,
    runs,
    tests,
)

router = APIRouter(include_in_schema=False)
for module in (assets, runs, run, job, tests, performance, fleet, repos, dispatch, badges, login_code, forge_links):
    router.include_router(module.router)
