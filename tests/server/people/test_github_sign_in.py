"""People sign in with a mock of GitHub. `test_gitea_sign_in.py` has a real forge and a real browser."""

import os
import re
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from mock_github_sign_in import CLIENT_ID, CLIENT_SECRET, MockGitHubSignIn
from project import eventually
from web_ui import WebUi

from bringup.config.reader import load_settings
from bringup.errors import BringupError
from bringup.server.people import people, role_cache
from bringup.server.runs.planning import RunTrigger
from bringup.server.settings import read_settings
from bringup.server.triggers.registration import new_repo_record
from bringup.store.vault import SecretScope

ADA, BOB, OWNER, STRANGER = 1, 2, 3, 4


class Team:
    def __init__(self, lab, github, monkeypatch):
        self.lab, self.github, self.elapsed = lab, github, 0
        clock = SimpleNamespace(monotonic=lambda: time.monotonic() + self.elapsed)
        for module in people, role_cache:
            monkeypatch.setattr(module, "time", clock)
        github.logins = {ADA: "ada", BOB: "bob", OWNER: "Owner", STRANGER: "stranger"}
        github.levels = {(ADA, "lab/one"): "push", (BOB, "lab/two"): "pull"}
        self.configure()
        self.ui = WebUi(lab.start())
        for name in "one", "two":
            self.add_repo(name)

    def configure(self, more=""):
        self.lab.project.configure(f"""
            [server.sign_in]
            forge = "github"
            url = "{self.github.url}"
            client_id = "{CLIENT_ID}"
            client_secret = "{CLIENT_SECRET}"
            admins = ["owner"]
            {more}
        """)

    def restart(self):
        self.ui.close()
        self.lab.close()
        self.ui = WebUi(self.lab.start())

    def add_repo(self, name, host=None):
        url = f"{host or self.github.url}/lab/{name}"
        return self.lab.server.repos.add(new_repo_record(name, url, forge="github", poll_seconds=0))

    def callback_url(self, browser, account, target="/"):
        return self.github.authorize(browser.get("/login/forge", params={"next": target}).headers["location"], account)

    def try_sign_in(self, account, target="/"):
        browser = self.ui.client()
        return browser, browser.get(self.callback_url(browser, account, target))

    def sign_in(self, account):
        browser, response = self.try_sign_in(account)
        assert response.status_code == 303, response.text
        return browser

    def confirm(self, browser, code):
        csrf = re.search('data-csrf="(.*?)"', browser.get("/login/code").text)[1]
        return browser.post("/login/code", data={"csrf": csrf, "code": code})

    def token(self, account):
        """The token of `bringup login`."""
        login = self.ui.client().post("/api/login").json()
        assert self.confirm(self.sign_in(account), login["code"].lower().replace("-", " ")).status_code == 200
        return self.ui.client().post("/api/login/token", json={"secret": login["secret"]}).json()["token"]

    def me(self, token):
        return self.ui.client().get("/api/me", headers={"Authorization": f"Bearer {token}"})

    def people(self):
        return {person["name"]: person for person in self.ui.client("admin").get("/api/people").json()}


@pytest.fixture
def team(lab, monkeypatch):
    with closing(MockGitHubSignIn()) as github:
        team = Team(lab, github, monkeypatch)
        yield team
        team.ui.close()


def repos_of(browser):
    return browser.get("/api/me").json()["repos"]


