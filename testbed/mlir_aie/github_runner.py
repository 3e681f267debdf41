"""Run a job of mlir-aie under `bringup runner`, with the tests' stand-in for GitHub's service."""

import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from testbed.harness.pipeline import NotRunError

_DEBUG_ACTION = "runs: {using: composite, steps: [{run: exit 1, shell: sh}]}"  # it is fetched, and must not run
_JOB_SECONDS = 1800


def run_on_github_runner(bed, repository, name, job_id):
    """Return the job as GitHub has it, once `bringup runner` has run it and has stopped."""
    sys.path.append(str(Path(__file__).parents[2] / "tests/support"))
    from github_service import TOKEN, GitHubService
    from real_runner import find_runner_prefix

    if not (prefix := find_runner_prefix()):
        raise NotRunError("it needs GitHub's runner: run .ci/programs, or set RUNNER_PREFIX")
    bed.configure('[machine]\nuntrusted_env = ["PIP_*"]')
    with closing(GitHubService(bed.folder / "service")) as github, (bed.folder / "run-1.log").open("w") as log:
        github.git.path(name).parent.mkdir(exist_ok=True)
        github.git.path(name).symlink_to(repository.root)
        github.git.add_action("mxschmitt/action-tmate", {"action.yml": _DEBUG_ACTION})
        job = github.queue(bed.workflow.read_text(), job_id, repository=name)
        command = bed.command("runner", "--url", f"{github.url}/{name}", "--runner-dir", os.path.abspath(prefix))
        with subprocess.Popen(command, env=bed.env | {"GH_TOKEN": TOKEN}, stdout=log, stderr=log) as bringup:
            try:
                deadline = time.monotonic() + _JOB_SECONDS
                while not job.completed.wait(1):
                    assert bringup.poll() is None and time.monotonic() < deadline, "the job has not ended"
            finally:
                bringup.terminate()
        log.write(job.log)
        assert bringup.returncode == 0 and not github.runners
    return job
