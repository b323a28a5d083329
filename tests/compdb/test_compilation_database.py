import json
import shlex
import shutil

import pytest

from scons_nvcc.compdb.clang import cuda_flags, source_flags
from scons_nvcc.cuda.spellings import parse_arch
from scons_nvcc.toolchain.options import options
from support import docs
from support.project import need


def entries(graph, name="compile_commands.json"):
    listed = json.loads((graph / name).read_text(encoding="utf-8"))
    assert all(entry["directory"] == str(graph.folder) for entry in listed)
    return {entry["output"]: (entry["file"], shlex.split(entry["command"])) for entry in listed}


def test_it_holds_every_source_wherever_the_call_stands(graph):
    for name in ("a.c", "b.cpp", "k.cu", "only ptx é.cu", "cuda.cpp"):
        graph.write(f"src/{name}", "")
    graph.sconstruct(
        "env.VariantDir('out', 'src')\n"
        "env.Append(CPPPATH=['src'], CXXFLAGS=['-std=c++17', '-fconcepts'], CCCOMSTR='CC')\n"
        "env.Append(CPPDEFINES=[('N', ARGUMENTS.get('n', 1))], NVCCFLAGS=['-DM=2', '--use_fast_math'])\n"
        "env.Program('out/app', ['out/a.c', 'out/k.cu'])\n"
        + docs.example("existing-projects.md", "database")
        + "env.Clone(SHCXXCOM='${TEMPFILE(\"$SHCXX -c $SOURCES\")}', MAXLINELENGTH=1)"
        ".SharedObject('out/b.cpp')\n"
        "env.PTX(['out/k.cu', 'out/only ptx é.cu'])\n"
        "env.CudaObject('out/cuda.cpp')\n",
        CUDA_ARCHS="sm_90a sm_80",
    )
    assert graph.scons("compile_commands.json").output == "Writing compile_commands.json\n"
    found = entries(graph)
    assert [file for file, _ in found.values()] == [
        f"src/{name}" for name in ("a.c", "b.cpp", "cuda.cpp", "k.cu", "only ptx é.cu")
    ]
    assert found["out/a.o"][1][0] == "gcc" and "-DN=1" in found["out/a.o"][1]
    assert found["out/b.os"][1] == ["g++", "-c", "src/b.cpp"]
    words = found["out/k.cu.o"][1]
    assert {"cuda", "--cuda-gpu-arch=sm_80", "-DN=1", "-DM=2", "-Isrc", "-std=c++17"} <= set(words)
    assert not any("fast_math" in word or "concepts" in word for word in words)
    assert graph.is_up_to_date("compile_commands.json")
    graph.scons("compile_commands.json", "n=3")
    assert "-DN=3" in entries(graph)["out/k.cu.o"][1]


def test_it_obeys_the_stock_tools_settings_and_lives_beside_it(graph):
    graph.write("a.c", "")
    graph.write("k.cu", "")
    graph.sconstruct(
        """
        env.Tool('compilation_db')
        for variant in ('x', 'y'):
            env.Object(f'{variant}/a', 'a.c')
            env.Object(f'{variant}/k', 'k.cu')
        env.CudaCompilationDatabase('y.json', COMPILATIONDB_PATH_FILTER='*/y/?.*o',
                                    COMPILATIONDB_USE_ABSPATH=True)
        """
    )
    graph.scons("y.json")
    assert [file for file, _ in entries(graph, "y.json").values()] == [
        str(graph / "a.c"),
        str(graph / "k.cu"),
    ]


def test_the_flags_of_an_options_file_are_listed(graph):
    graph.write("k.cu", "")
    graph.write("flags.txt", "-I inc -DFROM_FILE=1 -optf more.txt")
    graph.write("more.txt", "--undefine-macro GONE -Xcompiler=-DHOST")
    graph.sconstruct("env.Object('k.cu', NVCCFLAGS='-optf flags.txt'); env.CudaCompilationDatabase()")
    graph.scons("compile_commands.json")
    assert " -Iinc -DFROM_FILE=1 -UGONE -DHOST " in (graph / "compile_commands.json").read_text()


def test_nvccs_lists_become_single_flags():
    nvcc = ["-I", "a,b", "--std", "c++20", "-Xcompiler=-Wall,-DH", "--pre-include=p.h", "-UX", "-lineinfo"]
    assert source_flags(["-isystem", "s", "-march=native"], options(nvcc)) == [
        *("-isystem", "s", "-Ia", "-Ib", "-std=c++20", "-DH", "-includep.h", "-UX")
    ]


@pytest.mark.parametrize("prelude", ["", "try: 1 / 0\nexcept Exception as error: kept = error\n"])
def test_it_is_the_same_when_the_objects_are_built_first(graph, prelude):
    graph.write("lib/a.c", "")
    graph.write("lib/k.cu", "")
    graph.write("lib/SConscript", "Import('env')\nenv.Object(['a.c', 'k.cu'], CPPPATH=['include'])")
    graph.sconstruct(prelude + "env.CudaCompilationDatabase()\nSConscript('lib/SConscript', 'env')")
    graph.scons("lib", "compile_commands.json")
    assert ["-Ilib/include" in words for _, words in entries(graph).values()] == [True, True]
    assert graph.is_up_to_date()


def test_configure_checks_are_left_out_and_sources_with_such_names_are_not(graph):
    for name in ("conftest_io.cpp", "conftest_1.cu"):
        graph.write(name, "")
    graph.sconstruct(
        """
        checks = env.Configure()
        assert checks.TryCompile('int x;', '.cu') and checks.TryCompile('int x;', '.cpp')
        env = checks.Finish()
        env.CudaRule('conftest_1.cu', flags='-DRULE')
        env.Object(['conftest_io.cpp', env.CudaSources()])
        env.CudaCompilationDatabase()
        """
    )
    graph.scons("compile_commands.json")
    found = entries(graph)
    assert list(found) == ["conftest_1.cu.o", "conftest_io.o"] and "-DRULE" in found["conftest_1.cu.o"][1]


@pytest.mark.long
@pytest.mark.core
def test_clangd_reads_a_launch(project):
    clangd = need(shutil.which("clangd"), "clangd")
    project.write(
        "k.cu", "__global__ void k(int* x) { x[threadIdx.x] = 1; }\nvoid run() { k<<<1, 1>>>(0); }\n"
    )
    project.sconstruct("env.Object('k.cu')\nenv.CudaCompilationDatabase()")
    project.scons("compile_commands.json")
    checked = project.run(clangd, "--check=k.cu", "--check-locations=false")
    assert checked.status == 0 and " 0 errors" in checked.output, checked.output


@pytest.mark.parametrize(
    ("arch", "for_clang"), [("90a", "90a"), ("100f", "100"), ("107a", "103"), ("130", "121")]
)
def test_clang_gets_an_architecture_that_it_knows(arch, for_clang):
    assert f"--cuda-gpu-arch=sm_{for_clang}" in cuda_flags("/cuda", parse_arch(arch), rdc=False)
