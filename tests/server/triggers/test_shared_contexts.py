"""A context is a success only if all that shares it is."""

import threading

import pytest
from mock_github import REPOSITORY
from project import eventually

from bringup.server.repos.bare_repo import RemoteUnreachable
from bringup.server.runs.launcher import Launcher
from bringup.server.runs.operations import User
from bringup.server.triggers import status_sender
from bringup.server.triggers.combined_statuses import combine_statuses
from bringup.server.triggers.statuses import statuses_of
from bringup.store.events import JobFinished, JobQueued
from bringup.store.records import RunInfo, RunRecord
from bringup.workflow.parser import parse_workflow
from bringup.workflow.source import SourceFile

AWAIT = 'while ! test -e "$SCRATCH/go"; do sleep 0.02; done'


def workflow(lab, jobs, on="push", file="main.yml", name="CI"):
    lines = [f"  {job}: {{runs-on: any, {fields}}}" for job, fields in jobs.items()]
    lab.project.workflow("\n".join([f"name: {name}", f"on: {on}", "jobs:", *lines]), file)
    return lab


def step(script):
    return f"steps: [run: '{script}']"


def ever_sent(lab, context):
    return {one["state"] for one in lab.github.statuses if one["context"] == context}


@pytest.mark.parametrize("other_name", ["CI", "ci", "CI 🚀"])
def test_a_workflow_that_passes_never_hides_its_namesake(lab, other_name):
    workflow(lab, {"first": step(AWAIT), "test": "needs: first, " + step('test -e "$SCRATCH/mended"')}, file="a.yml")
    workflow(lab, {"test": step("exit 0"), "lint": step("exit 0")}, file="b.yml", name=other_name)
    failing, passing = lab.register_repo().deliver("push", lab.push())
    sha, spelling = failing["sha"], other_name[:2]
    lab.wait(int(passing["id"]))
    eventually(lambda: lab.github.states(sha).get(f"{spelling} / lint (push)") == "success")
    (lab.project.scratch / "go").touch()
    lab.settle()
    for context in "CI (push)", "CI / test (push)", f"{spelling} (push)", f"{spelling} / test (push)":
        shown = lab.github.shown(sha)[context]
        assert shown["description"].startswith("a.yml: Failing") and shown["target_url"].endswith(failing["id"])
        assert "success" not in ever_sent(lab, context)

    lab.restart().server.operations.rerun(int(passing["id"]), User("pat"), only_failed=False)
    lab.settle()
    assert lab.github.states(sha)["CI (push)"] == "failure"
    (lab.project.scratch / "mended").touch()
    lab.server.operations.rerun(int(failing["id"]), User("pat"), only_failed=True)
    lab.settle()
    assert set(lab.github.states(sha).values()) == {"success"}


def test_a_success_waits_for_a_run_whose_names_are_not_known_yet(lab):
    first = step(f'test "$GITHUB_REF_NAME" = main || {{ {AWAIT}; }}')
    test = "needs: first, " + step('test "$GITHUB_REF_NAME" = main')
    workflow(lab, {"first": first, "test": test}, "workflow_call", "called.yml")
    lab.project.workflow("name: Calls\non: push\njobs: {call: {uses: ./.github/workflows/called.yml}}", "calls.yml")
    workflow(lab, {"first": first, "test": "name: '${{ github.event_name }}', " + test})
    sha = lab.register_repo().commit()
    lab.deliver("push", lab.push("refs/heads/topic", sha))
    passing = [lab.wait(int(run["id"])) for run in lab.deliver("push", lab.push(sha=sha))]
    assert [run["result"] for run in passing] == ["success"] * 2
    eventually(lambda: len(lab.server.database.query("SELECT 1 FROM followed")) == 2)
    eventually(lambda: not lab.server.database.query("SELECT 1 FROM statuses WHERE turn AND state = 'success'"))
    (lab.project.scratch / "go").touch()
    lab.settle()
    for context in "CI / push (push)", "Calls / call / test (push)":
        assert ever_sent(lab, context) - {"pending"} == {"failure"}


