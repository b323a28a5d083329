"""The compile record, `<output>.nvcc`: what a compile cost, what its kernels use, and what it read."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field

from ..base.files import read_checked, write_checked
from ..cuda.measures import Cost, KernelResources, PhaseCost
from .explain import Signature

SUFFIX = ".nvcc"
VERSION = 3


@dataclass(frozen=True)
class Reads:
    """The files that a compile read, or might have, and that SCons does not know of.

    Each text has one name or path a line.
    """

    watched: tuple[str, ...] = ()
    """Headers that the scanner missed."""
    names: str = ""
    folders: str = ""
    """A file of one of those names, in one of these folders, could take the place of a watched header."""
    system: str = ""
    """The include names of the headers in the shared system folders."""
    tested: str = ""
    """What unscanned headers test with `__has_include`."""
    system_digest: str = ""
    """Of the files that `system` and `tested` led to."""
    pinned: str = ""
    """The include names of pinned headers. A new header of the project may shadow one."""


@dataclass(frozen=True)
class Record:
    output_digest: str
    """The SHA-256 of the output that this describes."""
    cost: Cost | None = None
    """None when it was compiled elsewhere."""
    resources: tuple[KernelResources, ...] = ()
    reads: Reads = Reads()
    signature: Signature = field(default_factory=dict)
    full_seconds: float = 0.0
    full_peak_bytes: int = 0
    """What to expect of the next compile. One that reused phases says little about that."""
    reuse_declined: str = ""
    """Why plain nvcc ran, if it did."""
    side_files: tuple[str, ...] = ()
    """What the compilers wrote beside the output, such as a `.gcno`."""
    had_budget: bool = False
    """Without one, `resources` may be empty only because ptxas did not run."""


def write_record(output: str, record: Record) -> None:
    write_checked(output + SUFFIX, VERSION, asdict(record))


def read_record(output: str) -> Record | None:
    """None for one of an earlier release, whose output may be wrong and is compiled again."""
    stored = read_checked(output + SUFFIX, VERSION)
    if stored is None:
        return None
    cost, reads = stored["cost"], stored["reads"]
    stored.update(
        cost=cost and Cost(**{**cost, "phases": tuple(PhaseCost(**phase) for phase in cost["phases"])}),
        resources=tuple(KernelResources(**kernel) for kernel in stored["resources"]),
        reads=Reads(**{**reads, "watched": tuple(reads["watched"])}),
        side_files=tuple(stored["side_files"]),
    )
    return Record(**stored)
