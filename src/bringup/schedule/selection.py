"""Narrow a run to some of its jobs and legs, or a rerun to the chosen ones."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from bringup.expressions.values import Value, equal, find_key, fold, is_primitive, to_string
from bringup.schedule.messages import Leg
from bringup.tuples import NamedTuple
from bringup.workflow.model import Result, Workflow
from bringup.workflow.yaml_reader import plain_value

MatrixFilter = Mapping[str, Sequence[str]]  # the wanted values by key; "a.b" reaches into an object
_MIN_CUT_LENGTH = 80  # GitHub cuts at 100 characters, some of which may have been repeated spaces
_BY_NAME = "[="  # in a key, before a name in hexadecimal, which has neither "/" nor "]"


def with_only(workflow: Workflow, ids: Collection[str]) -> Workflow:
    """Return the workflow cut down to these jobs and those that they need."""
    kept = set()
    pending = [own for wanted in ids if (own := find_key(workflow.jobs, wanted))]
    while pending:
        if (job := pending.pop()) not in kept:
            kept.add(job)
            pending += workflow.jobs[job].needs
    return workflow._replace(jobs={name: job for name, job in workflow.jobs.items() if name in kept})


def job_of(key: str) -> str:
    """Return the id of the outermost job in a leg's key: "release" for "release[1]/upload"."""
    return key.partition("/")[0].partition("[")[0]


def job_path_of(key: str) -> str:
    """Return the ids of all the jobs in a leg's key: "release/upload" for "release[1]/upload"."""
    return "/".join(map(job_of, key.split("/")))


def keys_by_job(workflow: Workflow, keys: Collection[str]) -> dict[str, list[str]]:
    """Return the jobs that these legs take, each with its own keys. A job with no keys runs all of its legs."""
    if not keys:
        return {name: [] for name in workflow.jobs}
    jobs = with_only(workflow, [job_of(key) for key in keys]).jobs
    needed = {need for job in jobs.values() for need in job.needs}
    return {name: [] if name in needed else [key for key in keys if job_of(key) == name] for name in jobs}


def key_by_name(job_path: str, name: str) -> str:
    """Return a key for the legs of a job that have a name, where their places in its matrix are not known yet."""
    return "/".join(f"{job}{_BY_NAME}{name.encode(errors='surrogatepass').hex()}]" for job in job_path.split("/"))


def name_in(key: str) -> str:
    """Return the name in a key that `key_by_name` made, and "" for any other key."""
    digits = key.partition(_BY_NAME)[2].partition("]")[0]
    return bytes.fromhex(digits).decode(errors="surrogatepass")


def normalized(name: str) -> str:
    """Return a job's name in the form in which names are compared."""
    return " ".join(name.lower().split())


def is_name_of(wanted: str, name: str) -> bool:
    """Tell whether a wanted name is a leg's. GitHub cuts a long one short, and ends it with three dots."""
    wanted, name = normalized(wanted), normalized(name)
    is_cut = wanted.endswith("...") and len(wanted) >= _MIN_CUT_LENGTH
    return wanted == name or (is_cut and name.startswith(wanted.removesuffix("...")))


def keys_in_leg(leg: Leg, keys: Collection[str]) -> list[str] | None:
    """Return the keys within the workflow that a leg calls: [] for all of the leg, and None if it is not wanted."""
    inner = [key.partition("/")[2] for key in keys if selects(key, leg)]
    if keys and not inner:
        return None
    return [] if "" in inner else inner


def selects(key: str, leg: Leg) -> bool:
    """Tell whether a key is that of a leg, of its job, or of something in the workflow that it calls."""
    first, _, inner = key.partition("/")
    if name := name_in(first):
        return normalized(name).startswith(f"{normalized(leg.name)} / ") if inner else is_name_of(name, leg.name)
    own = leg.key.rpartition("/")[2]
    return first in (own, job_of(own))


def select_legs(matrices: Sequence[Mapping[str, Value] | None], wanted: MatrixFilter) -> list[int]:
    """Return the indexes of a job's legs that pass the filter, ignoring a key that none of them has."""
    keys = [key for key in wanted if any(values_at(matrix, key) for matrix in matrices)]
    return [
        index
        for index, matrix in enumerate(matrices)
        if all(any(_is(value, text) for value in values_at(matrix, key) for text in wanted[key]) for key in keys)
    ]


def values_at(matrix: Value, key: str) -> list[Value]:
    """Return a list of the value under a dotted key, or an empty list."""
    if not isinstance(matrix, Mapping):
        return []
    if own := find_key(matrix, key):
        return [matrix[own]]
    first, _, rest = key.partition(".")
    return values_at(matrix[own], rest) if (own := find_key(matrix, first)) else []


def _is(value: Value, text: str) -> bool:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return bool(text) and equal(value, plain_value(text))
    return is_primitive(value) and fold(to_string(value)) == fold(text)


class EarlierLeg(NamedTuple):
    """A leg as it ended in the attempt before."""

    key: str
    matrix: Mapping[str, Value] | None
    result: Result  # as other jobs see it, so success if it failed and may fail
    outputs: Mapping[str, Value]
    left_out: bool


class JobRerun:
    """This holds the keys of the chosen legs, and the earlier legs that are neither carried over nor replaced yet.

    It is empty for every other kind of attempt, in which nothing is carried over by the scheduler.
    """

    def __init__(self, chosen: Collection[str] = (), earlier: Iterable[EarlierLeg] = ()) -> None:
        self.chosen = chosen
        self.remaining = {leg.key: leg for leg in earlier}

    def has_chosen(self, key: str) -> bool:
        """Tell whether a job or a leg is chosen, or anything within it is."""
        return any(is_within(chosen, key) for chosen in self.chosen)

    def within(self, key: str) -> list[EarlierLeg]:
        """Return the earlier legs of a job or a leg, with those of the workflow that it calls."""
        return [leg for leg in self.remaining.values() if is_within(leg.key, key)]

    def is_carried(self, key: str) -> bool:
        """Tell whether all that a leg calls is carried over."""
        return bool(self.within(key)) and not self.has_chosen(key)

    def forget(self, key: str) -> None:
        """Drop the earlier legs of a job or a leg that runs again as a whole."""
        for leg in self.within(key):
            del self.remaining[leg.key]

    def take(self, leg: Leg) -> EarlierLeg | None:
        """Take a leg's earlier end, and return it unless the leg is to run again."""
        earlier = self.remaining.pop(leg.key, None)
        if earlier and earlier.matrix == leg.matrix and not self.has_chosen(leg.key):
            return earlier
        return None


def is_within(key: str, outer: str) -> bool:
    """Tell whether a key is `outer`, one of its legs, or in a workflow that it calls."""
    return key == outer or key.startswith((f"{outer}[", f"{outer}/"))
