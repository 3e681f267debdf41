"""Warm runs of real projects, beside a cold run, act and the incremental build by hand. All are in the sandbox."""

import json
import os
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import warm_projects
from fleet import running_fleet
from harness import BRINGUP, Bench, Figure, Unavailable, need
from warm_projects import ABSEIL, GOOGLETEST, LEVELDB, Project

from tests.support import project as test_project
from tests.support.seeded_edits import compare_after_edits

EDITS_IN_A_ROUND = 3
SEEDED_EDITS = 50
BY_HAND = "by hand"


class RunSeconds(NamedTuple):
    seconds: float
    steps: Mapping[str, float]  # their seconds, by their names


def warm_googletest(bench: Bench) -> list[Figure]:
    return _after_an_edit(bench, GOOGLETEST)


def warm_leveldb(bench: Bench) -> list[Figure]:
    return _after_an_edit(bench, LEVELDB)


def warm_bazel(bench: Bench) -> list[Figure]:
    return _after_an_edit(bench, ABSEIL)


def warm_agents(bench: Bench) -> list[Figure]:
    """Each agent has a home of its own, and so gets only what the server shares."""
    _prepare(bench, GOOGLETEST)
    steps = warm_projects.steps(GOOGLETEST._replace(set_up={"CMake": GOOGLETEST.set_up["CMake"]}))
    bench.workflow(steps)
    bench.shell("sed -i '1s/push/workflow_dispatch/' .github/workflows/main.yml; git commit -qam Dispatch")
    bench.home.mkdir()
    (bench.home / "config.toml").write_text('[warm]\nevents = ["workflow_dispatch"]\n')
    timings: dict[str, list[RunSeconds]] = {"agent0": [], "agent1": []}
    with running_fleet(bench, len(timings)) as served:
        for _ in range(bench.rounds(3)):
            on_server = f"BRINGUP_URL={served.url} BRINGUP_TOKEN=$(cat {bench.home}/token)"
            bench.shell(f"{on_server} {BRINGUP} cache clear --warm > /dev/null")
            for agent, own in timings.items():
                bench.shell(
                    f"sed -i 's/runs-on: .*/runs-on: {agent}/' .github/workflows/main.yml; git commit -qam Move"
                )
                run = served.wait(served.dispatch())
                assert (run["result"], run["jobs"][0]["machine"]) == ("success", agent), run
                has_compiled = any(step["cache_misses"] for step in run["jobs"][0]["steps"])
                assert has_compiled == (agent == "agent0"), run
                own.append(RunSeconds(run["jobs"][0]["seconds"], _step_seconds(run)))
    first, second = map(_median, timings.values())
    details = f"the second {second.seconds:.1f} s ({_breakdown(second)}), the first {first.seconds:.1f} s"
    return [Figure("GoogleTest, a second agent's first build", second.seconds / first.seconds, 0.25, "", details)]


def warm_edits(bench: Bench) -> list[Figure]:
    for program in "ccache", "cmake", "ninja", "make", "g++":
        need(program)
    (folder := bench.folder / "edits").mkdir()
    comparisons = list(compare_after_edits(test_project.Project(folder), SEEDED_EDITS, seed=16))
    differing = [one.edit for one in comparisons if one.warm != one.cold]
    details = (
        f"{sum(one.failed for one in comparisons)} failed; "
        f"{sum(one.reused_steps > 0 for one in comparisons)} warm runs reused a step, "
        f"and {sum(one.cache_hits > 0 for one in comparisons)} had hits in the compiler cache"
    )
    what = f"seeded edits, of {SEEDED_EDITS}, after which warm and cold differ"
    return [Figure(what, len(differing), 0, "edits", "; ".join([details, *differing]))]


def _after_an_edit(bench: Bench, project: Project) -> list[Figure]:
    """A cold run ends with the build by hand in its tree, which is taken off its time."""
    _prepare(bench, project)
    edit = warm_projects.edit_script(project)
    by_hand = {"name": BY_HAND, "if": "vars.BY_HAND", "run": "\n".join([edit, *project.build_and_test.values()])}
    main = bench.workflow([*warm_projects.steps(project), json.dumps(by_hand)])

    def run(workflow: str, *flags: str) -> RunSeconds:
        bench.shell(edit)
        seconds = bench.bringup(workflow, *flags, isolation="sandbox")().seconds
        steps = _step_seconds(json.loads(bench.output_of(BRINGUP, "show", "--json")))
        return RunSeconds(seconds - steps.get(BY_HAND, 0), steps)

    def run_under_act() -> float:
        # act runs commands on the host, so it is itself a step in the sandbox.
        act = json.dumps({"name": "act", "run": " ".join(bench.act_command(main))})
        return run(bench.workflow(["uses: actions/checkout@v4", act], name="act.yml"), "--cold").steps["act"]

    colds, firsts, warms = [], [], []
    for _ in range(bench.rounds(3)):
        colds.append(run(main, "--cold", "--var", "BY_HAND=1"))
        bench.command(BRINGUP, "cache", "clear", "--warm")()
        firsts.append(run(main, "--warm"))
        warms += [run(main, "--warm") for _ in range(EDITS_IN_A_ROUND)]
    cold, first, warm = map(_median, (colds, firsts, warms))
    peers = f"cold {cold.seconds:.1f} s, by hand {cold.steps[BY_HAND]:.2f} s"
    if bench.warm_with_act:
        peers += f", act {run_under_act():.1f} s"
    return [
        Figure(
            f"{project.name}, after an edit",
            warm.seconds / cold.seconds,
            0.1,
            "",
            f"warm {warm.seconds:.2f} s ({_breakdown(warm)}), {peers}",
        ),
        Figure(
            f"{project.name}, the first warm run",
            first.seconds / cold.seconds,
            1.15,
            "",
            f"warm {first.seconds:.1f} s ({_breakdown(first)}), cold {cold.seconds:.1f} s ({_breakdown(cold)})",
        ),
    ]


def _prepare(bench: Bench, project: Project) -> None:
    if os.geteuid() != 0:
        raise Unavailable("its apt steps need root")
    need("ccache")
    warm_projects.unpack(bench, project)


def _step_seconds(run: Mapping) -> dict[str, float]:
    return {step["name"]: step["seconds"] for step in run["jobs"][0]["steps"] if step["outcome"] == "success"}


def _median(timings: Sequence[RunSeconds]) -> RunSeconds:
    steps = {name: statistics.median(one.steps[name] for one in timings) for name in timings[0].steps}
    return RunSeconds(statistics.median(one.seconds for one in timings), steps)


def _breakdown(timing: RunSeconds) -> str:
    own_steps = (name for name in timing.steps if name != BY_HAND and "checkout" not in name)
    return ", ".join(f"{name} {timing.steps[name]:.1f}" for name in own_steps)


BENCHMARKS = [warm_googletest, warm_leveldb, warm_bazel, warm_agents, warm_edits]
