"""The report as plain sentences and tables, which the Markdown and HTML writers only lay out."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from ..cuda.archs import Arch
from ..cuda.hardware import product_labels
from ..cuda.measures import KernelResources
from ..cuda.resources import is_device_function, spilled
from .advice import advice_on
from .model import Output, Report, Runs, phase_seconds

VERDICTS = {
    Runs.NATIVE: ("yes", "runs as machine code"),
    Runs.JIT: ("JIT", "runs after the driver compiles its PTX"),
    Runs.UNSUPPORTED: ("unsupported", "has only a desktop GPU's machine code, which is not meant for Tegra"),
    Runs.SKIPPED: ("skip", "left out by a rule"),
    Runs.NO: ("no", "does not run"),
}


@dataclass(frozen=True)
class Cell:
    text: str
    order: float | None = None
    """What it sorts by, when not by its text."""
    style: str = ""


@dataclass(frozen=True)
class Column:
    title: str
    remarks: tuple[str, ...] = ()
    style: str = ""


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    columns: list[Column]
    rows: list[list[Cell]]
    total: list[Cell] | None = None


_UNKNOWN = Cell("unknown", -1, "faint")
_ABSENT = Cell("-", -1, "faint")


def printable(text: str) -> str:
    """A file's name can hold line breaks, and bytes that are not UTF-8."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def seconds_text(seconds: float) -> str:
    if seconds >= 120:
        return f"{seconds // 60:.0f} min {int(seconds % 60)} s"
    return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.1f} s"


def size_text(size: int) -> str:
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"


def summary(report: Report) -> list[tuple[str, str]]:
    entries = [entry for _, output in report.outputs for entry in output.kernels or ()]  # as in `resources`
    kernels = [entry for entry in entries if not is_device_function(entry)]
    spilling = list(filter(spilled, entries))
    costs = [output.cost for _, output in report.outputs if output.cost]
    time = seconds_text(sum(cost.seconds for cost in costs)) if costs else "unknown"
    if 0 < len(costs) < len(report.outputs):
        time += f" + {len(report.outputs) - len(costs)} unknown"
    return [
        ("Toolkit", ", ".join(f"CUDA {version}" for version in report.toolkits) or "none"),
        ("Sources", str(len({file.source for file in report.files}))),
        ("Kernels assembled", str(len(kernels))),
        ("Functions that spill", str(len(spilling))),
        ("Compile time", time),
        ("The PTX needs", str(report.ptx_driver or "no PTX was built")),
    ]


def coverage(report: Report) -> Table:
    columns = [Column("File"), Column("As"), Column("Built for")]
    columns += [Column(str(Arch(*gpu)), product_labels(gpu), "gpu") for gpu in report.gpus]
    grid = [[file.runs_on(gpu) for gpu in report.gpus] for file in report.files]
    repeats = Counter((file.source, file.kind) for file in report.files)
    rows = []
    for file, verdicts in zip(report.files, grid):
        name = file.source
        if repeats[file.source, file.kind] > 1 and file.outputs:
            name += f" ({file.outputs[0].path})"
        archs = " ".join(str(arch) if file.kind == "ptx" else arch.spelling for arch in file.archs)
        rows.append([_name(name), Cell(file.kind), Cell(archs or "nothing"), *map(_verdict, verdicts)])
    running = (sum(runs in (Runs.NATIVE, Runs.JIT) for runs in column) for column in zip(*grid))
    total = [Cell(text) for text in (f"How many of {len(rows)} run", "", "", *map(str, running))]
    return Table("Coverage", "Where each file runs.", columns, rows, total if len(rows) > 1 else None)


