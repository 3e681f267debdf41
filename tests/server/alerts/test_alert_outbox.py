"""How alerts are stored, worded and sent."""

import re
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from alert_receiver import receiver  # noqa: F401
from project import eventually

from bringup.config.home import Home
from bringup.config.reader import load_settings
from bringup.errors import BringupError, OutOfResources
from bringup.server.alerts import machines
from bringup.server.alerts.machines import MachineAlerts
from bringup.server.alerts.outbox import AlertOutbox
from bringup.server.alerts.receivers import read_receivers
from bringup.server.alerts.text import plain_text
from bringup.store.alerts import MAX_PER_HOUR, Alert
from bringup.store.database import Database


def open_outbox(project, config):
    project.configure(config)
    home = Home(str(project.home))
    return AlertOutbox(Database(home), read_receivers(load_settings(home)), lambda: "https://ci.example")


def add(outbox, subject, state):
    outbox.add(subject, state, Alert("info", f"{subject} is {state}", "Why.", "/devices"))


def send_due(outbox):
    for sender in outbox.senders:
        while not sender.work():
            pass


def test_a_dead_url_is_retried_alone_and_paced_and_its_token_is_never_logged(project, receiver, caplog):  # noqa: F811
    config, receiver.failing = receiver.config("/TOKEN", "/good", "/good"), {"/TOKEN"}
    outbox = open_outbox(project, config)
    add(outbox, "npu0", "sick")
    add(outbox, "npu0", "well")
    send_due(outbox)
    outbox.log_new()
    assert receiver.titles("/good") == ["npu0 is sick", "npu0 is well"]
    assert receiver.taken[0]["message"] == "Why.\nhttps://ci.example/devices"
    assert {alert["title"] for alert in receiver.refused} == {"npu0 is sick"}

    receiver.failing = set()
    outbox = open_outbox(project, receiver.config("/new", "/good", "/TOKEN"))
    send_due(outbox)
    outbox.log_new()
    assert receiver.titles("/TOKEN") == receiver.titles("/good") == ["npu0 is sick", "npu0 is well"]
    assert receiver.titles("/new") == []
    assert "URL 1 of [notify] (JSON) wait: it answers with the status 503" in caplog.text
    assert caplog.text.count("alert: npu0 is sick. Why. https://ci.example/devices") == 1
    assert "TOKEN" not in caplog.text


def test_neither_flapping_nor_many_subjects_flood_a_receiver(project, receiver, monkeypatch):  # noqa: F811
    outbox = open_outbox(project, receiver.config("/"))
    for state in ["sick", "well"] * 10 + ["sick"]:
        add(outbox, "npu0", state)
    send_due(outbox)
    assert (len(receiver.taken), len(outbox.store.unlogged())) == (MAX_PER_HOUR, 21)
    assert "changes often" in receiver.taken[-1]["message"]

    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    send_due(outbox)
    assert receiver.titles("/")[MAX_PER_HOUR - 1 :] == ["npu0 is well", "npu0 is sick"]

    for number in range(31):
        add(outbox, f"machine{number}", "lost")
    send_due(outbox)
    assert receiver.titles("/")[MAX_PER_HOUR + 1 :] == ["31 alerts have piled up"]


def test_a_server_that_cannot_write_says_so_from_memory(lab, receiver, monkeypatch):  # noqa: F811
    lab.project.configure(receiver.config("/"))
    monkeypatch.setattr(machines, "_SHORTAGE_SECONDS", -1)
    monkeypatch.setattr("bringup.worker.monitor.low_disk_warning", lambda _: None)  # whatever this disk has free
    check = MachineAlerts(server := lab.start().server)
    with monkeypatch.context() as patch:
        patch.setattr(server, "engine", SimpleNamespace(shortage=OutOfResources("full", is_disk_full=True)))
        check.check()
        check.check()
    check.check()
    eventually(lambda: len(receiver.taken) == 2)
    assert receiver.titles("/") == ["The server is unable to write", "The server writes again"]


@pytest.mark.parametrize(
    "url", ["nonsense://SECRET", "SECRET", "slack://SECRET", "json://", "json://[SECRET", "json://a/SECRET, json://b"]
)
def test_a_bad_url_is_named_by_its_file_line_and_number(project, url):
    with pytest.raises(BringupError, match=r"config.toml:3: URL 2 in 'urls' is not a valid") as caught:
        open_outbox(project, f'\n[notify]\nurls = ["json://127.0.0.1:1", "{url}"]\n')
    assert "SECRET" not in str(caught.value)


def test_a_server_does_not_start_with_a_bad_url_nor_print_it(project):
    project.configure('[notify]\nurls = ["slack://SECRET"]\n')
    done = project.bringup("serve", "--listen", "127.0.0.1:0", "--isolation", "none", "--debug")
    assert (done.code, "config.toml:2: URL 1" in done.stderr, "SECRET" in done.text) == (2, True, False)


def test_names_are_plain_text():
    hostile = "@channel <!here> <@U1> [a](https://x.example) <b> **b** _i_ `c` ~~s~~ ||s||\r\nBcc: x\x1b[2J\u202e"
    assert not re.search(r"@\w|[<>*`~\r\n\x1b\u202e]|\]\(|://|\|\|| _", plain_text(hostile, 200))
    assert plain_text("BM_matmul/8 (x86_64, test[é])", 200) == "BM_matmul/8 (x86_64, test[é])"
    assert plain_text("x" * 300, 5) == "xxxx…"


def test_apprise_is_not_imported_without_urls(project):
    code = (
        "import sys; from bringup.config.home import Home; from bringup.server.core import Server;"
        "Server(Home.from_environment(), None); sys.exit('apprise' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], env=project.env).returncode == 0
