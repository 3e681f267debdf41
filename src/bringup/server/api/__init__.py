"""The routes under /api/. The guard has seen to it that the caller is at least a viewer."""

from __future__ import annotations

from fastapi import APIRouter

from bringup.server.api import (
    devices,
    environments,
    logs,
    operation,
    own_machine,
    people,
    reports,
    repos,
    runs,
    shells,
    storage,
    uploads,
    values,
    workflows,
)

router = APIRouter(prefix="/api")
for _module in (
    *(repos, workflows, uploads, runs, logs, reports, shells, storage),
    *(values, environments, devices, own_machine, people, operation),
):
    router.include_router(_module.router)
