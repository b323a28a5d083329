"""CUDA_LIBS and CUDA_RPATH. Small libraries stand in for NVIDIA's, in the layout of its wheels."""

import json
import os
import shutil

import pytest

from scons_nvcc.toolchain.library_table import family_of, with_companions
from support.docs import example
from support.linking import command_for, dynamic, results
from support.project import kernel
from support.standin import make_toolkit
from support.wheels import add_library, make_site

MAIN = '#include <stdio.h>\nint {0}(void);\nint main(void) {{ printf("%d\\n", {0}()); }}\n'
CALLS = "int blas(void), nccl(void);\nint solve(void) { return blas() + nccl(); }\n"


@pytest.fixture
def host(graph):
    """For links of C alone, since the stand-in compiler's objects cannot be linked."""
    graph.write("main.c", MAIN.format("solve"))
    graph.write("solver.c", CALLS)
    return graph


@pytest.mark.long
@pytest.mark.core
def test_the_needs_of_a_library_reach_its_programs(project):
    project.write(
        "solver.cu", f'#include <nccl.h>\n{kernel()}extern "C" int solve() {{ return nccl() + NCCL_MORE; }}'
    )
    project.write("main.c", MAIN.format("solve"))
    project.write("plain.c", "int main(void) {}")
    project.sconstruct("print(env.CudaToolkit().version[0])")
    site, _ = make_site(project, int(project.scons().output.split()[0]))
    project.sconstruct(example("linking.md", "libraries") + "env.Clone(CUDA_LIBS='nccl').Program('plain.c')")
    run = project.scons()
    assert results(project) == [2] and "libnccl.so.2" in dynamic(project, "app", "NEEDED")
    assert command_for(run, "plain") == ["gcc", "-o", "plain", "plain.o"]
    header = site / "nvidia/nccl/include/nccl.h"
    header.write_text(header.read_text().replace("MORE 0", "MORE 5"))
    project.scons()
    assert results(project) == [7] and project.is_up_to_date()


@pytest.mark.parametrize("major", [12, 13])
def test_run_paths(host, tmp_path, major):
    site, cublas = make_site(host, major)
    host.environ["NVCC"] = str(make_toolkit(tmp_path / "cuda", f"{major}.1.0") / "bin/nvcc")
    host.sconstruct(
        """
        env.VariantDir('build', '.', duplicate=False)
        libs = ['cublas', 'nccl']
        env.Program('app', 'main.c', LIBS=env.StaticLibrary('solver', 'solver.c', CUDA_LIBS=libs))
        env.Program('by_libs', ['main.o', 'solver.o'], LIBS=libs)
        shared = env.SharedLibrary('bare', 'solver.os', CUDA_LIBS=libs, CUDA_RPATH=False)
        env.Program('through_shared', 'main.o', LIBS=shared)
        objects = env.SharedObject('solver.c')
        env.SharedLibrary('build/pkg/sub/fast', objects, CUDA_LIBS=libs, CUDA_RPATH='wheels')
        Default('.')
        """,
        CUDA_RUNTIME="none",
    )
    host.scons()
    assert results(host) == results(host, "./by_libs") == [42] and host.is_up_to_date()
    assert dynamic(host, "app", "RUNPATH") == [f"{site / cublas}/lib:{site}/nvidia/nccl/lib"]
    assert dynamic(host, "libbare.so", "RUNPATH") == dynamic(host, "through_shared", "RUNPATH") == []
    expected = f"$ORIGIN/../../{cublas}/lib:$ORIGIN/../../nvidia/nccl/lib"
    assert dynamic(host, "build/pkg/sub/libfast.so", "RUNPATH") == [expected]
    shutil.copytree(host / "build/pkg", site / "pkg")
    moved = site.rename(tmp_path / "elsewhere") / "pkg/sub/libfast.so"
    assert "not found" not in host.run("ldd", moved).output and "elsewhere" in host.run("ldd", moved).output


def test_static_libraries_bring_their_companions_and_relink(host, tmp_path):
    site, cublas = make_site(host, 13)
    for name, code in (
        ("cublas_static", "int light(void); int blas(void) { return light(); }"),
        ("cublasLt_static", "int os(void); int light(void) { return os(); }"),
        ("culibos", "int os(void) { return 10; }"),
    ):
        culibos = add_library(host, site / cublas, f"lib{name}.a", code)
    host.sconstruct(
        """
        objects = env.Object(['main.c', 'solver.c'])
        env.Program('app', objects, CUDA_LIBS='cublas_static nccl')
        env.Program('by_libs', objects, LIBS=['cublas_static', 'nccl'])
        env.CudaEmbed('build.json', env.StaticLibrary('solver', objects[1], CUDA_LIBS='cublas_static'))
        """,
        CUDA_RUNTIME="none",
    )
    host.scons()
    assert results(host) == results(host, "./by_libs") == [12]
    (library,) = json.loads((host / "build.json").read_text())["libraries"]
    assert [each["name"] for each in library["needs"]] == [
        "cublas_static",
        "cublasLt_static",
        "culibos",
        "stdc++",
    ]
    add_library(host, site / cublas, "libculibos.a", "int os(void) { return 20; }")
    host.scons()
    assert results(host) == results(host, "./by_libs") == [22]
    host.sconstruct("print(bool(Configure(env).CheckLib('cublas_static', 'blas')))", CUDA_RUNTIME="none")
    assert "True" in host.scons().output
    culibos.unlink()
    host.sconstruct("env.Program('app', ['main.c', 'solver.c'], CUDA_LIBS='cublas_static')")
    assert "pip install nvidia-cuda-culibos" in host.fails("app")


