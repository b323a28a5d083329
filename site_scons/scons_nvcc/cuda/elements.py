"""The C++ types that stand for a dtype. Sizes are those of 64-bit Linux."""

from __future__ import annotations

import re

from .kernels import Element

_NAMES = {
    "bool": "bool",
    "int8": "char, signed char, int8_t",
    "uint8": "unsigned char, uint8_t, char8_t, std::byte",
    "int16": "short, int16_t",
    "uint16": "unsigned short, uint16_t, char16_t",
    "int32": "int, int32_t, wchar_t",
    "uint32": "unsigned int, unsigned, uint32_t, char32_t",
    "int64": "long, long long, int64_t, ptrdiff_t",
    "uint64": "unsigned long, unsigned long long, uint64_t, size_t",
    "int128": "__int128",
    "uint128": "unsigned __int128",
    "float32": "float",
    "float64": "double",
    "float16": "__half, _Float16, c10::Half, cutlass::half_t",
    "bfloat16": "__nv_bfloat16, __bf16, c10::BFloat16, cutlass::bfloat16_t",
    "float8_e4m3fn": "__nv_fp8_e4m3, c10::Float8_e4m3fn, cutlass::float_e4m3_t",
    "float8_e5m2": "__nv_fp8_e5m2, c10::Float8_e5m2, cutlass::float_e5m2_t",
    "complex64": "complex<float>",
    "complex128": "complex<double>",
}
_DTYPES = {name: dtype for dtype, names in _NAMES.items() for name in names.split(", ")}
_COMPLEX = re.compile(r"(?:std|cuda::std|thrust|c10|cutlass)::(?:\w+::)*(complex<\w+>)")
# vector_types.h, cuda_fp16.h, cuda_bf16.h and cuda_fp8.h
_VECTOR = re.compile(
    r"(u?)(char|short|int|long|longlong|float|double|__half|__nv_bfloat16)([1-4])(?:_(\d\d)a)?"
)
_FP8_VECTOR = re.compile(r"__nv_fp8x([24])(_e\dm\d)")


def element_named(name: str) -> Element | None:
    """None for `void`, and for a struct that is no number or vector."""
    dtype = _DTYPES.get(found[1] if (found := _COMPLEX.fullmatch(name)) else name)
    if dtype:
        size = dtype_size(dtype)
        return Element(name, dtype, size // 2 if name.startswith("std::complex") else size, size)
    if vector := _VECTOR.fullmatch(name):
        lane = ("unsigned " if vector[1] else "") + vector[2].replace("longlong", "long long")
        return _vector(name, lane, int(vector[3]), int(vector[4] or 16))
    if vector := _FP8_VECTOR.fullmatch(name):
        return _vector(name, f"__nv_fp8{vector[2]}", int(vector[1]), 16)
    return None


def dtype_size(dtype: str) -> int:
    bits = re.search(r"\d+", dtype)
    return int(bits[0]) // 8 if bits else 1


def _vector(name: str, lane: str, lanes: int, largest_alignment: int) -> Element | None:
    if lane not in _DTYPES:
        return None
    size = dtype_size(_DTYPES[lane])
    alignment = size if lanes == 3 else min(size * lanes, largest_alignment)
    return Element(name, _DTYPES[lane], alignment, size * lanes, lanes)
