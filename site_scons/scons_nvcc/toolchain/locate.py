"""Finding nvcc: an ordered list of places, each with the reason to look there."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from ..base import system
from ..base.errors import CudaError, MissingToolkit
from ..base.process import ask
from .host.compiler import PROBE_SECONDS
from .wrappers import behind_exec

NVCC = f"nvcc{system.PROGRAM_SUFFIX}"
LOCATION_VARIABLES = ("NVCC", "CUDA_HOME", "CUDA_PATH", "CUDACXX", "CONDA_PREFIX")
_NEVER_AN_ERROR = ("CUDACXX", "CONDA_PREFIX")
STANDARD_FOLDERS = (
    "/usr/local/cuda",
    "/usr/local/cuda-*",
    "/opt/cuda",
    "/opt/cuda-*",
    "/usr/lib/nvidia-cuda-toolkit",
    "/opt/nvidia/hpc_sdk/Linux_*/*/cuda/*",
    "C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA/v*",
)
HOW_TO_GET_ONE = (
    "Install NVIDIA's CUDA toolkit, or `pip install 'cuda-toolkit[nvcc,nvvm,crt,cudart,cccl]'` beside SCons; "
    "or set CUDA_HOME to one that is installed."
)


@dataclass(frozen=True)
class Search:
    """What decides where nvcc is looked for. `nvcc` and `cuda_home` are construction variables."""

    nvcc: str = ""
    cuda_home: str = ""
    path: str = ""
    variables: tuple[tuple[str, str], ...] = ()

    @staticmethod
    def of(
        environ: Mapping[str, str], nvcc: str = "", cuda_home: str = "", path: str | None = None
    ) -> Search:
        variables = tuple(
            (name, environ[name]) for name in LOCATION_VARIABLES if environ.get(name, "").strip()
        )
        return Search(nvcc, cuda_home, program_path(environ) if path is None else path, variables)


@dataclass(frozen=True)
class Found:
    nvcc: str
    found_by: str
    launcher: str = ""
    """ccache or sccache, where NVCC is a link to it."""
    notices: tuple[str, ...] = ()


def program_path(environ: Mapping[str, str], project_path: str | None = None) -> str:
    """What a project added to its PATH, then the process's PATH, then SCons's default."""
    if project_path is None:
        project_path = os.pathsep.join(system.SCONS_DEFAULT_PATH)
    own, folders = environ.get("PATH", ""), project_path.split(os.pathsep)
    if not (own and own in project_path):  # a PATH that was copied from the process keeps its order
        folders = [folder for folder in folders if folder not in system.SCONS_DEFAULT_PATH]
    return os.pathsep.join(filter(None, [*folders, own, project_path]))


def locate(search: Search) -> Found:
    named = _explicit(search)
    if found := next(named, None):
        launcher = _launcher_behind(found.nvcc)
        # Called as nvcc, it would run the next nvcc on PATH, whatever CUDA_HOME says.
        behind = next((each for each in named if not _launcher_behind(each.nvcc)), None) if launcher else None
        return replace(behind, launcher=launcher) if behind else found
    found, notices = _by_cudacxx(search)
    found = found or next(discovered(search), None)
    if found is None:
        tried = "".join(
            f"\n  {how}: {', '.join(places) or 'nothing there'}" for how, places in _places(search)
        )
        raise MissingToolkit(
            "".join(f"{text} " for text in notices)
            + f"No CUDA toolkit was found. NVCC, CUDA_HOME and CUDA_PATH are not set, "
            f"and there is no nvcc in{tried}\n{HOW_TO_GET_ONE}"
        )
    return replace(found, notices=notices)


def version_of(nvcc: str, environ: Mapping[str, str]) -> tuple[int, ...] | None:
    """None for a program that is not NVIDIA's compiler."""
    answer = ask([nvcc, "--version"], environ, PROBE_SECONDS)
    found = re.search(r"release \S+ V(\d+)\.(\d+)\.(\d+)", answer.text)
    return tuple(map(int, found.groups())) if found else None


def discovered(search: Search) -> Iterator[Found]:
    """Every nvcc that is found without being named, best first."""
    for how, places in _places(search):
        for folder in places:
            if _is_program(nvcc := os.path.join(folder, NVCC)):
                yield Found(_resolved(nvcc), how)


def wheel_folders() -> list[str]:
    """The folders of programs in NVIDIA's wheels, in the order of `sys.path`."""
    return [each for pattern in _wheel_patterns() for each in _newest_first([pattern])]


