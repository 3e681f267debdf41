"""This package renders the web pages. Each module has its own router and templates; static/live.js refreshes them."""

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

_MODULES = assets, runs, run, job, tests, performance, fleet, repos, dispatch, badges, login_code, forge_links
routers = [module.router for module in _MODULES]
