"""A member of one private repository finds nothing of the other, in any answer of any route.

The routes come from the application, and so do their parameters. A new route needs no entry here. A new kind of data
needs some of it in `TwoRepositories.add`, and in VALUES the names by which routes ask for it.
"""

import asyncio
import itertools
import json
import re
from contextlib import closing
from urllib.parse import parse_qsl, quote, urlencode

import pytest
from fastapi import APIRouter
from fastapi.responses import StreamingResponse
from fastapi.routing import iter_route_contexts
from labs import Lab
from project import Project, eventually

from bringup.server.access import Callers, Roles
from bringup.server.http.app import create_app
from bringup.server.http.context import TheRepo
from bringup.server.runs.operations import User
from bringup.server.triggers.registration import new_repo_record
from bringup.server.triggers.supervisor import RepoSupervisor
from bringup.store.environments import EnvironmentRules
from bringup.store.vault import SecretScope
from bringup.warm.store import WarmStore

HIDDEN, OWN = "hushed", "mine"
MISSPELT = "hushex"  # for which HIDDEN would be suggested
ABSENT = "absent"

FINISHED = """
name: NAME flow
on: workflow_dispatch
jobs:
  NAME:
    runs-on: any
    steps:
      - run: |
          echo NAME > NAME.txt; echo "NAME summary" >> $GITHUB_STEP_SUMMARY; echo "::warning::NAME"
          echo '<testsuite><testcase name="item_NAME"><failure>NAME</failure></testcase></testsuite>' > junit.xml
          printf 'SF:NAME.c\\nDA:1,1\\nend_of_record\\n' > lcov.info
      - {uses: actions/upload-artifact@v4, with: {name: item_NAME, path: NAME.txt}}
      - {uses: actions/cache/save@v4, with: {key: NAME, path: NAME.txt}}
"""
UNFINISHED = """
name: NAME live
on: workflow_dispatch
jobs:
  NAME-card:
    strategy: {matrix: {leg: [1, 2]}}
    runs-on: card
    steps: [{run: sleep 600}]
  NAME-review: {runs-on: any, environment: NAME, steps: [{run: "true"}]}
  NAME-label: {runs-on: NAME-chip, steps: [{run: "true"}]}
"""
DOWNLOAD = """
    get:
      runs-on: any
      steps: [{uses: actions/download-artifact@v4, with: {repository: local/hushed, run-id: 1}}]
"""

# What is tried for a parameter. One of a path that has no entry is 1, which is the id of the first of anything.
VALUES = {
    "repo": [HIDDEN, f"local/{HIDDEN}", MISSPELT, OWN],
    "run": [1, 2, 3, 4],  # the first two are the hidden repository's
    "borrowing": [5],
    "name": [f"item_{HIDDEN}", f"item_{MISSPELT}", "item"],
    "job": [HIDDEN, OWN],
    "key": [HIDDEN, OWN],
    "workflow": [f"{HIDDEN}.yml", f"{OWN}.yml"],
    "branch": [f"{HIDDEN}-branch"],
    "format": ["csv"],
    "text": ["e"],
    "commit": ["a" * 40],
}


