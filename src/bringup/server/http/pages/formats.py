"""Format times, states and links for the templates."""

import time
from collections.abc import Iterable
from urllib.parse import quote, urlencode

from bringup.store.records import JobRecord, StepRecord
from bringup.units import DAY, counted, duration, size, whole_duration

# The most pressing first. Each has an icon and a colour of the same name.
STATES = {
    "failure": "Failed",
    "approval": "Needs approval",
    "cancelling": "Cancelling",
    "running": "Running",
    "queued": "Queued",
    "waiting": "Waiting",
    "cancelled": "Cancelled",
    "tolerated": "Failed, which is allowed",
    "success": "Succeeded",
    "pending": "Not started",
    "skipped": "Skipped",
}
OUTCOME_STATES = {"passed": "success", "failed": "failure", "flaky": "warning", "skipped": "skipped"}  # of a test


def worst_state(states: Iterable[str]) -> str:
    """Return the state that most needs attention."""
    return min(states, key=list(STATES).index)


def job_state(job: JobRecord) -> str:
    """Return the key in STATES for a job."""
    if job.result == "failure" and job.leg.may_fail:
        return "tolerated"
    return job.result or ("running" if job.start else "waiting")


def step_state(step: StepRecord) -> str:
    """Return the key in STATES for a step."""
    if not step.end:
        return "running"
    return "tolerated" if (step.end.outcome, step.end.conclusion) == ("failure", "success") else step.end.conclusion


def test_time(taken: float | None) -> str:
    """Format the duration of a test, which may be milliseconds."""
    if taken is None:
        return ""
    if taken >= 120:
        return duration(taken)
    return f"{taken * 1000:.3g} ms" if 0 < taken < 0.9995 else f"{taken:.3g} s"


def ago(moment: float) -> str:
    """Format a past time, as in "3 hours ago", or as a date after 30 days."""
    seconds = time.time() - moment
    if seconds >= 30 * DAY:
        return time.strftime("%-d %b %Y", time.gmtime(moment))
    for length, unit in (DAY, "day"), (3600, "hour"), (60, "minute"):
        if seconds >= length:
            return f"{counted(int(seconds // length), unit)} ago"
    return "just now"


def utc_time(moment: float) -> str:
    """Format a time of day, as in "14:05 UTC"."""
    return time.strftime("%H:%M UTC", time.gmtime(moment))


def grouped(count: int) -> str:
    """Format a number with thousands separators."""
    return f"{count:,}"


def link(*segments: object, **query: object) -> str:
    """Build a path on this server. Empty values are left out of its query."""
    given = urlencode({name: value for name, value in query.items() if value}, errors="replace")
    path = "/".join(quote(str(segment), safe="", errors="replace") for segment in segments)
    return f"/{path}?{given}" if given else f"/{path}"


def file_name(path: str) -> str:
    """Return the file name of a workflow."""
    return path.removeprefix(".github/workflows/")


def sentence(text: str) -> str:
    """Give a message a capital letter and a full stop."""
    return text[:1].upper() + text[1:] + ("" if text[-1:] in ".?!" else ".")


FILTERS = (
    *(ago, counted, duration, file_name, grouped, sentence, size, test_time, utc_time, whole_duration),
    *(job_state, worst_state, step_state),
)
