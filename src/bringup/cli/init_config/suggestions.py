"""Suggest the lines of config.toml that workflows need, each as a comment, so that none changes what a run does."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from bringup.check.messages import listed
from bringup.cli.init_config.toml_editor import Keys, TomlEditor, key, quoted
from bringup.cli.init_config.workflow_needs import JobLocation, Uses, WorkflowNeeds
from bringup.errors import BringupError
from bringup.runs.project_values import MAX_ENVIRONMENT_NAME, TOKEN, why_invalid_name
from bringup.system import this_machine
from bringup.worker.labels import processors_named, system_named, why_not_here
from bringup.worker.machine import LocalMachine

# By a label that discovered devices have, where there is one. The first that fits counts.
_DEVICES = {
    "tenstorrent": r"tenstorrent|grayskull|wormhole|blackhole|galaxy|[npe](75|1[05]0|300)[a-z]?|t3k|t3000|llmbox",
    "npu": r"npu\d*|xdna\d?|(amd)?ryzenai\w*|amd\d{4}[a-z]{1,2}|amdhx\d+",
    "ipu": r"ipus?|pod\d+",
    "rocm": r"mi\d{3}x?|gfx\d\w+|rdna\d|cdna\d|navi\d+|amdgpu|radeon|w7[89]00(x\d)?|r9700",
    "cuda": r"cuda\d*|nvidia|[abhv][12]00|gb[23]00|a10g?|l40?s?|t4|rtx\w*",
    "tpu": r"\d*tpu\w*",
    "xpu": r"xpu|pvc|max1\d{3}|[ab][57][78]0",
    "fpga": r"fpga|alveo|u2[058]0|vck\d+",
    "gpu": r"\d*gpus?",
}


_BENCHMARKS = r"perf(ormance)?|bench(marks?)?|profil(er|ing)|exclusive"
_ON_LABELS = "Without 'labels', this machine takes every job for its system and processor. With it, only these:"
_ON_LEASES = "Guessed from their names. 'of' is a label of the devices that 'bringup devices' shows."
_ON_IMAGES = "Each is pulled by its own name, unless you give another here, such as a mirror's."
_ON_WARM = "Runs of these events reuse what earlier ones installed and compiled. Other events stay cold."
_ON_SECRETS = 'Each is { env = "NAME" }, { file = "PATH" }, { command = "pass show NAME" }, or its value in quotes.'


class ConfigSuggestions:
    """This writes the commented-out settings that a repository's workflows need."""

    def __init__(self, needs: WorkflowNeeds, local_machine: LocalMachine, repository: str, editor: TomlEditor) -> None:
        self.left: dict[str, Sequence[str]] = {}  # names, by what becomes of them until config.toml has them
        self._needs = needs
        self._local_machine = local_machine
        self._project = ("projects", repository)
        self._editor = editor

    def write(self) -> None:
        """Add the suggestions to the editor, and note in `left` what the user must fill in."""
        local_machine, needs = self._local_machine, self._needs
        configured, system, processor = local_machine.config.labels or (), this_machine.OS, this_machine.architecture()
        served = [*configured, *local_machine.device_manager.labels, *local_machine.image_labels()]
        lacking = [label for label in needs.labels if why_not_here([label], served, system, processor)]
        foreign = list(filter(_is_for_another_machine, lacking))
        own = [label for label in lacking if label not in foreign]
        leases = {label: lease for label in own if (lease := _lease(label))}
        if configured:
            self.left["labels that this machine lacks, so that their jobs are skipped"] = own
        else:
            self.left["labels that look like devices, whose jobs lease none"] = list(filter(device_of, own))
        self._machine([label for label in own if label not in leases], foreign)
        self._suggest(("labels",), leases, needs.labels, _ON_LEASES)
        self._suggest(("containers", "images"), {name: quoted(name) for name in needs.images}, needs.images, _ON_IMAGES)
        self._warm()
        self._values(self._project, "")
        for name in (name for name in needs.environments if len(name) <= MAX_ENVIRONMENT_NAME):
            if not self._editor.has(table := (*self._project, "environments", name)):
                self._editor.add(table, [f"For the jobs that name it: {_described(needs.environments[name])}"])
            self._values(table, name)

    def turn_on_warm_runs(self) -> None:
        """Uncomment the suggested warm events. Raises BringupError if there are none, unless some are set."""
        table = (*self._project, "warm")
        is_set = self._editor.sets((*table, "events")) or self._editor.sets(("warm", "events"))
        if not (is_set or self._editor.uncomment(table, "events")):
            header = f"[{'.'.join(map(key, table))}]"
            cause = "found no pull request or push that installs or compiles, or no place for the setting"
            raise BringupError(cause, f'write events = ["pull_request"] under {header} in config.toml')

    def _machine(self, plain: Sequence[str], foreign: Sequence[str]) -> None:
        editor, table = self._editor, ("machine",)
        new = {f"  {quoted(label)},": self._needs.labels[label] for label in plain if not editor.mentions(label)}
        lines = _with_places(new)
        if new and not editor.has((*table, "labels")):
            lines = [_ON_LABELS, "labels = [", *lines, "]"]
        elif new and editor.extend_list(table, "labels", lines):
            lines = []
        elif new:
            lines.insert(0, f"{self._project[1]} also asks for these. Add to 'labels' those that this machine serves.")
        others = [quoted(label) for label in foreign if not editor.mentions(label)]
        rows = (", ".join(others[start : start + 3]) for start in range(0, len(others), 3))
        editor.add(table, [*lines, *(f"For another system or processor: {row}" for row in rows)])

    def _warm(self) -> None:
        events = self._needs.warm_events
        if events and not self._editor.sets(("warm", "events")):
            places = Uses(events={place: None for places in events.values() for place in places})
            names = ", ".join(map(quoted, sorted(events)))
            self._suggest((*self._project, "warm"), {"events": f"[{names}]"}, places, _ON_WARM)

    def _values(self, table: Keys, environment: str) -> None:
        """Suggest vars and secrets. Those that other jobs read too are suggested once, for the repository."""
        for context, note in ("vars", ""), ("secrets", _ON_SECRETS):
            uses = self._needs.values.get((context, environment), Uses())
            shared = self._needs.values.get((context, ""), ()) if environment else ()
            names = [
                name
                for name in sorted(uses)
                if name not in shared and (name == TOKEN or not why_invalid_name(name))
                if not any(self._editor.sets((*holder, context, name)) for holder in (self._project, table))
            ]
            where = f" in the environment {environment}" if environment else ""
            self.left[f"{context} that are empty{where}"] = [name for name in names if name != TOKEN]
            self._suggest((*table, context), {name: _suggested(context, name) for name in names}, uses, note)

    def _suggest(self, table: Keys, values: Mapping[str, str], uses: Uses, note: str) -> None:
        editor = self._editor
        new = {f"{key(name)} = {value}": uses[name] for name, value in values.items() if not editor.has((*table, name))}
        notes = [note] if new and note and note not in editor.text else []
        editor.add(table, notes + _with_places(new))


