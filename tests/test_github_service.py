"""The stand-in for GitHub's service, with GitHub's real runner and nothing of bringup between them."""

import httpx
import pytest
from github_service import TOKEN
from project import eventually
from real_runner import copy_runner, start_bare_runner

JOB = """
runs-on: [self-hosted, NPU]
env: {CC: "${{ matrix.cc }}"}
outputs: {answer: "${{ steps.build.outputs.answer }}"}
steps:
  - uses: actions/checkout@v4
  - id: build
    run: |
      echo "{$CC} '${{ secrets.KEY }}' $(cat README.md)"
      echo answer=42 >> "$GITHUB_OUTPUT"
  - {name: Never, if: failure(), run: exit 1}
"""


@pytest.fixture
def start_runner(github_service, runner_prefix, tmp_path, stress):
    if not stress:  # the tests of `bringup runner` use the same parts of the stand-in
        pytest.skip("needs --stress")
    listeners = []

    def start(name, *labels):
        root = copy_runner(runner_prefix, tmp_path / name)
        listeners.append(start_bare_runner(github_service, root, name, ["self-hosted", *labels]))
        return listeners[-1]

    yield start
    for listener in listeners:
        listener.terminate()
        listener.wait()


def call(service, method, path):
    url, headers = f"{service.url}/api/v3/repos/lab/compiler/actions/{path}", {"Authorization": f"Bearer {TOKEN}"}
    return httpx.request(method, url, headers=headers, trust_env=False)


@pytest.mark.github_runner
def test_the_runner_takes_one_job_that_has_its_labels(github_service, start_runner):
    other = github_service.queue("{runs-on: gpu, steps: [run: exit 1]}")
    job = github_service.queue(JOB, matrix={"cc": "clang"}, secrets={"KEY": "hush-hush"})
    listener = start_runner("one", "npu")
    assert listener.wait() == 0, listener.stdout.read()

    assert (job.conclusion, job.outputs) == ("success", {"answer": "42"}), job.log
    assert "\n{clang} '***' A compiler.\n" in job.log
    shown = call(github_service, "GET", f"jobs/{job.id}").json()
    assert (shown["name"], shown["runner_name"]) == ("test (clang)", "one")
    assert {step["name"]: step["conclusion"] for step in shown["steps"]}["Never"] == "skipped"
    assert (other.status, github_service.runners) == ("queued", [])


@pytest.mark.github_runner
def test_the_runner_is_cancelled_deleted_and_refused(github_service, start_runner):
    job = github_service.queue("steps: [{name: Wait, run: exec sleep 300}]", fork=True)
    listener = start_runner("cancelled")
    eventually(lambda: job.steps.get(2, {}).get("status") == "in_progress")
    assert call(github_service, "DELETE", f"runners/{job.runner.id}").status_code == 422
    github_service.cancel(job)
    assert (job.wait().conclusion, listener.wait()) == ("cancelled", 0)

    listener = start_runner("deleted")
    eventually(github_service.idle_runners)
    assert call(github_service, "DELETE", f"runners/{github_service.runners[0].id}").status_code == 204
    assert "Runner not found" in listener.communicate()[0]

    github_service.minimum_runner_version = "9.0.0"
    assert "is deprecated and cannot receive messages" in start_runner("old").communicate()[0]
