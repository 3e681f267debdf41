"""What the pages say, without a browser."""

import html
import re
from xml.etree import ElementTree

from project import eventually

from bringup.server.http.pages.badges import badge_key
from bringup.server.http.pages.graph import graph_of
from bringup.server.http.pages.log import feed
from bringup.server.runs.operations import User
from bringup.server.triggers.registration import new_repo_record
from bringup.store.environments import EnvironmentRules

AWAIT = "until [ -e $SCRATCH/go ]; do sleep 0.05; done"


def words(response):
    main = response.text.partition("<main")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", main)).split())


def run_ids(response):
    return [int(run) for run in re.findall(r'<li id="run-(\d+)"', response.text)]


def test_empty_pages_name_the_next_command(ui):
    get = ui.client("viewer").get
    assert "bringup dispatch compiler WORKFLOW" in words(get("/"))
    assert "bringup init" in words(get("/repos/compiler"))
    assert "bringup doctor" in words(get("/devices"))
    assert "No job is waiting" in words(get("/queue"))
    ui.lab.server.repos.remove(ui.lab.repo)
    assert "bringup repo add" in words(get("/")) and "bringup repo add" in words(get("/repos"))


def test_mistakes_get_a_page_that_explains(ui):
    ui.lab.project.steps("- run: 'true'")
    ui.lab.wait(*ui.lab.push())
    get = ui.client("developer").get
    for path, status, text in [
        ("/nowhere", 404, "There is no such page"),
        ("/runs/9", 404, "There is no run 9"),
        ("/runs/" + "9" * 30, 404, "There is no such page"),
        ("/runs/1?attempt=last", 400, "This address has a wrong value for 'attempt'"),
        ("/runs/1/summary", 400, "This address lacks 'job'"),
        ("/runs/1?attempt=2", 404, "Its latest is 1"),
        ("/runs/1/jobs/mian", 404, "Did you mean 'main'?"),
        ("/?repo=compilr", 404, "Did you mean 'compiler'?"),
        ("/?result=fine", 400, "There is no result"),
        ("/static/1/..%2Fassets.py", 404, "There is no such"),
        ("/repos/compiler/dispatch?workflow=main.yml", 400, "cannot be started by hand"),
        ("/repos/compiler/dispatch?workflow=main.yml&ref=--all", 404, "no branch or tag '--all'"),
    ]:
        response = get(path)
        assert response.status_code == status and text in words(response), words(response)
        assert "'bringup " not in words(response)
    assert "'bringup runs'" in get("/api/runs/9").json()["remedy"]
    assert ui.client("viewer").get("/repos/compiler/dispatch?workflow=main.yml").status_code == 403


def test_runs_are_filtered_and_paged(ui, monkeypatch):
    monkeypatch.setattr("bringup.server.http.pages.runs._PAGE_LENGTH", 2)
    ui.lab.project.workflow("not a workflow")
    for branch in "main", "a&b", "a&b", "main", "a&b":
        ui.lab.push(branch=branch)
    get = ui.client("viewer").get
    first = get("/", params={"branch": "a&b", "repo": "compiler"})
    assert run_ids(first) == [5, 3]
    older = get(html.unescape(re.search('rel="next" href="(.*?)"', first.text)[1]))
    assert run_ids(older) == [2] and 'rel="next"' not in older.text
    assert "No run matches" in words(get("/?result=success"))
    assert "Failed: .github/workflows/main.yml:1" in words(get("/runs/1"))


