"""What every writer is given: modules, their images, and the order in which `select` tries them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..base.errors import CudaError
from ..cuda.archs import TEGRA, Arch, Gpu, gpu_range, is_supported, merged, preference, runs_on
from ..cuda.formats import cubin, fatbin, ptx
from ..cuda.kernels import Kernel

KINDS = ("ptx", "cubin", "fatbin", "optixir")
SIZE_LIMIT = 1 << 30
"""Linkers give up at 2 GB of data, and compilers need many times a literal's size in memory."""

_FILE_NAME = re.compile(r"(.*?)(?:\.(?:sm|compute)_(\d{1,2})(\d)([af]?))?\.[^.]*", re.DOTALL)


@dataclass(frozen=True)
class Image:
    path: str
    """Relative to the top of the project."""
    kind: str
    data: bytes
    archs: tuple[Arch, ...]
    """Each is either machine code or PTX. Empty when the file does not tell."""
    entries: tuple[str, ...]
    disk_path: str | None = None
    """Where the program reads it; None embeds it."""
    unread: bool = False
    """Whether it has compressed parts whose entries are missing from `entries`."""

    @property
    def arch(self) -> str:
        return ",".join(str(arch) for arch in merged(self.archs))

    @property
    def embedded(self) -> bytes:
        return self.data if self.disk_path is None else b""


class Choice(NamedTuple):
    """A range of GPUs, and the index of the image for them."""

    first: Gpu
    last: Gpu
    image: int

    @property
    def numbers(self) -> list[int]:
        """The range as major * 1000 + minor, for languages that cannot compare pairs."""
        return [major * 1000 + minor for major, minor in (self.first, self.last)]


@dataclass(frozen=True)
class Module:
    name: str
    source: str
    images: tuple[Image, ...] = ()
    stub_kind: str = "ptx"
    """What the constant would hold, for a module without images."""
    kernels: tuple[Kernel, ...] = ()
    """Only for launchers. A stub has those that are known."""

    @property
    def entries(self) -> list[str]:
        return sorted({entry for image in self.images for entry in image.entries})

    @property
    def selectable(self) -> list[Image]:
        """The driver cannot load OptiX IR, so that is given only by a module that has nothing else."""
        return [image for image in self.images if image.kind != "optixir"] or list(self.images)

    @property
    def constant(self) -> Image:
        """The image that the module's constant holds: the one that runs on the most GPUs."""
        return min(self.images, key=_specificity, default=Image("", self.stub_kind, b"", (), ()))

    @property
    def constant_index(self) -> int:
        return self.images.index(self.constant) if self.images else 0

    @property
    def choices(self) -> list[Choice]:
        """Best first, so that `select` takes the first whose range holds the GPU."""
        ranked = [
            (preference(arch), image.kind != "fatbin", Choice(*gpu_range(arch), index), arch)
            for index, image in enumerate(self.images)
            if image in self.selectable
            for arch in image.archs
        ]
        ordered = [(choice, arch) for *_, choice, arch in sorted(ranked, reverse=True)]
        on_tegra = []
        for gpu in TEGRA:
            running = [(choice, arch) for choice, arch in ordered if runs_on(arch, gpu)]
            supported = [choice for choice, arch in running if is_supported(arch, gpu)]
            if supported and supported[0] != running[0][0]:
                on_tegra.append(Choice(gpu, gpu, supported[0].image))
        return [*on_tegra, *(choice for choice, _ in ordered)]


@dataclass(frozen=True)
class Library:
    """A library that the manifest lists."""

    path: str
    needs: tuple[tuple[str, str | None], ...]
    """What a link of it must be given, in order: each name, with its file unless the linker finds that."""
    run_path: tuple[str, ...]


@dataclass(frozen=True)
class Provenance:
    """What the build read, for other build systems that must know when to run it again."""

    toolkit: Mapping[str, object] | None = None
    files: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    libraries: tuple[Library, ...] = ()
    demangled: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Bundle:
    stem: str
    """The target's file name without its suffix."""
    modules: tuple[Module, ...]
    message: str = ""
    """Why this is a stub; empty when the kernels were built."""
    disk: bool = False
    symbol: str | None = None
    getter: str | None = None
    provenance: Provenance = Provenance()
    available_name: str | None = None
    message_name: str | None = None
    short_strings: bool = False
    """The C compiler limits a whole string, as cl did before Visual Studio 2022."""
    launch: bool = False
    for_old_rust: bool = False
    """Before Rust 1.83, a constant cannot refer to a static."""

    @property
    def available(self) -> bool:
        return not self.message


def kind_of(path: str) -> str | None:
    suffix = posixpath.splitext(path)[1][1:].lower()
    return suffix if suffix in KINDS else None


def stem_of(path: str) -> str:
    """`k` for `k.cu`, `k.ptx` and `k.sm_90a.ptx`."""
    name = posixpath.basename(path)
    found = _FILE_NAME.fullmatch(name) if kind_of(name) else None
    return found[1] if found else posixpath.splitext(name)[0]


def check_size(sizes: Mapping[str, int]) -> None:
    if sum(sizes.values()) > SIZE_LIMIT:
        largest = max(sizes, key=sizes.__getitem__)
        raise CudaError(
            f"CudaEmbed takes at most {SIZE_LIMIT >> 20} MiB, and these images have "
            f"{sum(sizes.values()) / 2**20:.0f} MiB ({largest} alone has {sizes[largest] / 2**20:.0f}). "
            "Split them over several targets, or build for fewer architectures."
        )


def read_image(path: str, data: bytes, unpacked: Callable[[fatbin.Member], bytes | None]) -> Image:
    """Its architectures come from its content, else from a name such as `k.sm_90.ptx`."""
    kind = kind_of(path)
    assert kind
    if kind == "fatbin":
        archs, entries, unread = [], set[str](), False
        for member in fatbin.members(data):
            content = unpacked(member)
            archs.append(member.arch)
            entries.update((cubin if member.arch.real else ptx).entries(content or b""))
            unread = unread or content is None
        return Image(path, kind, data, tuple(sorted(set(archs))), tuple(sorted(entries)), unread=unread)
    reader, is_virtual = {"ptx": ptx, "cubin": cubin}.get(kind), kind != "cubin"  # OptiX IR is opaque
    arch = reader.target(data) if reader else None
    named = _FILE_NAME.fullmatch(posixpath.basename(path))
    if arch is None and named and named[2]:
        arch = Arch(int(named[2]), int(named[3]), named[4], real=not is_virtual, virtual=is_virtual)
    names = reader.entries(data) if reader else ()
    return Image(path, kind, data, (arch,) if arch else (), tuple(sorted(set(names))))


def module_of(name: str, source: str, images: list[Image]) -> Module:
    ordered = sorted(images, key=lambda image: (KINDS.index(image.kind), image.archs, image.path))
    for one, other in zip(ordered, ordered[1:]):
        if one.archs and (one.kind, one.archs) == (other.kind, other.archs):
            raise CudaError(
                f"{one.path} and {other.path} are both the {one.kind} of module {name} for {one.arch}. "
                "Leave one out, or give it another stem."
            )
    return Module(name, source, tuple(ordered))


def _specificity(image: Image) -> tuple[int, bool, bool, tuple[Arch, ...]]:
    specific_ptx = image.kind in ("ptx", "optixir") and any(arch.suffix for arch in image.archs)
    return ("ptx", "fatbin", "cubin", "optixir").index(image.kind), not image.archs, specific_ptx, image.archs
