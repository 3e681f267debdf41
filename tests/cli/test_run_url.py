"""`bringup run URL`, against the stand-in for GitHub's service."""

import time
from contextlib import closing

import pytest
from github_service import TOKEN
from repositories import fingerprint, git
from sandboxes import needs_sandbox

from bringup.errors import BringupError
from bringup.git.remote import GitCredentials, Remote
from bringup.git.source_cache import SourceCache
from bringup.runs.from_github.api import RunReader
from bringup.runs.from_github.clone import CachedClone
from bringup.runs.from_github.commit import find_commit
from bringup.runs.from_github.url import parse_run_url

WORKFLOW = ".github/workflows/ci.yml"
WITH_TOKEN = "--secret", f"GITHUB_TOKEN={TOKEN}"
LONG = "x" * 120

MANY_JOBS = f"""
on: [push, workflow_dispatch]
jobs:
  setup:
    runs-on: any
    outputs: {{chips: '["a", "b/c"]'}}
    steps: [run: say setup]
  build:
    needs: setup
    strategy: {{matrix: {{cc: [gcc, clang, {LONG}]}}}}
    runs-on: any
    env: {{KEY: "${{{{ secrets.KEY }}}}${{{{ vars.LEVEL }}}}${{{{ github.event.before }}}}"}}
    steps:
      - uses: actions/checkout@v4
      - run: say "${{{{ matrix.cc }}}} $(cat version) $GITHUB_REF $GITHUB_ACTOR"; test ${{{{ matrix.cc }}}} != clang
  chips:
    needs: setup
    strategy: {{matrix: {{chip: "${{{{ fromJSON(needs.setup.outputs.chips) }}}}"}}}}
    uses: ./.github/workflows/chip.yml
  lint:
    name: Style
    runs-on: any
    steps: [run: say style]
  check:
    name: lint
    runs-on: any
    steps: [run: say lint]
  mac:
    runs-on: macos-14
    steps: [run: say mac]
  deploy:
    needs: setup
    if: needs.setup.outputs.chips == ''
    runs-on: any
    steps: [run: say deploy]
"""
CHIP = """
on: workflow_call
jobs:
  test:
    name: Test ${{ matrix.part }}
    strategy: {matrix: {part: [1, 2]}}
    runs-on: any
    steps: [run: "true"]
"""
PULL_REQUEST = """
on: pull_request
jobs:
  test:
    runs-on: any
    steps:
      - uses: actions/checkout@v4
      - run: echo "said:" $(cat version) $(cat change) $GITHUB_REF $GITHUB_HEAD_REF $GITHUB_SHA
      - run: test "${{ secrets.KEY }}$GITHUB_TOKEN" = "" && test "${{ github.token }}" != TOKEN
""".replace("!= TOKEN", f"!= {TOKEN}")
READS_ANOTHER_REPOSITORY = """
      - {uses: actions/checkout@v4, with: {repository: lab/vault, path: vault}, continue-on-error: true}
      - run: test ! -e vault/key
"""


@pytest.fixture
def github(github_service, project):
    project.env["NO_PROXY"] = project.env["no_proxy"] = "127.0.0.1"
    github_service.private = False
    return github_service


@pytest.fixture
def run(github):
    github.git.push({WORKFLOW: MANY_JOBS, ".github/workflows/chip.yml": CHIP, "version": "old"})
    run = github.add_run()
    github.git.push({"version": "new"})
    return run


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://github.com/a/b/actions/runs/1", ("https://github.com", 1, None, None)),
        ("http://www.github.com/a/b/actions/runs/1/attempts/2/?pr=3", ("https://github.com", 1, 2, None)),
        ("github.com/a/b/actions/runs/1/job/5?pr=3#step:4:12", ("https://github.com", 1, None, 5)),
        ("https://me:pw@Git.Lab.example:8443/a/b/runs/5", ("https://git.lab.example:8443", None, None, 5)),
        ("https://github.com/a/b/pull/3/checks?check_run_id=5", ("https://github.com", None, None, 5)),
    ],
)
def test_urls_are_read_as_browsers_give_them(text, expected):
    url = parse_run_url(text)
    assert (url.repository.server_url, *url[1:]) == expected
    assert url.repository.name == "a/b"