def test_a_run_leads_with_what_failed_and_keeps_its_attempts(ui):
    ui.lab.project.jobs("""
        fine: {runs-on: any, steps: [run: "echo '# All *good*' > $GITHUB_STEP_SUMMARY; echo ::notice::Hello"]}
        bad: {runs-on: any, steps: [{name: Test, run: "echo the reason; test -e $SCRATCH/go"}]}
    """)
    ui.lab.wait(*ui.lab.push())
    developer, viewer = ui.client("developer"), ui.client("viewer")
    text = words(developer.get("/runs/1"))
    assert re.search("Rerun failed jobs.*bad failed at Test.*the reason.*Timeline.*Hello.*All good", text)
    assert "Rerun" not in words(viewer.get("/runs/1")) + words(viewer.get("/runs/1/jobs/bad"))
    (ui.lab.project.scratch / "go").touch()
    developer.post("/api/runs/1/rerun", json={"failed": True})
    ui.lab.wait(1)
    assert re.search("Succeeded.*from an earlier attempt", words(developer.get("/runs/1")))
    assert "Notice: Hello" in words(developer.get("/runs/1/jobs/fine"))
    first = developer.get("/runs/1?attempt=1")
    assert "This is attempt 1 of 2" in words(first) and "Rerun" not in words(first)
    assert "/runs/1/jobs/bad?attempt=1" in first.text


def test_the_graph_follows_needs_into_called_workflows(lab):
    job = "runs-on: any, steps: [run: 'true']"
    lab.project.workflow(f"on: workflow_call\njobs: {{x: {{{job}}}, y: {{needs: x, {job}}}}}", "inner.yml")
    lab.project.jobs(f"""
        a: {{{job}}}
        call: {{needs: a, uses: ./.github/workflows/inner.yml}}
        z: {{needs: [a, call], strategy: {{matrix: {{n: [1, 2]}}}}, {job}}}
    """)
    lab.start().wait(*lab.push())
    graph = graph_of(lab.server.operations.load(1), {})
    assert [(box.job, len(box.legs)) for box in graph.boxes] == [("a", 1), ("call/x", 1), ("call/y", 1), ("z", 2)]
    assert len({box.x for box in graph.boxes}) == 4 and len(graph.edges) == 3


def test_the_queue_and_devices_say_who_holds_what(project, request):
    project.configure('[machine]\nlabels = ["any"]\n[[devices]]\nid = "npu0"\nlabels = ["npu"]')
    project.jobs(f"""
        soak: {{runs-on: npu, strategy: {{matrix: {{n: [1, 2]}}}}, steps: [run: "{AWAIT}"]}}
        gpu: {{runs-on: h100, steps: [run: 'true']}}
        ship: {{runs-on: any, environment: pypi, steps: [run: 'true']}}
        later: {{needs: ship, runs-on: any, steps: [run: 'true']}}
    """)
    ui = request.getfixturevalue("ui")
    ui.lab.server.environments.put(ui.lab.repo.id, EnvironmentRules("pypi", reviewers=["mira"]))
    ui.lab.push(), ui.lab.push(origin="fork", actor="stranger")
    get, admin = ui.client("developer").get, ui.client("admin")
    eventually(lambda: "with npu0" in words(get("/queue")) and "soak (1)" in words(get("/runs/1")))
    for reason in "the commit of stranger needs", "approval of mira", "no machine has the label 'h100'", "npu free":
        assert reason in words(get("/queue"))
    assert re.search("You are not one of its reviewers.*later", words(get("/runs/1")))
    assert "Approve Reject" in words(admin.get("/runs/1"))
    assert re.search(r"npu0 .*In use soak \(1\)", text := words(get("/devices"))) and "Quarantine" not in text
    assert re.search(r"% of (\d+m )?\d+s", text) and "7 days" not in text
    admin.put("/api/devices/npu0/quarantine", json={"reason": "it smokes"})
    assert re.search("Quarantined it smokes .* Restore", words(admin.get("/devices")))


def test_a_badge_shows_the_branch_and_its_key_opens_nothing_else(ui):
    lab, server = ui.lab, ui.lab.server
    other = server.repos.add(new_repo_record("other", "/nowhere", poll_seconds=0))
    lab.project.steps("- run: 'true'")
    lab.wait(*lab.push())
    get, viewer = ui.client().get, ui.client("viewer")
    path = html.unescape(re.search(r"(/badges/compiler/.*?)\)", viewer.get("/repos/compiler").text)[1])
    lab.project.steps("- run: 'false'")
    lab.wait(*lab.push(origin="upload")), lab.wait(*lab.push(pull=1))
    assert ElementTree.fromstring(get(path).text).get("aria-label").endswith(": passing")
    lab.wait(*lab.push())
    assert ElementTree.fromstring(get(f"{path}&label=%3C%22%00").text).get("aria-label") == '<": failing'
    assert "no status" in get(f"{path}&branch=topic").text
    for closed in f"/badges/compiler/main.yml.svg?key={badge_key(server, other)}", "/badges/compiler/main.yml.svg":
        assert get(closed).status_code == 401
    assert get(f"/runs/1?key={badge_key(server, lab.repo)}").status_code == 401
    assert "Its workflows cannot be read" in words(viewer.get("/repos/other"))


