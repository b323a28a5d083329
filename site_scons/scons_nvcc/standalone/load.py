"""`scons_nvcc.load`: build a Python file of launchers, and run it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..base.errors import CudaError
from .folder import built, messages_of
from .request import Request, literal, source_paths

GENERATED = "kernels.py"
_TEXT, _INSTANCES = "text.cu", "instantiate.cu"
# An empty kernel for each template. Its own name then holds the compiler's spelling of that template.
_MARKER = "scons_nvcc_instance"
_loaded: dict[bytes, Any] = {}
"""By the generated text, so that the same code goes to the GPU once."""


def load(
    sources: Sequence[object], text: object, instantiate: object, variables: Mapping[str, object]
) -> Any:
    try:
        templates = _templates(instantiate)
        with built(_request(source_paths(sources), text, templates, variables)) as (folder, finished):
            if finished.status:
                raise CudaError(
                    messages_of(finished).strip() or f"SCons ended with status {finished.status}."
                )
            code = (folder / GENERATED).read_bytes()
    except CudaError as error:
        raise RuntimeError(str(error)) from None
    sys.stderr.write(messages_of(finished))
    key = code + ascii(templates).encode()
    if key not in _loaded:
        names: dict[str, Any] = {"__name__": "scons_nvcc"}
        exec(compile(code, folder / GENERATED, "exec"), names)
        _loaded.setdefault(key, _as_one(names, templates))
    return _loaded[key]


def _templates(given: object) -> list[str]:
    names = [given] if isinstance(given, str) else list(given) if isinstance(given, Iterable) else [given]
    for name in names:
        if not isinstance(name, str) or not re.fullmatch(r"\s*[\w: ]+<[^;#\n]*>\s*", name):
            raise ValueError(
                f"instantiate= takes templates with their arguments, as in 'fill<int, 7>', not {name!r}."
            )
    return list(dict.fromkeys(map(str, names)))


def _request(
    paths: tuple[str, ...], text: object, templates: list[str], variables: Mapping[str, object]
) -> Request:
    if not isinstance(text, (str, type(None))):
        raise TypeError(f"text= takes CUDA code as a str, not {type(text).__name__}.")
    files = {} if text is None else {_TEXT: text}
    sources = (*paths, *files)
    if not sources:
        raise TypeError("load needs the path of a source, or text=.")
    title = f"load: {', '.join(sources)}"
    if templates:
        files[_INSTANCES], sources = _instances(sources, templates), (_INSTANCES,)
    return Request(
        "load", sources, {name: literal(name, variables[name]) for name in sorted(variables)}, files, title
    )


def _instances(sources: Sequence[str], templates: Sequence[str]) -> str:
    if odd := [path for path in sources if re.search('["\n]', path)]:
        raise CudaError(f"{odd[0]!r} cannot be included, because of a quote or a line break. Rename it.")
    lines = [f'#include "{path.replace(os.sep, "/")}"' for path in sources]
    lines.append(f"template <int, class Kernel, Kernel> __global__ void {_MARKER}() {{}}")
    for number, name in enumerate(templates):
        lines.append(f"template __global__ void {_MARKER}<{number}, decltype(&{name}), &{name} >();")
    return "\n".join(lines) + "\n"


def _as_one(names: dict[str, Any], templates: Sequence[str]) -> Any:
    """The kernels of all modules. A template is also found by the very text that asked for it."""
    modules = [each for each in vars(names["kernels"]).values() if isinstance(each, names["Kernels"])]
    every = [pair for module in modules for pair in module]
    markers = [kernel._name for _, kernel in every if kernel._name.startswith(f"{_MARKER}<")]
    own = [(name, kernel) for name, kernel in every if kernel._name not in markers]
    asked = [
        (template, kernel)
        for number, template in enumerate(templates)
        for marker in markers
        for _, kernel in own
        if marker.startswith(f"{_MARKER}<{number},") and f" {kernel._name}(" in marker
    ]
    return names["Kernels"](names["_images_0"], [*own, *asked])
