"""Bring a job back to where it stopped, with the edits that its user has made since."""

import os

from bringup.actions.builtin.checkout import OWN_CHECKOUT
from bringup.forge.edits import carry_edits
from bringup.job.breaks import names_of
from bringup.job.checkpoint import Progress, mark
from bringup.job.state import Block, JobState
from bringup.workflow.model import Job


def resume(job: Job, block: Block, progress: Progress, wanted: str | None) -> int:
    """Returns the index of the step to go on with."""
    named = (index for index, step in enumerate(job.steps) if wanted and wanted.lower() in names_of(step))
    state, first = block.job, next(named, progress.place_in(job.steps))
    progress.restore(state)
    state.log.notice(
        f"resumed at '{mark(job.steps[first])}'" if first < len(job.steps) else "resumed after its last step"
    )
    for saved in state.action_states.values():
        if OWN_CHECKOUT in saved:
            _update_checkout(state, saved)
    return first


def _update_checkout(state: JobState, saved: dict[str, str]) -> None:
    def in_workspace(name: str) -> str:
        return state.machine.reach(os.path.join(saved[OWN_CHECKOUT], name))

    sources = state.services.sources
    edited = carry_edits(sources.repository.root, in_workspace, float(saved["time"]))
    saved["time"] = str(sources.since)
    state.log.note(f"Edited since: {', '.join(edited[:20]) or 'no file'}{', …' * (len(edited) > 20)}")
