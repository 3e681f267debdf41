"""Save a stopped job for a later shell or resume, and restore it."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from bringup.actions.api import mint_token
from bringup.errors import BringupError, explained
from bringup.expressions.values import look_up
from bringup.isolation.images.image import Image
from bringup.isolation.kept_jobs import KEPT_FILE, KeptJob, folders_of, write_kept_job
from bringup.isolation.protocol import MachineSpec
from bringup.job.contexts import definition
from bringup.job.debug.checkpoint import Checkpoint, ProcessSpec, SavedProgress
from bringup.job.logs.step_log import StepLog
from bringup.job.spec import JobSpec
from bringup.schedule.messages import CallFrame
from bringup.secrets.file_redaction import RedactedSpan, SearchStop, redact_folders, restore_secrets
from bringup.secrets.redaction import MIN_LENGTH, redacted, restored, without_stars
from bringup.system.stop_token import Stopped, StopToken
from bringup.system.user_namespace import call_in_namespace, is_privileged, root_id_map
from bringup.worker.machine import LocalMachine

# Inherited variables that are of the moment, and so are not stored.
_SESSION_VARIABLES = r"(?i)PROXY|^(SSH_|XDG_SESSION|DBUS_|TMUX|(COLOR)?TERM|DISPLAY|COLUMNS$|LINES$)"
# Nor are those that may hold a secret which nobody has declared: by their name, or as a URL or a long random word.
_SECRET_NAMES = r"(?i)TOKEN|SECRET|PASS|KEY|CRED|AUTH|COOKIE|(^|_)(PAT|PWD?)(_|$)"
_SECRET_VALUES = r"://|^[\w+=.-]{32,}$"
_FIELDS_OF_CONTEXTS = ("outputs", "outcome", "conclusion", "result")
_JOB_TOKEN = "github.token"  # which is no secret's name

_Result = TypeVar("_Result")


class KeptJobFiles:
    """This class restores a kept job's files and checkpoint, and saves them again without their secrets."""

    def __init__(
        self, machine: LocalMachine, spec: JobSpec, secrets: Mapping[str, str], log: StepLog, kept: KeptJob | None
    ) -> None:
        self._machine = machine
        self._spec = spec
        self.minted_token = mint_token()  # for a job that is given no token; it takes the place of the one that it had
        self._has_secrets = bool(secrets)
        self._secrets = {_JOB_TOKEN: look_up(secrets, "GITHUB_TOKEN") or self.minted_token, **secrets}
        self._log = log
        self._kept = kept
        self._contents: Mapping[str, Any] = restored(kept.contents, self._secrets) if kept else {}
        self._unrestored: list[RedactedSpan] = []
        # A vendor's set-up script may have been sourced where the run began, and not where it is looked into.
        self.environment: Mapping[str, str] = {**machine.environment, **self._contents.get("environment", {})}
        if not spec.trust.is_full:
            from bringup.worker.untrusted_env import untrusted_env

            self.environment = untrusted_env(self.environment, machine.config.untrusted_env)

    @property
    def checkpoint(self) -> Checkpoint | None:
        """Return where the kept job stopped, or None for a fresh job."""
        if not self._contents:
            return None
        steps, progress, process_spec = self._contents["checkpoint"]
        return Checkpoint(steps, SavedProgress(*progress), process_spec and ProcessSpec(*process_spec))

    def image(self) -> Image | None:
        """Return the image that the kept job ran on, whatever its label has been given since."""
        if not self._contents.get("image"):
            return None
        image_id, label = self._contents["image"]
        if not (image := self._machine.images.get(image_id, label)):
            raise BringupError(f"the image of {label} that this job ran on is gone", "run the job again")
        return image

    def restore_files(self, work: str) -> None:
        """Put the secrets back into the job's files."""
        if self._has_secrets:  # they are about to be in its files again, so if bringup is killed those must not be kept
            self._drop(work)
        elif self._kept and not self._spec.trust.is_full:  # it can read kept.json, perhaps a trusted attempt's
            write_kept_job(work, self._kept._replace(contents={**self._kept.contents, "environment": {}}))
        spans = [
            RedactedSpan(os.path.realpath(os.path.join(work, path)), *rest)
            for path, *rest in self._contents.get("blanks", ())
        ]
        restore = partial(restore_secrets, spans, self._secrets)
        self._unrestored = _as_owner(bool(spans and self._contents.get("image")), restore, StopToken())
        names = dict.fromkeys(os.path.basename(span.path) for span in self._unrestored if "/_temp/" not in span.path)
        if names:
            self._log.warning(
                f"these files held a secret that is gone, and have stars in its place: {', '.join(list(names)[:10])}"
            )

    def saving_stop(self, cancellation: StopToken) -> StopToken:
        """Return the token for a part of saving that starts now. Cancelling a resumed job leaves it kept, as it was."""
        return SearchStop(cancellation, only_if_forced=bool(self._kept) and cancellation.stopped)

    def save(self, machine_spec: MachineSpec, checkpoint: Checkpoint | None, cancellation: StopToken) -> bool:
        """Redact the job's files and write its kept.json, and say whether it is kept.

        It is not kept with no checkpoint, or if the search for secrets is cancelled.
        """
        work, image, masker = machine_spec.work, machine_spec.image, self._log.masker
        self._drop(work)
        if not (checkpoint and self._machine.keeps_jobs):
            return False
        try:
            limit = self._machine.config.retention.kept_gib * 2**30
            search = partial(redact_folders, folders_of(work), limit, masker, self._secrets)
            size, spans = _as_owner(bool(image), search, self.saving_stop(cancellation))
            if size > limit:
                self._log.note("The job's files are not kept: they are larger than [retention] kept_gib allows.")
                return False
            contents = {
                "spec": (spec := json.loads(self._spec.encode())),
                "labels": machine_spec.labels,
                "checkpoint": checkpoint,
                "environment": {name: value for name, value in self.environment.items() if _is_stored(name, value)},
            }
            places = {
                "isolation": machine_spec.kind,
                "image": image and (image.id, image.label),
                "blanks": [(os.path.relpath(path, work), *rest) for path, *rest in [*self._unrestored, *spans]],
            }
            frame = spec["frames"][-1]
            fields = {*contents, *spec, *spec["github"], *frame, *frame["contexts"], *_FIELDS_OF_CONTEXTS}
            contents = redacted(contents, self._secrets, masker, fields) | places
            self._keep_readable(contents["spec"], spec)
            run = int(self._spec.github["run_id"])
            write_kept_job(work, KeptJob(run, self._spec.key, os.path.basename(work), time.time(), size, contents))
        except Stopped:
            self._log.note("The job's files are not kept: the search for secrets in them was cancelled.")
            return False
        except (BringupError, OSError) as error:  # a full disk is a likely reason for the job's failure
            self._log.note(f"The job's files are not kept: {explained(error)}.")
            return False
        return True

    def _keep_readable(self, stored: dict[str, Any], spec: Mapping[str, Any]) -> None:
        """Put back what a shell needs of a redacted spec. Even a brace is masked, if it is a line of a secret."""
        stored["key"] = spec["key"]
        stored["github"] |= {name: spec["github"][name] for name in ("run_id", "run_attempt")}
        for stored_frame, frame in zip(stored["frames"], spec["frames"], strict=True):
            workflow = {name: frame[name] for name in ("path", "text", "job")}
            stored_frame |= redacted(workflow, self._secrets, self._log.masker, workflow, MIN_LENGTH)

    def _drop(self, work: str) -> None:
        """Remove the job's kept.json, so that its files are not kept."""
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(work, KEPT_FILE))


