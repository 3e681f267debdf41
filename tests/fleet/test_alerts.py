from alert_receiver import receiver  # noqa: F401
from project import eventually

from bringup.config.home import Home
from bringup.devices.quarantine import Quarantine

CARD = """
[[devices]]
id = "npu0"
kind = "npu"
health = "echo the password is swordfish; test ! -e $SCRATCH/sick"
"""


def test_a_sick_card_raises_one_alert_though_the_server_is_killed(fleet, receiver):  # noqa: F811
    fleet.configure(receiver.config("/chat"), timing="silence_seconds = 3\ngrace_seconds = 2\ndebug = true\n")
    fleet.start()
    agent = fleet.agent("a", config=CARD)
    fleet.push_jobs("main: {runs-on: npu, steps: [run: exit 0]}")
    receiver.failing = {"/chat"}
    (fleet.project.scratch / "sick").touch()
    fleet.dispatch()
    eventually(lambda: receiver.refused)
    fleet.kill()
    receiver.failing = set()
    fleet.start()

    def of_card():
        return [alert for alert in receiver.taken if alert["title"].startswith("npu0")]

    eventually(of_card)
    [sick] = of_card()
    assert (sick["title"], sick["type"]) == ("npu0 on a is quarantined", "failure")
    assert sick["message"] == f"It takes no jobs: its health check exited with 1.\n{fleet.url}/devices"

    test = fleet.project.bringup("alerts", "test", **fleet.env())
    assert (test.code, test.stdout) == (0, "URL 1 of [notify] (JSON): sent\n")
    (fleet.project.scratch / "sick").unlink()
    Quarantine(Home(str(agent.home))).remove("npu0")
    eventually(lambda: len(of_card()) > 1)
    assert [alert["title"] for alert in of_card()] == ["npu0 on a is quarantined", "npu0 on a is restored"]

    agent.kill()
    eventually(lambda: "a is lost" in receiver.titles("/chat"))
    agent.start()
    eventually(lambda: "a is back" in receiver.titles("/chat"))
    eventually(lambda: "alert: npu0 on a is restored" in fleet.output)
    assert "debug: compiler" in fleet.output and "job main of run 1 is placed on a" in fleet.output
    assert not [token for token in fleet.tokens.values() if token in fleet.output]
