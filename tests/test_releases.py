# ruff: noqa: F811
"""What earlier releases stored still opens, and what they offered remains.

Each release is taken from this repository's history and run for real. Add a new one to RELEASES.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from fleets import fleet  # noqa: F401
from project import eventually
from sandboxes import needs_sandbox
from serving import serving  # noqa: F401

RELEASES = ["b59cf7f", "8c3fb78"]
RELEASES_WITH_SERVER = RELEASES[1:]

WORKFLOW = """
    on: [push, workflow_dispatch]
    jobs:
      build:
        runs-on: any
        steps:
          - uses: actions/checkout@v4
          - {uses: actions/cache@v4, id: cache, with: {path: tree, key: llvm}}
          - run: echo "said:${{ steps.cache.outputs.cache-hit }}" $(cat tree/file); mkdir -p tree; echo a > tree/file
          - {uses: actions/upload-artifact@v4, with: {name: wheel, path: README}}
      test:
        needs: build
        runs-on: any
        steps:
          - uses: actions/checkout@v4
          - {id: early, run: 'echo "$KEY" > key; echo A=b >> $GITHUB_ENV; echo c=d >> $GITHUB_OUTPUT'}
          - run: test -e mended; echo "said:$A ${{ steps.early.outputs.c }}" $(wc -c < key) $(grep -c ^hunter key)
    env: {KEY: "${{ secrets.KEY }}"}
    """
SECRET = "--secret", "KEY=hunter2-hunter2"

# Prints the flags and the choices of every command and subcommand, from their help.
LIST_FLAGS = r"""
import contextlib, io, json, re
from bringup.cli.main import main

def visit(words):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        main([*words, "--help"])
    text = out.getvalue()
    headings = " ".join(re.findall(r"(?m)^  ([-{].*?)(?:  |$)", text))
    found[" ".join(words)] = re.findall(r"--[\w-]+|(?<=[{,])[\w-]+", headings)
    listed = text.partition("\ncommands:\n")[2] if words else text
    for name in re.findall(r"(?m)^    ([a-z]+)\b" if words else r"(?m)^ {2,4}([a-z]+)(?:  |$)", listed):
        visit([*words, name])

