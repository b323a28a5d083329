"""The cubins in a file of any kind: a cubin, a fatbin, an object, a library or a program."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ...base.errors import CudaError
from ...base.files import read_if_there
from . import archive, coff, cubin, elf, fatbin
from .decompress import unpacked


def cubins_in(path: str, data: bytes) -> Iterator[tuple[str, bytes]]:
    """Each with the name of its file, or of its member of an archive."""
    if cubin.target(data):
        yield path, data
    elif archive.is_archive(data):
        for name, start, end in archive.members(data):
            own = (
                data[start:end]
                if start
                else read_if_there(os.path.join(os.path.dirname(path), os.fsdecode(name)))
            )
            yield from cubins_in(f"{path}({os.fsdecode(name)})", own or b"")
    else:
        section = coff.section if coff.is_object(data) else elf.section
        seen: set[str] = set()
        # A program also keeps the relocatable code that it was linked from.
        for part in (data, section(data, b".nv_fatbin"), section(data, b"__nv_relfatbin")):
            found = [
                each for each in _cubins(path, part) if not seen or not seen.issuperset(cubin.entries(each))
            ]
            seen.update(name for each in found for name in cubin.entries(each))
            yield from ((path, each) for each in found)


def _cubins(path: str, fatbins: bytes) -> Iterator[bytes]:
    for whole in fatbin.split(fatbins):
        for member in fatbin.members(whole):
            if member.arch.real and (content := unpacked(member)):
                yield content
            elif member.arch.real:
                raise CudaError(
                    f"The code in {path} is damaged, or is compressed and needs lib{member.codec}.so.1."
                )
