"""Store the executions of jobs: which code each ran, with which settings, and where.

An execution is one try of a job that found tests, coverage or metrics. SQL calls it a trial.
"""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from sqlite3 import Connection
from typing import TYPE_CHECKING, Any

from bringup.errors import well_formed
from bringup.store.database import Database
from bringup.store.events import JobCarried
from bringup.store.records import JobRecord, RunRecord, finite
from bringup.store.repository_filter import Repositories, as_parameter, is_among
from bringup.store.runs import BISECT_REFS

if TYPE_CHECKING:
    from bringup.store import history_json

_SELECT = "SELECT trials.*, repository, workflow, job, matrix FROM trials JOIN legs ON legs.id = leg"

Rows = Sequence[Sequence[Any]]  # one batch of findings, as a job sends it


@dataclass(frozen=True, slots=True)
class JobExecution:
    """One try of a job that found something. The migrations of the table `trials` explain the fields."""

    id: int
    leg: int
    repository: str
    workflow: str
    job: str
    matrix: str
    run: int
    attempt: int
    name: str
    time: float
    ref: str
    sha: str
    work: str
    settings: str
    branch: str
    base: str
    runs_on: str
    machine: str
    devices: str
    device_kind: str
    counts: int
    passed: int
    failed: int
    skipped: int
    position: float
    base_sha: str
    succeeded: int

    @property
    def code(self) -> tuple[str, str]:
        """Return what identifies its code: the commit and the uncommitted work."""
        return self.sha, self.work

    @property
    def configuration(self) -> tuple[int, str, str]:
        """Return what must be equal for its results to be compared with another's."""
        return self.leg, self.settings, self.device_kind

    @property
    def device(self) -> str:
        """Return its devices and their machine in words, or nothing if it had none."""
        return self.devices and f"{self.devices} of {self.machine}"

    @property
    def place(self) -> str:
        """Return where it ran: its devices, or else its machine."""
        return self.device or self.machine

    @property
    def order(self) -> tuple[float, int]:
        """Return its sort key in history: by commit, and then as they were stored."""
        return self.position, self.id

    def as_json(self) -> history_json.Execution:
        """Return the fields that reports show."""
        return {
            "run": str(self.run),
            "attempt": self.attempt,
            "workflow": self.workflow,
            "job": self.name,
            "time": round(self.time, 3),
            "ref": self.ref,
            "sha": self.sha,
            "modified": bool(self.work),
            "machine": self.machine,
            "devices": self.devices,
            "device_kind": self.device_kind,
        }


_FIELDS = [field.name for field in fields(JobExecution)]


def add_execution(connection: Connection, run: RunRecord, job: JobRecord, basis: Mapping[str, Any]) -> JobExecution:
    """Add the execution of a job's current try, or return the one that it has already."""
    identity = {"run": run.id, "attempt": run.attempt, "key": job.key, "try": job.retries}
    sql = f"{_SELECT} WHERE run = :run AND attempt = :attempt AND key = :key AND try = :try"
    if not connection.execute(sql, identity).fetchone():
        values = {"leg": _add_leg(connection, run, job), **identity, "name": job.leg.name, "time": time.time()}
        values |= _origin(connection, run, basis) | _location(job)
        values["position"] = _position(connection, run)
        insert = f"INSERT INTO trials ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"
        connection.execute(insert, list(map(storable, values.values())))
    return _from_row(connection.execute(sql, identity).fetchone())


def execution_of(database: Database, run: RunRecord, job: JobRecord) -> JobExecution | None:
    """Return the execution of a job's last try. A carried-over job has that of the attempt that ran it."""
    carried = next((event for event, _ in job.history if isinstance(event, JobCarried)), None)
    attempt = int(carried.log.partition("-")[0]) if carried else run.attempt
    condition = "run = ? AND attempt = ? AND key = ? AND try = ?"
    return next(iter(select_executions(database, condition, run.id, attempt, job.key, job.retries)), None)


def reloaded(database: Database, execution: JobExecution) -> JobExecution:
    """Return an execution as it is stored now."""
    return select_executions(database, "trials.id = ?", execution.id)[0]


def earlier_base_commit(database: Database, execution: JobExecution) -> str:
    """Return the base commit of an earlier execution of the same code and ref, which a merge since then would hide."""
    condition = "sha = ? AND work = ? AND ref = ? AND branch = ? AND base = ? AND repository = ? AND base_sha != ''"
    values = *execution.code, execution.ref, execution.branch, execution.base, execution.repository
    return next((one.base_sha for one in select_executions(database, f"{condition} LIMIT 1", *values)), "")


def set_base_commit(database: Database, execution: JobExecution, sha: str) -> None:
    """Store the commit of the base branch that an execution's code was built on."""
    database.query("UPDATE trials SET base_sha = ? WHERE id = ?", sha, execution.id)


def executions_of_same_code(database: Database, execution: JobExecution) -> list[JobExecution]:
    """Return the latest executions of the same commit and uncommitted work: earlier ones, and those of its attempt."""
    condition = (
        "sha = ? AND work = ? AND (counts AND trials.id < ? OR run = ? AND attempt <= ?)"
        " ORDER BY trials.id DESC LIMIT 300"
    )
    return select_executions(database, condition, *execution.code, execution.id, execution.run, execution.attempt)


def newest_execution_id(database: Database) -> int:
    """Return the id of the execution that was stored last, or 0."""
    return int(database.query("SELECT coalesce(max(id), 0) AS id FROM trials")[0]["id"])


