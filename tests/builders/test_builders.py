"""Objects, libraries and images, and their failures."""

import re
from pathlib import Path

import pytest

from support.project import kernel


@pytest.mark.long
def test_files_of_one_name_all_reach_the_archive(graph):
    graph.sconstruct("env.StaticLibrary('all', env.CudaSources('.', suffixes=['.cu', '.cpp', '.c']))")
    for name in ("a/k.cu", "b/k.cu", "a/k.cpp", "plain.c"):
        graph.write(name, f"int in_{re.sub('[/.]', '_', name)};\n")
    graph.scons()
    assert sorted(graph.run("ar", "t", "liball.a").output.split()) == ["k.cu.o", "k.cu.o", "k.o", "plain.o"]
    (graph / "a/k.cu").unlink()
    assert graph.scons().compiled == []
    archive = (graph / "liball.a").read_bytes()
    assert b"in_b_k_cu" in archive and b"in_a_k_cu" not in archive


def test_a_target_named_after_its_source(graph):
    graph.sconstruct("print(*env.Program('k.cu'), *env.StaticLibrary('k.cu'), *env.SharedLibrary('k.cu'))")
    assert graph.scons("SConstruct").output.startswith("k libk.a libk.so\n")


@pytest.mark.long
def test_output_names(graph):
    graph.sconstruct(
        """
        made = [
            env.Object('k.cu'), env.SharedObject('k.cu'), env.Object('exact.o', 'k.cu'),
            env.CudaObject('kernel.cpp'), env.CudaSharedObject('kernel.cpp'),
            env.PTX('k.cu'), env.Cubin('k.cu'), env.Fatbin('k.cu'),
            env.PTX('out/half', 'k.cu', CPPDEFINES=['HALF'], CUDA_ARCHS='80'),
            env.PTX('all/', ['k.cu', 'kernel.cpp'], CUDA_ARCHS='80'),
            env.Fatbin('${SOURCE.filebase}2', 'k.cu'),
            env.PTX(target='one.ptx', source='k.cu', CUDA_ARCHS='90+PTX'),
        ]
        print('made', *Flatten(made))
        """,
        CUDA_ARCHS="compute_90 sm_80 90a",
    )
    graph.write("k.cu", kernel())
    graph.write("kernel.cpp", kernel())
    run = graph.scons()
    names = (
        "k.cu.o k.cu.os exact.o kernel.o kernel.os k.sm_80.ptx k.sm_90.ptx k.sm_90a.ptx "
        "k.sm_80.cubin k.sm_90a.cubin k.fatbin out/half.sm_80.ptx "
        "all/k.sm_80.ptx all/kernel.sm_80.ptx k2.fatbin one.ptx"
    )
    assert f"made {names}\n" in run.output
    assert run.compiled == sorted(names.split())
    assert "'-x', 'cu'" in (graph / "kernel.o").read_text()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "env.PTX('one.ptx', 'k.cu', CUDA_ARCHS='80 90')",
            "names one file, but k.cu is built for sm_80, sm_90",
        ),
        ("env.PTX('one', ['k.cu', 'j.cu'])", "1 target names were given for 2 sources"),
        ("env.Object('k.cu'); env.Object('k.cu', CUDA_ARCHS='90')", "k.cu.o is declared twice"),
        ("env.PTX(sourc='k.cu')", "Did you mean source?"),
        ("env.PTX('k.cu', CUDA_DEBUG='maybe')", "CUDA_DEBUG is 'maybe', which is neither true nor false"),
        ("env.PTX('k.cu', CUDA_DEPS=['include'])", "a plain folder goes into CPPPATH"),
        ("env.PTX('k.cu', CUDA_MEMORY='lots')", "Write it like '24G'"),
        ("env.PTX('k.cu', NVCC_LAUNCHER='no-such-launcher')", "NVCC_LAUNCHER is 'no-such-launcher'"),
        ("env.PTX('k.cu', NVCCFLAGS='-D\"open')", "Check their quotes"),
        ("env.PTX({'k': 'k.cu'})", "is not a file"),
        (
            "env.CudaRule('*', spill_budget=0); env.Object('k.cu', NVCCCOM='touch $TARGET')",
            "cannot be checked",
        ),
        ("env.PTX('absent.cu')", "absent.cu' not found"),
    ],
)
def test_mistakes(graph, body, message):
    graph.sconstruct(body)
    graph.write("k.cu", kernel())
    assert message in graph.fails()


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("STANDIN_WRITES_NOTHING", "reported success but wrote no output"),
        ("STANDIN_FAILS", "error: as asked"),
        ("STANDIN_DIES", "CUDA_MEMORY"),
    ],
)
def test_a_failed_compile_leaves_nothing_that_passes_for_good(graph, word, message):
    graph.sconstruct("CacheDir('cache'); env.PTX('k.cu')")
    graph.write("k.cu", word)
    for _ in range(2):
        assert message in graph.fails()
        assert not list(graph.folder.glob("k.sm_80*"))


def test_diagnostics_arrive_unmixed(graph):
    graph.sconstruct("env.Object(['a.cu', 'b.cu'])")
    for name in ("a.cu", "b.cu"):
        graph.write(name, "STANDIN_WARNS")
    files = "".join(re.findall(r"(\w)\.cu\(\d+\): warning\n", graph.scons("-j2").output))
    assert files in ("a" * 300 + "b" * 300, "b" * 300 + "a" * 300)


