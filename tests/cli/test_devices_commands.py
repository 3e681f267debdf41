import os
import pty
import shutil
import signal
import subprocess
import sys

import pytest
from project import BRINGUP, eventually, is_running
from serving import serving  # noqa: F401

HOLD = 'echo $$ > "$SCRATCH/pid"; exec sleep 60'
# Its worker does not inherit the lease's descriptor. It has `use` locked until there is a file `go`.
DRIVER = """
import os, subprocess, sys
os.chdir(os.environ["SCRATCH"])
work = f"echo {os.getpid()} > pid; for _ in $(seq 3000); do test -e go && break; sleep 0.02; done"
worker = subprocess.Popen(["flock", "use", "sh", "-c", work])
if "leave" not in sys.argv:
    worker.wait()
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a lease is only inherited")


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
    (project.scratch / "driver.py").write_text(DRIVER)
    yield project
    (project.scratch / "go").touch()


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


def queue(machine):
    """A waiter that fails if the driver's worker still runs."""
    waiter = start(machine, "flock -n use true", stderr=subprocess.PIPE)
    assert b"Waiting for" in waiter.stderr.readline()
    waiter.stderr.close()
    return waiter


@linux_only
@pytest.mark.parametrize("killed", ["driver", "bringup", "bringup and driver", "nothing"])
def test_what_the_command_leaves_running_lives_on_and_keeps_the_lease(machine, killed):
    holder = start(machine, f"exec {sys.executable} driver.py" + " leave" * (killed == "nothing"))
    driver = int(machine.await_file("pid"))
    if "bringup" in killed:
        holder.kill()
    if "driver" in killed:
        os.kill(driver, signal.SIGKILL)
    holder.wait()
    waiter = queue(machine)
    assert card(machine)["state"] == "leased"
    assert is_running(driver) == (killed == "bringup")
    (machine.scratch / "go").touch()
    assert waiter.wait() == 0


@linux_only
@pytest.mark.parametrize("killed", ["driver", "bringup and driver"])
def test_the_lease_of_a_job_outlasts_its_workers(machine, killed):
    step = f"exec {sys.executable} $SCRATCH/driver.py"
    run = machine.jobs(f"main: {{runs-on: alveo, steps: [run: {step}]}}").start()
    driver = int(machine.await_file("pid"))
    waiter = queue(machine)
    if "bringup" in killed:
        run.send_signal(signal.SIGSTOP)
    os.kill(driver, signal.SIGKILL)
    if "bringup" in killed:
        run.kill()
    assert waiter.wait() == 0
    machine.finish(run)


@linux_only
@pytest.mark.parametrize(("label", "holders"), [("any", "0"), ("alveo", "1")])
def test_only_a_scarce_lease_has_a_holder_process(machine, label, holders):
    step = "say $(pgrep -c -P $PPID -f bringup-lease-holde[r])"
    assert machine.jobs(f"main: {{runs-on: {label}, steps: [run: '{step}']}}").run().said == [holders]


@linux_only
def test_a_command_inside_a_job_ends_with_the_job(machine):
    inner = f"{' '.join(BRINGUP)} with alveo -- sh -c '{HOLD}'"
    machine.steps(f"- run: |\n    {inner} &\n    until test -s $SCRATCH/pid; do sleep 0.02; done")
    assert machine.run().code == 0
    eventually(lambda: not is_running(machine.await_file("pid")))


def test_a_node_that_is_open_for_the_command_itself_is_not_busy(machine):
    (node := machine.scratch / "node").write_text("read")
    machine.configure(f'[[devices]]\nid = "d0"\nnodes = ["{node}"]')
    command = ["sh", "-c", 'exec < "$0"; "$@" with d0 -- cat; :', node, *BRINGUP]
    assert subprocess.run(command, env=machine.env, capture_output=True, timeout=60).stdout == b"read"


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


def test_a_quarantine_binds_other_homes_and_only_its_own_ends_it(machine):
    other = machine.folder / "other"
    (machine.scratch / "card").touch()
    machine.configure(f'[[devices]]\nid = "card0"\nlabels = ["alveo"]\nnodes = ["{machine.scratch}/card"]\n')
    machine.write({"config.toml": (machine.home / "config.toml").read_text()}, other)
    machine.bringup("devices", "quarantine", "card0", "--reason", "its fan")
    refused = machine.bringup("with", "alveo", "--", "true", BRINGUP_HOME=str(other))
    assert (refused.code, f"card0 is quarantined: its fan (in the home {machine.home})" in refused.stderr) == (2, True)
    assert "still in the quarantine" in machine.bringup("devices", "restore", "card0", BRINGUP_HOME=str(other)).stderr
    machine.bringup("devices", "restore", "card0")
    machine.bringup("devices", "quarantine", "card0", BRINGUP_HOME=str(other))
    assert machine.bringup("with", "alveo", "--", "true").code == 2
    shutil.rmtree(other)
    assert machine.bringup("with", "alveo", "--", "true").code == 0


def test_a_quarantine_of_no_node_binds_other_homes_while_its_server_runs(machine, serving):  # noqa: F811
    other = machine.folder / "other"
    machine.write({"config.toml": (machine.home / "config.toml").read_text()}, other)

    def code_in_other_home():
        return machine.bringup("with", "alveo", "--", "true", BRINGUP_HOME=str(other)).code

    machine.bringup("devices", "quarantine", "card0")
    assert code_in_other_home() == 0
    serving.start()
    assert code_in_other_home() == 2
    serving.api("DELETE", "devices/card0/quarantine")
    assert code_in_other_home() == 0
    serving.api("PUT", "devices/@machine/quarantine", {"reason": "its fans"})
    assert code_in_other_home() == 2
    serving.kill()
    assert code_in_other_home() == 0
