"""A rerun of chosen jobs runs them and their dependents, and hides no other job's failure."""

import pytest
from project import eventually

from bringup.errors import NotFound
from bringup.server.runs.operations import User
from bringup.store.environments import EnvironmentRules

PAT = User("pat", is_admin=True)
LEGS = """
build:
  runs-on: any
  outputs: {word: '${{ steps.it.outputs.word }}'}
  steps:
    - {id: it, run: 'echo word=first$GITHUB_RUN_ATTEMPT >> $GITHUB_OUTPUT; echo data > file'}
    - {uses: actions/upload-artifact@v4, with: {name: file, path: file}}
test:
  needs: build
  runs-on: any
  strategy: {max-parallel: 1, matrix: {n: [1, 2]}}
  steps:
    - {uses: actions/download-artifact@v4, with: {name: file}}
    - run: say ${{ matrix.n }} ${{ needs.build.outputs.word }} $(cat file); test $GITHUB_RUN_ATTEMPT != 1
ship: {needs: test, runs-on: any, steps: [run: say ship]}
once: {if: github.run_attempt == 1, runs-on: any, steps: [run: exit 1]}
"""
CALLED = """
on: {workflow_call: {outputs: {made: {value: '${{ jobs.make.outputs.made }}'}}}}
jobs:
  make: {runs-on: any, outputs: {made: '${{ github.run_attempt }}'}, steps: [run: exit 0]}
  test: {needs: make, runs-on: any, steps: [run: test $GITHUB_RUN_ATTEMPT != 1]}
"""
CALLER = """
call:
  name: Wheels
  strategy: {max-parallel: 1, matrix: {n: [1, 2]}}
  uses: ./.github/workflows/called.yml
after: {needs: call, runs-on: any, steps: [run: 'test "${{ needs.call.result }}" = success']}
"""


def ran_in_last_attempt(lab, run):
    lab.wait(run)
    record = lab.server.operations.load(run)
    return {key for key, job in record.jobs.items() if job.started and job.started >= record.created}, record.result


def test_on_a_laptop(project):
    assert project.jobs(LEGS).run().code == 1
    again = project.bringup("rerun", "--job", "TEST (2)", "--json")
    assert (again.code, again.said) == (1, ["2 first1 data"])
    assert "[test (1)] ✗ failed in an earlier attempt" in again.text
    results = {"build": "success", "test (1)": "failure", "test (2)": "success", "ship": "skipped", "once": "failure"}
    assert again.results == results
    project.jobs(LEGS.partition("once:")[0])  # a job that is removed has failed all the same
    again = project.bringup("rerun", "--job", "test[0]", "--json")
    assert (again.code, again.said) == (1, ["1 first1 data", "ship"])
    assert again.results == results | {"test (1)": "success", "ship": "success"}
    assert "did you mean 'build'" in project.bringup("rerun", "--job", "biuld").stderr


def test_a_resume_does_not_go_on_in_files_from_before_a_needed_job_ran_again(project):
    jobs = """
    build: {runs-on: any, outputs: {of: '${{ github.run_attempt }}'}, steps: [run: test $GITHUB_RUN_ATTEMPT != 2]}
    test:
      needs: build
      runs-on: any
      steps: [run: 'echo ${{ needs.build.outputs.of }} > build', run: say $(cat build); test $GITHUB_RUN_ATTEMPT != 1]
    """
    assert project.jobs(jobs).run().said == ["1"]
    assert project.bringup("rerun", "--job", "build").code == 1
    resumed = project.bringup("resume")
    assert (resumed.code, resumed.said) == (0, ["3"])


def test_in_called_workflows(lab):
    def rerun(*names):
        lab.server.operations.rerun(run, PAT, jobs=names)
        return ran_in_last_attempt(lab, run)

    lab.project.workflow(CALLED, "called.yml")
    run = lab.start().dispatch("main.yml", CALLER)
    assert ran_in_last_attempt(lab, run) == ({"call[0]/make", "call[0]/test"}, "failure")
    assert rerun("Wheels (2)") == ({"call[1]/make", "call[1]/test"}, "failure")
    assert rerun("call[1]/make") == ({"call[1]/make", "call[1]/test"}, "failure")
    assert rerun("Wheels (1) / test") == ({"call[0]/test", "after"}, "success")
    assert rerun("after") == ({"after"}, "success")
    with pytest.raises(NotFound, match="has no job 'Wheel'"):
        rerun("Wheel")


def test_through_a_review_and_a_restart(lab):
    lab.start().server.environments.put(lab.repo.id, EnvironmentRules("lab", [], ["pat"]))
    jobs = """
    one: {runs-on: any, environment: lab, steps: [run: exit 0]}
    two: {runs-on: any, environment: lab, steps: [run: exit 0]}
    last: {needs: two, runs-on: any, strategy: {matrix: {n: [1, 2]}}, steps: [run: exit 0]}
    """
    run = lab.dispatch("main.yml", jobs)
    lab.why_waiting(run)
    lab.server.operations.cancel(run, PAT)
    lab.wait(run)
    lab.server.operations.rerun(run, PAT, jobs=["one"])
    lab.why_waiting(run)
    lab.close()
    lab.start()
    eventually(lambda: lab.server.approvals.held(run))
    lab.server.operations.review(run, PAT, approved=True)
    assert ran_in_last_attempt(lab, run) == ({"one"}, "cancelled")
    assert [job["result"] for job in lab.show(run)["jobs"]] == ["success", "cancelled", "cancelled"]
