"""What the rebuild benchmarks share: running a command, and saying what was measured."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from scons_nvcc.base.errors import CudaError
from scons_nvcc.base.process import Finished, run
from scons_nvcc.cuda.measures import PhaseCost
from scons_nvcc.engine.record import read_record
from scons_nvcc.toolchain.locate import Search, locate

SCONS = (sys.executable, "-m", "SCons", "-Q")


def find_nvcc() -> str:
    try:
        return locate(Search.of(os.environ)).nvcc
    except CudaError as error:
        sys.exit(str(error))


def clean_environ(home: Path) -> dict[str, str]:
    """With a home folder of its own, every cache starts empty."""
    source = Path(__file__).resolve().parents[1] / "site_scons"
    return {"PATH": os.environ["PATH"], "HOME": str(home), "PYTHONPATH": str(source)}


def succeed(argv: Sequence[str], environ: Mapping[str, str], folder: Path) -> Finished:
    finished = run(argv, environ, str(folder))
    if finished.status:
        sys.exit(f"`{shlex.join(argv)}` failed.\n{finished.text}")
    return finished


def phases_run(output: Path) -> list[PhaseCost]:
    record = read_record(str(output))
    assert record and record.cost and record.cost.phases, f"{output} was not compiled phase by phase"
    return [phase for phase in record.cost.phases if not phase.reused]


def verdict(share: float, target: float | None) -> str:
    if target is None:
        return f"{share:.2f}"
    return f"{share:.2f} (target {target:g}{'' if round(share, 2) <= target else ', **missed**'})"


def setting(programs: Mapping[str, str]) -> str:
    printed = {
        name: subprocess.check_output([path, "--version"], text=True) for name, path in programs.items()
    }
    versions = [" ".join([name, *re.findall(r"\d+\.\d+\.\d+", text)[:1]]) for name, text in printed.items()]
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or ["an unnamed CPU"]
    return f"Wall time on {len(os.sched_getaffinity(0))} cores of {cpu[0]}; {', '.join(versions)}."
