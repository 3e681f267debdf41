"""What suggests warm runs: the line after a cold run, and `bringup init`."""

from types import SimpleNamespace as Fake

import pytest

from bringup.cli.warm_hint import warm_hint
from bringup.warm.gains import builds_or_installs, would_gain
from bringup.warm.own_caches import own_caches
from bringup.workflow.parser import parse_workflow
from bringup.workflow.source import SourceFile

WORKFLOW = """
on: [push, pull_request, workflow_dispatch]
jobs:
  main:
    runs-on: any
    steps: [{name: Build, run: bazel build //...}, {run: ./test.sh}]
"""


@pytest.mark.parametrize(
    "script",
    [
        *("make -j2", "cd a && CC=gcc ninja -C b", "cmake --build b", "sudo -E apt-get -y install a", "npm ci"),
        *("./prepare.sh &\nconda install \\\n  llvm=${{ matrix.llvm }}", "pip install $(ls dist/*.whl) && pytest"),
    ],
)
def test_these_build_or_install(script):
    assert builds_or_installs(script)


@pytest.mark.parametrize("script", ["make test", "ninja -C b check-all", "echo make", "./makefile.py", "cmake -B b"])
def test_these_do_not(script):
    assert not builds_or_installs(script)


def test_a_step_that_also_tests_would_not_gain_from_a_snapshot():
    assert would_gain("pip install -r ${{ matrix.requirements }}", "", is_isolated=True)
    assert not would_gain("pip install pytest\npytest", "", is_isolated=True)


@pytest.mark.parametrize(
    ("build", "test", "flag", "is_shown"),
    [(40, 20, None, True), (4, 2, None, False), (10, 200, None, False), (40, 20, False, False), (40, 20, True, False)],
)
def test_a_cold_run_says_what_it_would_gain_if_that_is_much(build, test, flag, is_shown):
    workflow = parse_workflow(SourceFile("a.yml", WORKFLOW))
    ends = [
        Fake(name=name, seconds=time, outcome="success") for name, time in (("Build", build), ("Run ./test.sh", test))
    ]
    leg = Fake(steps={end.name: Fake(end=end) for end in ends}, start=Fake(isolation="none"), is_named="main".__eq__)
    request = Fake(workflow=workflow, jobs=workflow.jobs.values, warm=flag, is_warm=lambda config: bool(flag))
    hint = warm_hint([Fake(jobs={"main": leg})], [request], None)
    assert ("took 40" in hint and "--warm" in hint) if is_shown else hint is None


def test_init_suggests_warm_events_once(project):
    project.workflow(WORKFLOW).bringup("init")
    config = project.home / "config.toml"
    text = config.read_text()
    assert '[projects."lab/compiler".warm]' in text
    assert '# events = ["pull_request", "push"]  # main.yml (main)' in text
    assert '\nevents = ["pull_request", "push"]' in project.bringup("init", "--warm").stdout
    assert config.read_text() == text.replace("# events", "events")
    assert "nothing to add" in project.bringup("init", "--warm").stdout


def test_init_cannot_turn_on_warm_runs_for_workflows_that_would_not_gain(project):
    refused = project.steps("- run: ./test.sh").bringup("init", "--warm")
    assert refused.code != 0
    assert 'under [projects."lab/compiler".warm]' in refused.stderr


@pytest.mark.parametrize(
    ("text", "own"),
    [
        ("run\nsudo apt-get install -y ccache ninja-build; make", set()),
        ("run\nsudo apt-get install -y \\\n  ccache \\\n  cmake\n# no ccache yet\nmake", set()),
        ("name\nBuild without ccache\nrun\nmake", set()),
        ("run\napt-get install ccache && export PATH=/usr/lib/ccache:$PATH", {"ccache"}),
        ("run\nmake install CC='ccache gcc'", {"ccache"}),
        ("uses\nhendrikmuhs/ccache-action@v1", {"ccache"}),
        ("run\ncmake -DLLVM_CCACHE_BUILD=ON", {"ccache"}),
        ("env\nRUSTC_WRAPPER\nsccache", {"ccache", "sccache"}),
        ("run\nmake -f /home/ada/ccache-trial/Makefile && cat docs/ccache.md", set()),
        ("run\ncd third_party/sccache && cmake -S vendor/ccache\nworking-directory\nsrc/ccache", set()),
        ("run\nmake CC='/usr/bin/ccache gcc'", {"ccache"}),
        ("run\nmake CC=/usr/lib64/ccache/gcc", {"ccache"}),
        ("run\n. ci/setup-ccache.sh", {"ccache"}),
        ("run\nmkdir $CCACHE_DIR/tmp", {"ccache"}),
        ("path\n~/.ccache", {"ccache"}),
        ("uses\n./.github/actions/setup-ccache", {"ccache"}),
        ("run\nbazel build --disk_cache=x", {"bazel"}),
    ],
)
def test_a_job_has_its_own_cache_only_if_it_uses_one(text, own):
    assert own_caches(text) == own
