"""People borrow the cards of two agents."""

import signal
import subprocess

import pytest
from borrowers import Borrowers, card_config
from project import eventually

JOB = "main:\n  runs-on: npu\n  steps:\n    - run: 'true'\n"


def start_fleet(fleet, **options):
    fleet.configure(timing="")  # so that a cut or a restart loses no job, however slow the machine is
    fleet.start()
    fleet.push_jobs(JOB)
    return [fleet.agent(name, config=card_config(fleet.project, name), **options) for name in "ab"]


def held_seconds(run):
    return next(step["seconds"] for step in run["jobs"][0]["steps"] if step["name"] == "Borrowed shell")


def test_borrowed_cards_are_held_from_jobs_and_given_back_on_time_though_the_laptops_vanished(fleet):
    start_fleet(fleet)
    with Borrowers(fleet) as borrowers:
        arguments = "npu", "--minutes", "0.1", "--", "sh", "-c", "echo in; sleep 600"
        killed, silent = borrowers.start(*arguments), borrowers.start(*arguments)
        killed.expect("in\n")
        killed.process.kill()
        silent.expect("in\n")
        silent.process.send_signal(signal.SIGSTOP)
        borrowed = [fleet.api("GET", f"borrowings/{one.id}") for one in (killed, silent)]
        (fleet.project.scratch / "a-sick").touch()

        [job] = fleet.wait(fleet.dispatch())["jobs"]
        assert (job["result"], job["machine"]) == ("success", "b")
        for one in borrowed:
            run = fleet.wait(one["id"])
            assert (run["result"], run["event"], run["origin"]) == ("success", "borrow", "upload")
            assert "The borrowing ends: its time is up." in fleet.logs(one["id"])
            assert held_seconds(run) >= 6
            assert ("npu0 was sick" in (run["jobs"][0]["reason"] or "")) == (one["machine"] == "a")
        silent.process.send_signal(signal.SIGCONT)
        assert silent.finish() == 124

    # The server's own home needs no BRINGUP_URL to show the fleet's devices.
    listed = fleet.project.bringup("devices", "--json").json
    assert [(device["machine"], device["state"]) for device in listed] == [("a", "quarantined"), ("b", "free")]

    # An agent's quarantine binds someone with another home on its machine.
    home, locks = fleet.project.folder / "someone", fleet.project.folder / "locks-a"
    fleet.project.write({"config.toml": card_config(fleet.project, "a")}, home)
    (fleet.project.scratch / "a-sick").unlink()
    refused = fleet.project.bringup("with", "npu", "--", "true", BRINGUP_HOME=str(home), BRINGUP_LOCKS=str(locks))
    assert (refused.code, "npu0 is quarantined" in refused.stderr) == (2, True)


def test_a_borrowing_outlasts_a_restart_of_the_server_and_ends_on_time_behind_a_cut(fleet, stress):
    if not stress:
        pytest.skip("it takes --stress")
    agents = {agent.name: agent for agent in start_fleet(fleet, own_network=True)}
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
