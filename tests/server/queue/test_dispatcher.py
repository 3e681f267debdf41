import json
import threading
import time
from pathlib import Path

import pytest
from queues import CARDS, NEEDS

from bringup.devices.needs import LabelNeed
from bringup.server.fleet.host import AgentCallbacks, AgentHost, AgentSession
from bringup.server.queue import job_log
from bringup.store.events import StepStarted, Waiting
from bringup.store.logs import INDEX_SUFFIX
from bringup.store.queue_moves import QueueMove
from bringup.store.records import BORROW_EVENT, BORROW_STEP
from bringup.worker.capacity import Capacity


def test_a_busy_repository_does_not_starve_another(queue):
    queue.machine()
    for name in "a1", "a2", "a3", "a4":
        queue.add(name, "x")
    assert queue.running() == {"a1", "a2"}
    queue.add("b1", "x")
    queue.add("b2", "x")
    assert queue.running(after="a1") == {"a2", "b1"}
    assert queue.running(after="b1") == {"a2", "b2"}
    assert queue.running(after="a2") == {"a3", "b2"}


def test_repositories_take_turns_on_one_slot_unless_a_label_has_priority(queue):
    queue.machine(slots=1)
    for name in "a1", "a2", "b1", "b2":
        queue.add(name, "x")
    assert [queue.running(), queue.running(after="a1"), queue.running(after="b1")] == [{"a1"}, {"b1"}, {"a2"}]
    queue.add("a3", "x", "urgent")
    assert queue.running(after="a2") == {"a3"}


def test_each_waiting_job_has_its_reason(queue):
    queue.add("a0", "x")
    assert queue.why() == ["no machine has joined"]
    queue.machine(slots=1, devices=[CARDS[0]._replace(quarantined="it hangs")])
    queue.machine("other", labels=["y"], needs={})
    for name, *labels in ("a1", "x"), ("a2", "x", "tpu"), ("a3", "x", "y"), ("a4", "npu"):
        queue.add(name, *labels)
    assert queue.why() == [
        "m is running 1 job, which is its limit",
        "no machine has the label 'tpu'",
        "no one machine has all of the labels x, y",
        "m has npu0 in quarantine: it hangs",
    ]


def test_devices_bound_the_jobs_that_lease_them_and_no_others(queue):
    queue.machine(slots=1, devices=CARDS)
    for name, label in ("a1", "npu"), ("a2", "npu"), ("a3", "npu"), ("a4", "x"):
        queue.add(name, label)
    assert queue.running() == {"a1", "a2", "a4"}
    assert queue.why() == ["m does not have 1 device labelled npu free"]


@pytest.mark.parametrize("large", ["perf", "pair"])
def test_small_jobs_do_not_keep_a_large_one_out(queue, large):
    queue.machine(devices=CARDS)
    queue.add("a1", "npu")
    queue.running()
    queue.add("a2", large)
    queue.running()
    queue.add("b1", "npu")
    assert queue.running() == {"a1"}
    assert queue.running(after="a1") == {"a2"}
    assert queue.running(after="a2") == {"b1"}


def test_a_cancelled_large_job_frees_the_machine_that_was_saved_for_it(queue):
    queue.machine()
    for name, label in ("a1", "x"), ("a2", "perf"), ("a3", "x"):
        queue.add(name, label)
    assert queue.running() == {"a1"}
    queue.dispatcher.cancel(queue.requests["a2"].control, "enough", force=False)
    assert queue.requests["a2"].job.result == "cancelled"
    assert queue.running() == {"a1", "a3"}


def test_a_lost_job_is_tried_once_more_and_then_blamed_on_the_machine(queue):
    queue.machine()
    queue.add("a1", "x")
    for result in None, "failure":
        assert queue.running() == {"a1"}
        queue.dispatcher.retry_or_fail(queue.dispatcher.running()[0], "it went dark")
        assert queue.requests["a1"].job.result == result
    assert queue.requests["a1"].job.end.fault == "machine"


def test_a_job_that_goes_back_into_the_queue_keeps_its_turn_and_its_retry(queue):
    queue.machine(slots=1)
    queue.add("a1", "x")
    queue.add("a2", "x")
    for send_back in queue.dispatcher.requeue, queue.dispatcher.requeue, queue.dispatcher.retry_or_fail:
        assert queue.running() == {"a1"}
        send_back(queue.dispatcher.running()[0], "its card is sick")
    assert queue.running() == {"a1"}


def test_a_leg_for_a_system_that_nobody_runs_is_skipped_and_one_for_no_machine_fails_in_the_end(queue):
    queue.machine()
    queue.add("a1", "windows-latest")
    queue.add("a2", "ubuntu-tpu")
    queue.dispatcher.fail_unservable()
    assert [request.job.result for request in queue.requests.values()] == ["skipped", None]
    queue.dispatcher.waiting()[0].since = time.time() - 61
    queue.dispatcher.fail_unservable()
    assert queue.requests["a2"].job.end.reason == "no machine has the label 'ubuntu-tpu'"


def test_an_offer_survives_json():
    capacity = Capacity(["x"], 2, NEEDS, CARDS, [])
    assert Capacity.from_json(json.loads(json.dumps(capacity.as_json()))) == capacity


