"""Rust's launchers. They need `std`, and open the driver at the first launch, so links need no stub."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Container, Iterator

from ...cuda.kernels import Element, Kind, Parameter
from ..model import Bundle
from ..names import unreserved
from .names import launcher_names
from .runtime import text_of

RESERVED = ("Launch", "Error", "Half", "BFloat16", "F8E4M3", "F8E5M2", "driver_")
_START = """\
#[allow(unused_unsafe, unused_macros, clashing_extern_declarations)]
pub mod launch {
    pub use self::driver_::{BFloat16, Error, Half, Launch, F8E4M3, F8E5M2};
"""
_NUMBERS = {
    "bool": "bool",
    "float16": "super::Half",
    "bfloat16": "super::BFloat16",
    "float8_e4m3fn": "super::F8E4M3",
    "float8_e5m2": "super::F8E5M2",
    "complex64": "[f32; 2]",
    "complex128": "[f64; 2]",
}


def launchers(
    bundle: Bundle, message: str, keywords: Container[str], quoted: Callable[[str], str]
) -> Iterator[str]:
    """The module `launch`. `message` is the name of the constant that says why this is a stub."""
    yield f"{_START}    const MESSAGE_: &str = super::{message};\n\n"
    yield f"    mod driver_ {{\n{textwrap.indent(text_of('driver.rs'), ' ' * 8)}    }}\n"
    for number, module in enumerate(bundle.modules):
        yield f"\n    pub mod {unreserved(module.name, keywords)} {{\n"
        for name, kernel in launcher_names(module.kernels, keywords).items():
            declared = "".join(
                f", a{index}: {_type(each)}" for index, each in enumerate(kernel.parameters, 1)
            )
            pointers = (
                f"::core::ptr::addr_of!(a{index + 1}).cast()" for index in range(len(kernel.parameters))
            )
            yield f"        #[doc = {quoted(f'`{kernel.signature}`')}]\n"
            yield f"        pub unsafe fn {name}(on: super::Launch{declared})"
            yield " -> ::core::result::Result<(), super::Error> {\n"
            yield "            use super::driver_::Kernel;\n"
            yield f"            static KERNEL: Kernel = Kernel::new({number}, {quoted(kernel.entry)});\n"
            yield f"            unsafe {{ KERNEL.launch(on, &[{', '.join(pointers)}]) }}\n        }}\n"
        yield "    }\n"
    yield "}\n"


def _type(parameter: Parameter) -> str:
    element = parameter.element
    if parameter.kind is Kind.POINTER:
        pointee = _element(element) if element else "::core::ffi::c_void"
        return f"*{'const' if parameter.points_to_const else 'mut'} {pointee}"
    if element:
        return _element(element)
    return f"u{8 * parameter.size}" if parameter.kind is Kind.INTEGER else f"[u8; {parameter.size}]"


def _element(element: Element) -> str:
    lane = _NUMBERS.get(element.dtype) or f"{element.dtype[0]}{8 * element.size // element.lanes}"
    return lane if element.lanes == 1 else f"[{lane}; {element.lanes}]"
