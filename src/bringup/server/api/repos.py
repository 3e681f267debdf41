"""Add, change and remove repositories."""

from __future__ import annotations

from fastapi import APIRouter, Request

from bringup.server.api.models import Answer, Line, Wish
from bringup.server.repos import describe
from bringup.server.web import Admin, TheServer, audit

router = APIRouter(prefix="/repos", tags=["repositories"])


class NewRepo(Wish):
    name: Line
    url: Line
    poll_seconds: float | None = None


class Repo(Answer):
    name: str
    url: str


@router.get("")
def list_repos(server: TheServer) -> list[Repo]:
    return [Repo(**repo._asdict()) for repo in server.repos.all()]


@router.post("", status_code=201)
def add_repo(_: Admin, wish: NewRepo, server: TheServer, request: Request) -> Repo:
    repo = server.repos.add(describe(wish.name, wish.url, poll_seconds=wish.poll_seconds))
    audit(request, "repo.add", f"{repo.name}: {repo.url}")
    return Repo(**repo._asdict())
