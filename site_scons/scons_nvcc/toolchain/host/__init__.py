"""The host compiler. Each kind is one subclass of `HostCompiler`."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import astuple

from ...base.errors import CudaError
from ...base.system import HOST_COMPILERS, INSTALL_A_COMPILER
from .compiler import HostCompiler
from .gcc import Clang, Gcc
from .msvc import Msvc

__all__ = [
    "HostCompiler",
    "find_host",
    "host_compiler",
    "host_in",
    "host_words",
    "is_default_host",
    "is_nvcc",
    "probe_host",
    "selecting_flags",
    "without_launcher",
]

_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc", "icerun", "buildcache", "gomacc", "rewrapper")


def without_launcher(command: Sequence[str]) -> list[str]:
    """`ccache g++ -m64` gives `g++ -m64`."""
    rest = list(command)
    while len(rest) > 1 and os.path.basename(rest[0]).removesuffix(".exe") in _LAUNCHERS:
        del rest[0]
    return rest


def is_default_host(name: str, origin: str) -> bool:
    """Whether nobody has chosen it."""
    return origin == "CXX" and name in ("", "g++", "c++")


def is_nvcc(name: str) -> bool:
    return os.path.basename(name).removesuffix(".exe") == "nvcc"


def host_in(environ: Mapping[str, object]) -> tuple[list[str], str] | None:
    """The host compiler's command that these variables name, and the variable."""
    for name in ("NVCC_CCBIN", "CUDAHOSTCXX"):
        if value := str(environ.get(name, "")).strip():
            return host_words(value), f"the environment variable {name}"
    return None


def host_words(value: str) -> list[str]:
    return [value] if os.path.exists(value) else without_launcher(value.split())


def find_host(name: str, origin: str, path: str) -> str:
    """The compiler's absolute path. Like nvcc's -ccbin, `name` may be its folder; empty means the default."""
    if os.path.isdir(name):
        names = [os.path.join(name, default) for default in HOST_COMPILERS]
    else:
        names = [name] if name else list(HOST_COMPILERS)
    for candidate in names:
        if found := shutil.which(candidate, path=path):
            return os.path.abspath(found)
    what = f"'{name}' (from {origin}) was not found" if name else "is missing"
    fix = "Install clang" if "clang" in os.path.basename(name) else INSTALL_A_COMPILER
    raise CudaError(f"nvcc's host compiler {what}. {fix}, or set NVCC_CCBIN to a C++ compiler.")


def probe_host(path: str, environ: Mapping[str, str], flags: Sequence[str] = ()) -> HostCompiler:
    return host_compiler(*astuple(_kind(path, "").probe(path, environ, flags)))


def selecting_flags(path: str, environ: Mapping[str, str]) -> list[str]:
    """The flags that make nvcc use this compiler."""
    return _kind(path, "").selecting(path, environ)


def host_compiler(
    path: str,
    version: str,
    target: str,
    programs: Sequence[str],
    include_dirs: Sequence[str],
    wrapper: str,
    flags: Sequence[str] = (),
) -> HostCompiler:
    """From the fields of a probed one, as the user cache stores them."""
    fields = tuple(programs), tuple(include_dirs), wrapper, tuple(flags)
    return _kind(path, version)(path, version, target, *fields)


def _kind(path: str, version: str) -> type[HostCompiler]:
    if path.replace("\\", "/").rpartition("/")[2].lower() in ("cl", "cl.exe"):
        return Msvc
    return Clang if "clang" in version else Gcc
