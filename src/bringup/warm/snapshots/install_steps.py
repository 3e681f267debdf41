"""Tell the steps that only install from all others.

This reads a small part of the shell's language. A script with anything else in it may do more, and does not qualify.
"""

from __future__ import annotations

import os
import re
import shlex

_SETUP_ACTION = re.compile(r"[^/]+/setup-[\w.-]+|seanmiddleditch/gha-setup-ninja|jwlawson/actions-setup-cmake")
_SHELLS = re.compile(r"(\S*/)?(ba)?sh( -[-\w]+| pipefail)*( \{0\})?")

# Substitutions whose results depend on the machine and on files alone.
_KNOWN_SUBSTITUTION = re.compile(
    r"""\$\( ( nproc | pwd | uname\ -[mrs] | lsb_release\ -[a-z]+ | dpkg\ --print-architecture | conda\ info\ --base
             | (cat|which|command\ -v)\ (?!/(proc|sys|dev)/)[\w./+-]+ ) \)""",
    re.VERBOSE,
)
_ANY_SUBSTITUTION = re.compile(r"\$\([^()]*\)|\$\{\{[^{}]*\}\}")
_PIECE = re.compile(
    r"""(?P<blank> [ \t]+ | \\\n | \#[^\n]* )
      | (?P<end> \n | ; | && | \|[|&]? | (?<![\w$<>=(])\( | \) )
      | (?P<redirection> [12]?>&[12] | [12&]?>>? | <(?!<) )
      | (?P<word> (?: [^\s;&|<>()`'"\\] | \\. | \\\n | '[^']*' | "(?: [^"\\`] | \\[\s\S] )*" )+ )""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_DIFFERS_EACH_TIME = re.compile(r"\$[($!\[]|\$\{?(!|S?RANDOM|SECONDS|EPOCH|BASHPID|PPID)")
_KERNEL_FILE = re.compile(r"""(^|['"=])/(proc/|sys/|dev/(?!null|stdin|stdout|stderr))""")  # no snapshot holds these
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=.*", re.DOTALL)

# Each pattern is of a whole command, without its options.
_INSTALLS = re.compile(
    r"""( (apt|apt-get|aptitude) \ (install|build-dep|upgrade|dist-upgrade|full-upgrade|satisfy)
        | (dnf|yum|microdnf|zypper) \ (install|groupinstall|builddep)
        | apk \ add
        | (pip[\d.]*|pipx|gem|cargo|go|brew|poetry|pdm|pipenv|pixi|bundle|conan|vcpkg) \ install
        | (python[\d.]* \ )? (venv|virtualenv)
        | uv \ (sync|venv|pip \ (install|sync)|(python|tool) \ install)
        | (conda|mamba|micromamba) \ (install|create|env \ (create|update))
        | npm \ (ci|install|i) | (pnpm|yarn) \ install
        | rustup \ (toolchain \ install|(component|target) \ add)
        ) (\ .*)? | yarn""",
    re.VERBOSE,
)
_GOES_WITH_INSTALLING = re.compile(
    r"""( (apt|apt-get|aptitude|apk|dnf|yum|zypper) \ (update|clean|autoremove|remove|purge|makecache|refresh|list)
        | add-apt-repository | apt-add-repository | apt-cache | apt-key | apt-mark | dpkg | dpkg-query
        | debconf-set-selections | update-alternatives | ldconfig
        | (pip[\d.]*|uv \ pip) \ (uninstall|list|freeze|show|check|cache|config) | (npm|poetry) \ config
        | (conda|mamba|micromamba) \ (activate|clean|config|list|info)
        | rustup \ default | corepack \ enable
        | cd | pushd | popd | pwd | export | unset | set | hash | deactivate | for | exit | true | false | :
        | test | \[\[? | which | type | echo | printf | yes | cat | tee | grep | sed | head | tail | sort | ls
        | mkdir | rm | ln | cp | mv | chmod | chown | touch
        ) (\ .*)?
      | (curl|wget) (\ \S+)* \ https?://\S+(gpg|\.key|\.asc|\.pub|\.deb|\.list) (\ .*)?  # an apt source, no other call
      | (source|\.) \ \S*/(bin/activate|etc/profile\.d/conda\.sh|\.cargo/env)""",
    re.VERBOSE,
)
_OPTIONS_WITH_A_VALUE = {"-o", "-t", "--prefix", "--python", "--directory", "--project"}
_KEYWORDS = {"if", "then", "elif", "else", "fi", "do", "done", "!", "{", "}"}
_WRAPPERS = {"sudo", "-E", "-H", "-n", "--preserve-env", "env", "time", "xargs", "-r"}  # with their usual options


def is_setup_action(name: str) -> bool:
    """Return whether an action, such as actions/setup-python, installs a tool."""
    return bool(_SETUP_ACTION.fullmatch(name.lower()))


def only_installs(script: str, shell: str) -> bool:
    """Return whether a script installs something and does nothing else. `shell` is "" for the default one."""
    if shell and not _SHELLS.fullmatch(shell):
        return False
    commands = _split_commands(_KNOWN_SUBSTITUTION.sub("VALUE", script))
    kinds = {_kind_of(command) for command in commands or ()}
    return "install" in kinds and "other" not in kinds


def has_install_command(script: str) -> bool:
    """Return whether a script installs something, whatever else it does."""
    lines = _ANY_SUBSTITUTION.sub("VALUE", script).replace("\\\n", " ").splitlines()
    return any(_kind_of(command) == "install" for line in lines for command in _split_commands(line) or ())


def other_program(script: str) -> str | None:
    """Return the first program of a script that has nothing to do with installing, if the script is understood."""
    for command in _split_commands(_KNOWN_SUBSTITUTION.sub("VALUE", script)) or ():
        if _kind_of(command) == "other":
            return _without_prefixes(command)[0]
    return None


def _split_commands(script: str) -> list[list[str]] | None:
    """Return the words of each command without its redirections, or None if the script is not understood."""
    commands: list[list[str]] = [[]]
    position, is_redirected = 0, False
    while position < len(script):
        if not (piece := _PIECE.match(script, position)):
            return None
        position = piece.end()
        if piece.lastgroup == "end":
            commands.append([])
        elif piece.lastgroup == "redirection":
            is_redirected = ">&" not in piece[0]
        elif piece.lastgroup == "word":
            word = _ESCAPE.sub(lambda escape: "" if escape[1] == "\n" else escape[0], piece[0])
            if _DIFFERS_EACH_TIME.search(word) or _KERNEL_FILE.search(word):
                return None
            if not is_redirected:
                commands[-1] += shlex.split(word)
            is_redirected = False
    return commands


def _without_prefixes(words: list[str]) -> list[str]:
    """Return a command from its program on, without the assignments, keywords and wrappers before that."""
    while words and (_ASSIGNMENT.fullmatch(words[0]) or words[0] in _KEYWORDS | _WRAPPERS):
        words = words[1:]
    return words


def _kind_of(words: list[str]) -> str:
    """Return "install", "harmless" or "other"."""
    words = _without_prefixes(words)
    if not words:
        return "harmless"
    folder, program = os.path.split(words[0])
    is_relative = folder and not folder.startswith(("/", "~", "$HOME", "${HOME}"))
    if is_relative and os.path.basename(folder) not in ("bin", "sbin"):  # the project's own script
        return "other"
    arguments = words[1:]
    if re.fullmatch(r"python[\d.]*", program) and arguments[:1] == ["-m"] and arguments[1:]:
        program, *arguments = arguments[1:]
    if arguments in (["--version"], ["-V"]) or (program, *arguments[:1]) == ("command", "-v"):
        return "harmless"
    if program == "gpg" and "--dearmor" in arguments:
        return "harmless"
    if program == "ensurepip" or (program == "dpkg" and arguments[:1] in (["-i"], ["--install"])):
        return "install"
    plain = [
        word
        for before, word in zip(["", *arguments], arguments, strict=False)
        if not word.startswith("-") and before not in _OPTIONS_WITH_A_VALUE
    ]
    command = " ".join([program, *plain]).replace("\n", " ")
    if _INSTALLS.fullmatch(command):
        return "install"
    return "harmless" if _GOES_WITH_INSTALLING.fullmatch(command) else "other"
