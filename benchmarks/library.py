"""A library of ggml's CUDA files after edits to shared headers, against CMake with Ninja, and sccache."""

from __future__ import annotations

import argparse
import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from scons_nvcc.engine.phases.store import FOLDER
from scons_nvcc.toolchain.locate import version_of

from . import packages
from .edits.cases import Edit
from .measuring import SCONS, clean_environ, find_nvcc, phases_run, setting, succeed, verdict

_INIT = "    GGML_API struct ggml_context * ggml_init"
_WARP = "#define WARP_SIZE 32"
_BUILDS = (
    Edit("A first build", 1.0),
    Edit("A new declaration in `ggml.h`", 0.35, _INIT, f"    GGML_API int ggml_new(void);\n{_INIT}"),
    Edit("Then a comment in `common.cuh`", 0.35, _WARP, f"// The threads of a warp.\n{_WARP}"),
)
_EDITED = ("include/ggml.h", "include/ggml.h", "src/ggml-cuda/common.cuh")
_STORE_TARGET_MB_A_FILE = 150 / 31
_SCONSTRUCT = """\
import scons_nvcc
DefaultEnvironment(tools=[])
env = Environment(tools=['g++', 'ar', scons_nvcc.generate], CUDA_ARCHS='sm_90a', **{variables!r})
env.VariantDir('scons', '.', duplicate=False)
env.StaticLibrary('scons/ggml', ['scons/' + source for source in {sources!r}])
"""
_CMAKELISTS = """\
cmake_minimum_required(VERSION 3.25)
project(ggml CUDA)
add_library(ggml STATIC {sources})
target_include_directories(ggml PRIVATE {folders})
target_compile_options(ggml PRIVATE {flags} -Xcompiler=-fPIC)
"""
_HEADING = """\
| Build | CMake and Ninja | With sccache | scons-nvcc | Share of Ninja | Of sccache | Limit | Over the limit |
|---|---:|---:|---:|---|---:|---:|---:|"""


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench library", description=__doc__)
    parser.add_argument("--files", type=int, default=24, help="how many of the 184, evenly spaced")
    parser.add_argument("--jobs", "-j", type=int, default=len(os.sched_getaffinity(0)))
    options, nvcc = parser.parse_args(argv), find_nvcc()
    programs = {name: packages.program(name) for name in ("cmake", "ninja", "sccache")}
    print(setting({"nvcc": nvcc, "g++": "g++", **programs}), flush=True)
    with tempfile.TemporaryDirectory(prefix="library-") as scratch:
        home, folder = Path(scratch), Path(scratch, "ggml")
        environ = {**clean_environ(home), "SCCACHE_SERVER_UDS": f"{home}/socket", "SCCACHE_IDLE_TIMEOUT": "0"}
        sources = _write_project(folder, nvcc, options.files)
        instances = sum("template-instances" in source for source in sources)
        print(f"{len(sources)} files, {instances} of them template instances, at -j{options.jobs}.")
        print(f"\n{_HEADING}", flush=True)
        with _sccache_server(programs["sccache"], environ):
            commands = [*_configured(folder, nvcc, programs, environ), SCONS]
            succeed([*SCONS, "-n"], environ, folder)  # asks the toolkit what it is, as CMake just has
            for edit, name in zip(_BUILDS, _EDITED):
                edit.make(folder / name)
                seconds = [
                    succeed([*each, f"-j{options.jobs}"], environ, folder).seconds for each in commands
                ]
                print(_row(edit, *seconds, _limit(folder, sources, options.jobs)), flush=True)
        store = sum(path.stat().st_size for path in home.glob(f".cache/scons-nvcc/{FOLDER}/*/*")) / 1e6
    print(f"\nThe store then holds {store:.0f} MB (target {_STORE_TARGET_MB_A_FILE * len(sources):.0f}).")
    return 0


def _write_project(folder: Path, nvcc: str, count: int) -> list[str]:
    """Returns the sources."""
    folders = packages.copy_ggml(folder, (version_of(nvcc, os.environ) or [13])[0])
    every = sorted(str(path.relative_to(folder)) for path in (folder / "src/ggml-cuda").rglob("*.cu"))
    sources = [every[index * len(every) // count] for index in range(count)]
    variables = {"NVCC": nvcc, "CPPPATH": folders, "NVCCFLAGS": list(packages.GGML_FLAGS)}
    (folder / "SConstruct").write_text(_SCONSTRUCT.format(variables=variables, sources=sources))
    lists = {"sources": sources, "folders": folders, "flags": packages.GGML_FLAGS}
    text = _CMAKELISTS.format(**{name: " ".join(words) for name, words in lists.items()})
    (folder / "CMakeLists.txt").write_text(text)
    return sources


def _configured(
    folder: Path, nvcc: str, programs: Mapping[str, str], environ: Mapping[str, str]
) -> list[list[str]]:
    """The commands that build without sccache and with it."""
    cmake = [programs["cmake"], "-GNinja", f"-DCMAKE_MAKE_PROGRAM={programs['ninja']}"]
    cmake += [f"-DCMAKE_CUDA_COMPILER={nvcc}", "-DCMAKE_CUDA_ARCHITECTURES=90a-real"]
    succeed([*cmake, "-Bplain"], environ, folder)
    succeed([*cmake, "-Bcached", f"-DCMAKE_CUDA_COMPILER_LAUNCHER={programs['sccache']}"], environ, folder)
    return [[programs["ninja"], "-C", name] for name in ("plain", "cached")]


@contextlib.contextmanager
def _sccache_server(sccache: str, environ: Mapping[str, str]) -> Iterator[None]:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run([sccache, "--start-server"], env=environ, check=True, **quiet)
    try:
        yield
    finally:
        subprocess.run([sccache, "--stop-server"], env=environ, **quiet)


def _limit(folder: Path, sources: Sequence[str], jobs: int) -> float:
    """The phases whose input changed, spread evenly over the jobs."""
    phases = (phase for source in sources for phase in phases_run(folder / "scons" / f"{source}.o"))
    return sum(phase.seconds for phase in phases) / jobs


def _row(edit: Edit, ninja: float, sccache: float, ours: float, limit: float) -> str:
    times = " | ".join(f"{seconds:.0f} s" for seconds in (ninja, sccache, ours))
    shares = f"{verdict(ours / ninja, edit.target)} | {ours / sccache:.2f} | {limit / ninja:.2f}"
    return f"| {edit.title} | {times} | {shares} | {ours - limit:.0f} s |"
