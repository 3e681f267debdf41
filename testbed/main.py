"""Run real projects' pipelines, unmodified, through bringup, and print a table of what ran.

exit codes: 0 all that ran was as expected, 1 a surprise, 2 invalid usage, 130 interrupted
"""

import argparse
import importlib
import itertools
import os
import signal
import sys
import tempfile
import time
import traceback
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from bringup.system.removal import remove_tree
from testbed.harness.bed import Bed
from testbed.harness.pipeline import NotRunError, find_mirrors, require_programs
from testbed.harness.tools import Tools
from testbed.harness.warm_times import WarmRow, time_warm_runs

NAMES = sorted(file.parent.name.replace("_", "-") for file in Path(__file__).parent.glob("*/scenarios.py"))
SURPRISE = "NO"


class Row(NamedTuple):
    pipeline: str
    scenario: str
    jobs: str = ""
    steps: str = ""
    result: str = ""
    time: str = ""
    as_expected: str = ""


def main():
    os.umask(0o022)  # the ordinary user reads what root makes
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the runs that are going get stopped
    rows, choices = [], list(chosen(arguments))
    try:
        for number, (name, pipeline, scenario) in enumerate(choices, 1):
            print(f"{number}/{len(choices)} {name}:{name_of(scenario)}", file=sys.stderr)
            rows.append((time_warm if arguments.warm else play)(name, pipeline, scenario, arguments))
    except KeyboardInterrupt:
        return 130
    finally:
        print_table(WarmRow._fields if arguments.warm else Row._fields, rows)
    # --quick is for CI, where a scenario that did not run must not pass for one that did.
    if any(row.as_expected == SURPRISE or (arguments.quick and row.as_expected != "yes") for row in rows):
        return 1
    if arguments.work_is_temporary:
        remove_tree(str(arguments.work))
    return 0


def parse_arguments():
    def folder(text):
        return Path(text).resolve()

    parser = argparse.ArgumentParser("testbed/run", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", metavar="NAME[:SCENARIO]", nargs="*", help=f"(default: {' '.join(NAMES)})")
    parser.add_argument("--pipelines", metavar="DIR", type=folder, required=True, help="where each NAME.yml is")
    parser.add_argument("--actions", metavar="DIR", type=folder, help="git mirrors of the third-party actions")
    parser.add_argument("--work", metavar="DIR", type=folder, help="keep tools, and each scenario's files, here")
    parser.add_argument("--quick", action="store_true", help="only a few minutes' worth, which needs no --actions")
    parser.add_argument("--warm", action="store_true", help="time a cold run and two warm ones of each pipeline")
    arguments = parser.parse_intermixed_args()
    arguments.names = [name.partition(":")[::2] for name in arguments.names or NAMES]
    for name, scenario in arguments.names:
        if name not in NAMES:
            parser.error(f"there is no pipeline '{name}'; choose from {', '.join(NAMES)}")
        if not (arguments.pipelines / f"{name}.yml").is_file():
            parser.error(f"{arguments.pipelines} has no {name}.yml")
        if scenario and scenario not in (known := [name_of(one) for one in load(name).scenarios]):
            parser.error(f"{name} has no scenario '{scenario}'; choose from {', '.join(known)}")
    if arguments.warm and (arguments.quick or any(scenario for _, scenario in arguments.names)):
        parser.error("--warm has one scenario for each pipeline, so it takes only the names of pipelines")
    if not any(chosen(arguments)):
        parser.error("--quick has none of these scenarios")
    if arguments.work and arguments.work.is_file():
        parser.error(f"{arguments.work} is not a folder")
    arguments.work_is_temporary = not arguments.work
    arguments.work = arguments.work or Path(tempfile.mkdtemp(prefix="bringup-testbed-"))
    if arguments.work_is_temporary:
        arguments.work.chmod(0o755)  # for the ordinary user
    return arguments


def load(name):
    return importlib.import_module(f"testbed.{name.replace('-', '_')}.scenarios").PIPELINE


def name_of(scenario):
    return scenario.__name__.replace("_", "-")


def chosen(arguments):
    for name, wanted in arguments.names:
        pipeline = load(name)
        scenarios = pipeline.quick if arguments.quick else pipeline.scenarios
        for scenario in [pipeline.timed] if arguments.warm else scenarios:
            if wanted in ("", name_of(scenario)):
                yield name, pipeline, scenario


def play(name, pipeline, scenario, arguments):
    row = Row(pipeline.title, name_of(scenario))
    folder = arguments.work / "scenarios" / name / row.scenario
    started, runs, verdict = time.monotonic(), [], "yes"
    try:
        bed = make_bed(folder, name, pipeline, scenario, arguments)
        try:
            scenario(bed)
        finally:
            bed.close()
            runs = bed.history()
    except NotRunError as reason:
        return row._replace(result="not run", as_expected=str(reason))
    except Exception:
        explain_surprise(folder)
        verdict = SURPRISE
    return row._replace(**tally(runs), time=f"{time.monotonic() - started:.0f} s", as_expected=verdict)


def time_warm(name, pipeline, scenario, arguments):
    folder = arguments.work / "scenarios" / name / name_of(scenario)
    try:
        require_programs(["ccache"])
        with closing(make_bed(folder, name, pipeline, scenario, arguments)) as bed:
            return WarmRow(pipeline.title, **time_warm_runs(scenario(bed)), as_expected="yes")
    except NotRunError as reason:
        return WarmRow(pipeline.title, "not run", as_expected=str(reason))
    except Exception:
        explain_surprise(folder)
        return WarmRow(pipeline.title, as_expected=SURPRISE)


def make_bed(folder, name, pipeline, scenario, arguments):
    if pipeline.needs_root and os.geteuid() != 0:
        raise NotRunError("it needs root")
    mirrors = {} if scenario in pipeline.quick else find_mirrors(pipeline.actions, arguments.actions)
    require_programs(["git", "openssl", "unshare", *pipeline.programs])
    remove_tree(str(folder))  # an image has files of subordinate ids
    bed = Bed(folder, arguments.pipelines / f"{name}.yml", Tools(arguments.work / "tools"), mirrors)
    try:
        if not pipeline.needs_root:
            bed.use_ordinary_user()
    except BaseException:
        bed.close()
        raise
    return bed


def explain_surprise(folder):
    for log in sorted(folder.glob("run-*.log")):
        print(f"The end of {log.name}:", *log.read_text(errors="replace").splitlines()[-40:], sep="\n", file=sys.stderr)
    print(f"{traceback.format_exc()}The scenario's logs and files are in {folder}", file=sys.stderr)


def tally(runs):
    jobs = [job for run in runs for job in run["jobs"] if job["steps"]]
    steps = [step for job in jobs for step in job["steps"] if step["outcome"] != "skipped"]
    streaks = [(result, len(list(same))) for result, same in itertools.groupby(str(run["result"]) for run in runs)]
    results = ", ".join(result if count == 1 else f"{count} {result}" for result, count in streaks)
    return {"jobs": str(len(jobs)), "steps": str(len(steps)), "result": results or "no run"}


def print_table(fields, rows):
    lines = [[field.replace("_", " ").upper() for field in fields], *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
