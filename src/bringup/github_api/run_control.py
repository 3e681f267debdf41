"""Define what a server does for a job that starts, reruns or cancels the runs of its repository."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

from bringup.expressions.values import Value


class RunControl(Protocol):
    """This acts on the runs of one repository. Its methods raise ApiError with GitHub's status and message."""

    def workflow_names(self) -> dict[str, str]:
        """Return the name of each workflow of the default branch, by its path."""

    def is_disabled(self, path: str) -> bool:
        """Tell whether a workflow is disabled."""

    def dispatch_workflow(self, path: str, ref: str, inputs: Mapping[str, str]) -> int:
        """Start a workflow at a branch or a tag, and return the run's id."""

    def dispatch_event(self, event_type: str, client_payload: Value, *, was_forwarded: bool) -> None:
        """Start the workflows of a `repository_dispatch`. With `was_forwarded`, the forge has been told of it too."""

    def rerun(self, run_id: int, *, only_failed: bool = False, jobs: Sequence[str] = ()) -> None:
        """Start a new attempt at a run. `jobs` has the keys of chosen jobs."""

    def cancel(self, run_id: int, *, force: bool) -> None:
        """Cancel a run."""
