"""`scons-nvcc init`. It overwrites nothing."""

from __future__ import annotations

import argparse
from pathlib import Path

_SHIM = "from scons_nvcc import exists, generate  # noqa: F401\n"
_SCONSTRUCT_NAMES = ("SConstruct", "Sconstruct", "sconstruct")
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
env.Replace(**{name: os.environ[name] for name in ("CC", "CXX") if os.environ.get(name)})
env.Append(CCFLAGS=["-O2"])
env.CudaCargo("kernels")
"""
_BUILD_RS = """\
//! Runs SCons. It prints the lines for cargo, so this file never needs an upgrade.

use std::{env, process::Command};

fn main() {
    let scons = env::var("SCONS").unwrap_or_else(|_| "scons".into());
    let jobs = env::var("NUM_JOBS").unwrap_or_else(|_| "1".into());
    println!("cargo:rerun-if-env-changed=SCONS");
    let status = Command::new(&scons)
        .args(["-Q", "-j", &jobs])
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .status()
        .unwrap_or_else(|error| {
            panic!("cannot run {scons} ({error}): install scons-nvcc, or set SCONS")
        });
    assert!(status.success(), "{scons} failed");
}
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=".", type=Path, help="the project's top folder")
    parser.add_argument("--cargo", action="store_true", help="for a crate: embed kernels/ as kernels.rs")


def run(arguments: argparse.Namespace) -> int:
    folder: Path = arguments.folder
    existing = (folder / f"{name}{suffix}" for name in _SCONSTRUCT_NAMES for suffix in ("", ".py"))
    sconstruct = next(filter(Path.exists, existing), folder / "SConstruct")
    if arguments.cargo:
        _start_crate(folder, sconstruct)
    else:
        _create(folder / "site_scons" / "site_tools" / "nvcc.py", _SHIM)
        if not _create(sconstruct, f"{_OPTIONS}\n{_ENVIRONMENT}{_TARGETS}"):
            print("Add env.Tool('nvcc') to it, and list .cu files beside the .cpp ones.")
    return 0


def _start_crate(folder: Path, sconstruct: Path) -> None:
    if not _create(folder / "build.rs", _BUILD_RS):
        print("Have it run `scons` and pass on what that prints.")
    if not _create(sconstruct, _CARGO_SCONSTRUCT):
        print("Add env.CudaCargo('kernels') to it.")
    if not (folder / "kernels").exists():
        (folder / "kernels").mkdir()
        print(f"Put .cu files into {folder / 'kernels'}.")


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
