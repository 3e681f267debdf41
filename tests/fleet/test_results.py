import textwrap

from suites import STEPS, findings


def test_the_server_stores_what_a_job_finds_on_an_agent(fleet):
    fleet.start()
    fleet.agent("lab3", config='[[devices]]\nid = "npu0"\nkind = "npu"\nlabels = ["card"]')
    fleet.project.write(findings(passed=["dma"], failed=["locks"], covered=7, matmul=3))
    fleet.push_jobs("main:\n  runs-on: card\n  steps:" + textwrap.indent(STEPS, "  "))
    run = fleet.wait(fleet.dispatch())["id"]
    found = fleet.api("GET", f"runs/{run}/findings")["main"]
    assert found["summary"] == "1 failed (1 new), 1 passed, coverage 70.0%"
    assert found["tests"]["failures"][0]["output"] == "<b>no match"
    assert [one["value"] for one in found["metrics"] if one["metric"] == "matmul"] == [3]
    grid = fleet.api("GET", "tests/grid")
    assert grid["places"] == ["npu0 of lab3"] and [test["name"] for test in grid["tests"]] == ["locks", "dma"]
