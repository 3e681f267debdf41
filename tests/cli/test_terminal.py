"""The live view, as a terminal emulator shows it."""

import contextlib
import os
import pty
import select
import subprocess
import termios

import pyte
from project import BRINGUP, eventually


class Terminal:
    def __init__(self, project, rows=24):
        self._screen = pyte.Screen(100, rows)
        self._stream = pyte.ByteStream(self._screen)
        self._own_end, their_end = pty.openpty()
        termios.tcsetwinsize(their_end, (rows, 100))
        env = {name: value for name, value in project.env.items() if name not in ("COLUMNS", "LINES")} | {
            "TERM": "xterm"
        }
        ends = dict.fromkeys(["stdin", "stdout", "stderr"], their_end)
        self.process = subprocess.Popen(
            [*BRINGUP, "run", "--jobs=2", "--isolation=none"], cwd=project.root, env=env, **ends
        )
        project.started.append(self.process)
        os.close(their_end)

    def text(self):
        with contextlib.suppress(OSError):
            while select.select([self._own_end], [], [], 0)[0] and (data := os.read(self._own_end, 65536)):
                self._stream.feed(data)
        return "\n".join(" ".join(line.split()) for line in self._screen.display)

    def shows(self, *texts):
        eventually(lambda: all(text in self.text() for text in texts))


def test_the_tree_shows_the_latest_line_and_ends_with_the_failure(project):
    project.steps("""
        - {name: Configure, run: 'true'}
        - name: Build
          run: |
            echo '[bold]1/2 a.o'; until [ -e $SCRATCH/go ]; do sleep 0.02; done
            echo '::error file=b.c,line=7::no main'; exit 1
    """)
    terminal = Terminal(project)
    terminal.shows("✓ Configure", "Build", "[bold]1/2 a.o")
    (project.scratch / "go").touch()
    terminal.shows("✗ Build", "error: b.c:7: no main", "── main: Build", "Run 1 failed", "bringup logs 1 --job main")
    assert terminal.process.wait() == 1
    assert "✓ Configure" not in terminal.text()


def test_a_large_matrix_is_folded_to_fit(project):
    project.jobs(f"main: {{runs-on: any, strategy: {{matrix: {{n: {list(range(40))}}}}}, steps: [run: sleep 600]}}")
    terminal = Terminal(project, rows=12)
    terminal.shows("main (0)", "main (1)", "38 queued")
    terminal.process.terminate()
    terminal.shows("40 cancelled")
    assert terminal.process.wait() == 130
