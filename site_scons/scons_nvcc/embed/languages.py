"""Which files a target's suffix asks for, and the function that writes each."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator

from ..base.errors import CudaError
from . import c, manifest, python, rust, zig
from .model import Bundle

FORMAT = 4
"""Part of every signature. Raise it when a writer's output changes, so that old outputs are rebuilt."""

_WRITERS: dict[str, dict[str, Callable[[Bundle], Iterator[str]]]] = {
    ".h": {".h": c.header_alone},
    ".c": {".c": c.source, ".h": c.header},
    ".cpp": {".cpp": c.source, ".h": c.header},
    ".rs": {".rs": rust.source},
    ".zig": {".zig": zig.source},
    ".py": {".py": python.source},
    ".json": {".json": manifest.source},
}


def suffixes_written(suffix: str) -> list[str]:
    if suffix not in _WRITERS:
        raise CudaError(
            f"CudaEmbed: unknown target suffix {suffix!r}. Use one of {', '.join(_WRITERS)} "
            "to choose the language."
        )
    return list(_WRITERS[suffix])


def render(suffix: str, bundle: Bundle) -> dict[str, bytes]:
    """The content of each file, by its suffix."""
    files = {}
    for written, writer in _WRITERS[suffix].items():
        content = io.BytesIO()
        content.writelines(piece.encode(errors="surrogateescape") for piece in writer(bundle))
        files[written] = content.getvalue()
    return files
