"""Parse the command line, and turn errors into messages and exit codes."""

from __future__ import annotations

import argparse
import gc
import io
import json
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import takewhile
from typing import Any, NoReturn

from bringup import __version__
from bringup.errors import BringupError, explained, one_of, out_of_resources

INVALID = 2
INTERRUPTED = 130
_HELP_WIDTH = 110  # left to itself, argparse imports shutil on every start to ask the terminal

_GROUPS = {
    "workflows": {
        "init": "write the configuration that a repository's workflows need",
        "run": "run workflows on this machine",
        "plan": "show what a run would do, without running it",
        "check": "find errors and likely mistakes in workflows",
        "fetch": "fetch everything that the workflows use, to run them offline",
    },
    "runs, here or on the server of 'login' or $BRINGUP_URL": {
        "runs": "list past runs",
        "show": "show the jobs and steps of a run",
        "logs": "print the logs of a run",
        "wait": "wait until a run ends",
        "cancel": "cancel a run",
        "rerun": "repeat a run, its failed jobs, or one job",
        "shell": "open a shell in a job that failed",
        "resume": "continue a run from the step where a job failed",
        "artifacts": "list or unpack the artifacts of a run",
        "cache": "list or clear the cache",
    },
    "tests and performance": {
        "tests": "show the history of tests: failures, flakes and durations",
        "perf": "show metrics over commits, and where they changed",
        "bisect": "find the commit that broke a job or a test, or moved a metric",
    },
    "using a server": {
        "login": "log in to a server, for the commands that follow",
        "logout": "log out of that server",
        "submit": "run your own commit on the server, before it is pushed",
        "dispatch": "start a workflow on the server",
        "workflow": "list the server's workflows, or pause one (disable) and enable it again",
        "approve": "approve or reject a run that waits for a review",
        "queue": "show the server's jobs and why each waits, or move a run up",
        "borrow": "borrow a device for a while, with a shell on it",
    },
    "running a server": {
        "serve": "run the CI server",
        "repo": "add, list, change or remove the server's repositories",
        "secret": "set, list or remove secrets on the server, for one repository or for all",
        "variable": "set, list or remove variables on the server, for one repository or for all",
        "environment": "set, list or remove a repository's environments on the server",
        "token": "create, list or revoke the server's tokens",
        "people": "list the people who have signed in, or sign one out",
        "alerts": "send a test alert to the server's chats, mail and webhooks",
        "audit": "show who did what on the server",
        "drain": "let the server or an agent finish its jobs and start no more",
        "backup": "write a backup of the server's state, or restore one",
        "agent": "run the server's jobs on this machine",
        "machines": "list the machines of the fleet",
        "group": "list the groups of machines, or reserve one for repositories",
    },
    "this machine": {
        "runner": "run GitHub's jobs here, with GitHub's own runner in a sandbox",
        "image": "add, list or remove the images that jobs run on",
        "devices": "show, quarantine or restore this machine's devices",
        "with": "run any command under the lease of a device",
        "doctor": "check what this machine can do, and how to fix what it lacks",
        "gc": "remove old runs, artifacts, cache entries and mirrors",
        "completion": "print a shell's completion script",
    },
}
COMMANDS = [name for group in _GROUPS.values() for name in group]
_FETCHING_COMMANDS = "run", "rerun", "resume", "plan", "check", "fetch", "bisect"
_CLEAN_UP_SECONDS = 5


class _Terminated(BaseException):
    """SIGTERM has come while no job runs. On its way up, this ends git and removes what is half-written."""


class _StoreLast(argparse.Action):
    """This stores a flag's one value, and warns if the flag is repeated, where argparse drops a value in silence."""

    _is_given = False

    def __call__(self, parser: object, arguments: argparse.Namespace, value: object, flag: str | None = None) -> None:
        if self._is_given and value != getattr(arguments, self.dest):
            print(f"warning: {flag} is given more than once, and only the last one counts", file=sys.stderr)
        self._is_given = True
        setattr(arguments, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _StoreLast)

    def error(self, message: str) -> NoReturn:
        raise BringupError(message, f"see '{self.prog} --help'")


