"""Python's launchers: the text of runtime/, and then a description of each kernel."""

from __future__ import annotations

import builtins
import functools
import re
from collections.abc import Callable, Container, Iterator

from ...cuda.kernels import Kind, Parameter
from ..model import Bundle
from .names import launcher_names
from .runtime import text_of

_PARTS = ("driver", "scalars", "arrays", "arguments", "repeat", "kernel", "lookup")
_IMPORT = re.compile(r"^(?:import|from) .*\n", re.MULTILINE)
_COMPLEX = {"float32": "complex64", "float64": "complex128"}


@functools.cache
def runtime() -> tuple[str, str]:
    """Its imports, and the rest."""
    texts = [text_of(f"{name}.py") for name in _PARTS]
    lines = {
        line for text in texts for line in _IMPORT.findall(text) if not line.startswith(("from .", "from __"))
    }
    modules = sorted(line for line in lines if line.startswith("import"))
    names: dict[str, set[str]] = {}
    for start, _, listed in (line.strip().partition(" import ") for line in sorted(lines - set(modules))):
        names.setdefault(start, set()).update(listed.split(", "))
    imports = [*modules, *(f"{start} import {', '.join(sorted(each))}\n" for start, each in names.items())]
    return "".join(imports), "\n\n".join(_IMPORT.sub("", text).partition("\n")[2].lstrip() for text in texts)


def reserved_names() -> set[str]:
    """What the runtime defines or uses at the top of the file."""
    imports, code = runtime()
    heads = re.findall(r"^(?:class |def )?(\w[\w, ]*?)(?: =|[(:])", code, re.MULTILINE)
    used = set(re.findall(r"\w+", code)).intersection(dir(builtins))
    return {"kernels", *re.findall(r"\w+", " ".join([imports, *heads])), *used}


def launchers(
    bundle: Bundle, message: str, attribute: Callable[[str], str], keywords: Container[str]
) -> Iterator[str]:
    """`message` is the name of the constant that says why this is a stub."""
    yield f"\n\n{runtime()[1]}"
    for number, module in enumerate(bundle.modules):
        kernels = {
            attribute(name): kernel for name, kernel in launcher_names(module.kernels, keywords).items()
        }
        images = f"_images_{number}"
        yield f"\n\n{images} = _Images(MODULES[{module.name!a}], select, {message})\n"
        yield f"\n\nclass _Kernels_{number}(Kernels):\n"
        yield "".join(f"    {name}: _Kernel\n" for name in kernels) or "    pass\n"
        yield f"\n\n_kernels_{number} = _Kernels_{number}({images}, [\n"
        for name, kernel in kernels.items():
            described = "".join(f",\n        {_described(each)}" for each in kernel.parameters)
            yield f"    ({name!a}, Kernel({images}, {kernel.entry!a}, {kernel.name!a}{described})),\n"
        yield "])\n"
    yield '\n\nclass kernels:\n    """The launchers, by module."""\n\n'
    yield from (
        f"    {attribute(each.name)} = _kernels_{number}\n" for number, each in enumerate(bundle.modules)
    )


def _described(parameter: Parameter) -> str:
    element, dtypes = parameter.element, []
    if element and (parameter.kind is Kind.POINTER or element.lanes == 1):
        dtypes = (
            ["int8", "uint8"] if (parameter.kind, element.name) == (Kind.POINTER, "char") else [element.dtype]
        )
    if element and element.lanes == 2 and element.dtype in _COMPLEX:  # cuComplex is float2
        dtypes.append(_COMPLEX[element.dtype])
    fields = [
        parameter.type or f"{parameter.size} bytes",
        parameter.kind.name.lower(),
        parameter.size,
        tuple(dtypes),
    ]
    if parameter.kind is Kind.POINTER:
        fields += [element.alignment if element else 1, parameter.points_to_const]
    return f"_Parameter({', '.join(map(ascii, fields))})"
