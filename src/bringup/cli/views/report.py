"""Print the report of a run: its jobs, what went wrong, and how to see more."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import TextIO

from bringup.cli.run_results import RunFindings
from bringup.cli.views.log_lines import styled
from bringup.cli.views.text import MARKS, Painter, printable, terminal_width
from bringup.cli.views.tree import TreeRow, job_row, run_row, step_rows
from bringup.config.home import Home
from bringup.isolation.kept_jobs import list_kept
from bringup.runs.request import RunRequest, SkippedWorkflow
from bringup.store.events import Output
from bringup.store.records import JobRecord, RunRecord
from bringup.units import counted

_DETAILED_FAILURES = 3
_NAME_WIDTH = 60
_MARK_AND_TIME_WIDTH = 12  # with the spaces around them
_MIN_COLUMNS = 40
_LEVEL_COLOURS = {"error": "red", "warning": "yellow", "notice": "blue"}
_VERDICTS = {  # of a run, and of a count of jobs
    "success": ("succeeded", "succeeded"),
    "failure": ("failed", "failed"),
    "cancelled": ("was cancelled", "cancelled"),
    "skipped": ("ran nothing", "not run"),
    None: ("is in progress", "unfinished"),
}


def print_report(
    run: RunRecord,
    home: Home,
    stream: TextIO,
    findings: RunFindings,
    *,
    with_last_lines: bool,
    all_steps: bool = False,
) -> None:
    """Print a run's failed tests, its tree of jobs, its annotations and its result."""
    paint = Painter(stream)
    rows = [run_row(run)]
    for job in run.jobs.values():
        row = job_row(job, findings.get(job.key, {}).get("summary", ""))
        rows += [row, *step_rows(job, job.steps if all_steps else _notable_steps(job))]
    columns = terminal_width(stream)
    lines = [*_findings(run, findings, paint), "", *_aligned(rows, paint, columns), *_annotations(run, paint)]
    failed = [job for job in run.jobs.values() if job.result == "failure" and job.steps]
    detailed = failed[:_DETAILED_FAILURES] if with_last_lines else []
    for job in detailed:
        failures = findings.get(job.key, {}).get("tests", {}).get("failures", ())
        for step in set(_failed_steps(job)[:1]) - {test["step"] for test in failures if test["output"]}:
            heading = printable(f"── {job.leg.name}: {job.steps[step].name}")
            lines += ["", paint(heading, "red"), *_excerpt(home, run, job, step, paint)]
    lines += ["", _verdict(run, paint)]
    if failed:
        lines.append(f"See more with: bringup logs {run.id} --job {shlex.quote(printable(failed[0].leg.name))}")
    if kept := list_kept(home, run.id):
        lines.append(f"Step inside with: bringup shell {run.id}")
        if any(job.contents["checkpoint"][0] for job in kept):  # a job of GitHub's runner has no steps to go on with
            lines[-1] += f"    Go on from there with: bringup resume {run.id}"
    print("\n".join(lines), file=stream)


def _findings(run: RunRecord, findings: RunFindings, paint: Painter) -> list[str]:
    if not findings:
        return []
    from bringup.cli.views.perf import moved_metric_lines
    from bringup.cli.views.tests import failed_test_lines

    tests = "\n".join(failed_test_lines(run, findings, paint)).rstrip().splitlines()
    return [*tests, *moved_metric_lines(run, findings, paint)]


def _failed_steps(job: JobRecord) -> list[int]:
    return [number for number, step in sorted(job.steps.items()) if step.end and step.end.conclusion == "failure"]


def _notable_steps(job: JobRecord) -> set[int]:
    """Return the steps that failed, and the set-up steps of a warm run, whether they were reused or not."""
    ends = (step.end for step in job.steps.values() if step.end)
    return {*_failed_steps(job), *(end.step for end in ends if end.reused or end.why_not_reused)}