def wheel_root() -> str:
    """The first on `sys.path`, where pip puts a build's requirements, even if a later one is newer."""
    for folder in wheel_folders():
        if _is_program(os.path.join(folder, NVCC)):
            return os.path.abspath(os.path.dirname(folder))
    raise MissingToolkit(
        f"wheel_toolkit() found no nvidia/cu*/bin/{NVCC} on the sys.path of {sys.executable}. Add "
        "'cuda-toolkit[nvcc,nvvm,crt,cudart,cccl]==13.*' to the requires of [build-system] in "
        "pyproject.toml, or install it with pip."
    )


def has_nvcc(environ: Mapping[str, str]) -> bool:
    """True also if a variable names a missing one, so that the build reports that."""
    search = Search.of(environ)
    is_named = any(name not in _NEVER_AN_ERROR for name, _ in search.variables)
    return is_named or bool(_by_cudacxx(search)[0]) or any(discovered(search))


def _explicit(search: Search) -> Iterator[Found]:
    settings = [("NVCC", search.nvcc, "NVCC"), ("CUDA_HOME", search.cuda_home, "CUDA_HOME")]
    settings += [(name, value, f"the environment variable {name}") for name, value in search.variables]
    for name, value, how in settings:
        if not value or name in _NEVER_AN_ERROR:
            continue
        path = os.path.expanduser(value.strip())
        if name == "NVCC":
            nvcc = shutil.which(path, path=search.path) or ""
            fix = "there is no such program. Name nvcc itself"
        else:
            nvcc = os.path.join(path, "bin", NVCC)
            fix = f"it has no bin/{NVCC}. Name the toolkit's root folder"
        if not _is_program(nvcc):
            raise MissingToolkit(f"{how[0].upper()}{how[1:]} is '{value}', but {fix}, or unset it.", True)
        yield Found(_resolved(nvcc), how)


def _by_cudacxx(search: Search) -> tuple[Found | None, tuple[str, ...]]:
    """With notices. The variable is meant for CMake, which also takes clang, and flags after the compiler."""
    value = dict(search.variables).get("CUDACXX", "").strip()
    if not value:
        return None, ()
    name, *flags = [value] if os.path.exists(value) else value.split()
    path, version = shutil.which(os.path.expanduser(name), path=search.path), None
    with contextlib.suppress(CudaError):
        version = path and version_of(_resolved(path), {**os.environ, "PATH": search.path})
    if not path or not version:
        return None, (f"CUDACXX is '{value}', which is not nvcc, so it is passed over.",)
    notices = []
    if flags:
        notices.append(f"The flags in CUDACXX ({' '.join(flags)}) are not used. Put them in NVCCFLAGS.")
    on_path = shutil.which(NVCC, path=search.path)
    if on_path and len({os.path.realpath(behind_exec(each)) for each in (path, on_path)}) > 1:
        notices.append(f"Using {path}, from CUDACXX, and not {on_path}, which is on PATH.")
    return Found(_resolved(path), "the environment variable CUDACXX"), tuple(notices)


def _places(search: Search) -> Iterator[tuple[str, list[str]]]:
    yield "PATH", [folder for folder in dict.fromkeys(search.path.split(os.pathsep)) if folder]
    yield "NVIDIA's pip wheels", _newest_first(_wheel_patterns())
    conda = dict(search.variables).get("CONDA_PREFIX")
    prefixes = dict.fromkeys(
        filter(None, [conda, sys.prefix if os.path.isdir(f"{sys.prefix}/conda-meta") else None])
    )
    yield "conda", [os.path.join(prefix, system.CONDA_PROGRAMS) for prefix in prefixes]
    yield "the standard folders", _newest_first([f"{folder}/bin" for folder in STANDARD_FOLDERS])


def _wheel_patterns() -> list[str]:
    return [os.path.join(glob.escape(folder), "nvidia", "cu[0-9]*", "bin") for folder in sys.path if folder]


def _newest_first(patterns: list[str]) -> list[str]:
    def version(folder: str) -> list[int]:
        return [
            int(number) for number in re.findall(r"\d+", os.path.basename(os.path.realpath(f"{folder}/..")))
        ]

    return sorted(
        (folder for pattern in patterns for folder in glob.glob(pattern)), key=version, reverse=True
    )


def _is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def _resolved(nvcc: str) -> str:
    # Through a link nvcc cannot find its own parts. ccache, though, goes by the name it is called by.
    return os.path.abspath(nvcc) if _launcher_behind(nvcc) else os.path.realpath(nvcc)


def _launcher_behind(nvcc: str) -> str:
    real = os.path.realpath(nvcc)
    return real if os.path.basename(real).startswith(("ccache", "sccache")) else ""
