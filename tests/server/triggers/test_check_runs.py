"""The results of a GitHub App that may write checks."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from mock_github import app_credentials
from project import eventually
from suites import WORKFLOW, findings

from bringup import store
from bringup.config.home import Home
from bringup.server.triggers import registration, status_sender
from bringup.server.triggers.check_output import output_of_job
from bringup.store.database import Database
from bringup.store.events import Annotation, JobQueued
from bringup.store.records import JobRecord
from bringup.store.statuses import Outbox, Status
from bringup.store.vault import SecretScope

AWAIT = 'while ! test -e "$SCRATCH/go"; do sleep 0.02; done'
JOBS = """
name: CI
on: push
jobs:
  lint: {runs-on: any, steps: [run: 'echo lint >> "$SCRATCH/ran"']}
  test: {runs-on: any, steps: [run: 'echo "::error file=a.c::broken"; test -e "$SCRATCH/mended"']}
  windows: {runs-on: windows-latest, steps: [run: exit 0]}
  disabled: {if: false, runs-on: any, steps: [run: exit 0]}
"""
HOSTILE = "```\n@lab/all [click](https://example.com) <img src=x>\r````\n# heading"


@pytest.fixture
def app(lab, monkeypatch):
    monkeypatch.setattr(status_sender, "_PENDING_JOB_SECONDS", 0)
    lab.github.granted["checks"] = "write"
    return lab


def pushed(lab, files=None):
    (run,) = lab.deliver("push", lab.push(sha=lab.commit(files)))
    return run["sha"]


def test_results_are_check_runs_under_the_names_of_the_statuses(app):
    app.project.workflow(JOBS)
    sha = pushed(app.register_repo(app_credentials()))
    app.settle()
    assert app.github.check_runs.states(sha) == {
        "CI (push)": "failure",
        "CI / lint (push)": "success",
        "CI / test (push)": "failure",
        "CI / windows (push)": "cancelled",
        "CI / disabled (push)": "skipped",
    }
    assert len(app.github.check_runs.all) == 5 and not app.github.statuses
    whole = app.github.check_runs.shown(sha)["CI (push)"]
    assert whole["details_url"] == "https://ci.example.com/runs/1"
    assert "windows: 'windows-latest' asks for Windows" in whole["output"]["summary"]


def test_annotations_go_in_batches_with_the_errors_first_and_no_secret(app):
    script = "for n in $(seq 10); do echo ::warning file=src/a.c,line=$n,col=2::unused; done"
    last = 'echo "::error file=./b.c,line=7,title=$KEY::key $KEY"; echo "::error file=/usr/c.h::outside $KEY"'
    steps = "\n    - ".join([*[f"run: '{script}'"] * 11, f"{{run: '{last}', env: {{KEY: '${{{{ secrets.KEY }}}}'}}}}"])
    app.project.workflow(f"name: CI\non: push\njobs:\n  test:\n    runs-on: any\n    steps:\n    - {steps}")
    app.register_repo(app_credentials()).server.vault.put(SecretScope(app.repo.id), "secret", "KEY", "hush-hush")
    sha = pushed(app)
    app.settle()
    check = app.github.check_runs.shown(sha)["CI / test (push)"]
    place = {"path": "b.c", "start_line": 7, "end_line": 7}
    assert check["annotations"][0] == {**place, "annotation_level": "failure", "title": "***", "message": "key ***"}
    assert [(one["start_line"], one["start_column"]) for one in check["annotations"][1:]] == [
        (line, 2) for line in range(1, 11)
    ] * 11
    assert "/usr/c.h: outside ***" in check["output"]["summary"] and "hush" not in str(app.github.check_runs.all)


def test_failed_tests_are_listed_as_text(app):
    app.project.workflow(WORKFLOW)
    sha = pushed(app.register_repo(app_credentials()), findings(passed="a", failed=["dma", HOSTILE]))
    app.settle()
    output = app.github.check_runs.shown(sha)["CI / test (push)"]["output"]
    assert "2 failed (2 new), 1 passed" in output["title"]
    html = MarkdownIt().render(output["summary"])
    assert "dma (new" in html and "&lt;b&gt;no match" in html and "@lab/all" in html
    assert re.sub(r"(?s)<pre>.*?</pre>|\n", "", html) == (
        '<p><a href="https://ci.example.com/runs/1">Open run 1 in bringup</a></p><h3>Results</h3><h3>Failed tests</h3>'
        "<h3>Messages</h3>"
    )
    assert "dma [test] new" in app.github.check_runs.shown(sha)["CI (push)"]["output"]["summary"]


def test_output_stays_within_the_limits_whatever_a_job_reports(app):
    job = JobRecord("test", JobQueued("test", "test", None, [], [], False), 0, "", 0)
    for number, text in enumerate(["🚀" * 70_000, "`" * 5000, HOSTILE, "\udc80\0", ""] * 60):
        job.apply(Annotation(number, "error", text, text, "a.c", 10**number, number - 1), 0)
        job.apply(Annotation(number, "notice", text, None, "\udc80"), 0)
    details, client = output_of_job(job, {}), app.register_repo(app_credentials()).repo_context().forge_client()
    for start in range(0, len(details.annotations), 50):
        output = {"title": "", "summary": details.summary, "annotations": details.annotations[start : start + 50]}
        client.create_check_run("1" * 40, {"name": "CI", "output": output})
    assert len(app.github.check_runs.all) == 4
    html = re.sub(r"(?s)<pre>.*?</pre>|\n", "", MarkdownIt().render(details.summary))
    assert html == "<h3>Messages</h3><p>The rest is on the run's page.</p>"


def test_a_result_arrives_even_if_its_details_are_refused(app, monkeypatch):
    monkeypatch.setattr("mock_check_runs._is_valid_annotation", lambda _: False)
    app.project.workflow(JOBS)
    sha = pushed(app.register_repo(app_credentials()))
    app.settle()
    assert app.github.check_runs.states(sha)["CI / test (push)"] == "failure" and not app.github.statuses


@pytest.mark.parametrize("kind", ["token", "never granted", "withdrawn"])
def test_without_the_permission_results_are_commit_statuses(app, kind):
    if kind == "never granted":
        del app.github.granted["checks"]
    app.workflow("push").register_repo(None if kind == "token" else app_credentials())
    app.github.granted.pop("checks", None)
    sha = pushed(app)
    app.settle()
    assert app.github.states(sha) == {"main (push)": "success", "main / build (push)": "success"}
    assert sum("check-runs" in path for _, path, _ in app.github.calls) <= (kind == "withdrawn")


def test_a_pending_commit_status_ends_as_one_once_checks_are_allowed(app):
    sha = pushed(app.workflow("push", step=AWAIT).register_repo())
    eventually(lambda: len(app.github.states(sha)) == 2)
    registration.change_credentials(app.server, app.repo, app_credentials())
    (app.project.scratch / "go").touch()
    later = pushed(app)
    app.settle()
    both = {"main (push)": "success", "main / build (push)": "success"}
    assert app.github.states(sha) == app.github.check_runs.states(later) == both
    assert not app.github.check_runs.states(sha) and not app.github.states(later)


def test_a_failure_is_a_commit_status_if_the_permission_was_withdrawn_after_a_success(app):
    sha = pushed(app.workflow("push").register_repo(app_credentials()))
    app.settle()
    del app.github.granted["checks"]
    app.repo_context().outbox.post(sha, [Status("main (push)", "failure", "Failing", 1, 1)])
    app.supervisor.wake(app.repo.id)
    app.settle()
    assert app.github.states(sha) == {"main (push)": "failure"}


def test_a_check_run_in_progress_ends_when_the_permission_returns(app):
    sha = pushed(app.workflow("push", step=AWAIT).register_repo(app_credentials()))
    eventually(lambda: list(app.github.check_runs.states(sha).values()) == ["in_progress"] * 2)
    app.close()
    del app.github.granted["checks"]
    (app.project.scratch / "go").touch()
    app.start().wait(1)
    eventually(lambda: app.health()["errors"])
    app.github.granted["checks"] = "write"
    app.supervisor.try_again(app.repo.id)
    app.settle()
    assert list(app.github.check_runs.states(sha).values()) == ["success"] * 2 and not app.github.statuses


def test_a_check_run_that_is_gone_is_created_again(app):
    sha = pushed(app.workflow("push", step=AWAIT).register_repo(app_credentials()))
    eventually(lambda: list(app.github.check_runs.states(sha).values()) == ["in_progress"] * 2)
    app.github.obstacle = lambda method, _: method == "PATCH" and (404, "Not Found", {})
    (app.project.scratch / "go").touch()
    app.settle()
    assert list(app.github.check_runs.states(sha).values()) == ["success"] * 2 and not app.github.statuses


def test_the_statuses_of_the_last_release_stay_commit_statuses(tmp_path):
    migrations = sorted((Path(store.__file__).parent / "migrations").glob("*.sql"))[:9]
    with closing(sqlite3.connect(tmp_path / "bringup.db", isolation_level=None)) as database:
        for script in migrations:
            database.executescript(script.read_text())
        database.executescript(
            "INSERT INTO repos VALUES (1, 'a', '', 'lab/a', '', 'github', '', 'main', 0, 0);"
            "INSERT INTO statuses VALUES (1, 'abc', 'CI (push)', 'error', 'Cancelled', 3, 3, 0, 1);"
            "PRAGMA user_version = 9"
        )
    unsent = Outbox(Database(Home(str(tmp_path))), 1).first(0)
    assert unsent.is_commit_status and unsent.status[:4] == ("CI (push)", "cancelled", "Cancelled", 3)


def test_a_click_on_re_run_reruns(app):
    def click(event, check, **fields):
        app.deliver(event, {"action": "rerequested", event: check, **fields})
        app.settle()
        return app.runs()[0]["attempt"], len((app.project.scratch / "ran").read_text().split())

    app.project.workflow(JOBS)
    sha = pushed(app.register_repo(app_credentials()))
    app.settle()
    failed = dict(app.github.check_runs.shown(sha)["CI / test (push)"])
    for changed in {"app": {"slug": "other"}}, {"head_sha": "1" * 40}, {"external_id": "9"}, {"external_id": "x"}:
        assert click("check_run", failed | changed) == (1, 1)
    assert click("check_run", failed, sender={"login": "lab-ci[bot]"}) == (1, 1)
    assert click("check_run", failed) == (2, 1)
    again = app.github.check_runs.shown(sha)["CI / test (push)"]
    assert again["id"] != failed["id"] and len(again["annotations"]) == 1
    (app.project.scratch / "mended").touch()
    assert click("check_run", dict(app.github.check_runs.shown(sha)["CI / lint (push)"])) == (3, 2)
    states = app.github.check_runs.states(sha)
    assert (states["CI / lint (push)"], states["CI / test (push)"], states["CI (push)"]) == (
        "success",
        "failure",
        "failure",
    )
    assert click("check_suite", {"head_sha": sha, "app": {"slug": "lab-ci"}}) == (4, 3)
    assert app.github.check_runs.states(sha)["CI (push)"] == "success" and app.health()["errors"] == []
