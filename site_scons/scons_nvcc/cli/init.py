"""`scons-nvcc init`. It overwrites nothing but its own archive."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..base.errors import CudaError
from ..base.files import write_atomically
from ..base.sconstruct import sconstruct_in
from .init_package import HOOK, KERNEL, NewPackage
from .vendor import archive

_SHIM = "from scons_nvcc import exists, generate  # noqa: F401\n"
_ARCHIVE = "scons-nvcc.zip"
# SConstruct.example starts with the same two parts. A test keeps them equal.
_OPTIONS = """\
import difflib
import os

import scons_nvcc

options = Variables()
scons_nvcc.add_variables(options)  # arch=, cuda_home=, debug=, lineinfo=
"""
_ENVIRONMENT = """\
# The shell's compilers and variables count, as they do for plain nvcc.
compilers = {name: os.environ[name] for name in ("CC", "CXX") if os.environ.get(name)}
tools = ["default", scons_nvcc.generate]
env = Environment(tools=tools, variables=options, ENV=dict(os.environ), CUDA_FALLBACK_ARCHS="sm_80+PTX")
env.Replace(**compilers)
if env.get("CUDA_DEBUG", "").lower() not in ("1", "true", "yes", "on", "y", "t"):
    env.Append(CCFLAGS=["-O2"])

names = [name for option in options.options for name in (option.key, *option.aliases) if name.islower()]
for name in options.UnknownVariables():
    hint = "".join(f" Did you mean {close}=?" for close in difflib.get_close_matches(name, names, n=1))
    Exit(f"There is no variable {name}=.{hint} `scons -h` lists them.")
"""
_TARGETS = """\
Help(options.GenerateHelpText(env))
SetOption("num_jobs", scons_nvcc.jobs())
scons_nvcc.progress(env)

env.VariantDir("build", ".", duplicate=False)
sources = env.CudaSources("build")
ptx = env.PTX(sources)
Default(env.Alias("kernels", env.StaticLibrary("build/kernels", sources)))
env.Alias("ptx", [env.CudaEmbed("build/kernels_ptx.h", ptx), ptx])
"""
_CARGO_SCONSTRUCT = """\
# build.rs runs this. In Rust: include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
import os

import scons_nvcc

env = Environment(tools=["default", scons_nvcc.generate], ENV=dict(os.environ), CUDA_FALLBACK_ARCHS="80+PTX")
env.CudaCargo("kernels")
"""
_BUILD_RS = """\
//! Runs SCons. It prints the lines for cargo, so this file never needs an upgrade.

fn main() {{
{}}}
"""
_RUN_INSTALLED = """\
    let help = "If scons or scons_nvcc is missing, run `pip install PATH` on a checkout of scons-nvcc, or \\
        `pip install git+URL`. Then put scons on PATH, or name it in SCONS.";
    let program = std::env::var("SCONS").unwrap_or_else(|_| "scons".into());
    println!("cargo:rerun-if-env-changed=SCONS");
    let status = std::process::Command::new(&program)
"""
_RUN_VENDORED = f"""\
    let help = "It needs Python 3.9 or later, as python3 on PATH or named in PYTHON.";
    let program = std::env::var("PYTHON").unwrap_or_else(|_| "python3".into());
    println!("cargo:rerun-if-env-changed=PYTHON");
    println!("cargo:rerun-if-changed={_ARCHIVE}");
    let status = std::process::Command::new(&program)
        .arg("{_ARCHIVE}")
"""
_RUN_END = """\
        .args(["-Q", "-j", &std::env::var("NUM_JOBS").unwrap()])
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .status()
        .unwrap_or_else(|error| panic!("Cannot run {}: {}. {}", program, error, help));
    assert!(status.success(), "SCons failed. {}", help);
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=".", type=Path, help="the project's top folder")
    kinds = parser.add_mutually_exclusive_group()
    kinds.add_argument("--cargo", action="store_true", help="for a crate: embed kernels/ as kernels.rs")
    kinds.add_argument("--python", action="store_true", help="for a package that pip builds")
    parser.add_argument("--vendor", action="store_true", help="with --cargo: put this tool into the crate")


def run(arguments: argparse.Namespace) -> int:
    folder: Path = arguments.folder
    if arguments.vendor and not arguments.cargo:
        raise CudaError("--vendor is for a crate. Add --cargo.")
    if arguments.cargo:
        _start_crate(folder, arguments.vendor)
    elif arguments.python:
        _start_package(folder)
    else:
        _create(folder / "site_scons" / "site_tools" / "nvcc.py", _SHIM)
        if not _create(sconstruct_in(folder), f"{_OPTIONS}\n{_ENVIRONMENT}{_TARGETS}"):
            print("Add env.Tool('nvcc') to it, and list .cu files beside the .cpp ones.")
    return 0


def _start_crate(folder: Path, vendor: bool) -> None:
    if vendor:
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(str(folder / _ARCHIVE), archive())
        print(f"Wrote {folder / _ARCHIVE}. Commit it, and run this again to upgrade it.")
    lines, script = (_RUN_VENDORED if vendor else _RUN_INSTALLED) + _RUN_END, folder / "build.rs"
    if not _create(script, _BUILD_RS.format(lines)) and lines.encode() not in script.read_bytes():
        print(f"Put these lines into its main, in place of any that run scons:\n\n{lines}")
    if not _create(sconstruct_in(folder), _CARGO_SCONSTRUCT):
        print("Add env.CudaCargo('kernels') to it.")
    if not (folder / "kernels").exists():
        (folder / "kernels").mkdir()
        print(f"Put .cu files into {folder / 'kernels'}.")


def _start_package(folder: Path) -> None:
    package = NewPackage(folder)
    if not _create(folder / "pyproject.toml", package.pyproject):
        print(f"It needs these lines:\n\n{package.build_system}\n{HOOK}")
    if not any("git+" in each for each in package.requires):
        print("For other machines, name the tool in pyproject.toml as 'scons-nvcc @ git+URL'.")
    if not _create(sconstruct_in(folder), package.sconstruct):
        print(f"It needs a call such as this:\n\n{package.call}")
    _create(folder / package.folder / "__init__.py", "")
    if not package.sources:
        _create(folder / package.folder / "scale.cu", KERNEL)


def _create(path: Path, text: str) -> bool:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        print(f"Kept {path}, which is already there.")
        return False
    print(f"Wrote {path}.")
    return True
