"""Define what a job is run with: the job as a value, the channel that cancels it, and the machine's hooks."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence

from bringup.expressions.values import Value
from bringup.schedule.messages import FAIL_FAST_REASON, CallFrame
from bringup.secrets.trust import Trust
from bringup.store.records import BORROW_EVENT
from bringup.system.stop_token import StopToken
from bringup.tuples import NamedTuple
from bringup.workflow.cache_mode import CacheMode
from bringup.workflow.parser import parse_workflow
from bringup.workflow.source import SourceFile

# In the `env` of a server's jobs. It is the same in every run, since `env` tells which results can be compared.
SERVER_URL_VARIABLE = "BRINGUP_SERVER_URL"
BEFORE_HOOK_STEP, AFTER_HOOK_STEP = "Set up runner", "Complete runner"  # as GitHub names them


class JobSpec(NamedTuple):
    """A job as a value, all of which is JSON.

    It carries its workflow as text, which every version of bringup reads, and holds no secret.
    """

    key: str
    frames: tuple[CallFrame, ...]
    github: Mapping[str, Value]
    variables: Mapping[str, str]
    env: Mapping[str, str]  # wins over the workflow's and the job's
    breaks: Sequence[str]  # the steps to stop before
    resume_from: str | None = None  # a step to go on from, in place of the one that failed
    trust: Trust = Trust()
    skip_steps: Mapping[str, str] = {}  # lower-case names, each with what asks for that: the flag or config.toml
    check_run_id: int = 0  # the job's id in GitHub's API
    warm: bool = False  # whether it uses the warm caches and snapshots
    snapshot_steps: Sequence[str] = []  # lower-case names from config.toml, as are the next
    never_snapshot: Sequence[str] = []

    @property
    def is_borrowing(self) -> bool:
        """Tell whether the job holds a device for `bringup borrow`."""
        return bool(self.github["event_name"] == BORROW_EVENT)

    @property
    def stated_cache_mode(self) -> CacheMode | None:
        """Return the `cache-mode` of the job, or else of its workflow, or else of the nearest caller that has one."""
        for frame in reversed(self.frames):
            workflow = parse_workflow(SourceFile(frame.path, frame.text))
            if mode := workflow.jobs[frame.job].cache_mode or workflow.cache_mode:
                return mode
        return None

    @property
    def cache_mode(self) -> CacheMode:
        """Return what the job may do with the cache."""
        return self.stated_cache_mode or self.trust.cache_mode

    def encode(self) -> str:
        """Return the job as JSON."""
        fields = {**self._asdict(), "frames": [frame._asdict() for frame in self.frames]}
        fields["trusted"] = fields.pop("trust").is_full  # a kept job's event may be masked, at its own request
        fields["from_fork"] = self.trust.is_from_fork
        return json.dumps(fields)

    @classmethod
    def decode(cls, text: str) -> JobSpec:
        """Read a job from the JSON that `encode` returns."""
        fields = json.loads(text)
        fields["trust"] = stored_trust(fields)
        fields.pop("trusted", None)
        fields.pop("from_fork", None)
        return cls(**{**fields, "frames": tuple(CallFrame(**frame) for frame in fields["frames"])})


def stored_trust(fields: Mapping[str, Value]) -> Trust:
    """Return the trust of an encoded JobSpec, whose `trusted` earlier releases set even for a fork's payload."""
    trust = Trust(altered=not fields.get("trusted", True)).for_event(fields["github"])
    return trust._replace(fork_event=True) if fields.get("from_fork") else trust


class JobControl:
    """This cancels a job, and keeps the reason."""

    def __init__(self) -> None:
        self.stop = StopToken()
        self.stop_saving = StopToken()  # legs that fail together cancel each other, and should all be kept
        self.reason: str | None = None

    def cancel(self, reason: str, *, force: bool = False) -> None:
        """Cancel the job. The first reason that is given stays."""
        self.reason = self.reason or reason
        is_fail_fast = reason.endswith(FAIL_FAST_REASON)  # an agent is sent nothing but the reason and `force`
        if force or not is_fail_fast:
            self.stop_saving.request(force=force)
        self.stop.request(force=force)


class Hooks(NamedTuple):
    """The commands to run before and after each job, with their time limit."""

    before: Sequence[str] = ()
    after: Sequence[str] = ()
    minutes: float = 10
    on_failure: Callable[[str], None] = print
    environment: Mapping[str, str] = {}  # the machine's own, which hooks have even around an untrusted job
