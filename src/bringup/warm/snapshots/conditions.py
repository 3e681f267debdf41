"""Describe all that a step depends on but its script and files, and say how that differs from a snapshot's."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from hashlib import blake2b

from bringup.secrets.masking import encode

# These tell one run from the next, and count only if the step's script or a file that it read names them.
RUN_VARIABLES = [
    f"GITHUB_{name}"
    for name in """ACTOR ACTOR_ID BASE_REF EVENT_NAME HEAD_REF JOB REF REF_NAME REF_PROTECTED REF_TYPE RUN_ATTEMPT
    RUN_ID RUN_NUMBER SHA TRIGGERING_ACTOR WORKFLOW WORKFLOW_REF WORKFLOW_SHA""".split()  # noqa: SIM905
]
RUN_VARIABLES.append("BRINGUP_SERVER_URL")  # a server may move
# These tell one terminal or one start of a service from the next, and count only if the step names them.
_SESSION_VARIABLE = re.compile(
    r"""_ | SHLVL | COLUMNS | LINES | DISPLAY | XAUTHORITY | WINDOWID | STY | WINDOW | GPG_TTY | INVOCATION_ID | MAIL
    | JOURNAL_STREAM | SYSTEMD_EXEC_PID | MANAGERPID | SESSION_MANAGER | RUNNER_NAME | GITHUB_(API|GRAPHQL)_URL
    | (COLOR)?TERM | TERMINFO | TERMCAP | COLORFGBG | LS_?COLORS | TMUX | ZELLIJ | NVIM | INSIDE_EMACS | SHELL | TTY
    | PS[12] | PROMPT_COMMAND | HIST[A-Z]+ | EDITOR | VISUAL | (GIT_)?PAGER | LESS\w* | BROWSER | GIT_(ASKPASS|EDITOR)
    | KRB5CCNAME | MOTD_SHOWN | (\w+_)?DESKTOP(_\w+)? | XDG_(SEAT|VTNR|ACTIVATION_TOKEN) | PYTEST_CURRENT_TEST
    | \w+_(SESSION(_ID|_KEY)?|TTY|PID|SOCK|SOCKET|PANE|WINDOW_ID)
    | _*( BRINGUP | SUDO | SSH | XDG_SESSION | DBUS | WAYLAND | WSL | MEMORY_PRESSURE | WATCHDOG | LISTEN | GIO
        | TERM | TERMINAL | LC_TERMINAL | TMUX | ZELLIJ | VSCODE | CURSOR | VTE | GNOME | KONSOLE | KITTY | WEZTERM
        | ALACRITTY | GHOSTTY | TERMINATOR | TILIX | ITERM | WT | STARSHIP | P9K | ATUIN | DIRENV | MISE_(DIFF|ORIG)
        ) _\w+""",
    re.VERBOSE,
)
# An untrusted job lacks most of the machine's variables. Without these a step would install otherwise, if it has the
# name of their tool in its script or in the path of a file that it read.
_VARIABLES_OF_TOOLS = {
    "": r"LD_.*|.*(FLAGS|PROXY)",
    r"python|\bpip|\buv\b": r"(PIP|UV|POETRY|PYTHON|SETUPTOOLS).*",
    r"\b(node|npm|yarn|pnpm)": r"(NPM|NODE|YARN).*",
    r"conda|mamba": r"(CONDA|MAMBA).*",
    r"\bapt\b": r"APT.*",
    r"\b(cargo|rust)": r"(CARGO|RUST).*",
    r"\bgo\b": r"GO.*",
    r"julia": r"JULIA.*",
    r"cmake": r"CMAKE.*",
}
_CHANGES_NO_RESULT = re.compile(r"PYTHON(UNBUFFERED|DONTWRITEBYTECODE)|RUST_BACKTRACE|.*(TIMEOUT|VERSION_CHECK|COLOR)")

_VARIABLE, _INHERITED = "the variable ", "the machine's variable "


class SnapshotConditions:
    """These are the conditions under which a step is about to run."""

    def __init__(
        self, others: Mapping[str, str], env: Mapping[str, str], inherited: Mapping[str, str], script: str
    ) -> None:
        """`others` has what is no variable, by its description. `inherited` has the machine's own variables."""
        self._others = {description: digest(text) for description, text in others.items()}
        self._env = env
        self._inherited = inherited
        self._script = script

    def as_stored(self, used: Collection[str]) -> dict[str, str]:
        """Return the digest of each, by its description. `used` has variables that count as if the script had them."""
        named = {*re.findall(r"\w+", self._script), *used} - {"_"}
        conditions = dict(self._others)
        for name, value in self._env.items():
            is_inherited = self._inherited.get(name) == value
            is_passing = is_session_variable(name) and (is_inherited or name.startswith(("GITHUB_", "RUNNER_")))
            if name in named:
                conditions[_VARIABLE + name] = digest(value)
            elif not (is_passing or name in RUN_VARIABLES):
                conditions[(_INHERITED if is_inherited else _VARIABLE) + name] = digest(value)
        return conditions

    def differences(self, stored: Mapping[str, str], *, is_trusted: bool) -> list[str]:
        """Return the descriptions of those that differ from a snapshot's."""
        now = self.as_stored([name for name in self._env if _VARIABLE + name in stored])
        differing = [
            description for description in {**now, **stored} if now.get(description) != stored.get(description)
        ]
        # An untrusted job does the same without one of the machine's variables that the step has not used.
        return [one for one in differing if is_trusted or one in now or not one.startswith(_INHERITED)]

    def variables_of_tools(self, paths: Iterable[str]) -> list[str]:
        """Return the variables that the step's tools read, given the paths of the files that it has read."""
        text = "\n".join([self._script, *paths])
        patterns = [variables for tool, variables in _VARIABLES_OF_TOOLS.items() if re.search(tool, text)]
        is_of_a_tool = re.compile("|".join(patterns), re.IGNORECASE).fullmatch
        return [name for name in self._env if is_of_a_tool(name) and not _CHANGES_NO_RESULT.fullmatch(name)]


def is_session_variable(name: str) -> bool:
    """Return whether a variable belongs to a terminal or to one start of a service."""
    return bool(_SESSION_VARIABLE.fullmatch(name))


def digest(text: str) -> str:
    """Return a digest that stands for a text in a snapshot."""
    return blake2b(encode(text), digest_size=12).hexdigest()
