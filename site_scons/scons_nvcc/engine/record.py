"""The record of a compile, `<output>.nvcc`: what it read, what it cost, and what its kernels use."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field

from ..base.files import read_checked, write_checked
from ..cuda.measures import Cost, KernelResources, PhaseCost
from .explain import Signature
from .stamp import Lookup, Stamp

SUFFIX = ".nvcc"
VERSION = 3


@dataclass(frozen=True)
class Record:
    stamp: Stamp
    signature: Signature = field(default_factory=dict)
    cost: Cost | None = None
    """None when it was compiled elsewhere."""
    resources: tuple[KernelResources, ...] = ()
    had_budget: bool = False
    """Without one, `resources` may be empty only because ptxas did not run."""
    full_seconds: float = 0.0
    full_peak_bytes: int = 0
    """What to expect of the next compile. One that reused phases says little about that."""
    reuse_declined: str = ""
    """Why plain nvcc ran, if it did."""
    side_files: tuple[str, ...] = ()
    """What the compilers wrote beside the output, such as a `.gcno`."""


def write_record(output: str, record: Record) -> None:
    write_checked(output + SUFFIX, VERSION, asdict(record))


def read_record(output: str) -> Record | None:
    """None also for that of an earlier release, whose output may be wrong and is compiled again."""
    stored = read_checked(output + SUFFIX, VERSION)
    if stored is None:
        return None
    cost, stamp = stored["cost"], stored["stamp"]
    stored.update(
        stamp=Stamp(**{**stamp, "lookups": tuple(Lookup(**lookup) for lookup in stamp["lookups"])}),
        cost=cost and Cost(**{**cost, "phases": tuple(PhaseCost(**phase) for phase in cost["phases"])}),
        resources=tuple(KernelResources(**kernel) for kernel in stored["resources"]),
        side_files=tuple(stored["side_files"]),
    )
    return Record(**stored)