def test_roles_follow_the_rights_on_this_forge_alone(team):
    levels = {"a": "pull", "b": "triage", "c": "push", "d": "maintain", "e": "admin"}
    for name in (*levels, "open"):
        team.add_repo(name)
    team.add_repo("elsewhere", "http://127.0.0.1:1")
    team.github.public = {"lab/open", "lab/b"}
    team.github.levels |= {(ADA, f"lab/{name}"): level for name, level in levels.items()}
    team.github.levels |= {(ADA, "lab/elsewhere"): "admin", (ADA, "local/compiler"): "admin"}
    ada, owner = team.sign_in(ADA), team.sign_in(OWNER)

    roles = {"a": "viewer", "b": "viewer", "c": "developer", "d": "developer", "e": "admin", "one": "developer"}
    assert team.people()["ada"]["roles"] == {f"lab/{name}": role for name, role in (roles | {"open": "viewer"}).items()}
    assert [ada.get(f"/api/{path}").status_code for path in ("people", "tokens", "repos/two")] == [403, 403, 404]
    assert ada.get("/api/agent/jobs").status_code == 403
    assert [token["name"] for token in owner.get("/api/tokens").json()] == ["admin"]

    _, refusal = team.try_sign_in(STRANGER)
    assert (refusal.status_code, "stranger has no access to any repository" in refusal.text) == (403, True)
    assert list(team.people()) == ["ada", "Owner"]
    team.configure("allow_strangers = true")
    team.restart()
    assert repos_of(team.sign_in(STRANGER)) == ["b", "open"]


def test_a_sign_in_is_bound_to_its_browser_and_leads_to_no_other_site(team):
    browser, other = team.ui.client(), team.ui.client()
    callback = team.callback_url(browser, ADA, "/runs/1?x=1#L2")
    assert other.get(callback).status_code == 403
    own = team.callback_url(other, BOB)
    assert other.get(callback).status_code == 403
    stolen_code = re.search("code=\\w+", callback)[0]
    assert "gives no token" in other.get(re.sub("code=\\w+", stolen_code, own)).text  # PKCE
    assert "did not allow" in other.get(f"{own}&error=access_denied").text
    assert other.get("/api/me").status_code == 401
    assert other.get(callback, headers={"Cookie": "bringup-sign-in=AAAA"}).status_code == 403

    callback = team.callback_url(browser, ADA, "/runs/1?x=1#L2")
    assert browser.get(callback).headers["location"] == "/runs/1?x=1#L2"
    assert browser.get(callback).status_code == 403
    for target in "//example.com", "/\\example.com", "https://example.com":
        assert team.try_sign_in(ADA, target)[1].headers["location"] == "/"


def test_rights_end_within_five_minutes_even_if_the_forge_is_down(team, monkeypatch):
    team.github.levels[ADA, "lab/two"] = "pull"
    token = team.token(ADA)
    del team.github.levels[ADA, "lab/two"]
    calls = len(team.github.calls)
    team.elapsed += 100
    assert (team.me(token).json()["repos"], len(team.github.calls)) == (["one", "two"], calls)
    team.elapsed += 171
    assert team.me(token).json()["repos"] == ["one"]
    assert len(team.github.calls) == calls + 3  # one for the account, and one for each repository

    team.github.levels[ADA, "lab/new"] = "pull"
    team.add_repo("new")
    eventually(lambda: team.me(token).json()["repos"] == ["new", "one"])

    team.github.outage = 502
    team.elapsed += 181
    assert team.me(token).status_code == 200
    team.elapsed += 90
    refusal = team.me(token)
    assert refusal.status_code == 503
    assert re.match("your rights cannot be checked at GitHub: .* 502", refusal.json()["cause"])

    monkeypatch.setattr(people, "_WAIT_SECONDS", 0.01)
    team.github.outage = None
    team.github.is_answering.clear()
    team.elapsed += 61
    assert team.me(token).status_code == 503
    assert team.ui.client("viewer").get("/api/repos").status_code == 200
    team.github.is_answering.set()
    eventually(lambda: team.me(token).status_code == 200)

    team.github.levels.clear()
    team.elapsed += 271
    eventually(lambda: team.me(token).status_code != 503)
    assert "ada has no access to any repository" in team.me(token).json()["cause"]


