"""What starts runs."""

from __future__ import annotations

from fastapi import APIRouter

from bringup.server.core import Server

router = APIRouter()


def attach(server: Server) -> None:
    pass