def test_a_success_waits_for_a_matrix_whose_legs_are_not_all_stored_yet():
    text = "name: CI\non: push\njobs: {test: {runs-on: any, strategy: {matrix: {n: [1, 2]}}, steps: [run: exit 0]}}"

    def statuses(run_id, file, leg, end=None):
        run = RunRecord(run_id, 1, 1, RunInfo("lab/compiler", file, "CI", "push", "refs/heads/main", ""), 1)
        run.apply(f"test[{leg - 1}]", JobQueued("test", f"test ({leg})", {"n": leg}, (), (), False, ""), 1)
        if end:
            run.apply(f"test[{leg - 1}]", end, 2)
        return statuses_of(run, parse_workflow(SourceFile(file, text)), {}, {}, awaits_approval=False)

    combined = combine_statuses([statuses(1, "a.yml", 1), statuses(2, "b.yml", 2, JobFinished("success", {}))])
    assert {status.context: status.state for status in combined}["CI / test (2) (push)"] == "pending"


def test_a_leg_does_not_pass_if_its_namesakes_matrix_was_left_out(lab):
    test = "needs: build, strategy: {matrix: {n: [1]}}, " + step("exit 0")
    workflow(lab, {"build": step("exit 0"), "test": test, "lint": step("exit 0")}, file="a.yml")
    workflow(lab, {"build": step('test -e "$SCRATCH/mended"'), "test": test}, file="b.yml")
    _, failing = lab.register_repo().deliver("push", lab.push())
    lab.settle()
    assert ever_sent(lab, "CI / test (1) (push)") - {"pending"} == {"error"}
    assert lab.github.states(failing["sha"])["CI / lint (push)"] == "success"
    (lab.project.scratch / "mended").touch()
    lab.server.operations.rerun(int(failing["id"]), User("pat"), jobs=["build"])
    lab.settle()
    assert set(lab.github.states(failing["sha"]).values()) == {"success"}


def test_jobs_and_legs_with_one_name_have_the_worst_state(lab):
    matrix = f"strategy: {{fail-fast: false, matrix: {{text: [{'x' * 120}], code: [1, 0]}}}}"
    jobs = {
        "cut": f"{matrix}, " + step("exit ${{ matrix.code }}"),
        "early": "name: check, " + step("exit 0"),
        "between": "needs: early, " + step("sleep 0.2"),
        "late": "name: Check, needs: between, " + step("exit 1"),
    }
    (run,) = workflow(lab, jobs).register_repo().deliver("push", lab.push())
    lab.settle()
    passing = [context for context, state in lab.github.states(run["sha"]).items() if state != "failure"]
    assert passing == ["CI / between (push)"] and len(lab.github.states(run["sha"])) == 5
    assert "success" not in ever_sent(lab, "CI / check (push)")


def test_the_run_of_another_ref_or_with_other_inputs_does_not_replace_a_failure(lab):
    on = "{push: null, workflow_dispatch: {inputs: {code: {default: '0'}}}}"
    script = 'test -e "$SCRATCH/mended" || test "$GITHUB_REF_NAME-${{ inputs.code || 0 }}" = topic-0'
    sha = workflow(lab, {"test": step(script)}, on).register_repo().commit()
    for ref in "refs/heads/main", "refs/heads/topic":
        lab.deliver("push", lab.push(ref, sha))
        lab.settle()
    for code in "10":
        lab.wait(lab.server.operations.dispatch(lab.repo, "main", "topic", {"code": code}, User("pat")))
    lab.settle()
    assert [run["result"] for run in lab.runs()] == ["failure", "success"] * 2
    assert set(lab.github.states(sha).values()) == {"failure"}
    assert lab.github.shown(sha)["CI (push)"]["description"].startswith("main: Failing")
    (lab.project.scratch / "mended").touch()
    lab.server.operations.dispatch(lab.repo, "main", "topic", {"code": "1"}, User("pat"))
    lab.settle()
    assert lab.github.states(sha)["CI (workflow_dispatch)"] == "success"