def test_a_repository_that_fails_hides_only_itself_and_one_error_hides_nothing(team):
    team.github.levels[ADA, "lab/two"] = "push"
    token, everyone = team.token(ADA), team.ui._app.state.people
    person, two = everyone.named("ada").id, team.lab.server.repos.named("two").id
    team.github.broken.add("lab/two")
    team.elapsed += 181
    eventually(lambda: team.me(token) and everyone._signed_in[person].cache.failure)
    assert team.me(token).json()["repos"] == ["one", "two"]
    team.elapsed += 60
    eventually(lambda: team.me(token).json()["repos"] == ["one"])
    assert repos_of(team.sign_in(ADA)) == ["one"]
    assert everyone.are_roles_unknown(person, two)  # so a borrowing of it goes on

    refusal = team.try_sign_in(BOB)[1].text  # who has no other
    assert ("failed to answer for a repository" in refusal, "lab/two" in refusal) == (True, False)
    team.github.broken.clear()
    team.elapsed += 181
    eventually(lambda: team.me(token).json()["repos"] == ["one", "two"])


def test_whoever_takes_the_name_of_a_deleted_repository_gets_no_role_and_no_run(team, caplog):
    unvisited = team.add_repo("unvisited")
    team.github.access_tokens["its-own"] = OWNER
    team.github.levels[OWNER, "lab/unvisited"] = "pull"
    team.lab.server.vault.put(SecretScope(unvisited.id), "credential", "TOKEN", "its-own")
    team.ui._app.state.people.repo_ids.read_missing()  # this application has no periodic tasks
    team.sign_in(ADA)  # which tells the id of lab/one, that has no credentials
    team.restart()

    team.github.repo_ids |= {"lab/one": 1, "lab/unvisited": 2}
    team.github.levels |= {(BOB, "lab/one"): "admin", (BOB, "lab/unvisited"): "admin"}
    assert repos_of(team.sign_in(BOB)) == ["two"]
    assert "lab/one is now another repository at GitHub" in caplog.text
    with pytest.raises(BringupError, match="lab/unvisited is now another repository"):
        team.lab.server.launcher.start(unvisited, RunTrigger("key", "push", "refs/heads/main", "a" * 40, "bob"))
    team.lab.server.repos.remove(unvisited)
    team.add_repo("unvisited")
    assert repos_of(team.sign_in(BOB)) == ["two", "unvisited"]


def test_forge_tokens_are_encrypted_renewed_and_outlast_a_restart(team):
    ada = team.token(ADA)
    team.github.is_app = False
    bob = team.token(BOB)
    team.github.is_app = True
    stored = (team.lab.project.home / "bringup.db").read_bytes()
    assert not any(token.encode() in stored for token in (*team.github.access_tokens, *team.github.refresh_tokens, ada))

    for _ in range(2):  # a refresh token works once, so the second time needs the stored new one
        team.github.access_tokens.clear()
        team.restart()
        assert team.me(ada).json()["repos"] == ["one"]
    assert team.me(bob).status_code == 401  # his token was revoked, and an OAuth app's cannot be renewed
    assert team.people()["bob"]["logins"] == 0

    (team.lab.project.home / "vault.key").unlink()  # as in a backup without it
    team.restart()
    assert team.me(ada).status_code == 401
    ada = team.token(ADA)
    team.lab.project.configure("")
    team.restart()
    assert team.me(ada).status_code == 401
    assert "--with-token" in team.ui.client().post("/api/login").json()["remedy"]


def test_a_name_stays_with_the_account_that_first_had_it(team):
    team.sign_in(OWNER)
    team.github.logins |= {OWNER: "renamed", BOB: "owner"}
    assert team.sign_in(OWNER).get("/api/me").json()["name"] == "Owner"
    newcomer, refusal = team.try_sign_in(BOB)
    assert (refusal.status_code, newcomer.get("/api/me").status_code) == (409, 401)
    admin = team.ui.client("admin")
    assert admin.post("/api/tokens", json={"role": "developer", "name": "owner"}).status_code == 409
    assert admin.delete("/api/people/owner").status_code == 204
    assert team.sign_in(BOB).get("/api/me").json()["name"] == "owner"


