"""A throw-away OpenPGP key, for a stand-in site whose users check signatures."""

import subprocess
import tempfile
from contextlib import contextmanager


@contextmanager
def throw_away_key():
    """Gives a function that runs gpg with the key, and returns what it prints."""
    with tempfile.TemporaryDirectory() as home:  # whose path is short enough for the agent's socket

        def gpg(*arguments, text=b""):
            command = "gpg", "--homedir", home, "--batch", "--armor", *arguments
            return subprocess.run(command, input=text, capture_output=True, check=True).stdout

        try:
            gpg("--passphrase", "", "--quick-generate-key", "Stand-in <testbed@example.com>", "ed25519", "sign")
            yield gpg
        finally:
            subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=True)
