"""What raises an alert. The checks are called here, where a real server repeats them each second."""

import os
import time
from types import SimpleNamespace

from project import eventually

from bringup.agent.protocol import PROTOCOL
from bringup.devices.quarantine import MACHINE, Quarantine
from bringup.server.alerts import machines
from bringup.server.alerts.checks import check_measured_runs, check_runs
from bringup.server.alerts.machines import MachineAlerts
from bringup.server.fleet.host import AgentCallbacks, AgentHost, AgentSession
from bringup.server.runs.operations import User
from bringup.store.alert_checks import LAST_RUN_BEFORE_ALERTS
from bringup.store.environments import EnvironmentRules
from bringup.store.vault import SecretScope
from bringup.worker.capacity import Capacity

MASK = "\N{ASTERISK OPERATOR}" * 3
# The job does what the file `script` of its commit says.
WORKFLOW = """
on: {push: , workflow_dispatch: , schedule: [cron: '0 0 31 2 *']}
jobs:
  build:
    runs-on: any
    steps:
      - run: git -C "$SCRATCH/../the project" show $GITHUB_SHA:script | bash
"""


def new_alerts(lab):
    """The alerts since the last call, which a new server would not raise again."""
    check_runs(lab.server)
    check_measured_runs(lab.server)
    alerts = lab.server.alerts.store.unlogged()
    lab.server.alerts.log_new()
    return alerts


def titles(lab):
    return [alert.title for alert in new_alerts(lab)]


def push(lab, script, **fields):
    lab.project.workflow(WORKFLOW).write({"script": script})
    return lab.push(**fields)[0]


def end(lab, run):
    lab.wait(run)
    return titles(lab)


def test_a_workflow_turns_red_and_green_only_by_its_latest_run_of_the_default_branch(lab):
    red, green = ["compiler: main.yml is failing on main"], ["compiler: main.yml is passing again on main"]
    server, admin = lab.start().server, User("admin", True)
    server.vault.put(SecretScope(lab.repo.id), "secret", "KEY", "hunter2hunter2")
    for elsewhere in {"origin": "upload"}, {"ref": "refs/heads/topic"}, {"is_late": True}, {"pull": 4}:
        assert end(lab, push(lab, "exit 1", **elsewhere)) == []

    slow = push(lab, "until test -e $SCRATCH/go; do sleep 0.02; done")
    lab.wait(broken := push(lab, "test -e $SCRATCH/fixed", title="Use hunter2hunter2 <!here>"))
    lab.close()
    server = lab.start().server
    [alert] = new_alerts(lab)
    assert ([alert.title], alert.path) == (red, f"/runs/{broken}?attempt=1")
    assert "Failed jobs: build" in alert.body
    assert "hunter2" not in alert.body and "<!here>" not in alert.body
    (lab.project.scratch / "go").touch()
    assert end(lab, slow) == []

    server.operations.cancel(cancelled := push(lab, "sleep 60"), admin)
    assert end(lab, cancelled) == []
    (lab.project.scratch / "fixed").touch()
    server.operations.rerun(broken, admin, only_failed=False)
    assert end(lab, broken) == green

    assert end(lab, push(lab, "exit 1", event="schedule")) == ["compiler: main.yml is failing on its schedule"]
    assert end(lab, push(lab, "exit 0")) == []
    assert end(lab, push(lab, "exit 1")) == red
    assert end(lab, push(lab, "exit 1")) == []


def test_a_change_of_a_metric_is_reported_once_with_its_commit_and_not_from_the_past(lab):
    lab.start()

    def measure(*values):
        for value in values:
            old = 50 if len(commits) < 5 else 90
            lab.wait(push(lab, f"echo ::metric name=matmul,unit=ms::{value}; echo ::metric name=old,unit=ms::{old}"))
            commits.append(lab.project.git("rev-parse", "HEAD"))

    commits = []
    measure(100, 100, 100, 100, 100, 100)
    lab.server.alerts.store.set_state(LAST_RUN_BEFORE_ALERTS, "6")
    measure(150, 150, 150, 150)
    [alert] = new_alerts(lab)
    assert alert.title == f"compiler: performance change at commit {commits[6][:12]}: matmul got worse"
    assert "from 100 ms to 150 ms (+50.0%)" in alert.body
    assert alert.path == "/performance/metric?name=matmul&repo=compiler"
    measure(150)
    assert titles(lab) == []


