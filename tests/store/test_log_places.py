"""Where the log of a failed step opens, on the real output of tools."""

from pathlib import Path

import pytest

from bringup.config.home import Home
from bringup.store.events import JobQueued, Output, StepFinished, Style
from bringup.store.log_file import LogFile
from bringup.store.log_places import _first_error, line_of_test
from bringup.store.logs import LogWriter
from bringup.store.records import JobRecord

SAMPLES = Path(__file__).parents[1] / "reports/samples"
EXIT = b"Process completed with exit code 1."
PASSING = {
    "googletest": b"[ RUN      ] A.B\nk.mlir:1:1: error: expected\n[       OK ] A.B (0 ms)\n",
    "pytest": b"test_a.py \nValueError: expected\n.\n===== 1 passed in 0.07s =====\n",
    "pytest -vs": b"test_a.py::test_a \nValueError: expected\nPASSED\n",
    "lit": b"PASS: T :: a.ll (1 of 1)\na.ll:1:1: error: expected\nTesting Time: 0.31s\n",
    "unittest": b"ValueError: expected\n.\nRan 1 test in 0.001s\n\nOK\n",
}


def opened_at(tmp_path, output, test=""):
    home = Home(str(tmp_path))
    writer = LogWriter(home, 1, "log")
    writer.write(Output(1, Style.TEXT, output), 1)
    writer.write(Output(1, Style.ERROR, EXIT + b"\n"), 1)
    writer.close()
    file = LogFile(home, 1, "log")
    job = JobRecord("a", JobQueued("a", "a", None, (), (), may_fail=False), 0, "log", 0)
    job.apply(StepFinished(1, "Test", "failure", "failure", 1), 1)
    return next(file.lines(line_of_test(file, job, 1, test) if test else _first_error(file, 1, 0))).data


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ("lit-a-expected-errors", b"FAIL: TILE :: c-bad.ll"),
        ("lit-terminal", b"FAIL: My Suite"),
        ("pytest-s-expected-errors", b"E       assert (1 + 1) == 3"),
        ("ctest-verbose-expected-errors", b"error: real"),
        ("rust-nocapture", b"thread 'b_bad'"),
        ("ninja-link", b"multiple definition of `a'"),
        ("unittest-v", b"ERROR: test_error"),
        ("bazel", b"FAIL: //:bad"),
        ("julia-1.10", b"Test Failed at"),
    ],
)
def test_it_opens_at_what_failed(tmp_path, sample, expected):
    assert expected in opened_at(tmp_path, (SAMPLES / f"{sample}.log").read_bytes())


@pytest.mark.parametrize(
    ("sample", "test", "expected"),
    [
        ("pytest", "t/test_k.py::TestM::test_m", b"_ TestM.test_m _"),
        ("pytest-odd-names-xdist", "t/test_a.py::test_same", b"FAILED t/test_a.py::test_same"),
        ("lit", "My Suite :: xp.mlir", b"XPASS: My Suite :: xp.mlir"),
        ("googletest", "Small/P.Even/1", b"[  FAILED  ] Small/P.Even/1"),
        ("googletest-crash", "Last.Crash", b"Last.Crash"),
        ("ctest-output-on-failure", "segv", b"Test #3: segv"),
        ("julia-1.10", "Kernels / throws", b"throws: Error During Test"),
        ("unittest", "test_k.Kernels.test_sizes", b"FAIL: test_sizes"),
        ("unittest", "test_k.Kernels.test_size", b"ERROR: test_error"),  # which it does not name
    ],
)
def test_it_opens_at_the_test_that_is_asked_for(tmp_path, sample, test, expected):
    assert expected in opened_at(tmp_path, (SAMPLES / f"{sample}.log").read_bytes(), test)


@pytest.mark.parametrize("runner", PASSING)
@pytest.mark.parametrize(("after", "expected"), [(b"a.c:1:1: error: real\n", b"a.c:1:1: error: real"), (b"", EXIT)])
def test_it_passes_over_the_errors_of_tests_that_passed(tmp_path, runner, after, expected):
    assert opened_at(tmp_path, PASSING[runner] + after) == expected


@pytest.mark.parametrize("runner", PASSING)
def test_tests_that_pass_after_a_failed_build_do_not_hide_its_error(tmp_path, runner):
    build = b"a.c:1:1: error: real\nmake: *** [Makefile:2: a.o] Error 1\n"
    assert opened_at(tmp_path, build + PASSING[runner]) == b"a.c:1:1: error: real"
