"""`[cache] wait_minutes`, with real runs."""

import pytest
from project import eventually

WHOLE = "- {uses: actions/cache@v4, id: cache, with: {path: out, key: llvm}}"
RESTORE, SAVE = (WHOLE.replace("cache@", f"cache/{part}@") for part in ("restore", "save"))
BUILD = """
- if: steps.cache.outputs.cache-hit != 'true'
  run: |
    echo $GITHUB_RUN_ID > out; echo > $SCRATCH/building
    while [ $GITHUB_RUN_ID = 1 ] && [ ! -s $SCRATCH/code ] && kill -0 $PPID; do sleep 0.05; done
    [ $GITHUB_RUN_ID != 1 ] || exit $(cat $SCRATCH/code)
- run: say $(cat out)
"""


def builder_and_waiter(project, steps):
    project.configure("[cache]\nwait_minutes = 5")
    builder = project.steps(steps).start()
    project.await_file("building")
    waiter = project.start()
    eventually(lambda: "Waiting for job main of run 1" in project.bringup("logs", "2").text)
    return builder, waiter


@pytest.mark.parametrize(
    ("steps", "code", "built_by"),
    [
        (WHOLE + BUILD, "0", "1"),
        (WHOLE + BUILD, "1", "2"),
        (RESTORE + BUILD + SAVE.replace("id: cache,", ""), "0", "1"),
    ],
    ids=["saved", "failed", "saved by a step"],
)
def test_the_second_restores_what_the_first_builds_or_else_builds(project, steps, code, built_by):
    builder, waiter = builder_and_waiter(project, steps)
    project.write({"code": code}, project.scratch)
    assert project.finish(waiter).said == [built_by]
    assert project.finish(builder).code == int(code)


def test_a_waiter_can_be_cancelled_and_a_builder_killed(project):
    builder, waiter = builder_and_waiter(project, WHOLE + BUILD)
    project.bringup("cancel", "2")
    assert project.finish(waiter).json["result"] == "cancelled"
    builder.kill()
    assert project.run().said == ["3"]


def test_jobs_that_only_restore_run_side_by_side(project):
    project.configure("[cache]\nwait_minutes = 5")
    meet = "touch $SCRATCH/${{ matrix.leg }}; until [ -e $SCRATCH/a -a -e $SCRATCH/b ]; do sleep 0.05; done"
    outcome = project.jobs(f"""
        main:
          runs-on: any
          strategy: {{matrix: {{leg: [a, b]}}}}
          steps:
            {RESTORE}
            - run: {meet}
        """).run()
    assert outcome.code == 0
