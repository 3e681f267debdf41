"""A disabled workflow starts no run, and turns no commit green."""

import time

import pytest
from project import eventually

from bringup.github_api.request import ApiError
from bringup.server.runs.launcher import WorkflowDisabled
from bringup.server.runs.operations import User
from bringup.server.triggers import status_sender
from bringup.store.disabled_workflows import DisabledWorkflow, DisabledWorkflows

PATH = ".github/workflows/main.yml"
EVENTS = "{push: null, workflow_dispatch: null, workflow_call: null, schedule: [{cron: '0 0 29 2 *'}]}"


def test_what_a_disabled_workflow_does(lab, monkeypatch):
    monkeypatch.setattr(status_sender, "_PENDING_JOB_SECONDS", 0)
    lab.workflow(EVENTS).project.workflow(f"name: calls\non: push\njobs: {{call: {{uses: ./{PATH}}}}}", "calls.yml")
    lab.project.workflow("name: main\non: push\njobs: {build: {runs-on: any, steps: [run: exit 0]}}", "namesake.yml")
    first = lab.register_repo().server.operations.dispatch(lab.repo, "main", "", {}, User("pat"))
    DisabledWorkflows(lab.server.database, lab.repo.id).disable(PATH, DisabledWorkflow("ada", time.time(), "no cards"))
    assert lab.wait(first)["result"] == "success"
    eventually(lambda: lab.repo_context().schedules.due_times())
    lab.restart(attached=False).server.database.query("UPDATE schedules SET due = 1e9")
    lab.restart()
    eventually(lambda: min(lab.repo_context().schedules.due_times().values()) > time.time())

    calls, namesake = lab.deliver("push", lab.push())
    lab.settle()
    sha, passed = calls["sha"], dict.fromkeys(["calls (push)", "calls / call / build (push)"], "success")
    assert lab.github.states(sha) == passed | {"main (push)": "pending", "main / build (push)": "pending"}
    shown = lab.github.shown(sha)["main (push)"]
    assert shown["description"] == "main.yml: Not run: the workflow was disabled"
    assert shown["target_url"] == "https://ci.example.com/repos/compiler"
    assert lab.send("status", {"target_url": shown["target_url"]}) == "ignored"
    assert lab.wait(int(namesake["id"]))["result"] == "success"
    with pytest.raises(WorkflowDisabled, match=r"ada has disabled the workflow main\.yml: no cards"):
        lab.server.operations.dispatch(lab.repo, "main", "", {}, User("pat"))
    with pytest.raises(WorkflowDisabled):
        lab.server.operations.rerun(first, User("pat"))
    control = lab.server.resource_provider._run_control(lab.repo.id)
    with pytest.raises(ApiError, match="Cannot trigger a 'workflow_dispatch' on a disabled workflow"):
        control.dispatch_workflow(PATH, "main", {})

    DisabledWorkflows(lab.server.database, lab.repo.id).enable(PATH)
    assert (len(lab.runs()), lab.health()["errors"]) == (3, [])
    assert len(lab.deliver("push", lab.push("refs/heads/topic", sha))) == 3
    lab.settle()
    assert set(lab.github.states(sha).values()) == {"success"}


def test_a_missed_run_is_reported_although_its_event_starts_no_other(lab):
    lab.workflow("[pull_request, pull_request_target]").workflow("push", "other").register_repo()
    DisabledWorkflows(lab.server.database, lab.repo.id).disable(PATH, DisabledWorkflow("ada", time.time(), ""))
    head = lab.commit()
    lab.deliver("push", lab.push("refs/heads/topic", head))
    assert lab.deliver("pull_request", {"action": "opened", "pull_request": lab.pull(head)}) == []
    lab.settle()
    assert lab.health()["errors"] == []
    missed = dict.fromkeys(["main (pull_request)", "main (pull_request_target)"], "pending")
    assert lab.github.states(head) == {"other (push)": "success", "other / build (push)": "success", **missed}
