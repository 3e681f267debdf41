"""The reports behind the link bazel-testlogs, which a script lays out here as Bazel 5.4 does."""

import errno
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from sandboxes import needs_sandbox

from bringup.job.logs.step_log import StepLog
from bringup.job.results.detect import ResultCollector
from bringup.job.shortages import ShortageRetry
from bringup.secrets.masking import Masker
from bringup.system.stop_token import StopToken

SAMPLES = Path(__file__).parent.parent / "reports/samples"
CASES = """<testsuite name="K">
  <testcase classname="K" name="Ok"/><testcase classname="K" name="Bad"><failure>wrong tile</failure></testcase>
</testsuite>"""
BAZEL = """
    logs=$SCRATCH/output-base/testlogs
    report() { mkdir -p $logs/$1; sed "s|expected 4|$1 &|" $2 > $logs/$1/test.xml; }
    report lib/bad generated; report lib/sharded/shard_2_of_2 generated; report lib/cases cases
    touch -d yesterday $logs/lib/cases/test.xml
    report lib/stale generated; touch -d yesterday $logs/lib/stale/test.xml
    report lib/unprinted generated
    ln -s $logs bazel-testlogs
    cat printed; false
"""


@pytest.mark.parametrize("isolation", ["none", pytest.param("sandbox", marks=needs_sandbox)])
def test_targets_get_their_output_and_their_cases(project, isolation):
    files = {
        "repo/bazel": BAZEL,
        "repo/printed": (SAMPLES / "bazel-testlogs.log").read_text(),
        "repo/generated": (SAMPLES / "bazel-generated.xml").read_text(),
        "repo/cases": CASES,
    }
    project.steps("- uses: actions/checkout@v4\n- run: cd repo; bash bazel").commit(files)
    tests = project.run("--isolation", isolation).json["jobs"][0]["tests"]
    assert {failure["name"]: failure["output"].splitlines()[:2] for failure in tests["failures"]} == {
        "//lib:bad": ["lib/bad expected 4, got 5", "exited with error code 1"],
        "//lib:sharded": ["lib/sharded/shard_2_of_2 expected 4, got 5", "exited with error code 1"],
        "//lib:unprinted": ["lib/unprinted expected 4, got 5", "exited with error code 1"],
        "K.Bad": ["In //lib:cases:", "wrong tile"],
        "//lib:retry": [],
    }
    assert (tests["passed"], tests["failed"]) == (3, 4)


def test_the_reports_are_read_once_a_shortage_has_passed(tmp_path, monkeypatch):
    collector = ResultCollector(StepLog(0, Masker([]), lambda _: None, debugging=False), ShortageRetry(), StopToken())
    machine = SimpleNamespace(reach=lambda path: path, folders=SimpleNamespace(workspace=str(tmp_path)))
    (tmp_path / "logs/lib/cases").mkdir(parents=True)
    (tmp_path / "logs/lib/cases/test.xml").write_text(CASES)
    (tmp_path / "bazel-testlogs").symlink_to("logs")
    read = Mock(side_effect=[OSError(errno.EMFILE, "Too many open files"), None])
    monkeypatch.setattr(collector.buffer(), "read_file", read)
    collector.read_bazel_testlogs(machine)
    assert [call.args[0] for call in read.call_args_list] == ["bazel-testlogs/lib/cases/test.xml"] * 2