def badge_text(ui):
    key = badge_key(ui.lab.server, ui.lab.repo)
    svg = ui.client().get(f"/badges/compiler/main.yml.svg?key={key}").text
    return ElementTree.fromstring(svg).get("aria-label").partition(": ")[2]


def test_a_badge_keeps_failing_until_a_rerun_passes(ui):
    lab, operations, scratch = ui.lab, ui.lab.server.operations, ui.lab.project.scratch
    lab.project.steps("- run: 'true'")
    lab.wait(*lab.push())
    lab.project.steps("""- run: 'test -e "$SCRATCH/mended"; while test -e "$SCRATCH/slow"; do sleep 0.02; done'""")
    (run,) = lab.push()
    assert (lab.wait(run)["result"], badge_text(ui)) == ("failure", "failing")
    (scratch / "mended").touch(), (scratch / "slow").touch()
    operations.rerun(run, User("pat"), only_failed=False)
    assert badge_text(ui) == "failing"
    operations.cancel(run, User("pat"), force=True)
    assert (lab.wait(run)["result"], badge_text(ui)) == ("cancelled", "failing")
    (scratch / "slow").unlink()
    lab.project.steps("- run: 'true'")
    for other in {"ref": "refs/tags/main"}, {"is_late": True}, {"origin": "upload"}, {"pull": 1}:
        assert (lab.wait(*lab.push(**other))["result"], badge_text(ui)) == ("success", "failing")
    assert re.findall('href="/runs/(.)" title', ui.client("viewer").get("/repos").text) == ["1", "2", "4"]
    operations.rerun(run, User("pat"), only_failed=False)
    assert (lab.wait(run)["result"], badge_text(ui)) == ("success", "passing")


def test_a_badge_fails_for_a_job_that_timed_out(ui, monkeypatch):
    ui.lab.project.steps("- run: 'true'")
    ui.lab.wait(*ui.lab.push())
    monkeypatch.setattr("bringup.job.runner.DEFAULT_TIMEOUT_SECONDS", 0.2)
    ui.lab.project.steps("- run: sleep 60")
    assert (ui.lab.wait(*ui.lab.push())["result"], badge_text(ui)) == ("cancelled", "failing")


def test_a_badge_is_not_green_for_what_did_not_run(ui):
    for systems, text in ("any", "passing"), ("any, windows", "passing, 1 not run"), ("windows", "not run"):
        job = f"strategy: {{matrix: {{os: [{systems}]}}}}, runs-on: '${{{{ matrix.os }}}}', steps: [run: 'true']"
        ui.lab.project.workflow(f"on: push\njobs:\n  test: {{{job}}}")
        ui.lab.wait(*ui.lab.push())
        assert badge_text(ui) == text


def test_viewers_share_one_feed_that_skips_to_the_end(ui):
    ui.lab.project.steps(f"- run: '{AWAIT}; seq 200000'")
    ui.lab.push()
    eventually(lambda: ui.lab.show(1)["jobs"] and ui.lab.show(1)["jobs"][0]["steps"])
    stream = ui.client("viewer").stream
    with stream("GET", "/runs/1/log/live?job=main") as one, stream("GET", "/runs/1/log/live?job=main") as two:
        eventually(lambda: [own.viewers for own in feed._feeds.values()] == [2])
        (ui.lab.project.scratch / "go").touch()
        for sent in one.read(), two.read():
            assert b"<span>200000</span>" in sent and sent.endswith(b"event: end\ndata:\n\n")
            assert sent.count(b"<time>") < 20_000
    assert not feed._feeds