found = {}
visit([])
print(json.dumps(found))
"""


@pytest.fixture
def release(request, tmp_path):
    """The variables under which `bringup` is that release."""
    root = Path(__file__).parent.parent
    archive = subprocess.run(["git", "archive", request.param, "src"], cwd=root, capture_output=True)
    if archive.returncode:
        pytest.skip("needs this repository's whole history")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    return {"PYTHONPATH": str(tmp_path / "src")}


def missing(old, new, path=""):
    """The places where `new` lacks or changes something of `old`. Objects may gain fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [place for key in old for place in missing(old[key], new.get(key, "<absent>"), f"{path}/{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [
            place
            for index, pair in enumerate(zip(old, new, strict=True))
            for place in missing(*pair, f"{path}/{index}")
        ]
    return [] if old == new else [f"{path}: {old!r} became {new!r}"]


@pytest.mark.parametrize("isolation", ["none", pytest.param("sandbox", marks=needs_sandbox)])
@pytest.mark.parametrize("release", RELEASES, indirect=True)
def test_a_laptops_home_opens_whole_and_its_kept_job_resumes(project, release, isolation):
    project.configure('[[devices]]\nid = "card0"')
    project.workflow(WORKFLOW).commit({})
    assert project.run("--isolation", isolation, *SECRET, **release).code == 1
    assert project.bringup("devices", "quarantine", "card0", "--reason", "hot", **release).code == 0
    questions = [("show", "1"), ("runs",), ("artifacts", "1"), ("cache",), ("devices",)]
    before = [project.bringup(*words, "--json", **release).json for words in questions]
    log = project.bringup("logs", "1", **release).stdout

    assert all(before)
    assert missing(before, [project.bringup(*words, "--json").json for words in questions]) == []
    assert project.bringup("logs", "1").stdout == log
    assert project.bringup("shell", "1", "--", "touch", "mended").code == 0
    resumed = project.bringup("resume", "1", *SECRET)
    assert (resumed.code, resumed.said) == (0, ["b d 16 1"]), resumed
    assert project.bringup("rerun", "1", *SECRET).said == ["true a"]


@pytest.mark.parametrize("release", RELEASES_WITH_SERVER, indirect=True)
def test_a_servers_home_opens_whole_and_its_routes_remain(project, serving, release):
    project.workflow(WORKFLOW)
    serving.tokens = {"admin": ""}  # making tokens here would migrate the database before the release has it
    serving.start(**release)
    serving.tokens = dict.fromkeys(("admin", "developer"), (project.home / "token").read_text().strip())
    serving.tokens["viewer"] = serving.api("POST", "tokens", {"role": "viewer"})["token"]
    serving.add_repo()
    serving.api("PUT", "repos/compiler/secrets/KEY", {"value": "hunter2-hunter2"})
    assert serving.wait(serving.dispatch())["result"] == "failure"
    paths = "runs/1", "runs/1/artifacts", "cache", "repos/compiler/secrets", "tokens", "audit"
    document = serving.api("GET", "openapi.json")
    if "/api/login" not in document["paths"]:
        assert "runs an older bringup" in project.bringup("login", serving.url).stderr
    for command in ("show", "cache"):  # they leave out what the release has no route for
        assert project.bringup(command, **serving.env()).code == 0
    before = [serving.api("GET", path) for path in paths]
    serving.stop()

    serving.start()
    assert serving.api("GET", "me", role="viewer")["repos"] is None
    assert serving.api("GET", "repos/compiler", role="viewer")["shared_with"] == "all"
    assert missing(before, [serving.api("GET", path) for path in paths]) == []
    assert missing(without_words(document), without_words(serving.api("GET", "openapi.json"))) == []
    assert project.bringup("shell", "1", "--", "touch", "mended", **serving.env()).code == 0
    assert project.bringup("resume", "1", **serving.env()).said == ["b d 16 1"]
    assert project.bringup("rerun", "1", **serving.env()).said == ["true a"]
    eventually(lambda: "is failing on main" in serving.output)
    assert re.findall(r"is failing on main.*(attempt=\d)", serving.output) == ["attempt=3"]  # and none from its past


ROLLING = """
    long:
      runs-on: any
      steps:
        - run: echo $$ > $SCRATCH/long-$GITHUB_RUN_ID; until test -e $SCRATCH/go; do sleep 0.05; done; say long
        - {uses: actions/upload-artifact@v4, with: {name: wheel, path: "${{ github.event_path }}"}}
    test:
      needs: long
      runs-on: npu
      steps:
        - uses: actions/checkout@v4
        - {uses: actions/download-artifact@v4, with: {name: wheel, path: got}}
        - {uses: actions/cache/save@v4, with: {path: README, key: llvm}}
        - run: rm README
        - {uses: actions/cache/restore@v4, with: {path: README, key: llvm}}
        - run: say $(cat README) $(ls got) $BRINGUP_DEVICES ${#KEY}; echo "::metric name=speed::3"; test -e mended
          env: {KEY: "${{ secrets.KEY }}"}
    """
READS_CACHE_ONLY = "on: workflow_dispatch\njobs: {main: {runs-on: any, cache-mode: read, steps: [run: 'true']}}"


@pytest.mark.parametrize("release", RELEASES_WITH_SERVER[-1:], indirect=True)
def test_the_last_releases_agent_works_through_and_after_an_upgrade_of_its_server(project, fleet, release):
    def machine():
        return fleet.api("GET", "machines")[0]

    def reasons():
        return str(fleet.api("GET", "queue")["waiting"])

    fleet.configure(timing="")
    fleet.tokens = {"admin": ""}
    fleet.start(**release)
    fleet.tokens = dict.fromkeys(("admin", "developer"), (project.home / "token").read_text().strip())
    fleet.tokens["agent"] = fleet.api("POST", "tokens", {"role": "agent"})["token"]
    card = '[[devices]]\nid = "npu0"\nlabels = ["npu"]'
    old = fleet.agent("box", config=card, **release)
    project.workflow(READS_CACHE_ONLY, "newer.yml")
    fleet.push_jobs(ROLLING)
    fleet.api("PUT", "repos/compiler/secrets/KEY", {"value": "hunter2-hunter2"})
    run = fleet.dispatch()
    project.await_file(f"long-{run}")
    fleet.api("PUT", "machines/box/drain")
    fleet.stop()

    fleet.start()
    assert (machine()["drained"], machine()["outdated"], machine()["version"]) == (True, True, "0.1.0")
    fleet.api("DELETE", "machines/box/drain")
    cancelled = fleet.dispatch()
    project.await_file(f"long-{cancelled}")
    fleet.api("POST", f"runs/{cancelled}/cancel", {})
    assert fleet.wait(cancelled)["result"] == "cancelled"
    (project.scratch / "go").touch()
    long, test = fleet.wait(run)["jobs"]
    assert (long["result"], long["interruptions"], test["result"]) == ("success", [], "failure")
    assert project.bringup("logs", str(run), **fleet.env()).said == ["long", "hello event.json npu0 15"]
    eventually(lambda: [device["state"] for device in fleet.api("GET", "devices")] == ["free"])
    developer = fleet.client(token=fleet.api("POST", "tokens", {"role": "developer"})["token"])
    assert (
        "lacks the limits on a developer's shell" in developer.post(f"/api/runs/{run}/shell", json={"job": "test"}).text
    )
    assert project.bringup("shell", str(run), "--", "touch", "mended", **fleet.env()).code == 0

    newer = fleet.dispatch("newer.yml")
    fleet.api("POST", f"runs/{run}/resume", {})
    eventually(lambda: reasons().count("box must be upgraded, since the job needs") == 2)
    assert "'cache-mode'" in reasons() and "the limits on untrusted runs" in reasons()
    assert machine()["state"] == "ready" and old.stop() == 0
    fleet.agent("box", config=card)
    assert [fleet.wait(one)["result"] for one in (newer, run)] == ["success", "success"]
    assert not machine()["outdated"]


def without_words(value):
    """An OpenAPI document without what may be reworded or may grow."""
    if isinstance(value, list):
        return (
            {item["name"]: without_words(item) for item in value}
            if is_parameters(value)
            else list(map(without_words, value))
        )
    if not isinstance(value, dict):
        return value
    words = "description", "summary", "title"
    free = {"info", "required"} | {key for key in words if isinstance(value.get(key), str)}
    if isinstance(value.get("enum"), list):
        value = value | {"enum": dict.fromkeys(value["enum"], "allowed")}
    return {key: without_words(item) for key, item in value.items() if key not in free}


def is_parameters(items):
    return all(isinstance(item, dict) and "in" in item for item in items)


@pytest.mark.parametrize("release", RELEASES, indirect=True)
def test_every_command_and_flag_remains(release):
    old, new = (
        json.loads(subprocess.run([sys.executable, "-c", LIST_FLAGS], env=env, capture_output=True, check=True).stdout)
        for env in (os.environ | release, os.environ)
    )
    assert {"--isolation", "sandbox", "--matrix"} <= set(old["run"])
    assert "image add" in new and "image add" not in old
    assert [(command, flag) for command in old for flag in old[command] if flag not in new.get(command, ())] == []
