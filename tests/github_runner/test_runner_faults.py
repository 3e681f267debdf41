"""What `bringup runner` says and does when GitHub, its credential or its arguments are at fault."""

import io
import os
import re
import tarfile

import pytest
from github_service import TOKEN
from hosted_runner import HostedRunner
from sandboxes import needs_sandbox

from bringup.errors import BringupError
from bringup.github_runner.api import RunnersApi, RunnerScope
from bringup.github_runner.releases import RunnerReleases
from bringup.system.stop_token import StopToken


@needs_sandbox
@pytest.mark.github_runner
def test_a_runner_that_is_too_old(runner, github_service):
    github_service.minimum_runner_version = "9.0.0"
    runner.start().await_output("The next try is in")
    assert re.search(r"too old \(.*is deprecated.*\); update .*, or leave out --runner-dir", runner.output)
    runner.stop()
    assert not github_service.runners


@needs_sandbox
@pytest.mark.github_runner
def test_an_idle_runner_says_when_github_goes_down(runner, github_service, stress):
    if not stress:
        pytest.skip("needs --stress")
    runner.start().wait_until(github_service.idle_runners)
    github_service.down = True
    runner.await_output("An idle runner cannot reach GitHub")
    github_service.down = False
    assert runner.finish(github_service.queue({"steps": [{"run": "true"}]}))["result"] == "success"


def release(script):
    """A release whose listener is a script."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in {"bin/Runner.Listener": f"#!/bin/sh\n{script}\n", "externals/node": ""}.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


@needs_sandbox
def test_an_outage_a_revoked_token_and_a_new_release(project, github_service):
    github, runner = github_service, HostedRunner(project, github_service, "")
    (token := project.folder / "token").write_text("\ufeffrevoked\r\n")
    github.runner_release = "2.1.0", release(f"cat {token} >&2; exit 7")
    try:
        runner.start("--token-file", str(token)).await_output("401 (Bad credentials); the token is revoked or expired")
        token.write_text(TOKEN)
        runner.await_output("too old")
        github.runner_release = "2.2.0", release("echo : Listening for Jobs; exec sleep 600")
        runner.await_output("Downloading actions-runner-linux")
        runner.wait_until(lambda: "2.2.0.tar.gz" in runner.output and len(github.runners) == 1)
        assert len(list(project.home.glob("github-runner/releases/*/bin"))) == 1
        pauses = list(map(int, re.findall(r"next try is in (\d+) s", runner.output)))
        assert pauses == sorted(set(pauses)) and TOKEN not in runner.output
        github.down = True
        runner.stop()
        assert re.search(r"stays registered until the next start: .* 503", runner.output)

        github.down = False
        github.rate_limit(900)
        runner.start().await_output("takes no more calls until")
        assert int(re.search(r"next try is in (\d+) s", runner.output)[1]) > 600
        runner.stop()
    finally:
        runner.close()


@needs_sandbox
def test_a_release_whose_output_cannot_be_read_runs_its_job_but_is_no_success(project, github_service, stress):
    if not stress:
        pytest.skip("needs --stress")
    runner = HostedRunner(project, github_service, "")
    script = """
        test -e $SCRATCH/ran && exec sleep 600
        export GITHUB_ENV=/__w/env GITHUB_PATH=/__w/path
        touch $GITHUB_ENV $GITHUB_PATH
        bash $ACTIONS_RUNNER_HOOK_JOB_STARTED && touch $SCRATCH/ran
    """
    github_service.runner_release = "3.0.0", release(script)
    try:
        runner.start("--jobs", "1").await_output("has ended: failure, since GitHub's runner reported no result")
        assert (project.scratch / "ran").exists()
        runner.stop()
    finally:
        runner.close()


def test_a_download_must_match_its_checksum_if_it_has_one(github_service, home, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    github_service.runner_release = "2.1.0", release("true")

    def tamper(method, path):
        if path.startswith("/downloads/"):
            github_service.runner_release = "2.1.0", release("false")

    github_service.obstacle = tamper
    releases = RunnerReleases(home, RunnersApi(RunnerScope.parse(github_service.repository_url), lambda: TOKEN))
    with pytest.raises(BringupError, match="does not match the checksum"), releases.using_current(StopToken()):
        pass

    github_service.gives_checksums = False
    releases.check_again()
    with releases.using_current(StopToken()) as downloaded:
        assert os.access(f"{downloaded.folder}/bin/Runner.Listener", os.X_OK)

    github_service.down = True
    releases.check_again()
    with releases.using_current(StopToken()) as kept:
        assert kept == downloaded


@pytest.mark.parametrize(
    ("url", "name", "api_url"),
    [
        ("https://github.com/lab", "lab", "https://api.github.com"),
        ("https://www.GitHub.com/orgs/lab/", "lab", "https://api.github.com"),
        ("https://github.com/lab/compiler.jl.git", "lab/compiler.jl", "https://api.github.com"),
        ("https://lab.ghe.com/lab/x", "lab/x", "https://api.lab.ghe.com"),
        ("https://git.example.com:8443/lab", "lab", "https://git.example.com:8443/api/v3"),
    ],
)
def test_the_api_follows_from_the_url(url, name, api_url):
    assert (RunnerScope.parse(url).name, RunnerScope.parse(url).api_url) == (name, api_url)


@pytest.mark.parametrize(
    "url",
    [
        *("lab/compiler", "https://example.com", "https://example.com/a/b/actions", "https://example.com/a/.."),
        *("https://example.com/enterprises/lab", "https://me:token@example.com/lab", "http://example.com/lab"),
    ],
)
def test_other_urls_are_refused(url):
    with pytest.raises(BringupError):
        RunnerScope.parse(url)
