"""A server's job starts runs and reads logs through its API."""

import io
import json
import re
import shutil
import zipfile

import httpx
import pytest
from fleets import fleet  # noqa: F401
from mock_github import TOKEN
from project import SCRATCH_FOR_UNTRUSTED

from bringup.server.runs import run_control
from bringup.server.runs.operations import User
from bringup.store.vault import SecretScope

HOLD = 'echo "$GITHUB_API_URL ${{ github.token }}" > "$SCRATCH/api"; until test -e "$SCRATCH/go"; do sleep 0.05; done'
INPUTS = """{workflow_dispatch: {inputs: {
    chip: {type: choice, options: [a, b], required: true}, fast: {type: boolean},
    note: {required: true, default: x}}}}"""
DEPLOY = "actions/workflows/deploy.yml/dispatches"


def api_of_held_job(lab):
    url, token = lab.project.await_file("api").split()
    headers = {"Authorization": f"token {token}"}
    return httpx.Client(base_url=f"{url}/repos/lab/compiler/", headers=headers, timeout=60, trust_env=False)


@pytest.fixture
def lab(lab):
    lab.project.configure(SCRATCH_FOR_UNTRUSTED)
    yield lab
    (lab.project.scratch / "go").touch()


def test_a_workflow_dispatch_starts_a_run_or_gets_githubs_error(lab):
    lab.workflow("push", step=HOLD).workflow(INPUTS, "deploy", "say ${{ github.actor }} ${{ toJSON(inputs.fast) }}")
    lab.register_repo().deliver("push", lab.push())
    pushed = lab.push("refs/tags/v1")["after"]  # which the server has not been told of
    with api_of_held_job(lab) as api:
        for body, message in [
            ({}, '"ref" wasn\'t supplied.'),
            ({"ref": "nope"}, "No ref found for: nope"),
            ({"ref": pushed}, f"No ref found for: {pushed}"),
            ({"ref": "main"}, "Required input 'chip' not provided"),
            ({"ref": "main", "inputs": []}, "is not an object."),
            ({"ref": "main", "inputs": {"chip": ["a"]}}, "Invalid value for input 'chip'"),
            ({"ref": "main", "inputs": {"chip": "a", "die": "1"}}, 'Unexpected inputs provided: ["die"]'),
            ({"ref": "main", "inputs": {"chip": "c"}}, "'c' for input 'chip' not in the list of allowed values"),
            ({"ref": "main", "inputs": {"chip": "a", "note": "x" * 70_000}}, "65,535 characters."),
        ]:
            response = api.post(DEPLOY, json=body)
            assert response.status_code == 422 and response.json()["message"].endswith(message)
        assert api.post(DEPLOY, content="{").status_code == 400
        assert api.post("actions/workflows/none.yml/dispatches", json={"ref": "main"}).status_code == 404
        refused = api.post("actions/workflows/main.yml/dispatches", json={"ref": "main"}).json()
        assert refused["message"] == "Workflow does not have 'workflow_dispatch' trigger" and len(lab.runs()) == 1

        number = api.get("actions/workflows/deploy.yml").json()["id"]
        body = {"ref": "v1", "inputs": {"chip": "b", "fast": True}}
        assert api.post(f"actions/workflows/{number}/dispatches", json=body).status_code == 204
        assert api.post(DEPLOY, json=body | {"return_run_details": True}).json()["workflow_run_id"] == 3
    assert (lab.wait(2)["ref"], lab.show(2)["sha"]) == ("refs/tags/v1", pushed)
    assert "said: github-actions[bot] true" in lab.log(2)
    assert not [path for _, path, _ in lab.github.calls if "dispatches" in path]


def test_a_repository_dispatch_starts_the_workflows_of_its_type(lab):
    lab.workflow("push", step=HOLD).workflow("{repository_dispatch: {types: [other]}}", "other")
    lab.workflow("{repository_dispatch: {types: [built]}}", "after", "say ${{ github.event.client_payload.chip }}")
    lab.register_repo().deliver("push", lab.push())
    with api_of_held_job(lab) as api:
        for body in (
            {},
            {"event_type": "x" * 101},
            {"event_type": "built", "client_payload": dict.fromkeys("abcdefghijk")},
        ):
            assert api.post("dispatches", json=body).status_code == 422
        body = {"event_type": "built", "client_payload": {"chip": "npu"}}
        assert api.post("dispatches", json=body).status_code == 204 and lab.github.events == []
        for token, status in ("ghp_wrong", 401), (TOKEN, 204):
            assert api.post("dispatches", json=body, headers={"Authorization": f"token {token}"}).status_code == status
    assert [run["name"] for run in lab.runs()] == ["main", "after", "after"] and lab.github.events == ["built"]
    lab.wait(2)
    assert "said: npu" in lab.log(2)


