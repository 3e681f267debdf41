"""What jobs lack is said before a run, and after a failure of that kind."""

import os
import pty
import subprocess

import project as projects
import pytest
from images import LABEL, run_steps
from sandboxes import needs_sandbox

pytestmark = needs_sandbox

JOBS = """
    build:
      runs-on: ubuntu-22.04
      strategy: {matrix: {install: ["sudo apt-get install clang", ""]}}
      steps:
        - run: ${{ matrix.install }}
        - {run: sudo port install gcc, if: "runner.os == 'macOS'"}
        - run: "true  # needs no sudo here"
    old-compiler:
      runs-on: ubuntu-latest
      steps: [{run: 'true', env: {CXX: g++-3}}]
    action:
      runs-on: self-hosted
      steps: [uses: actions/checkout@v4, uses: ./outer]
    windows:
      runs-on: windows-latest
      steps: [run: sudo true]
    """
ACTIONS = {
    "outer/action.yml": "runs: {using: composite, steps: [uses: ./inner]}",
    "inner/action.yml": "runs: {using: node24, main: main.js}",
    "inner/main.js": "",
}


@pytest.mark.parametrize("command", ["run --offline", "plan", "init --print", "doctor"])
def test_each_command_names_the_jobs_that_lack_something(nobodys, command):
    nobodys.jobs(JOBS).write(ACTIONS)
    text = nobodys.bringup(*command.split(), NODEJS_ORG_MIRROR="http://ada:hunter2@127.0.0.1:9/node").text
    assert "hunter2" not in text
    assert "build (sudo apt-get install clang) needs sudo, which an ordinary user's job has only on an image" in text
    assert "add one with: bringup image add ubuntu-22.04" in text
    assert "old-compiler needs g++-3, which an image has and this machine lacks" in text
    assert "action needs Node.js 24 for an action" in text
    assert "windows needs" not in text


def test_a_job_with_an_image_or_a_skipped_step_lacks_nothing(on_image):
    assert "needs" not in run_steps(on_image, "- run: sudo true; exit; g++-3").text
    steps = "- {name: Install, run: sudo true}"
    assert "needs sudo" not in run_steps(on_image, steps, "--skip-step", "Install", label="ubuntu-22.04").text


def run_on_terminal(project, answer):
    own_end, their_end = pty.openpty()
    os.write(own_end, answer.encode())
    command = ["setsid", "--ctty", "--wait", *projects.BRINGUP, "run", "--plain"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), their_end)
    process = subprocess.Popen(command, cwd=project.root, env=project.env | {"TERM": "xterm"}, **streams)
    os.close(their_end)
    shown = b""
    with open(own_end, "rb", buffering=0) as screen, pytest.raises(OSError):
        while True:
            shown += screen.read(4096)
    process.wait(60)
    return shown.decode()


def test_a_terminal_is_offered_the_image_until_it_says_never(nobodys):
    nobodys.configure('[containers.images]\n"ubuntu:24.04" = "/absent/ubuntu.tar"')
    nobodys.jobs(f"main: {{runs-on: {LABEL}, steps: [run: sudo true]}}")
    question = "Add the image for ubuntu-latest now? It takes about"
    assert "cannot read /absent/ubuntu.tar" in run_on_terminal(nobodys, "y\n")
    for answer in "\n", "never\n":
        shown = run_on_terminal(nobodys, answer)
        assert question in shown and "failed" in shown
    assert question not in run_on_terminal(nobodys, "")


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("sudo true", "the step needs root, and an ordinary user's job has sudo only on an image"),
        ("mkdir /usr/local/lib/x", "wrote below a folder of root's"),
        ("clang-3 --version", "this machine has no 'clang-3'"),
        ("""echo 'unable to find a build program corresponding to "Unix Makefiles".'; false""", "has no 'make'"),
        ("LC_ALL=xx_XX.UTF-8 bash -c false", "this machine lacks a locale"),
    ],
)
def test_a_failure_on_the_host_ends_with_its_remedy(nobodys, script, cause):
    outcome = run_steps(nobodys, f"- run: {script}")
    last_error = [line for line in outcome.text.splitlines() if "error: " in line][-1]
    assert cause in last_error, outcome
    assert last_error.endswith("bringup image add ubuntu-latest")


def test_a_failure_for_another_reason_gets_no_remedy(nobodys):
    assert "image" not in run_steps(nobodys, "- run: echo 'frob: not found'\n- run: exit 3").text


def test_a_program_that_a_bare_image_lacks_is_named(on_image, root_tar):
    text = run_steps(on_image, "- run: cmake -B build").text
    assert "the image has no 'cmake'" in text
    assert f"bringup image add {LABEL} --from {root_tar}" in text


@pytest.mark.parametrize("value", ["hashFiles('x')", "fromJSON(steps.a.outputs.b || '1')", "job.status", "secrets.A"])
def test_what_only_a_run_can_tell_does_not_disturb_the_search(nobodys, value):
    text = f"${{{{ {value} }}}}"
    outcome = run_steps(nobodys, f'- {{run: "exit; sudo {text}", env: {{A: "{text}"}}}}')
    assert (outcome.code, "main needs sudo" in outcome.text) == (0, True), outcome


def test_every_way_to_need_root_or_an_engine_is_found_and_each_job_is_named(nobodys):
    nobodys.configure('[containers]\nengine = "none"')
    nobodys.jobs("""
        path: {runs-on: lab, steps: [run: /usr/bin/sudo make install]}
        quoted: {runs-on: lab, steps: [run: 'bash -c "sudo make install"']}
        apt: {runs-on: lab, steps: [run: cd x && DEBIAN_FRONTEND=noninteractive apt-get -q install x]}
        hash: {runs-on: lab, steps: [run: 'echo "issue #1"; sudo true']}
        shell: {runs-on: lab, steps: [{run: id, shell: "sudo bash {0}"}]}
        legs: {runs-on: lab, strategy: {matrix: {n: [1, 2]}}, steps: [run: sudo true]}
        message: {runs-on: lab, steps: [run: echo "no sudo is needed"]}
        service: {runs-on: lab, services: {db: {image: db}}, steps: [run: 'true']}
        docker: {runs-on: lab, steps: [uses: "docker://box"]}
        """)
    text = nobodys.bringup("plan").stdout
    assert "! path, quoted, apt, hash, shell, legs (2 legs) need sudo" in text
    assert "bringup image add lab --from ubuntu:24.04" in text
    assert "! service, docker need a container engine" in text
