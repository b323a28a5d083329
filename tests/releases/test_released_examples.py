"""Programs keep working: each release's examples build with today's code."""

import json
import shutil

import pytest

from support.project import kernel, need
from support.releases import VersionedProject

pytestmark = pytest.mark.slow


@pytest.fixture
def copy_of(released, tmp_path, user_cache, nvcc):
    def copy(example, to="."):
        project = VersionedProject(tmp_path / "project", user_cache, nvcc)
        shutil.copytree(released / example, project / to, dirs_exist_ok=True)
        return project

    return copy


def test_the_folder_of_kernels(copy_of, released):
    project = copy_of("examples", to="examples")
    shutil.copy(released / "SConstruct.example", project / "SConstruct")
    # check.cpp is written against the generated header.
    project.scons("kernels", "ptx", "report", "check", "arch=sm_90a")
    outputs = (
        "build/libkernels.a build/wgmma_sm90.sm_90a.ptx build/kernels_ptx.h build/report.html build/check"
    )
    assert project.missing(outputs) == []


def test_the_monorepo(copy_of):
    project = copy_of("examples/monorepo")
    project.scons("cuda_arch=sm_80", "build/release", "compile_commands.json")
    assert "No GPU" in project.run("build/release/bin/simulate", CUDA_VISIBLE_DEVICES="").output
    listed = [entry["file"] for entry in json.loads((project / "compile_commands.json").read_text())]
    assert any(file.endswith("src/physics/fall.cu") for file in listed)


def test_zig(copy_of, zig):
    project = copy_of("examples/zig")
    project.scons("arch=sm_80", "build/kernels.zig", NVCC="/no/such/nvcc")
    assert ".entry saxpy" in (project / "build/kernels.zig").read_text()
    # Checks the program against the generated source. Linking it would first build a libc.
    modules = ["--dep", "kernels", "-Mroot=host/main.zig", "-Mkernels=build/kernels.zig"]
    caches = ["--cache-dir", "build/zig", "--global-cache-dir", "build/zig"]
    checked = project.run(zig, "build-obj", "-fno-emit-bin", "-lc", *caches, *modules)
    assert checked.status == 0, checked.output


def test_cargo(copy_of, tmp_path):
    project, out = copy_of("examples/cargo"), tmp_path / "out"
    out.mkdir()
    printed = project.scons(OUT_DIR=str(out), CARGO_FEATURE_CUDA="1", CUDA_COMPUTE_CAP="80").output
    # The first release's example wrote cargo's lines itself.
    lines = "".join([printed, *(path.read_text() for path in out.glob("cargo.txt"))]).splitlines()
    assert {"cargo:rustc-cfg=cuda_available", "cargo:rerun-if-changed=kernels/launch.cuh"} <= set(lines)
    assert " T run_saxpy" in project.run("nm", out / "libkernels.a").output
    rustc = need(shutil.which("rustc"), "rustc")
    flags = ["--edition=2021", "--emit=metadata", "--cfg=cuda_available"]
    checked = project.run(rustc, *flags, "src/main.rs", OUT_DIR=str(out))
    assert checked.status == 0, checked.output


def test_cutlass(copy_of):
    """The SConstruct, on a small tree and source: the real ones take a minute."""
    project = copy_of("examples/cutlass")
    project.write("../cutlass/include/cutlass/cutlass.h", "#define ANSWER 40\n")
    project.write("../cutlass/tools/util/include/helper.h", "#define MORE 2\n")
    project.write(
        "gemm.cu",
        "#include <cutlass/cutlass.h>\n#include <helper.h>\n"
        f"{kernel()}#ifdef USE_CUTLASS\nint main() {{ return ANSWER + MORE; }}\n#endif\n",
    )
    project.scons("cutlass=../cutlass")
    assert project.run("build/gemm").status == 42 and b"sm_90a" in (project / "build/gemm").read_bytes()
