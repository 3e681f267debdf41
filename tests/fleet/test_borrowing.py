"""People borrow the cards of two agents."""

import signal
import subprocess

import pytest
from alert_receiver import receiver  # noqa: F401
from borrowers import Borrowers, card_config
from project import eventually

from bringup.config.home import Home
from bringup.devices.quarantine import Quarantine

# It passes only if the borrower's shell has ended before it starts.
JOB = "main:\n  runs-on: npu\n  steps:\n    - run: '! kill -0 $(cat $SCRATCH/shell)'\n"


def start_fleet(fleet, config="", **options):
    fleet.configure(config, timing="")  # so that a cut or a restart loses no job, however slow the machine is
    fleet.start()
    fleet.push_jobs(JOB)
    agents = {name: fleet.agent(name, config=card_config(fleet.project, name), wait=False, **options) for name in "ab"}
    eventually(lambda: all("has joined" in agent.output for agent in agents.values()))
    return agents


def held_seconds(run):
    return next(step["seconds"] for step in run["jobs"][0]["steps"] if step["name"] == "Borrowed shell")


def borrow_briefly(borrowers, script, has_started):
    """Borrow a card for a few seconds, and again for longer if a slow machine could not start the script in time."""
    for minutes in 0.05, 0.15, 0.4:
        borrower = borrowers.start("npu", "--minutes", str(minutes), "--", "sh", "-c", f"{script}; sleep 600")
        eventually(lambda: has_started() or borrower.process.poll() is not None)  # noqa: B023
        if has_started():
            borrower.expect("as borrowing")
            return borrower
    raise AssertionError(borrower.output)


def test_borrowed_cards_are_given_back_on_time_and_a_sick_one_raises_one_alert(fleet, receiver):  # noqa: F811
    """The laptops vanish, and the server is killed before its alert is taken."""
    agents = start_fleet(fleet, "debug = true\n" + receiver.config("/chat"))
    scratch, receiver.failing = fleet.project.scratch, {"/chat"}
    with Borrowers(fleet) as borrowers:
        killed = borrow_briefly(borrowers, "touch $SCRATCH/$RUNNER_NAME-sick", lambda: list(scratch.glob("*-sick")))
        killed.process.kill()
        silent = borrow_briefly(borrowers, "echo $$ > pid; mv pid $SCRATCH/shell", (scratch / "shell").exists)
        silent.process.send_signal(signal.SIGSTOP)
        borrowed = [fleet.api("GET", f"borrowings/{one.id}") for one in (killed, silent)]
        sick, well = (one["machine"] for one in borrowed)

        job_run = fleet.wait(fleet.dispatch())
        assert [(job["result"], job["machine"]) for job in job_run["jobs"]] == [("success", well)]
        for one in borrowed:
            run = fleet.wait(one["id"])
            assert (run["result"], run["event"], run["origin"]) == ("success", "borrow", "upload")
            assert "The borrowing ends: its time is up." in fleet.logs(one["id"])
            assert held_seconds(run) >= 3
            assert ("npu0 was sick" in (run["jobs"][0]["reason"] or "")) == (one["machine"] == sick)
        silent.process.send_signal(signal.SIGCONT)
        assert silent.finish() == 124

    # The server's own home needs no BRINGUP_URL to show the fleet's devices.
    listed = fleet.project.bringup("devices", "--json").json
    assert {device["machine"]: device["state"] for device in listed} == {sick: "quarantined", well: "free"}

    eventually(lambda: receiver.refused)
    fleet.kill()
    receiver.failing = set()
    fleet.start()

    # An agent's quarantine binds someone with another home on its machine.
    home, locks = fleet.project.folder / "someone", fleet.project.folder / f"locks-{sick}"
    fleet.project.write({"config.toml": card_config(fleet.project, sick)}, home)
    (scratch / f"{sick}-sick").unlink()
    refused = fleet.project.bringup("with", "npu", "--", "true", BRINGUP_HOME=str(home), BRINGUP_LOCKS=str(locks))
    assert (refused.code, "npu0 is quarantined" in refused.stderr) == (2, True)

    Quarantine(Home(str(agents[sick].home))).remove("npu0")
    test = fleet.project.bringup("alerts", "test", **fleet.env())
    assert (test.code, test.stdout) == (0, "URL 1 of [notify] (JSON): sent\n")
    eventually(lambda: f"npu0 on {sick} is restored" in receiver.titles("/chat"))
    alert, _ = (alert for alert in receiver.taken if alert["title"].startswith("npu0"))
    assert (alert["title"], alert["type"]) == (f"npu0 on {sick} is quarantined", "failure")
    assert alert["message"] == f"It takes no jobs: its health check exited with 1.\n{fleet.url}/devices"
    eventually(lambda: f"alert: npu0 on {sick} is restored" in fleet.output)
    assert "debug: compiler" in fleet.output and f"job main of run {job_run['id']} is placed on {well}" in fleet.output
    assert not [token for token in fleet.tokens.values() if token in fleet.output]


def test_a_borrowing_outlasts_a_restart_of_the_server_and_ends_on_time_behind_a_cut(fleet, stress):
    if not stress:
        pytest.skip("it takes --stress")
    agents = start_fleet(fleet, own_network=True)
    with Borrowers(fleet) as borrowers:
        first = borrowers.start("npu", "--minutes", "0.4", terminal=True)
        first.expect("as borrowing")
        first.type("KEPT=$((6*7)); echo $$ > $SCRATCH/shell\n")
        shell = fleet.project.await_file("shell")
        fleet.restart()
        assert first.finish() == 2
        assert f"bringup borrow --attach {first.id}" in first.output
        eventually(lambda: all(machine["state"] == "ready" for machine in fleet.api("GET", "machines")))
        again = borrowers.start("--attach", terminal=True)
        again.expect("as borrowing")
        again.type("echo kept $KEPT\n")
        again.expect("kept 42")
        borrowing = fleet.api("POST", f"borrowings/{first.id}/extend", {"minutes": 0.1}, "developer")

        agents[borrowing["machine"]].disconnect()
        eventually(lambda: subprocess.run(["kill", "-0", shell], capture_output=True).returncode)
        agents[borrowing["machine"]].reconnect()
        assert held_seconds(fleet.wait(first.id)) >= 30