def configurations_of(database: Database, run: int) -> set[tuple[int, str, str]]:
    """Return the configuration of each execution in the first attempt of a run."""
    sql = "SELECT leg, settings, device_kind FROM trials WHERE run = ? AND attempt = 1"
    return {(row["leg"], row["settings"], row["device_kind"]) for row in database.query(sql, run)}


def recent_branches_and_devices(database: Database, repositories: Repositories) -> tuple[list[str], list[str]]:
    """Return the branches, and the devices and machines, of the latest executions in history."""
    latest = f"trials.id > (SELECT max(id) FROM trials) - 1000 AND counts AND {is_among('repository', '?1')}"
    sql = f"SELECT DISTINCT branch, devices, machine FROM trials CROSS JOIN legs ON legs.id = leg WHERE {latest}"
    rows = database.query(sql, as_parameter(repositories))
    places = {place for row in rows for place in (*row["devices"].split(", "), row["machine"])}
    return sorted({row["branch"] for row in rows} - {""}), sorted(places - {""})


def has_unfinished_bisection(database: Database) -> bool:
    """Tell whether a run of a bisection is in progress."""
    sql = f"SELECT 1 FROM attempts CROSS JOIN runs ON id = run WHERE result IS NULL AND ref GLOB '{BISECT_REFS}*'"
    return bool(database.query(sql))


def select_executions(database: Database, condition: str, *parameters: object) -> list[JobExecution]:
    """Return the executions that meet an SQL condition. This is for the other modules of the store."""
    return list(map(_from_row, database.query(f"{_SELECT} WHERE {condition}", *parameters)))


def id_list(executions: Iterable[JobExecution]) -> str:
    """Return the ids of executions as the items of an SQL list."""
    return ", ".join(str(execution.id) for execution in executions)


def on_branch(parameter: str) -> str:
    """Return the SQL condition that an execution is of the branch in that parameter, or else of the default one."""
    return f"CASE WHEN base = coalesce({parameter}, base) THEN on_default_branch ELSE branch = {parameter} END"


def storable(value: Any) -> Any:
    """Replace what SQLite's driver refuses in a name that stands for bytes that are not UTF-8."""
    return well_formed(value) if isinstance(value, str) else value


def _from_row(row: Mapping[str, Any]) -> JobExecution:
    return JobExecution(*[row[name] for name in _FIELDS])


def _add_leg(connection: Connection, run: RunRecord, job: JobRecord) -> int:
    matrix = json.dumps(finite(job.leg.matrix or {}), sort_keys=True)
    leg = [storable(part) for part in (run.info.repository, run.info.workflow, job.leg.job, matrix)]
    connection.execute("INSERT OR IGNORE INTO legs VALUES (NULL, ?, ?, ?, ?)", leg)
    sql = "SELECT id FROM legs WHERE repository = ? AND workflow = ? AND job = ? AND matrix = ?"
    return int(connection.execute(sql, leg).fetchone()["id"])


def _origin(connection: Connection, run: RunRecord, basis: Mapping[str, Any]) -> dict[str, object]:
    """Return the columns that say which code ran. A server knows that, and need not take an agent's word."""
    info = run.info
    served = connection.execute("SELECT origin FROM served_runs WHERE run = ?", (run.id,)).fetchone()
    # A server's own bisections run commits of the default branch, though with no more rights than an upload.
    is_bisection = served and served["origin"] == "upload" and info.ref.startswith(BISECT_REFS)
    is_own = (served["origin"] == "repository" or is_bisection) if served else basis["trusted"]
    work = "" if served else basis["work"]
    resumed = connection.execute("SELECT 1 FROM attempts WHERE run = ? AND resumed", (run.id,)).fetchone()
    if work is None or not is_own or run.resumed or (resumed and _builds_on_earlier_attempt(run)):
        work = f"attempt {run.attempt} of run {run.id}"  # which is like no other
    is_on_branch = not work and info.ref.startswith("refs/heads/") and not info.event.startswith("pull_request")
    branch = info.ref.removeprefix("refs/heads/") if is_on_branch else ""
    if is_bisection and not work:
        branch = basis["base"]
    return {
        "ref": info.ref,
        "sha": info.sha,
        "work": work,
        "settings": basis["settings"],
        "branch": branch,
        "on_default_branch": branch == basis["base"],
        "base": basis["base"],
        "counts": is_own,
    }


def _position(connection: Connection, run: RunRecord) -> float:
    sql = (
        "SELECT coalesce((SELECT position FROM commits WHERE repository = ?1 AND sha = ?2),"
        " (SELECT position FROM trials WHERE sha = ?2), ?3)"
    )
    return float(connection.execute(sql, (storable(run.info.repository), run.info.sha, time.time())).fetchone()[0])


def _builds_on_earlier_attempt(run: RunRecord) -> bool:
    return any(not job.log.startswith(f"{run.attempt}-") for job in list(run.jobs.values()))


def _location(job: JobRecord) -> dict[str, str]:
    devices = job.start.devices if job.start else ()
    return {
        "runs_on": ", ".join(sorted(job.leg.runs_on)),
        "machine": job.start.machine if job.start else "",
        "devices": ", ".join(sorted(device["id"] for device in devices)),
        "device_kind": ", ".join(sorted({device.get("model") or device["kind"] for device in devices})),
    }
