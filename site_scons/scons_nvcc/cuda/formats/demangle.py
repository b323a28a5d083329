"""Demangling C++ names with the C++ runtime that is installed."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Sequence

# By file name: ctypes.util.find_library would start processes.
_RUNTIMES = ("libstdc++.so.6", "libc++abi.so.1", "libc++abi.dylib")


def demangle(names: Sequence[str]) -> dict[str, str]:
    """Each name's readable form. One that is not mangled, or cannot be read here, maps to itself."""
    readable = {name: name for name in names}
    bare = {name: undecorated(name) for name in readable}
    # Without the prefix, a kernel called `f` would be read as the type `float`.
    mangled = [name for name in bare if re.fullmatch(r"_Z[\w$.]+", bare[name], re.ASCII)]
    runtime = _runtime() if mangled else None
    if runtime is None:
        return readable
    cxa_demangle, free = runtime["__cxa_demangle"], runtime["free"]
    cxa_demangle.argtypes, cxa_demangle.restype = [ctypes.c_char_p] + [ctypes.c_void_p] * 3, ctypes.c_void_p
    free.argtypes, free.restype = [ctypes.c_void_p], None
    for name in mangled:
        text = cxa_demangle(bare[name].encode(), None, None, None)
        if text:
            readable[name] = ctypes.string_at(text).decode(errors="replace")
            free(text)
    return readable


def undecorated(name: str) -> str:
    """With -rdc, a static function begins with the length of an id, and the id. A clone ends in `$1`."""
    static = re.match(r"__nv_static_([0-9]{1,4})_", name)
    start = static.end() + int(static[1]) + 1 if static else 0
    return re.sub(r"\$[0-9]+$", "", name[start:])


def _runtime() -> ctypes.CDLL | None:
    for name in _RUNTIMES:
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    return None