def test_logs_are_served_and_a_run_is_run_again(lab):
    lab.workflow("push", "broken", "printf 'one\\ntwo\\n::error::no %s\\n' ${{ secrets.KEY }}; exit 1")
    lab.workflow("push", step=HOLD).register_repo()
    lab.server.vault.put(SecretScope(lab.repo.id), "secret", "KEY", "a-secret-value")
    lab.deliver("push", lab.push())
    lab.wait(1)
    with api_of_held_job(lab) as api:
        (job,) = api.get("actions/runs/1/jobs").json()["jobs"]
        text = api.get(f"actions/jobs/{job['id']}/logs").text
        stamp = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{7}Z "
        assert re.search(rf"(?m)^{stamp}one\n{stamp}two\n{stamp}##\[error\]no \*\*\*$", text)
        with zipfile.ZipFile(io.BytesIO(api.get("actions/runs/1/attempts/1/logs").content)) as archive:
            whole, step = archive.namelist()
            assert (whole, archive.read(whole).decode()) == ("0_build.txt", text)
            assert step.startswith(f"build/{job['steps'][0]['number']}_") and b"Z two\n" in archive.read(step)

        assert api.post("actions/runs/2/rerun").json()["message"] == "This workflow is already running"
        assert api.post("actions/runs/1/rerun-failed-jobs").status_code == 201
        assert api.get("actions/runs/1").json()["run_attempt"] == 2
        lab.wait(1)
        assert "from the current attempt" in api.post(f"actions/jobs/{job['id']}/rerun").json()["message"]
        (job,) = api.get("actions/runs/1/jobs").json()["jobs"]
        assert api.post(f"actions/jobs/{job['id']}/rerun").status_code == 201
        assert api.get("actions/runs/1").json()["run_attempt"] == 3


def test_a_fork_starts_nothing_and_one_that_waits_can_be_cancelled(lab):
    lab.workflow("[push, pull_request]", step=HOLD, head="permissions: write-all").workflow(
        "workflow_dispatch", "deploy"
    )
    lab.register_repo()
    for number in 1, 2:
        pull = lab.pull(lab.commit(), number, fork="sam/compiler")
        lab.deliver("pull_request", {"action": "opened", "pull_request": pull})
    lab.server.operations.review(1, User("admin"), approved=True)
    with api_of_held_job(lab) as api:
        for route in DEPLOY, "dispatches", "actions/runs/1/rerun", "actions/runs/2/cancel":
            assert api.post(route, json={"ref": "main", "event_type": "x"}).status_code == 403
        assert (
            api.post("dispatches", json={"event_type": "x"}, headers={"Authorization": f"token {TOKEN}"}).status_code
            == 403
        )
    (lab.project.scratch / "api").unlink()
    lab.deliver("push", lab.push())
    with api_of_held_job(lab) as api:
        assert api.post("actions/runs/2/cancel").status_code == 202
    assert lab.wait(2)["result"] == "cancelled" and len(lab.runs()) == 3 and lab.github.events == []


def test_dependabot_starts_nothing_even_with_the_permission(lab):
    lab.workflow("push", step=HOLD, head="permissions: write-all").workflow("workflow_dispatch", "deploy")
    lab.register_repo().deliver("push", lab.push() | {"sender": {"login": "dependabot[bot]"}})
    with api_of_held_job(lab) as api:
        assert "an untrusted run" in api.post(DEPLOY, json={"ref": "main"}).json()["message"]


def test_a_job_on_an_agent_starts_a_workflow_and_reads_its_log(fleet, project):  # noqa: F811
    project.workflow("on: workflow_dispatch\njobs: {deploy: {runs-on: any, steps: [run: echo deployed]}}", "deploy.yml")
    fleet.start().agent("a")
    fleet.push_jobs("""
        main:
          runs-on: any
          steps:
          - run: |
              url=$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/actions
              call() { curl -sS --fail-with-body -u x:${{ github.token }} "$@"; }
              call $url/workflows/deploy.yml/dispatches -d '{"ref": "main"}'
              until call $url/runs/2 | grep -q '"status": "completed"'; do sleep 0.1; done
              call $url/jobs/$(call $url/runs/2/jobs | grep -o '"id": [0-9]*' | cut -c7-)/logs
    """)
    assert fleet.wait(fleet.dispatch())["result"] == "success" and "Z deployed" in fleet.logs(1), fleet.logs(1)


def test_a_workflow_that_dispatches_itself_ends_at_the_rate_limit(lab, monkeypatch):
    monkeypatch.setattr(run_control, "MAX_STARTS_PER_HOUR", 2)
    url = f"$GITHUB_API_URL/repos/lab/compiler/{DEPLOY}"
    step = f"""curl -sS --fail-with-body -u x:${{{{ github.token }}}} {url} -d '{{"ref":"main"}}'"""
    lab.workflow("[push, workflow_dispatch]", "deploy", step).register_repo().deliver("push", lab.push())
    lab.settle()
    assert [run["result"] for run in lab.runs()] == ["success", "success", "failure"]
    assert "API rate limit exceeded" in lab.log(3)


@pytest.mark.skipif(not shutil.which("gh"), reason="gh is not installed")
def test_gh_starts_a_workflow_and_reads_its_log(lab):
    script = """
        gh workflow run deploy.yml --ref main -f chip=a
        until test "$(gh run view 2 --json status --jq .status)" = completed; do sleep 0.1; done
        gh run view 2 --log
    """
    env = 'env: {GH_TOKEN: "${{ github.token }}", XDG_CACHE_HOME: "${{ github.workspace }}"}'
    steps = f"exit 0\n    - uses: actions/checkout@v4\n    - run: {json.dumps(script)}"  # gh finds the repository there
    lab.workflow("push", step=steps, head=env).workflow(INPUTS, "deploy", "say on ${{ inputs.chip }}")
    lab.register_repo().deliver("push", lab.push())
    assert lab.wait(1)["result"] == "success" and "Z said: on a" in lab.log(1), lab.log(1)
