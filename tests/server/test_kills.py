"""The server is killed at random moments while pushes arrive. With --stress: 50 kills over 200 runs."""

import hashlib
import hmac
import json
import random
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing, suppress

import httpx
import pytest
from sandboxes import needs_sandbox
from serving import serving  # noqa: F401

# A try leaves a daemon that holds a lock, so the next try can tell if it began before the old processes were gone.
WORKFLOW = """
    on: push
    env:
      TRY: |
        echo "$GITHUB_RUN_ID $KEY" >> "$SCRATCH/tries"
        exec 9> "$SCRATCH/lock $LOCK"
        flock -n 9 || echo "$LOCK" >> "$SCRATCH/overlaps"
        setsid sleep 1000 > /dev/null 2>&1 &
        sleep 0.$((RANDOM % 3))
    jobs:
      build:
        runs-on: any
        outputs: {branch: "${{ steps.build.outputs.branch }}"}
        steps:
        - id: build
          env: {KEY: build, LOCK: "${{ github.run_id }}"}
          run: eval "$TRY"; echo "branch=$GITHUB_REF_NAME" >> "$GITHUB_OUTPUT"
      test:
        needs: build
        runs-on: any
        strategy: {fail-fast: false, matrix: {leg: [0, 1]}}
        steps:
        - env: {KEY: "test[${{ matrix.leg }}]", LOCK: "${{ github.run_id }} ${{ matrix.leg }}"}
          run: eval "$TRY"; [[ ${{ needs.build.outputs.branch }}-${{ matrix.leg }} == @(good*-?|bad*-0) ]]
      publish:
        needs: test
        runs-on: any
        concurrency: {group: publish, queue: max}
        steps:
        - env: {KEY: publish, LOCK: publish}
          run: eval "$TRY"
"""
EXPECTED = {"good": ["success"] * 4, "bad": ["success", "success", "failure", "skipped"]}


def deliver(url, secret, branch, sha):
    """Until it is accepted, as a forge's admin would redeliver it."""
    body = json.dumps({"ref": f"refs/heads/{branch}", "before": "0" * 40, "after": sha}).encode()
    signature = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    headers = {"X-GitHub-Event": "push", "X-GitHub-Delivery": branch, "X-Hub-Signature-256": f"sha256={signature}"}
    for _ in range(1200):
        with suppress(httpx.TransportError):
            return httpx.post(url, content=body, headers=headers, verify=False, trust_env=False).raise_for_status()
        time.sleep(0.1)
    raise TimeoutError


def query(project, sql):
    with closing(sqlite3.connect(project.home / "bringup.db", timeout=60)) as connection:
        return connection.execute(sql).fetchall()


def tries(project):
    path = project.scratch / "tries"
    return Counter(path.read_text().splitlines() if path.exists() else [])


@pytest.mark.parametrize("isolation", ["none", pytest.param("sandbox", marks=needs_sandbox)])
def test_every_run_ends_rightly_and_once(project, serving, stress, isolation):  # noqa: F811
    kills, count = (50, 200) if stress else (4, 12)
    project.workflow(WORKFLOW).configure(f'[server]\nretries = {kills}\n[sandbox]\nshare = ["{project.scratch}"]')
    repo = serving.start("--isolation", isolation).add_repo()
    sha, chance = project.git("rev-parse", "HEAD"), random.Random(1)
    branches = [f"{'bad' if number % 5 == 4 else 'good'}-{number}" for number in range(count)]
    for branch in branches:
        project.git("branch", branch)

    finished_with, senders = {}, []
    for kill in range(kills):
        for branch in branches[kill::kills]:
            arguments = repo["webhook_url"], repo["webhook_secret"], branch, sha
            senders.append(threading.Timer(chance.uniform(0, 2), deliver, arguments))
            senders[-1].start()
        time.sleep(chance.uniform(0, 2.5))
        serving.kill()
        so_far = tries(project)
        for (job,) in query(project, "SELECT run || ' ' || job FROM events WHERE kind = 'JobFinished'"):
            finished_with.setdefault(job, so_far[job])
        serving.start()
    for sender in senders:
        sender.join()

    deadline = time.monotonic() + 600
    while sum(bool(run["result"]) for run in serving.api("GET", "runs", limit=1000)) < count:
        assert time.monotonic() < deadline
        time.sleep(0.5)
    runs = [serving.api("GET", f"runs/{run['id']}") for run in serving.api("GET", "runs", limit=1000)]
    assert sorted(run["branch"] for run in runs) == sorted(branches)
    for run in runs:
        kind = run["branch"].partition("-")[0]
        assert [job["result"] for job in run["jobs"]] == EXPECTED[kind], run
        assert (run["result"], run["attempt"]) == ("success" if kind == "good" else "failure", 1)

    events = Counter(query(project, "SELECT kind, run || ' ' || job FROM events"))
    in_the_end = tries(project)
    assert {times for (kind, _), times in events.items() if kind in ("JobQueued", "JobFinished")} == {1}
    assert {job: in_the_end[job] for job in finished_with} == finished_with
    assert [job for job, times in in_the_end.items() if times > 1 + events["JobRetried", job]] == []
    assert not (project.scratch / "overlaps").exists(), (project.scratch / "overlaps").read_text()
    assert query(project, "SELECT * FROM claims") == query(project, "SELECT * FROM facts") == []
    print(f"{sum(times for (kind, _), times in events.items() if kind == 'JobRetried')} jobs were interrupted")


def test_a_job_is_retried_once_by_default(project, serving):  # noqa: F811
    project.workflow("""
        on: workflow_dispatch
        jobs:
          main:
            runs-on: any
            steps:
            - run: echo try >> "$SCRATCH/tries"; echo up > "$SCRATCH/$(wc -l < "$SCRATCH/tries")"; sleep 100
    """)
    serving.start().add_repo()
    run = serving.dispatch()
    for number in "12":
        project.await_file(number)
        serving.restart()
    [job] = serving.wait(run)["jobs"]
    assert (job["result"], job["fault"], job["reason"]) == ("failure", "machine", "the server was killed while it ran")
    assert tries(project) == {"try": 2}
