"""Sections and symbols of 64-bit little-endian ELF files, which both host objects and cubins are."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from mmap import mmap
from typing import NamedTuple, Union

Bytes = Union[bytes, mmap]
MACHINES = {"x86_64": 62, "aarch64": 183, "arm64": 183, "powerpc64le": 21}

_HEADER = struct.Struct("<40xQ12xHH")  # e_shoff, e_shnum, e_shstrndx
_TABLES = struct.Struct("<32xQQ6xHHHH")  # e_phoff, e_shoff, e_phentsize, e_phnum, e_shentsize, e_shnum
_SECTION = struct.Struct("<II16xQQI20x")  # sh_name, sh_type, sh_offset, sh_size, sh_link
_SYMBOL = struct.Struct("<IxBH16x")  # st_name, st_other, st_shndx
_DYNAMIC_SYMBOL = struct.Struct("<IBxH16x")  # st_name, st_info, st_shndx
_SHT_SYMTAB, _SHT_DYNSYM, _SHN_XINDEX, _ST_OTHER_OFFSET = 2, 11, 0xFFFF, 5
_GLOBAL_WITHOUT_TYPE = 0x10
_LONGEST_NAME = 1 << 16


class Symbol(NamedTuple):
    name_offset: int
    """For `string_at`. Like `other_offset`, it counts from the start of the file."""
    other: int
    """st_other: the visibility, and in a cubin whether this is a kernel."""
    other_offset: int
    defined: bool


def machine(data: Bytes, start: int = 0) -> int | None:
    """e_machine, or None when no ELF file begins at `start`."""
    is_elf = data[start : start + 6] == b"\x7fELF\2\1" and len(data) >= start + _HEADER.size
    return int.from_bytes(data[start + 18 : start + 20], "little") if is_elf else None


def is_cut_short(data: bytes) -> bool:
    """Whether an ELF file ends before its tables of sections and segments do."""
    if machine(data) is None:
        return data.startswith(b"\x7fELF") and len(data) < _HEADER.size
    segments_at, sections_at, segment_size, segments, section_size, sections = _TABLES.unpack_from(data)
    return bool(len(data) < max(segments_at + segment_size * segments, sections_at + section_size * sections))


def section(data: bytes, name: bytes) -> bytes:
    sections = _sections(data)
    names = _HEADER.unpack_from(data)[2] if sections else 0
    if names == _SHN_XINDEX:
        names = sections[0][4]
    for name_offset, _, start, size, _ in sections if names < len(sections) else ():
        if data.startswith(name + b"\0", min(sections[names][2] + name_offset, len(data))):
            return data[start : start + size]
    return b""


def symbols(data: bytes) -> Iterator[Symbol]:
    sections = _sections(data)
    _, _, start, size, names = next((each for each in sections if each[1] == _SHT_SYMTAB), (0, 0, 0, 0, 0))
    if names < len(sections):
        for index, (name, other, home) in enumerate(_table(_SYMBOL, data, start, size)):
            other_offset = start + index * _SYMBOL.size + _ST_OTHER_OFFSET
            yield Symbol(min(sections[names][2] + name, len(data)), other, other_offset, bool(home))


def unresolved_symbols(data: bytes) -> Iterator[str]:
    """Of a shared library. The linker gives a symbol a type when it finds it in another library."""
    sections = _sections(data)
    for _, _, start, size, names in (each for each in sections if each[1] == _SHT_DYNSYM):
        for name, info, home in _table(_DYNAMIC_SYMBOL, data, start, size):
            if info == _GLOBAL_WITHOUT_TYPE and not home:
                yield string_at(data, sections[names][2] + name)


def string_at(data: bytes, offset: int) -> str:
    end = data.find(b"\0", offset, offset + _LONGEST_NAME)
    return data[offset : max(offset, end)].decode(errors="replace")


def _sections(data: bytes) -> list[tuple[int, ...]]:
    if machine(data) is None:
        return []
    start, count, _ = _HEADER.unpack_from(data)
    first = _table(_SECTION, data, start, _SECTION.size)
    # With 65,280 sections or more, the first one holds their number.
    return _table(_SECTION, data, start, (count or first[0][3]) * _SECTION.size) if start and first else []


def _table(layout: struct.Struct, data: bytes, start: int, size: int) -> list[tuple[int, ...]]:
    part = data[start : start + size]
    return list(layout.iter_unpack(part[: len(part) - len(part) % layout.size]))
