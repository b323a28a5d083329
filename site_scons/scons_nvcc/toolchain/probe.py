"""Asking an nvcc about its toolkit. The answer is plain data, which the user cache can store."""

from __future__ import annotations

import contextlib
import glob
import mmap
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple
from typing import Any

from ..base import system
from ..base.errors import CudaError, MissingToolkit
from ..base.fingerprint import files_status
from ..base.process import ask
from ..base.system import split_command
from .host import find_host, host_compiler, probe_host, selecting_flags
from .host.compiler import PROBE_SECONDS
from .locate import NVCC, version_of
from .wrappers import behind_exec, programs_behind

_PARTS = ("nvcc", "cicc", "cudafe++", "ptxas", "fatbinary", "nvlink")


def still_holds(facts: Mapping[str, Any], nvcc: str, environ: Mapping[str, str]) -> bool:
    """Starts a process only for a wrapper, which may have turned to another compiler without changing."""
    if facts["stamp"] != files_status(facts["watched"]):
        return False
    host = host_compiler(*facts["host"])
    if host.behind_wrapper and probe_host(host.path, environ, host.flags) != host:
        return False
    return not facts["is_wrapper"] or _here(_dry_run([nvcc, *facts["ccbin"]], environ), nvcc) == facts["here"]


def probe(
    nvcc: str,
    host_path: str,
    host_is_default: bool,
    environ: Mapping[str, str],
    probe_flags: Sequence[str] = (),
) -> dict[str, Any]:
    version = version_of(nvcc, environ)
    if not version:
        raise MissingToolkit(
            f"{nvcc} is not NVIDIA's compiler: --version names no release. Check NVCC and CUDA_HOME.", True
        )
    ccbin = selecting_flags(host_path, environ)
    plan = _dry_run([nvcc, *ccbin], environ)
    if "redefinition for option 'compiler-bindir'" in plan:  # a wrapper or a variable has chosen already
        ccbin = []
        plan = _dry_run([nvcc], environ)
    elif host_is_default and (shim := _own_host_compiler(_here(plan, nvcc))):
        host_path, ccbin = shim, [f"-ccbin={shim}"]
        plan = _dry_run([nvcc, *ccbin], environ)
    settings = _settings(plan)
    chosen = os.path.join(settings.get("_HERE_", ""), "..", settings.get("_TARGET_DIR_", ""))
    others = sorted(glob.glob(f"{glob.escape(settings.get('_HERE_', ''))}/../targets/*/include"))
    host_flags = ccbin
    if others and not os.path.isdir(chosen):
        # A cross compiler without its targets/ folder. Headers are the same for every host.
        host_flags = [*ccbin, f"--target-directory={others[0].split(os.sep)[-2]}"]
        plan = _dry_run([nvcc, *host_flags], environ)
        settings = _settings(plan)
    path = settings.get("PATH", environ.get("PATH", ""))
    step = re.search(r"^#\$ (?!\w+=)(.* -E .*)$", plan, re.MULTILINE)
    host = probe_host(
        find_host(split_command(step[1])[0], "nvcc", path) if step and not ccbin else host_path,
        environ,
        probe_flags,
    )
    here = _here(plan, nvcc)
    is_wrapper = os.path.realpath(behind_exec(nvcc)) != os.path.realpath(os.path.join(here, NVCC))
    search = os.pathsep.join([here, settings.get("CICC_PATH", here), path])
    programs = {name: found for name in _PARTS if (found := shutil.which(name, path=search))}
    libdevice = sorted(glob.glob(os.path.join(glob.escape(settings.get("NVVMIR_LIBRARY_DIR", here)), "*.bc")))
    nvvm = sorted(
        glob.glob(os.path.join(glob.escape(settings.get("CICC_PATH", here)), "../lib*/libnvvm.so*"))
    )
    signed = [nvcc, *programs.values(), f"{here}/nvcc.profile", *libdevice, *host.programs]
    signed += programs_behind(nvcc, path) if is_wrapper else []
    watched = [*signed, *nvvm, behind_exec(nvcc), host_path, here, f"{here}/../targets"]
    usage = ask([nvcc, "--help"], environ, PROBE_SECONDS).text
    root = os.path.realpath(os.path.join(here, ".."))
    includes = split_command(f"{settings.get('INCLUDES', '')} {settings.get('SYSTEM_INCLUDES', '')}")
    given = split_command(f"{environ.get('INCLUDES', '')} {environ.get('SYSTEM_INCLUDES', '')}")
    libraries = _folders(split_command(settings.get("LIBRARIES", "").replace("/LIBPATH:", "-L")), "-L")
    # The HPC SDK keeps cuBLAS and its kin beside the toolkit; the wheels name a lib64 that is called lib.
    math_libs = os.path.join(root, "../../math_libs", os.path.basename(root))
    libraries = [folder if os.path.isdir(folder) else folder.replace("lib64", "lib") for folder in libraries]
    return {
        "stamp": files_status(watched),
        "watched": watched,
        "signed": signed,
        "root": root,
        "here": here,
        "is_wrapper": is_wrapper,
        "version": version,
        "include_dirs": _existing(_folders([word for word in includes if word not in given], "-I")),
        "more_include_dirs": _existing([f"{math_libs}/include"]),
        "library_dirs": _existing(libraries, f"{math_libs}/lib64"),
        "archs": sorted(set(re.findall(r"'(sm_\d+[af]?)'", usage))),
        "standards": _standards(usage, [nvcc, *host_flags], environ),
        "can_seed": "--frandom-seed" in usage,
        "programs": programs,
        "part_versions": _part_versions(programs),
        "host": astuple(host),
        "ccbin": host_flags,
    }


