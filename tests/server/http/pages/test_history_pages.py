"""The state and the history of a test, in a real browser."""

from contextlib import closing

import pytest
from findings_recorder import FindingsRecorder
from playwright.sync_api import expect

from bringup.reports.results import FAILED, PASSED

PHONE = {"width": 360, "height": 700}


@pytest.fixture
def recorder(ui, tmp_path):
    """On npu3, dma has failed since b, and two commits before that did not run. A branch mends it."""
    with closing(FindingsRecorder(ui.lab.server.database, tmp_path / "history", "local/compiler")) as recorder:
        for name in "axybc":
            recorder.commit(name)
        for name, outcome in ("a", PASSED), ("b", FAILED), ("c", FAILED):
            recorder.start(name, device="npu3").find(outcome)
            recorder.start(name, device="npu0").find(PASSED)
        recorder.commit("mended", "topic", ["c"]).start("mended", "topic", device="npu3").find(PASSED)
        yield recorder


def test_the_list_leads_to_where_a_test_began_to_fail(browser, ui, recorder, monkeypatch):
    monkeypatch.setattr("bringup.server.http.pages.tests._RESULTS", 2)
    since = f"failing on npu3 since {recorder.shas['b'][:7]}"
    page = ui.visit(browser, "/tests", "viewer", viewport=PHONE)
    expect(page.locator("#tests")).to_contain_text(since)
    expect(page.locator("#tests").get_by_role("img", name="Failed", exact=True)).to_be_visible()
    page.get_by_role("link", name="By device").press("Enter")
    expect(page.locator(".cell")).to_have_text(["0/3", "2/3"])
    page.get_by_role("link", name="dma").press("Enter")

    expect(page.get_by_role("heading", name=f"main: {since}")).to_be_visible()
    expect(page.locator("#failing-1 code")).to_contain_text(f"bisect ci.yml --good {recorder.shas['a'][:12]} --bad")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    where = page.locator("#results td", has_text="npu3").first.bounding_box()
    assert where["x"] + where["width"] < PHONE["width"]  # or a pass and a failure on one commit look like a flake
    page.get_by_label("Device or machine").select_option("npu3")
    results = page.locator("#results tbody td:first-child")
    expect(results).to_have_text(["passed", "failed"])
    page.get_by_role("link", name="Older").press("Enter")
    expect(results).to_have_text(["failed", "passed"])
    expect(page.get_by_role("link", name="Older")).to_have_count(0)

    page.get_by_label("Branch").select_option("topic")
    expect(results).to_have_text(["passed"])
    expect(page.locator("#state")).to_have_text("It passes on topic.")
    expect(page.locator("#failing-1")).to_have_count(0)
    expect(page.get_by_label("Device or machine")).to_have_value("npu3")
    page.go_back()
    expect(page.get_by_label("Branch")).to_have_value("")


def test_a_run_leads_with_its_one_new_failure_and_lists_new_and_deleted_files(browser, ui, recorder):
    old = {f"old {number}": FAILED for number in range(210)}
    recorder.commit("d").start("d").report(old, coverage=[["gone.c", 10, 10]])
    recorder.commit("e").start("e").report(old | {"zeta": FAILED}, coverage=[["added.c", 10, 5]])
    page = ui.visit(browser, f"/runs/{recorder.run.id}", "viewer", viewport=PHONE)
    expect(page.locator("#failed-tests > header")).to_contain_text("1 new, 210 already failing")
    expect(page.locator("#failed-tests summary").first).to_contain_text("zeta new")
    expect(page.locator("#coverage .minor")).to_have_text(["added.c50.00%new", "gone.c100.00%deleted"])
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.locator("#failed-tests").get_by_role("link", name="Log").first.press("Enter")
    expect(page.locator("#log")).to_be_attached()
    assert page.url.endswith("test=zeta")
