"""The commands that only a server has."""

from project import eventually

DEPLOY = """
on: {workflow_dispatch: {inputs: {card: {default: none}}}}
jobs:
  deploy:
    runs-on: any
    environment: prod
    steps:
      - run: say ${{ inputs.card }} ${{ vars.PLACE }} ${{ secrets.KEY == 'open sesame' }}
"""


def test_from_adding_a_repository_to_an_approved_run(laptop, server):
    name = laptop.workflow(DEPLOY).push().repo
    added = laptop.admin("repo", "add", name, "../upstream.git", "--poll", "0")
    assert f"{server.url}/hooks/{name}" in added.stdout, added
    for command in (
        "environment set prod --branch main --reviewer developer",
        "variable set PLACE lab --environment prod",
        "secret set KEY --environment prod",
        f"repo set {name} --poll 900 --share-with-all",
    ):
        assert (done := laptop.admin(*command.split(), stdin=b"open sesame\n")).code == 0, done
    assert f"{laptop.upstream}  git    every 900s  ok     all" in laptop.bringup("repo", "list").stdout
    assert laptop.admin("token", "create", "--role", "viewer", "--repo", name, name, "--repo", name).code == 0
    assert laptop.admin("token", "list", "--json").json[-1]["repos"] == [name]
    assert laptop.admin("token", "create", "--role", "viewer", "--repo", "missing", "--repo", name).code == 2
    assert laptop.bringup("secret", "list", "--environment", "prod", "--json").json[0]["protected"]

    process = laptop.begin("dispatch", name, "main", "--input", "card=n300", "--wait")
    run = str(int(process.stdout.readline()))
    eventually(lambda: server.api("GET", f"runs/{run}")["pending_reviews"])
    assert f"bringup approve {run}" in laptop.bringup("show", run).stdout
    assert laptop.bringup("approve", run).stdout == f"Approved the environment prod for run {run}.\n"
    done = laptop.finish(process)
    assert (done.code, done.stdout, laptop.bringup("logs", run).said) == (0, "", ["n300 lab true"])
    assert laptop.admin("audit", "--action", "run.approve", "--json").json[0]["actor"] == "developer"

    for command in "variable remove PLACE --environment prod", "environment remove prod", f"repo remove {name}":
        assert "is removed" in laptop.admin(*command.split()).stdout
    assert "error" in laptop.bringup("variable", "list").stderr


def test_a_secret_on_the_command_line_is_refused_and_not_repeated(laptop):
    for command in "secret set KEY --protected hunter2", "secret set KEY=hunter2", "repo add x /y --token hunter2":
        done = laptop.admin(*command.split())
        assert done.code == 2
        assert "hunter2" not in done.text


def test_the_servers_own_home_needs_no_variables(laptop, server):
    token = server.project.bringup("token", "create", "--role", "viewer", "--name", "ada", "--days", "1").stdout
    assert token.count("\n") == 1
    assert "takes the role admin" in laptop.bringup("token", "list", BRINGUP_TOKEN=token).stderr
    listed = server.project.bringup("token", "list", "--json", BRINGUP_URL=server.url).json
    laptop.admin("token", "revoke", str(listed[-1]["id"]))
    assert "refuses the token" in laptop.bringup("runs", BRINGUP_TOKEN=token).stderr
    elsewhere = server.project.bringup("runs", BRINGUP_URL=f"{server.url}/other")
    assert "BRINGUP_TOKEN is not" in elsewhere.stderr
    assert "no server runs in" in laptop.bringup("queue", BRINGUP_URL="").stderr


def test_drain_waits_for_the_jobs_that_run(laptop, server):
    laptop.steps("- run: echo > $SCRATCH/busy; until test -e $SCRATCH/rest; do sleep 0.05; done").add()
    first = laptop.dispatch()
    laptop.await_file("busy")
    process = laptop.begin("drain", "--wait", **server.env("admin"))
    assert b"1 running" in process.stdout.readline()
    second = laptop.dispatch()
    (laptop.scratch / "rest").touch()
    assert laptop.finish(process).code == 0
    assert (server.wait(first)["result"], server.api("GET", f"runs/{second}")["result"]) == ("success", None)
    laptop.admin("drain", "--undo")
    assert server.wait(second)["result"] == "success"
