import shutil
import subprocess

import pytest
from project import BRINGUP

from bringup.cli.main import COMMANDS, main

GRAPH = """
    lint: {runs-on: any, steps: [run: say lint]}
    build:
      runs-on: any
      strategy: {matrix: {cc: [gcc, clang]}}
      outputs: {cc: '${{ matrix.cc }}'}
      steps: [run: 'say build ${{ matrix.cc }}']
    test: {needs: build, runs-on: any, steps: [run: say test]}
    docs: {needs: [lint, test], if: github.ref_name == 'release', runs-on: any}
"""


def test_job_and_matrix_narrow_a_run(project):
    done = project.jobs(GRAPH).run("--job", "test", "--matrix", "cc=clang")
    assert done.said == ["build clang", "test"]
    build = done.json["jobs"][0]
    assert (build["job"], build["matrix"], build["outputs"]) == ("build", {"cc": "clang"}, {"cc": "clang"})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --job tset", "did you mean 'test'?"),
        ("run --matrix cc=clnag", "no leg has cc=clnag; did you mean 'clang'?"),
        ("run --matrix compiler=gcc", "no matrix has the key 'compiler'"),
        ("run --event pull-request", "did you mean 'pull_request'?"),
        ("run mian.yml", "did you mean 'main.yml'?"),
        ("run --jobs 0", "a whole number from 1 on"),
        ("run --secret UNSET_NAME", "the NAME of a variable that is set"),
        ("run --payload README", "README:1:1: invalid JSON"),
        ("run --env-file README", "README:1: this line is not NAME=VALUE"),
        ("rnu", "did you mean 'run'?"),
        ("show 7", "there is no run 7"),
        ("logs", "there are no runs yet"),
    ],
)
def test_wrong_usage_is_refused_with_a_remedy(project, arguments, message):
    done = project.jobs(GRAPH).bringup(*arguments.split())
    assert (done.code, done.stdout) == (2, "")
    assert message in done.stderr


def test_an_invalid_workflow_shows_every_error_and_runs_nothing(project):
    done = project.steps("- run: say ran\n- runn: x\n- run: ${{ gihtub.sha }}").run()
    assert (done.code, done.said) == (2, [])
    assert "main.yml:7:9: error: unknown key 'runn'" in done.stderr
    assert "    8 |       - run: ${{ gihtub.sha }}\n      |                  ^" in done.stderr


def test_outside_a_repository(project):
    done = project.bringup("run", cwd=project.scratch, GIT_CEILING_DIRECTORIES=str(project.folder))
    assert done.code == 2
    assert "git" in done.stderr


def test_a_repository_with_no_commit_or_remote_runs_from_a_subfolder(project):
    shutil.rmtree(project.root / ".git")
    project.git("init")
    project.steps("- uses: actions/checkout@v4\n- run: say $(cat README) $GITHUB_REPOSITORY")
    assert project.bringup("run", cwd=project.root / ".github").said == ["hello local/the project"]


def test_uncommitted_work_runs_and_the_checkout_stays_as_it_was(project):
    project.steps("- uses: actions/checkout@v4\n- run: say $(cat README); rm -rf README .git").write(
        {"README": "edited"}
    )
    before = project.git("status", "--porcelain")
    assert project.run().said == ["edited"]
    assert project.run("--committed").said == ["hello"]
    assert project.git("status", "--porcelain") == before


def test_a_closed_pipe_cancels_the_run(project):
    project.steps("- run: yes")
    subprocess.run(
        ["sh", "-c", '"$@" run | head -3', "sh", *BRINGUP], cwd=project.root, env=project.env, timeout=60, check=True
    )
    assert project.bringup("runs", "--json").json[0]["result"] == "cancelled"


def test_a_plain_run_imports_nothing_heavy(project):
    imported = project.steps("- run: 'true'").run(PYTHONPROFILEIMPORTTIME="1").stderr
    heavy = {"asyncio", "dataclasses", "rich", "regex", "http", "shutil", "tempfile"}
    heavy |= {"bringup.check", "bringup.git.sources"}
    assert "bringup.job.runner" in imported
    assert not heavy & {line.rpartition("|")[2].strip() for line in imported.splitlines()}


def test_plan_draws_the_graph_and_says_what_would_not_run(project):
    project.jobs(GRAPH).workflow("on: release\njobs: {a: {runs-on: any}}", "ship.yml")
    assert project.bringup("plan").stdout.splitlines()[1:] == [
        "├─ lint  [any]",
        "└─ build",
        "   │ build (gcc)  [any]",
        "   │ build (clang)  [any]",
        "   └─ test  [any]",
        "      └─ docs  would not run: its condition is false: github.ref_name == 'release'  needs lint, test",
        "",
        ".github/workflows/ship.yml would not run: 'push' does not start it; it runs on release",
    ]
    legs = project.bringup("plan", "--json", "--job", "test").json
    assert [(leg["name"], leg["runs_on"], leg["needs"]) for leg in legs] == [
        ("build (gcc)", ["any"], []),
        ("build (clang)", ["any"], []),
        ("test", ["any"], ["build"]),
    ]
    assert not project.home.exists()


def test_a_callee_that_is_not_at_hand_stops_a_run_but_not_a_plan(project):
    project.jobs("make: {uses: ./.github/workflows/gone.yml}\ntest: {needs: make, runs-on: any}")
    assert project.run().code == 2
    assert [leg["job"] for leg in project.bringup("plan", "--json").json] == ["make", "test"]


@pytest.mark.parametrize(("line", "offered"), [("pl", "plan"), ("run --job b", "build"), ("run ma", "main.yml")])
def test_completion_in_bash(project, line, offered):
    project.jobs(GRAPH).write({"bin/bringup": f'#!/bin/sh\nexec {" ".join(BRINGUP)} "$@"'}, project.folder)
    (project.folder / "bin/bringup").chmod(0o755)
    script = """
        eval "$(bringup completion bash)"
        COMP_LINE="bringup $1"; COMP_POINT=${#COMP_LINE}; COMP_TYPE=9
        $(complete -p bringup | sed 's/.*-F \\([^ ]*\\).*/\\1/') bringup; echo ${COMPREPLY[@]}
    """
    done = subprocess.run(
        ["bash", "-c", script, "-", line], cwd=project.root, env=project.env, capture_output=True, text=True
    )
    assert done.stdout.split() == [offered]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: bringup {command}")


def test_doctor_names_a_mistake_in_the_configuration(project):
    assert {"git", "sandbox", "devices"} < {found["subject"] for found in project.bringup("doctor", "--json").json}
    project.configure("[machine]\nlables = []")
    done = project.bringup("doctor")
    assert done.code == 1
    assert "config.toml:2: unknown key 'lables'" in done.stdout


@pytest.mark.parametrize("section", ["sandbox", "containers", "tools", "insight", "server", "server.sign_in", "notify"])
def test_doctor_checks_the_sections_that_a_plain_run_does_not_read(section, tmp_path, monkeypatch, capsys):
    (tmp_path / "config.toml").write_text(f"[{section}]\nmistake = 1\n")
    monkeypatch.setenv("BRINGUP_HOME", str(tmp_path))
    assert main(["doctor"]) == 1
    assert "config.toml:2: unknown key 'mistake'" in capsys.readouterr().out


def test_doctor_does_not_fetch_the_client_secret(project):
    project.configure('[server.sign_in]\nforge = "github"\nclient_id = "1"\nclient_secret = { command = "false" }')
    assert project.bringup("doctor").code == 0
