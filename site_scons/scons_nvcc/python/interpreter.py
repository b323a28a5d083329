"""The Python that an extension module is built for."""

from __future__ import annotations

import importlib.util
import json
import os
import re
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass

from ..base.errors import CudaError
from ..base.process import ask

# The same as in `this_python`. find_spec does not import the package.
_DESCRIBE = """\
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util, json, sysconfig
torch = importlib.util.find_spec("torch")
print("\\nscons-nvcc", json.dumps([
    sys.version_info[:2],
    sysconfig.get_config_var("EXT_SUFFIX"),
    [sysconfig.get_path(name) for name in ("include", "platinclude")],
    sys.path,
    torch and torch.origin,
]))
"""


@dataclass(frozen=True)
class Python:
    executable: str
    version: tuple[int, ...]
    suffix: str
    """Such as `.cpython-312-x86_64-linux-gnu.so`."""
    include_dirs: tuple[str, ...]
    path: tuple[str, ...]
    torch: str | None
    """The path of torch's `__init__.py`."""

    def header_folders(self) -> list[str]:
        if not os.path.isfile(os.path.join(self.include_dirs[0], "Python.h")):
            version = ".".join(map(str, self.version))
            raise CudaError(
                f"{self.executable} has no Python.h in {self.include_dirs[0]}. Install its headers (the "
                f"package python{version}-dev or python{version}-devel), or name another Python with python=."
            )
        return [folder for folder in dict.fromkeys(self.include_dirs) if os.path.isdir(folder)]

    @property
    def has_abi3(self) -> bool:
        """A free-threaded Python has none. Its suffix is such as `.cpython-314t-x86_64-linux-gnu.so`."""
        return not re.search(r"3\d+t", self.suffix)

    @property
    def abi3_suffix(self) -> str:
        return ".pyd" if self.suffix.endswith(".pyd") else f".abi3{os.path.splitext(self.suffix)[1]}"

    @property
    def library_dirs(self) -> list[str]:
        """On Windows, Python.h has the linker look for Python's import library."""
        return [os.path.join(os.path.dirname(self.include_dirs[0]), "libs")] * self.suffix.endswith(".pyd")

    def limited_api(self, abi3: object) -> str:
        """The value of Py_LIMITED_API."""
        found = re.fullmatch(r"3\.([0-9]{1,2})", abi3) if isinstance(abi3, str) else None
        if not found or int(found[1]) < 2:
            raise CudaError(f"CudaExtension: abi3={abi3!r} must be a Python version as text, such as '3.10'.")
        if (3, int(found[1])) > self.version:
            raise CudaError(
                f"abi3='{abi3}' is newer than {self.executable}, which is 3.{self.version[1]}. "
                "Lower it, or name a newer Python with python=."
            )
        return f"0x03{int(found[1]):02X}0000"


def this_python() -> Python:
    torch = importlib.util.find_spec("torch")
    return Python(
        sys.executable,
        sys.version_info[:2],
        sysconfig.get_config_var("EXT_SUFFIX"),
        tuple(sysconfig.get_path(name) for name in ("include", "platinclude")),
        tuple(filter(None, sys.path)),
        torch.origin if torch else None,
    )


def other_python(executable: str, environ: Mapping[str, str]) -> Python:
    answer = ask([executable, "-c", _DESCRIBE], environ, 60)
    found = re.search(r"^scons-nvcc (\[\[3, .*\])\s*$", answer.text, re.MULTILINE)
    if answer.status or not found:
        raise CudaError(
            f"CudaExtension: python={executable!r} is not a working Python 3. Name an interpreter, such as "
            f"'.venv/bin/python'.\n{answer.text[-1000:]}".strip()
        )
    version, suffix, include_dirs, path, torch = json.loads(found[1])
    return Python(executable, tuple(version), suffix, tuple(include_dirs), tuple(path), torch)
