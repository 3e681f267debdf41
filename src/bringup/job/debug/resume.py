"""Bring a job back to where it stopped, with the edits that its user has made since."""

from __future__ import annotations

import json
from collections.abc import Sequence
from difflib import SequenceMatcher

from bringup.actions.builtin.checkout import OWN_CHECKOUT
from bringup.errors import BringupError
from bringup.git.edits import copy_edits
from bringup.git.snapshot import outline
from bringup.job.debug.checkpoint import Checkpoint, digest, short_name
from bringup.job.debug.stale_build import warn_of_stale_build
from bringup.job.state import JobState
from bringup.job.steps.git_fetch import serve_clone_again
from bringup.job.steps.names import names_of
from bringup.workflow.model import Job, Step


def resume(job: Job, state: JobState, checkpoint: Checkpoint, wanted: str | None) -> int:
    """Restore the job's progress, copy in the user's edits, and return the index of the step to go on with."""
    progress = checkpoint.progress
    named = [index for index, step in enumerate(job.steps) if wanted and wanted.lower() in names_of(step)]
    first = named[0] if named else find_resume_index(job.steps, checkpoint.steps, progress.next_step)
    state.progress.restore(progress)
    place = f"at '{short_name(job.steps[first])}'" if first < len(job.steps) else "after its last step"
    state.log.notice(f"resumed {place}")
    if lost := [name for name, value in progress.exported.items() if "***" in value]:
        state.log.warning(f"{', '.join(lost)} held a secret that is gone; --from repeats the step that set it")
    serve_clone_again(state)
    edited = []
    for saved in state.progress.action_states.values():
        if OWN_CHECKOUT in saved:
            edited += _update_checkout(state, saved)
    warn_of_stale_build(job, state, first, edited, {old for old, _ in checkpoint.steps}, chosen=bool(named))
    return first


def find_resume_index(steps: Sequence[Step], earlier: Sequence[Sequence[str]], index: int) -> int:
    """Return where `index` of the earlier steps lies in the edited ones.

    A step inserted just before it is still to do.
    """
    digests, short_names = [old for old, _ in earlier], [old for _, old in earlier]
    comparisons = [(digests, list(map(digest, steps)))]
    if len(set(short_names)) == len(short_names):  # scripts that all start with `set -e` cannot be told apart by that
        comparisons.append((short_names, list(map(short_name, steps))))
    for old, new in comparisons:
        for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            if start <= index <= end and end - start == new_end - new_start:  # unchanged, or edited in place
                return new_start + index - start
            if index == start and kind != "equal":
                return new_start
    raise BringupError("the steps have changed too much to tell where to go on", "name the step with --from")


def _update_checkout(state: JobState, saved: dict[str, str]) -> list[str]:
    """Copy the edits into one checkout, and return their paths."""
    path, before = json.loads(saved[OWN_CHECKOUT])
    sources, reach = state.services.sources, state.machine.reach
    now = outline(sources.own_work(state.status.cancellation).snapshot)
    root, is_on_image = sources.repository.root, bool(state.machine_spec.image)
    edited = copy_edits(root, before, now, lambda name: reach(f"{path}/{name}"), is_on_image=is_on_image)
    saved[OWN_CHECKOUT] = json.dumps([path, now])
    more = ", …" if len(edited) > 20 else ""
    state.log.note(f"Edited since: {', '.join(edited[:20]) or 'no file'}{more}")
    return edited