def resources(report: Report) -> Table:
    figures = ("Registers", "Spill stores", "Spill loads", "Stack", "Shared", "Constant")
    columns = [Column("Kernel"), Column("Output"), Column("Arch"), *_number_columns(*figures)]
    found = [(output, entry) for _, output in report.outputs for entry in output.kernels or ()]
    found.sort(key=lambda pair: (-spilled(pair[1]), -pair[1].registers))
    rows = [
        [_UNKNOWN, _name(output.path), *[_UNKNOWN] * 7]
        for _, output in report.outputs
        if output.kernels is None
    ]
    rows += [_resource_row(report, output, entry) for output, entry in found]
    note = "A row for each output and architecture, as ptxas reports it, in bytes. "
    note += "PTX has no figures until a driver compiles it."
    return Table("Resources", note, columns, rows)


def _resource_row(report: Report, output: Output, entry: KernelResources) -> list[Cell]:
    row = [_name(report.readable(entry)), _name(output.path), Cell(entry.arch)]
    spills = [_count(entry.spill_stores, "spill"), _count(entry.spill_loads, "spill"), _count(entry.stack)]
    if is_device_function(entry):
        return [*row, Cell("device function", 0, "faint"), *spills, _ABSENT, _ABSENT]
    return [*row, _count(entry.registers), *spills, _count(entry.shared), _count(entry.constant)]


def phase_names(report: Report) -> list[str]:
    costs = sorted((o.cost for _, o in report.outputs if o.cost), key=lambda cost: -len(phase_seconds(cost)))
    return list(dict.fromkeys(phase.name for cost in costs for phase in cost.phases))


def costs(report: Report) -> Table:
    phases = phase_names(report)
    columns = [Column("Output"), *_number_columns("Time", *phases, "Peak memory", "Size")]
    outputs = sorted((output for _, output in report.outputs), key=lambda o: -o.cost.seconds if o.cost else 1)
    note = "The last compile of each output. A time that was not measured here is unknown."
    reasons = dict.fromkeys(printable(output.reuse_declined) for output in outputs if output.reuse_declined)
    note += f" Where an output has no phases, plain nvcc built it: {' '.join(reasons)}" if reasons else ""
    return Table("Cost", note, columns, [_cost_row(output, phases) for output in outputs])


def slow_files(report: Report) -> Table | None:
    found = [(output, text) for file, output in report.outputs if (text := advice_on(file, output))]
    found.sort(key=lambda pair: -pair[0].cost.seconds if pair[0].cost else 1)
    rows = [
        [
            _name(output.path),
            _time(output.cost.seconds) if output.cost else _UNKNOWN,
            Cell(printable(text), style="prose"),
        ]
        for output, text in found
    ]
    columns = [Column("Output"), *_number_columns("Time"), Column("Why, and the cure")]
    return Table("Advice", "Files that could compile faster.", columns, rows) if rows else None


def _number_columns(*titles: str) -> list[Column]:
    return [Column(title, style="number") for title in titles]


def _cost_row(output: Output, phases: list[str]) -> list[Cell]:
    cost = output.cost
    if cost is None:
        return [_name(output.path), _UNKNOWN, *[_ABSENT] * len(phases), _UNKNOWN, _bytes(output.size)]
    seconds = phase_seconds(cost)
    ran = {phase.name for phase in cost.phases if not phase.reused}
    cells = [_time(seconds[name], name not in ran) if name in seconds else _ABSENT for name in phases]
    peak = _bytes(cost.peak_bytes or None)
    return [_name(output.path), _time(cost.seconds), *cells, peak, _bytes(output.size)]


def _name(text: str) -> Cell:
    return Cell(printable(text), style="name")


def _verdict(runs: Runs) -> Cell:
    return Cell(VERDICTS[runs][0], list(Runs).index(runs), runs.value)


def _count(number: int, style: str = "") -> Cell:
    return Cell(str(number), number, style if number else "faint")


def _time(seconds: float, reused: bool = False) -> Cell:
    if reused:
        return Cell(f"reused, {seconds_text(seconds)}", round(seconds, 3), "faint")
    return Cell(seconds_text(seconds), round(seconds, 3))


def _bytes(size: int | None) -> Cell:
    return _UNKNOWN if size is None else Cell(size_text(size), size)
