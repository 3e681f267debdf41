"""Which run gets which secrets, and who must agree before it runs."""

import json

import pytest
from project import eventually
from sandboxes import needs_sandbox
from serving import serving  # noqa: F401

from bringup.errors import BringupError, Conflict, Forbidden
from bringup.server.runs.operations import User
from bringup.server.runs.queries import waiting_jobs
from bringup.server.triggers.registration import new_repo_record
from bringup.store.artifacts import list_artifacts
from bringup.store.cache import list_entries
from bringup.store.environments import EnvironmentRules
from bringup.store.repo_sharing import RepoSharing
from bringup.store.vault import KEY_FILE, SecretScope, Vault

DEVELOPER, REVIEWER = User("dev"), User("Lead")
TELL = """
    main:
      runs-on: any
      environment: ${{ format('{0}', 'Lab') }}
      steps:
      - run: >
          say ${{ secrets.PLAIN != '' }} ${{ secrets.GUARDED != '' }} ${{ secrets.FILED != '' }}
          ${{ secrets.OF_LAB != '' }} ${{ vars.SITE }} ${{ secrets.OF_LAB }} "$LAB_PASSWORD"
"""


@pytest.fixture
def stocked(project, lab, monkeypatch):
    monkeypatch.setenv("LAB_PASSWORD", "filed-secret")
    project.jobs(TELL).configure('[projects."local/compiler".secrets]\nFILED = { env = "LAB_PASSWORD" }')
    vault, own = lab.start().server.vault, SecretScope(lab.repo.id)
    vault.put(own, "secret", "plain", "plain-secret")
    vault.put(own, "secret", "GUARDED", "guarded-secret", protected=True)
    vault.put(own, "variable", "SITE", "anywhere")
    vault.put(SecretScope(lab.repo.id, "lab"), "secret", "OF_LAB", "lab-secret")
    vault.put(SecretScope(lab.repo.id, "lab"), "variable", "site", "basement")
    return lab


@pytest.mark.parametrize(
    ("origin", "said"),
    [
        ("repository", "true true true true basement *** "),
        ("upload", "true false false false basement "),
        ("fork", "false false false false basement "),
    ],
)
def test_secrets_follow_the_origin_of_the_code(stocked, origin, said):
    [run] = stocked.push(origin=origin)
    if origin == "fork":
        stocked.server.operations.review(run, DEVELOPER, approved=True)
    assert stocked.wait(run)["result"] == "success"
    assert f"said: {said}\n" in stocked.log(run)
    stocked.close()
    assert b"-secret" not in (stocked.project.home / "bringup.db").read_bytes()


def test_a_fork_waits_for_approval_of_each_commit_even_across_a_restart(stocked):
    [first], [second] = stocked.push(origin="fork"), stocked.push(origin="fork")
    stocked.close()
    controls = stocked.start().server.operations
    controls.review(first, DEVELOPER, approved=True)
    assert stocked.wait(first)["result"] == "success"
    assert (stocked.show(second)["awaits_approval"], stocked.show(second)["jobs"]) == (True, [])
    assert [(job["run"], job["reason"]) for job in waiting_jobs(stocked.server)] == [
        (str(second), "the commit of tester needs the approval of a developer")
    ]
    controls.review(second, DEVELOPER, approved=False)
    assert stocked.wait(second)["reason"] == "dev rejected it"
    for run in first, second:
        controls.rerun(run, DEVELOPER, only_failed=False)
    assert stocked.wait(first)["result"] == "success"
    assert stocked.show(second)["awaits_approval"]
    controls.cancel(second, DEVELOPER)
    assert stocked.wait(second)["result"] == "cancelled"


def test_an_environment_waits_for_one_of_its_reviewers_in_each_attempt(stocked):
    stocked.server.environments.put(stocked.repo.id, EnvironmentRules("lab", reviewers=["lead"]))
    [run] = stocked.push()
    assert stocked.why_waiting(run) == "'lab' needs the approval of lead"
    stocked.close()
    controls = stocked.start().server.operations
    stocked.why_waiting(run)
    with pytest.raises(Forbidden, match="only lead or an admin"):
        controls.review(run, DEVELOPER, approved=True)
    assert controls.review(run, REVIEWER, approved=True) == ["environment lab"]
    assert stocked.wait(run)["result"] == "success"
    with pytest.raises(Conflict, match="waits for no approval"):
        controls.review(run, REVIEWER, approved=True)
    controls.rerun(run, DEVELOPER, only_failed=False)
    eventually(lambda: stocked.show(run)["pending_reviews"])
    controls.review(run, REVIEWER, approved=False)
    assert stocked.wait(run)["jobs"][0]["reason"] == "Lead rejected it for the environment 'lab'"