def console() -> NoReturn:
    """Run the `bringup` program, and exit with its code."""
    command = sys.argv[1] if sys.argv[1:] else ""
    if command in ("run", "serve", "agent"):
        gc.disable()  # their imports make many objects and no garbage; each turns it on again
    if command in ("serve", "agent"):
        sys.modules["httpx._main"] = None  # type: ignore[assignment]  # httpx's own command line would import rich
    # Python ignores it, and steps would too, since they keep what is ignored. They do not keep a handler.
    signal.signal(signal.SIGXFSZ, lambda *_: None)
    _open_closed_streams()
    if command in _FETCHING_COMMANDS:
        signal.signal(signal.SIGTERM, _raise_terminated)
    try:
        code = main(sys.argv[1:])
    except _Terminated:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
    gc.freeze()  # or Python spends a tenth of a short run on collecting as it exits
    sys.exit(code)


def _raise_terminated(*_: object) -> NoReturn:
    signal.signal(signal.SIGTERM, lambda *_: None)  # `timeout` sends it twice
    signal.alarm(_CLEAN_UP_SECONDS)  # which ends the process
    raise _Terminated


def _open_closed_streams() -> None:
    """Put /dev/null in the place of each closed stream, as after `>&-`, which another file would otherwise take."""
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, stream := open(os.devnull, mode))  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)


def main(words: Sequence[str]) -> int:
    """Run the command that the words name, and return the exit code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        if "_ARGCOMPLETE" in os.environ:
            import_module("argcomplete").autocomplete(_parser(typed=os.environ.get("COMP_LINE", "").split()[1:2]))
        name = words[0] if words else "--help"
        if name not in COMMANDS and not name.startswith("-"):
            raise BringupError(f"there is no command '{name}'", one_of(name, COMMANDS))
        # Only the command that is asked for is imported, since imports decide how fast bringup starts.
        parser = _command_parser(name) if name in COMMANDS else _parser()
        arguments = _parse(parser, list(words[1:] if name in COMMANDS else words or [name]))
        code: int = arguments.main(arguments)
        sys.stdout.flush()
        return code
    except BringupError as error:
        from bringup.cli.views.errors import print_error

        print_error(error)
        if "--json" in takewhile(lambda word: word != "--", words):
            print(json.dumps({"error": str(error)}))
        return INVALID
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        return 1
    except OSError as error:
        with suppress(OSError):  # stderr may be a file on the disk that is full
            print(f"error: {explained(error) if out_of_resources(error) else error}", file=sys.stderr)
        return INVALID


def _parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    arguments = argparse.Namespace()
    if parser.get_default("command") is not None and "--" in words:
        # argparse would take the first word after it for an optional argument that was left out.
        end = words.index("--")
        words, arguments.command = words[:end], words[end + 1 :]
    arguments, surplus = parser.parse_known_args(words, arguments)
    if surplus and "on_surplus" in arguments and not all(word.startswith("-") for word in surplus):
        raise BringupError("there are too many arguments", arguments.on_surplus)  # which may be a secret
    if surplus:
        parser.error(f"unrecognized arguments: {' '.join(surplus)}")
    return arguments


def _parser(typed: Sequence[str] | None = None) -> argparse.ArgumentParser:
    """Return the top-level parser, for the help or to complete a line that has the command in `typed`."""
    groups = [
        "\n".join([f"{heading}:", *(f"  {name:13}{summary}" for name, summary in group.items())])
        for heading, group in _GROUPS.items()
    ]
    parser = _Parser(
        prog="bringup",
        usage="bringup COMMAND [--help] ...",
        description="\n\n".join(["Run GitHub Actions workflows unmodified, with no daemon and no Docker.", *groups]),
        epilog="Start with 'bringup run' in a git checkout. State is kept in $BRINGUP_HOME.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"bringup {__version__}")
    if typed is None:
        parser.set_defaults(main=lambda _: parser.error("the command is missing"))
        return parser
    commands = parser.add_subparsers(metavar="COMMAND")
    for group in _GROUPS.values():
        for name, summary in group.items():
            command = commands.add_parser(name, help=summary)
            if name in typed:
                import_module(f"bringup.cli.commands.{name}").add_arguments(command)
    return parser


def _command_parser(name: str) -> argparse.ArgumentParser:
    module = import_module(f"bringup.cli.commands.{name}")
    parser = _Parser(
        prog=f"bringup {name}",
        description=module.__doc__,
        formatter_class=partial(argparse.RawDescriptionHelpFormatter, width=_HELP_WIDTH),
        allow_abbrev=False,  # a later flag would break the abbreviations that scripts use
    )
    module.add_arguments(parser)
    parser.set_defaults(main=module.main)
    return parser