def _aligned(rows: Sequence[TreeRow], paint: Painter, columns: int | None) -> Iterator[str]:
    """Yield the tree's lines. On a terminal, long names and remarks wrap within their columns."""
    width = min(_NAME_WIDTH, (columns or 2 * _NAME_WIDTH) // 2, max(2 * row.depth + len(row.name) for row in rows))
    for row in rows:
        name_width = width - 2 * row.depth
        names, remarks = [row.name], [row.remark]
        if columns and columns >= _MIN_COLUMNS:
            from bringup.cli.views.table import wrapped

            names, remarks = wrapped(row.name, name_width), wrapped(row.remark, columns - width - _MARK_AND_TIME_WIDTH)
            if row.depth > 1 and len(names) > 2:  # a step without a name goes by a line of its script
                names = [names[0], f"{names[1][: name_width - 1]}…"]
        for mark, name, time, remark in zip_longest([row.mark], names, [row.time], remarks, fillvalue=""):
            details = f"{time:>7}  {remark}".rstrip()
            padded = name.ljust(name_width if details else 0)
            label = f"{paint(mark, row.colour) or ' '} {padded if row.depth else paint(padded, 'bold')}"
            yield f"{'  ' * row.depth}{label} {paint(details, 'dim')}".rstrip()


def _annotations(run: RunRecord, paint: Painter) -> Iterator[str]:
    """Yield each annotation once, however many legs gave it, but none that only repeats the tree."""
    jobs_by_text: dict[tuple[str, str], list[str]] = {}
    for job in run.jobs.values():
        for annotation in job.annotations:
            is_job_reason = job.end is not None and annotation.message == job.end.reason
            if not is_job_reason and not annotation.message.startswith("Process completed with exit code"):
                jobs_by_text.setdefault((annotation.level, str(annotation)), []).append(job.leg.name)
    if jobs_by_text:
        yield ""
    for (level, text), jobs in jobs_by_text.items():
        others = len(set(jobs)) - 1
        where = printable(f"[{jobs[0]}{f' and {others} more' if others else ''}]")
        yield f"{paint(where, 'dim')} {paint(level, _LEVEL_COLOURS[level])}: {printable(text)}"


def _excerpt(home: Home, run: RunRecord, job: JobRecord, step: int, paint: Painter) -> Iterator[str]:
    """Yield the lines around a step's first error, and its last lines."""
    from bringup.store.log_file import LogFile
    from bringup.store.log_places import excerpt

    previous = 0
    for line in excerpt(LogFile(home, run.id, job.log), job, step):
        if previous and line.number > previous + 1:
            yield paint(f"   … {counted(line.number - previous - 1, 'line')} left out", "dim")
        previous = line.number
        text = styled(Output(step, line.style, line.data), paint).decode(errors="replace")
        yield f"   {printable(text)[:400]}"


def _verdict(run: RunRecord, paint: Painter) -> str:
    counts: Counter[str | None] = Counter(job.result for job in run.jobs.values())
    verdict = paint(f"Run {run.id} {_VERDICTS[run.result][0]}", MARKS[run.result][1])
    reason = f" ({printable(run.reason)})" if run.reason else ""
    tally = ", ".join(f"{counts[result]} {word}" for result, (_, word) in _VERDICTS.items() if counts[result])
    skipped = sum(1 for job in run.jobs.values() for step in job.steps.values() if step.end and step.end.reason)
    skipped_note = paint(f" {counted(skipped, 'step')} skipped on request.", "yellow") if skipped else ""
    no_jobs = "none" if run.result else "none yet"
    return f"{verdict}{reason}. Jobs: {tally or no_jobs}.{skipped_note}"


def print_skipped_workflows(
    skipped: Sequence[SkippedWorkflow], stream: TextIO, running: Sequence[RunRequest], *, named: bool
) -> None:
    """Say why the workflows do not run that the user may have expected to."""
    for workflow, reason, for_ref_type in skipped:
        if not running or named or for_ref_type:
            print(printable(f"{workflow.source.path} does not run: {reason}"), file=stream)
    if not running:
        print("Nothing to run." if skipped else "Nothing to run: .github/workflows has no workflow.", file=stream)