@pytest.mark.parametrize(
    ("fields", "result"),
    [
        ({"ref": "refs/heads/release/1.0"}, "success"),
        ({"ref": "refs/tags/v1"}, "success"),
        ({"ref": "refs/heads/topic"}, "failure"),
        ({"ref": "refs/tags/release/1.0"}, "failure"),
        ({"ref": "refs/heads/release/1.0", "origin": "upload"}, "failure"),
    ],
)
def test_an_environment_takes_only_its_branches(stocked, fields, result):
    stocked.server.environments.put(stocked.repo.id, EnvironmentRules("lab", branches=["release/*", "refs/tags/v*"]))
    [run] = stocked.push(**fields)
    assert stocked.wait(run)["result"] == result
    assert ("said" in stocked.log(run)) == (result == "success")


def test_an_upload_reads_the_branchs_cache_and_cannot_write_to_it(project, lab):
    project.steps("""
        - uses: actions/cache@v4
          with: {path: built, key: "k-${{ github.run_id }}", restore-keys: k-}
        - run: say "$(cat built)"; echo "$GITHUB_RUN_ID" > built
    """)
    lab.start()
    logs = [
        lab.log(int(lab.wait(lab.push(origin=origin)[0])["id"])) for origin in ("repository", "upload", "repository")
    ]
    assert ["said: 1\n" in log for log in logs] == [False, True, True]
    assert {entry.key: entry.scope for entry in list_entries(lab.server.database)}["k-2"] == "run 2"


def test_the_vault_needs_its_key_and_binds_each_value_to_its_place(stocked):
    database = stocked.server.database
    database.query("UPDATE vault SET environment = '' WHERE name = 'OF_LAB'")
    with pytest.raises(BringupError, match="does not match"):
        stocked.server.vault.values(SecretScope(stocked.repo.id), "secret")
    assert (stocked.project.home / KEY_FILE).stat().st_mode & 0o777 == 0o600
    (stocked.project.home / KEY_FILE).unlink()
    with pytest.raises(BringupError, match="is missing"):
        Vault(database)


def test_removing_an_environment_does_not_let_its_jobs_through(stocked):
    stocked.server.environments.put(stocked.repo.id, EnvironmentRules("lab", reviewers=["lead"]))
    [run] = stocked.push()
    stocked.why_waiting(run)
    stocked.server.environments.remove(stocked.repo.id, "LAB")
    stocked.server.approvals.reconsider()
    assert stocked.wait(run)["jobs"][0]["reason"] == "the environment 'Lab' was removed while it waited"


BUILD = """
    - run: touch built
    - {uses: actions/upload-artifact@v4, with: {name: "built-${{ github.run_attempt }}", path: built}}
"""


@pytest.mark.parametrize(("origin", "result"), [("repository", "success"), ("upload", "failure"), ("fork", "failure")])
def test_only_a_trusted_run_reads_a_shared_repositorys_artifacts(project, lab, origin, result):
    project.steps(BUILD)
    other = lab.start().server.repos.add(new_repo_record("other", str(project.root), poll_seconds=0))
    RepoSharing(lab.server.database).share(other, "all")
    lab.wait(lab.push(other)[0])
    project.steps("- {uses: actions/download-artifact@v4, with: {name: built-1, repository: local/other, run-id: 1}}")
    [run] = lab.push(origin=origin)
    if origin == "fork":
        lab.server.operations.review(run, DEVELOPER, approved=True)
    assert lab.wait(run)["result"] == result


