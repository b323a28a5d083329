"""The architectures and the flags of a device link.

nvlink leaves a file that lacks an architecture out of that image: with a warning, or, if the file is in an
archive, without one. So we work out beforehand which file has code for which GPU.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..base.errors import CudaError
from ..cuda.archs import Arch, Gpu, best_image, gpu_range, merged
from ..toolchain.flags import NOT_FOR_DEVICE_LINK, forwarded
from ..toolchain.host import HostCompiler
from ..toolchain.options import options
from ..toolchain.quoting import list_items

_COMPILE_ONLY = (*NOT_FOR_DEVICE_LINK, "-I", "-D", "-U", "-isystem", "-include", "-g")
_LEFT_OUT = re.compile(
    r"^nvlink warning *: SM Arch \('sm_(\d+)[af]?'\) not found in '(.*?)'.*\n?", re.MULTILINE
)


@dataclass(frozen=True)
class Part:
    """An object with relocatable device code."""

    name: str
    archs: tuple[Arch, ...]
    by_rule: bool = False
    """A rule chose its architectures, so it is meant to be absent from the others."""
    adds_gpus: bool = False
    """That rule asks for them with `archs=`, whatever else was requested."""


@dataclass(frozen=True)
class Images:
    archs: tuple[Arch, ...]
    notices: tuple[str, ...]


def choose_images(requested: Sequence[Arch], parts: Sequence[Part]) -> Images:
    """One image for each GPU that was asked for, with every file that runs there."""
    asked = [arch for arch in requested if any(best_image(part.archs, arch.gpu) for part in parts)]
    asked += [arch for part in parts if part.adds_gpus or not asked for arch in part.archs]
    archs: list[Arch] = []
    notices = []
    for gpu in sorted({arch.gpu for arch in asked}):
        best = [(part, best_image(part.archs, gpu)) for part in parts]
        absent = [part for part, image in best if not image]
        if lost := [part for part in absent if not part.by_rule]:
            raise CudaError(_loss(lost, gpu))
        if absent:
            notices.append(f"The device link for {Arch(*gpu)} leaves out {_names(absent)}, as a rule says.")
        archs += _images([arch for arch in asked if arch.gpu == gpu], [image for _, image in best if image])
    return Images(merged(archs), tuple(notices))


def missing_images(wanted: Sequence[Arch], images: Sequence[Arch]) -> tuple[Arch, ...]:
    """What was asked for or compiled, and does not come out of the link. PTX is there for later GPUs."""
    return merged(
        image
        for arch in wanted
        for image in arch.images()
        if not best_image(images, image.gpu if image.real else gpu_range(image)[1])
    )


def link_flags(nvcc_words: Sequence[str], host: HostCompiler, host_flags: Sequence[str]) -> list[str]:
    """Those of a project's compile flags that a device link needs too."""
    flags = [
        word for option in options(nvcc_words) if option.name not in _COMPILE_ONLY for word in option.words
    ]
    return [*flags, *map(host.forwarded, host.target_flags(host_flags))]


def more_nvlink_flags(own: tuple[str, ...], of_objects: Iterable[tuple[str, ...]]) -> list[str]:
    """The objects' flags that the link lacks. Equal ones stay apart, since one may be another's value."""
    return [
        flag for flags in of_objects for flag in (flags[len(own) :] if flags[: len(own)] == own else flags)
    ]


def named_archives(nvcc_words: Sequence[str], more_folders: Sequence[str], host: HostCompiler) -> list[str]:
    """Where nvlink may find the libraries that -l names."""
    given = list(options(nvcc_words))
    given += options(forwarded(given, "-Xnvlink"))
    folders, names = (
        [item for each in given if each.name == name for item in list_items(each.value)]
        for name in ("-L", "-l")
    )
    return [host.library_paths(folder, name)[-1] for folder in (*folders, *more_folders) for name in names]


def without_expected_warnings(messages: str, parts: dict[str, Part]) -> str:
    """`parts` are by the path that nvlink was given. Raises if it left out one that should be in."""
    for number, named in _LEFT_OUT.findall(messages):
        gpu, path = divmod(int(number), 10), named.replace("/", os.sep)
        if path in parts and best_image(parts[path].archs, gpu):
            raise CudaError(_loss([parts[path]], gpu))
    return _LEFT_OUT.sub("", messages)


def _images(asked: list[Arch], serving: list[Arch]) -> list[Arch]:
    suffixes = {arch.suffix for arch in asked} | {image.suffix for image in serving if image.suffix == "a"}
    if len(suffixes) > 1:
        # Only the `a` image is whole, and nvcc refuses plain beside `f`.
        suffixes.discard("")
    is_real = any(arch.real for arch in (*asked, *serving))
    machine_code = [Arch(*asked[0].gpu, suffix) for suffix in suffixes if is_real]
    return machine_code + [arch.as_ptx() for arch in asked if arch.virtual]


def _loss(parts: Sequence[Part], gpu: Gpu) -> str:
    has = ", ".join(arch.spelling for arch in parts[0].archs) or "no known architecture"
    return (
        f"The device link for {Arch(*gpu)} would lose the kernels of {_names(parts)}: {parts[0].name} "
        f"is built for {has}. Build it for {Arch(*gpu)} too, or do not ask for {Arch(*gpu)}. If the file is "
        "not meant for that GPU, say so with a rule's supports=."
    )


def _names(parts: Sequence[Part]) -> str:
    more = f" and {len(parts) - 3} more" if len(parts) > 3 else ""
    return ", ".join(part.name for part in parts[:3]) + more
