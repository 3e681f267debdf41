"""Parse and execute the `::commands::` that a process can print."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Mapping

from bringup.errors import BringupError
from bringup.job.commands.command_files import set_env
from bringup.job.logs.step_log import StepLog
from bringup.job.results.detect import ResultCollector
from bringup.job.state import StepRun
from bringup.store.events import Annotation, Style
from bringup.tuples import NamedTuple


class _Syntax(NamedTuple):
    pattern: str
    separator: str
    data_escapes: Mapping[str, str]
    property_escapes: Mapping[str, str]
    trims_properties: bool = False


_ESCAPES = {"%0D": "\r", "%0A": "\n", "%25": "%"}
_OLD_ESCAPES = {**_ESCAPES, "%3B": ";", "%5D": "]"}
_INDENTED_COMMAND = rb"\n[\t\v\f \x80-\xff]*::"  # a blank may be one of Unicode's
_NOT_ECHOED = ("add-mask", "debug", "error", "notice", "stop-commands", "warning")
_SYNTAXES = (
    _Syntax(
        r"\A\s*::([^ ]*?)(?: (.*?))?::(.*)", ",", _ESCAPES, {**_ESCAPES, "%3A": ":", "%2C": ","}, trims_properties=True
    ),
    _Syntax(r"\A(?>.*?##\[)([^\] ]*+)(?: ([^\]]*+))?\](.*)", ";", _OLD_ESCAPES, _OLD_ESCAPES),
)


class WorkflowCommand(NamedTuple):
    """A parsed workflow command."""

    name: str
    properties: Mapping[str, str]
    data: str

    def required(self, key: str) -> str:
        """Return a property. Raises BringupError if it is missing."""
        if key not in self.properties:
            raise BringupError(f"it lacks '{key}'", f"write ::{self.name} {key}=...::value")
        return self.properties[key]

    def required_data(self) -> str:
        """Return the value. Raises BringupError if it is empty."""
        if not self.data:
            raise BringupError("it has no value", f"write ::{self.name}::value")
        return self.data


def may_hold_commands(lines: bytes) -> bool:
    """Return whether lines may hold a command. It is quick even on a C++ build's output, which is full of `::`."""
    return b"##[" in lines or (b"::" in lines and re.search(_INDENTED_COMMAND, b"\n" + lines) is not None)


def parse_command(line: str, known: Container[str]) -> WorkflowCommand | None:
    """Return the command in a line, if it has one of the known ones."""
    for syntax in _SYNTAXES:
        if (found := re.search(syntax.pattern, line)) and found[1].lower() in known:
            written = (found[2] or "").strip() if syntax.trims_properties else found[2] or ""
            pairs = filter(None, (re.fullmatch("=*+([^=]+)=++(.+)", pair) for pair in written.split(syntax.separator)))
            properties = {pair[1].lower(): _unescaped(pair[2], syntax.property_escapes) for pair in pairs}
            return WorkflowCommand(found[1].lower(), properties, _unescaped(found[3], syntax.data_escapes))
    return None


def record_metric(command: WorkflowCommand, results: ResultCollector, log: StepLog) -> None:
    """Record the metric of a `::metric` command. A bad one must not fail a step that passes on GitHub."""
    try:
        results.buffer().add_metric(command.properties, command.data)
    except BringupError as error:
        remedy = error.remedy or "write ::metric name=NAME,unit=UNIT,better=lower::NUMBER"
        log.warning(f"a metric is not recorded: {error.cause}; {remedy}")


