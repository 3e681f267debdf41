"""Record where a job stopped: enough to open a shell there, or to go on from there."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence

from bringup.expressions.values import Value
from bringup.tuples import NamedTuple
from bringup.workflow.model import Script, Step, Use
from bringup.workflow.nodes import Scalar, Template, descendants


class ProcessSpec(NamedTuple):
    """The command, variables and working directory of a step's process."""

    step: str
    command: Sequence[str]  # empty for a step that is no single process
    env: Mapping[str, str]
    cwd: str


class SavedProgress(NamedTuple):
    """This holds a job's state between two steps, as JSON. A step's path is its ids with "/" between them."""

    next_step: int  # its index
    time: float
    exported: Mapping[str, str]
    path: Sequence[str]
    step_contexts: Mapping[str, Value]
    action_states: Mapping[str, Mapping[str, str]]
    post_steps: Sequence[str]
    artifact_subjects: Sequence[Mapping[str, str]] = ()


class Checkpoint(NamedTuple):
    """A record of where a job stopped."""

    steps: Sequence[Sequence[str]]  # the digest and the short name of each, by which they are found again after an edit
    progress: SavedProgress
    process: ProcessSpec | None  # with only the variables that differ from the machine's own


def digest(step: Step) -> str:
    """Return a checksum of a step's text."""
    texts = (node.text for node in descendants(step.node) if isinstance(node, Scalar | Template))
    return f"{zlib.crc32(ascii(list(texts)).encode()):08x}"


def short_name(step: Step) -> str:
    """Return what tells a step from the others, and is least likely to change when it is edited."""
    if not step.id.startswith("__"):
        return step.id
    if isinstance(step.name, Scalar | Template):
        return step.name.text
    if isinstance(step.body, Script):
        return step.body.text.text.strip().partition("\n")[0]
    return step.body.action.text if isinstance(step.body, Use) else step.id
