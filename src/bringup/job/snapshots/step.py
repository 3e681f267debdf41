"""Decide whether a step may have a snapshot, and which one it would be."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from bringup.isolation.sandbox.layers import FOLDER
from bringup.job.contexts import default_variables, definition
from bringup.job.debug.checkpoint import digest as step_digest
from bringup.job.spec import JobSpec
from bringup.job.state import StepRun
from bringup.job.steps.names import names_of
from bringup.secrets.redaction import MIN_LENGTH
from bringup.system.files import read_or_empty
from bringup.warm.snapshots.conditions import SnapshotConditions, digest

_SECRET_NAME = re.compile(r"(?i)TOKEN|SECRET|PASSW|CREDENTIAL|(API|ACCESS|PRIVATE)_?KEY")
_PASSWORD_IN_URL = re.compile(r"://[^/@\s:]*:([^/@\s]+)@")
_MIN_UNDECLARED_LENGTH = 12


class SetupStep:
    """This is a step that qualifies for a snapshot, as it is about to run."""

    def __init__(self, step_run: StepRun, text: str, *, only_installs: bool) -> None:
        """`text` is its script with its shell and folder, or its action with its inputs."""
        job = step_run.job
        self.step_run = step_run
        self.text = text
        self.only_installs = only_installs
        self.is_named = is_named(step_run, job.spec.snapshot_steps)  # so it may do anything
        # These load the event and name the run's variables only since their libraries do.
        self.is_githubs_setup_action = step_run.step.action_name.startswith("actions/setup-")
        self.key = digest(text)
        self.leg = leg_digest(job.spec)
        self.env = step_run.process_env()
        self.settings = job.machine_spec.warm
        self.own_folder = os.path.join(job.machine_spec.work, FOLDER)  # which the job does not see
        image, system = job.machine_spec.image, os.uname()
        user = re.findall(r"(?m)^(?:Umask|Uid|Gid|Groups):.*", read_or_empty("/proc/self/status"))
        others = {
            "the machine": f"{system.nodename} {system.machine} {system.release}",
            "the user or the umask": "\n".join(user),
            "the image": image.id if image else "",
            "a step before it": "\n".join([*_earlier_steps(step_run), *step_run.path]),
        }
        self.conditions = SnapshotConditions(others, self.env, job.machine_spec.environment, text)

    def is_given_a_secret(self) -> bool:
        """Return whether the workflow has put a secret or the job's token into its script, inputs or variables."""
        step_run = self.step_run
        defaults = default_variables(step_run.github, step_run.step_scope.contexts["runner"])
        usual = {*step_run.job.machine_spec.environment.values(), *defaults.values()}
        given = [*step_run.env.values(), *(value for value in self.env.values() if value not in usual)]
        return step_run.log.masker.holds_secret("\0".join([self.text, *given]))

    def secrets(self) -> set[str]:
        """Return the texts that must not be in its snapshot: all that is masked, and the machine's own credentials."""
        forms = {form for form in self.step_run.log.masker.forms() if len(form) >= MIN_LENGTH}
        forms = {form for form in forms if form[:-4] not in forms}  # base64 is there with and without its last group
        return forms | {text for _, text in self.undeclared_secrets()}

    def undeclared_secrets(self) -> Iterator[tuple[str, str]]:
        """Yield the machine's variables that seem to hold a credential, each with that credential."""
        for name, value in self.step_run.job.machine_spec.environment.items():
            candidates = [value] if _SECRET_NAME.search(name) and not value.startswith("/") else []
            for text in *candidates, *_PASSWORD_IN_URL.findall(value):
                if len(text) >= _MIN_UNDECLARED_LENGTH:
                    yield name, text


def leg_digest(spec: JobSpec) -> str:
    """Return what tells a job's leg from the others of its repository."""
    return digest(f"{spec.frames[0].path} {spec.key}")


def is_named(step_run: StepRun, names: Sequence[str]) -> bool:
    """Return whether config.toml names a step, or a composite action that it is in."""
    within = step_run.step_scope.within
    if within and is_named(within, names):
        return True
    return not {*names_of(step_run.step), step_run.name.lower()}.isdisjoint(names)


def _earlier_steps(step_run: StepRun) -> Iterator[str]:
    """Yield the digests of the job's steps before this one. What they did shows in the files and the variables."""
    for step in definition(step_run.job.spec.frames[-1])[1].steps:
        if step.id == step_run.path[0]:
            return
        yield step_digest(step)
