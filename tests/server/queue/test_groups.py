"""Where a job goes by its group, its repository and its container's --gpus."""

from bringup.store.drains import DrainRecord
from bringup.worker.capacity import DeviceCapacity

REMEDY = "an admin can change that with 'bringup group reserve'"


def warnings(queue, name):
    return [annotation.message for annotation in queue.requests[name].job.annotations]


def test_a_job_needs_its_group_and_its_labels(queue):
    queue.machine("plain", labels=["x", "y"], slots=1)
    queue.machine("racked", group="Rack", slots=3)
    queue.add("a1", "x", group="rack")
    queue.add("a2", group="org/RACK")
    queue.add("a3", "y", group="rack")
    queue.add("a4", "x", group="Default")
    queue.add("a5", "x")
    assert queue.machines() == {"a1": "racked", "a2": "racked", "a4": "plain", "a5": "racked"}
    assert queue.why() == ["no machine of the group 'rack' has the label y"]
    assert not any(warnings(queue, name) for name in queue.requests)


def test_an_unknown_group_runs_with_one_warning_and_an_offline_one_waits(queue):
    queue.machine("plain")
    queue.machine("racked", group="rack")
    queue.dispatcher.hosts["racked"].closed = "is not connected"
    queue.add("a1", "x", group="rack")
    queue.add("a2", "x", group="cloud")
    assert queue.machines() == {"a2": "plain"} and queue.why() == ["racked is not connected"]
    queue.dispatcher.requeue(queue.dispatcher.running()[0])
    assert queue.machines() == {"a2": "plain"}
    (warning,) = warnings(queue, "a2")
    assert "no machine is in the group 'cloud'" in warning


def test_a_reserved_group_takes_no_job_of_another_repository(queue):
    queue.machine("racked", group="rack", slots=9)
    queue.add("b1", "x")
    queue.dispatcher.set_reserved_groups({"rack": ["A"], "empty": ["a"]})
    for name, group in ("b2", "rack"), ("b3", "cloud"), ("a1", "rack"), ("a2", ""), ("a3", "empty"):
        queue.add(name, "x", group=group)
    unnamed = f"the machines with its labels are reserved for other repositories, in 'rack'; {REMEDY}"
    named = f"the group 'rack' is reserved for other repositories; {REMEDY}"
    assert queue.running() == {"a1", "a2"}
    assert queue.why() == [unnamed, named, unnamed, "no machine has joined the group 'empty'"]

    queue.dispatcher.set_reserved_groups({"rack": ["b"], "empty": []})
    queue.dispatcher.retry_or_fail(queue.dispatcher.running()[0], "it was lost")
    assert queue.running() == {"a2", "b1", "b2", "b3"}
    assert queue.why()[0] == named


def test_a_container_with_gpus_waits_for_a_machine_that_has_one(queue):
    queue.machine("plain", slots=9)
    queue.add("a1", "x", options=["--gpus=all"])
    assert queue.machines() == {"a1": "plain"}
    queue.machine("card", slots=1, devices=[DeviceCapacity("gpu0", "nvidia-gpu", ["gpu", "nvidia"])])
    for name in "a2", "a3":
        queue.add(name, "x", options=["--gpus=all"])
    queue.add("a4", "x", options=["--init"])
    assert queue.machines() == {"a1": "plain", "a2": "card", "a4": "plain"}


def test_the_servers_drain_gives_its_reason(queue):
    queue.add("a1", "x")
    queue.dispatcher.is_draining, queue.dispatcher.drain = True, DrainRecord("an upgrade", "ada", 400 * 86400)
    assert queue.why()[0].startswith("the server is draining: an upgrade (ada, 1971-")
