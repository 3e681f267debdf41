"""Say which tests were skipped and how to get what they need, with one sentence for each need."""

import re
from collections import Counter
from textwrap import shorten

PACKAGES = "which 'sudo .ci/packages' installs"
PROGRAMS = "which '.ci/programs' installs if micromamba is on the PATH"
# A pattern of the reason, and what such a test needs. The first that matches counts.
NEEDS = [
    (r"--stress", "the flag --stress"),
    (r"podman|container engine", f"podman, {PACKAGES}"),
    (r"chromium", f"Chromium, {PACKAGES}"),
    (r"git-lfs", f"git-lfs, {PACKAGES}"),
    (r"ninja|C compiler|libbenchmark", f"build tools, {PACKAGES}"),
    (r"GitHub's runner", "GitHub's runner, which docs/runner-comparison.md says how to get"),
    (r"gitea", f"Gitea, {PROGRAMS}"),
    (r"temporal", f"Temporal, {PROGRAMS}"),
    (r"SeaweedFS", f"SeaweedFS, {PROGRAMS}"),
    (r"\bgh\b", f"gh, {PROGRAMS}"),
    (r"docker-registry", f"docker-registry, {PACKAGES}"),
    (r"\bnode\b|toolkit", "Node.js and npm"),
    (r"(needs|takes|only) root", "to run as root"),
    (r"no sandbox", "the sandbox, and 'bringup doctor' says why there is none"),
]
MAX_REASON_LENGTH = 80


def skip_summary(reasons):
    """Return the lines of the summary, the most common need first."""
    needs, others = Counter(), Counter()
    for reason in reasons:
        known = [need for pattern, need in NEEDS if re.search(pattern, reason, re.IGNORECASE)]
        if known:
            needs[known[0]] += 1
        else:
            others[shorten(reason, MAX_REASON_LENGTH, placeholder="...")] += 1
    lines = []
    for need, count in needs.most_common():
        subject = "1 skipped test needs" if count == 1 else f"{count} skipped tests need"
        lines.append(f"{subject} {need}.")
    for reason, count in others.most_common():
        subject = "1 test was" if count == 1 else f"{count} tests were"
        lines.append(f'{subject} skipped with the reason "{reason}".')
    return lines
