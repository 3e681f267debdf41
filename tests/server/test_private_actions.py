"""Private actions and reusable workflows: against a real Gitea, and GitHub's rules against the mock."""

# ruff: noqa: F811 - fixtures are imported

from contextlib import closing

import pytest
from fleets import fleet  # noqa: F401
from mock_github import TOKEN, MockGitHub, Refusal, app_credentials
from real_gitea import gitea  # noqa: F401

from bringup.config.model import load_config
from bringup.errors import BringupError
from bringup.server.repos.credentials import ForgeCredentials
from bringup.server.repos.private_actions import PrivateActions
from bringup.server.runs.operations import User
from bringup.server.runs.planning import RunTrigger
from bringup.server.triggers.registration import new_repo_record
from bringup.store.repo_sharing import RepoSharing
from bringup.store.repos import Repos
from bringup.store.vault import SecretScope, Vault


def action(words):
    return {"action.yml": f"runs: {{using: composite, steps: [{{shell: bash, run: say {words}}}]}}"}


FLOW = {".github/workflows/flow.yml": "on: workflow_call\njobs: {j: {runs-on: any, steps: [uses: $/]}}"}
CALL = "call: {uses: lab/tools/.github/workflows/flow.yml@main}"


def push(project, gitea, name, files=None, private=True):
    """Make a repository on Gitea, of `files` or else of the project. Returns its commit."""
    owner, _, short = name.partition("/")
    gitea.api("POST", "/user/repos", {"name": short, "private": private}, owner)
    root = project.folder / "pushed" / name if files else project.root
    project.commit(files or {}, root)
    project.git("push", "-q", gitea.push_url(owner).replace("compiler", short), "main", root=root)
    return project.git("rev-parse", "HEAD", root=root)


def test_who_gets_a_private_action_from_gitea(project, lab, gitea):
    sha = push(project, gitea, "lab/tools", action("private code") | FLOW)
    push(project, gitea, "stranger/open", action("open code"), private=False)
    push(project, gitea, "stranger/tools", action("private code"))
    gitea.api("PUT", "/repos/stranger/tools/collaborators/lab", {"permission": "read"}, "stranger")
    for name in "lab/tools", "lab/missing", "actions/setup":
        project.publish(name, action("on github.com") | FLOW, tag="main")
    project.configure('[projects."lab/granted"]\nprivate_actions = ["lab/*"]')
    lab.start()
    repos = {}
    lab.server.repos.remove(lab.repo)
    for name in "compiler", "site", "granted", "tokenless":
        push(project, gitea, f"lab/{name}", private=name == "compiler")
        record = new_repo_record(f"at-{name}", f"{gitea.url}/lab/{name}.git", forge="gitea", poll_seconds=0)
        repos[name] = lab.server.repos.add(record)
        if name != "tokenless":
            lab.server.vault.put(SecretScope(repos[name].id), "credential", "TOKEN", gitea.tokens["lab"])

    def output(name, uses=None, jobs=CALL, origin="repository", payload=None):
        (project.steps(f"- {uses}") if uses else project.jobs(jobs)).commit({})
        project.git("push", "-q", gitea.push_url("lab").replace("compiler", name), "main")
        lab.server.resource_provider.bare_repo(repos[name]).fetch()
        head = project.git("rev-parse", "HEAD")
        trigger = RunTrigger(head, "push", "refs/heads/main", head, "tester", payload, origin=origin)
        [run] = lab.server.launcher.start(repos[name], trigger)
        if origin == "fork" and not lab.show(run)["result"]:
            lab.server.operations.review(run, User("dev"), approved=True)
        return f"{lab.wait(run)}\n{lab.log(run)}"

    pinned = f"uses: lab/tools@{sha}"
    assert "said: private code" in output("compiler", pinned)
    assert "said: private code" in output("compiler")
    assert "said: private code" in output("granted", pinned)
    assert "said: open code" in output("site", "uses: stranger/open@main", origin="fork")
    assert "said: on github.com" in output("compiler", "uses: actions/setup@main")

    # All of these come after the server has mirrored it.
    checkout = f"{{uses: actions/checkout@v4, with: {{repository: lab/tools, ref: '{sha}', token: guess}}}}"
    refused = [
        ("this run is of a fork", output("compiler", pinned, origin="fork")),
        ("this run is of a fork", output("compiler", origin="fork")),
        ("fork of a public repository", output("granted", pinned, origin="fork")),
        ("lab/site is public", output("site", pinned)),
        ("it has another owner", output("compiler", "uses: stranger/tools@main")),
        ("cannot find the repository", output("tokenless", pinned)),
        ("cannot find the repository", output("compiler", checkout)),
        ("from_github", output("compiler", "uses: lab/missing@main")),
    ]
    for reason, text in refused:
        assert reason in text
        assert "said:" not in text

    # Once it is a repository of the server, it has members of its own.
    tools = lab.server.repos.add(new_repo_record("tools", f"{gitea.url}/lab/tools.git", forge="gitea", poll_seconds=0))
    text = output("compiler", pinned)
    assert "it is not shared with lab/compiler" in text and "said:" not in text
    RepoSharing(lab.server.database).share(tools, [repos["compiler"]])
    assert "said: private code" in output("compiler", pinned)

    # The machine's own login serves the repository's code, and no fork.
    helper = f"!f() {{ echo username=lab; echo password={gitea.tokens['lab']}; }}; f"
    project.git("config", "--global", "credential.helper", helper)
    assert "said: private code" in output("tokenless", pinned)
    assert "'jobs': []" in output("tokenless", payload={"sender": {"login": "dependabot[bot]"}})  # not even its text
    with_login = gitea.push_url("lab").replace("compiler.git", "tools")
    project.git("config", "--global", f"url.{with_login}.insteadOf", f"{gitea.url}/lab/tools")
    for uses in pinned, checkout:
        assert "cannot find the repository" in output("tokenless", uses, origin="fork")


