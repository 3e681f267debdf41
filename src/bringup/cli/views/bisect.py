"""Print the progress and the answer of a bisection."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from functools import cache, partial
from statistics import median
from typing import TextIO

from bringup.cli.options.selection import Project
from bringup.cli.views.plain import PlainView
from bringup.cli.views.table import wrapped
from bringup.cli.views.text import Painter, printable, terminal_width
from bringup.git.repository import Repository, at_commit
from bringup.insight.bisect.bisection import Bisection
from bringup.insight.bisect.graph import CommitGraph
from bringup.insight.bisect.search import BisectResult
from bringup.store.events import Event, Output, Style
from bringup.store.records import JobRecord, RunRecord
from bringup.units import counted

_COLOURS = {"good": "green", "bad": "red", "skipped": "yellow", "measured": "cyan"}
_LISTED = 30
_SUBJECT_WIDTH = 44
_ADVICE = {
    "hidden": "Skipped commits hide the first bad one. It is one of these {count}:",
    "older": "It was bad already where the two histories part, and was mended on the way to the good commit. "
    "Name an older --good, or use --first-parent. The bad ancestor is:",
    "unsure": "There is no answer after {runs}; the same command goes on. The likeliest {count}:",
    "no difference": "The good and the bad commit do not differ by more than their noise.",
    "good is bad": "The good commit is bad too: {symptom}. Name an older --good, or narrow with --matrix or --test.",
    "bad is good": "The bad commit is good: it passed every time.",
    "swapped": "The good commit is bad, and the bad commit is good.",
    "good says nothing": "The good commit cannot be tested. Name another --good.",
    "bad says nothing": "The bad commit cannot be tested.",
}


class BisectView:
    """This prints each commit's verdict and the answer of a bisection."""

    def __init__(self, stream: TextIO, project: Project) -> None:
        self._stream = stream
        self._paint = Painter(stream)
        self._commit_details = cache(partial(_commit_details, project.repository))
        self._shown = 0

    def begin(self, graph: CommitGraph, workflow: str) -> None:
        """Say which commits are searched, and with which workflow."""
        commits = counted(len(graph.suspects) - len(graph.forks), "commit")
        self._print_line(printable(f"Bisecting {commits} from {graph.good[:7]} to {graph.bad[:7]}, with {workflow}."))

    def show_round(self, bisection: Bisection, commits: Sequence[str]) -> None:
        """Print the new verdicts, and the commits that are tried next."""
        self._show_new_runs(bisection)
        left = len(bisection.search.best_guess(0.5).commits)
        self._print_line(self._paint(f"{left} left; trying {', '.join(commit[:7] for commit in commits)}", "dim"))

    def conclude(self, bisection: Bisection, answer: BisectResult, *, uses_own_workflows: bool) -> None:
        """Print the first bad commit, or why none was found."""
        self._show_new_runs(bisection)
        self._print_line("")
        if answer.outcome == "found":
            return self._name_culprit(bisection, answer)
        count, runs = counted(len(answer.commits), "commit"), counted(bisection.runs_made, "run")
        advice = _ADVICE[answer.outcome].format(count=count, runs=runs, symptom=bisection.symptom.describe())
        self._print_line(printable(advice))
        for commit in answer.commits[:_LISTED]:
            self._print_line(f"  {commit} {self._subject(commit)}")
        if len(answer.commits) > _LISTED:
            self._print_line(f"  and {len(answer.commits) - _LISTED} more, which --json lists")
        if answer.outcome == "good says nothing":
            whose, word = ("your", "checkout") if uses_own_workflows else ("its own", "commit")
            self._print_line(f"Or let it run {whose} workflow, with --workflow-from {word}.")
        if answer.outcome != "unsure" and any(commit_run.is_stored for commit_run in bisection.commit_runs):
            self._print_line("Some results are stored ones; if the machine has changed since, use --fresh.")
        return self._print_line("No first bad commit was found.")

    def _name_culprit(self, bisection: Bisection, answer: BisectResult) -> None:
        culprit, stored = answer.commits[0], sum(commit_run.is_stored for commit_run in bisection.commit_runs)
        effort = counted(bisection.runs_made, "run")
        if stored:
            effort += f" and {stored} stored"
        sure = f"{min(answer.confidence or 0, 0.999):.1%} sure"
        self._print_line(printable(f"The first commit where {bisection.symptom.describe()} ({sure}, after {effort}):"))
        details = self._commit_details(culprit)
        self._print_line(f"  {self._paint(printable(details['subject']), 'bold')}")
        self._print_line(printable(f"  {details['author']} <{details['email']}>, {details['date'][:10]}"))
        if len(bisection.graph.parents[culprit]) > 1:
            self._print_line("  It is a merge, and none of its parents is bad.")
        before, after = _metric_change(bisection, answer)
        if before is not None and after is not None:
            ends = (median(bisection.search.values(end)) for end in (bisection.graph.good, bisection.graph.bad))
            own_change, whole_change = _change(before, after), _change(*ends)
            self._print_line(f"  It moves {own_change}; from the good commit to the bad it is {whole_change}.")

    def _show_new_runs(self, bisection: Bisection) -> None:
        columns = terminal_width(self._stream)
        subject_width = min(_SUBJECT_WIDTH, columns // 3) if columns else _SUBJECT_WIDTH
        results = list(zip(bisection.commit_runs, bisection.observations, strict=True))
        for commit_run, observation in results[self._shown :]:
            verdict, run = bisection.verdict(observation), f"run {commit_run.run.id}" if commit_run.run else ""
            subject = self._subject(commit_run.commit)[:subject_width].ljust(subject_width)
            note = " ".join(printable(observation.note).split())
            if commit_run.is_stored:
                note += " (stored)"
            painted = self._paint(verdict.ljust(8), _COLOURS[verdict])
            rest = f" {commit_run.commit[:7]} {subject} {run:8} "
            indent = len(f"  {verdict:8}{rest}")
            notes = wrapped(note.strip(), max(columns - indent, 1)) if columns else [note.strip()]
            self._print_line(f"  {painted}{rest}{notes[0]}".rstrip())
            for line in notes[1:]:
                self._print_line(" " * indent + line)
        self._shown = len(bisection.commit_runs)

    def _subject(self, commit: str) -> str:
        return printable(self._commit_details(commit)["subject"])

    def _print_line(self, line: str) -> None:
        print(line, file=self._stream, flush=True)


class _WaitsOnly(PlainView):
    """This shows only what bringup says before a job starts, such as who holds its device."""

    def on_event(self, run: RunRecord, job: JobRecord, event: Event) -> None:
        if isinstance(event, Output) and event.style == Style.NOTE and not job.start:
            super().on_event(run, job, event)


def run_view(arguments: argparse.Namespace, stream: TextIO) -> PlainView:
    """Return the view for the runs of a bisection, which shows their logs only with --plain."""
    return (PlainView if arguments.plain else _WaitsOnly)(stream)


def as_json(bisection: Bisection, answer: BisectResult, repository: Repository) -> dict[str, object]:
    """Return the answer and the runs of a bisection as --json prints them."""
    culprit = answer.commits[0] if answer.outcome == "found" else None
    before, after = _metric_change(bisection, answer)
    return {
        "outcome": answer.outcome,
        "commit": culprit,
        **(_commit_details(repository, culprit) if culprit else dict.fromkeys(("subject", "author", "email", "date"))),
        "candidates": answer.commits,
        "confidence": answer.confidence and round(answer.confidence, 4),
        "symptom": bisection.symptom.describe(),
        "before": before,
        "after": after,
        "runs": [
            {
                "id": str(commit_run.run.id) if commit_run.run else None,
                "commit": commit_run.commit,
                "verdict": bisection.verdict(observation),
                "value": observation.value if bisection.symptom.is_measured else None,
                "note": observation.note,
                "stored": commit_run.is_stored,
            }
            for commit_run, observation in zip(bisection.commit_runs, bisection.observations, strict=True)
        ],
    }


def _commit_details(repository: Repository, commit: str) -> dict[str, str]:
    facts = at_commit(repository, commit).head_commit
    assert facts
    subject, author = facts["message"].partition("\n")[0], facts["author"]
    return {"subject": subject, "author": author["name"], "email": author["email"], "date": facts["timestamp"]}


def _metric_change(bisection: Bisection, answer: BisectResult) -> tuple[float | None, float | None]:
    """Return a metric's median at the culprit's parents, and at the culprit."""
    if answer.outcome != "found" or not bisection.symptom.is_measured:
        return None, None
    culprit, values = answer.commits[0], bisection.search.values
    before = [value for parent in bisection.graph.parents[culprit] for value in values(parent)]
    return (median(before), median(values(culprit))) if before and values(culprit) else (None, None)


def _change(before: float, after: float) -> str:
    return f"{before:.6g} → {after:.6g}" + (f" ({(after - before) / abs(before):+.1%})" if before else "")