def test_a_later_run_of_a_pull_request_replaces_a_failure_unless_it_skips_the_job(lab):
    def states_after(action, number=1, **fields):
        lab.deliver("pull_request", {"action": action, "pull_request": lab.pull(head, number, **fields)})
        eventually(lambda: len(lab.runs()) == len(delivered) + (action != "closed"))
        delivered[:] = lab.runs()
        lab.settle()
        return [lab.github.states(head)[f"CI{job} (pull_request)"] for job in ("", " / test")]

    test = "if: github.event.action != 'labeled', " + step("test ${{ github.event.pull_request.title }} = Good")
    workflow(lab, {"test": test, "greet": step("exit 0")}, "{pull_request: {types: [opened, labeled, edited]}}")
    head, delivered = lab.register_repo().commit(), []
    assert states_after("opened", title="Bad") == states_after("labeled") == ["failure"] * 2
    assert states_after("edited", title="Good") == states_after("labeled") == ["success"] * 2
    assert states_after("edited", title="Bad") == states_after("opened", 2, title="Good") == ["failure"] * 2
    states_after("closed", state="closed")
    assert states_after("edited", 2, title="Good") == ["success"] * 2


def test_a_matrix_that_was_left_out_follows_its_legs_after_a_rerun(lab):
    matrix = "needs: build, strategy: {matrix: {n: [1, 2]}}, " + step("exit 0")
    workflow(lab, {"build": step('test -e "$SCRATCH/mended"'), "test": matrix})
    (run,) = lab.register_repo().deliver("push", lab.push())
    lab.settle()
    assert lab.github.states(run["sha"])["CI / test (push)"] == "error"
    (lab.project.scratch / "mended").touch()
    lab.server.operations.rerun(int(run["id"]), User("pat"), only_failed=True)
    lab.settle()
    assert list(lab.github.states(run["sha"]).values()) == ["success"] * 5
    (lab.project.scratch / "mended").unlink()
    lab.server.operations.rerun(int(run["id"]), User("pat"), only_failed=False)
    lab.settle()
    assert sorted(lab.github.states(run["sha"]).values()) == ["error"] * 3 + ["failure"] * 2


@pytest.mark.parametrize("second", ["tag", "label", "ignored label"])
def test_a_success_waits_for_a_received_event_of_its_commit(lab, monkeypatch, second):
    def start_second_late(launcher, repo, trigger):
        if trigger.event == event and len(lab.runs()) == 1 and not is_released.is_set():
            raise RemoteUnreachable("it is down")
        return start(launcher, repo, trigger)

    start, is_released = Launcher.start, threading.Event()
    monkeypatch.setattr(Launcher, "start", start_second_late)
    monkeypatch.setattr(status_sender, "_PENDING_JOB_SECONDS", 0)
    workflow(lab, {"test": step(AWAIT)}, "{push: {branches: main}, pull_request: {types: opened}}", "a.yml")
    workflow(lab, {"test": step("exit 1")}, "{push: {tags: v1}, pull_request: {types: labeled}}", "b.yml")
    lab.workflow("{workflow_run: {workflows: [other]}}", "after")  # its deliveries show that a run's end was seen
    sha, event = lab.register_repo().commit(), "push" if second == "tag" else "pull_request"
    if second == "tag":
        lab.deliver("push", lab.push(sha=sha))
        lab.send("push", lab.push("refs/tags/v1", sha))
    else:
        pull_event(lab, "opened", sha)
        action = "labeled" if second == "label" else "unlabeled"
        lab.send("pull_request", {"action": action, "pull_request": lab.pull(sha)})
    (lab.project.scratch / "go").touch()
    eventually(lambda: lab.server.database.query("SELECT 1 FROM deliveries WHERE key LIKE 'run-%-completed'"))
    eventually(lambda: not lab.health()["statuses_waiting"])
    if second == "tag":
        lab.restart()
    is_released.set()
    lab.settle()
    for context in f"CI ({event})", f"CI / test ({event})":
        assert ever_sent(lab, context) - {"pending"} == {"success" if second == "ignored label" else "failure"}


