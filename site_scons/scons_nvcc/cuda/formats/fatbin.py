"""The members of a fatbin. NVIDIA does not document the layout; this is CUDA 12's and 13's."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass

from ..archs import Arch

_HEADER = struct.Struct("<I2xHQ")  # magic, header size, size
# kind, header size, padded size, compressed size, architecture, flags, uncompressed size
_MEMBER = struct.Struct("<H2xIQI8xI8xQ8xQ")
# The header of a part of a concatenated member: kind, offset, size, architecture, flags
_PART = struct.Struct("<H2xIQ12xI8xQ16x")
_MAGIC, _PTX, _CUBIN, _LTO, _CONCATENATED = 0xBA55ED50, 1, 2, 8, 0x100
_CODECS = {0x2000: "lz4", 0x8000: "zstd"}
_SUFFIXES = {0x100000: "a", 0x200000: "f"}


@dataclass(frozen=True)
class Member:
    arch: Arch
    """LTO code counts as the machine code that the device link makes of it."""
    payload: bytes
    codec: str | None
    unpacked_size: int
    is_lto: bool
    span: tuple[int, int] | None = None
    """Where it lies in the unpacked payload, if `--concat` has packed it together with others."""


@dataclass(frozen=True)
class _Part:
    kind: int
    number: int
    flags: int
    span: tuple[int, int] | None = None

    @property
    def arch(self) -> Arch:
        suffix = next((letter for bit, letter in _SUFFIXES.items() if self.flags & bit), "")
        return Arch(*divmod(self.number, 10), suffix, real=self.kind != _PTX, virtual=self.kind == _PTX)


def is_cut_short(data: bytes) -> bool:
    magic, header_size, size = _HEADER.unpack_from(data.ljust(_HEADER.size, b"\xff"))
    return bool(magic == _MAGIC and len(data) < header_size + size)


def split(data: bytes) -> Iterator[bytes]:
    """The fatbins that a linker has put one after another, with zeros between them."""
    position = 0
    while position + _HEADER.size <= len(data):
        magic, header_size, size = _HEADER.unpack_from(data, position)
        if magic != _MAGIC and magic:
            return
        length = header_size + size if magic else 0
        if length:
            yield data[position : position + length]
        position += max(8, length + -length % 8)


def members(data: bytes, with_lto: bool = False) -> Iterator[Member]:
    """Its cubins and PTX. LTO code is left out by default, since the driver cannot run it."""
    magic, position, size = _HEADER.unpack_from(data) if len(data) >= _HEADER.size else (0, 0, 0)
    end = min(position + size, len(data)) if magic == _MAGIC else 0
    while position + _MEMBER.size <= end:
        kind, header, padded, packed, number, flags, unpacked = _MEMBER.unpack_from(data, position)
        start = position + header
        position = start + padded
        if header < _MEMBER.size or position > end:
            return
        codec = next((name for bit, name in _CODECS.items() if flags & bit), None)
        payload = data[start : min(start + packed, position) if codec else position]
        parts = [_Part(kind, number, flags)]
        if kind == _CONCATENATED:
            parts = list(_parts(data[start - header + _MEMBER.size : start]))
        for part in parts:
            if (part.kind in (_PTX, _CUBIN) or (part.kind == _LTO and with_lto)) and part.number < 1000:
                yield Member(part.arch, payload, codec, unpacked, part.kind == _LTO, part.span)


def _parts(table: bytes) -> Iterator[_Part]:
    """A count and a size, then a header for each part.

    A header does not give its own length, and names and options follow it. So the next one is known by the
    first one's kind and version, and by an offset at which the part before it ends.
    """
    end = 0
    for position in range(8, len(table) - _PART.size + 1, 8):
        kind, offset, size, number, flags = _PART.unpack_from(table, position)
        if offset == end and table[position : position + 4] == table[8:12]:
            end += size
            yield _Part(kind, number, flags, (offset, end))