class CommandHandler:
    """This parses and executes the workflow commands of one process."""

    def __init__(self, step_run: StepRun) -> None:
        self.has_stopped_reading = False  # as GitHub's runner does when it refuses a token of stop-commands
        self._step_run = step_run
        self._log = step_run.log
        self._resume_token: str | None = None
        self._echoing = "debug" in step_run.step_scope.contexts["runner"]
        self._handlers: dict[str, Callable[[WorkflowCommand], object]] = {
            "add-mask": self._add_mask,
            "add-matcher": self._add_matcher,
            "add-path": lambda command: step_run.effects.path.append(self._if_allowed(command).required_data()),
            "debug": lambda command: self._log.debug(command.data),
            "echo": self._echo,
            "endgroup": lambda _: self._log.write(b"", Style.END_GROUP),
            "error": self._annotate,
            "group": lambda command: self._log.write_line(Style.GROUP, command.data),
            "metric": lambda command: record_metric(command, step_run.job.results, self._log),
            "notice": self._annotate,
            "remove-matcher": self._remove_matcher,
            "save-state": lambda command: step_run.set_states([(command.required("name"), command.data)]),
            "set-env": lambda command: set_env(step_run, self._if_allowed(command).required("name"), command.data),
            "set-output": lambda command: step_run.effects.set_outputs([(command.required("name"), command.data)]),
            "stop-commands": self._stop,
            "warning": self._annotate,
        }

    def parse(self, line: str) -> WorkflowCommand | None:
        """Return the command in a line, if it has a known one."""
        known = self._handlers.keys() if self._resume_token is None else {self._resume_token} - {""}
        return parse_command(line, known)

    def execute(self, command: WorkflowCommand, line: str) -> None:
        """Execute a command. If it fails, so does the step."""
        if self._resume_token:
            self._handlers.pop(self._resume_token, None)  # GitHub's runner forgets a command that was the token
            self._resume_token = None
            self._log.info(line)
            return
        is_echoed = self._echoing and command.name not in _NOT_ECHOED
        if is_echoed or command.name == "metric":  # which GitHub does not know, and shows as text
            self._log.info(line)
        if group := self._step_run.job.containers.group:  # a Docker action names files by its own paths
            command = WorkflowCommand(command.name, *group.with_job_paths(*command))
        try:
            self._handlers[command.name](command)
            if command.name in ("add-matcher", "remove-matcher"):
                self._step_run.effects.matcher_commands.append(line)
            if command.name == "stop-commands":  # only now is its token masked
                self._log.info(line)
        except (BringupError, OSError) as error:
            self._log.error(f"the command '{command.name}' failed: {error}")
            self._step_run.effects.command_failed = True

    def _if_allowed(self, command: WorkflowCommand) -> WorkflowCommand:
        if self._step_run.env.get("ACTIONS_ALLOW_UNSECURE_COMMANDS", "").strip().lower() != "true":
            file = "GITHUB_ENV" if command.name == "set-env" else "GITHUB_PATH"
            raise BringupError("it is disabled", f"write to ${file}, or set ACTIONS_ALLOW_UNSECURE_COMMANDS to true")
        return command

    def _add_mask(self, command: WorkflowCommand) -> None:
        if command.data.strip():
            if self._echoing:
                self._log.info("::add-mask::***")
            self._log.mask(command.data)
            self._step_run.effects.has_masked = True
        else:
            self._log.warning("add-mask was given nothing to hide")

    def _annotate(self, command: WorkflowCommand) -> None:
        properties = command.properties
        if not command.data.strip():
            return
        line, column = _start_position(properties)
        file = properties.get("file", "").removeprefix(self._step_run.job.machine.folders.workspace + "/") or None
        self._log.report(Annotation(0, command.name, command.data, properties.get("title"), file, line, column))

    def _echo(self, command: WorkflowCommand) -> None:
        if (setting := command.data.strip().lower()) not in ("on", "off"):
            raise BringupError(f"'{command.data}' is neither 'on' nor 'off'")
        self._echoing = setting == "on"

    def _stop(self, command: WorkflowCommand) -> None:
        is_weak = command.data.lower() in {"", "pause-logging", *self._handlers} - {"metric"}
        setting = self._step_run.env.get("ACTIONS_ALLOW_UNSECURE_STOPCOMMAND_TOKENS", "")
        if is_weak and setting.lower() not in ("1", "true", "$true"):
            self.has_stopped_reading = True
            raise BringupError("its token is easy to guess, and the step's later output is dropped", "use a random one")
        if len(command.data) > 6:
            self._log.mask(command.data)
        self._resume_token = command.data.lower()

    def _add_matcher(self, command: WorkflowCommand) -> None:
        if not command.data:
            self._log.warning("add-matcher was given no file")
            return
        from bringup.job.commands.problem_matchers import load_matchers  # which loads regex

        added = load_matchers(self._step_run.job.machine, command.data)
        self._drop_matchers({matcher.owner for matcher in added})
        self._step_run.job.matchers[:0] = added

    def _remove_matcher(self, command: WorkflowCommand) -> None:
        owner = command.properties.get("owner")
        if bool(owner) == bool(command.data):
            self._log.warning("remove-matcher takes either an owner or a file")
        elif owner:
            self._drop_matchers({owner.lower()})
        else:
            from bringup.job.commands.problem_matchers import load_owners

            self._drop_matchers(load_owners(self._step_run.job.machine, command.data))

    def _drop_matchers(self, owners: set[str]) -> None:
        matchers = self._step_run.job.matchers
        matchers[:] = [matcher for matcher in matchers if matcher.owner not in owners]


def _unescaped(text: str, escapes: Mapping[str, str]) -> str:
    return re.sub(r"%[0-9A-F]{2}", lambda found: escapes.get(found[0], found[0]), text)


def _start_position(properties: Mapping[str, str]) -> tuple[int | None, int | None]:
    """Return an annotation's line and column, without one that its range contradicts."""
    line, end_line, column, end_column = (
        int(text) if re.fullmatch(r"\s*\+?0*[1-9][0-9]{0,8}\s*", text := properties.get(key, "")) else None
        for key in ("line", "endline", "col", "endcolumn")
    )
    line, column = line or end_line, column or end_column
    if not line or (end_line and end_line != line) or (column and end_column and end_column < column):
        column = None
    return None if line and end_line and end_line < line else line, column
