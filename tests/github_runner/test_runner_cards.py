"""How jobs of GitHub's runner share cards with each other and with people, and how they end."""

import signal
import subprocess

import pytest
from project import BRINGUP, eventually
from sandboxes import needs_sandbox, processes_with

pytestmark = [pytest.mark.github_runner, needs_sandbox]

# It fails if its card has another holder, if it sees another card, or if it finds what another job has left.
_USE_CARD = """
    mkdir $SCRATCH/held-$BRINGUP_DEVICES
    seen=$(cd $SCRATCH/..; for card in card*; do if cat $card 2>/dev/null; then echo $card; fi; done)
    test "$seen" = card${BRINGUP_DEVICES#npu}
    test -z "$(ls -A)" -a ! -e /tmp/left-by-a-job -a ! -e /dev/shm/left-by-a-job
    test -z "$(grep -ls left-by-a-jo[b] /proc/*/cmdline)"
    touch left /tmp/left-by-a-job /dev/shm/left-by-a-job
    (RUNNER_TRACKING_ID= exec -a left-by-a-job sleep 600) >/dev/null 2>&1 &
    touch $SCRATCH/used-$BRINGUP_DEVICES
    until [ -e $SCRATCH/used-npu0 -a -e $SCRATCH/used-npu1 ]; do sleep 0.05; done
    rmdir $SCRATCH/held-$BRINGUP_DEVICES
"""
_BREAK_NPU0 = """
    touch $SCRATCH/last-$BRINGUP_DEVICES
    until [ -e $SCRATCH/last-npu0 -a -e $SCRATCH/last-npu1 ]; do sleep 0.05; done
    if [ $BRINGUP_DEVICES = npu0 ]; then touch $SCRATCH/sick-npu0; exit 1; fi
"""


def queue(github, script):
    return github.queue({"runs-on": ["self-hosted", "linux", "npu"], "steps": [{"name": "Use", "run": script}]})


def states(runner):
    return [device["state"] for device in runner.json("devices")]


def test_jobs_over_two_cards_of_which_one_goes_sick(runner, github_service, project, stress):
    runner.configure(cards=2)
    runner.start()
    for job in [queue(github_service, _USE_CARD) for _ in range(12 if stress else 0)]:
        assert runner.finish(job)["result"] == "success", job.log

    both = [queue(github_service, _USE_CARD + _BREAK_NPU0) for _ in range(2)]
    records = [runner.finish(job)["jobs"][0] for job in both]
    ends = {record["devices"][0]["id"]: (record["result"], record.get("fault")) for record in records}
    assert ends == {"npu0": ("failure", "device"), "npu1": ("success", None)}, [job.log for job in both]
    assert states(runner)[0] == "quarantined"
    for job in [queue(github_service, _USE_CARD) for _ in range(5 if stress else 0)]:
        [record] = runner.finish(job)["jobs"]
        assert (job.conclusion, record["result"], record["devices"][0]["id"]) == ("success", "success", "npu1")

    cancelled = queue(github_service, _USE_CARD + "echo $BRINGUP_DEVICES > $SCRATCH/started; exec sleep 600")
    assert project.await_file("started") == "npu1"
    (project.scratch / "sick-npu1").touch()
    github_service.cancel(cancelled)
    assert (runner.finish(cancelled)["result"], cancelled.conclusion) == ("cancelled", "cancelled")

    runner.await_output("npu1 is quarantined")
    runner.wait_until(lambda: not github_service.runners)
    assert not processes_with("left-by-a-job")
    runner.stop()


def test_an_idle_runner_gives_way_and_a_job_that_comes_just_then_waits(runner, github_service, project):
    github = github_service
    runner.configure(cards=1)
    runner.start().wait_until(github.idle_runners)
    assert states(runner) == ["free"]

    jobs = []

    def hand_over_a_job(method, path):
        if method == "DELETE" and "/actions/runners/" in path and not jobs:
            jobs.append(queue(github, "echo > $SCRATCH/started; until [ -e $SCRATCH/go ]; do sleep 0.05; done"))
            eventually(lambda: jobs[0].runner)

    github.obstacle = hand_over_a_job
    command = [*BRINGUP, "with", "npu", "--", "cat"]
    with subprocess.Popen(command, env=project.env, stdin=subprocess.PIPE):
        runner.wait_until(lambda: jobs and runner.json("devices")[0]["waiters"])
        assert not (project.scratch / "started").exists()
    project.await_file("started")

    runner.process.send_signal(signal.SIGTERM)
    runner.await_output("Stopping once the running jobs have ended")
    (project.scratch / "go").touch()
    assert runner.process.wait(120) == 0
    assert jobs[0].conclusion == "success" and "Waiting for 1 device labelled npu, behind bringup with" in jobs[0].log
    assert runner.json("show", "1")["result"] == "success" and not github.runners


def test_a_job_passes_over_a_sick_card_and_a_killed_bringup_leaves_nothing(
    runner, github_service, project, mock_engine
):
    github = github_service
    title = f"sleeper-{project.folder.name}"
    runner.configure(cards=3, shared=[mock_engine.server_address])
    runner.start().wait_until(github.idle_runners)
    (project.scratch / "sick-npu0").touch()  # after the runner's check, so that the job finds it
    job = queue(github, f"echo $BRINGUP_DEVICES > $SCRATCH/started; exec -a {title} sleep 600")
    assert project.await_file("started") == "npu1"
    runner.wait_until(lambda: github.idle_runners() and processes_with(title))
    mock_engine.may_remove.clear()
    runner.process.kill()
    runner.process.wait()
    eventually(lambda: "DELETE /containers/left-over" in mock_engine.calls)
    assert states(runner)[1] != "free"  # a container may be using it
    mock_engine.may_remove.set()
    eventually(lambda: states(runner) == ["quarantined", "free", "free"])
    assert not processes_with(title)
    eventually(lambda: not github.idle_runners())
    assert runner.json("show", "1")["result"] == "cancelled"

    github.time_out(job.runner)
    [left] = github.runners
    github.all_runners.append(others := type(left)("box-0123abcd", ["npu"], left.scope, 1))
    assert project.bringup("devices", "quarantine", "--machine").code == 0  # so that it starts no runner
    github.obstacle = lambda method, path: (404, "Not Found", {}) if method == "GET" else None
    runner.start().await_output(f"Removed the runner {left.name}")
    runner.stop()
    assert github.runners == [others]
    assert not [*project.home.glob("work/*"), *project.home.glob("github-runner/*/*/*")]