def test_a_code_gives_one_token_and_signing_out_ends_all(team):
    anyone, browser = team.ui.client(), team.sign_in(ADA)
    first, second = anyone.post("/api/login").json(), anyone.post("/api/login").json()

    def poll(login):
        return anyone.post("/api/login/token", json={"secret": login["secret"]})

    assert poll(first).json() == {"token": None}
    assert team.confirm(browser, "BBBB-BBBB").status_code == 404
    assert team.ui.client("admin").post("/login/code", data={"code": first["code"]}).status_code == 403
    assert [team.confirm(browser, login["code"]).status_code for login in (first, second, first)] == [200, 200, 404]
    token = poll(first).json()["token"]
    assert (team.me(token).json()["name"], poll(first).status_code) == ("ada", 404)
    assert anyone.post("/login", data={"token": token}).status_code == 403
    assert team.people()["ada"]["logins"] == 2

    assert anyone.post("/api/logout", json={"token": team.ui.token("admin")}).status_code == 204
    assert team.ui.client("admin").post("/api/people/ADA/sign-out").status_code == 204
    assert [one.status_code for one in (team.me(token), browser.get("/api/me"), poll(second))] == [401, 401, 403]
    assert repos_of(team.sign_in(ADA)) == ["one"]
    assert team.me(token).status_code == 401


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('forge = "gitlab"', ":4: people cannot sign in with 'gitlab'"),
        ('forge = "gitea"', ":1: [server.sign_in] lacks 'url'"),
        ('forge = "gitea"\nurl = "https://me:pw@git"', ":5: 'url' is not an address"),
        ('forge = "github"\ncheck_seconds = 600', ":5: 'check_seconds' must be above 0, and at most 180"),
        ('forge = "github"', ":3: cannot get the secret 'client_secret': the variable UNSET is not set; set it"),
    ],
)
def test_a_mistake_in_the_settings_is_named(home, lines, message):
    write_config(home, f'client_secret = {{ env = "UNSET" }}\n{lines}')
    with pytest.raises(BringupError, match=re.escape(message)):
        read_settings(load_settings(home))


def test_an_empty_client_secret_is_refused(home):
    write_config(home, 'client_secret = { file = "/dev/null" }\nforge = "github"')
    with pytest.raises(BringupError, match=":3: the client secret is empty"):
        read_settings(load_settings(home))


def test_jobs_do_not_inherit_the_client_secret(home, monkeypatch):
    monkeypatch.setenv("CLIENT", "secret")
    write_config(home, 'client_secret = { env = "CLIENT" }\nforge = "github"')
    settings = read_settings(load_settings(home)).sign_in
    assert (settings.client_secret, settings.api_url) == ("secret", "https://api.github.com")
    assert "CLIENT" not in os.environ


def write_config(home, lines):
    Path(home.folder(), "config.toml").write_text(f'[server.sign_in]\nclient_id = "x"\n{lines}\n')


def test_a_borrowing_belongs_to_its_person_outlasts_a_restart_and_ends_with_their_right(team):
    team.configure('[[devices]]\n            id = "npu0"')
    team.restart()
    laptop = {"Authorization": f"Bearer {team.token(ADA)}"}
    team.lab.server.drain(draining=True)
    borrowing = team.ui.client().post("/api/borrowings", json={"labels": ["npu0"]}, headers=laptop).json()
    route = f"/api/borrowings/{borrowing['id']}"
    assert [team.sign_in(account).get(route).json()["is_own"] for account in (ADA, BOB)] == [True, False]

    def reason_after_check():
        team.ui.client().post(f"{route}/heartbeat", headers=laptop)
        team.ui._app.state.borrowings._check_all()  # this application has no periodic tasks
        return team.lab.show(int(borrowing["id"]))["reason"]

    team.restart()
    team.ui._app.state.borrowings._check_all()  # before the forge has been asked
    assert team.ui.client().get(route, headers=laptop).json()["state"] != "ended"
    team.github.levels[ADA, "lab/one"] = "pull"
    team.elapsed += 300
    eventually(reason_after_check)
    assert reason_after_check() == "ada no longer has the right to it"
