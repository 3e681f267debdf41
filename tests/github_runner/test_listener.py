"""What bringup reads from the runner's output. The lines of background steps are as in the source of 2.336.0."""

import os
from types import SimpleNamespace

import pytest

from bringup.github_runner.installation import RunnerInstallation
from bringup.github_runner.listener import RunnerListener

_TIME = "2026-01-01 00:00:00Z"


def listener_that_printed(lines, exit_code=0):
    (stdout, stdout_end), (stderr, stderr_end) = os.pipe(), os.pipe()
    os.write(stdout_end, "".join(f"{line}\n" for line in lines).encode())
    os.close(stdout_end)
    os.close(stderr_end)
    process = SimpleNamespace(outputs=(stdout, stderr), wait=lambda _: exit_code)
    listener = RunnerListener(
        SimpleNamespace(environment={}, spawn=lambda *_: process), RunnerInstallation("/runner"), {}
    )
    listener.read_rest()
    return listener


def status(result):
    return f"{_TIME}: Job test completed with result: {result}"


def trace(result):
    return f"[RUNNER {_TIME} INFO JobDispatcher] finish job request for job 1 with result: {result}"


@pytest.mark.parametrize(
    ("lines", "exit_code", "result"),
    [
        ([status("Succeeded")], 0, "success"),
        ([trace("Succeeded")], 1, "success"),  # GitHub may remove the runner before it has ended
        ([trace("Canceled"), status("Canceled")], 0, "cancelled"),
        ([status("SomethingNew")], 0, "failure"),
        (["The job went well."], 0, None),
        ([trace("Succeeded"), status("Failed")], 0, "failure"),
        ([trace("Failed"), trace("Succeeded"), status("Succeeded")], 0, "failure"),
        ([trace("Succeeded"), status("Succeeded")], 137, None),
    ],
)
def test_a_job_succeeds_only_if_nothing_says_otherwise(lines, exit_code, result):
    assert listener_that_printed(lines, exit_code).result == result


def test_a_background_step_ends_with_its_own_result():
    lines = [
        "StepsRunner] Processing step: DisplayName='Serve'",
        "BackgroundStepCoordinator] Background step 'serve' waiting for slot.",
        "StepsRunner] No need for updating job result with current step result ''.",
        "StepsRunner] Processing step: DisplayName='Check out'",
        "AddMaskCommandExtension] Add new secret mask with length of 9",
        "StepsRunner] No need for updating job result with current step result 'Succeeded'.",
        "BackgroundStepCoordinator] Background step 'serve' completed with result: Failed",
    ]
    steps = listener_that_printed(f"[WORKER {_TIME} INFO {line}" for line in lines).steps
    assert [(step.name, step.conclusion, step.has_masked) for step in steps] == [
        ("Serve", "failure", True),
        ("Check out", "success", True),
    ]