def test_a_laptop_gets_it_from_gitea_with_the_users_token(project, gitea):
    push(project, gitea, "lab/tools", action("private code") | FLOW)
    project.publish("lab/tools", action("on github.com") | FLOW, tag="main")
    project.git("remote", "set-url", "origin", f"{gitea.url}/lab/compiler.git")
    refused = project.jobs(CALL).run()
    assert (refused.code, refused.said) == (2, [])
    assert project.run("--secret", f"GITHUB_TOKEN={gitea.tokens['lab']}").said == ["private code"]
    assert project.bringup("check", "--json").json == []

    project.configure('[sources]\nfrom_github = ["docker/*"]')
    project.publish("docker/login", action("on github.com"))
    assert project.steps("- uses: docker/login@v1").run().said == ["on github.com"]


def test_an_agent_gets_it_through_the_server_and_never_the_token(project, fleet, gitea):
    flow = """
        on: workflow_call
        jobs:
          j:
            runs-on: card
            environment: rack
            steps: [uses: $/, uses: actions/setup@v1, run: "say ${{ secrets.KEY == 'of the rack' }}"]
    """
    push(project, gitea, "lab/tools", action("private code") | {".github/workflows/flow.yml": flow})
    project.publish("actions/setup", action("on github.com"))
    project.workflow("""
        on: workflow_dispatch
        jobs:
          first: {uses: lab/tools/.github/workflows/flow.yml@main, secrets: inherit}
          second: {uses: lab/tools/.github/workflows/flow.yml@main, needs: first}
    """)
    push(project, gitea, "lab/compiler")
    fleet.configure('[projects."lab/compiler".environments.rack.secrets]\nKEY = "of the rack"', timing="")
    agent = fleet.start().agent("a", "card", own_network=True)
    fields = {"url": f"{gitea.url}/lab/compiler.git", "forge": "gitea", "credentials": {"token": gitea.tokens["lab"]}}
    fleet.api("POST", "repos", {"name": "compiler", "poll_seconds": 0, **fields})
    run = fleet.dispatch()
    assert fleet.wait(run)["result"] == "success", fleet.logs(run)
    said = [line.partition("said: ")[2] for line in fleet.logs(run).splitlines() if "said: " in line]
    assert said == ["private code", "on github.com", "true", "private code", "on github.com", "false"]
    files = [path for path in agent.home.rglob("*") if path.is_file()]
    assert not [path for path in files if gitea.tokens["lab"].encode() in path.read_bytes()]


