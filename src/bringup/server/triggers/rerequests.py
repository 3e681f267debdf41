"""Rerun what someone asks for with the "Re-run" buttons of check runs on GitHub."""

import re
from contextlib import suppress

from bringup.errors import Conflict, NotFound
from bringup.expressions.values import text_at
from bringup.server.background import log
from bringup.server.runs.operations import User
from bringup.server.triggers.context import RepoContext
from bringup.store.deliveries import InboxDelivery

CHECK_EVENTS = ("check_run", "check_suite")


def rerun_rerequested(context: RepoContext, delivery: InboxDelivery) -> None:
    """Rerun a check run's job or run, or all runs of a check suite. GitHub has asked for write access."""
    check, app = delivery.payload[delivery.event], context.forge_client().app
    if not app or f"{text_at(check, 'app', 'slug')}[bot]" != app.installation().login:
        return
    sha, run_id = text_at(check, "head_sha"), text_at(check, "external_id")
    if delivery.event == "check_suite":
        runs, only_failed = context.outbox.runs_shown(sha), False
    else:
        runs = [int(run_id)] if re.fullmatch("[0-9]{1,18}", run_id) else []
        only_failed = text_at(check, "conclusion") not in ("success", "skipped")
    for run in runs:
        with suppress(NotFound):  # retention has removed it
            _rerun(context, delivery, run, sha, only_failed=only_failed)


def _rerun(context: RepoContext, delivery: InboxDelivery, run_id: int, sha: str, *, only_failed: bool) -> None:
    operations = context.server.operations
    run = operations.load(run_id)
    metadata = context.server.run_metadata.of(run)
    if not metadata or (metadata.provenance.repo, metadata.provenance.head_sha) != (context.repo.id, sha):
        return
    if run.created > delivery.received:  # an earlier click, or this one before a kill, has rerun it
        return
    user = User(text_at(delivery.payload, "sender", "login"))
    clicked = context.outbox.status_of(sha, text_at(delivery.payload, "check_run", "name"))
    try:
        if metadata.attempt.altered:  # what a resumed attempt has left would never be reported, so all jobs run
            operations.rerun(run.id, user)
        elif clicked and clicked.run == run.id and clicked.job in run.jobs:
            operations.rerun(run.id, user, jobs=[clicked.job])
        else:
            operations.rerun(run.id, user, only_failed=only_failed)
    except Conflict as error:
        log.info("%s: %s", context.repo.name, error.cause)
