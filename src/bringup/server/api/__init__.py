"""The routes under /api/."""

from __future__ import annotations

from fastapi import APIRouter

router = APIRouter(prefix="/api")
