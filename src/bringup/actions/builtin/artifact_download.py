"""Implement actions/download-artifact."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from bringup.actions.archive.zips import folder_for, matches_digest, unpack_artifact
from bringup.actions.builtin.releases import with_releases
from bringup.actions.invocation import ActionContext, Builtin
from bringup.errors import BringupError, one_of
from bringup.secrets.names import is_same_name
from bringup.store.artifacts import Artifact
from bringup.store.blobs import Corrupt

_ON_MISMATCH = ("ignore", "info", "warn", "error")


def download(step: ActionContext) -> None:
    """Download the artifacts that the step's inputs select."""
    on_mismatch = (step.inputs["digest-mismatch"] or "error") if step.is_at_least(4, 2) else "ignore"
    if on_mismatch not in _ON_MISMATCH:
        raise BringupError(f"the input 'digest-mismatch' is '{on_mismatch}'", one_of(on_mismatch, _ON_MISMATCH))
    path = step.inputs["path"]
    if not step.is_at_least(2):
        if not step.inputs["name"]:
            raise BringupError("input required and not supplied: name")
        path = path or step.inputs["name"]
    if path.startswith("~"):
        path = (step.env.get("HOME") or os.path.expanduser("~")) + path[1:]
    path = os.path.normpath(os.path.join(step.machine.folders.workspace, path))
    artifacts = _choose(step)
    together = step.flag("merge-multiple") or bool(step.inputs["name"]) or (step.is_at_least(5) and len(artifacts) == 1)
    unzip = not step.flag("skip-decompress")
    fetch(step, artifacts, step.machine.reach(path), together=together, unzip=unzip, on_mismatch=on_mismatch)
    step.log.info(f"Total of {len(artifacts)} artifact(s) downloaded to {path}")
    step.outputs["download-path"] = path


def fetch(
    step: ActionContext,
    artifacts: Sequence[Artifact],
    folder: str,
    *,
    together: bool,
    unzip: bool = True,
    on_mismatch: str = "error",
) -> None:
    """Unpack artifacts into `folder` or, unless `together`, each into a folder of its name there."""
    for artifact in artifacts:
        step.log.info(f"- {artifact.name} (ID: {artifact.id}, Size: {artifact.size}, Digest: sha256:{artifact.digest})")
        try:
            with step.services.artifacts.open(artifact, step.stop) as content:
                if on_mismatch != "ignore" and not matches_digest(artifact, content, step.stop):
                    if on_mismatch == "error":
                        raise Corrupt("digest validation failed")
                    report = step.log.warning if on_mismatch == "warn" else step.log.info
                    report(f"Artifact '{artifact.name}' digest validation failed. Please verify its integrity.")
                target = folder if together else folder_for(artifact, folder)
                unpack_artifact(artifact, content, target, step.stop, unzip=unzip, for_job=True)
        except Corrupt as error:
            raise BringupError(f"the artifact '{artifact.name}' is damaged: {error}", "upload it again") from error


def matching(pattern: str, artifacts: Sequence[Artifact]) -> list[Artifact]:
    """Return the artifacts whose names match a pattern."""
    from bringup.actions.name_pattern import matching_names  # which loads regex

    names = set(matching_names(pattern, [artifact.name for artifact in artifacts]))
    return [artifact for artifact in artifacts if artifact.name in names]


def _choose(step: ActionContext) -> Sequence[Artifact]:
    name, ids, pattern = step.inputs["name"], step.inputs["artifact-ids"], step.inputs["pattern"]
    if name and ids:
        raise BringupError("the inputs 'name' and 'artifact-ids' cannot be used together", "give only one")
    artifacts = _of_chosen_run(step)
    if name:
        if found := [artifact._replace(name=name) for artifact in artifacts if is_same_name(artifact.name, name)]:
            return found
        remedy = one_of(name, [artifact.name for artifact in artifacts]) or "the run has none, or they have expired"
        raise BringupError(f"artifact not found for name: {name}", remedy)
    if ids:
        return _with_ids(step, artifacts, [_number("artifact ID", text) for text in ids.split(",") if text.strip()])
    if not artifacts and step.release == (4, 0, 0):
        raise BringupError("no artifacts found for the run", "from v4.1.0, that is no error")
    return matching(pattern, artifacts) if pattern else artifacts


def _of_chosen_run(step: ActionContext) -> Sequence[Artifact]:
    # GitHub reads these only when a token is given. Here none is needed, as `github.token` may well be empty.
    if not step.inputs["run-id"]:
        return step.services.artifacts.of_this_run()
    repository = step.inputs["repository"] or step.github["repository"]
    if not re.fullmatch(r"[^/]+/[^/]+", repository):
        raise BringupError(f"invalid repository: '{repository}'", "write owner/repo")
    return step.services.artifacts.of_run(repository, _number("run-id", step.inputs["run-id"]))


def _with_ids(step: ActionContext, artifacts: Sequence[Artifact], ids: Sequence[int]) -> Sequence[Artifact]:
    found = {artifact.id: artifact for artifact in artifacts if artifact.id in ids}
    if not found:
        raise BringupError("none of the provided artifact IDs were found", "use the output 'artifact-id' of an upload")
    if missing := [str(number) for number in ids if number not in found]:
        step.log.warning(f"Could not find the following artifact IDs: {', '.join(missing)}")
    return list(found.values())


def _number(what: str, text: str) -> int:
    if (number := leading_integer(text)) is None:
        raise BringupError(f"invalid {what}: '{text.strip()}'", "it must be a number")
    return number


def leading_integer(text: str) -> int | None:
    """Parse a number as JavaScript's parseInt does, by which `5 days` is 5."""
    digits = re.match(r"\s*[+-]?[0-9]{1,18}", text)
    return int(digits[0]) if digits else None


DOWNLOAD = with_releases(
    Builtin(
        inputs={
            "name": "",
            "path": "",
            "artifact-ids": "",
            "pattern": "",
            "merge-multiple": "false",
            "github-token": "",
            "repository": "",
            "run-id": "",
            "skip-decompress": "false",
            "digest-mismatch": "error",
        },
        outputs=["download-path"],
        main=download,
    ),
    inputs_since={
        **{name: [(4, 0, 0)] for name in ("github-token", "repository", "run-id")},
        "pattern": [(4, 1, 0)],
        "merge-multiple": [(4, 1, 0)],
        "artifact-ids": [(4, 3, 0)],
        "skip-decompress": [(8, 0, 0)],
        "digest-mismatch": [(8, 0, 0)],
    },
    outputs_since={"download-path": (2, 0, 0)},
    earlier={"digest-mismatch": "warn"},
)
