import sqlite3
import subprocess
from contextlib import closing

from project import BRINGUP, eventually

FAILING = """
    good: {runs-on: any, steps: [run: say fine]}
    bad:
      name: "it's \\e[2Jbad"
      needs: good
      runs-on: any
      steps:
        - run: say before; echo '# Report' >> $GITHUB_STEP_SUMMARY
        - {name: Link, run: 'seq 100; echo "::error file=a.c,line=2::no main"; exit 1'}
"""


def test_show_repeats_the_run(project):
    ran = project.jobs(FAILING).run().json
    assert project.bringup("show", ran["id"], "--json").json == ran
    assert project.bringup("runs", "--json").json == [{key: ran[key] for key in ran if key != "jobs"}]
    shown = project.bringup("show").stdout
    for text in "✗ Link", "error: a.c:2: no main", "\n   100\n", "# Report", "bringup logs 1 --job 'it'\"'\"'s bad'":
        assert text in shown
    assert "\n   50\n" not in shown
    assert "\x1b" not in shown


def test_logs_can_be_narrowed(project):
    project.jobs(FAILING).run()
    assert project.bringup("logs", "1").said == ["fine", "before"]
    assert project.bringup("logs", "--job", "good").stdout == "▶ Run say fine\nsaid: fine\n"
    failed = project.bringup("logs", "--failed").stdout
    assert "] 100\n" in failed
    assert "said:" not in failed


def test_logs_follow_a_run_to_its_end(project):
    running = project.steps("- run: say early; until [ -e $SCRATCH/go ]; do sleep 0.02; done; say late").start()
    eventually(lambda: project.bringup("logs").said == ["early"])
    follower = subprocess.Popen(
        [*BRINGUP, "logs", "--follow"], env=project.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    (project.scratch / "go").touch()
    assert project.finish(follower).said == project.finish(running).said == ["early", "late"]


def test_a_killed_run_keeps_its_log(project):
    running = project.steps("- run: say early; sleep 600").start()
    eventually(lambda: project.bringup("logs").said == ["early"])
    running.kill()
    running.wait()
    assert project.bringup("logs").said == ["early"]
    assert project.bringup("show", "--json").json["jobs"][0]["steps"][0]["outcome"] == "cancelled"


def test_a_damaged_log_says_so(project):
    project.steps("- run: seq 100000").run()
    log = project.home / "logs/1/1-1.log.zst"
    log.write_bytes(b"junk" + log.read_bytes())
    assert "the rest of this log is damaged" in project.bringup("logs").stdout


def test_a_newer_or_damaged_database_is_refused_and_left_alone(project):
    project.steps("- run: 'true'").run()
    path = project.home / "bringup.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 999")
    assert "upgrade bringup" in project.run().stderr
    path.write_bytes(b"not a database" * 100)
    assert "is damaged" in project.run().stderr
    assert path.read_bytes() == b"not a database" * 100


def test_gc_removes_old_runs_with_their_logs_and_artifacts(project):
    project.steps("- run: echo 1 | tee f\n- {uses: actions/upload-artifact@v4, with: {path: f}}").run()
    assert project.bringup("gc", "--json").json == []
    project.configure("[retention]\nruns_days = 0")
    assert "run 1" in project.bringup("gc", "--dry-run").stdout
    assert project.bringup("runs", "--json").json
    assert project.bringup("gc").code == 0
    assert project.bringup("runs", "--json").json == []
    assert not [
        path for folder in ("logs", "artifacts") for path in (project.home / folder).rglob("*") if path.is_file()
    ]
    assert project.steps("- run: say $GITHUB_RUN_ID $GITHUB_RUN_NUMBER").run().said == ["2 2"]