def _here(plan: str, nvcc: str) -> str:
    return _settings(plan).get("_HERE_", os.path.dirname(nvcc))


def _own_host_compiler(here: str) -> str | None:
    """Debian puts a g++ beside nvcc, which runs a version that the toolkit supports."""
    is_shared_folder = here in system.SCONS_DEFAULT_PATH or os.path.isdir(f"{here}/../conda-meta")
    found = (shutil.which(name, path=here) for name in ("g++", "gcc"))
    return None if is_shared_folder else next(filter(None, found), None)


def _standards(usage: str, command: list[str], environ: Mapping[str, str]) -> list[str]:
    """Those of nvcc that the host compiler has too. For another, nvcc warns and uses its default."""
    years = sorted(set(re.findall(r"'c\+\+(\d\d)'", usage)))
    while years[1:] and "not supported with" in _dry_run([*command, f"-std=c++{years[-1]}"], environ):
        years.pop()
    return years


def _settings(plan: str) -> dict[str, str]:
    return dict(re.findall(r"^#\$ (\w+)=(.*)$", plan, re.MULTILINE))


def _dry_run(command: list[str], environ: Mapping[str, str]) -> str:
    with tempfile.TemporaryDirectory(prefix="scons-nvcc-") as folder:
        argv = [*command, "--dryrun", "-E", "-x", "cu", os.devnull]
        answer = ask(argv, system.with_temporary_folder(environ, folder), PROBE_SECONDS)
    if answer.status:
        messages = "\n".join(line for line in answer.text.splitlines() if not line.startswith("#$"))
        raise CudaError(
            f"`{system.join_command(argv)}` fails. Check the toolkit and its host compiler (NVCC_CCBIN)."
            f"\n{messages}"
        )
    return answer.text


def _part_versions(programs: Mapping[str, str]) -> dict[str, str]:
    """cicc has no --version, but like ptxas it holds the text."""
    versions = {}
    for name in programs.keys() & {"cicc", "ptxas"}:
        with (
            contextlib.suppress(OSError, ValueError),
            open(programs[name], "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image,
        ):
            if match := re.search(rb"Cuda compilation tools, release (\d+\.\d+)", image):
                versions[name] = match[1].decode()
    return dict(sorted(versions.items()))


def _folders(words: Iterable[str], prefix: str) -> list[str]:
    return [
        word.removeprefix(prefix) for word in words if word.startswith(prefix) or not word.startswith("-")
    ]


def _existing(folders: list[str], *more: str) -> list[str]:
    return list(
        dict.fromkeys(os.path.realpath(folder) for folder in (*folders, *more) if os.path.isdir(folder))
    )