class SharingGitHub(MockGitHub):
    def answer(self, method, path, query, headers, body):
        if path in self.answers:
            return 200, self.answers[path]
        return super().answer(method, path, query, headers, body)


@pytest.fixture
def token_for(database):
    github, vault = SharingGitHub(), Vault(database)

    def token_for(caller, name, visibility, level, is_fork_run=False, url="https://github.com/lab/compiler"):
        github.answers = {
            f"/repos/{own}": {"full_name": own, "private": shown != "public", "visibility": shown}
            for own, shown in (("lab/compiler", caller), (name, visibility))
        }
        if level:
            github.answers[f"/repos/{name}/actions/permissions/access"] = {"access_level": level}
        repo = Repos(database).add(new_repo_record("compiler", url, forge="github", api_url=github.url))
        vault.put(SecretScope(repo.id), "credential", "TOKEN", TOKEN)
        config = load_config(database.home)
        actions = PrivateActions(ForgeCredentials(vault), RepoSharing(database), repo, config, is_fork_run=is_fork_run)
        return actions.access().token_for(name)

    yield token_for
    github.close()


@pytest.mark.parametrize(
    "case",
    [
        ("private", "lab/tools", "private", "organization"),
        ("private", "lab/tools", "private", "organization", True),
        ("internal", "team/tools", "internal", "enterprise", False, "https://git.corp.example/lab/compiler"),
        ("public", "team/tools", "public", None, True, "https://git.corp.example/lab/compiler"),
    ],
)
def test_github_shares_a_repository_as_its_setting_says(token_for, case):
    assert token_for(*case) == TOKEN


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (("private", "lab/tools", "private", "none"), "does not share"),
        (("private", "lab/tools", "private", None), "Administration: read"),
        (("private", "team/tools", "private", "organization"), "does not share"),
        (("private", "team/tools", "private", "enterprise"), "does not share"),
        (("internal", "lab/tools", "private", "organization"), "lab/compiler is internal"),
        (("public", "lab/tools", "private", "organization"), "lab/compiler is public"),
    ],
)
def test_github_refuses_what_is_not_shared(token_for, case, reason):
    with pytest.raises(BringupError, match=reason):
        token_for(*case)


def test_no_token_is_sent_to_a_host_that_an_ssh_address_only_suggests(token_for):
    assert token_for("private", "lab/tools", "private", "organization", False, "git@work:lab/compiler") == ""


class AppGitHub(MockGitHub):
    """It shows lab/tools only to a token that was made for it."""

    def answer(self, method, path, query, headers, body):
        if not path.startswith("/repos/lab/tools") or path.endswith("/installation"):
            self.token_repositories += (body or {}).get("repositories", [])
            return super().answer(method, path, query, headers, body)
        if self.token_repositories[int(headers["Authorization"][-1]) - 1] != "tools":
            raise Refusal(404, "Not Found", {})
        return 200, {"full_name": "lab/tools", "private": True, "access_level": "organization"}


def test_an_app_reads_an_action_with_a_token_for_the_actions_repository(database):
    with closing(AppGitHub()) as github:
        github.token_repositories, vault = [], Vault(database)
        repo = Repos(database).add(new_repo_record("compiler", "https://github.com/lab/compiler", api_url=github.url))
        for name, value in app_credentials().items():
            vault.put(SecretScope(repo.id), "credential", name, value)
        access = PrivateActions(
            ForgeCredentials(vault), RepoSharing(database), repo, load_config(database.home), is_fork_run=False
        ).access()
        github.installed_on = ["compiler", "tools"]
        assert access.token_for("lab/tools") == "ghs_installation2"
        assert github.token_repositories == ["compiler", "tools"]
