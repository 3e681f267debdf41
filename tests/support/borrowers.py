"""The real `bringup borrow` in the background, on pipes or on a terminal."""

import os
import re
import subprocess
import termios
import threading
from contextlib import suppress

from project import BRINGUP, SCRATCH_FOR_UNTRUSTED, eventually


def card_config(project, name):
    """A machine's config.toml with one card, which is sick while $SCRATCH/NAME-sick exists."""
    node = project.folder / f"{name}-npu0"
    node.touch()
    health = f"echo the password is swordfish; test ! -e {project.scratch}/{name}-sick"
    card = f'[[devices]]\nid = "npu0"\nlabels = ["npu"]\nnodes = ["{node}"]\nhealth = "{health}"\n'
    return SCRATCH_FOR_UNTRUSTED + card


class Borrower:
    def __init__(self, command, terminal, **options):
        self.output = ""
        if terminal:
            self.input, inner = os.openpty()
            termios.tcsetwinsize(self.input, (30, 100))
            self.process = subprocess.Popen(
                ["setsid", "--ctty", *command], stdin=inner, stdout=inner, stderr=inner, **options
            )
            os.close(inner)
            reading = self.input
        else:
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            self.process = subprocess.Popen(command, **streams, **options)
            reading = os.dup(self.process.stdout.fileno())
            self.process.stdout.close()
        self._reader = threading.Thread(target=self._read, args=[reading], daemon=True)
        self._reader.start()

    def _read(self, descriptor):
        with suppress(OSError):
            while piece := os.read(descriptor, 2**16):
                self.output += piece.decode(errors="replace")
        os.close(descriptor)

    @property
    def id(self):
        return re.search(r"as borrowing (\d+)", self.output)[1]

    def type(self, text):
        os.write(self.input, text.encode())

    def expect(self, text):
        with suppress(AssertionError):
            eventually(lambda: text in self.output or not self._reader.is_alive())
        assert text in self.output, self.output

    def finish(self):
        code = self.process.wait(60)
        self._reader.join(60)
        assert "Traceback" not in self.output, self.output
        return code


class Borrowers:
    """A context that kills what is left of the commands that it has started."""

    def __init__(self, serving):
        self._serving = serving
        self._started = []

    def start(self, *arguments, terminal=False, token=None, cwd=None):
        project, env = self._serving.project, self._serving.env("developer")
        env = project.env | env | {"TERM": "xterm", "BRINGUP_TOKEN": token or env["BRINGUP_TOKEN"]}
        self._started.append(Borrower([*BRINGUP, "borrow", *arguments], terminal, env=env, cwd=cwd or project.root))
        return self._started[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for borrower in self._started:
            borrower.process.kill()
            borrower.process.wait()
