"""List or unpack the artifacts of a run.

bringup artifacts                            list those of the latest run
bringup artifacts 12 --output out            unpack those of run 12, each into out/NAME
bringup artifacts --name wheel --output .    unpack one, into ./wheel
bringup artifacts 12 --attempt 1             list those that run 12 had before its rerun
"""

from __future__ import annotations

import argparse
import os

from bringup.actions.archive.zips import folder_for, matches_digest, unpack_artifact
from bringup.cli.backend import Backend, find_run
from bringup.cli.options.run_id import add_attempt_flag, add_run_argument
from bringup.cli.views.text import moment, print_json, print_table
from bringup.errors import BringupError, one_of
from bringup.store.artifacts import Artifact
from bringup.store.blobs import Corrupt
from bringup.store.records import RunRecord
from bringup.system.stop_token import StopToken
from bringup.units import size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `bringup artifacts`."""
    add_run_argument(parser)
    add_attempt_flag(parser)
    parser.add_argument("--name", action="append", default=[], help="take only the artifact of this name (repeatable)")
    parser.add_argument("--output", metavar="FOLDER", help="unpack each into a folder of its name in FOLDER")
    parser.add_argument("--json", action="store_true", help="print the list as JSON")


def main(arguments: argparse.Namespace) -> int:
    """Run `bringup artifacts`, and return its exit code."""
    run, backend = find_run(arguments.run, arguments.attempt)
    subject = f"attempt {run.attempt} of run {run.id}" if arguments.attempt or run.attempt > 1 else f"run {run.id}"
    by_name = {artifact.name: artifact for artifact in backend.artifacts(run)}
    if missing := [name for name in arguments.name if name not in by_name]:
        raise BringupError(f"{subject} has no artifact '{missing[0]}'", one_of(missing[0], by_name))
    artifacts = [by_name[name] for name in dict.fromkeys(arguments.name or by_name)]
    paths = [_unpack(backend, artifact, arguments.output) if arguments.output else None for artifact in artifacts]
    if arguments.json:
        print_json([{**artifact._asdict(), "path": path} for artifact, path in zip(artifacts, paths, strict=True)])
    elif artifacts:
        heading = ("ID", "NAME", "SIZE", "UNPACKED IN" if arguments.output else "EXPIRES")
        print_table([heading, *map(_row, artifacts, paths)])
    else:
        print(f"{subject.capitalize()} has no artifacts.")
    if not (arguments.json or arguments.attempt or arguments.name):
        _mention_earlier(backend, run, artifacts)
    return 0


def _mention_earlier(backend: Backend, run: RunRecord, shown: list[Artifact]) -> None:
    """Say how to get the artifacts that the last rerun has superseded."""
    if run.attempt > 1 and set(backend.artifacts(backend.load(run.id, run.attempt - 1))) - set(shown):
        print(f"See those of the attempt before with: bringup artifacts {run.id} --attempt {run.attempt - 1}")


def _unpack(backend: Backend, artifact: Artifact, output: str) -> str:
    folder = folder_for(artifact, os.path.abspath(output))
    try:
        with backend.open_artifact(artifact) as content:
            if not matches_digest(artifact, content, StopToken()):
                raise Corrupt("digest validation failed")
            unpack_artifact(artifact, content, folder, StopToken())
    except Corrupt as error:
        raise BringupError(f"the artifact '{artifact.name}' is damaged: {error}", "run the workflow again") from error
    return folder


def _row(artifact: Artifact, path: str | None) -> tuple[str, ...]:
    return str(artifact.id), artifact.name, size(artifact.size), path or moment(artifact.expires)
