"""Zig's launchers. Like the rest of its bridge, they link the driver."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterator

from ...cuda.kernels import Element, Kind, Parameter
from ..literals import ONE_LINE
from ..model import Module
from .names import launcher_names
from .runtime import text_of

_NUMBERS = {
    "bool": "bool",
    "bfloat16": "BFloat16",
    "float8_e4m3fn": "F8E4M3",
    "float8_e5m2": "F8E5M2",
    "complex64": "[2]f32",
    "complex128": "[2]f64",
}


def members() -> str:
    """Of a module's bridge."""
    return "\n" + textwrap.indent(text_of("members.zig"), " " * 8)


def runtime() -> str:
    return "\n" + text_of("driver.zig")


def reserved_names() -> list[str]:
    private = re.findall(r"\b[A-Za-z]\w*_\b", members() + runtime())
    return ["Launch", "BFloat16", "F8E4M3", "F8E5M2", *private]


def facts(module: Module, identifier: Callable[[str], str]) -> Iterator[str]:
    """The declarations that the members read."""
    kernels = {identifier(name): kernel for name, kernel in launcher_names(module.kernels).items()}
    yield f"    const Kernel = enum {{ {', '.join(kernels)} }};\n"
    if not kernels:
        return
    yield "    fn entry(comptime kernel_: @This().Kernel) [:0]const u8 {\n        return switch (kernel_) {\n"
    yield from (
        f"            .{name} => {ONE_LINE.quoted(kernel.entry)},\n" for name, kernel in kernels.items()
    )
    yield "        };\n    }\n"
    yield "    fn Arguments(comptime kernel_: @This().Kernel) type {\n        return switch (kernel_) {\n"
    for name, kernel in kernels.items():
        yield f"            .{name} => struct {{ {', '.join(map(_type, kernel.parameters))} }},\n"
    yield "        };\n    }\n"


def _type(parameter: Parameter) -> str:
    element, bits = parameter.element, 8 * parameter.size
    if parameter.kind is Kind.POINTER:
        const = "const " if parameter.points_to_const else ""
        return f"?[*]{const}{_element(element)}" if element else f"?*{const}anyopaque"
    if element:
        return _element(element)
    if parameter.kind is Kind.UNKNOWN and bits > 8:
        return f"extern union {{ as_unsigned: u{bits}, as_float: f{bits} }}"
    return f"[{parameter.size}]u8" if parameter.kind is Kind.STRUCT else f"u{bits}"


def _element(element: Element) -> str:
    lane = _NUMBERS.get(element.dtype) or f"{element.dtype[0]}{8 * element.size // element.lanes}"
    return lane if element.lanes == 1 else f"[{element.lanes}]{lane}"
