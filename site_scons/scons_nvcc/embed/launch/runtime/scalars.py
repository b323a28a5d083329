"""Python's numbers and bytes as a kernel's arguments. A converter's message goes on from "argument 2 …"."""

from __future__ import annotations

import ctypes
import math
import numbers
import struct
from collections.abc import Callable
from typing import Any

# The bits of the exponent and of the mantissa, and whether it has infinities.
_SMALL_FLOATS = {"bfloat16": (8, 7, True), "float8_e5m2": (5, 2, True), "float8_e4m3fn": (4, 3, False)}
_FLOAT_CODES = {"float16": "e", "float32": "f", "float64": "d", "complex64": "ff", "complex128": "dd"}


def _type_of(value: object) -> str:
    kind = type(value)
    return kind.__name__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__name__}"


def _plain(value: Any) -> Any:
    """The number in one of ctypes's scalars, or in one of NumPy's that is no `numbers.Number`."""
    if isinstance(value, ctypes._SimpleCData) and not isinstance(value, ctypes.c_void_p):
        return value.value
    is_numpy_scalar = any(base.__name__ == "generic" for base in type(value).__mro__)
    return value.item() if is_numpy_scalar else value


def _integer(value: object, lowest: int, highest: int) -> int:
    number = value if type(value) is int else _plain(value)
    if not isinstance(number, (int, numbers.Integral)):
        raise TypeError(f"must be an integer, not {_type_of(value)}")
    if not lowest <= int(number) <= highest:
        raise ValueError(f"must be from {lowest} to {highest}, not {int(number)}")
    return int(number)


def _float(value: object, dtype: str) -> bytes:
    number, is_complex = _plain(value), dtype.startswith("complex")
    if not isinstance(number, numbers.Complex if is_complex else numbers.Real):
        raise TypeError(f"must be a {'' if is_complex else 'real '}number, not {_type_of(value)}")
    try:
        both = complex(number)
        if dtype in _SMALL_FLOATS:
            return _small_float(both.real, *_SMALL_FLOATS[dtype])
        return struct.pack(
            f"<{_FLOAT_CODES[dtype]}", *((both.real, both.imag) if is_complex else [both.real])
        )
    except OverflowError:
        raise ValueError(f"must fit into {dtype}, which {number} does not") from None


def _small_float(value: float, exponent_bits: int, mantissa_bits: int, has_infinity: bool) -> bytes:
    """Rounded to the nearest, and to even between two."""
    width = exponent_bits + mantissa_bits
    not_a_number, infinity = (1 << width) - 1, ((1 << exponent_bits) - 1) << mantissa_bits
    if math.isnan(value):
        bits = not_a_number
    elif math.isinf(value) and has_infinity:
        bits = infinity
    else:
        lowest = 2 - (1 << exponent_bits - 1)
        exponent = max(math.frexp(value)[1] - 1, lowest) if value else lowest
        bits = (exponent - lowest << mantissa_bits) + round(math.ldexp(abs(value), mantissa_bits - exponent))
        if bits >= (infinity if has_infinity else not_a_number):
            raise OverflowError
    sign = math.copysign(1, value) < 0
    return (sign << width | bits).to_bytes((width + 1) // 8, "little")


def _exact_bytes(value: Any, size: int) -> bytes:
    try:
        data = None if isinstance(value, numbers.Number) else memoryview(value).tobytes()
    except TypeError:
        data = None
    if data is None:
        raise TypeError(f"must be {size} bytes, such as a ctypes.Structure, not {_type_of(value)}")
    if len(data) != size:
        raise ValueError(f"must be {size} bytes, not {len(data)}")
    return data


def _number_converter(dtype: str, size: int) -> tuple[str, Callable[[object, object], object]]:
    """With the `struct` code of what it returns."""
    if dtype in ("float32", "float64"):
        code = _FLOAT_CODES[dtype]
        return code, lambda value, _: struct.unpack(f"<{code}", _float(value, dtype))[0]
    if dtype in _FLOAT_CODES or dtype in _SMALL_FLOATS:
        return f"{size}s", lambda value, _: _float(value, dtype)
    is_signed = dtype.startswith("int")
    lowest = -(1 << 8 * size - 1) if is_signed else 0
    highest = 1 if dtype == "bool" else lowest + (1 << 8 * size) - 1
    if size > 8:
        return "16s", lambda value, _: _integer(value, lowest, highest).to_bytes(
            16, "little", signed=is_signed
        )

    code = {1: "b", 2: "h", 4: "i", 8: "q"}[size]
    return (code if is_signed else code.upper()), lambda value, _: _integer(value, lowest, highest)
