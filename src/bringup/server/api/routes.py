"""All the routes under /api/, in the order of their document."""

from __future__ import annotations

from fastapi import APIRouter

from bringup.server.api import (
    devices,
    environments,
    logs,
    machines,
    operation,
    own_machine,
    people,
    perf,
    reports,
    repos,
    runs,
    shells,
    storage,
    tests,
    uploads,
    values,
    workflows,
)

router = APIRouter(prefix="/api")
for _module in (
    *(repos, workflows, uploads, runs, logs, reports, shells, storage, tests, perf),
    *(values, environments, devices, own_machine, machines, people, operation),
):
    router.include_router(_module.router)
