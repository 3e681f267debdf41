"""Tell from a step's script whether a warm run would save some of its time."""

from __future__ import annotations

import re

from bringup.warm.own_caches import own_caches
from bringup.warm.programs import on_host
from bringup.warm.snapshots.install_steps import has_install_command, only_installs

_COMMAND = r"(?m)(?:^|[;&|(])\s*(?:sudo\s+(?:-\w+\s+)*|time\s+|\w+=\S*\s+)*"
_NOT_ONLY_TESTS = r"(?![^\n;&|]*\b(test|check|clean|lint|docs?|html)\b)"
_BUILDS_C = re.compile(rf"{_COMMAND}(make|ninja|cmake --build|meson compile)(\s|$){_NOT_ONLY_TESTS}")
_BUILDS_RUST = re.compile(rf"{_COMMAND}cargo (build|install)\b")
_BUILDS_WITH_BAZEL = re.compile(rf"{_COMMAND}bazel(isk)? build\b")


def builds_or_installs(script: str) -> bool:
    """Return whether a script does what warm runs are for."""
    builds = any(pattern.search(script) for pattern in (_BUILDS_C, _BUILDS_RUST, _BUILDS_WITH_BAZEL))
    return builds or has_install_command(script)


def would_gain(script: str, job_text: str, *, is_isolated: bool) -> bool:
    """Return whether a warm run on this machine would make a script quicker."""
    own = own_caches(job_text)
    return bool(
        (is_isolated and only_installs(script, ""))
        or (_BUILDS_WITH_BAZEL.search(script) and "bazel" not in own)
        or (_BUILDS_C.search(script) and "ccache" not in own and on_host("ccache"))
        or (_BUILDS_RUST.search(script) and "sccache" not in own and on_host("sccache"))
    )
