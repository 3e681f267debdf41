import json
import os
import shutil
from contextlib import closing

import pytest
from repositories import commit, git, isolate_git, write

from bringup.cli.main import main
from bringup.git.repository import open_repository
from bringup.git.sources import Sources
from bringup.system.stop_token import StopToken

CI = ".github/workflows/ci.yml"
ACTION = "inputs: {image: {}}\nruns: {using: composite, steps: [{shell: sh, run: 'echo ${{ inputs.imgae }}'}]}"


def workflow(*steps):
    """Its steps start on line 6."""
    return "on: push\njobs:\n  a:\n    runs-on: lab\n    steps:\n" + "".join(f"      - {step}\n" for step in steps)


RIGHT, DOUBTFUL, WRONG = workflow("run: a"), workflow("run: ${{ github.shaa }}"), workflow("run: ${{ gihtub }}")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, home):
    """It is no git repository."""
    (folder := tmp_path / "my project").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("BRINGUP_HOME", home.path)
    return folder


@pytest.fixture
def check(capsys):
    def check(*words):
        main(["check", "--json", *words])
        return [(found["path"], found["line"], found["code"]) for found in json.loads(capsys.readouterr().out)]

    return check


@pytest.mark.parametrize(("text", "plain", "strict"), [(RIGHT, 0, 0), (DOUBTFUL, 0, 1), (WRONG, 2, 2)], ids=range(3))
def test_the_exit_code_tells_the_worst_problem(text, plain, strict):
    write(".", {CI: text})
    assert (main(["check"]), main(["check", "--strict"])) == (plain, strict)


def test_text_has_an_excerpt_and_a_summary_and_no_colour(capsys):
    write(".", {CI: DOUBTFUL})
    main(["check"])
    assert capsys.readouterr().out.split("\n") == [
        f"{CI}:6:25: warning: 'github' has no property 'shaa'; did you mean 'sha'? [unknown-property]",
        "    6 |       - run: ${{ github.shaa }}",
        "      |                         ^",
        "",
        "0 errors and 1 warning in 1 file.",
        "",
    ]


def test_text_explains_once_what_bringup_cannot_give(capsys):
    write(".", dict.fromkeys(["a.yml", "b.yml"], "permissions: {id-token: write}\n" + RIGHT))
    main(["check", "a.yml", "b.yml"])
    text = capsys.readouterr().out
    assert text.count("OIDC") == 1
    assert text.endswith("      also at b.yml:1:25\n\n0 errors and 2 warnings in 2 files.\n")


def test_json_has_the_path_as_it_was_given(capsys):
    write(".", {"ci.yml": WRONG})
    main(["check", "--format", "json", "./ci.yml"])
    message = "unknown name 'gihtub'; did you mean 'github'?"
    assert json.loads(capsys.readouterr().out) == [
        {"path": "./ci.yml", "line": 6, "column": 18, "severity": "error", "code": "expression", "message": message}
    ]


def test_an_annotation_is_escaped(capsys):
    write(".", {"a,b:c.yml": workflow(r'uses: "50%\n::stop-commands::x"')})
    main(["check", "--format", "github", "a,b:c.yml"])
    annotation, _ = capsys.readouterr().out.splitlines()
    assert annotation.startswith("::error file=a%2Cb%3Ac.yml,line=6,col=15,title=uses::'50%25%0A::stop-commands::x' ")


def test_a_file_that_cannot_be_read_does_not_end_the_pass(check, project):
    write(".", {"more/b.yaml": DOUBTFUL, "more/notes.txt": "", "more/action.yml": ACTION})
    (project / "more/a.yml").write_bytes(b"on: push\nname: \xff")
    assert check("more", "gone.yml", "more/b.yaml") == [
        ("gone.yml", 1, "unreadable"),
        ("more/a.yml", 2, "encoding"),
        ("more/action.yml", 2, "unknown-input"),
        ("more/b.yaml", 6, "unknown-property"),
    ]


def test_the_workflows_are_found_from_a_folder_below(check, monkeypatch):
    write(".", {CI: WRONG, ".github/workflows/action.yml": RIGHT, "src/a.c": ""})
    monkeypatch.chdir("src")
    assert check() == [(f"../{CI}", 6, "expression")]


def test_with_no_workflows_it_asks_for_files(capsys):
    assert main(["check"]) == 2
    assert "name the files to check" in capsys.readouterr().err


def test_an_error_of_a_callee_is_shown_once(check):
    caller = "on: push\njobs:\n  a: {uses: ./.github/workflows/b.yml}\n  b: {uses: ./.github/workflows/gone.yml}"
    write(".", {CI: caller, ".github/workflows/b.yml": WRONG.replace("push", "workflow_call")})
    assert check("./.github/workflows") == [
        ("./.github/workflows/b.yml", 6, "expression"),
        (f"./{CI}", 4, "missing-callee"),
    ]


def test_built_in_and_local_actions_are_at_hand(check):
    steps = ["{uses: actions/cache@v4, with: {path: a}}", "{uses: ./flash, with: {x: 1}}", "uses: ./gone"]
    write(".", {CI: workflow(*steps, r'uses: "./\0"', r'uses: "a/b/\0@\0"'), "flash/action.yml": ACTION})
    codes = ["missing-input", "unknown-input", "missing-action", "missing-action"]
    assert check() == [(CI, line, code) for line, code in enumerate(codes, 6)]


def test_a_file_in_no_repository_misses_no_action(check):
    write(".", {"ci.yml": workflow("uses: ./somewhere")})
    assert check("ci.yml") == []


def test_only_what_was_fetched_before_is_read(check, tmp_path, monkeypatch, home):
    remote = isolate_git(tmp_path, monkeypatch) / "lab/tools"
    commit(remote, {"action.yml": ACTION, CI: RIGHT.replace("push", "workflow_call")})
    git(remote, "tag", "v1")
    call = f"  b: {{uses: lab/tools/{CI}@v1, with: {{x: 1}}}}"
    write(".", {CI: workflow("{uses: lab/tools@v1, with: {x: 1}}") + call})
    os.makedirs(home.path)
    assert check() == [(CI, 7, "missing-callee")]

    with closing(Sources(home, open_repository(str(remote)))) as sources:
        sources.tree("lab/tools", "v1", StopToken())
    shutil.rmtree(remote)
    assert check() == [(CI, 6, "unknown-input"), (CI, 7, "call")]
