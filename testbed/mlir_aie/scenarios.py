"""What must be seen of mlir-aie."""

from functools import partial

from testbed.harness.pipeline import Pipeline
from testbed.harness.warm_times import TimedRun
from testbed.mlir_aie import stand_ins
from testbed.mlir_aie.github_runner import run_on_github_runner

TESTS, EXAMPLES = "Run Tests on Ryzen AI", "Run Examples on Ryzen AI"
BUSY = f"[{TESTS}] ▶ Run commands"


def set_up(bed, *, whole_jupyter=False):
    stand_ins.make_machine(bed)
    stand_ins.publish_mlir(bed)
    if not whole_jupyter:
        stand_ins.slim_jupyter(bed)
    return stand_ins.make_repository(bed)


def overlapping_runs(bed, repository, event):
    """The runs of two commits, of which the second starts while the first is in its long step."""
    older = bed.start(repository, "--event", event)
    older.await_line(BUSY)
    repository.commit("A newer commit")
    newer = bed.start(repository, "--event", event)
    return older.finish(), newer.finish()


def push(bed):
    run = bed.run(set_up(bed, whole_jupyter=True), "--event", "push")
    assert run.result == "success"
    for number, job in enumerate([TESTS, EXAMPLES]):
        assert run.devices(job) == [f"npu{number}"]
        assert f"[{job}] NPUs present: [accel{number}]" in run.log
        assert run.outcomes(job)["Setup tmate session"] == "skipped"
    assert "jupyterlab" in run.log


def broken_design_in_merge_queue(bed):
    repository = set_up(bed)
    repository.git("switch", "--create", "gh-readonly-queue/main/pr-1")
    repository.replace("reference_designs/vector_scale/scale.c", "element * 3", "element + 3")
    repository.commit("Get a kernel wrong")
    assert bed.run(repository, "--event", "push").jobs == [], "a push starts it only on two branches"

    run = bed.run(repository, "--event", "merge_group")
    assert run.result == "failure"
    assert run.failed_steps == [(EXAMPLES, "Run commands")]
    assert "FAIL: AIE :: reference_designs/vector_scale/run.lit" in run.log
    assert run.job(TESTS)["result"] == "success"


def pull_request_cancels_older(bed):
    repository = set_up(bed)
    repository.git("switch", "--create", "feature")
    older, newer = overlapping_runs(bed, repository, "pull_request")
    assert [job["result"] for job in older.jobs] == ["cancelled", "cancelled"]
    assert (older.result, newer.result) == ("cancelled", "success")


def two_pushes_both_finish(bed):
    older, newer = overlapping_runs(bed, set_up(bed), "push")
    assert (older.result, newer.result) == ("success", "success")
    assert newer.json["created"] < older.json["created"] + older.json["seconds"], "they did not overlap"


def on_github_runner(bed):
    job = run_on_github_runner(bed, set_up(bed), "Xilinx/mlir-aie", "build-tests")
    assert job.conclusion == "success" and "NPUs present: [accel0]" in job.log
    [run] = bed.history()
    [record] = run["jobs"]
    assert (run["result"], [device["id"] for device in record["devices"]]) == ("success", ["npu0"])
    assert [step["outcome"] for step in record["steps"]] == ["success", "skipped", "success"]
    assert record["tests"]["passed"] and not record["tests"]["failed"]


def timed(bed):
    repository = set_up(bed)
    run = partial(bed.run, repository, "--event", "push", "--job", "build-tests")
    return TimedRun(repository, run, "tools/aie-run.cpp", "\nint added_{number}() {{ return 0; }}\n")


PIPELINE = Pipeline(
    "mlir-aie",
    [push, broken_design_in_merge_queue, pull_request_cancels_older, two_pushes_both_finish, on_github_runner],
    timed,
    quick=[broken_design_in_merge_queue],
    programs=["cmake", "ninja", "g++", "python", "pip", "unzip", "micromamba"],
)