class TwoRepositories:
    def __init__(self, lab):
        self.lab, self.server = lab, lab.server
        self.app = create_app(lab.server, RepoSupervisor(lab.server))
        self.repos = {}
        self.admin = self.token("admin")

    def add(self, name):
        """Add a repository with a run that has ended, and one whose jobs wait in every way."""
        project, server = self.lab.project, self.server
        project.git("checkout", "-q", "-b", f"{name}-branch", "main")
        project.workflow(FINISHED.replace("NAME", name), f"{name}.yml")
        project.workflow(UNFINISHED.replace("NAME", name), f"{name}-live.yml").commit({})
        folder = str(project.folder / name)
        project.git("clone", "-q", "--bare", "--single-branch", str(project.root), folder)
        repo = new_repo_record(name, folder, poll_seconds=0)._replace(default_branch=f"{name}-branch")
        repo = self.repos[name] = server.repos.add(repo)
        server.environments.put(repo.id, EnvironmentRules(name, [], [f"{name}-reviewer"]))
        server.vault.put(SecretScope(repo.id), "variable", f"{name}_variable", name)
        server.vault.put(SecretScope(repo.id), "secret", f"{name}_secret", "hunter2-hunter2")
        WarmStore(server.home, repo.full_name, "compiler", 2**30).save("public", "a" * 64, [b"object"])
        history = f"commit,metric,value\nabc,item_{name},1\n"
        assert self.ask(self.admin, "POST", f"/api/perf/import?repo={name}", history)[0] == 200
        finished, live = f"{name}.yml", f"{name}-live.yml"
        assert self.lab.wait(server.operations.dispatch(repo, finished, "", {}, User(name)))["result"] == "success"
        run = server.operations.dispatch(repo, live, "", {}, User(name))
        eventually(lambda: sum(bool(job["waiting"]) for job in self.lab.show(run)["jobs"]) >= 3)
        eventually(lambda: any(job.start for job in server.operations.load(2).jobs.values()))

    def token(self, role, *names):
        repos = [self.server.repos.named(name).id for name in names] or None
        return self.app.state.tokens.create(role, role, repos=repos)[1]

    def ask(self, token, method, url, body=""):
        return asyncio.run(answer(self.app, token, method, url, body))

    def walk(self, token, requests):
        async def all_of_them():
            return {request: await answer(self.app, token, *request) for request in requests}

        return asyncio.run(all_of_them())


async def answer(app, token, method, url, body=""):
    """Return a status and a body. Of a stream of events, which never ends, that is the first piece."""
    path, _, query = url.partition("?")
    headers = [(b"authorization", f"Bearer {token}".encode()), (b"content-type", b"application/json")]
    scope = {"type": "http", "scheme": "http", "method": method, "headers": headers, "client": (url, 1)}
    scope |= {"path": path, "raw_path": quote(path).encode(), "query_string": query.encode()}
    incoming, sent = asyncio.Queue(), []
    incoming.put_nowait({"type": "http.request", "body": body.encode()})

    async def send(message):
        sent.append(message)
        if len(sent) > 1 and b"event-stream" in dict(sent[0]["headers"]).get(b"content-type", b""):
            incoming.put_nowait({"type": "http.disconnect"})

    await app(scope, incoming.get, send)
    return sent[0]["status"], b"".join(message.get("body", b"") for message in sent).decode(errors="replace")


def query_parameters(dependant):
    """Yield the name of each of a route's query parameters, and whether it is required."""
    yield from ((field.alias, field.field_info.is_required()) for field in dependant.query_params)
    for dependency in dependant.dependencies:
        yield from query_parameters(dependency)


def urls_of(route):
    """Yield a route's URLs with every choice of what it requires, alone and with each further parameter."""
    in_path = re.findall(r"\{(\w+)", route.path)
    in_query = dict(query_parameters(route.dependant)) if hasattr(route, "dependant") else {}
    required = [*in_path, *(name for name, is_required in in_query.items() if is_required)]
    optional = [(name, value) for name in in_query if name not in required for value in VALUES.get(name, ())]
    for values in itertools.product(*(VALUES.get(name, [1]) for name in required)):
        given = dict(zip(required, values, strict=True))
        path = re.sub(r":\w+\}", "}", route.path).format(**given)
        query = [(name, value) for name, value in given.items() if name not in in_path]
        yield from (f"{path}?{urlencode(query + more)}" for more in [[], *([pair] for pair in optional)])


def requests_of(app, *methods):
    routes = [route for route in iter_route_contexts(app.routes) if not route.path.startswith("/api/agent/")]
    wanted = [(method, route) for route in routes for method in getattr(route, "methods", ()) if method in methods]
    return [(method, url) for method, route in wanted for url in urls_of(route)]


def leaks(answers):
    """Return the text around HIDDEN in each answer, unless it only repeats what the request has said."""
    found = {}
    for (method, url), (_, text) in answers.items():
        path, _, query = url.partition("?")
        said = {*path.removesuffix(".svg").split("/"), *dict(parse_qsl(query)).values()}
        for value in sorted(said, key=len, reverse=True):
            if HIDDEN in value:
                text = text.replace(value, "").replace(quote(value, safe=""), "")
        if (place := text.lower().find(HIDDEN)) >= 0:
            found[f"{method} {url}"] = text[max(0, place - 40) : place + 40]
    return found


