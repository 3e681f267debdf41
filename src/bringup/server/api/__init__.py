"""The routes under /api/. The guard has seen to it that the caller is at least a viewer."""

from __future__ import annotations

from fastapi import APIRouter

from bringup.server.api import devices, environments, logs, operation, people, repos, runs, storage, values, workflows

router = APIRouter(prefix="/api")
for _module in (repos, workflows, runs, logs, storage, values, environments, devices, people, operation):
    router.include_router(_module.router)
