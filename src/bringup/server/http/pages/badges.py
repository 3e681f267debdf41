"""Serve status badges.

A README cannot log in, so a badge's URL has a key that opens one repository's badges and no more.
"""

import hmac
import secrets

from fastapi import APIRouter, Response

from bringup.git.origin import HEADS, TAGS
from bringup.runs.workflow_files import WORKFLOWS
from bringup.server.core import Server
from bringup.server.http.auth.errors import Unauthenticated
from bringup.server.http.context import TheRepo, TheServer
from bringup.server.http.pages.rendering import templates
from bringup.store.attempts import ended_attempts_of_ref
from bringup.store.records import RunRecord
from bringup.store.repos import RepoRecord
from bringup.store.vault import SecretScope

router = APIRouter()

_KEY = "BADGE_KEY"
_SEARCHED_ATTEMPTS = 200
_GREEN, _YELLOW, _RED, _GREY = "#1f883d", "#9a6700", "#cf222e", "#6e7781"
_HEADERS = {
    "Cache-Control": "no-cache",
    "Cross-Origin-Resource-Policy": "cross-origin",
    "Content-Security-Policy": "default-src 'none'; sandbox",
}


def badge_key(server: Server, repo: RepoRecord) -> str:
    """Return a repository's badge key, which is created on first use."""
    with server.database.transaction():
        return server.vault.credential(repo.id, _KEY) or renew_badge_key(server, repo)


def renew_badge_key(server: Server, repo: RepoRecord) -> str:
    """Replace a repository's badge key, and return the new one."""
    key = secrets.token_urlsafe(18)
    server.vault.put(SecretScope(repo.id), "credential", _KEY, key)
    return key


@router.get("/badges/{name}/{workflow}.svg")
def badge(server: TheServer, name: str, workflow: str, key: str = "", branch: str = "", label: str = "") -> Response:
    """Draw a badge for whoever has its repository's key."""
    repo = next((repo for repo in server.repos.all() if repo.name.lower() == name.lower()), None)
    expected = server.vault.credential(repo.id, _KEY) if repo else ""
    if not (repo and expected and hmac.compare_digest(key.encode(errors="replace"), expected.encode())):
        raise Unauthenticated("this badge needs its repository's key", "copy its address from the repository's page")
    return badge_for_viewer(server, repo, workflow, branch, label)


@router.get("/repos/{repo}/badges/{workflow}.svg")
def badge_for_viewer(server: TheServer, repo: TheRepo, workflow: str, branch: str = "", label: str = "") -> Response:
    """Draw the result of the last attempt that has one. A fork or an upload cannot pose as the branch."""
    verdict, colour = _latest_verdict(server, repo, f"{WORKFLOWS}/{workflow}", branch or repo.default_branch)
    svg = templates.get_template("badge.svg").render(
        label="".join(filter(str.isprintable, (label or workflow)[:40])),
        verdict=verdict,
        colour=colour,
        width_of=_width,
    )
    return Response(svg, headers=_HEADERS, media_type="image/svg+xml")


def _latest_verdict(server: Server, repo: RepoRecord, path: str, branch: str) -> tuple[str, str]:
    """Return the words and the colour for a branch, or for a tag if no branch has that name."""
    attempts = ended_attempts_of_ref(server.database, repo.id, path, HEADS + branch, _SEARCHED_ATTEMPTS)
    if not attempts and branch != repo.default_branch:
        attempts = ended_attempts_of_ref(server.database, repo.id, path, TAGS + branch, _SEARCHED_ATTEMPTS)
    verdicts = (_verdict(server.operations.load(*attempt)) for attempt in attempts)
    return next(filter(None, verdicts), ("no status", _GREY))


def _verdict(run: RunRecord) -> tuple[str, str] | None:
    """Return the words and the colour for an attempt, or None if it says nothing about its commit."""
    if run.result == "failure" or run.failed_jobs():
        return "failing", _RED
    left_out = run.left_out_jobs()
    if run.result == "success":
        return (f"passing, {len(left_out)} not run", _YELLOW) if left_out else ("passing", _GREEN)
    return ("not run", _GREY) if run.result == "skipped" and left_out else None


def _width(text: str) -> int:
    """Estimate the width of a text in pixels. The SVG fits the text to it."""
    narrow = sum(one in "fijlrtI .,:-/()" for one in text)
    wide = sum(one in "mwMW" or one > "\u2e7f" for one in text)
    return round(3.6 * narrow + 9.5 * wide + 6.8 * (len(text) - narrow - wide))
