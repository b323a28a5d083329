"""The kernels of a module, from its images and from what their compiles recorded."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..base.errors import CudaError
from ..cuda.formats import cubin, fatbin, ptx
from ..cuda.formats.decompress import unpacked
from ..cuda.kernels import Declaration, Kernel
from ..cuda.signatures import kernels_of
from .model import Image


def module_kernels(
    images: Sequence[Image], recorded: Mapping[str, Sequence[Declaration]]
) -> tuple[Kernel, ...]:
    """`recorded` is by the path of an image. Of two that declare a kernel, the one that tells more counts."""
    declared = [
        (image.path, each) for image in images for each in recorded.get(image.path) or _in_image(image)
    ]
    declared.sort(key=lambda pair: _detail(pair[1]), reverse=True)
    first: dict[str, tuple[str, Declaration]] = {}
    for path, each in declared:
        other_path, other = first.setdefault(each.entry, (path, each))
        differs_in_type = each.mangled and other.mangled and each.mangled != other.mangled
        if differs_in_type or _sizes(each) != _sizes(other):
            one, another = kernels_of([other, each])
            raise CudaError(
                f"CudaEmbed: one launcher cannot serve both {one.signature} with {sum(_sizes(other))} bytes "
                f"in {other_path} and {another.signature} with {sum(_sizes(each))} in {path}. Give the "
                "kernel the same parameters for every architecture."
            )
    return tuple(kernels_of([each for _, (_, each) in sorted(first.items())]))


def _in_image(image: Image) -> Iterator[Declaration]:
    parts: Iterable[tuple[str, bytes]] = [(image.kind, image.data)]
    if image.kind == "fatbin":
        members = fatbin.members(image.data)
        parts = (("cubin" if member.arch.real else "ptx", unpacked(member) or b"") for member in members)
    for kind, data in parts:
        if reader := {"ptx": ptx, "cubin": cubin}.get(kind):
            yield from (Declaration(entry, slots) for entry, slots in reader.parameters(data).items())


def _detail(declaration: Declaration) -> tuple[bool, int]:
    told = (bool(slot.alignment) + bool(slot.form) + (slot.form == "pointer") for slot in declaration.slots)
    return bool(declaration.mangled), sum(told)


def _sizes(declaration: Declaration) -> list[int]:
    return [slot.size for slot in declaration.slots]
