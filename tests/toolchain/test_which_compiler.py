"""Which nvcc and which host compiler run, where settings, wrappers and distributions disagree."""

import os
import re
import shutil
from pathlib import Path

import pytest

from scons_nvcc.toolchain.diagnosis import explain_failure
from support.project import kernel, need
from support.standin import make_toolkit

SHOW = "print('version', env.CudaToolkit().version)"


@pytest.fixture
def root(project):
    """Of the real toolkit."""
    project.sconstruct("print('root', env.CudaToolkit().root)")
    return Path(re.search(r"^root (.*)", project.scons().output, re.MULTILINE)[1])


def linked_copy(root, folder):
    """A toolkit in another place, to which files can be added."""
    (folder / "bin").mkdir(parents=True)
    for path in (*root.iterdir(), *(root / "bin").iterdir()):
        if path.name not in ("bin", "nvcc"):
            (folder / path.relative_to(root)).symlink_to(path)
    return shutil.copy(root / "bin/nvcc", folder / "bin")


def test_cudacxx_comes_after_cuda_path_and_before_path(graph, tmp_path):
    first, second, third = (make_toolkit(tmp_path / str(n), f"13.0.{n}") for n in (1, 2, 3))
    graph.sconstruct(SHOW)
    graph.environ.update(NVCC="", CUDA_HOME="", CUDA_PATH="", PATH=f"{third}/bin:{os.environ['PATH']}")
    assert "(13, 0, 1)" in graph.scons(CUDA_PATH=str(first), CUDACXX=f"{second}/bin/nvcc").output
    output = graph.scons(CUDACXX=f"{second}/bin/nvcc -O3").output
    assert "(13, 0, 2)" in output and f"from CUDACXX, and not {third}/bin/nvcc" in output
    assert "The flags in CUDACXX (-O3) are not used" in output
    assert "scons-nvcc:" not in graph.scons(CUDACXX="nvcc").output
    for other in ("g++", "/absent/nvcc"):
        output = graph.scons(CUDACXX=other).output
        assert "(13, 0, 3)" in output and f"CUDACXX is '{other}', which is not nvcc" in output


def test_a_ccache_link_runs_the_nvcc_of_cuda_home(graph, tmp_path):
    home = make_toolkit(tmp_path / "home", "12.9.7")
    (graph / "nvcc").symlink_to(need(shutil.which("ccache"), "ccache"))
    graph.write("k.cu", "")
    graph.sconstruct("env.PTX('k.cu')", NVCC="./nvcc", CUDA_HOME=str(home))
    assert f"ccache {home}/bin/nvcc" in graph.scons(CCACHE_DIR=str(tmp_path / "ccache")).output
    assert "12.9.7" in (graph / "k.sm_80.ptx").read_text()


def test_a_wrapper_that_chooses_the_host_compiler_is_named(project, nvcc):
    mine, its = (project.program(name, 'exec g++ "$@"') for name in ("mine/g++", "its/g++"))
    wrapper = project.program("nvcc", f'exec {nvcc} -ccbin {its} "$@"')
    project.sconstruct(SHOW, NVCC=wrapper, NVCC_CCBIN=mine)
    output = project.fails()
    assert f"NVCC_CCBIN asks for the host compiler {mine}," in output and f"makes nvcc use {its}." in output
    project.sconstruct(SHOW, NVCC=wrapper)
    assert "host compiler" not in project.scons().output


def test_the_toolkits_own_host_compiler_is_used_unless_the_project_chose_one(project, root):
    nvcc = linked_copy(root, project / "toolkit")
    shim = project.program("toolkit/bin/g++", 'exec /usr/bin/g++ "$@"')
    project.write("k.cu", "")
    wrapper = project.program("nvcc", f'exec {nvcc} "$@"')
    project.sconstruct("env.PTX('a', 'k.cu'); env.PTX('b', 'k.cu', CXX='/usr/bin/g++')", NVCC=wrapper)
    assert re.findall(r"-ccbin=(\S+?)'? ", project.scons("-n").output) == [shim, "/usr/bin/g++"]


def test_cxx_may_be_nvcc(project, nvcc):
    project.write("main.cu", kernel() + "int main() {}")
    project.sconstruct("env.Program('main.cu')", CXX=nvcc)
    project.scons()
    assert project.run("./main").status == 0


def test_the_headers_of_the_hpc_sdk_are_found(project, root):
    nvcc = linked_copy(root, project / "sdk/cuda/13.0")
    project.write("sdk/math_libs/13.0/include/cublas_of_the_sdk.h", "#define FROM_SDK 7\n")
    project.write("k.cu", "#include <cublas_of_the_sdk.h>\n" + kernel(factor="FROM_SDK"))
    project.sconstruct("env.PTX('k.cu')", NVCC=nvcc)
    assert project.scons().compiled == ["k.sm_80.ptx"]


@pytest.mark.core
def test_a_dependencys_header_wins_over_the_toolkits_and_is_a_system_header(project):
    for name in ("cuda_fp16.h", "thrust/version.h"):
        project.write(
            f"tree/include/{name}",
            f"#define OWN_{Path(name).stem}\nstatic void unused_{Path(name).stem}() {{ int x; }}\n",
        )
    project.write("tree/tools/util/include/empty.h", "")
    project.write(
        "k.cu",
        "#include <cuda_fp16.h>\n#include <thrust/version.h>\n"
        "#if !defined(OWN_cuda_fp16) || !defined(OWN_version)\n#error\n#endif\n",
    )
    project.sconstruct(
        "env.Object('k.cu', CUDA_DEPS=env.CudaCutlass(path='tree'))", CCFLAGS=["-Wall", "-Werror"]
    )
    assert "warning" not in project.scons().output


@pytest.mark.core
def test_the_standard_is_the_highest_that_both_compilers_have(project):
    project.write("k.cu", "static_assert(__cplusplus >= 202002L);\n")
    project.sconstruct("env.PTX('k.cu')", CXXFLAGS=["-std=c++2b"])
    output = project.scons().output
    assert "Flag will be ignored" not in output and (
        "-std=c++23 " in output or "becomes -std=c++20" in output
    )


@pytest.mark.long
def test_a_slow_nvidia_smi_is_waited_for(graph):
    graph.program("bin/nvidia-smi", "sleep 6; echo 8.6")
    graph.write("k.cu", "")
    graph.sconstruct("env.PTX('k.cu')", CUDA_ARCHS="", CUDA_DETECT_ARCHS=True)
    run = graph.scons(PATH=f"{graph / 'bin'}:{os.environ['PATH']}")
    assert run.compiled == ["k.sm_86.ptx"] and "Waiting up to 30 seconds for nvidia-smi" in run.output


def test_an_old_sccache_is_named():
    advice = explain_failure("fatbinary fatal   : Could not open input file 'k.compute_80.cubin'\n", 1)
    assert "sccache" in advice and "0.18" in advice
