"""What differs between two JSON reports, the worst first."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..base.errors import CudaError
from ..cuda.archs import Arch, Gpu
from ..cuda.spellings import parse_arch
from .data import VERSION
from .model import File, Output, Runs
from .tables import VERDICTS, Cell, Column, Table, printable

_FIGURES = ("spills", "stack", "registers", "shared memory")
# From the worst change to the best.
_ORDER = [
    *("GPUs no longer covered", "spills grew", "stack grew", "registers grew", "shared memory grew"),
    *(
        "figures lost",
        "figures gained",
        "file removed",
        "kernel removed",
        "GPUs now need the JIT",
        "size grew",
        "file added",
        "kernel added",
    ),
    *("spills shrank", "stack shrank", "registers shrank", "shared memory shrank", "size shrank"),
    *("GPUs no longer need the JIT", "GPUs newly covered"),
]


@dataclass(frozen=True)
class Built:
    """One file of a report."""

    file: File
    size: int | None
    kernels: Mapping[tuple[str, str], tuple[int, ...]] | None
    """By readable name and architecture, since symbols differ between checkouts. None if unknown."""


class Stored(NamedTuple):
    files: Mapping[str, Built]
    gpus: frozenset[Gpu]


class Change(NamedTuple):
    what: str
    file: str
    kernel: str = ""
    arch: str = ""
    before: object = ""
    after: object = ""

    def order(self) -> tuple[int, int, Sequence[str]]:
        amount = (
            abs(self.after - self.before)
            if isinstance(self.after, int) and isinstance(self.before, int)
            else 0
        )
        return _ORDER.index(self.what), -amount, self[1:4]


def read_report(path: str, data: bytes) -> Stored:
    try:
        stored = json.loads(data)
        if stored["version"] > VERSION:
            raise CudaError(
                f"{path} is a report of version {stored['version']}. Upgrade scons-nvcc to read it."
            )
        return Stored(
            {str(index): _built(each) for index, each in enumerate(stored["files"])},
            frozenset(_arch(each["arch"]).gpu for each in stored["gpus"]),
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        raise CudaError(
            f"{path} is not a whole JSON report. Write one with env.CudaReport('report.json', ...)."
        ) from None


def with_titles(old: Stored, new: Stored) -> tuple[Stored, Stored]:
    """A build folder may have another name in each report, so a path tells files apart only where it must."""
    counts = [
        Counter((each.file.source, each.file.kind) for each in report.files.values()) for report in (old, new)
    ]

    def title(file: File) -> str:
        is_repeated = any(count[file.source, file.kind] > 1 for count in counts)
        return f"{file.source} ({file.outputs[0].path if is_repeated and file.outputs else file.kind})"

    first, second = (
        each._replace(files={title(one.file): one for one in each.files.values()}) for each in (old, new)
    )
    return first, second


def _built(file: Mapping[str, Any]) -> Built:
    outputs = file["outputs"]
    kernels = {
        (str(each["name"]), str(each["arch"])): tuple(
            map(
                int,
                (
                    max(each["spill_stores"], each["spill_loads"]),
                    each["stack"],
                    each["registers"] or 0,
                    each["shared"],
                ),
            )
        )
        for output in outputs
        for each in output["kernels"] or ()
    }
    sizes = [output["size"] for output in outputs]
    return Built(
        File(
            str(file["source"]),
            str(file["kind"]),
            tuple(Output(str(each["path"]), tuple(map(_arch, each["archs"]))) for each in outputs),
        ),
        None if None in sizes else sum(map(int, sizes)),
        None if any(output["kernels"] is None for output in outputs) else kernels,
    )


def _arch(spelling: str) -> Arch:
    if not (arch := parse_arch(spelling.lower())):
        raise ValueError(spelling)
    return arch


def changes(old: Stored, new: Stored) -> list[Change]:
    found: list[Change] = []
    for title in {*old.files, *new.files}:
        before, after = old.files.get(title), new.files.get(title)
        if before and after:
            found += _coverage_changes(title, before.file, after.file, sorted(old.gpus | new.gpus))
            if before.size is not None and after.size is not None:
                found += _figure_change(Change("size", title), before.size, after.size)
        else:
            found.append(Change("file removed" if before else "file added", title))
        kernels = [each.kernels if each else {} for each in (before, after)]
        if kernels[0] is not None and kernels[1] is not None:
            found += _kernel_changes(title, kernels[0], kernels[1])
        elif before and after and kernels != [None, None]:
            found.append(Change("figures lost" if kernels[1] is None else "figures gained", title))
    return sorted(found, key=Change.order)


def without_figures(old: Stored, new: Stored) -> list[str]:
    """The files whose kernels could not be compared."""
    return sorted(
        {title for each in (old, new) for title, built in each.files.items() if built.kernels is None}
    )


def _coverage_changes(title: str, before: File, after: File, gpus: list[Gpu]) -> Iterator[Change]:
    """From the architectures, since earlier releases and other toolkits list other verdicts and GPUs."""
    levels = {Runs.NATIVE: 2, Runs.JIT: 1}
    groups: dict[tuple[int, int], list[str]] = {}
    for gpu in gpus:
        pair = levels.get(before.runs_on(gpu), 0), levels.get(after.runs_on(gpu), 0)
        groups.setdefault(pair, []).append(str(Arch(*gpu)))
    words = [VERDICTS[runs][0] for runs in (Runs.NO, Runs.JIT, Runs.NATIVE)]
    for (old, new), names in groups.items():
        if old != new:
            jit = "now need the JIT" if new < old else "no longer need the JIT"
            what = "no longer covered" if not new else "newly covered" if not old else jit
            yield Change(f"GPUs {what}", title, "", " ".join(names), words[old], words[new])


def _kernel_changes(
    title: str, old: Mapping[tuple[str, str], tuple[int, ...]], new: Mapping[tuple[str, str], tuple[int, ...]]
) -> Iterator[Change]:
    for key in {*old, *new}:
        # A device function has no registers, and is listed only while it spills.
        is_kernel = (old.get(key) or new[key])[_FIGURES.index("registers")] > 0
        if is_kernel and (key not in old or key not in new):
            yield Change("kernel added" if key in new else "kernel removed", title, *key)
        # Of a new kernel, only spills and a stack are news.
        for name, was, now in zip(_FIGURES, old.get(key, (0, 0)), new.get(key, () if is_kernel else (0, 0))):
            yield from _figure_change(Change(name, title, *key), was, now)


def _figure_change(change: Change, before: int, after: int) -> Iterator[Change]:
    if before != after:
        what = f"{change.what} {'grew' if after > before else 'shrank'}"
        yield change._replace(what=what, before=before, after=after)


def as_table(found: list[Change]) -> Table:
    columns = [
        *map(Column, ("Change", "File", "Kernel", "Arch")),
        *(Column(title, style="number") for title in ("Before", "After")),
    ]
    rows = [[Cell(printable(str(value))) for value in change] for change in found]
    return Table("Changes to CUDA kernels", "The worst come first. Sizes are in bytes.", columns, rows)
