"""What a job of GitHub's runner gets, and what is recorded of it."""

import re
import shutil

import pytest
from github_service import TOKEN, app_credentials
from hosted_runner import HostedRunner
from images import LABEL
from sandboxes import needs_sandbox

from bringup.system.memory import memory_group

pytestmark = [pytest.mark.github_runner, needs_sandbox]

_BUILD = """
    mkdir -p ~/kept; echo "found: $(ls ~/kept | xargs)."; touch ~/kept/$WHO
    echo "tools: $(ls $RUNNER_TOOL_CACHE | xargs)."
    for tool in $RUNNER_TOOL_CACHE/{,changed-}$WHO/1/x64; do mkdir -p $tool; touch $tool.complete; done
    sleep 0.05; touch $tool/later
    echo "int one() { return 1; }" > one.c; echo "int $WHO() { return 2; }" > two.c; make -s one.o two.o
    echo "engine: $(for at in /var/run/docker.sock $ENGINE; do curl -s --unix-socket $at e/ || true; done)."
"""
_LEAK = """
    echo "{$MODE} '${{ secrets.KEY }}' $(cat README.md)" | tee key
    echo answer=42 >> "$GITHUB_OUTPUT"; exit 1
"""
_JUNIT = '<testsuite name="kernels"><testcase name="add"/><testcase name="mul"><failure/></testcase></testsuite>'


def job_of(who, *steps, **env):
    return {"runs-on": "npu", "env": {"WHO": who, **env}, "steps": [{"name": "Build", "run": _BUILD}, *steps]}


def test_trust_decides_what_is_shared_and_secrets_what_is_kept(runner, github_service, project, mock_engine):
    github = github_service
    project.env["HOME"] = str(home := project.folder / "user")
    home.mkdir()
    (key := project.folder / "app.pem").write_text(app_credentials()["APP_KEY"])
    before_job = f'before_job = "echo $GITHUB_REPOSITORY $BRINGUP_DEVICES >> {project.scratch}/hook"'
    project.env |= {"ENGINE": mock_engine.server_address, "VENDOR_LICENSE": "2100@licenses"}
    runner.configure(cards=1, sandbox='persist = ["~/kept"]', machine=before_job, shared=[mock_engine.server_address])
    flags = "--app-id", app_credentials()["APP_ID"], "--app-key-file", str(key), "--group", "Accelerators"
    runner.start(*flags, url=github.organization_url)
    github.git.add_action("lab/two", {"action.yml": _TWO_STEPS})
    search = f"""
        {{ env; cat /proc/*/environ /proc/*/cmdline {key} {project.home}/* || true; }} > seen 2>&1
        echo "credentials: $(grep -ac -e '{TOKEN[:-1]}[{TOKEN[-1]}]' -e 'PRIVATE KEY' -e JITCONFIG seen)"
    """
    for_another_machine = github.queue({"runs-on": "no-such-label", "steps": [{"run": "exit 1"}]})
    trusted = github.queue(
        job_of(
            "trusted",
            {"uses": "lab/two@v1", "name": "Composite"},
            {"name": "Search", "run": search},
            {"name": "Never", "if": "false", "run": "true"},
            {"name": "Allowed", "run": "exit 3", "continue-on-error": True},
            {"name": "Measure", "run": 'echo "::metric name=latency,unit=ms,better=lower::12"'},
        ),
        matrix={"mode": "debug"},
    )
    run = runner.finish(trusted)
    assert (trusted.conclusion, run["result"], trusted.runner.group_id) == ("success", "success", 2), trusted.log
    assert "credentials: 0" in trusted.log and "This is run 1 on box, with npu0." in trusted.log
    assert trusted.log.count("left-over") == 2 and re.search("Jobs lack these .* VENDOR_LICENSE", runner.output)
    assert (run["repository"], run["event"], run["sha"]) == ("lab/compiler", "push", trusted.run.sha)
    [job] = run["jobs"]
    assert (job["name"], job["matrix"], job["devices"][0]["id"]) == ("test (debug)", {"mode": "debug"}, "npu0")
    assert [(step["name"], step["outcome"], step["conclusion"]) for step in job["steps"][1:]] == [
        *((name, "success", "success") for name in ("Build", "Composite", "Search")),
        ("Never", "skipped", "skipped"),
        ("Allowed", "failure", "success"),
        ("Measure", "success", "success"),
    ]
    log = project.bringup("logs", "1").stdout
    in_order = "This is run 1", "▶ Build", "found: .", "▶ Composite", "the second", "▶ Search", "credentials: 0"
    assert sorted(in_order, key=log.index) == list(in_order), log
    assert "latency" in project.bringup("perf").stdout
    assert project.await_file("hook") == "lab/compiler npu0"

    # A workflow's `env` must not reach the hook, from which the job's event is learnt.
    tests = {"name": "Test", "run": f"echo '{_JUNIT}' > junit.xml; exit 1"}
    fork = github.queue(job_of("fork", tests, GITHUB_EVENT_NAME="push", BASH_ENV="$(touch early)"), fork=True)
    run = runner.finish(fork)
    assert (fork.conclusion, run["result"], run["event"]) == ("failure", "failure", "pull_request")
    assert "found: trusted." in fork.log and "Later jobs get nothing" in fork.log
    assert "\nengine: .\n" in fork.log and "cannot use the container engine" in fork.log
    assert "mul" in project.bringup("show", "2").stdout
    inside = project.bringup("shell", "2", "--", "sh", "-c", "echo $WHO $BRINGUP_DEVICES; ls junit.xml ~/kept")
    assert inside.stdout.split() == ["fork", "npu0", "junit.xml", f"{home}/kept:", "fork", "trusted"], inside
    assert not list(project.home.glob("kept/*/@sandbox/runner"))
    assert "GitHub's runner ran" in project.bringup("rerun", "2").stderr

    definition = job_of(
        "fork", {"uses": "actions/checkout@v4"}, {"id": "leak", "run": _LEAK}, MODE="${{ matrix.mode }}"
    )
    definition["outputs"] = {"answer": "${{ steps.leak.outputs.answer }}"}
    with_secret = github.queue(definition, matrix={"mode": "fast"}, secrets={"KEY": "hunter2-hunter2"})
    assert runner.finish(with_secret)["result"] == "failure"
    assert "\n{fast} '***' A compiler.\n" in with_secret.log and with_secret.outputs == {"answer": "42"}
    assert "found: trusted." in with_secret.log and "tools: trusted." in with_secret.log
    log = project.bringup("logs", "3").stdout
    assert "not kept: it had the secret KEY" in log and "hunter2" not in log
    assert project.bringup("shell", "3", "--", "true").code == 2
    if shutil.which("ccache"):  # one.c is the trusted job's, and the fork has not stored two.c
        assert "1 of 2 compilations were hits" in project.bringup("logs", "2").stdout
        assert "1 of 2 compilations were hits" in log

    runner.stop()
    assert not github.runners and list(github.tokens) == [TOKEN] and for_another_machine.status == "queued"


