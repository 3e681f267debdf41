import json

import pytest

from bringup.git.repository import Repository
from bringup.runs.event import EventContext


def on(project, triggers, script="say ran", name="main.yml"):
    return project.workflow(
        f"on: {triggers}\njobs:\n  main:\n    runs-on: any\n    steps:\n      - run: {script}", name
    )


def test_filters_apply_only_to_an_explicit_event(project):
    on(project, "{push: {branches: [release], paths: ['src/**']}}")
    assert project.run().said == ["ran"]
    done = project.run("--event", "push", "--ref", "release")
    assert (done.code, done.json["jobs"]) == (0, [])
    assert "no changed file passes its 'paths' filter" in done.stderr
    project.commit({"src/a.c": ""})
    assert project.run("--event", "push", "--ref", "release").said == ["ran"]


def test_each_workflow_that_the_event_starts_is_a_run(project):
    on(project, "push", "say a", "a.yml")
    on(project, "[push]", "exit 1", "b.yaml")
    on(project, "release", "say c", "c.yml")
    done = project.run()
    assert (done.code, done.said, done.json["result"], done.json["runs"]) == (1, ["a"], "failure", ["1", "2"])
    assert project.run("c").said == ["c"]


def test_a_pull_request_is_made_up_from_the_checkout(project):
    project.git("switch", "-c", "fix/cast")
    on(
        project,
        "{pull_request: {branches: [main]}}",
        "say $GITHUB_REF $GITHUB_HEAD_REF $GITHUB_BASE_REF ${{ github.event.number }}",
    )
    assert project.run("--event", "pull_request").said == ["refs/pull/1/merge fix/cast main 1"]


def test_a_payload_gives_the_ref_and_the_default_branch(project):
    payload = project.scratch / "event.json"
    payload.write_text(json.dumps({"ref": "refs/tags/v2", "repository": {"default_branch": "dev"}}), "utf-16")
    on(project, "push", 'say $GITHUB_REF_TYPE $GITHUB_REF_NAME $(grep -c dev "$GITHUB_EVENT_PATH")')
    assert project.run("--payload", payload).said == ["tag v2 1"]


DISPATCH = """
  workflow_dispatch:
    inputs:
      debug: {type: boolean}
      n: {type: number, default: 2}
      arch: {type: choice, options: [x86, arm], required: true}"""


def test_dispatch_inputs_are_typed_but_those_in_the_payload_are_text(project):
    on(
        project,
        DISPATCH,
        "say ${{ !inputs.debug }} ${{ !github.event.inputs.debug }} ${{ inputs.n }} ${{ inputs.arch }}",
    )
    assert project.run("--input", "DEBUG=false", "--input", "arch=arm").said == ["true false 2 arm"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("debug=yes", "it takes true or false"),
        ("n=many", "it takes a number"),
        ("arch=ARM", "did you mean 'arm'?"),
        ("debgu=true", "there is no input 'debgu'; did you mean 'debug'?"),
    ],
)
def test_a_wrong_input_is_refused(project, given, message):
    done = on(project, DISPATCH).run("--input", given)
    assert (done.code, done.said) == (2, [])
    assert message in done.stderr


def test_a_leg_for_another_system_is_not_run_and_says_so(project):
    done = project.jobs("""
        main:
          runs-on: ${{ matrix.os }}
          strategy: {matrix: {os: [self-hosted, windows-2022, machine-7]}}
          steps: [run: 'true']
    """).run()
    assert (done.code, list(done.results.values())) == (0, ["success", "skipped", "success"])
    assert "'windows-2022' asks for Windows" in done.json["jobs"][1]["reason"]
    assert "2 succeeded, 1 not run" in done.stderr


def test_configured_labels_are_all_that_the_machine_takes(project):
    project.configure('[machine]\nlabels = ["in-service"]')
    done = project.jobs("a: {runs-on: [self-hosted, In-Service]}\nb: {runs-on: [in-service, npu]}").run()
    assert done.results == {"a": "success", "b": "skipped"}


def test_a_called_workflow_gets_only_the_secrets_that_are_passed(project):
    script = "say ${{ secrets.KEY != '' }} ${{ secrets.PART }} ${{ secrets.GITHUB_TOKEN != '' }}"
    on(project, "{workflow_call: {secrets: {PART: }}}", script, "inner.yml")
    done = project.jobs("""
        named: {uses: ./.github/workflows/inner.yml, secrets: {PART: '${{ fromJSON(secrets.KEY).part }}'}}
        all: {needs: named, uses: ./.github/workflows/inner.yml, secrets: inherit}
    """).run("--secret", 'KEY={"part": "inside"}', "--secret", "GITHUB_TOKEN=t0ken")
    assert done.said == ["false *** true", "true true"]


@pytest.mark.parametrize(("name", "said"), [("Build", ["ran"]), ("Other", [])])
def test_a_workflow_follows_only_the_workflows_that_it_names(project, name, said):
    (project.scratch / "event.json").write_text(json.dumps({"workflow_run": {"name": name}}))
    on(project, "{workflow_run: {workflows: [Build]}}")
    assert project.run("--event", "workflow_run", "--payload", project.scratch / "event.json").said == said


def test_a_scheduled_run_is_that_of_the_first_cron(project):
    on(project, "{schedule: [cron: 0 8 1 1 1]}", "say ${{ github.event.schedule }}")
    assert project.run("--event", "schedule").said == ["0 8 1 1 1"]


def test_a_group_that_cannot_be_evaluated_leaves_no_run(project):
    done = on(project, "push\nconcurrency: {group: '${{ github.head_ref }}'}").run()
    assert (done.code, "main.yml:2:22" in done.json["error"]) == (2, True)
    assert project.bringup("runs", "--json").json == []


def test_a_filter_beside_its_opposite_is_refused(project):
    done = on(project, "{push: {tags: [a], tags-ignore: [b]}}").run()
    assert (done.code, "cannot be used together" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("server", "api", "graphql"),
    [
        ("https://github.com", "https://api.github.com", "https://api.github.com/graphql"),
        ("https://lab.ghe.com", "https://api.lab.ghe.com", "https://api.lab.ghe.com/graphql"),
        ("https://git.example.com", "https://git.example.com/api/v3", "https://git.example.com/api/graphql"),
    ],
)
def test_each_kind_of_github_has_its_api_at_its_own_address(server, api, graphql):
    repository = Repository("", "lab/compiler", server, "", "refs/heads/main", "main", "ada", None, "")
    github = EventContext(repository, "push", repository.ref, {}).github_context()
    assert (github["api_url"], github["graphql_url"]) == (api, graphql)
