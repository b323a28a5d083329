"""How long a build with nothing to do takes, against stock SCons on the same graph as C++.

The trees are built once by a script that only writes files: a no-op never runs the compiler, and ten
thousand real compiles would take hours. It hands the toolkit's probes to the real nvcc, and lists the
source, its headers and those of a real compile, so the no-op checks all that it does in real use.
"""

from __future__ import annotations

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from scons_nvcc.toolchain.locate import Search, locate

FAKE_COMPILER = """#!/bin/sh
case " $* " in *" -o "*) ;; *) exec {nvcc} "$@" ;; esac
while [ $# -gt 0 ]; do
    case $1 in -o) echo "$2" > "$2" ;; -MF) depfile=$2 ;; *.cu) source=$1 ;; esac
    shift
done
[ -z "$depfile" ] || {{ printf 'k.o : %s \\\\\\n' "$source"; cat {depfile}; }} > "$depfile"
"""
SCONSTRUCT = """
DefaultEnvironment(tools=[])
env = Environment(tools=['g++', 'gcc', 'gnulink', 'ar'], CPPPATH={path}, CCFLAGS='-O2', CPPDEFINES='NDEBUG')
{setup}
for folder in range({folders}):
    env.StaticLibrary(f'lib{{folder}}', [f'src/{{folder}}/k{{n}}.{suffix}' for n in range(100)])
"""
LOAD = "import scons_nvcc; scons_nvcc.generate(env)\n"


def write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def write_headers(folder: Path, prefix: str, count: int) -> None:
    """A binary tree of includes below `<prefix>0.h`."""
    for index in range(count):
        includes = "".join(f"#include <{prefix}{n}.h>\n" for n in (2 * index + 1, 2 * index + 2) if n < count)
        write(
            folder / f"{prefix}{index}.h", f"#pragma once\n{includes}" + f"int {prefix}{index}(int);\n" * 100
        )


class Trees:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.environ = {**os.environ, "SCONS_NVCC_CACHE": str(root / "cache")}
        self.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        nvcc = locate(Search.of(os.environ)).nvcc
        source = write(root / "empty.cu", "")
        subprocess.run([nvcc, "-M", "-MF", root / "depfile", source], check=True)
        depfile = root / "depfile"
        own = "".join(f"    include/h{index}.h \\\n" for index in range(50))
        depfile.write_text(own + depfile.read_text().partition("\n")[2])
        text = FAKE_COMPILER.format(nvcc=shlex.quote(nvcc), depfile=shlex.quote(str(depfile)))
        self.compiler = write(root / "compiler", text)
        self.compiler.chmod(0o755)
        self.pinned = root / "pinned"
        write_headers(self.pinned / "include", "p", 850)
        git = [
            "git",
            "-C",
            str(self.pinned),
            "-c",
            "user.name=bench",
            "-c",
            "user.email=bench@example.invalid",
        ]
        for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "headers"]):
            subprocess.run([*git, *arguments], check=True)
        self.commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()

    def make(self, kind: str, files: int, pinned: bool = False) -> Path:
        """`kind` is `cuda`, `stock`, or `loaded` for C++ with the tool loaded."""
        tree = self.root / f"{kind}-{files}-{pinned}"
        suffix, path = "cu" if kind == "cuda" else "cpp", ["include"]
        setup = LOAD * (kind != "stock")
        if kind == "cuda":
            setup += f"env.Replace(NVCC={str(self.compiler)!r}, CUDA_ARCHS='80 90a', CUDA_REUSE=False)\n"
            if pinned:
                setup += f"env['CUDA_DEPS'] = env.CudaGitDependency('p', {str(self.pinned)!r}, "
                setup += f"{self.commit!r}, include=['include'])"
        else:
            setup += f"env['CXX'] = {str(self.compiler)!r}"
            path += [str(self.pinned / "include")] * pinned
        write(
            tree / "SConstruct",
            SCONSTRUCT.format(path=path, setup=setup, folders=files // 100, suffix=suffix),
        )
        write_headers(tree / "include", "h", 50)
        for index in range(files):
            text = "#include <h0.h>\n" + "#include <p0.h>\n" * pinned + f"void k{index}() {{}}\n"
            write(tree / f"src/{index // 100}/k{index % 100}.{suffix}", text)
        subprocess.run([sys.executable, "-m", "SCons", "-s", "-j2"], cwd=tree, env=self.environ, check=True)
        return tree

    def no_op(self, tree: Path) -> tuple[float, float]:
        """Wall seconds and peak megabytes."""
        started = time.perf_counter()
        command = [sys.executable, "-m", "SCons", "-Q"]
        with subprocess.Popen(
            command, cwd=tree, env=self.environ, stdout=subprocess.PIPE, text=True
        ) as scons:
            said = scons.stdout.read() if scons.stdout else ""
            _, status, usage = os.wait4(scons.pid, 0)
        if status or said != "scons: `.' is up to date.\n":
            sys.exit(f"{tree.name} is no no-op:\n{said[:1000]}")
        return time.perf_counter() - started, usage.ru_maxrss / 1024


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench noop", description=__doc__)
    parser.add_argument(
        "--files", type=int, default=1000, help="a multiple of 100; the large tree has ten times"
    )
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args(argv)
    files = options.files
    with tempfile.TemporaryDirectory(prefix="scons-nvcc-bench-") as folder:
        trees = Trees(Path(folder))
        cuda, stock, loaded = (trees.make(kind, files) for kind in ("cuda", "stock", "loaded"))
        cuda_pinned, stock_pinned = (trees.make(kind, files, True) for kind in ("cuda", "stock"))
        large = trees.make("cuda", 10 * files)
        runs: dict[Path, list[tuple[float, float]]] = {
            tree: [] for tree in (cuda, stock, loaded, cuda_pinned, stock_pinned, large)
        }
        quick = [cuda, stock, loaded]  # their ratios lie near 1, and need more runs to show
        for _ in range(options.repeats):
            for tree in (*quick, *reversed(quick), *quick, *runs):
                runs[tree].append(trees.no_op(tree))

    def cell(values: list[float], unit: str) -> str:
        return f"{statistics.median(values):.2f} {unit} ({min(values):.2f} to {max(values):.2f})"

    print("| No-op | Measured | Against | Ratio | Target |\n|---|---|---|---|---|")
    for name, ours, theirs, column, target in (
        (f"{files:,} files and 50 headers, against stock SCons", cuda, stock, 0, 0.85),
        ("The same with 850 pinned headers, against stock SCons", cuda_pinned, stock_pinned, 0, 0.25),
        (f"{10 * files:,} files against {files:,}, time", large, cuda, 0, 12.0),
        (f"{10 * files:,} files against {files:,}, memory", large, cuda, 1, 12.0),
        ("C++ alone, with the tool loaded against without", loaded, stock, 0, 1.03),
    ):
        mine, other = ([run[column] for run in runs[tree]] for tree in (ours, theirs))
        ratio, unit = statistics.median(mine) / statistics.median(other), ("s", "MB")[column]
        verdict = "met" if ratio <= target else "**missed**"
        print(f"| {name} | {cell(mine, unit)} | {cell(other, unit)} | {ratio:.2f} | {target:g}, {verdict} |")
    return 0
