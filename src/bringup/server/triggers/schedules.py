"""Start the workflows of the default branch on their cron schedules."""

import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from bringup.errors import BringupError, out_of_resources, quoted
from bringup.server.background import ErrorBackoff, log
from bringup.server.repos.workflows import workflows_for_event
from bringup.server.runs.launcher import WorkflowDisabled
from bringup.server.triggers.context import RepoContext
from bringup.store.schedules import Schedule

_LOOK_SECONDS = 30
_NEVER = 1e12


class CronScheduler:
    """This fires the schedules of one repository."""

    def __init__(self, name: str) -> None:
        self.backoff = ErrorBackoff(name)
        self._read_at = ""

    def work(self, context: RepoContext) -> float:
        """Fire each due schedule once, however often it was missed, and return the seconds until the next call."""
        if min(self._current(context).values(), default=_NEVER) <= time.time():
            context.bare_repo.fetch_if_reachable()  # an outage at the forge is no reason to miss the nightly build
            for schedule, due in self._current(context).items():
                if due <= time.time():
                    self._fire(context, schedule, due)
        return min([_LOOK_SECONDS, *(due - time.time() for due in context.schedules.due_times().values())])

    def _current(self, context: RepoContext) -> dict[Schedule, float]:
        """Return when each schedule of the default branch is due. A new one counts from now."""
        sha = context.default_tip()
        if sha and sha != self._read_at:
            self.backoff.clear()
            workflows = workflows_for_event(context.bare_repo, sha, "schedule")
            wanted = {Schedule(workflow.label, *entry) for workflow in workflows for entry in workflow.schedules}
            stored, times = context.schedules.due_times(), {schedule: self._next(schedule) for schedule in wanted}
            for schedule in stored.keys() - wanted:
                context.schedules.remove(schedule)
            for schedule in wanted - stored.keys():
                context.schedules.add(schedule, times[schedule])
            self._read_at = sha
        return context.schedules.due_times()

    def _fire(self, context: RepoContext, schedule: Schedule, due: float) -> None:
        path, cron, _ = schedule
        key = f"schedule {due:.0f} {' '.join(schedule)}"
        try:
            for trigger in context.on_default_branch(key, "schedule", "bringup", {"schedule": cron}):
                context.server.launcher.start(context.repo, trigger._replace(workflows=[path]))
        except WorkflowDisabled as error:  # this time is skipped, and not made up for
            log.debug("%s: its schedule starts no run, since %s", context.repo.name, error.cause)
        except BringupError as error:
            if out_of_resources(error):  # it stays due
                raise
            self.backoff.note(BringupError(f"{path} cannot start on its schedule: {error.cause}", error.remedy))
        context.schedules.set_due(schedule, self._next(schedule))

    def _next(self, schedule: Schedule) -> float:
        try:
            return next_time(schedule.cron, schedule.timezone, after=time.time())
        except (KeyError, ValueError, OSError):
            zone = quoted(schedule.timezone)
            cause = f"{schedule.workflow} names the time zone {zone}, which this machine does not know"
            self.backoff.note(BringupError(cause, "write it as Europe/Paris, and check that tzdata is installed"))
            return _NEVER


def next_time(cron: str, timezone: str, *, after: float) -> float:
    """Return the next time that matches a cron expression, or a far future one if none does."""
    start = datetime.fromtimestamp(after, UTC if timezone == "UTC" else ZoneInfo(timezone))
    try:
        return next((due for due in map(datetime.timestamp, CronSim(cron, start)) if due > after), _NEVER)
    except CronSimError:  # such as 31 February, by which teams turn a schedule off
        return _NEVER
