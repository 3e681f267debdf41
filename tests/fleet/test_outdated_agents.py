"""Which jobs an agent of the last release may run. tests/test_releases.py runs that agent for real."""

from collections import namedtuple
from types import SimpleNamespace

import pytest

from bringup.errors import BringupError
from bringup.job.spec import JobSpec
from bringup.schedule.messages import CallFrame
from bringup.secrets.trust import Trust
from bringup.server.fleet import outdated_agents
from bringup.server.fleet.outdated_agents import missing_feature
from bringup.system.stop_token import StopToken


def forge_tree(name, ref, stop):
    if name == "lab/hidden":
        raise BringupError("the forge refuses")
    return name == "lab/setup"


def frames(step="run: make", other_job="", origin=None):
    jobs = f"main: {{runs-on: any, steps: [{step}]}}, other: {{runs-on: any, steps: [run: ls], {other_job}}}"
    return (CallFrame("main.yml", f"on: push\njobs: {{{jobs}}}", "main", {}, origin),)


@pytest.mark.parametrize(
    ("changes", "feature"),
    [
        ({}, None),
        ({"warm": True, "check_run_id": 7}, None),
        ({"frames": frames("uses: actions/checkout@v4, uses: public/action@v1, uses: ./local")}, None),
        ({"trust": Trust("fork")}, "untrusted"),
        ({"trust": Trust("upload")}, "untrusted"),
        ({"trust": Trust("dependabot")}, "untrusted"),
        ({"trust": Trust(cache_mode="read")}, "read-only caches"),
        ({"skip_steps": {"publish": "config.toml"}}, "skipping"),
        ({"frames": frames(other_job="cache-mode: none")}, "cache-mode"),
        ({"frames": frames("run: 'echo ${{ job.check_run_id }}'")}, "check_run_id"),
        ({"frames": frames(origin=("stranger/flows", "v1"))}, "another owner"),
        ({"frames": frames("uses: lab/setup@v1")}, "own forge"),
        ({"frames": frames("uses: lab/hidden@v1")}, "own forge"),
    ],
)
def test_a_job_that_it_would_run_with_less_care_waits(changes, feature):
    spec = JobSpec("main", frames(), {"repository": "lab/compiler", "event_name": "issues"}, {}, {}, ())
    services = SimpleNamespace(enterprise_owners=(), substitutions={}, sources=SimpleNamespace(forge_tree=forge_tree))
    missing = missing_feature(spec._replace(**changes), services, StopToken())
    assert feature in missing if feature else missing is None


def test_a_field_that_is_added_to_jobs_later_keeps_a_job_that_sets_it_waiting(monkeypatch):
    defaults = [*JobSpec._field_defaults.values(), 0]
    later = namedtuple("LaterJobSpec", [*JobSpec._fields, "gpu_slices"], defaults=defaults)
    later.cache_mode = "write"
    monkeypatch.setattr(outdated_agents, "JobSpec", later)
    spec = later("main", frames(), {"repository": "lab/compiler", "event_name": "push"}, {}, {}, ())
    services = SimpleNamespace(enterprise_owners=(), substitutions={})
    assert missing_feature(spec, services, StopToken()) is None
    assert missing_feature(spec._replace(gpu_slices=2), services, StopToken()) == "the setting 'gpu_slices'"
