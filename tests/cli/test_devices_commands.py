import os
import pty
import signal
import subprocess

import pytest
from project import BRINGUP, eventually, is_running

HOLD = 'echo $$ > "$SCRATCH/pid"; exec sleep 60'


@pytest.fixture
def machine(project):
    project.env["BRINGUP_LOCKS"] = str(project.folder / "locks")
    project.configure("""
        [[devices]]
        id = "card0"
        kind = "fpga"
        labels = ["alveo"]
        health = "test ! -e $SCRATCH/sick"
        [labels.build]
        cores = 1
    """)
    return project


def start(machine, script, **options):
    command = [*BRINGUP, "with", "alveo", "--", "sh", "-c", script]
    machine.started.append(subprocess.Popen(command, env=machine.env, cwd=machine.scratch, **options))
    return machine.started[-1]


def card(machine):
    return machine.bringup("devices", "--json").json[0]


def test_with_passes_on_arguments_streams_and_the_exit_code_outside_a_repository(machine):
    script = 'echo "$BRINGUP_DEVICES" "$@"; exit 7'
    outcome = machine.bringup("with", "alveo", "--", "sh", "-c", script, "sh", "--", "--json", cwd=machine.scratch)
    assert (outcome.code, outcome.stdout) == (7, "card0 -- --json\n")
    assert {"id": "card0", "kind": "fpga", "state": "free"}.items() <= card(machine).items()


def test_with_keeps_to_the_reserved_cores(machine):
    assert machine.bringup("with", "alveo,build", "--", "nproc").stdout == "1\n"


def test_with_passes_on_other_descriptors(machine):
    command = ["bash", "-c", '"$@" with alveo -- cat <(echo piped)', "bash", *BRINGUP]
    assert subprocess.run(command, env=machine.env, capture_output=True).stdout == b"piped\n"


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("with alvoe -- true", 2, "did you mean 'alveo'"),
        ("with alveo --", 2, "there is no command to run"),
        ("with alveo -- no-such-program", 127, "cannot run no-such-program"),
        ("devices restore card1", 2, "there is no device 'card1'"),
        ("devices quarantine", 2, "say what to quarantine"),
    ],
)
def test_mistakes_are_named(machine, words, code, message):
    outcome = machine.bringup(*words.split())
    assert outcome.code == code
    assert message in outcome.stderr


def test_a_failure_is_followed_by_a_check_and_a_quarantine_by_a_restore(machine):
    outcome = machine.bringup("with", "alveo", "--", "sh", "-c", 'touch "$SCRATCH/sick"; exit 3')
    assert outcome.code == 3
    assert "A device may have caused this failure" in outcome.stderr
    assert "its health check exited with 1" in machine.bringup("devices").stdout
    (machine.scratch / "sick").unlink()
    assert machine.bringup("with", "alveo", "--", "true").code == 2
    assert machine.bringup("devices", "restore", "card0", "--json").json[0]["state"] == "free"
    assert machine.bringup("with", "alveo", "--", "true").code == 0


def test_a_device_and_the_machine_are_quarantined_by_hand(machine):
    machine.bringup("devices", "quarantine", "card0", "--machine", "--reason", "new fans")
    assert (card(machine)["state"], card(machine)["reason"]) == ("quarantined", "new fans")
    assert "out of service: new fans" in machine.bringup("with", "build", "--", "true").stderr
    assert machine.bringup("devices", "restore", "--machine", "--json").json["in_service"]


def test_holders_and_waiters_are_shown_and_signals_end_them(machine):
    holder = start(machine, HOLD)
    machine.await_file("pid")
    waiter = start(machine, "true", stderr=subprocess.PIPE)
    assert b"Waiting for 1 device labelled alveo, behind bringup with alveo -- sh" in waiter.stderr.readline()
    shown = card(machine)
    assert (shown["state"], shown["holders"][0]["pid"], shown["waiters"][0]["pid"]) == (
        "leased",
        holder.pid,
        waiter.pid,
    )
    assert "WAITER" in machine.bringup("devices").stdout
    for process, number in (waiter, signal.SIGINT), (holder, signal.SIGTERM):
        process.send_signal(number)
        process.communicate()
        assert process.returncode == 128 + number


def test_the_command_does_not_outlive_a_killed_bringup(machine):
    holder = start(machine, HOLD)
    pid = machine.await_file("pid")
    holder.kill()
    assert machine.bringup("with", "alveo", "--", "true").code == 0
    eventually(lambda: not is_running(pid))


def test_the_command_has_the_terminal_and_hears_ctrl_c_once(machine):
    master, terminal = pty.openpty()
    script = "trap 'echo >> interrupts' INT; test -t 0 && echo > ready; until read -r line; do :; done; exit $line"
    process = start(machine, script, preexec_fn=lambda: os.login_tty(terminal))
    machine.await_file("ready")
    os.write(master, b"\x03")
    machine.await_file("interrupts")
    os.write(master, b"5\n")
    assert process.wait() == 5
    assert (machine.scratch / "interrupts").read_text() == "\n"
    os.close(master)
    os.close(terminal)
