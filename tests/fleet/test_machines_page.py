import re
import shutil
import time
from contextlib import closing

import pytest
from fleets import HELD
from playwright.sync_api import expect
from web_ui import chromium

from bringup.config.home import Home
from bringup.store.database import Database
from bringup.store.usage import Usage, UsageInterval
from bringup.units import DAY, HOUR

CARDS = '[[devices]]\nid = "npu0"\nkind = "n150"\nlabels = ["any"]\n[[devices]]\nid = "gpu0"\nkind = "<b>h100"\n'


def remember_a_week(fleet):
    """The n150 was always wanted, and the other card seldom."""
    hours = [time.time() - HOUR * (hour + 1) for hour in range(7 * 24)]
    with closing(Database(Home(str(fleet.project.home)))) as database:
        database.query("UPDATE repos SET created = ?", time.time() - 7 * DAY)
        Usage(database).add(UsageInterval("a", ("any",), ("npu0",), 600, hour, hour + 0.9 * HOUR) for hour in hours)
        Usage(database).add(UsageInterval("a", ("gpu0",), ("gpu0",), 5, hour, hour + 0.1 * HOUR) for hour in hours)


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the PATH")
def test_the_page_names_the_card_to_buy_and_an_admin_drains_and_quarantines(fleet):
    expect.set_options(timeout=30_000)
    fleet.start().agent("a", "linux", config=CARDS)
    fleet.agent("takes-any-label").stop()
    fleet.push_jobs(HELD)
    remember_a_week(fleet)
    fleet.dispatch()
    assert "Drain" not in fleet.client("developer").get("/machines").text
    assert fleet.client("viewer").get("/machines?days=2").status_code == 400
    with chromium() as browser:
        page = browser.new_context(base_url=fleet.url).new_page()
        page.request.post("/login", form={"token": fleet.tokens["admin"]}, max_redirects=0)
        page.on("dialog", lambda question: question.accept("new <b>fans"))
        page.goto("/machines")
        expect(page.locator("#shortage")).to_contain_text("More n150 would help most. Jobs waited 28h 00m in all")
        expect(page.locator("tbody tr").last).to_contain_text("1 × <b>h100 10% 168")  # noqa: RUF001
        expect(page.locator("#demand")).not_to_contain_text("unusable")
        page.get_by_role("link", name="24 hours").click()
        expect(page.locator("#shortage")).to_contain_text("Jobs waited 4h")

        machine = page.locator("#machine-a")
        expect(machine.get_by_role("link", name="main", exact=True)).to_be_visible()
        machine.get_by_role("button", name="Drain").click()
        expect(machine).to_contain_text("Draining")
        expect(machine).to_contain_text(re.compile("Drained by admin .*: new <b>fans"))
        machine.get_by_role("button", name="Undo drain").click()
        expect(machine).to_contain_text("Ready")

        machine.get_by_role("link", name="npu0 · in use").click()
        device = page.locator("#device-a-gpu0")
        device.get_by_role("button", name="Quarantine").click()
        expect(device).to_contain_text("admin said so")
        device.get_by_role("button", name="Restore").click()
        expect(device).to_contain_text("Free")

        fleet.api("PUT", "devices/@machine/quarantine", {"reason": "new fans"}, machine="a")
        page.goto("/machines")
        expect(machine).to_contain_text("new fans")
        machine.get_by_role("button", name="Restore").click()
        expect(machine).to_contain_text("Ready")