def test_a_job_is_held_to_the_memory_that_it_reserves(runner, github_service, stress):
    if not stress:
        pytest.skip("needs --stress")
    with memory_group(2**28) as group:
        if not group:
            pytest.skip("needs a control group")
    runner.configure("[labels.small]\nmemory_gib = 0.4")
    runner.start()
    job = github_service.queue({"runs-on": "small", "steps": [{"run": "head -c 1G /dev/zero | tail -n 1"}]})
    [record] = runner.finish(job)["jobs"]
    assert (record["result"], record["fault"]) == ("failure", "memory") and "reserve 0.4 GiB" in record["reason"]
    runner.stop()


_TWO_STEPS = """
runs:
  using: composite
  steps: [{run: echo the first, shell: bash}, {run: echo the second, shell: bash}]
"""


def test_a_job_on_an_image_has_sudo_and_its_card(on_image, added_image, github_service, runner_prefix, stress):
    if added_image[0] != "nobody" and not stress:
        pytest.skip("needs --stress")
    runner = HostedRunner(on_image, github_service, runner_prefix)
    runner.configure(cards=2)
    script = f"""
        test -e /etc/only-in-the-image; sudo touch /etc/written
        echo "$(id -un) $(sudo id -u) $BRINGUP_DEVICES" $(cd {on_image.folder}; ls -d card*)
        echo ::add-mask::something-from-a-vault; exit 1
    """
    try:
        runner.start("--label", LABEL, "--jobs", "1")
        job = github_service.queue({"runs-on": [LABEL, "npu"], "steps": [{"name": "Log in", "run": script}]})
        assert runner.finish(job)["result"] == "failure"
        assert "\nrunner 0 npu0 card0\n" in job.log, job.log
        assert "not kept: its step 'Log in' masked a value" in on_image.bringup("logs", "1").stdout
        runner.stop()
    finally:
        runner.close()