def test_nvml_links_against_a_stub(host):
    site, folder = make_site(host, 13)
    host.write(site / folder / "include/nvml.h", "nvmlReturn_t DECLDIR nvmlInit_v2(void);\n")
    host.write("solver.c", "int nvmlInit_v2(void); int solve(void) { return nvmlInit_v2(); }")
    host.sconstruct(
        """
        env.Program('app', 'main.c', LIBS=env.SharedLibrary('watch', 'solver.c', CUDA_LIBS=['nvidia-ml']))
        env.Program('by_libs', ['main.c', 'solver.c'], LIBS=['nvidia-ml'])
        """,
        CUDA_RUNTIME="none",
    )
    host.scons()
    for name in ("libwatch.so", "by_libs"):
        assert "libnvidia-ml.so.1" in dynamic(host, name, "NEEDED") and not dynamic(host, name, "RUNPATH")


@pytest.mark.long
def test_what_is_missing_or_misspelt(host):
    site, _ = make_site(host, 13)
    add_library(host, site / "nvidia/cusparselt", "libcusparseLt.so.0", "")
    os.mkdir(site / "nvidia_cusparselt_cu12-0.8.1.dist-info")
    host.write("k.cu", kernel())
    host.write("forgot.cu", "#include <cusolverMissing.h>\n")
    host.sconstruct(
        """
        env.PTX('k.cu', **ARGUMENTS)
        env.PTX('forgot.cu')
        env.Program('app', 'main.c', **ARGUMENTS)
        """,
        CUDA_RUNTIME="none",
    )
    for target, variable in (("k.sm_80.ptx", "CUDA_LIBS"), ("app", "CUDA_LIBS"), ("app", "LIBS")):
        output = host.fails(target, f"{variable}=cusparseLt")
        assert "nvidia-cusparselt-cu12 is installed, but" in output
        assert "`pip install nvidia-cusparselt-cu13`" in output and f"\n  {site}/nvidia/cu13/lib" in output
    assert "Did you mean cublas? Other libraries" in host.fails("app", "CUDA_LIBS=cubals")
    assert "Use True, False or 'wheels'" in host.fails("app", "CUDA_LIBS=nccl", "CUDA_RPATH=wheel")
    assert "Set CUDA_LIBS=['cusolver']" in host.fails("forgot.sm_80.ptx")
    host.scons("-c", "CUDA_LIBS=cusparseLt")


def test_each_library_comes_before_those_that_it_needs():
    order = with_companions(["culibos", "cublas_static", "cusolver_static", "nvrtc_static", "nppig_static"])
    assert len(order) == len(set(order)) and all(map(family_of, order))
    for index, name in enumerate(order):
        assert set(with_companions([name])) <= set(order[index:])


# From the file lists of NVIDIA's wheels. A path in `cuda/` is in a toolkit from NVIDIA's installer.
@pytest.mark.parametrize(
    ("name", "major", "library", "header"),
    [
        ("nvvm", 13, "cuda/nvvm/lib64/libnvvm.so", "cuda/nvvm/include/nvvm.h"),
        ("cupti", 12, "cuda/extras/CUPTI/lib64/libcupti.so", "cuda/extras/CUPTI/include/cupti.h"),
        ("nvvm", 12, "nvidia/cuda_nvcc/nvvm/lib64/libnvvm.so", "nvidia/cuda_nvcc/nvvm/include/nvvm.h"),
        ("cusparseLt", 12, "cusparselt/lib/libcusparseLt.so.0", "cusparselt/include/cusparseLt.h"),
        ("cusparseLt", 13, "nvidia/cu13/lib/libcusparseLt.so.0", "nvidia/cu13/include/cusparseLt.h"),
        ("nvjpeg2k", 13, "nvidia/nvjpeg2k/lib/libnvjpeg2k.so.0", "nvidia/nvjpeg2k/include/nvjpeg2k.h"),
        ("cufftMp", 13, "nvidia/cufftmp/cu13/lib/libcufftMp.so.12", "nvidia/cufftmp/include/cufftMp.h"),
        ("cutensornet", 12, "cuquantum/lib/libcutensornet.so.2", "cuquantum/include/cutensornet.h"),
    ],
)
def test_libraries_in_folders_of_their_own(graph, tmp_path, name, major, library, header):
    site = tmp_path / "site"
    graph.environ["NVCC"] = str(make_toolkit(site / "cuda", f"{major}.1.0") / "bin/nvcc")
    graph.environ["PYTHONPATH"] += f":{site}"
    built = add_library(graph, tmp_path, os.path.basename(library), "int answer(void) { return 7; }")
    graph.write(site / library, built.read_bytes())
    graph.write(site / header, "int answer(void);")
    graph.write("main.c", f"#include <{os.path.basename(header)}>\nint main(void) {{ return answer(); }}")
    graph.sconstruct(f"env.Program('app', 'main.c', CUDA_LIBS={name!r})", CUDA_RUNTIME="none")
    graph.scons()
    assert graph.run("./app").status == 7
