"""Two people sign in to a real server with a real Gitea and a real browser."""

import base64
import re
import shutil
import socket
import stat
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect
from project import BRINGUP, eventually
from real_gitea import PASSWORD, gitea  # noqa: F401
from serving import serving  # noqa: F401
from web_ui import chromium

WORKFLOW = """
on: workflow_dispatch
jobs:
  main:
    runs-on: any
    steps:
      - run: exit 1
"""


def add_private_repo(gitea, serving, name, member):  # noqa: F811
    gitea.api("POST", "/user/repos", {"name": name, "private": True})
    content = {"content": base64.b64encode(WORKFLOW.encode()).decode()}
    gitea.api("POST", f"/repos/lab/{name}/contents/.github/workflows/main.yml", content)
    gitea.api("PUT", f"/repos/lab/{name}/collaborators/{member}", {"permission": "write"})
    repo = {"name": name, "url": f"{gitea.url}/lab/{name}.git", "forge": "gitea", "poll_seconds": 0}
    serving.api("POST", "repos", repo | {"credentials": {"token": gitea.tokens["lab"]}})
    return serving.dispatch(repo=name)


def sign_in(browser, url, name):
    page = browser.new_context().new_page()
    page.set_default_timeout(120_000)
    # Gitea's forms work without its scripts and styles, which take seconds to load.
    page.route("**/assets/**", lambda route: route.abort())
    page.goto(url)
    page.get_by_role("link", name="Sign in with Gitea").click()
    page.fill("[name=user_name]", name)
    page.fill("[name=password]", PASSWORD)
    page.get_by_role("button", name="Sign In").click()
    page.get_by_role("button", name="Authorize Application").click()
    page.wait_for_url(url)
    return page


@contextmanager
def started(project, env, *arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*BRINGUP, *arguments], env=project.env | env, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the PATH")
def test_two_people_see_their_own_repositories_until_a_right_is_taken_away(gitea, serving, project):  # noqa: F811
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = serving.url = f"http://127.0.0.1:{free.getsockname()[1]}"
    application = {"name": "bringup", "redirect_uris": [f"{url}/login/callback"], "confidential_client": True}
    made = gitea.api("POST", "/user/applications/oauth2", application)
    project.write({"client-secret": made["client_secret"] + "\n"}, project.home)
    project.configure(f"""
        [machine]
        labels = ["any"]
        [server.sign_in]
        forge = "gitea"
        url = "{gitea.url}"
        client_id = "{made["client_id"]}"
        client_secret = {{ file = "client-secret" }}
        check_seconds = 1
    """)
    serving.start()
    own = add_private_repo(gitea, serving, "compiler", "ada")
    other = add_private_repo(gitea, serving, "runtime", "stranger")
    laptop = {"BRINGUP_HOME": str(project.folder / "laptop")}

    with chromium() as browser, started(project, laptop, "login", url) as login:
        ada = sign_in(browser, f"{url}/repos#top", "ada")
        stranger = sign_in(browser, f"{url}/repos", "stranger")
        for page, name, hidden_run in (ada, "compiler", other), (stranger, "runtime", own):
            expect(page.locator(".repos a.strong")).to_have_text([name])
            assert page.request.get(f"{url}/runs/{hidden_run}").status == 404
        stranger.get_by_role("button", name="Log out").click()
        stranger.get_by_role("link", name="Sign in with Gitea").wait_for()

        ada.goto(re.search(r"http\S+", login.stderr.readline())[0])
        ada.get_by_role("textbox").fill(re.search(r"\w{4}-\w{4}", login.stderr.readline())[0])
        ada.get_by_role("button", name="Confirm").click()
        ada.get_by_text("The command line is logged in as ada").wait_for()
        assert (login.stdout.read(), login.wait()) == (f"You are logged in to {url} as ada.\n", 0)
        saved = project.folder / "laptop" / "login.json"
        assert stat.S_IMODE(saved.stat().st_mode) == 0o600
        assert [run["id"] for run in project.bringup("runs", "--json", **laptop).json] == [own]

        serving.wait(own)
        with started(project, laptop, "shell", str(own), "--", "sh", "-c", "echo inside; cat") as shell:
            assert shell.stdout.readline() == "inside\n"
            gitea.api("PUT", "/repos/lab/runtime/collaborators/ada", {"permission": "read"})
            gitea.api("DELETE", "/repos/lab/compiler/collaborators/ada")
            assert shell.wait(120) != 0
            assert "cannot reach" not in shell.stderr.read()
        eventually(lambda: [ada.request.get(f"{url}/runs/{run}").status for run in (own, other)] == [404, 200])

    assert re.search(r"ada .* 2 +viewer of lab/runtime\n", project.bringup("people", "list").stdout)
    assert project.bringup("logout", **laptop).text == f"You are logged out of {url}.\n"
    assert not saved.exists()
    assert [person["logins"] for person in serving.api("GET", "people")] == [1, 0]
