"""Metrics from jobs and from files, through the command line."""

import csv
import io
from pathlib import Path

SAMPLES = Path(__file__).parents[1] / "reports" / "samples"
MEASURING = """
    on: [push, pull_request]
    jobs:
      main:
        runs-on: any
        steps:
          - uses: actions/checkout@v4
          - run: echo "::metric name=latency,unit=ms::$(cat latency)"; test ! -e "$SCRATCH/broken"
"""


def measure(project, latency, *flags):
    project.commit({"latency": str(latency)})
    return project.run(*flags)


def recent(project, *flags):
    return [one["recent"] for one in project.bringup("perf", "list", "latency", "--json", *flags).json]


def test_every_source_is_read_and_bad_input_only_warns(project):
    project.steps(f"""
        - name: Wait
          run: sleep 1
        - run: |
            cp {SAMPLES}/*-benchmark.json .
            head -c 2000 google-benchmark.json >cut.json
            echo '{{"name": "package"}}' >package.json
            printf 'Metric;Value\\nsize;1.234,5\\n' | tee gcc.csv >clang.csv
            printf 'metric,value\\nsize,big\\n' >bad.csv
            for value in 1 2 9; do echo "::metric name=rate of $KEY,unit=tok/s::$value"; done
            echo '::metric name=lost::inf'
          env:
            KEY: ${{{{ secrets.KEY }}}}
    """)
    done = project.run("--secret", "KEY=hunter2hunter2")
    (job,) = done.json["jobs"]
    found = {one["metric"]: (one["value"], one["unit"], one["better"]) for one in job["metrics"]}
    assert job["result"] == "success"
    assert found["rate of ***"] == (2, "tok/s", "higher")
    assert found["size (gcc.csv)"] == found["size (clang.csv)"] == (1234.5, "", "lower")
    assert {"BM_Copy/64", "test_speed.py::test_sort[10]", "step: Wait"} <= set(found)
    assert all(one["device_kind"] for one in job["metrics"])
    warnings = "\n".join(one["message"] for one in job["annotations"])
    assert len(job["annotations"]) == 3
    assert all(text in warnings for text in ("cut.json", "bad.csv is not read: line 2", "'inf' is not a number"))
    assert "::metric name=lost::inf" in done.text


def test_history_is_in_the_order_of_commits_and_only_of_sound_runs(project):
    project.workflow(MEASURING).env["GIT_COMMITTER_DATE"] = "2024-01-01T00:00:00Z"
    for latency in 1, 2, 3:
        project.commit({"latency": str(latency)})
    project.run()
    tip = project.git("rev-parse", "HEAD")
    for commit in f"{tip}~2", f"{tip}~1", tip:
        project.git("reset", "--hard", commit)
        project.run()
    project.write({"latency": "50"})
    project.run()
    project.write({"broken": ""}, project.scratch)
    assert measure(project, 60).code == 1
    (series,) = project.bringup("perf", "history", "latency", "--json").json
    assert [point["values"] for point in series["points"]] == [[1], [2], [3, 3]]


def test_a_pull_request_is_compared_with_its_base_and_a_threshold_fails_it(project):
    project.workflow(MEASURING).configure('[insight.thresholds]\n"*" = 1\n"lat*" = 30\n')
    for latency in 100, 102, 99, 101:
        assert measure(project, latency).code == 0
    project.git("switch", "-c", "topic")

    def proposed(latency):
        done = measure(project, latency, "--event", "pull_request")
        return done.code, done.json["jobs"][0]["metrics"][0]["verdict"]

    assert [proposed(latency) for latency in (103, 50, 120, 150)] == [
        (0, "steady"),
        (0, "better"),
        (0, "worse"),
        (1, "worse"),
    ]
    report = project.bringup("show").text
    assert "latency is 49.2% worse than on main, past its threshold of 30%" in report
    assert "latency [main] +49.2% worse: 150 ms, where main has" in report
    assert recent(project) == [[100, 102, 99, 101]]


def test_legs_have_series_of_their_own(project):
    project.jobs("""
        main:
          runs-on: any
          strategy: {matrix: {size: [1, 8]}}
          steps: [{run: 'echo "::metric name=latency::${{ matrix.size }}"'}]
    """).commit({})
    project.run()
    assert sorted(recent(project)) == [[1], [8]]
    assert "main (8) on " in project.bringup("perf").stdout


def import_rows(project, rows, header="commit,metric,value"):
    project.write({"history.csv": "\n".join([header, *rows])}, project.scratch)
    return project.bringup("perf", "import", "history.csv", cwd=project.scratch)


def test_an_import_outside_a_checkout_shows_its_changes_and_adds_nothing_twice(project):
    rows = [f"c{n},{name},{value}" for n in range(40) for name, value in (("size", 10 if n < 25 else 12), ("flat", 5))]
    assert "Imported 80 values of 2 metrics." in import_rows(project, rows).text
    assert "Imported 0 values" in import_rows(project, rows).text
    assert project.bringup("perf", "import", "history.csv", "--json", cwd=project.scratch).json == {"added": 0}
    (change,) = project.bringup("perf", "changes", "--json", cwd=project.scratch).json
    assert change.items() >= {"metric": "size", "commit": "c25", "before": 10, "after": 12, "verdict": "worse"}.items()
    for view in ["changes"], ["history", "size"]:
        assert "+20.0% worse" in project.bringup("perf", *view).stdout


def test_an_import_is_all_or_nothing(project):
    done = import_rows(project, ["a,latency,1", "b,latency,nan"])
    assert done.code == 2
    assert "history.csv: line 3: 'nan' is not a number" in done.stderr
    assert recent(project) == []


def test_overlapping_imports_keep_their_order_and_kinds_of_device_apart(project):
    for rows in ["b,latency,2,npu1", "d,latency,4,npu1"], ["a,latency,1,npu1", "b,latency,2,npu1", "e,latency,5,npu1"]:
        import_rows(project, [*rows, "b,latency,9,npu2"], "commit,metric,value,device_kind")
    assert recent(project) == [[1, 2, 4, 5], [9]]


def test_an_export_keeps_text_as_text_and_can_be_imported(project):
    import_rows(project, ["12e45,=1+1,-1.5", "12e45,=1+1,-1.5"])
    exported = project.bringup("perf", "history", "=1", "--csv").stdout
    assert list(csv.reader(io.StringIO(exported)))[1][:3] == ["'12e45", "'=1+1", "-1.5"]
    assert "Imported 0 values of 1 metric; 2 were there already" in import_rows(project, [], exported).text