def _lease(label: str) -> str | None:
    if kind := device_of(label):
        count = _device_count(label)
        return f"{{ of = {quoted(kind)}, devices = {count} }}" if count > 1 else f"{{ of = {quoted(kind)} }}"
    return "{ whole_machine = true }" if _has(label, _BENCHMARKS) else None


def _suggested(context: str, name: str) -> str:
    if context == "vars":
        return '""'
    return '{ command = "gh auth token" }' if name == TOKEN else f"{{ env = {quoted(name)} }}"


def _with_places(lines: Mapping[str, Collection[JobLocation]]) -> list[str]:
    width = max((len(line) for line in lines if len(line) < 60), default=0)
    return [f"{line:{width}}  # {_described(places)}" for line, places in lines.items()]


def _described(places: Iterable[JobLocation]) -> str:
    files: dict[str, list[str]] = {}
    for file, job in places:
        files.setdefault(file, []).extend([job] if job else [])
    (file, jobs), *others = files.items()
    names = [f"{file} ({listed(jobs, 2)})" if jobs else file, *(name for name, _ in others)]
    return listed(names, 2 if len(names) == 2 else 1)


def _is_for_another_machine(label: str) -> bool:
    if system_named(label, this_machine.OS) not in (None, this_machine.OS):
        return True
    named = processors_named(label)
    return bool(named) and this_machine.architecture() not in named


def device_of(label: str) -> str | None:
    """Guess from a label's words which kind of device it asks for, and return the label of those devices."""
    if _has(label, "cpu"):
        return None
    return next((kind for kind, words in _DEVICES.items() if _has(label, words)), None)


def _device_count(label: str) -> int:
    found = re.search(r"(?i)(?<![a-z0-9])([1-9][0-9]?)-?[gt]pus?(?![a-z0-9])", label)
    return int(found[1]) if found else 1


def _has(label: str, words: str) -> bool:
    return bool(re.search(rf"(?<![a-z0-9])({words})(?![a-z0-9])", label.lower()))
