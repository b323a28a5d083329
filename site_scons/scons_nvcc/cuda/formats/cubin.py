"""A cubin's architecture and kernels. NVIDIA does not document the layout; this is CUDA 12's and 13's."""

from __future__ import annotations

import re
import struct

from ..archs import Arch
from ..kernels import Slot
from . import elf

_HEADER = struct.Struct("<8xB39xI")  # ABI version, e_flags
_EM_CUDA, _IS_KERNEL = 190, 0x10
_ATTRIBUTE = struct.Struct("<BBH")  # format, attribute, and a value or the size of what follows
_PARAMETER = struct.Struct("<4xH2xI")  # ordinal, and the size among flags
_HAS_PAYLOAD, _PARAMETER_INFO, _LARGE_PARAMETER_INFO = 4, 0x17, 0x45


def target(data: bytes) -> Arch | None:
    if elf.machine(data) != _EM_CUDA:
        return None
    abi, flags = _HEADER.unpack_from(data)
    if abi < 8:
        number, suffix = flags & 0xFF, "a" if flags & 0x800 else ""
    else:  # Since CUDA 13 the flags lack the suffix. The note that records ptxas's command has it.
        option = re.search(rb"-arch sm_\d+([af])\b", elf.section(data, b".note.nv.tkinfo"))
        number, suffix = flags >> 8 & 0xFF, option[1].decode() if option else "a" if flags & 0x8 else ""
    return Arch(number // 10, number % 10, suffix)


def entries(data: bytes) -> tuple[str, ...]:
    """The names of the kernels that the file defines."""
    return tuple(symbol_indexes(data))


def symbol_indexes(data: bytes) -> dict[str, int]:
    """By the name of each kernel: its place in the table of symbols."""
    symbols = enumerate(elf.symbols(data) if elf.machine(data) == _EM_CUDA else ())
    offsets = {each.name_offset: index for index, each in symbols if each.other & _IS_KERNEL and each.defined}
    return {name: index for offset, index in offsets.items() if (name := elf.string_at(data, offset))}


def parameters(data: bytes) -> dict[str, tuple[Slot, ...]]:
    """By the name of each kernel. A cubin has only their sizes."""
    return {name: _slots(elf.section(data, b".nv.info." + name.encode())) for name in entries(data)}


def _slots(info: bytes) -> tuple[Slot, ...]:
    sizes, position = {}, 0
    while position + _ATTRIBUTE.size <= len(info):
        form, attribute, length = _ATTRIBUTE.unpack_from(info, position)
        position += _ATTRIBUTE.size
        if attribute in (_PARAMETER_INFO, _LARGE_PARAMETER_INFO) and position + _PARAMETER.size <= len(info):
            ordinal, flags = _PARAMETER.unpack_from(info, position)
            sizes[ordinal] = flags >> 18 if attribute == _PARAMETER_INFO else flags & 0xFFFF
        position += length if form == _HAS_PAYLOAD else 0
    return tuple(Slot(sizes[ordinal]) for ordinal in sorted(sizes))