def test_a_target_workflow_that_cannot_run_fails_its_name(lab):
    workflow(lab, {"test": step("exit 0")}, "pull_request_target", "a.yml")
    lab.project.workflow("name: CI\non: pull_request_target\njobs: {test: {uses: ./.github/workflows/no.yml}}", "b.yml")
    pull_event(lab, "opened", head := lab.register_repo().commit())
    lab.settle()
    assert ever_sent(lab, "CI (pull_request_target)") - {"pending"} == {"failure"}
    assert "no.yml" in lab.runs()[1]["reason"] and lab.runs()[1]["head_sha"] == head


def pull_event(lab, action, head, number=1, **fields):
    count = len(lab.runs())
    lab.deliver("pull_request", {"action": action, "pull_request": lab.pull(head, number, **fields)})
    eventually(lambda: len(lab.runs()) > count)
    return int(lab.runs()[-1]["id"])


def test_a_rerun_of_an_older_run_does_not_replace_a_failure(lab):
    test = step("test ${{ github.event.pull_request.title }} = Good")
    head = workflow(lab, {"test": test}, "{pull_request: {types: edited}}").register_repo().commit()
    older, _ = (lab.wait(pull_event(lab, "edited", head, title=title)) for title in ("Good", "Bad"))
    lab.server.operations.rerun(int(older["id"]), User("pat"), only_failed=True)
    lab.settle()
    assert list(lab.github.states(head).values()) == ["failure"] * 2


def test_a_rerun_that_skips_a_job_does_not_replace_a_failure_through_its_first_attempt(lab):
    jobs = {
        "setup": step('test ! -e "$SCRATCH/broken"'),
        "test": "needs: setup, if: needs.setup.outputs.all || github.event.action == 'opened', " + step("exit 1"),
    }
    head = workflow(lab, jobs, "{pull_request: {types: [opened, labeled]}}").register_repo().commit()
    lab.wait(pull_event(lab, "opened", head))
    (lab.project.scratch / "broken").touch()
    lab.wait(labeled := pull_event(lab, "labeled", head))
    (lab.project.scratch / "broken").unlink()
    lab.server.operations.rerun(labeled, User("pat"), only_failed=True)
    lab.settle()
    assert lab.show(labeled)["result"] == "success"
    assert [lab.github.states(head)[f"CI{job} (pull_request)"] for job in ("", " / test")] == ["failure"] * 2


@pytest.mark.parametrize(("base", "is_open"), [("main", True), ("stable", True), ("main", False)])
def test_a_forks_unapproved_copy_of_an_open_pull_request_does_not_count(lab, base, is_open):
    workflow(lab, {"test": step("exit 0")}, "pull_request").register_repo()
    lab.push("refs/heads/stable", tip := lab.git("rev-parse", "HEAD"))
    lab.wait(pull_event(lab, "opened", head := lab.commit()))
    if not is_open:
        lab.deliver("pull_request", {"action": "closed", "pull_request": lab.pull(head, state="closed")})
    to_base = {"ref": base, "sha": tip, "repo": REPOSITORY}
    copy = pull_event(lab, "opened", head, 2, fork="stranger/compiler", base=to_base)
    lab.server.operations.review(copy, User("pat"), approved=False)
    lab.settle()
    assert list(lab.github.states(head).values()) == ["success" if base == "main" and is_open else "error"] * 2