def test_a_projects_own_command(graph):
    graph.write("k.cu", '#define NAME "h.h"\n#include NAME\n')
    graph.write("h.h", "")
    graph.sconstruct("env.Object('k.cu')", CPPDEFINES={"V": "1,2"})
    graph.scons()
    expected = (graph / "k.cu.o").read_text()
    graph.sconstruct("env['NVCCCOM'] += ' && touch ran'; env.Object('k.cu')", CPPDEFINES={"V": "1,2"})
    assert "&& touch ran" in graph.scons().output
    assert (graph / "ran").exists() and (graph / "k.cu.o").read_text() == expected
    assert graph.is_up_to_date()
    graph.write("h.h", "int edited;")
    assert not graph.is_up_to_date()


def test_comstr_replaces_the_command(graph):
    graph.sconstruct("env.PTX('k.cu')", PTXCOMSTR="PTX of $SOURCE")
    graph.write("k.cu", kernel())
    assert graph.scons().output == "PTX of k.cu\n"


def test_prebuilt_ptx_needs_no_toolkit_and_survives_cleaning(graph):
    graph.sconstruct("env.CudaRule('*.cu', prebuilt=True); print(*env.PTX('k.cu'))", NVCC="/absent/nvcc")
    graph.write("k.cu", kernel())
    graph.write("k.ptx", ".target sm_80\n")
    assert graph.scons().output.startswith("k.ptx\n")
    graph.scons("-c")
    assert (graph / "k.ptx").exists()


@pytest.mark.core
@pytest.mark.parametrize("rdc", [False, True])
def test_ptx_that_ptxas_cannot_parse_is_an_error(project, rdc):
    project.write("k.cu", '__global__ void k() { asm("not_an_instruction;"); }\n')
    project.sconstruct("env.PTX('k.cu')", CUDA_RDC=rdc)
    assert "not_an_instruction" in project.fails()
    assert not (project / "k.sm_80.ptx").exists()
    project.sconstruct("env.PTX('k.cu')", CUDA_RDC=rdc, CUDA_CHECK_PTX=False)
    assert project.scons().compiled == ["k.sm_80.ptx"]


@pytest.mark.long
@pytest.mark.core
def test_every_kind_of_output(project):
    project.sconstruct(
        """
        env.StaticLibrary('k', 'k.cu'); env.CudaSharedObject('in.cpp')
        env.PTX('k.cu'); env.Cubin('k.cu'); env.Fatbin('k.cu')
        """,
        CUDA_ARCHS="90a",
    )
    project.write("k.cu", kernel())
    project.write("in.cpp", kernel("other"))
    assert "ptxas info" not in project.scons().output
    assert " T scale" in project.run("nm", "libk.a").output
    assert " T other" in project.run("nm", "in.os").output
    assert ".target sm_90a" in (project / "k.sm_90a.ptx").read_text()
    assert (project / "k.sm_90a.cubin").read_bytes().startswith(b"\x7fELF")
    assert (project / "k.fatbin").read_bytes().startswith(b"\x50\xed\x55\xba")
    project.scons("-c", "arch=80")
    left = {path.name for path in project.folder.iterdir() if not path.name.startswith(".")}
    assert left == {"SConstruct", "k.cu", "in.cpp"}


@pytest.mark.long
def test_a_compile_error_is_shown_and_leaves_no_file(project):
    project.sconstruct("env.Object('k.cu')")
    project.write("k.cu", '__global__ void k() { asm("not_an_instruction;"); }\n')
    assert "nvcc failed on k.cu for sm_80" in project.fails(), "ptxas fails late, after many temporary files"
    assert [path.name for path in project.folder.glob("k.*")] == ["k.cu"]


@pytest.mark.slow
def test_cutlass_examples_build_where_they_lie(project):
    from importlib.util import find_spec

    cutlass = Path(find_spec("cutlass_library").origin).parent / "source"
    project.sconstruct(
        f"""
        tutorial = Dir({str(cutlass / "examples/cute/tutorial")!r})
        env.VariantDir('build', tutorial, duplicate=False)
        env.CudaRule('hopper/', supports='sm_90a')
        sources = env.CudaSources('build/hopper/wgmma_sm90.cu', 'build/tiled_copy.cu')
        env.StaticLibrary('tutorial', sources)
        env.PTX(sources[0])
        """,
        CUDA_ARCHS="90",
        CPPPATH=[str(cutlass / "include"), str(cutlass / "tools/util/include")],
        NVCCFLAGS="-std=c++17 --expt-relaxed-constexpr",
    )
    assert len(project.scons().compiled) == 3
    assert "wgmma.mma_async" in (project / "build/hopper/wgmma_sm90.sm_90a.ptx").read_text()
    assert "gemm_device" in project.run("nm", "libtutorial.a").output
    assert project.is_up_to_date()
    assert not list(cutlass.glob("examples/cute/tutorial/**/*.nvcc"))


@pytest.mark.core
def test_ptx_for_an_a_architecture_is_checked_on_every_toolkit(project):
    project.write("k.cu", "__device__ int elsewhere();\n__global__ void k(int* x) { *x = elsewhere(); }\n")
    project.sconstruct("env.PTX('k.cu')", CUDA_ARCHS="sm_90a")
    project.scons()
    assert ".target sm_90a" in (project / "k.sm_90a.ptx").read_text()
    project.write("k.cu", '__global__ void k() { asm("not_an_instruction;"); }\n')
    assert "not_an_instruction" in project.fails()
    assert not (project / "k.sm_90a.ptx").exists()
