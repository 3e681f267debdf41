"""Make a stored run again: what `rerun`, `resume` and `shell` share."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Mapping
from contextlib import closing

from bringup.cli.assignments import gather
from bringup.cli.driving import Order, drive
from bringup.cli.selection import Project, open_project, select
from bringup.engine.precedent import Precedent
from bringup.engine.recipe import Recipe
from bringup.errors import BringupError
from bringup.forge.repository import open_repository
from bringup.host.stop import Stop
from bringup.isolation.choice import choose_kind
from bringup.store.database import Database
from bringup.store.records import RunRecord
from bringup.store.runs import RunStore


def recall(database: Database, run: RunRecord, arguments: argparse.Namespace) -> tuple[Recipe, Mapping[str, str]]:
    """Its recipe and its secrets. One that is not given again is taken from the environment, if it is there."""
    stored = RunStore(database).recipe(run.id)
    secrets = {name: os.environ[name] for name in stored["secrets"] if name in os.environ}
    secrets |= gather(arguments.secret_file, arguments.secret)
    if missing := [name for name in stored["secrets"] if name.lower() not in map(str.lower, secrets)]:
        print(
            f"Secrets are never stored, so {', '.join(missing)} will be empty; pass them with --secret.",
            file=sys.stderr,
        )
    return Recipe.from_stored(stored, secrets), secrets


def project_of(run: RunRecord, recipe: Recipe, *, commit: str | None = None, offline: bool = False) -> Project:
    if not os.path.isdir(recipe.root):
        raise BringupError(f"the checkout of run {run.id}, {recipe.root}, is gone")
    return open_project(open_repository(recipe.root), uncommitted=not recipe.committed, offline=offline, commit=commit)


def attempt_again(
    database: Database, precedent: Precedent, arguments: argparse.Namespace, first: str | None = None
) -> int:
    run = precedent.run
    if not run.result:
        raise BringupError(
            f"run {run.id} is still in progress", f"wait for it, or end it with 'bringup cancel {run.id}'"
        )
    recipe, secrets = recall(database, run, arguments)
    project = project_of(run, recipe, commit=None if precedent.resumes else run.heading.sha, offline=arguments.offline)
    with closing(project.sources):
        if project.is_behind:
            print(f"HEAD has moved; this runs {run.heading.sha[:12]} again, with no uncommitted work.", file=sys.stderr)
            project = project._replace(files=project.sources().own_tree(Stop()).path)
        paths = [os.path.join(project.files, recipe.path)]
        requests, declined = select(project, paths, recipe.wishes, secrets, callees_required=True)
        if not requests:
            raise BringupError(f"{recipe.path} no longer runs: {declined[0].reason}")
        kind, _ = choose_kind(recipe.isolation, project.home)
        return drive(
            [Order(requests[0]._replace(resume_from=first), precedent=precedent)], project, kind, secrets, arguments
        )
