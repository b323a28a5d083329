"""From an edit of real code to its object: scons-nvcc against plain nvcc."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..measuring import find_nvcc, setting, verdict
from .cases import CASES, Case, Edit
from .checkout import Checkout, Timing

_HEADING = """\
| File | Edit | Plain nvcc | scons-nvcc | Share | Limit | Over the limit | Phases that ran, in seconds |
|---|---|---:|---:|---|---:|---:|---|"""


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench edits", description=__doc__)
    names = [case.name for case in CASES]
    parser.add_argument(
        "--files", nargs="+", choices=names, default=names[:-1], help="default: all but tiny.cu"
    )
    options, nvcc = parser.parse_args(argv), find_nvcc()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    print(setting({"nvcc": nvcc, "g++": "g++"}), _HEADING, sep="\n\n", flush=True)
    # An untimed build of tiny.cu, or the first timed one would pay for reading the compilers from disk.
    list(_timings(replace(CASES[-1], edits=()), nvcc))
    for case in (case for case in CASES if case.name in options.files):
        for edit, timing in _timings(case, nvcc):
            if not timing.is_same:
                sys.exit(f"{case.name}: the object is not plain nvcc's. The edit was: {edit.title}")
            print(_row(case, edit, timing), flush=True)
    return 0


def _timings(case: Case, nvcc: str) -> Iterator[tuple[Edit, Timing]]:
    """Each edit is made once, on top of the last."""
    with tempfile.TemporaryDirectory(prefix="edits-") as scratch:
        checkout = Checkout(case, nvcc, Path(scratch))
        checkout.scons()
        for edit in case.edits:
            edit.make(checkout.source)
            yield edit, checkout.timed(*edit.arguments)


def _row(case: Case, edit: Edit, timing: Timing) -> str:
    ours, plain, limit = timing.ours_seconds, timing.plain_seconds, timing.limit_seconds
    seconds: dict[str, float] = {}
    for phase in timing.phases_run:
        seconds[phase.name] = seconds.get(phase.name, 0) + phase.seconds
    phases = ", ".join(f"{name} {each:.1f}" for name, each in seconds.items() if each >= 0.05)
    cells = [
        f"`{case.name}`",
        edit.title,
        f"{plain:.1f} s",
        f"{ours:.1f} s",
        verdict(ours / plain, edit.target),
    ]
    return f"| {' | '.join(cells)} | {limit / plain:.2f} | {ours - limit:.1f} s | {phases} |"
