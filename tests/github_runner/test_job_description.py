"""What bringup makes of a machine's labels, and of what the runner tells about a job."""

import json
from types import SimpleNamespace

import pytest

from bringup.config.model import load_config
from bringup.github_runner.job_message import JobMessage, read_job_message
from bringup.github_runner.job_spec import describe_job
from bringup.github_runner.pools import runner_pools
from bringup.worker.machine import LocalMachine

_PULL = {"pull_request": {"head": {"repo": {"full_name": "lab/compiler"}}}}


@pytest.mark.parametrize(
    ("event_name", "event", "may_write"),
    [
        ("push", {"ref": "refs/heads/main"}, True),
        ("pull_request", _PULL, True),
        ("pull_request", {"pull_request": {"head": {"repo": {"full_name": "stranger/compiler"}}}}, False),
        ("pull_request", {"number": 1}, False),
        ("pull_request_target", _PULL, False),
        ("workflow_run", {"action": "completed"}, False),
        ("push", [1], False),
        ("", {"ref": "refs/heads/main"}, False),
    ],
)
def test_only_a_known_trusted_event_writes_for_later_jobs(tmp_path, event_name, event, may_write):
    (path := tmp_path / "event.json").write_text(json.dumps(event))
    variables = {"GITHUB_REPOSITORY": "lab/compiler", "GITHUB_EVENT_NAME": event_name, "GITHUB_EVENT_PATH": str(path)}
    spec = describe_job("test", ["npu"], JobMessage(), variables, SimpleNamespace(reach=str))
    assert spec.trust.writes_shared_folders == may_write


def test_a_job_whose_hook_never_ran_is_untrusted():
    message = JobMessage({"github": {"repository": "lab/compiler", "event_name": "push"}})
    spec = describe_job("test", ["npu"], message, None, None)
    assert spec.github["repository"] == "lab/compiler" and not spec.trust.is_full


def test_a_job_may_have_secrets_unless_its_message_shows_none():
    def why_secret(variables=(), data=(), change=str):
        names = ["github_token", "system.github.token", *variables]
        message = {"variables": {name: {"value": "***", "isSecret": True} for name in names}}
        message |= {"steps": [], "contextData": {}, "resources": {"endpoints": [{"data": dict(data)}]}}
        return read_job_message(change(json.dumps(message, indent=2)).splitlines()).why_secret

    assert why_secret() is None
    assert why_secret(change=lambda text: text.replace('"***"', r'"a\\***\***"')) is None
    assert "DEPLOY_KEY" in why_secret(["DEPLOY_KEY"])
    assert "OIDC" in why_secret(data={"GenerateIdTokenUrl": "https://example.com"})
    assert "could not be read" in why_secret(change=lambda text: text.replace("{", "***"))


def test_a_pool_for_each_kind_of_device_and_each_reservation(home):
    def pools(text):
        with open(f"{home.folder()}/config.toml", "w") as file:
            file.write(text)
        machine = LocalMachine(home, load_config(home))
        own = [pool for pool in runner_pools(machine) if "lab" in pool.labels and "gpu" not in pool.labels]
        return [(list(pool.labels[3:]), pool.need.devices) for pool in own]

    cards = "".join(f'[[devices]]\nid = "{name}"\nkind = "{name[:-1]}"\n' for name in ("npu0", "npu1", "ipu0"))
    pair = '[labels.pair]\nof = "npu"\ndevices = 2\n'
    assert pools(f'[machine]\nlabels = ["lab"]\n{cards}{pair}') == [
        (["lab", "npu"], 1),
        (["lab", "ipu"], 1),
        (["lab", "npu", "pair"], 2),
    ]
    assert pools(f'[machine]\nlabels = ["lab", "npu1"]\n{cards}{pair}') == [(["lab", "npu1", "npu"], 1)]
