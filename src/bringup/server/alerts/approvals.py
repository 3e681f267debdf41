"""Raise an alert when a deployment or a fork's pull request waits for an approval."""

import time
from contextlib import suppress

from bringup.errors import NotFound
from bringup.server.core import Server
from bringup.server.queue.approvals import REVIEW_DAYS, HeldJob
from bringup.store.alert_checks import WaitingFork, waiting_forks
from bringup.store.alerts import Alert
from bringup.units import DAY, counted

_REMEMBERED_SECONDS = 2 * REVIEW_DAYS * DAY


def check_approvals(server: Server) -> None:
    """Raise an alert for each approval that has had none."""
    for held in server.approvals.held():
        with suppress(NotFound):  # its repository has been removed
            _check_environment(server, held)
    for fork in waiting_forks(server.database):
        with suppress(NotFound):
            _check_fork(server, fork)


def _check_environment(server: Server, held: HeldJob) -> None:
    run = held.request.run
    subject = f"approval {run.id} {run.attempt} {held.environment.name.lower()}"
    if server.alerts.store.state(subject):
        return
    repo = server.repos.named(run.info.repository)
    title = f"{repo.name}: run {run.id} waits for an approval to deploy to {held.environment.name}"
    body = f"The job {held.request.leg.name} is at commit {run.info.sha[:12]}, and {held.reason}."
    alert = Alert("warning", title, server.resource_provider.masker(repo).hide_text(body), f"/runs/{run.id}")
    server.alerts.add(subject, "waiting", alert, time.time() + _REMEMBERED_SECONDS)


def _check_fork(server: Server, fork: WaitingFork) -> None:
    """Raise one alert for all the runs of an event. It quotes nothing, since a stranger wrote the pull request."""
    subject = f"fork {fork.repo} {fork.pull}"
    if fork.cause <= int(server.alerts.store.state(subject) or 0):
        return
    title = f"{server.repos.with_id(fork.repo).name}: pull request {fork.pull} waits for an approval"
    body = f"It is from a fork, so a developer must approve its {counted(fork.runs, 'run')}."
    alert = Alert("warning", title, body, f"/runs/{fork.run}")
    server.alerts.add(subject, str(fork.cause), alert, time.time() + _REMEMBERED_SECONDS)
