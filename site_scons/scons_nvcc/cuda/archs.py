"""GPU architectures, and which image runs on which GPU."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..base.errors import CudaError

Gpu = tuple[int, int]
"""A compute capability: major, minor."""

ANY = 999
"""Stands for a version number without an upper bound."""
# NVIDIA's programming guide, "Binary Compatibility", excludes Tegra's GPUs.
TEGRA = ((5, 3), (6, 2), (7, 2), (8, 7), (10, 1), (11, 0))


@dataclass(frozen=True, order=True)
class Arch:
    """An architecture, as machine code (`real`), as PTX (`virtual`) or as both."""

    major: int
    minor: int
    suffix: str = ""
    real: bool = True
    virtual: bool = False

    @property
    def gpu(self) -> Gpu:
        return (self.major, self.minor)

    @property
    def number(self) -> str:
        return f"{self.major}{self.minor}{self.suffix}"

    @property
    def spelling(self) -> str:
        """As it is written in CUDA_ARCHS: `sm_90`, `compute_90` or `sm_90+PTX`."""
        if not self.real:
            return f"compute_{self.number}"
        return f"{self}+PTX" if self.virtual else str(self)

    def __str__(self) -> str:
        return f"sm_{self.number}"

    def as_cubin(self) -> Arch:
        return replace(self, real=True, virtual=False)

    def as_ptx(self) -> Arch:
        return replace(self, real=False, virtual=True)

    def images(self) -> list[Arch]:
        """Its machine code and its PTX, separately. An `image` below is one of these."""
        images = [self.as_cubin()] if self.real else []
        return [*images, self.as_ptx()] if self.virtual else images


def gpu_range(image: Arch) -> tuple[Gpu, Gpu]:
    """The first and the last GPU that an image runs on."""
    if image.suffix == "a" or ((image.real or image.suffix) and image.gpu in TEGRA):
        return image.gpu, image.gpu
    if image.real or image.suffix == "f":
        return image.gpu, (image.major, ANY)
    return image.gpu, (ANY, ANY)


def runs_on(image: Arch, gpu: Gpu) -> bool:
    first, last = gpu_range(image)
    return first <= gpu <= last


def is_supported(image: Arch, gpu: Gpu) -> bool:
    """False for a desktop GPU's cubin on Tegra, which may run, but which NVIDIA does not support."""
    return not image.real or gpu not in TEGRA or image.gpu == gpu


def preference(image: Arch) -> tuple[bool, Gpu, int]:
    """Higher is better: machine code, then the highest version, then `a`, `f`, plain."""
    return image.real, image.gpu, ("", "f", "a").index(image.suffix)


def best_image(archs: Iterable[Arch], gpu: Gpu) -> Arch | None:
    candidates = (image for arch in archs for image in arch.images() if runs_on(image, gpu))
    return max(candidates, key=lambda image: (is_supported(image, gpu), preference(image)), default=None)


def merged(archs: Iterable[Arch]) -> tuple[Arch, ...]:
    """In numeric order, each architecture once."""
    by_number: dict[str, Arch] = {}
    for arch in archs:
        seen = by_number.get(arch.number, arch)
        by_number[arch.number] = replace(
            arch, real=arch.real or seen.real, virtual=arch.virtual or seen.virtual
        )
    return tuple(sorted(by_number.values()))


def gencode_flags(archs: Iterable[Arch]) -> list[str]:
    # Never -arch=sm_90a: that also compiles plain compute_90, which fails on wgmma.
    return [
        f"-gencode=arch=compute_{image.number},code={'sm' if image.real else 'compute'}_{image.number}"
        for arch in archs
        for image in arch.images()
    ]


def check_one_binary_can_hold(archs: Iterable[Arch]) -> None:
    cubins = {arch.as_cubin() for arch in archs if arch.real}
    for arch in sorted(cubins):
        plain = replace(arch, suffix="")
        if arch.suffix == "f" and plain in cubins:
            raise CudaError(
                f"nvcc cannot put {plain} and {arch} into one file. Keep {arch}: it runs on the same GPUs."
            )
