"""What such a build is asked for, as plain data that a build script can hold."""

from __future__ import annotations

import numbers
import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..base.errors import CudaError

_NAME_NO_FILE = (
    "CPPDEFINES",
    "CUDA_ARCHS",
    "CUDA_DEBUG",
    "CUDA_LINEINFO",
    "CUDA_RDC",
    "CUDA_LTO",
    "CUDA_REUSE",
)


class Request(NamedTuple):
    kind: str
    """`load` or `run`."""
    sources: tuple[str, ...]
    """Absolute paths, and the names of `files`."""
    variables: Mapping[str, object]
    files: Mapping[str, str]
    """The sources that are written into the build's folder."""
    title: str

    @property
    def may_name_files(self) -> bool:
        """The build then runs in the caller's folder, where a relative path in any variable starts."""
        return not set(self.variables) <= set(_NAME_NO_FILE)


def source_paths(sources: Iterable[object]) -> tuple[str, ...]:
    paths: list[str] = []
    for source in sources:
        if isinstance(source, (list, tuple)):
            paths += source_paths(source)
        elif not isinstance(source, (str, os.PathLike)):
            raise TypeError(f"{source!r} is not the path of a source.")
        elif os.path.isfile(path := os.path.expanduser(source)):
            paths.append(os.path.abspath(path))
        elif "__global__" in path or "\n" in path:
            raise CudaError("A source is the path of a file. Give CUDA code itself as text=.")
        else:
            raise FileNotFoundError(f"{path} {'is a folder' if os.path.isdir(path) else 'does not exist'}.")
    return tuple(dict.fromkeys(paths))


def literal(name: str, value: object) -> object:
    """Only values whose `repr` is a literal, so that they stay data in the build script."""
    if value is None:
        return None
    if isinstance(value, (str, os.PathLike)):
        return os.fsdecode(value).replace("$", "$$") if isinstance(value, os.PathLike) else "".join(value)
    if isinstance(value, numbers.Integral):  # True too, which `#if` would read as 0
        return int(value)
    if isinstance(value, numbers.Real):
        return repr(float(value))
    if isinstance(value, Mapping):
        return {literal(name, key): literal(name, item) for key, item in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        items = [
            literal(name, item)
            for item in (value if isinstance(value, (list, tuple)) else sorted(value, key=str))
        ]
        return tuple(items) if isinstance(value, tuple) else items
    raise TypeError(
        f"{name} holds {value!r}. It takes text, numbers, paths, and lists or dictionaries of them."
    )
