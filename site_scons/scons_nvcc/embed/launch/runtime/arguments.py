"""Checking what a launch is given: its configuration, and an argument for each parameter."""

from __future__ import annotations

import ctypes
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

from .arrays import _Place, _Pointer
from .scalars import _exact_bytes, _float, _integer, _number_converter, _plain, _type_of

_LARGEST_COUNT = (1 << 32) - 1


class _Parameter(NamedTuple):
    type: str
    kind: str  # "pointer", "number", "struct", "integer" (of any sign, or an address) or "unknown"
    size: int
    dtypes: tuple[str, ...] = ()  # those of the number, or of the arrays that the pointer takes
    alignment: int = 1  # of the address that the pointer takes
    is_const: bool = True


class _Configuration(NamedTuple):
    sizes: tuple[int, ...]  # the grid, the block and the shared bytes
    stream: int | None


def _converter(parameter: _Parameter) -> tuple[str, Callable[[Any, list[_Place]], object]]:
    """With the `struct` code of what it returns."""
    size, dtypes = parameter.size, parameter.dtypes
    if parameter.kind == "pointer":
        return "Q", _Pointer(dtypes, parameter.alignment, parameter.is_const).address
    if parameter.kind == "number":
        return _number_converter(dtypes[0], size)
    pointer = _Pointer((), 1, True)

    def struct_bytes(value: object, places: list[_Place]) -> bytes:
        if dtypes and isinstance(value, numbers.Complex):  # cuComplex is float2
            return _float(value, dtypes[0])
        return _exact_bytes(value, size)

    def whatever_fits(value: object, places: list[_Place]) -> bytes:
        number = _plain(value)
        if parameter.kind == "unknown" and isinstance(number, float) and size > 1:
            return _float(number, f"float{8 * size}")
        if parameter.kind == "unknown" and isinstance(value, (bytes, bytearray, ctypes.Structure)):
            return _exact_bytes(value, size)
        if size == 8 and not isinstance(number, numbers.Number):
            return pointer.address(value, places).to_bytes(8, "little")
        count = 1 << 8 * size
        return (_integer(value, -count // 2, count - 1) % count).to_bytes(size, "little")

    return f"{size}s", struct_bytes if parameter.kind == "struct" else whatever_fits


def _configuration(kernel: str, given: object) -> _Configuration:
    if not isinstance(given, tuple) or not 2 <= len(given) <= 4:
        raise TypeError(f"{kernel} takes [grid, block], and then shared_bytes and a stream, not [{given!r}].")
    grid, block = given[:2]
    shared_bytes, stream = given[2] if len(given) > 2 else 0, given[3] if len(given) > 3 else None
    sizes: list[int] = []
    try:
        for part, value in (("the grid", grid), ("the block", block)):  # noqa: B007
            lengths = value if isinstance(value, (tuple, list)) else (value,)
            if not 1 <= len(lengths) <= 3:
                raise ValueError(f"must have one to three numbers, not {len(lengths)}")
            sizes += [*(_integer(length, 1, _LARGEST_COUNT) for length in lengths), 1, 1][:3]
        part = "shared_bytes"
        sizes.append(_integer(shared_bytes, 0, _LARGEST_COUNT))
        part = "the stream"
        return _Configuration(tuple(sizes), None if stream is None else _stream_handle(stream))
    except (TypeError, ValueError) as error:
        raise type(error)(f"{kernel}: {part} {error}.") from None


def _stream_handle(stream: Any) -> int:
    """torch's, CuPy's and Numba's streams have it under these names."""
    for name in ("cuda_stream", "ptr", "handle"):
        stream = getattr(stream, name, stream)
    if isinstance(stream, ctypes.c_void_p):
        return stream.value or 0
    if isinstance(stream, int) or type(stream).__name__ in ("CUstream", "cudaStream_t"):
        return _integer(int(stream), 0, (1 << 64) - 1)
    raise TypeError(f"must be a stream or its handle, not {_type_of(stream)}")