@pytest.mark.parametrize(
    "text",
    ["https://github.com/a/b/pull/3/checks", "ftp://h/a/b/actions/runs/1", "https://[/", "https://h/../b/runs/1"],
)
def test_other_urls_are_refused(text):
    with pytest.raises(BringupError, match="is not the URL of a run or a job"):
        parse_run_url(text)


def test_a_token_is_not_sent_unencrypted():
    with pytest.raises(BringupError, match="would get the token unencrypted"):
        RunReader(parse_run_url("http://git.lab.invalid/a/b/actions/runs/1"), TOKEN)


def test_a_job_runs_at_its_commit_and_is_kept_for_a_shell(project, github, run):
    github.private = True
    project.git("remote", "set-url", "origin", github.repository_url)
    project.configure(f'[projects."lab/compiler".secrets]\nGITHUB_TOKEN = "{TOKEN}"\n')
    project.write({"version": "uncommitted"})
    before = fingerprint(project.root)

    outcome = project.run(github.add_finished_job(run, "build (clang)").url + "#step:3:1")
    assert outcome.results == {"setup": "success", "build (clang)": "failure"}, outcome
    assert (outcome.code, outcome.said) == (1, ["setup", "clang old refs/heads/main developer"])
    for unknown in "the secrets KEY:", "the variables LEVEL:", "github.event.before may differ":
        assert unknown in outcome.stderr
    assert project.bringup("shell", "--", "cat", "version").stdout == "old"
    assert fingerprint(project.root) == before


def test_a_run_selects_the_jobs_that_failed_in_its_attempt(project, github, run):
    failed = [f"build ({LONG}"[:97] + "...", "chips (b/c) / Test 2", "lint"]
    for name in *failed, "mac", "Test report":
        github.add_finished_job(run, name)
    github.add_finished_job(run, "build (gcc)", "success")
    run.attempt = 2
    github.add_finished_job(run, "lint", "success")

    outcome = project.bringup("run", "--json", "--isolation", "none", f"{run.url}/attempts/1", cwd=project.scratch)
    assert outcome.results == {**dict.fromkeys(["setup", *failed], "success"), "mac": "skipped"}, outcome
    assert "Not run: 'mac': 'macos-14' asks for macOS" in outcome.stderr
    assert "Not run: GitHub's job 'Test report' is not among the legs" in outcome.stderr
    assert "no job of run" in project.run(run.url).stderr


def test_a_job_that_does_not_run_here_is_no_success(project, github, run):
    for name, code, message in [
        ("mac", 2, "this machine would not run 'mac'"),
        ("chips (d) / Test 1", 1, "it has no leg 'chips (d) / Test 1'"),
        ("deploy", 2, "were skipped here"),
    ]:
        outcome = project.run(github.add_finished_job(run, name).url)
        assert outcome.code == code and message in outcome.stderr, outcome


def test_a_plan_has_the_tag_and_names_the_inputs(project, github):
    jobs = "jobs: {release: {if: github.ref_type == 'tag', runs-on: any, steps: [run: make]}}"
    github.git.push({WORKFLOW: "on: {workflow_dispatch: {inputs: {level: {default: '1'}}}}\n" + jobs})
    git(github.git.path(), "tag", "v1")
    job = github.add_finished_job(github.add_run("workflow_dispatch", ref="refs/tags/v1"), "release")
    outcome = project.bringup("plan", job.url)
    assert "1 of 1 leg would run" in outcome.stdout, outcome
    assert "the inputs level: they have their defaults" in outcome.stderr


def test_a_pull_request_runs_the_merge_that_it_had(project, github):
    github.git.push({WORKFLOW: PULL_REQUEST, "version": "old"})
    pull_request = github.git.open_pull_request({"change": "first"})
    run = github.add_run("pull_request", pull_request=pull_request)
    job = github.add_finished_job(run, "test", log=f"[command]git fetch origin +{run.sha}:refs/remotes/pull/1/merge")
    github.git.push({"version": "new"})
    later = github.git.push({"change": "second"}, "change-1")
    git(github.git.path(), "update-ref", "refs/pull/1/merge", later)

    guessed = project.run(job.url)
    assert guessed.said[0].startswith("old first refs/pull/1/merge change-1 "), guessed
    assert "which commit of main it was merged into" in guessed.stderr

    exact = project.run(job.url, *WITH_TOKEN)
    assert exact.said == [f"old first refs/pull/1/merge change-1 {run.sha}"], exact
    assert "which commit" not in exact.stderr
    assert [(call.status, call.authorization) for call in github.calls if "/blobs/" in call.path] == [(200, "")]


