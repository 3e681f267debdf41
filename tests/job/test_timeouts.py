"""A timeout is a whole minute at least, so these share one run."""


def test_steps_and_jobs_time_out(project):
    project.commit({"slow/action.yml": "runs: {using: composite, steps: [{run: sleep 600, shell: sh}]}"})
    done = project.jobs("""
        step:
          runs-on: any
          steps:
            - {run: sleep 600, timeout-minutes: 1}
            - {run: say step failed, if: failure()}
        composite:
          runs-on: any
          steps:
            - uses: actions/checkout@v4
            - {uses: ./slow, timeout-minutes: 1.9}
            - {run: say composite failed, if: failure()}
        job:
          runs-on: any
          timeout-minutes: 1
          steps:
            - run: sleep 600
            - {run: say job cancelled, if: cancelled()}
    """).run()
    assert done.results == {"step": "failure", "composite": "failure", "job": "cancelled"}
    assert sorted(done.said) == ["composite failed", "job cancelled", "step failed"]
    assert done.json["jobs"][2]["reason"] == "it took longer than its timeout-minutes"
