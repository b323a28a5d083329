"""The list of files that a compile read, which nvcc takes from the line markers of its preprocessed text."""

from __future__ import annotations

import re
from collections.abc import Iterable

_MARKER = re.compile(rb'\n# \d+ "(.*)"[ 1-4]*(?![^\n])')
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")
_NO_FILES = (b"<built-in>", b"<command-line>", b"<command line>")


def files_named(preprocessed: bytes) -> list[bytes]:
    """In order of appearance, as the markers spell them."""
    return list(dict.fromkeys(_MARKER.findall(b"\n" + preprocessed)))


def depfile_text(target: bytes, named: Iterable[Iterable[bytes]]) -> bytes:
    """What `nvcc -MD` writes: each file that a marker names, with only its spaces escaped."""
    names = dict.fromkeys(name for names in named for name in names)
    files = (name for name in names if name not in _NO_FILES and name[-2:] != b"//")
    listed = (_ESCAPE.sub(_unescaped, name).replace(b" ", b"\\ ") for name in files)
    return target + b" : " + b" \\\n    ".join(listed) + b"\n"


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)]) if len(escape[1]) == 3 else escape[1]
