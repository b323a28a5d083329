"""What was built, where it runs and what it cost."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

from ..cuda.archs import Arch, Gpu, best_image, is_supported, merged
from ..cuda.hardware import DriverNeed
from ..cuda.measures import Cost, KernelResources


class Runs(Enum):
    """How a file runs on a GPU, from best to worst. The values are those of the JSON format."""

    NATIVE = "native"
    JIT = "jit"
    UNSUPPORTED = "unsupported"
    SKIPPED = "skipped"
    NO = "no"


@dataclass(frozen=True)
class Output:
    """The result of one compile."""

    path: str
    archs: tuple[Arch, ...]
    size: int | None = None
    cost: Cost | None = None
    """None when it was not compiled here."""
    kernels: tuple[KernelResources, ...] | None = ()
    """None when no record of ptxas's figures was found."""
    ptx_driver: DriverNeed | None = None
    """None when it holds no PTX."""
    reuse_declined: str = ""
    """Why plain nvcc built it, if it did."""
    includes: tuple[tuple[str, int], ...] = ()
    """The largest, with the bytes that each brings in."""
    could_be_host_code: bool = False
    """Its device code would show as kernels: it is an object with machine code that no other file calls."""


@dataclass(frozen=True)
class File:
    """A source as one object or fatbin, or as a set of PTX files or cubins from which a program picks."""

    source: str
    kind: str
    outputs: tuple[Output, ...]
    """Empty when a rule skipped it."""
    requested: tuple[Arch, ...] = ()
    """What it would have been built for without its rules."""

    @property
    def archs(self) -> tuple[Arch, ...]:
        return merged(arch for output in self.outputs for arch in output.archs)

    def runs_on(self, gpu: Gpu) -> Runs:
        image = best_image(self.archs, gpu)
        if image and not is_supported(image, gpu):
            return Runs.UNSUPPORTED
        if image:
            return Runs.NATIVE if image.real else Runs.JIT
        return Runs.SKIPPED if not self.outputs or best_image(self.requested, gpu) else Runs.NO


@dataclass(frozen=True)
class Report:
    toolkits: tuple[str, ...]
    """The versions of those that were used."""
    gpus: tuple[Gpu, ...]
    files: tuple[File, ...]
    names: Mapping[str, str]
    """From mangled names to readable ones."""

    @property
    def outputs(self) -> list[tuple[File, Output]]:
        return [(file, output) for file in self.files for output in file.outputs]

    @property
    def ptx_driver(self) -> DriverNeed | None:
        needs = (output.ptx_driver for _, output in self.outputs if output.ptx_driver)
        return max(needs, key=lambda need: need.cuda, default=None)

    def readable(self, kernel: KernelResources) -> str:
        return self.names.get(kernel.name, kernel.name)


def phase_seconds(cost: Cost) -> dict[str, float]:
    """The time of each kind of phase over all architectures, in the order of their first run."""
    seconds: dict[str, float] = {}
    for phase in cost.phases:
        seconds[phase.name] = seconds.get(phase.name, 0.0) + phase.seconds
    return seconds