def test_each_approval_is_reported_once(lab):
    lab.start().server.environments.put(lab.repo.id, EnvironmentRules("staging", reviewers=["ada"]))
    job = "{runs-on: any, environment: staging, steps: [run: exit 0]}"
    run = lab.dispatch("deploy.yml", f"one: {job}\ntwo: {job}")
    eventually(lambda: len(lab.server.approvals.held()) == 2)
    lab.project.workflow(WORKFLOW, "other.yml")
    push(lab, "exit 0", origin="fork", pull=7)
    deployment, fork = new_alerts(lab)
    assert deployment.title == f"compiler: run {run} waits for an approval to deploy to staging"
    assert (fork.title, "2 runs" in fork.body) == ("compiler: pull request 7 waits for an approval", True)
    lab.close()
    lab.start()
    eventually(lab.server.approvals.held)
    assert titles(lab) == []


def set_free_disk(monkeypatch, percent):
    disk = os.statvfs_result((4096, 4096, 10**4, percent * 100, percent * 100, 0, 0, 0, 0, 255))
    monkeypatch.setattr(os, "statvfs", lambda _: disk)


def test_the_servers_own_machine_is_watched_whoever_quarantines_it(lab, monkeypatch):
    lab.project.configure('[[devices]]\nid = "npu0"\nkind = "npu"\n')
    set_free_disk(monkeypatch, 50)
    server = lab.start().server
    server.vault.put(SecretScope(lab.repo.id), "secret", "KEY", "hunter2hunter2")
    check, quarantine, name = MachineAlerts(server), Quarantine(server.home), server.local_host.name

    def changes():
        server.local_host.refresh_capacity()
        check.check()
        return [f"{alert.title}. {alert.body}" for alert in new_alerts(lab)]

    quarantine.add("npu0", "hunter2hunter2 is its login")
    quarantine.add(MACHINE, "the hook 'curl -u me:password x' failed in run 3")
    assert changes() == [
        f"{name} is quarantined. It takes no jobs: the hook failed in run 3.",
        f"npu0 on {name} is quarantined. It takes no jobs: {MASK} is its login.",
    ]
    quarantine.remove("npu0")
    quarantine.remove(MACHINE)
    assert [change.partition(". ")[0] for change in changes()] == [f"{name} is restored", f"npu0 on {name} is restored"]

    quarantine.add("npu0", "for a moment")
    server.local_host.refresh_capacity()
    quarantine.remove("npu0")
    assert [change.partition(". ")[0] for change in changes()] == [
        f"npu0 on {name} is {state}" for state in ("quarantined", "restored")
    ]

    def with_free(percent):
        set_free_disk(monkeypatch, percent)
        return changes()

    disk = f"the disk of {server.home.path}"
    nearly_full = [f"{name} is nearly full. It takes jobs, but make room soon: {disk} has less than 10% free."]
    assert (with_free(9), with_free(8), server.local_host.capacity.out_of_service) == (nearly_full, [], None)
    assert with_free(11) == [f"{name} has room again. Its disk is no longer nearly full."]
    assert [change.partition(" This changes")[0] for change in with_free(3)] == [
        f"{name} is out of service. It takes no jobs: {disk} is nearly full."
    ]
    assert with_free(50)[0].startswith(f"{name} is restored. It is in service again.")


def test_a_silent_agent_is_lost_after_a_minute_and_a_stopped_one_after_ten(lab, monkeypatch):
    server = lab.start().server
    check, callbacks = MachineAlerts(server), AgentCallbacks(*[lambda *_: None] * 4)
    for name, digest in ("silent", "digest"), ("stopped", ""):
        server.dispatcher.join(AgentHost(name, Capacity([], 1), AgentSession(1, "", digest, "", PROTOCOL), callbacks))
    now = time.time()

    def after(seconds):
        monkeypatch.setattr(machines, "time", SimpleNamespace(time=lambda: now + seconds))
        check.check()
        return [title for title in titles(lab) if title.startswith(("silent ", "stopped "))]

    assert [after(seconds) for seconds in (0, 1, 61, 62, 601)] == [[], [], ["silent is lost"], [], ["stopped is lost"]]
    server.dispatcher.hosts["silent"].is_connected = True
    assert after(602) == ["silent is back"]
