"""A build that can fail unnoticed before its result is cached. Every later run then restores the broken result."""

import re
from collections.abc import Iterator, Sequence

from bringup.check.builds import Cache, builds, caches
from bringup.check.reads import names_in
from bringup.check.scripts import Command, commands, script_of
from bringup.check.subject import Subject, Unit, entry, warning
from bringup.expressions.tree import Call, walk
from bringup.workflow.model import Script, Step
from bringup.workflow.source import Position, Problem

_SUCCEEDS = ("true", ":", "echo", "printf")
_LOOKS_AT_THE_STATUS = re.compile(r"\$\?|PIPESTATUS|\bexit +[^0\s]")


def check(subject: Subject) -> Iterator[Problem]:
    for unit in subject.units.values():
        reported: set[int] = set()
        for cache in caches(unit):
            for position in (position for position in cache.fillers if position not in reported):
                if fault := _fault(subject, unit, cache, position):
                    reported.add(position)
                    at, culprit, remedy = fault
                    cause = f"{culprit} lets a failed build go into the cache on line {cache.saver.node.at.line}"
                    yield warning(at, "swallowed-failure", f"{cause}, and later runs restore it", remedy)


def _fault(subject: Subject, unit: Unit, cache: Cache, position: int) -> tuple[Position, str, str] | None:
    step = unit.steps[position]
    script = script_of(step)
    found = commands(script)
    if not isinstance(step.body, Script) or not any(map(builds, found)):
        return None
    if not _LOOKS_AT_THE_STATUS.search(script):
        has_pipefail = "pipefail" in script or _names_a_shell(subject, unit, step.body)
        if swallower := _swallower(found, has_pipefail):
            offset, culprit = swallower
            remedy = "add 'set -o pipefail'" if culprit.startswith("| ") else "remove it, so that the step fails"
            return step.body.text.at.within(script, offset), f"'{culprit}'", remedy
    if step.id.lower() in names_in("steps", *(later.node for later in unit.steps[position + 1 :])):
        return None  # a later step deals with the outcome
    remedy = "save with actions/cache/save, and only if the outcome of the build is 'success'"
    if step.continue_on_error and step.node.constant("continue-on-error") is True:
        return step.continue_on_error.at, "'continue-on-error'", remedy
    if position in cache.on_miss and position < cache.position and _runs_after_failure(cache.saver):
        return cache.saver.condition.at, "this condition", "save only if the outcome of the build is 'success'"
    return None


def _swallower(found: Sequence[Command], has_pipefail: bool) -> tuple[int, str] | None:
    """The offset and the text of what hides the failure of a build."""
    in_build, lenient = False, None
    for command, following in zip(found, [*found[1:], None], strict=True):
        if command.program == "set" and command.words[1:2] in (("+e",), ("-e",)):
            lenient = command if command.words[1] == "+e" else None
        in_build |= builds(command)
        if in_build and following:
            if command.end == "||" and (following.program in _SUCCEEDS or following.words == ("exit", "0")):
                return command.end_offset, f"|| {following.program}"
            if command.end == "|" and following.program == "tee" and not has_pipefail:
                return command.end_offset, "| tee"
            if lenient and command.end in (";", "\n"):
                return lenient.end_offset - 1, "set +e"
        in_build &= command.end in ("&&", "|")
    return None


def _names_a_shell(subject: Subject, unit: Unit, script: Script) -> bool:
    """The default shell is bash without the pipefail that `shell: bash` has."""
    holders = (unit.job, subject.workflow)
    return bool(script.shell) or any(entry(holder.run_defaults, "shell") for holder in holders if holder)


def _runs_after_failure(step: Step) -> bool:
    called = {node.function for node in walk(step.condition.tree) if isinstance(node, Call)}
    return "success" not in called and not called.isdisjoint({"always", "cancelled"})