def kept_spec(kept: KeptJob, secrets: Mapping[str, str]) -> JobSpec:
    """Return the spec of a kept job, with the given secrets back in it."""
    spec = JobSpec.decode(json.dumps(restored(kept.contents["spec"], secrets)))
    return spec._replace(frames=tuple(map(_valid_frame, spec.frames)))


def _valid_frame(frame: CallFrame) -> CallFrame:
    """Return a frame whose workflow can be read. In YAML, a value that starts with a star is an alias."""
    for candidate in frame, frame._replace(text=without_stars(frame.text), job=without_stars(frame.job)):
        with suppress(BringupError, KeyError):
            definition(candidate)
            return candidate
    cause = f"the job's copy of {frame.path} is invalid, since a word of it was masked as a secret"
    raise BringupError(cause, "give that secret with --secret, or run the job again without masking the word")


def _as_owner(is_on_image: bool, function: Callable[[StopToken], _Result], stop: StopToken) -> _Result:
    """Call a function that opens a job's files, some of which belong to subordinate ids if it ran on an image."""
    if is_on_image and not is_privileged():
        return call_in_namespace(root_id_map(), function, StopToken(), stop=stop)  # which kills its process
    return function(stop)


def _is_stored(name: str, value: str) -> bool:
    return not (
        re.search(_SESSION_VARIABLES, name) or re.search(_SECRET_NAMES, name) or re.search(_SECRET_VALUES, value)
    )
