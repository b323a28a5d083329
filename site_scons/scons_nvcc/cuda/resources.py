"""What `ptxas -v` says about each kernel, and the budgets that are checked against it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from .measures import KernelResources

_INFO = re.compile(r"ptxas info +: (.*)")
_RUN_START = re.compile(r"\d+ bytes gmem")
_ENTRY = re.compile(r"Compiling entry function '([^']+)' for '([^']+)'")
_PROPERTIES = re.compile(r"Function properties for (\S+)")
_FRAME = re.compile(
    r" +(\d{1,18}) bytes stack frame, (\d{1,18}) bytes spill stores, (\d{1,18}) bytes spill loads"
)
_USED = re.compile(r"Used (\d{1,18}) registers?")
_AMOUNT = re.compile(r" (\d{1,18}) bytes (cumulative stack size|smem|cmem)")
# Only -v prints these. Other info lines, such as the one on serialised wgmma, are advice for the user.
_VERBOSE_ONLY = ("Compile time = ", "Overriding maximum register limit", "Overriding global maxrregcount")


def is_device_function(entry: KernelResources) -> bool:
    """ptxas reports registers only for kernels."""
    return entry.registers == 0


def split_report(output: str) -> tuple[tuple[KernelResources, ...], str]:
    """The kernels in a compiler's output, and that output without the lines that describe them.

    ptxas leaves the spills of a function that was not inlined out of its callers' figures, so a
    device function that spills or has a stack is listed too, with no registers.
    """
    runs = [_PtxasRun()]
    other_lines = []
    for line in re.findall(r"[^\n]*\n|[^\n]+", output):
        info = _INFO.match(line)
        if info and _RUN_START.match(info[1]):
            runs.append(_PtxasRun())
        elif not (runs[-1].read_info(info[1]) if info else runs[-1].read_frame(line)):
            other_lines.append(line)
    found = [entry for run in runs for entry in run.entries()]
    return tuple(sorted(found, key=lambda entry: (entry.name, entry.arch))), "".join(other_lines)


class _PtxasRun:
    """The report of one ptxas process, which is for one architecture."""

    def __init__(self) -> None:
        self._kernels: dict[tuple[str, str], KernelResources] = {}
        self._functions: dict[str, KernelResources] = {}
        self._kernel = ("", "")
        self._frame_owner = ""

    def read_info(self, text: str) -> bool:
        """Like `read_frame`, returns whether the line belongs to the report."""
        if entry := _ENTRY.match(text):
            self._kernel = (entry[1], entry[2])
            self._kernels[self._kernel] = KernelResources(*self._kernel, registers=0)
        elif properties := _PROPERTIES.match(text):
            self._frame_owner = properties[1]
        elif (used := _USED.match(text)) and self._kernel in self._kernels:
            self._kernels[self._kernel] = _with_usage(self._kernels[self._kernel], int(used[1]), text)
        else:
            return text.startswith(_VERBOSE_ONLY)
        return True

    def read_frame(self, line: str) -> bool:
        frame = _FRAME.match(line) if self._frame_owner else None
        if not frame:
            return False
        stack, stores, loads = map(int, frame.groups())
        name, self._frame_owner = self._frame_owner, ""
        figures = KernelResources(name, self._kernel[1], 0, stores, loads, stack)
        if name == self._kernel[0]:
            self._kernels[self._kernel] = figures
        elif stores or loads or stack:
            # A function is compiled anew for each kernel that calls it; the worst copy counts.
            self._functions[name] = max(self._functions.get(name, figures), figures, key=_cost)
        return True

    def entries(self) -> list[KernelResources]:
        # With -rdc or -G, functions come before the first line that names the architecture.
        functions = [replace(entry, arch=entry.arch or self._kernel[1]) for entry in self._functions.values()]
        return [*self._kernels.values(), *functions]


def _with_usage(kernel: KernelResources, registers: int, text: str) -> KernelResources:
    amounts = {"cumulative stack size": 0, "smem": 0, "cmem": 0}
    for size, kind in _AMOUNT.findall(text):
        amounts[kind] += int(size)
    stack = max(kernel.stack, amounts["cumulative stack size"])
    return replace(kernel, registers=registers, stack=stack, shared=amounts["smem"], constant=amounts["cmem"])


def _cost(entry: KernelResources) -> tuple[int, int]:
    return spilled(entry), entry.stack


def spilled(entry: KernelResources) -> int:
    """The bytes that `spill_budget=` limits."""
    return max(entry.spill_stores, entry.spill_loads)


class Budgets(NamedTuple):
    registers: int | None = None
    spills: int | None = None
    stack: int | None = None


def budget_faults(
    kernels: Iterable[KernelResources], budgets: Budgets, names: Mapping[str, str]
) -> list[str]:
    """A sentence for each figure that is over its budget. `names` maps mangled names to readable ones."""
    faults = []
    register_budget, spill_budget, stack_budget = budgets
    for entry in kernels:
        kind = "Device function" if is_device_function(entry) else "Kernel"
        subject = f"{kind} {names.get(entry.name, entry.name)}"
        where = f" on {entry.arch}" if entry.arch else ""
        if register_budget is not None and entry.registers > register_budget:
            faults.append(
                f"{subject} uses {entry.registers} registers{where}, over register_budget={register_budget}."
            )
        if spill_budget is not None and spilled(entry) > spill_budget:
            faults.append(
                f"{subject} spills {spilled(entry)} bytes{where} ({entry.spill_stores} stored, "
                f"{entry.spill_loads} loaded), over spill_budget={spill_budget}."
            )
        if stack_budget is not None and entry.stack > stack_budget:
            faults.append(
                f"{subject} uses {entry.stack} bytes of stack{where}, over stack_budget={stack_budget}."
            )
    return faults
