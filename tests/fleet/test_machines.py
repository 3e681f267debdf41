import re
import subprocess

from fleets import HELD
from project import BRINGUP, eventually

CARD = '[[devices]]\nid = "npu0"\nkind = "npu"\nlabels = ["any"]\n'


def test_commands_list_drain_quarantine_and_remove_across_the_fleet(fleet):
    def bringup(*arguments, role="admin"):
        return fleet.project.bringup(*arguments, **fleet.env(role))

    def states(what):
        return [one["state"] for one in fleet.api("GET", what)]

    fleet.start()
    _, second = fleet.agent("a", "linux", config=CARD), fleet.agent("b", config=CARD)
    assert "2 machines have a 'npu0'; name one, as a/npu0" in bringup("devices", "quarantine", "npu0").stderr
    assert fleet.client("developer").put("/api/devices/npu0/quarantine?machine=b").status_code == 403
    assert re.search("b/npu0 +npu +quarantined .* fan", bringup("devices", "quarantine", "b/npu0", "--reason=fan").text)
    fleet.push_jobs(HELD)
    run = fleet.dispatch()
    fleet.project.await_file("a")
    assert re.search("a/npu0 +npu +leased .* run 1, main\nb/npu0", bringup("devices", role="viewer").stdout)

    command, env = [*BRINGUP, "drain", "a", "--wait"], fleet.project.env | fleet.env()
    fleet.project.started.append(drain := subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True))
    assert drain.stdout.readline() == "a is given no more jobs; it has 1 running.\n"
    assert drain.stdout.readline() == "Waiting for 1 job.\n"
    assert re.search(
        r"a +draining +1 +1 leased .* linux.*\nb +ready +- +1 quarantined .* any", bringup("machines").text
    )
    (fleet.project.scratch / "go").touch()
    assert drain.communicate(timeout=60)[0] == "No job runs on its machine.\n" and fleet.wait(run)["result"]
    assert states("machines") == ["drained", "ready"]
    assert bringup("machines", "undo", "a").code == bringup("devices", "quarantine", "b", "--machine").code == 0
    assert [one["state"] for one in bringup("machines", "--json").json] == ["ready", "out_of_service"]
    fleet.api("DELETE", "devices/npu0/quarantine", machine="b")
    assert states("devices") == ["free", "free"]

    second.kill()
    eventually(lambda: states("machines") == ["ready", "offline"])
    assert states("devices") == ["free", "unknown"]
    assert "b is not connected" in bringup("devices", "restore", "b", "--machine").stderr
    assert bringup("machines", "remove", "b").code == 0 and states("machines") == ["ready"]
    assert "there is no agent 'b'" in bringup("drain", "b").stderr


def test_an_agent_without_a_card_takes_no_job_of_another_machines_card(fleet):
    def bringup(*arguments):
        return fleet.project.bringup(*arguments, **fleet.env("admin"))

    fleet.start()
    fleet.agent("bare"), fleet.agent("card", config=CARD)
    fleet.push_jobs("main: {runs-on: any, strategy: {matrix: {n: [1, 2, 3]}}, steps: [run: 'true']}")
    assert [job["machine"] for job in fleet.wait(fleet.dispatch())["jobs"]] == ["card"] * 3
    assert "'any' still leases a device on card" in bringup("machines", "forget-label", "any").stderr
    assert bringup("machines", "remove", "card").code == 0
    run = fleet.dispatch()
    eventually(lambda: "forget-label any" in bringup("queue", "--json").stdout)
    assert "'gpu' is no label of a device" in bringup("machines", "forget-label", "gpu").stderr
    assert bringup("machines", "forget-label", "any").code == 0
    assert [job["machine"] for job in fleet.wait(run)["jobs"]] == ["bare"] * 3
