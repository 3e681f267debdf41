"""The hosts from which this machine's pip and apt install. Jobs reach these as the machine does."""

import functools
import re
import subprocess
import sys

PIP_DEFAULTS = "from pip._internal.models.index import PyPI; print(PyPI.url, f'https://{PyPI.file_storage_domain}')"


@functools.cache
def package_hosts():
    commands = (
        [sys.executable, "-c", PIP_DEFAULTS],
        [sys.executable, "-m", "pip", "config", "list"],
        ["sh", "-c", "apt-get update --print-uris"],
    )
    told = "".join(subprocess.run(command, capture_output=True, text=True).stdout for command in commands)
    return sorted(set(re.findall(r"https?://(?:[^/@\s]*@)?([\w.-]+)", told)))
