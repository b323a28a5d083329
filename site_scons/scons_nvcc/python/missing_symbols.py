"""The functions that a linked module calls and nothing defines. A linker lets those pass in a module."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
from collections.abc import Mapping, Sequence

from ..base.process import ask
from ..cuda.formats import elf

# Python's own, and those of a sanitizer's runtime, which is loaded before the module.
_DEFINED_LATER = re.compile(r"_?Py|__\w*san|__sanitizer")


def missing_symbols(module: str, folders: Sequence[str], environ: Mapping[str, str]) -> list[str]:
    """`folders` hold the libraries that it was linked with."""
    with open(module, "rb") as file:
        unresolved = [name for name in elf.unresolved_symbols(file.read()) if not _DEFINED_LATER.match(name)]
    # Python itself has loaded libm and its kin.
    unresolved = [name for name in unresolved if not hasattr(ctypes.pythonapi, name)]
    if not unresolved:
        return []
    # A library that one of its libraries loads may have them, as torch's loads cuBLAS.
    path = os.pathsep.join([*folders, *filter(None, [environ.get("LD_LIBRARY_PATH")])])
    settings = {**environ, "LD_LIBRARY_PATH": path, "LC_ALL": "C"}
    ldd = shutil.which("ldd")
    if ldd and not (answer := ask([ldd, "-r", module], settings, 120)).status:
        undefined = re.findall(r"undefined symbol: ([^\s,]+)", answer.text)
        unresolved = [name for name in unresolved if name in undefined]
        if "not found" not in answer.text:
            return sorted(unresolved)
    # Some libraries could not be read, as in a cross build. Those of NVIDIA have no C++ names.
    return sorted(name for name in unresolved if name.startswith("_Z"))
