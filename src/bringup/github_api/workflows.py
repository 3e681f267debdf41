"""Serve the routes for workflows. bringup knows those that have run, and on a server those of the default branch."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from bringup.actions.api import ApiResponse, json_response
from bringup.actions.toolkit.messages import timestamp
from bringup.github_api.request import ApiError, ApiRequest, Routes
from bringup.github_api.serializers import JsonObject, workflow_id
from bringup.store.github_api import last_run_of, workflow_paths


def find_workflow(request: ApiRequest, wanted: str) -> str:
    """Return the path of a workflow from its id or the name of its file, or raise a 404."""

    def among(paths: Iterable[str]) -> str | None:
        for path in paths:
            if wanted in (str(workflow_id(request.repository, path)), path, path.rpartition("/")[2]):
                return path
        return None

    if path := among(workflow_paths(request.database, request.repository)) or among(_on_default_branch(request)):
        return path
    raise ApiError(404)


def _list(request: ApiRequest) -> ApiResponse:
    names, (size, offset) = _on_default_branch(request), request.window
    paths = sorted({*workflow_paths(request.database, request.repository), *names})
    return request.page(
        "workflows", [_serialize(request, path, names) for path in paths[offset : offset + size]], len(paths)
    )


def _get(request: ApiRequest, wanted: str) -> ApiResponse:
    return json_response(_serialize(request, find_workflow(request, wanted), _on_default_branch(request)))


def _on_default_branch(request: ApiRequest) -> dict[str, str]:
    return request.run_control.workflow_names() if request.run_control else {}


def _serialize(request: ApiRequest, path: str, names: Mapping[str, str]) -> JsonObject:
    name, last_run = last_run_of(request.database, request.repository, path) or (path, 0)
    github, number = request.spec.github, workflow_id(request.repository, path)
    return {
        "id": number,
        "name": github["workflow"] if path == request.spec.frames[0].path else names.get(path, name),
        "path": path,
        "state": "disabled_manually" if request.run_control and request.run_control.is_disabled(path) else "active",
        "created_at": timestamp(last_run),
        "updated_at": timestamp(last_run),
        "url": f"{request.url}/workflows/{number}",
        "html_url": f"{github['server_url']}/{request.repository}/blob/HEAD/{path}",
    }


ROUTES: Routes = {"GET workflows": _list, "GET workflows/([^/]+)": _get}
