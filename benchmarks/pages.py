"""The server's pages: with a long history, with a long log, and with many viewers."""

import itertools
import json
import random
import selectors
import socket
import statistics
import threading
import time
from urllib.parse import urlencode

from harness import Bench, Figure, Sample, need, ratio
from served import BenchServer, serving

from bringup.config.home import Home
from bringup.store.database import Database
from bringup.store.events import Output, Style
from bringup.store.logs import LogWriter

RUNS = 100_000
LINES = 1_000_000
VIEWERS = 100
REPOS = ["project", *(f"repo{n}" for n in range(1, 50))]
LINE = "[%d/1000000] Building CXX object lib/Dialect/Tile/CMakeFiles/obj.Tile.dir/Fusion.cpp.o"


def history(bench: Bench) -> list[Figure]:
    """Every set of filters is asked for with common values, and with values that are rare or never go together.

    The same is asked by members of one repository with few runs, of 25, and of all but the one with half of the runs.
    """
    bench.workflow(
        ["run: echo fine"] * 9 + ["run: seq 500; false"],
        f"strategy: {{fail-fast: false, matrix: {{n: {[*range(20)]}}}}}",
    )
    with serving(bench) as served:
        served.wait(served.dispatch())
        for name in REPOS[1:]:
            served.ask("/api/repos", {"name": name, "url": str(bench.project), "poll_seconds": 0})
        runs = _multiply_first_run(Database(Home(str(bench.home))))
        choices = {
            "repo": ["project", "repo7"],
            "workflow": ["main.yml", "w9.yml", "Some name"],
            "branch": ["main", "topic-77"],
            "event": ["push", "pull_request", "schedule"],
            "actor": ["bot", "person-3"],
            "result": ["success", "failure", "cancelled", "in_progress"],
            "commit": ["a", "abc1"],
        }
        chance = random.Random(1)
        lists = [
            "/?" + urlencode({name: chance.choice(choices[name]) for name in names} | {"before": before})
            for count in range(len(choices) + 1)
            for names in itertools.combinations(choices, count)
            for before in (0, 0, RUNS // 2)
        ]
        pages = [f"/runs/{run}" for run in runs]
        figures = [
            _percentile(served, f"a list of runs, of {RUNS:,}, at p95", lists),
            _percentile(served, f"a run of 20 jobs, of {RUNS:,}, at p95", pages),
        ]
        for repos in ["repo7"], REPOS[1:26], REPOS[1:]:
            token = json.loads(served.ask("/api/tokens", {"role": "viewer", "repos": repos}))["token"]
            who = f"for someone who sees {len(repos)} of {len(REPOS)} repositories"
            own_lists = [path.replace("repo=project", "repo=repo7") for path in lists]
            figures.append(_percentile(served, f"a list of runs, {who}", own_lists, token))
            own_pages = [f"/runs/{run}" for run, repo in runs.items() if repo in repos]
            figures.append(_percentile(served, f"a run of 20 jobs, {who}", own_pages, token))
        return figures


def _multiply_first_run(database: Database) -> dict[int, str]:
    """Half of the runs are of one repository, and half are pushes to main.

    Every thousandth has the first's jobs, and every other of those is of repo7. Returns their repositories by id.
    """
    chance, with_jobs = random.Random(0), {}

    def often(common: object, others: list) -> object:
        return common if chance.random() < 0.5 else chance.choice(others)

    workflows = [f"w{n}.yml" for n in range(30)]
    actors, topics = [f"person-{n}" for n in range(100)], [f"topic-{n}" for n in range(5000)]
    with database.transaction() as rows:
        for run in range(2, RUNS + 1):
            repo, branch, sha = often("project", REPOS[1:]), often("main", topics), chance.randbytes(20).hex()
            if run % 2000 == 0:
                repo = "repo7"
            event = "pull_request" if branch != "main" else "push" if run % 100 else "schedule"
            result = chance.choices(["success", "failure", "cancelled"], [80, 15, 5])[0]
            heading = f"local/{repo}", f".github/workflows/{often('main.yml', workflows)}", run, event, branch
            provenance = REPOS.index(repo) + 1, run, often("bot", actors), branch, sha
            rows.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?)", (run, *heading, json.dumps("x" * 1000)))
            rows.execute(
                "INSERT INTO attempts SELECT ?, 1, name, ?, 0, owner, 0, ?, NULL, created, finished FROM attempts"
                " WHERE run = 1",
                (run, sha, result),
            )
            sql = "INSERT INTO served_runs VALUES (?, ?, ?, 'repository', ?, 'Change', ?, ?, NULL)"
            rows.execute(sql, (run, *provenance))
            if run % 1000 == 0:
                sql = "INSERT INTO events SELECT ?, attempt, sequence, job, time, kind, data FROM events WHERE run = 1"
                rows.execute(sql, [run])
                with_jobs[run] = repo
    database.close()
    return with_jobs


