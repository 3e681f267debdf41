import os
import subprocess
import sys

TESTS = """
import pytest

REASONS = ["no FPGA", "gitea is not on the PATH", "needs podman and busybox", "needs podman"]
REASONS += ["needs --stress", "it takes --stress", "--stress runs 96 jobs at once", "only root can mount"]

@pytest.mark.parametrize("reason", REASONS)
def test_skipped(reason):
    pytest.skip(reason)

def test_failing():
    assert False
"""


def test_the_lines_above_the_closing_one_say_what_was_skipped(tmp_path):
    (tmp_path / "test_some.py").write_text(TESTS)
    tests = os.path.dirname(__file__)
    env = os.environ | {"PYTHONPATH": f"{tests}:{tests}/support"}
    command = [sys.executable, "-m", "pytest", "--quiet", "-p", "conftest"]
    *lines, closing = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout.splitlines()
    assert lines[-5:] == [
        "3 skipped tests need the flag --stress.",
        "2 skipped tests need podman, which 'sudo .ci/packages' installs.",
        "1 skipped test needs Gitea, which '.ci/programs' installs if micromamba is on the PATH.",
        "1 skipped test needs to run as root.",
        '1 test was skipped with the reason "no FPGA".',
    ]
    assert closing.startswith("1 failed, 8 skipped")
