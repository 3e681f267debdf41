"""The server as it meets agents that repeat themselves, err, or speak of what is not theirs."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from fleets import HELD, FakeAgent
from project import eventually

from bringup import __version__
from bringup.agent.event_frames import HEADER, frames_of, pack_frame
from bringup.agent.protocol import PROTOCOL, Timing
from bringup.errors import BringupError
from bringup.server.fleet.long_poll import AgentChannel
from bringup.server.fleet.models import RpcReply, read_batch
from bringup.store.events import (
    Annotation,
    Findings,
    JobCarried,
    JobFinished,
    JobStarted,
    Output,
    StepFinished,
    StepStarted,
    Style,
)


def pack(event, number, time):
    return pack_frame(frames_of(event, time)[0]._replace(number=number))


def read_events(content):
    return [event for _, event in read_batch(content, lambda size: None)]


def batch(*numbered):
    return {"content": b"".join(pack(event, number, 0) for number, event in numbered), "params": {"now": 0}}


def line(number):
    return number, Output(1, Style.TEXT, b"line %d\n" % number)


def test_an_agent_speaks_only_for_its_own_job_and_each_event_counts_once(fleet):
    fleet.configure(timing="")
    fleet.start()
    own, other = FakeAgent(fleet, "own"), FakeAgent(fleet, "other")
    old = own.refusal("POST", "join", json={"version": "0.0.1", "anything": 1})
    assert f"runs bringup '0.0.1', and the server runs '{__version__}'" in old.cause
    assert "too old" in old.cause and "too new" in own.refusal("POST", "join", json={"protocol": PROTOCOL + 1}).cause
    assert "offer.slots" in own.refusal("POST", "join", json=own.join_request("any", slots=0)).cause
    own.call("POST", "join", json=own.join_request("any") | {"version": "0.2.7"})
    other.call("POST", "join", json=other.join_request("other"))
    fleet.push_jobs(HELD)
    run, job = fleet.dispatch(), own.next_job()
    events, end = f"{job}/events", (5, JobFinished("success", {}))

    assert other.refusal("GET", job).status == other.refusal("POST", events, **batch(end)).status == 410
    assert FakeAgent(fleet, "own").refusal("GET", job).status == 409
    assert json.loads(own.call("GET", job).json()["spec"])["key"] == "main"

    first = (1, JobStarted("another", "none", [])), (2, StepStarted(1, "step")), line(1), line(2)
    second = line(3), (3, Annotation(1, "notice", "once")), (4, Findings(0, {}))
    for part in first, first, second:
        own.call("POST", events, **batch(*part))
    fleet.restart()
    own.call("POST", events, **batch(*first, *second, line(4), end))
    assert own.refusal("POST", events, **batch(line(5), end)).status == 410

    shown = fleet.wait(run)["jobs"][0]
    assert (shown["result"], shown["machine"], len(shown["steps"])) == ("success", "own", 1)
    assert [note["message"] for note in shown["annotations"]].count("once") == 1
    assert [fleet.logs(run).count(f"line {number}\n") for number in range(1, 6)] == [1, 1, 1, 1, 0]
    fleet.dispatch()
    eventually(lambda: "own is not connected" in str(fleet.api("GET", "queue")))


def test_force_ends_a_job_that_its_agent_goes_on_beating_for(fleet):
    fleet.configure(timing="silence_seconds = 2\ngrace_seconds = 600\n")
    stuck = FakeAgent(fleet.start(), "stuck")
    stuck.call("POST", "join", json=stuck.join_request("any"))
    fleet.push_jobs(HELD)
    run, job = fleet.dispatch(), stuck.next_job()
    stuck.call("GET", job)
    fleet.api("POST", f"runs/{run}/cancel", {"force": True})
    heartbeat = {"seen": "", "running": [job.removeprefix("jobs/")], "dropped": []}
    eventually(lambda: not stuck.call("POST", "poll", json=heartbeat).json()["jobs"])
    assert fleet.wait(run)["result"] == "cancelled" and "stuck did not end it" in fleet.logs(run)


@pytest.mark.parametrize(
    "content",
    [
        pack(JobCarried("../other.log"), 1, 0),
        pack(JobFinished("splendid", {}), 1, 0),
        pack(JobFinished("success", {"output": 1}), 1, 0),
        pack(JobFinished("success", {}), 1, 0) + pack(StepStarted(1, "late"), 2, 0),
        pack(JobStarted("a", "none", [{}]), 1, 0),
        pack(JobStarted("a", "none", [{"id": "\udc80"}]), 1, 0),
        pack(StepStarted(1, "step"), 2**63, 0),
        pack(StepStarted(-1, "step"), 1, 0),
        pack(StepFinished(1, "step", "success", "success", float("nan")), 1, 0),
        pack(Annotation(1, "shout", "text"), 1, 0),
        pack(Output(1, 99, b""), 1, 0),
        pack(StepStarted(1, "step"), 1, 0)[:-1],
        HEADER.pack(2, False, 1, 0) + b"{}",
    ],
    ids=lambda _: "",
)
def test_what_no_agent_would_send_is_refused(content):
    with pytest.raises(BringupError, match="cannot read"):
        read_events(content)


def test_what_a_job_prints_need_not_be_unicode():
    events = [Annotation(1, "error", "\udc80", line=3), JobFinished("failure", {"\udc80": "\udc80"}, "\udc80")]
    assert read_events(b"".join(pack(event, 1, 0) for event in events)) == events


def test_an_rpc_wakes_the_poll_and_ends_with_its_reply_or_its_time():
    channel = AgentChannel(
        SimpleNamespace(name="a", orphans=set(), placements={}, closed=None, is_connected=True), Timing()
    )

    async def exchange():
        idle = (await channel.listen(""))["digest"]
        poll, asking = map(asyncio.create_task, [channel.listen(idle), channel.ask("devices", [1], 60)])
        ((rpc_id, rpc),) = (await poll)["errands"].items()
        await channel.answer(rpc_id, RpcReply(value=2))
        assert (rpc, await asking) == (("devices", [1]), 2)
        with pytest.raises(BringupError, match="a has not answered"):
            await channel.ask("devices", None, 0)
        assert (await channel.listen(""))["digest"] == idle

    asyncio.run(exchange())
