"""The quick way for a launch that is like an earlier one, which has had every check."""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any

from .arguments import _Parameter
from .arrays import _library_of

_PACKED_AS_IT_IS = {
    int: ("int", "uint", "float32", "float64"),
    float: ("float32", "float64"),
    bool: ("bool",),
}
# The address of an array, and what decides its checks.
_READERS = {
    "torch": ("data_ptr()", ("dtype", "is_cuda", "get_device()", "is_contiguous()")),
    "cupy": ("data.ptr", ("dtype", "data.device_id", "flags.c_contiguous")),
}
_CONFIGURATION = struct.Struct("<32sQ16x")  # CUlaunchConfig: the sizes, the stream, no attributes
# Written out for each signature, since a loop over the arguments would double the time that Python adds.
_REPEAT = """\
def repeat(sizes, packed_sizes, stream, arguments):
    try:
        {names}, = arguments
        if sizes[6] <= allowed and {conditions}:
            buffer = spare_buffers.pop()
            if not current_device(buffer.device_pointer) and buffer.device.value == device:
                handle = current_stream(device) if stream is None else stream
                pack_into(buffer.memory, 0, packed_sizes, handle, {values})
                status = launch(buffer.configuration, kernel, buffer.pointers, None)
                spare_buffers.append(buffer)
                return status
    except (ValueError, RuntimeError, IndexError, OverflowError, struct.error):
        pass
"""


class _Buffer:
    """The memory of one launch. A thread takes one from the kernel's spares, and puts it back."""

    def __init__(self, size: int, offsets: Sequence[int]) -> None:
        self.memory, self.device = (ctypes.c_uint64 * (size // 8))(), ctypes.c_int()
        self.configuration, self.device_pointer = ctypes.byref(self.memory), ctypes.byref(self.device)
        start = ctypes.addressof(self.memory)
        self.pointers = ctypes.byref((ctypes.c_void_p * len(offsets))(*(start + each for each in offsets)))


def _repeater(
    parameters: Sequence[_Parameter], arguments: Sequence[Any], **names: object
) -> Callable[..., int | None] | None:
    """A function that launches with arguments like these and returns the status, or else returns None.

    There is none if such arguments need more checks than it has, and than the ranges that `struct` checks.
    """
    conditions, values, known = [], [], list[object]()

    def stays(expression: str, value: object) -> str:
        known.append(value)
        return f"{expression} == known[{len(known) - 1}]"

    for index, (parameter, value) in enumerate(zip(parameters, arguments)):
        name, readers = f"a{index}", _READERS.get(_library_of(value))
        conditions.append(stays(f"type({name})", type(value)))
        if parameter.kind == "number" and parameter.size <= 8:
            if not parameter.dtypes[0].startswith(_PACKED_AS_IT_IS.get(type(value), ())):
                return None
            values.append(name)
        elif parameter.kind == "pointer" and value is None:
            values.append("0")
        elif parameter.kind == "pointer" and readers and _is_ordinary(value, readers[0]):
            conditions += [stays(f"{name}.{each}", _read(value, each)) for each in readers[1]]
            conditions.append(f"(p{index} := {name}.{readers[0]}) and not p{index} % {parameter.alignment}")
            values.append(f"p{index}")
        else:
            return None
    listed = ", ".join(f"a{index}" for index in range(len(arguments)))
    text = _REPEAT.format(names=listed, conditions=" and ".join(conditions), values=", ".join(values))
    scope: dict[str, Any] = {**names, "known": tuple(known), "struct": struct}
    exec(_compiled(text, "exec"), scope)
    repeat: Callable[..., int | None] = scope["repeat"]
    return repeat


def _is_ordinary(array: Any, address: str) -> bool:
    """An empty array has not had every check, and a complex one may be a lazy conjugate."""
    return bool(_read(array, address)) and "complex" not in str(array.dtype)


def _read(array: object, member: str) -> object:
    return eval(_compiled(f"array.{member}", "eval"), {"array": array})


@functools.cache
def _compiled(text: str, mode: str) -> Any:
    return compile(text, "<a repeated launch>", mode)