def commit_of(run, home):
    """Return the ref and the commit that `bringup run URL` finds for a run, and what it says of them."""
    reader = RunReader(parse_run_url(run.url), "")
    found = reader.run()
    with closing(SourceCache(home)) as source_cache:
        clone = CachedClone(source_cache, Remote(found.address.url, GitCredentials()))
        clone.update(None)
        commit = find_commit(found, found.jobs, reader, clone)
    return commit.ref, commit.sha, commit.caveat


def test_the_commit_of_a_release_a_target_and_a_merge_that_called_a_workflow(github, home, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    path, main = github.git.path(), github.git.head()
    pull_request = github.git.open_pull_request({"change": "first"})
    calling = github.add_run("pull_request", pull_request=pull_request)
    called = {"path": f"lab/compiler/{WORKFLOW}@{calling.sha}", "ref": calling.ref, "sha": calling.sha}
    calling.rest_fields["referenced_workflows"] = [{**called, "path": "lab/other/x.yml@main", "sha": main}, called]
    git(path, "update-ref", calling.ref, main)
    assert commit_of(calling, home) == ("refs/pull/1/merge", calling.sha, "")

    git(path, "tag", "v1", main)
    stable = github.git.push({"version": "stable"}, "v1")
    assert commit_of(github.add_run("release", ref="refs/tags/v1"), home) == ("refs/tags/v1", main, "")

    pull_request["base"] |= {"ref": "v1", "sha": stable}
    ref, sha, caveat = commit_of(github.add_run("pull_request_target", pull_request=pull_request), home)
    assert (ref, sha) == ("refs/heads/main", main) and "which commit of main ran" in caveat


@needs_sandbox
def test_a_fork_is_isolated_and_gets_no_secret(project, github, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", f"{int(time.time()) - 60} +0000")
    github.private = True
    github.git.push({"key": "hush"}, repository="lab/vault")
    header = GitCredentials(token=TOKEN).header
    project.git("config", "--global", f"http.{github.url}/.extraheader", header)
    github.git.push({WORKFLOW: PULL_REQUEST + READS_ANOTHER_REPOSITORY, "version": "stale"})
    stale = github.git.head()
    github.git.push({"version": "old"})
    pull_request = github.git.open_pull_request({"change": "theirs"}, fork=True)
    pull_request["base"]["sha"] = stale
    job = github.add_finished_job(github.add_run("pull_request", pull_request=pull_request), "test")
    monkeypatch.delenv("GIT_COMMITTER_DATE")
    github.git.push({"version": "new"})

    assert "does not run without isolation" in project.run(job.url, *WITH_TOKEN).stderr
    secrets = "--secret", "GITHUB_TOKEN", "--secret", "KEY=hush-hush"
    first = project.run(job.url, "--isolation", "auto", *secrets, GITHUB_TOKEN=TOKEN)
    for outcome in first, project.bringup("rerun", GITHUB_TOKEN=TOKEN, KEY="hush-hush"):
        assert (outcome.code, outcome.said) == (0, [f"old theirs refs/pull/1/merge change-1 {job.run.sha}"]), outcome


def test_refusals_have_remedies(project, github, run):
    def error(*arguments):
        outcome = project.run(*arguments)
        assert outcome.code == 2
        return outcome.stderr

    github.private = True
    assert "or is private; pass a token" in error(run.url)
    assert "Bad credentials" in error(run.url, "--secret", "GITHUB_TOKEN=wrong")
    github.rate_limit(600)
    assert "the rate limit is reached" in error(run.url, *WITH_TOKEN)

    github.calls.clear()
    project.configure('[projects."lab/compiler".secrets]\nGITHUB_TOKEN = "for-github.com"\n')
    assert f"may not be meant for {github.url}" in error(run.url)
    assert github.calls == []
