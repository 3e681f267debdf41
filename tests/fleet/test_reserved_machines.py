"""Reserved groups, tokens that are held to a machine, drains, and a run that is moved up, on a real server."""

import re

from fleets import FakeAgent
from project import eventually

from bringup.devices.needs import LabelNeed
from bringup.server.fleet.token_limits import limited_capacity
from bringup.store.agent_limits import AgentLimits
from bringup.worker.capacity import Capacity

OTHER = "on: workflow_dispatch\njobs: {main: {runs-on: npu, steps: [run: 'true']}}"


def test_a_held_token_gets_no_other_label_by_any_part_of_its_report():
    needs = {label: LabelNeed(frozenset([label]), 1) for label in ("npu", "deploy", "self-hosted")}
    claimed = Capacity(None, 1, needs, image_labels=["release"], os="signing", architecture="publish", group="other")
    held = limited_capacity(claimed, AgentLimits(labels=["npu", "In-Service"], group="rack"))
    assert held.has(["self-hosted", "npu", "in-service"]) and (held.group, held.device_labels()) == ("rack", {"npu"})
    assert not any(held.has([label]) for label in ("deploy", "release", "signing", "publish", "ubuntu-latest"))


def test_a_reserved_machine_with_its_token_its_drain_and_its_queue(fleet):
    def bringup(*arguments):
        return fleet.project.bringup(*arguments, **fleet.env())

    def report(labels, group, **fields):
        return {"offer": Capacity(labels, 1, group=group, **fields).as_json(), "holdings": [], "leaving": False}

    def refusal(name, token="agent", labels=("npu",), group=None):
        agent = FakeAgent(fleet, name, token)
        return agent.refusal("POST", "join", json=agent.join_request("") | {"report": report(labels, group)}).cause

    def machines():
        return {machine["name"]: machine for machine in fleet.api("GET", "machines")}

    def reasons():
        return [job["reason"] for job in fleet.api("GET", "queue")["waiting"]]

    fleet.configure(timing="")
    fleet.start()
    fleet.push_jobs("main: {runs-on: {group: rack, labels: npu}, steps: [run: 'true']}")
    other = fleet.project.folder / "other"
    fleet.project.commit({".github/workflows/main.yml": OTHER}, other)
    fleet.api("POST", "repos", {"name": "other", "url": str(other), "poll_seconds": 0})
    early = FakeAgent(fleet, "early")
    early.call("POST", "join", json=early.join_request("") | {"report": report(["cpu"], "rack")})
    assert "Its machines are: early." in bringup("group", "reserve", "Rack", "--repo", "compiler").stdout
    held = bringup("token", "create", "--role=agent", "--machine=box", "--label=npu,in-service", "--group=rack")
    fleet.tokens["held"] = held.stdout.strip()
    assert fleet.client("admin").post("/api/tokens", json={"role": "viewer", "group": "rack"}).status_code == 400

    assert refusal("thief", "held") == "this token is for the machine 'box' alone"
    assert refusal("box", "held", labels=["npu", "deploy"]) == "this token does not allow the label 'deploy'"
    assert refusal("box", "held", group="cloud") == "this token is for the group 'rack', and not for 'cloud'"
    assert refusal("box") == "the name 'box' belongs to another token"
    assert refusal("thief", group="RACK") == "the group 'rack' is reserved, and this token is not for it"
    assert "cannot leave it by itself" in refusal("early")
    early.call("PUT", "report", json=report(["cpu"], None))
    assert machines()["early"]["group"] == "rack"
    early.call("PUT", "report", json=report(["cpu"], None, disk_warning="its disk fills"))
    assert "Nearly full</span> its disk fills" in fleet.client("viewer").get("/machines").text
    assert (machines()["early"]["reason"], machines()["early"]["disk_warning"]) == (None, "its disk fills")

    fleet.tokens["new"] = fleet.api("POST", "tokens", {"role": "agent", "machine": "early", "group": "rack"})["token"]
    replacement = FakeAgent(fleet, "early", "new")
    replacement.call("POST", "join", json=replacement.join_request("cpu"))
    assert refusal("early", group="rack") == "the name 'early' belongs to another token"

    agent = fleet.agent("box", config='[[devices]]\nid = "card0"\nkind = "npu"', BRINGUP_TOKEN=fleet.tokens["held"])
    assert "as box in the group rack, with the labels npu, in-service" in agent.output
    assert "does not allow the labels card0," in agent.output
    assert bringup("drain", "box", "--reason", "new <fans>").code == 0
    first, own = fleet.dispatch(), fleet.dispatch()
    moved = fleet.project.bringup("queue", "move-up", own, **fleet.env("developer"))
    assert moved.stdout == f"Run {own} is ahead of the other runs of its repository.\n"
    eventually(lambda: f'data-url="/api/runs/{first}/move-up"' in fleet.client("developer").get("/queue").text)
    assert "move-up" not in fleet.client("viewer").get("/queue").text
    fleet.restart()
    eventually(lambda: len(reasons()) == 2)
    waiting = fleet.api("GET", "queue")["waiting"]
    assert [(job["run"], job["moved_up"]) for job in waiting] == [(own, True), (first, False)]
    assert fleet.api("POST", f"runs/{first}/move-up") == {"ahead_of_all": True}
    assert len(fleet.api("GET", "audit", action="run.move-up")) == 2
    fleet.api("POST", f"runs/{first}/cancel", {})
    fleet.wait(first)

    eventually(lambda: machines()["box"]["state"] == "drained")
    others = fleet.dispatch(repo="other")
    eventually(lambda: len(reasons()) == 2)
    assert re.fullmatch(r"box is draining: new <fans> \(admin, 20.*\)", min(reasons()))
    assert max(reasons()).startswith("the machines with its labels are reserved for other repositories")
    assert re.search(
        r"box +drained .* npu,in-service +rack \(reserved\) .*new <fans> \(admin", bringup("machines").text
    )
    assert "new &lt;fans&gt;" in fleet.browser("viewer").get("/machines").text

    borrowing = fleet.api("POST", "borrowings", {"labels": ["npu"]}, "developer")["id"]  # which has no repository
    heartbeat = f"borrowings/{borrowing}/heartbeat"
    eventually(lambda: "reserved for other repositories" in str(fleet.api("POST", heartbeat, role="developer")))
    fleet.api("DELETE", f"borrowings/{borrowing}")
    fleet.wait(borrowing)

    fleet.api("DELETE", "machines/box/drain")
    assert fleet.wait(own)["jobs"][0]["machine"] == "box" and len(reasons()) == 1
    fleet.api("DELETE", "repos/compiler")
    assert fleet.api("GET", "groups") == [{"name": "rack", "machines": ["box", "early"], "repos": []}]
    fleet.api("DELETE", "groups/rack/reservation")
    assert fleet.wait(others)["result"] == "success"