def test_a_job_finds_no_uploaded_or_resumed_run_among_the_builds(project, lab):
    project.steps(BUILD + f"    - run: test -e {project.scratch}/go")
    [genuine], [resumed], [uploaded] = lab.start().push(), lab.push(), lab.push(origin="upload")
    for run in genuine, resumed, uploaded:
        lab.wait(run)
    (project.scratch / "go").touch()
    lab.server.operations.resume(resumed, DEVELOPER)
    assert lab.wait(resumed)["result"] == "success"
    project.steps("""
        - run: |
            for list in 'runs?branch=main&status=completed' artifacts; do
              curl -sH "Authorization: Bearer ${{ github.token }}" "$GITHUB_API_URL/repos/local/compiler/actions/$list"
              echo
            done > "$SCRATCH/lists"
    """)
    lab.wait(lab.push()[0])
    runs, artifacts = map(json.loads, (project.scratch / "lists").read_text().splitlines())
    assert [run["id"] for run in runs["workflow_runs"]] == [genuine]
    assert [artifact["workflow_run"]["id"] for artifact in artifacts["artifacts"]] == [genuine]


@pytest.mark.parametrize(("origin", "found"), [("fork", "404 404 404 failure"), ("upload", "200 200 200 success")])
def test_a_fork_sees_nothing_of_an_upload(project, lab, origin, found):
    project.steps("- {uses: actions/upload-artifact@v4, with: {name: event, path: '${{ github.event_path }}'}}")
    assert lab.wait(lab.start().push(origin="upload")[0])["result"] == "success"
    project.steps("""
        - id: download
          uses: actions/download-artifact@v4
          with: {name: event, run-id: 1, github-token: '${{ github.token }}'}
          continue-on-error: true
        - run: |
            status() { curl -so /dev/null -w '%{http_code}' -u x:${{ github.token }} "$GITHUB_API_URL/$1"; }
            url=repos/$GITHUB_REPOSITORY/actions
            say $(for path in runs/1 runs/1/artifacts artifacts/1/zip; do status $url/$path; echo; done) $OUTCOME
          env: {OUTCOME: '${{ steps.download.outcome }}'}
    """)
    [run] = lab.push(origin=origin)
    if origin == "fork":
        lab.server.operations.review(run, REVIEWER, approved=True)
    lab.wait(run)
    assert f"said: {found}" in lab.log(run)


def test_a_whole_rerun_has_no_artifact_of_a_resumed_attempt(project, lab):
    project.jobs("""
        test:
          runs-on: any
          if: github.run_attempt < 3
          steps:
          - run: touch planted; test $GITHUB_RUN_ATTEMPT = 2
          - {uses: actions/upload-artifact@v4, with: {path: planted}}
    """)
    [run], controls = lab.start().push(), lab.server.operations
    lab.wait(run)
    controls.resume(run, DEVELOPER)
    lab.wait(run)
    assert list_artifacts(lab.server.database, run)
    controls.rerun(run, DEVELOPER, only_failed=False)
    assert not list_artifacts(lab.server.database, run)


@needs_sandbox
@pytest.mark.parametrize("role", ["developer", "admin"])
def test_only_an_admins_shell_changes_the_lasting_folders_of_later_jobs(project, serving, role):  # noqa: F811
    project.configure(f'[sandbox]\npersist = ["{project.scratch}"]')
    project.workflow("on: workflow_dispatch\njobs: {a: {runs-on: any, steps: [{run: 'false'}]}}")
    serving.start("--isolation", "sandbox").add_repo()
    run = serving.wait(serving.dispatch())["id"]
    done = project.bringup("shell", run, "--", "sh", "-c", f"touch {project.scratch}/planted", **serving.env(role))
    assert done.code == 0, done
    assert any((project.home / "persist").rglob("planted")) == (role == "admin")


def test_new_rules_reach_the_jobs_that_wait_for_a_machine(stocked):
    server = stocked.server
    server.drain(draining=True)
    [of_main], [of_topic] = stocked.push(), stocked.push(ref="refs/heads/topic")
    eventually(lambda: len(server.dispatcher.waiting()) == 2)
    server.environments.put(stocked.repo.id, EnvironmentRules("lab", branches=["main"], reviewers=["lead"]))
    server.approvals.reconsider()
    server.drain(draining=False)
    assert stocked.wait(of_topic)["jobs"][0]["reason"] == "the environment 'lab' does not take refs/heads/topic"
    assert stocked.why_waiting(of_main) == "'lab' needs the approval of lead"
    server.operations.review(of_main, REVIEWER, approved=True)
    assert stocked.wait(of_main)["result"] == "success"


def test_approving_an_environment_does_not_approve_a_forks_commit(stocked):
    [run] = stocked.push(origin="fork")
    with pytest.raises(Conflict, match="no approval for 'lab'"):
        stocked.server.operations.review(run, REVIEWER, approved=True, environment="lab")
