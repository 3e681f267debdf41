"""`bringup tests` and `bringup perf` print the same of a server as they do in its home."""

from suites import STEPS, findings


def both(laptop, *arguments):
    there = laptop.bringup(*arguments, BRINGUP_URL="", BRINGUP_HOME=str(laptop.server.project.home))
    remote = laptop.bringup(*arguments)
    assert (remote.code, remote.stdout, remote.stderr) == (there.code, there.stdout, there.stderr)
    return remote.stdout + remote.stderr


def test_tests(laptop):
    laptop.steps(STEPS).write(findings(passed=["=dma & <é>"], failed=["locks"], covered=7))
    laptop.ended()
    tests = "tests", "--repository", f"local/{laptop.repo}"
    assert "locks" in both(laptop, *tests)
    assert "'=dma & <é>" in both(laptop, *tests, "A & <é", "--csv")
    assert "no match" in both(laptop, *tests, "locks", "--history")
    assert "there is no test 'lucks'" in both(laptop, *tests, "lucks", "--history")
    assert '"latest": "failed"' in both(laptop, *tests, "--grid", "--json")
    assert "70.0%" in both(laptop, *tests, "--coverage")


def test_perf(laptop):
    laptop.write({"old.csv": "Commit;Metric;Value\n" + "".join(f"c{n};=mm;{1 + n // 6},5\n" for n in range(12))})
    of_repo = "--repository", f"local/{laptop.repo}"
    assert laptop.bringup("perf", "import", "old.csv", *of_repo).stdout == "Imported 12 values of 1 metric.\n"
    assert "role developer" in laptop.bringup("perf", "import", "old.csv", **laptop.server.env("viewer")).stderr
    assert "2.5" in both(laptop, "perf", *of_repo)
    assert '"commit": "c6"' in both(laptop, "perf", "changes", "--json", *of_repo)
    assert "'=mm" in both(laptop, "perf", "history", "mm", "--csv", *of_repo)
