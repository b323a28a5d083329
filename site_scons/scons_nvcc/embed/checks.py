"""What would go wrong at run time with an embedded image, and the sentence that says so."""

from __future__ import annotations

import codecs
from collections.abc import Sequence

from ..base.errors import CudaError
from ..base.files import is_utf16
from ..cuda.archs import Arch, best_image
from ..cuda.formats import ptx
from ..cuda.hardware import Version, dotted, driver_for_ptx
from .model import Module


def loadable_ptx(path: str, data: bytes, is_embedded: bool) -> bytes:
    """Without the byte order mark that some editors add, which ptxas and the driver refuse."""
    if is_utf16(data):
        raise CudaError(f"{path} is saved as UTF-16, which the driver cannot read. Save it as UTF-8.")
    if data.startswith(codecs.BOM_UTF8) and not is_embedded:
        raise CudaError(
            f"{path} has a byte order mark, which the driver refuses. Save it as UTF-8 without one."
        )
    return data.removeprefix(codecs.BOM_UTF8)


def incomplete_ptx(path: str, data: bytes) -> str | None:
    if not ptx.is_cut_short(data):
        return None
    fault = "it ends in the middle of its code" if ptx.target(data) else "it lacks .version or .target"
    return f"{path} is cut short, or is not PTX: {fault}. Restore it, or generate it again."


def newer_ptx(path: str, data: bytes, release: Version, known: Sequence[Arch]) -> str | None:
    """`release` is the toolkit's, and `known` is what it compiles for, in order."""
    isa, target = ptx.isa_version(data), ptx.target(data)
    start = f"{path} is newer than the toolkit, CUDA {dotted(release)}"
    if isa and (need := driver_for_ptx(isa)).cuda > release:
        return f"{start}: it is PTX {dotted(isa)}, which needs {need}. For older drivers, generate it again."
    if target and known and target.gpu > known[-1].gpu:
        return f"{start}: it is for {target}, and the toolkit ends at {Arch(*known[-1].gpu)}."
    return None


def narrow_constants(modules: Sequence[Module]) -> str | None:
    """One sentence for all modules whose constant does not run on a GPU that they were built for."""
    narrow = [(module, missed) for module in modules if (missed := _missed_by_constant(module))]
    if not narrow:
        return None
    (first, missed), others = narrow[0], len(narrow) - 1
    return (
        f"CudaEmbed: the constant of module {first.name} holds only its {first.constant.kind} for "
        f"{first.constant.arch}, which does not run on {', '.join(map(str, missed))}"
        f"{f' (likewise in {others} more)' if others else ''}. "
        "Call select to get the image for a GPU, or embed a fatbin with kinds=['fatbin']."
    )


def _missed_by_constant(module: Module) -> list[Arch]:
    held = module.constant.archs
    gpus = {arch.gpu for image in module.selectable for arch in image.archs}
    return [Arch(*gpu) for gpu in sorted(gpus) if held and not best_image(held, gpu)]