def test_a_leg_goes_to_a_machine_with_its_processor_or_is_skipped(queue):
    queue.machine("intel", labels=None, architecture="X64")
    queue.machine("arm", labels=None, architecture="ARM64", slots=1)
    for name, label in ("a1", "ubuntu-24.04-arm"), ("a2", "ubuntu-24.04-arm"), ("a3", "ubuntu-24.04-s390x"):
        queue.add(name, label)
    assert queue.running() == {"a1"}
    assert queue.requests["a3"].job.end.reason == "'ubuntu-24.04-s390x' asks for S390X, and none is here"
    assert queue.running(after="a1") == {"a2"}


@pytest.mark.parametrize("label", ["npu", "NPU", "pair", "perf"])
@pytest.mark.parametrize("claimed", [None, ["npu", "pair", "perf"]])
def test_a_label_that_leases_a_device_anywhere_never_runs_without_one(queue, label, claimed):
    queue.machine("bare", labels=claimed, needs={label.lower(): LabelNeed(priority=1)})
    queue.machine("cards", devices=CARDS)
    for name in "a1", "a2", "a3":
        queue.add(name, label)
    assert queue.running() and queue.why()
    assert {entry.host.name for entry in queue.dispatcher.running()} == {"cards"}
    queue.dispatcher.leave(queue.dispatcher.hosts["cards"])
    assert f"no machine has a device for the label '{label}'" in queue.why()[0]


def test_a_job_that_no_machine_could_serve_says_so_and_not_a_quarantine(queue):
    queue.machine("one", devices=[CARDS[0]._replace(quarantined="it hangs")], out_of_service="its hook failed")
    queue.add("a1", "pair")
    assert queue.why() == ["no machine can ever run it: one does not have 2 devices labelled npu, but 1"]
    queue.machine("two", devices=[CARDS[0], CARDS[1]._replace(taken_by="a person's run")])
    assert queue.why() == ["two does not have 2 devices labelled npu free, since npu1 is busy with a person's run"]
    queue.dispatcher.waiting()[0].since = time.time() - 61
    queue.dispatcher.fail_unservable()
    assert not queue.requests["a1"].job.end
    queue.dispatcher.leave(queue.dispatcher.hosts["two"])
    queue.dispatcher.fail_unservable()
    assert queue.requests["a1"].job.end.reason.startswith("no machine can ever run it")


def test_a_job_for_the_whole_machine_waits_for_a_busy_device(queue):
    queue.machine(devices=[CARDS[0]._replace(taken_by="xbutil")])
    queue.add("a1", "perf")
    assert queue.why() == ["m has npu0 busy with xbutil, and this job needs all of it"]


def test_a_job_passes_over_a_machine_that_a_person_has_reserved_or_says_that_it_waits_there(queue):
    queue.machine(reserved_by="ada's shell")
    queue.add("a1", "x")
    assert queue.why() == ["m is reserved whole by ada's shell"]
    queue.machine("free")
    assert queue.running() == {"a1"}
    (entry,) = queue.dispatcher.running()
    assert not entry.why_waiting_on_host
    entry.request.job.apply(Waiting("behind bo's shell"), time.time())
    assert entry.why_waiting_on_host == "on free, behind bo's shell"


def test_the_repair_of_a_long_log_holds_up_no_other_job(queue, home, monkeypatch):
    may_end = threading.Event()
    monkeypatch.setattr(job_log, "repair_log", lambda home, run, name: 7 if run == 1 and may_end.wait(60) else 0)
    Path(home.folder("logs", "1"), f"1-1.log.zst{INDEX_SUFFIX}").touch()
    queue.machine()
    queue.add("a1", "x")
    queue.add("a2", "x")
    assert queue.running() == {"a1", "a2"}
    long, short = (entry.log for entry in queue.dispatcher.running())
    assert (long.repaired.done(), short.records) == (False, 0)
    may_end.set()
    assert long.records == 7


def test_a_run_that_is_moved_up_passes_its_repository_or_all(queue):
    queue.machine(slots=1)
    for name in "a1", "a2", "a3", "b1", "b2":
        queue.add(name, "x")
    assert queue.running() == {"a1"}
    queue.dispatcher.set_moves({(3, 1): QueueMove(1, False), (7, 1): QueueMove(2, True)})
    assert queue.running(after="a1") == {"b1"}  # the other repository keeps its turn
    queue.add("b3", "x", "urgent")
    queue.add("b4", "x")  # a job that its run queues after the move
    assert [entry.request.leg.key for entry in queue.dispatcher.waiting()] == ["b4", "a3", "a2", "b2", "b3"]
    assert queue.running(after="b1") == {"b4"}
    assert queue.running(after="b4") == {"b3"}
    assert queue.running(after="b3") == {"a3"}


def test_a_borrowing_goes_to_no_agent_of_an_earlier_release_and_is_never_retried(queue):
    session = AgentSession(1, "", "", "0.1.0", protocol=1)
    callbacks = AgentCallbacks(*[lambda *_: None] * 4)
    old = AgentHost("old", Capacity(["x"], 2, NEEDS, CARDS), session, callbacks)
    old.closed = None
    queue.dispatcher.join(old)
    queue.add("a1", "npu", event=BORROW_EVENT)
    queue.add("a2", "npu")
    assert queue.running() == {"a2"}
    assert queue.why() == ["old must be upgraded, since the job needs 'bringup borrow', which bringup 0.1.0 lacks"]
    queue.machine("new", devices=CARDS)
    assert queue.running() == {"a1", "a2"}
    [entry] = queue.dispatcher.hosts["new"].entries
    entry.request.emit(StepStarted(1, BORROW_STEP))
    queue.dispatcher.retry_or_fail(entry, "it was lost")
    assert (entry.request.job.result, queue.running()) == ("failure", {"a2"})
