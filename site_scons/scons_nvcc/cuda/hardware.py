"""Familiar names of GPUs, and the driver that a CUDA release needs.

The tables only supply labels: the toolkit decides what can be compiled. What they lack is shown as unknown.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

from .archs import Gpu

Version = tuple[int, int]

# From NVIDIA's tables of compute capabilities. CUDA 13 renamed 10.1 to 11.0.
_PRODUCTS = {
    (5, 0): ("GTX 750",),
    (5, 2): ("M40", "GTX 980"),
    (5, 3): ("Jetson Nano",),
    (6, 0): ("P100",),
    (6, 1): ("P40", "GTX 1080"),
    (6, 2): ("Jetson TX2",),
    (7, 0): ("V100",),
    (7, 2): ("Xavier",),
    (7, 5): ("T4", "RTX 2080"),
    (8, 0): ("A100",),
    (8, 6): ("A10", "RTX 3090"),
    (8, 7): ("Orin",),
    (8, 9): ("L40", "RTX 4090"),
    (9, 0): ("H100", "H200"),
    (10, 0): ("B200",),
    (10, 1): ("Thor",),
    (10, 3): ("B300",),
    (10, 7): ("Rubin",),  # as CUDA 13.5's cuda.h names SM_107
    (11, 0): ("Thor",),
    (12, 0): ("RTX 5090",),
    (12, 1): ("DGX Spark",),
}
# More names that people type, as patterns in which a space is optional. From the same tables.
_MORE_PRODUCTS = {
    (5, 2): "gtx 9[5-8]0|m60",
    (6, 1): "gtx 10[3-8]0|p4",
    (7, 0): "v100s|titan v",
    (7, 2): "(jetson )?(agx )?xavier( nx)?",
    (7, 5): "gtx 16[3-6]0|rtx 20[6-8]0|titan rtx|t4g|quadro rtx [4568]000",
    (8, 0): "a30|a800",
    (8, 6): "a2|a10g|a16|a40|rtx 30[5-9]0|(rtx )?a[2456][05]00",
    (8, 7): "(jetson )?(agx )?orin( nx| nano)?",
    (8, 9): "l4|l20|l40s|rtx 40[5-9]0|rtx [2456][05]00 ada( generation)?",
    (9, 0): "h20|h800|gh200",
    (10, 0): "b100|gb200",
    (10, 1): "(jetson )?(agx )?thor",
    (10, 3): "gb300",
    (11, 0): "(jetson )?(agx )?thor",
    (12, 0): "rtx 50[5-9]0|rtx pro [2456][05]00( blackwell)?",
    (12, 1): "gb10",
}
RENAMED = {(10, 1): (11, 0), (11, 0): (10, 1)}
# The first driver branch of each release, from the release history in NVIDIA's PTX manual.
_DRIVERS = {
    (11, 0): 445, (11, 1): 455, (11, 2): 460, (11, 3): 465, (11, 4): 470, (11, 5): 495, (11, 6): 510,
    (11, 7): 515, (11, 8): 520, (12, 0): 525, (12, 1): 530, (12, 2): 535, (12, 3): 545, (12, 4): 550,
    (12, 5): 555, (12, 6): 560, (12, 7): 565, (12, 8): 570, (12, 9): 575, (13, 0): 580, (13, 1): 590,
    (13, 2): 595, (13, 3): 610, (13, 4): 615,
    (13, 5): 620,  # from the cuda_compat entry of NVIDIA's redistrib_620.70.06.json
}  # fmt: skip


@dataclass(frozen=True)
class DriverNeed:
    cuda: Version
    """The driver must support this release of CUDA."""
    branch: int | None
    """Such as 580; None for a release that is not in the table."""

    def __str__(self) -> str:
        release = f"CUDA {dotted(self.cuda)}"
        return (
            f"driver {self.branch} ({release})"
            if self.branch
            else f"a driver for {release} (version unknown)"
        )

    def rules_out(self, branch: int) -> bool:
        """Whether that driver is certainly too old."""
        if self.branch:
            return branch < self.branch
        return any(branch <= known for release, known in _DRIVERS.items() if release < self.cuda)


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def products(gpu: Gpu) -> tuple[str, ...]:
    return _PRODUCTS.get(gpu, ())


@functools.cache
def product_patterns() -> dict[Gpu, str]:
    """Regular expressions for the names of each GPU's products, in lower case."""
    # An architecture's name, such as Rubin, means what it does to torch.
    names = {gpu: [name.lower() for name in listed if name != "Rubin"] for gpu, listed in _PRODUCTS.items()}
    patterns = {gpu: "|".join(filter(None, [*each, _MORE_PRODUCTS.get(gpu)])) for gpu, each in names.items()}
    return {gpu: pattern.replace(" ", "[ _-]?") for gpu, pattern in patterns.items() if pattern}


def product_labels(gpu: Gpu) -> tuple[str, ...]:
    return products(gpu) or ("unknown GPU",)


def driver_for_release(cuda: Version) -> DriverNeed:
    return DriverNeed(cuda, _DRIVERS.get(cuda))


def driver_for_ptx(isa: Version) -> DriverNeed:
    """The oldest driver that compiles PTX of that version. Anything before PTX 7.0 counts as 7.0."""
    major, minor = max(isa, (7, 0))
    # PTX n.m came with CUDA (n+4).m, except that 12.6 kept PTX 8.5 and the rest of that series lags by one.
    return driver_for_release((major + 4, minor + 1 if major == 8 and minor >= 6 else minor))


def driver_for_toolkit_ptx(cuda: Version) -> DriverNeed:
    """The oldest driver that compiles the PTX which that toolkit writes."""
    return driver_for_release((12, 5) if cuda == (12, 6) else cuda)
