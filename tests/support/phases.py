"""Compiling through phase reuse, and holding the result against plain nvcc's."""

import functools
import os
import re
import subprocess
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

from scons_nvcc.base.process import run
from scons_nvcc.engine.phases import Declined, Reuse, run_phases

HEADER = "__device__ inline float twice(float x) { return x * 2; }\n"
SOURCE = """\
#include "h.cuh"
__global__ void scale(float* x) { x[0] = twice(x[1]); }
void launch(float* x) { scale<<<1, 1>>>(x); }
"""
SLOW_PHASES = ("cudafe++", "cicc", "cicc's optimiser", "ptxas", "host compile")


@functools.cache
def _seed_flags(nvcc):
    return ["--frandom-seed=7"] if b"--frandom-seed" in subprocess.check_output([nvcc, "--help"]) else []


@dataclass(frozen=True)
class Result:
    status: int
    messages: str
    output: "bytes | None"
    depfile: "bytes | None"


@dataclass
class Compiled:
    result: Result
    costs: tuple

    @property
    def ran(self):
        """The slow phases that were not reused, such as `cicc sm_80`."""
        fresh = (cost for cost in self.costs if cost.name in SLOW_PHASES and not cost.reused)
        return [f"{cost.name} {cost.arch}".strip() for cost in fresh]

    @property
    def reused(self):
        return {cost.name for cost in self.costs if cost.reused}


class Compiler:
    """Compiles in the current folder, with commands of the shape that the builders write."""

    def __init__(self, nvcc, scratch):
        self.nvcc = nvcc
        self.scratch = Path(scratch)
        self.cache = self.scratch / "cache"
        self.environ = {"PATH": os.environ["PATH"]}
        self.tools = "tools"
        self.whole_phases_only = False
        self.host = "g++"
        self.source = "src/k.cu"

    def write(self, name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text), encoding="utf-8")

    def script(self, name, text):
        """Write a shell script, and return its path."""
        self.write(name, f"#!/bin/sh\n{text}\n")
        os.chmod(name, 0o755)
        return os.path.abspath(name)

    def command(self, *flags, kind="c", archs=("80",), stem="k"):
        code = "compute" if kind == "ptx" else "sm"
        Path("build").mkdir(exist_ok=True)
        return [
            self.nvcc,
            f"-{kind}",
            *(f"-gencode=arch=compute_{arch},code={code}_{arch}" for arch in archs),
            *(f"-ccbin={self.host}", "-std=c++17", "-Xcompiler=-fPIC", "-Xcompiler=-Iinc", *flags),
            *(["--resource-usage", "-objtemp"] if kind != "ptx" else []),
            *_seed_flags(self.nvcc),
            f'-Xcudafe=--orig_src_path_name="{self.source}"',
            *("-MD", "-MF", f"build/{stem}.{kind}.d"),
            *("-o", f"build/{stem}.{'cu.o' if kind == 'c' else kind}", self.source),
        ]

    def plain(self, argv):
        return self._observe(argv, lambda environ: (run(argv, environ), ())).result

    def reusing(self, argv, threads=1):
        def compile_in(environ):
            reuse = Reuse(str(self.cache), self.tools, threads, whole_phases_only=self.whole_phases_only)
            outcome = run_phases(argv, environ, reuse)
            if outcome.finished.status == 0:
                output, depfile = (argv[argv.index(option) + 1] for option in ("-o", "-MF"))
                Path(output).write_bytes(outcome.output)
                Path(depfile).write_bytes(output.encode() + b" : " + outcome.depfile.partition(b" : ")[2])
            return outcome.finished, outcome.phases

        return self._observe(argv, compile_in)

    def declined(self, argv):
        """Why the command is left to plain nvcc."""
        with pytest.raises(Declined) as reason:
            self.reusing(argv)
        return str(reason.value)

    def check(self, *flags, threads=1, **shape):
        """Compile both ways, and expect the same status, messages, output and depfile."""
        argv = self.command(*flags, **shape)
        compiled = self.reusing(argv, threads)
        assert compiled.result == self.plain(argv)
        return compiled

    def _observe(self, argv, compile_in):
        output, depfile = (Path(argv[argv.index(option) + 1]) for option in ("-o", "-MF"))
        with tempfile.TemporaryDirectory(dir=self.scratch) as temporary:
            finished, costs = compile_in({**self.environ, "TMPDIR": temporary})
        messages = re.sub(
            r"Compile time = .*|tmpxft_[\w-]+|cc\w+\.s|" + re.escape(temporary), "", finished.text
        )
        files = [path.read_bytes() if finished.status == 0 else None for path in (output, depfile)]
        for path in (output, depfile):
            path.unlink(missing_ok=True)
        return Compiled(Result(finished.status, messages, *files), costs)