def names_hidden(url):
    return re.search(rf"/runs/[12]\b|/repos/{HIDDEN}\b|repo=(local%2F)?{HIDDEN}", url)


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("two"))
    project.configure(
        '[server]\nrequests_per_second = 100000\n[machine]\nlabels = ["any"]\n'
        '[[devices]]\nid = "npu0"\nlabels = ["card"]\nhealth = "true"\n'
    )
    project.commit({})
    with pytest.MonkeyPatch.context() as patch, closing(Lab(project, patch).start()) as lab:
        two = TwoRepositories(lab)
        two.add(HIDDEN)
        two.add(OWN)
        project.git("checkout", "-q", "main")
        borrowing = json.dumps({"labels": ["card"], "repo": HIDDEN, "branch": HIDDEN})
        assert two.ask(two.admin, "POST", "/api/borrowings", borrowing)[0] == 201
        two.server.operations.cancel(5, User("admin"))
        lab.wait(5)
        yield two


def test_no_answer_has_anything_of_the_other_repository(two):
    answers = two.walk(two.token("admin", OWN), requests_of(two.app, "GET"))
    assert leaks(answers) == {}
    assert max(status for status, _ in answers.values()) < 500
    assert {status for (_, url), (status, _) in answers.items() if names_hidden(url)} <= {403, 404}
    # A route that forgets to ask for a role is closed to members, though it is not one for the server's admins.
    closed = [request for request, (status, _) in answers.items() if status == 403]
    assert [request for request, (status, _) in two.walk(two.token("developer"), closed).items() if status != 403] == []


def test_the_walk_does_find_it_for_someone_who_may_see_it(two):
    paths = ["/", "/queue", "/machines", "/devices", "/tests", "/tests/grid", "/tests/coverage", "/performance"]
    paths += ["/repos", "/metrics", "/runs/1", "/api/runs", "/api/queue", "/api/devices", "/api/devices/machine"]
    paths += ["/api/cache", "/api/cache/warm", "/api/perf", "/api/tests", "/api/tests/coverage", "/api/runs/1/findings"]
    urls = [f"{path}?" for path in [*paths, "/api/borrowings/5"]]
    urls += [f"{path}/history?name=item_{MISSPELT}" for path in ("/api/tests", "/api/perf")]
    requests = [("GET", url) for url in urls]
    assert set(requests) <= set(requests_of(two.app, "GET"))
    for token in two.admin, two.token("viewer", HIDDEN, OWN):
        found = leaks(two.walk(token, requests))
        assert {url for url in urls if f"GET {url}" not in found} == set()


def test_what_is_hidden_is_answered_like_what_does_not_exist(two):
    member = two.token("admin", OWN)
    requests = requests_of(two.app, "GET", "POST", "PUT", "PATCH", "DELETE")
    requests = [(method, url) for method, url in requests if names_hidden(url) and url.startswith("/api/")]

    def for_absent(text):
        return re.sub(r"(runs/|run )([12])\b", r"\g<1>9\2", text).replace(HIDDEN, ABSENT)

    hidden = two.walk(member, requests)
    absent = two.walk(member, [(method, for_absent(url)) for method, url in requests])
    assert [(status, for_absent(text)) for status, text in hidden.values()] == list(absent.values())
    assert min(status for status, _ in hidden.values()) >= 400
    assert not two.server.operations.load(2).result


def test_others_jobs_are_anonymous_and_still_count(two):
    member = two.token("viewer", OWN)
    queue = json.loads(two.ask(member, "GET", "/api/queue")[1])
    (running,) = queue["running"]
    assert (running["name"], running["run"], running["devices"]) == ("another repository's job", "", ["npu0"])
    assert sorted(job["labels"] for job in queue["waiting"] if not job["run"]) == [[], ["any"], ["card"]]
    assert sum(job["run"] == "4" for job in queue["waiting"]) == 4
    (device,) = json.loads(two.ask(member, "GET", "/api/devices")[1])
    assert [holder["name"] for holder in device["holders"]] == ["another repository's job"]


def test_lists_have_the_runs_of_every_visible_repository(two):
    def runs(token, query=""):
        return [int(run["id"]) for run in json.loads(two.ask(token, "GET", f"/api/runs?before=5&{query}")[1])]

    assert runs(two.token("viewer", OWN)) == runs(two.token("viewer", OWN, "compiler")) == [4, 3]
    assert runs(both := two.token("viewer", OWN, HIDDEN)) == [4, 3, 2, 1]
    assert (runs(both, "result=success"), runs(both, f"repo={HIDDEN}")) == ([3, 1], [2, 1])


