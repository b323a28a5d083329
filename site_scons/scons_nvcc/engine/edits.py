"""Files that changed while a compiler ran, so that it may have read other bytes than are there now."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..base.files import read_if_there
from ..base.system import change_time_ns

_LINE_DIRECTIVE = re.compile(rb"^[ \t]*#[ \t]*(?:line[ \t]+\w+|\d+)[ \t]+(\S.*)", re.MULTILINE)


def was_edited(path: str, since: float) -> bool:
    try:
        status = os.stat(path)
    except OSError:
        return True
    # Making a variant folder's hard link changes the ctime too, but leaves the time of modification.
    return _changed(path, since) and (status.st_nlink == 1 or status.st_mtime >= since)


def was_moved(paths: Iterable[str], since: float) -> list[str]:
    """Those below a folder that was renamed. That changes the folder's ctime alone, and nothing below it."""
    by_folder = {folder: path for path in paths for folder in Path(path).parents}
    return [
        path
        for folder, path in by_folder.items()
        if folder.exists() and _changed(str(folder), since) and folder.stat().st_mtime < since
    ]


def vanished(absent: Iterable[str], files_read: Sequence[str], since: float) -> list[str]:
    """The absent files of a dependency file that the compiler did read. It lists `#line` names too."""
    changed = [path for path in absent if _changed(str(_nearest_folder(path)), since)]
    texts = (read_if_there(path) or b"" for path in (files_read if changed else ()))
    named = [name for text in texts for name in _LINE_DIRECTIVE.findall(text)]
    if any(not name.startswith((b'"', b"/")) for name in named):  # a macro can give any name
        return []
    return [
        path for path in changed if not any(os.fsencode(os.path.basename(path)) in name for name in named)
    ]


def _changed(path: str, since: float) -> bool:
    with contextlib.suppress(OSError):
        return change_time_ns(path, os.stat(path)) / 1e9 >= since
    return True


def _nearest_folder(path: str) -> Path:
    return next(folder for folder in Path(path).parents if os.path.isdir(folder))