def _percentile(served: BenchServer, what: str, paths: list[str], token: str = "") -> Figure:
    served.ask(paths[0], token=token)
    times = []
    for path in paths:
        start = time.perf_counter()
        served.ask(path, token=token)
        times.append((time.perf_counter() - start) * 1000)
    details = f"{statistics.median(times):.0f} ms; at most {max(times):.0f} ms"
    return Figure(what, statistics.quantiles(times, n=20)[-1], 100, "ms", details)


def long_log(bench: Bench) -> list[Figure]:
    """The log is written a line at a time, which makes the most records. Each visit has an empty browser cache.

    A compiler's error is seven tenths of the way down. The server looks for it at the first visit only.
    """
    from playwright.sync_api import sync_playwright

    chromium = need("chromium")
    bench.workflow(["run: exit 1"])
    with serving(bench) as served, sync_playwright() as playwright:
        served.wait(short := served.dispatch())
        served.wait(long := served.dispatch())
        (bench.home / "logs" / long / "1-1.log.zst").unlink()
        log = LogWriter(Home(str(bench.home)), int(long), "1-1.log.zst")
        for number in range(LINES):
            text = "Fusion.cpp:7:3: error: no such member" if number == LINES * 7 // 10 else LINE % number
            log.write(Output(1, Style.TEXT, f"{text}\n".encode()), time.time())
        log.write(Output(1, Style.ERROR, b"Process completed with exit code 1.\n"), time.time())
        log.close()
        browser = playwright.chromium.launch(executable_path=chromium)

        def opening(run: str) -> Sample:
            with browser.new_context(extra_http_headers=served.headers) as context:
                page, start = context.new_page(), time.perf_counter()
                page.goto(f"{served.url}/runs/{run}/jobs/main", wait_until="commit")
                page.locator("#steps [aria-current]").wait_for()  # which is marked once the log has scrolled
                seconds = time.perf_counter() - start
                error = page.locator(".has-error" if run == long else ".as-error")
                assert 0 < error.bounding_box()["y"] < page.viewport_size["height"]
            return Sample(seconds, 0)

        opening(short)
        first = opening(long)
        results = bench.race({"long": lambda: opening(long), "short": lambda: opening(short)}, rounds=5)
    short_ms = results["short"].seconds * 1000
    details = f"the first visit takes {first.seconds * 1000:.0f} ms, and a log of one line {short_ms:.0f} ms"
    return [
        Figure("a log of a million lines opens at its first error", results["long"].seconds * 1000, 1000, "ms", details)
    ]


def viewers(bench: Bench) -> list[Figure]:
    """The job prints as fast as it can. Each viewer loads the page and reads the stream, as a browser does."""
    printing = f"seq -f '{LINE.replace('%d', '%.0f')}' {10 * LINES}"
    bench.workflow([f"run: until rm {bench.folder}/go 2>/dev/null; do sleep 0.05; done", f"run: {printing}"])
    with serving(bench) as served:

        def watched_by(count: int) -> Sample:
            served.wait(run := served.dispatch(), until=lambda run: run["jobs"] and run["jobs"][0]["steps"])
            reader = threading.Thread(target=_drain, args=[[_watch(served, run) for _ in range(count)]])
            reader.start()
            (bench.folder / "go").touch()
            seconds = served.wait(run)["jobs"][0]["steps"][1]["seconds"]
            reader.join()
            return Sample(seconds, 0)

        results = bench.race({"watched": lambda: watched_by(VIEWERS), "alone": lambda: watched_by(0)}, rounds=5)
    return [ratio(f"a job that prints ten million lines to {VIEWERS} viewers", results, 1.1)]


def _watch(served: BenchServer, run: str) -> socket.socket:
    served.ask(f"/runs/{run}/jobs/main")
    host, port = served.address.split(":")
    viewer = socket.create_connection((host, int(port)))
    headers = {**served.headers, "Host": served.address, "Connection": "close"}
    lines = [f"GET /runs/{run}/log/live?job=main HTTP/1.1", *map(": ".join, headers.items()), "", ""]
    viewer.sendall("\r\n".join(lines).encode())
    assert viewer.recv(12).endswith(b"200")
    return viewer


def _drain(viewers: list[socket.socket]) -> None:
    with selectors.DefaultSelector() as selector:
        for viewer in viewers:
            selector.register(viewer, selectors.EVENT_READ)
        while selector.get_map():
            for ready, _ in selector.select():
                if not ready.fileobj.recv(2**20):
                    selector.unregister(ready.fileobj).fileobj.close()


BENCHMARKS = [history, long_log, viewers]