def test_an_admin_of_a_repository_cannot_widen_their_rights(two):
    member = two.token("admin", OWN)
    requests = [("POST", "/api/tokens"), ("POST", "/api/repos"), ("PATCH", f"/api/repos/{OWN}"), ("PUT", "/api/drain")]
    requests += [("DELETE", "/api/cache"), ("POST", "/api/agent/join"), ("POST", "/api/perf/import")]
    assert {status for status, _ in two.walk(member, requests).values()} == {403}
    assert two.ask(member, "PUT", f"/api/repos/{OWN}/secrets/KEY", '{"value": "hunter3"}')[0] == 204
    assert two.ask(member, "DELETE", f"/api/cache?repo={OWN}&prefix=none")[0] == 200
    status, text = two.ask(two.admin, "POST", "/api/tokens", json.dumps({"role": "agent", "repos": [OWN]}))
    assert (status, "cannot be held to repositories" in text) == (400, True)


def test_a_member_sees_badges_but_not_the_key_that_would_outlast_their_rights(two):
    member = two.token("developer", OWN)
    page = two.ask(member, "GET", f"/repos/{OWN}")[1]
    assert "key=" not in page
    assert "passing" in two.ask(member, "GET", re.search(rf'src="([^"]*/{OWN}\.yml\.svg)', page)[1])[1]
    assert "key=" in two.ask(two.token("admin", OWN), "GET", f"/repos/{OWN}")[1]


def test_a_token_gains_nothing_from_a_name_that_is_used_again(two):
    described = new_repo_record("again", str(two.lab.project.root), poll_seconds=0)
    first = two.server.repos.add(described)
    token = two.token("viewer", "again", OWN)
    assert two.ask(token, "GET", "/api/repos/again")[0] == 200
    two.server.repos.remove(first)
    two.server.repos.add(described)
    assert two.ask(token, "GET", "/api/repos/again")[0] == 404
    assert json.loads(two.ask(token, "GET", "/api/me")[1])["repos"] == [OWN]


def test_roles_buttons_and_streams_follow_a_persons_rights(two):
    own, hidden = two.repos[OWN].id, two.repos[HIDDEN].id
    roles = {own: "developer", hidden: "viewer"}
    two = TwoRepositories(two.lab)  # an application of its own, which is changed
    callers = Callers(two.server.repos, lambda person: Roles(None, roles))
    two.app.state.callers.of = lambda token: callers.of(token._replace(person=1))
    assert "Cancel run" in two.ask(two.admin, "GET", "/runs/4")[1]
    assert "Cancel run" not in two.ask(two.admin, "GET", "/runs/2")[1]
    assert two.ask(two.admin, "POST", "/api/runs/2/cancel")[0] == 403

    def stream(repo: TheRepo):
        def pieces():
            yield "first "
            roles.pop(hidden, None)
            yield "second"

        return StreamingResponse(pieces())

    added = APIRouter(prefix="/added")
    added.add_api_route("/{repo}/stream", stream)
    added.add_api_route("/careless", lambda: HIDDEN)
    two.app.include_router(added)
    assert two.ask(two.admin, "GET", f"/added/{HIDDEN}/stream") == (200, "first ")
    assert two.ask(two.admin, "GET", f"/added/{OWN}/stream") == (200, "first second")
    assert two.ask(two.admin, "GET", "/added/careless")[0] == 403


def test_a_job_reads_another_repositorys_artifacts_only_if_it_is_shared(two):
    def download(shared_with):
        body = json.dumps({"shared_with": shared_with})
        assert json.loads(two.ask(two.admin, "PATCH", f"/api/repos/{HIDDEN}", body)[1])["shared_with"] == shared_with
        return two.lab.wait(two.lab.dispatch("download.yml", DOWNLOAD))

    refused = download([OWN])
    assert refused["result"] == "failure"
    assert "bringup repo set NAME --share-with local/compiler" in two.lab.log(int(refused["id"]))
    assert download(["compiler"])["result"] == "success"
    assert json.loads(two.ask(two.token("viewer", HIDDEN), "GET", f"/api/repos/{HIDDEN}")[1])["shared_with"] == []
