"""The outputs that a step can set, where they can be known."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import lru_cache

from bringup.check.scripts import commands, script_of
from bringup.check.subject import Subject
from bringup.workflow.model import Script, Step

# Any other program could itself write to $GITHUB_OUTPUT.
_HARMLESS = (
    "[ [[ cat cd cp cut date echo exit export fi git grep head ls mkdir printf rm sed set sort tail tee test tr true"
)
_CALLS_A_SCRIPT = re.compile(r"\$\( *([.$]|python|node|bash|sh )")
_WRITE = re.compile(r"(?i)github.output|::set-output")
_ASSIGNMENT = re.compile(r"""(?:echo|printf) (?:-\w )?["']?(?:::set-output name=)?([\w-]+)(?:=|<<|::)""")


def certain_outputs(subject: Subject, step: Step) -> Collection[str] | None:
    """All that the step can set, or None if it may set anything."""
    if isinstance(step.body, Script):
        return _written_by(script_of(step))
    interface = subject.interface(step)
    return interface.outputs if interface and not interface.runs_code else None


@lru_cache(maxsize=256)
def _written_by(script: str) -> Collection[str] | None:
    names = []
    for command in commands(script):
        words = command.words[command.words[:1] in (("if",), ("elif",)) :]
        line = " ".join(words)
        if words and words[0] not in _HARMLESS.split():
            return None
        if _WRITE.search(line) and (assignment := _ASSIGNMENT.match(line)):
            names.append(assignment[1])
    return names if len(_WRITE.findall(script)) == len(names) and not _CALLS_A_SCRIPT.search(script) else None
