import signal
import sys

import pytest
from project import eventually, is_running

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere only process groups are followed")

DAEMON = """
    - run: setsid env -i sh -c "cd /; echo \\$\\$ > $SCRATCH/pid; exec sleep 600" > /dev/null 2>&1 &
    - run: until [ -s $SCRATCH/pid ]; do sleep 0.02; done; kill -0 $(cat $SCRATCH/pid)
"""


@linux_only
def test_a_daemon_lives_through_its_job_and_no_longer(project):
    assert project.steps(DAEMON).run().code == 0
    eventually(lambda: not is_running(project.await_file("pid")))


@linux_only
def test_the_end_of_one_job_leaves_the_daemons_of_another(project):
    done = project.jobs("""
        long:
          runs-on: any
          steps:
            - run: setsid sleep 600 > /dev/null 2>&1 & echo $! > $SCRATCH/pid
            - run: until [ -e $SCRATCH/ended ]; do sleep 0.02; done; kill -0 $(cat $SCRATCH/pid)
        short: {runs-on: any, steps: [run: 'until [ -s $SCRATCH/pid ]; do sleep 0.02; done']}
        after: {needs: short, runs-on: any, steps: [run: touch $SCRATCH/ended]}
    """).run()
    assert done.code == 0


@linux_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_bringup(project, number):
    process = project.steps(DAEMON + "    - run: echo $$ > $SCRATCH/step; sleep 600").start()
    pids = project.await_file("pid"), project.await_file("step")
    process.send_signal(number)
    project.finish(process)
    eventually(lambda: not any(map(is_running, pids)))
    assert project.bringup("runs", "--json").json[0]["result"] == "cancelled"
    assert project.steps("- run: 'true'").run().code == 0
    assert not list((project.home / "work").iterdir())


def test_a_leg_gets_the_same_empty_workspace_each_time(project):
    project.steps("- run: say $PWD [$(ls -A)]; mkdir -p locked/in; chmod 0 locked")
    first, second = project.run().said, project.run().said
    assert first == second
    assert first[0].endswith("/compiler/compiler []")


def test_what_started_bringup_does_not_leak_in(project):
    done = project.steps("- run: say [$GITHUB_TOKEN$INPUT_X$GIT_DIR] $https_proxy $SSL_CERT_FILE").run(
        GITHUB_TOKEN="t", INPUT_X="x", GIT_DIR="/nowhere", https_proxy="http://proxy.invalid", SSL_CERT_FILE="/ca.pem"
    )
    assert done.said == ["[] http://proxy.invalid /ca.pem"]
