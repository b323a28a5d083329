"""A user's project in a temporary folder, built by real `scons` runs."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
KERNEL = 'extern "C" __global__ void {name}(float* x) {{ x[threadIdx.x] *= {factor}; }}\n'
# What the developer's shell says about CUDA must not steer a test.
STEERING = (
    "CC",
    "CXX",
    "CUDA_ARCHS",
    "CUDA_COMPUTE_CAP",
    "CUDAARCHS",
    "TORCH_CUDA_ARCH_LIST",
    "CUDAHOSTCXX",
    "CUDACXX",
    "MAX_JOBS",
    "SCONS_NVCC_STORE_SIZE",
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "SCONSFLAGS",
)


def kernel(name="scale", factor=2):
    return KERNEL.format(name=name, factor=factor)


def need(found, what):
    """Skip for want of a program, except in CI, where that is a failure."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def copy_checkout(folder):
    """What a fresh clone has."""
    unclean = shutil.ignore_patterns(".*", "build", "dist", "target", "__pycache__")
    shutil.copytree(ROOT, folder, ignore=unclean, dirs_exist_ok=True)


def scons_command():
    """CI names another interpreter here to try other versions of Python and SCons."""
    return [os.environ.get("SCONS_NVCC_TEST_PYTHON", sys.executable), "-m", "SCons"]


@dataclass
class Run:
    status: int
    output: str

    @property
    def compiled(self):
        """The outputs of the nvcc commands that were printed, sorted."""
        lines = [line for line in self.output.splitlines() if re.search(r" -gencode=.* -o ", line)]
        commands = [shlex.split(line) for line in lines]
        return sorted(words[words.index("-o") + 1] for words in commands)


class Project:
    def __init__(self, folder, cache):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.environ = {name: value for name, value in os.environ.items() if name not in STEERING}
        self.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        self.environ.update(SCONS_NVCC_CACHE=str(cache), PYTHONPATH=self._python_path())

    @staticmethod
    def _python_path():
        return os.pathsep.join(filter(None, [str(ROOT / "site_scons"), os.environ.get("PYTHONPATH")]))

    def __truediv__(self, name):
        return self.folder / name

    def write(self, name, content):
        path = self / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return path

    def program(self, name, script):
        """Write a shell script, and return its path."""
        path = self.write(name, f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return str(path)

    def sconstruct(self, body, **variables):
        """Write a SConstruct whose `env` has the tool, `arch=` and its kin, and by default sm_80."""
        settings = {"CUDA_ARCHS": "sm_80", "CUDA_DETECT_ARCHS": False, **variables}
        self.write(
            "SConstruct",
            "import os, scons_nvcc\n"
            "DefaultEnvironment(tools=[])\n"
            "options = Variables(args=ARGUMENTS)\n"
            "scons_nvcc.add_variables(options)\n"
            "tools = ['gcc', 'g++', 'gnulink', 'ar', 'install', 'textfile', scons_nvcc.generate]\n"
            f"env = Environment(tools=tools, **{settings!r})\n"
            "options.Update(env)\n" + textwrap.dedent(body),
        )

    def run(self, *argv, cwd=".", **environ):
        done = subprocess.run(
            [str(word) for word in argv],
            cwd=self / cwd,
            env={name: value for name, value in {**self.environ, **environ}.items() if value is not None},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=900,
        )
        return Run(done.returncode, done.stdout.decode(errors="replace"))

    def scons(self, *arguments, **environ):
        """Build, and expect success. Keywords set variables of the process; None removes one."""
        run = self.run(*scons_command(), "-Q", *arguments, **environ)
        assert run.status == 0 and "Traceback" not in run.output, run.output
        return run

    def fails(self, *arguments, **environ):
        """Build, expect a clear failure, and return what was printed."""
        run = self.run(*scons_command(), "-Q", *arguments, **environ)
        assert run.status != 0 and "Traceback" not in run.output, run.output
        return run.output

    def is_up_to_date(self, *arguments, **environ):
        return self.run(*scons_command(), "-q", *arguments, **environ).status == 0
