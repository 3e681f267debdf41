"""Hooks, limits and devices, as jobs meet them."""

import subprocess

import pytest
from project import BRINGUP, Outcome
from sandboxes import as_root, needs_sandbox

from bringup.system.memory import memory_group

CARDS = """
    [[devices]]
    id = "{0}"
    kind = "npu"
    labels = ["npu"]
    health = 'test ! -e "$SCRATCH/sick-{0}"'
    reset = "true"
"""


def test_hooks_run_on_the_host_around_the_job_and_are_logged(project):
    project.configure("""
        [machine]
        before_job = 'say before $GITHUB_JOB; echo PAGES=2 >> $GITHUB_ENV'
        after_job = 'say after [$SET]'
    """)
    project.write({"started.sh": "say script"}, project.scratch)
    project.steps("- run: say job $PAGES; echo SET=1 >> $GITHUB_ENV; exit 1")
    done = project.run(ACTIONS_RUNNER_HOOK_JOB_STARTED=f"{project.scratch}/started.sh")
    assert done.said == ["before main", "script", "job 2", "after []"]
    assert done.json["jobs"][0]["steps"][-1]["name"] == "Complete runner"


@pytest.mark.parametrize(("hook", "said"), [("before_job", []), ("after_job", ["job"])])
def test_a_failed_hook_takes_the_machine_out_of_service(project, hook, said):
    project.configure(f"[machine]\n{hook} = 'test -e $SCRATCH/mounted'")
    done = project.steps("- run: say job").run()
    assert (done.code, done.said, done.json["jobs"][0]["fault"]) == (1, said, "machine")
    (project.scratch / "mounted").touch()
    assert "out of service: the hook" in project.run().json["jobs"][0]["reason"]
    assert project.bringup("devices", "restore", "--machine").code == 0
    assert project.run().code == 0


def test_limits_reach_jobs_and_health_checks(project):
    health = 'health = "test $(ulimit -n) = 321"'
    project.configure(
        f'[machine.limits]\nnofile = 321\nmemlock = "32K"\n[[devices]]\nid = "a"\nlabels = ["npu"]\n{health}'
    )
    assert project.jobs("main: {runs-on: npu, steps: [run: say $(ulimit -n) $(ulimit -l)]}").run().said == ["321 32"]


def test_a_kill_for_lack_of_memory_is_reported_as_that(project):
    with memory_group(2**26) as group:
        if not group:
            pytest.skip("this user can make no control group")
    project.configure("[labels.small]\nmemory_gib = 0.05")
    done = project.jobs("main: {runs-on: small, steps: [run: head -c 300000000 /dev/zero | tail > /dev/null]}").run()
    assert done.json["jobs"][0]["fault"] == "memory"
    assert "for lack of memory; its labels reserve 0.05 GiB" in done.text


def test_four_cards_run_four_jobs_whatever_the_cores(project):
    project.configure("".join(CARDS.format(card) for card in "abcd"))
    project.jobs("""
        main:
          runs-on: [self-hosted, npu]
          strategy: {matrix: {n: [1, 2, 3, 4]}}
          steps: [run: 'touch $SCRATCH/$BRINGUP_DEVICES; until [ $(ls $SCRATCH | wc -l) = 4 ]; do sleep 0.02; done']
    """)
    done = project.bringup("run", "--json", "--isolation=none")
    assert sorted(job["devices"][0]["id"] for job in done.json["jobs"]) == list("abcd")


def test_a_job_that_its_device_failed_is_tried_on_another(project):
    project.configure(CARDS.format("a") + CARDS.format("b"))
    project.jobs("""
        main:
          runs-on: npu
          steps:
            - run: say $BRINGUP_DEVICES; touch f
            - {uses: actions/upload-artifact@v4, with: {path: f}}
            - run: ls $SCRATCH/sick-* || { touch $SCRATCH/sick-$BRINGUP_DEVICES; exit 1; }
    """)
    done = project.run()
    assert (done.code, sorted(done.said)) == (0, ["a", "b"])
    assert [step["conclusion"] for step in done.json["jobs"][0]["steps"]] == ["success"] * 3
    states = {device["id"]: device["state"] for device in project.bringup("devices", "--json").json}
    assert [states[card] for card in done.said] == ["quarantined", "free"]
    assert not list((project.home / "kept").iterdir())


@needs_sandbox
@as_root
def test_a_kill_for_lack_of_memory_elsewhere_does_not_hide_a_devices_fault(project):
    project.configure(CARDS.format("a") + CARDS.format("b"))
    project.jobs("""
        main:
          runs-on: npu
          steps:
            - run: cd $SCRATCH; ls sick-* || { touch sick-$BRINGUP_DEVICES; echo oom_kill 1 > vmstat; false; }
    """)
    staging = 'touch "$SCRATCH/vmstat"; mount --bind "$SCRATCH/vmstat" /proc/vmstat; exec "$@"'
    command = ["unshare", "--mount", "sh", "-ec", staging, "sh", *BRINGUP, "run", "--isolation=none"]
    done = Outcome(subprocess.run(command, cwd=project.root, env=project.env, capture_output=True))
    assert (done.code, "for lack of memory" in done.text) == (0, True), done


def test_a_failure_of_the_code_is_not_tried_again_and_its_shell_leases_the_device(project):
    project.configure(CARDS.format("a"))
    done = project.jobs("main: {runs-on: npu, steps: [run: say once; exit 1]}").run()
    assert (done.said, done.json["jobs"][0]["fault"]) == (["once"], None)
    inside = project.bringup("shell", "--", "sh", "-c", f"echo $BRINGUP_DEVICES; {' '.join(BRINGUP)} devices")
    assert inside.stdout.startswith("a\n")
    assert "leased" in inside.stdout


def test_with_no_other_device_the_failure_names_the_device(project):
    project.configure(CARDS.format("a"))
    job = project.jobs("main: {runs-on: npu, steps: [run: touch $SCRATCH/sick-a; exit 1]}").run().json["jobs"][0]
    assert (job["result"], job["fault"]) == ("failure", "device")
