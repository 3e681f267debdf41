"""Which run gets which secrets, and who must agree before it runs."""

import pytest
from project import eventually

from bringup.errors import BringupError
from bringup.server.controls import Person
from bringup.server.environments import Environment
from bringup.server.errors import Conflict, Forbidden
from bringup.server.vault import KEY_FILE, Place, Vault
from bringup.store.cache import list_entries

DEVELOPER, REVIEWER = Person("dev"), Person("Lead")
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
    vault, own = lab.start().server.vault, Place(lab.repo.id)
    vault.put(own, "secret", "plain", "plain-secret")
    vault.put(own, "secret", "GUARDED", "guarded-secret", protected=True)
    vault.put(own, "variable", "SITE", "anywhere")
    vault.put(Place(lab.repo.id, "lab"), "secret", "OF_LAB", "lab-secret")
    vault.put(Place(lab.repo.id, "lab"), "variable", "site", "basement")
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
        stocked.server.controls.review(run, DEVELOPER, approved=True)
    assert stocked.wait(run)["result"] == "success"
    assert f"said: {said}\n" in stocked.log(run)
    stocked.close()
    assert b"-secret" not in (stocked.project.home / "bringup.db").read_bytes()


def test_a_fork_waits_for_approval_of_each_commit_even_across_a_restart(stocked):
    [first], [second] = stocked.push(origin="fork"), stocked.push(origin="fork")
    stocked.close()
    controls = stocked.start().server.controls
    controls.review(first, DEVELOPER, approved=True)
    assert stocked.wait(first)["result"] == "success"
    assert (stocked.show(second)["awaits_approval"], stocked.show(second)["jobs"]) == (True, [])
    controls.review(second, DEVELOPER, approved=False)
    assert stocked.wait(second)["reason"] == "dev rejected it"
    for run in first, second:
        controls.rerun(run, DEVELOPER, only_failed=False)
    assert stocked.wait(first)["result"] == "success"
    assert stocked.show(second)["awaits_approval"]
    controls.cancel(second, DEVELOPER)
    assert stocked.wait(second)["result"] == "cancelled"


def test_an_environment_waits_for_one_of_its_reviewers_in_each_attempt(stocked):
    stocked.server.environments.put(stocked.repo.id, Environment("lab", reviewers=["lead"]))
    [run] = stocked.push()
    assert stocked.why_waiting(run) == "'lab' needs the approval of lead"
    stocked.close()
    controls = stocked.start().server.controls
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
    stocked.server.environments.put(stocked.repo.id, Environment("lab", branches=["release/*", "refs/tags/v*"]))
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
        stocked.server.vault.values(Place(stocked.repo.id), "secret")
    assert (stocked.project.home / KEY_FILE).stat().st_mode & 0o777 == 0o600
    (stocked.project.home / KEY_FILE).unlink()
    with pytest.raises(BringupError, match="is missing"):
        Vault(database)


def test_removing_an_environment_does_not_let_its_jobs_through(stocked):
    stocked.server.environments.put(stocked.repo.id, Environment("lab", reviewers=["lead"]))
    [run] = stocked.push()
    stocked.why_waiting(run)
    stocked.server.environments.remove(stocked.repo.id, "LAB")
    stocked.server.gate.reconsider()
    assert stocked.wait(run)["jobs"][0]["reason"] == "the environment 'Lab' was removed while it waited"
