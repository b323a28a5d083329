"""The quick way for a launch that is like the last one, which has had every check."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from .arguments import _Parameter
from .arrays import _library_of

_PACKED_AS_IT_IS = {
    int: ("int", "uint", "float32", "float64"),
    float: ("float32", "float64"),
    bool: ("bool",),
}
# What decides the checks of an array, and its address.
_READERS: dict[str, tuple[Callable[[Any], object], Callable[[Any], int]]] = {
    "torch": (
        lambda x: (x.dtype, x.is_cuda, x.get_device(), x.is_contiguous()),
        operator.methodcaller("data_ptr"),
    ),
    "cupy": (
        operator.attrgetter("dtype", "data.device_id", "flags.c_contiguous"),
        operator.attrgetter("data.ptr"),
    ),
}


def _arrays_to_compare(parameters: Sequence[_Parameter], arguments: Sequence[Any]) -> list[tuple[Any, ...]]:
    """Empty if arguments of these types need more than that, and than the range that `struct` checks."""
    arrays: list[tuple[Any, ...]] = []
    for index, (parameter, value) in enumerate(zip(parameters, arguments)):
        if parameter.kind == "number" and parameter.size <= 8:
            if not parameter.dtypes[0].startswith(_PACKED_AS_IT_IS.get(type(value), ())):
                return []
        elif parameter.kind == "pointer" and value is None:
            arrays.append((index, type, type(None), lambda _: 0, 0))
        elif parameter.kind == "pointer" and (readers := _READERS.get(_library_of(value))):
            if "complex" in str(value.dtype):  # it may be a lazy conjugate
                return []
            arrays.append((index, readers[0], readers[0](value), readers[1], parameter.alignment))
        else:
            return []
    return arrays
