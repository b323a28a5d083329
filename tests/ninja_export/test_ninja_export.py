"""After SCons has written build.ninja, ninja alone is right."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from support.docs import example
from support.git import Repository
from support.project import kernel, need, scons_command

NINJA = "SetOption('experimental', 'ninja')\nenv.Tool('ninja')\n"


class Ninja:
    def __init__(self, project):
        self._project = project
        self._program = need(shutil.which("ninja"), "ninja")
        has_package = subprocess.run([scons_command()[0], "-c", "import ninja"]).returncode == 0
        need(has_package, "the Python package ninja")

    def export(self, *arguments):
        output = self._project.scons("--disable-execute-ninja", *arguments).output
        # That rule would start SCons's daemon.
        assert ": TEMPLATE" not in self._project.run(self._program, "-t", "targets", "all").output
        return output

    def run(self, *targets):
        """Without the variables that SCons was given."""
        return self._project.run(self._program, "-j1", *targets, NVCC=None, PYTHONPATH=None)

    def build(self):
        first = self.run()
        assert first.status == 0 and "Traceback" not in first.output, first.output
        second = self.run("-d", "explain")
        assert "no work to do" in second.output, second.output
        return first.output

    def fails(self, target):
        run = self.run(target)
        assert run.status != 0 and "Traceback" not in run.output, run.output
        return run.output


@pytest.fixture
def ninja(project):
    return Ninja(project)


def replace(project, name, text):
    """As editors do, which breaks a hard link."""
    os.replace(project.write(f"{name}.new", text), project / name)


@pytest.mark.long
def test_programs_follow_headers_and_options_files(project, ninja):
    project.write("src/a.h", "#define A 1\n")
    project.write("src/b c.h", "#define B 2\n")
    project.write("flags.txt", "-DC=4\n")
    source = '#include "a.h"\n#define NAME "b c.h"\n#include NAME\n__device__ int f();\n'
    body = "__global__ void k(int* x) { *x = f(); }\nint value() { return A + B + C; }\n"
    project.write("src/k.cu", source + body)
    project.write("f.cu", "__device__ int f() { return 1; }\n")
    project.write("main.cpp", "int value();\nint main() { return value(); }\n")
    project.sconstruct(
        example("existing-projects.md", "ninja")
        + "env.VariantDir('build', 'src')\n"
        + "env.CudaRule('f.cu', memory='1G')\n"
        + "env.Program('app', ['main.cpp', 'build/k.cu'], LIBS=[env.StaticLibrary('f', 'f.cu')])\n",
        CUDA_RDC=True,
        CUDA_MEMORY="1G",
        NVCCFLAGS=["--options-file", "flags.txt"],
    )
    assert "scons-nvcc" not in ninja.export()
    output = ninja.build()
    assert "with SCons" not in output and "ptxas info" not in output
    assert project.run("./app").status == 7 and "pool = cuda_memory" in (project / "build.ninja").read_text()

    replace(project, "src/b c.h", "#define B 10\n")
    output = ninja.build()
    assert project.run("./app").status == 15 and " -dlink " in output and "Compiling f.cu.o" not in output

    (project / "src/a.h").unlink()
    replace(project, "src/k.cu", source.replace('#include "a.h"', "#define A 20") + body)
    project.write("flags.txt", "-DC=40\n")
    ninja.build()
    assert project.run("./app").status == 70

    project.write("f.cu", "__device__ int g() { return 1; }\n")
    assert "Undefined reference" in ninja.fails("app")


@pytest.mark.long
def test_images_and_the_steps_that_are_left_to_scons(project, ninja):
    project.write("low/v.h", "#define V 1001\n")
    project.write("high/other.h", "")
    project.write("w.h", "#define W 0\n")
    text = '#include <v.h>\n#include NAME\nextern "C" __global__ void k(int* x) { *x = V + W; }\n'
    project.write("k.cu", '#define NAME "w.h"\n' + text)
    project.write("main.cpp", '#include "kernels.h"\nint main() {}\n')
    project.write(
        "SConstruct",
        "import scons_nvcc\nenv = Environment(CUDA_ARCHS='80', CPPPATH=['high', 'low'])\n"
        + NINJA
        + """env.Tool(scons_nvcc.generate)
env.CudaEmbed('kernels.h', env.PTX('k.cu'))
env.Object('main.cpp')
env.CudaReport('report.json', [env.Cubin('k.cu'), env.Fatbin('k.cu')])
env.PTX('own', 'k.cu', PTXCOM=env['PTXCOM'] + ' && echo // mine >> $TARGET')
""",
    )
    ninja.export()
    output = ninja.build()
    assert "Compiling k.sm_80.ptx" in output and "Building own.sm_80.ptx with SCons" in output
    assert "// mine" in (project / "own.sm_80.ptx").read_text()
    assert '"registers"' in (project / "report.json").read_text()

    for name, text, result in (("w.h", "#define W 1000\n", 2001), ("high/v.h", "#define V 3\n", 1003)):
        project.write(name, text)
        before = [(project / each).read_bytes() for each in ("kernels.h", "k.sm_80.cubin", "k.fatbin")]
        assert "Compiling main.o" in ninja.build()
        assert all(f" {result};" in (project / f"{stem}.sm_80.ptx").read_text() for stem in ("k", "own"))
        assert all(
            (project / each).read_bytes() not in before for each in ("kernels.h", "k.sm_80.cubin", "k.fatbin")
        )


@pytest.mark.long
def test_checks_still_fail_and_targets_before_the_ninja_tool_are_kept(project, ninja):
    project.write("bad.cu", '__global__ void k() { asm("no_such_instruction;"); }\n')
    project.write("heavy.cu", kernel())
    project.write("new.cu", kernel())
    project.write("lib.cu", kernel() + 'extern "C" int answer() { return 42; }\n')
    project.sconstruct(
        """env.CudaRule('heavy.cu', register_budget=1)
env.CudaRule('new.cu', supports='>=90')
env.PTX('bad.cu'); env.Cubin('heavy.cu'); env.StaticLibrary('empty', 'new.cu')
env.PTX('unknown', 'lib.cu', CUDA_ARCHS='sm_9')
env.SharedLibrary('answer', 'lib.cu', CUDA_RDC=True, NVCCDLINKCOM=env['NVCCDLINKCOM'] + ' && touch mine')
"""
        + NINJA
    )
    ninja.export()
    assert "ptxas rejects" in ninja.fails("bad.sm_80.ptx") and not (project / "bad.sm_80.ptx").exists()
    assert "budget" in ninja.fails("heavy.sm_80.cubin")
    assert "has no file left" in ninja.fails("libempty.a")
    assert "sm_9" in ninja.fails("unknown.unresolved.ptx")
    run = ninja.run("libanswer.so")
    assert run.status == 0 and (project / "mine").exists(), run.output
    assert "no work to do" in ninja.run("libanswer.so").output
    script = "import ctypes; exit(ctypes.CDLL('./libanswer.so').answer())"
    assert project.run(sys.executable, "-c", script).status == 42


@pytest.mark.long
def test_a_launcher_a_dependency_zig_and_kept_files(project, ninja, tmp_path):
    need(shutil.which("ccache"), "ccache")
    repository = Repository(tmp_path / "upstream")
    commit = repository.commit({"include/dep.h": "#define DEP 1\n"})
    source = "#include <dep.h>\n#ifndef __CUDA_ARCH__\nint main() { return DEP + FROM_ENV + %d; }\n#endif\n"
    zig = "export fn z(x: [*]addrspace(.global) u32) callconv(.kernel) void { x[0] = %d; }\n"
    project.write("kept.cu", kernel())
    project.sconstruct(
        NINJA
        + f"""env['ENV'].update(CCACHE_DIR={str(tmp_path / "ccache")!r}, NVCC_APPEND_FLAGS='-DFROM_ENV=2')
dep = env.CudaGitDependency('dep', {repository.url!r}, {commit!r}, include=['include'])
env.Program('app', 'main.cu', CUDA_DEPS=[dep], NVCC_LAUNCHER='ccache')
env.PTX('z.zig')
env.PTX('kept.cu', NVCCFLAGS=['--keep', '--keep-dir=kept'])
env.CudaCompilationDatabase()
"""
    )
    for number in (100, 200):
        project.write("main.cu", source % number)
        project.write("z.zig", zig % number)
        if number == 100:
            project.scons()  # it runs ninja by itself
        else:
            assert "kept" not in ninja.build()
        assert project.run("./app").status == 3 + number
        assert f" {number};" in (project / "z.sm_80.ptx").read_text()
    assert (project / "kept/kept.cpp1.ii").exists()
    assert "main.cu" in (project / "compile_commands.json").read_text()


@pytest.mark.parametrize("script", ["", "env['ENV'] = dict(os.environ)\n"])
def test_only_the_variables_that_the_tool_reads_are_stored(graph, script):
    graph.write("k.cu", kernel())
    graph.program("launcher", 'echo "$SCCACHE_REDIS" > seen; exec "$@"')
    graph.sconstruct(script + NINJA + "env.CudaEmbed('k.h', env.PTX('k.cu'))", NVCC_LAUNCHER="./launcher")
    ninja = Ninja(graph)
    secrets = {"DATABASE_URL": "postgres://me:hunter2@db", "SCCACHE_REDIS": "redis://me:hunter2@cache"}
    graph.scons("--disable-execute-ninja", **secrets)
    graph.environ["SCCACHE_REDIS"] = "at the run"
    ninja.build()
    assert (graph / "seen").read_text() == "at the run\n"
    assert [
        path for path in graph.folder.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()
    ] == []


@pytest.mark.parametrize("folder", ["R&D", "it's; a*b <c>"])
def test_an_include_folder_with_an_odd_name(graph, folder):
    graph.write("k.cu", "#include <v.h>\n")
    graph.write(f"{folder}/other.h", "")
    graph.write("last/v.h", "int last;\n")
    graph.sconstruct(NINJA + "env.Object('k.cu')", CPPPATH=[folder, "last"])
    ninja = Ninja(graph)
    ninja.export()
    ninja.build()
    for text in ("int one;", "int two;"):
        graph.write(f"{folder}/v.h", text)
        ninja.build()
        assert text in (graph / "k.cu.o").read_text()
    (graph / folder / "v.h").unlink()
    ninja.build()
    assert "int last;" in (graph / "k.cu.o").read_text()


@pytest.mark.parametrize(
    ("text", "new"),
    [
        ('#include "v.h"', "src/v.h"),
        ('#define NAME "v.h"\n#include NAME', "src/v.h"),
        ("#include <sub/w.h>", "not yet/sub/w.h"),
        ("", "inc/stddef.h"),
        ('#if __has_include("maybe.h")\nint shadow;\n#endif', "src/maybe.h"),
    ],
)
@pytest.mark.parametrize("by_scons", [False, True])
def test_a_new_header_beside_the_outputs_is_noticed(graph, text, new, by_scons):
    graph.write("src/k.cu", text + "\n")
    for name in ("inc/v.h", "inc/sub/w.h"):
        graph.write(name, "")
    own = ", NVCCCOM='env ' + env['NVCCCOM']" if by_scons else ""
    graph.sconstruct(NINJA + f"env.Object('src/k.cu'{own})", CPPPATH=["not yet", "inc"])
    ninja = Ninja(graph)
    ninja.export()
    ninja.build()
    graph.write(new, "int shadow;\n")
    ninja.build()
    assert "int shadow" in (graph / "src/k.cu.o").read_text()
    (graph / new).unlink()
    ninja.build()
    assert "int shadow" not in (graph / "src/k.cu.o").read_text()


def test_an_edit_of_relocatable_code_gets_the_seed_of_a_clean_build(graph):
    graph.write("k.cu", "int one;\n")
    graph.sconstruct(NINJA + "env.Object('k.cu')", CUDA_RDC=True)
    ninja = Ninja(graph)
    ninja.export()
    ninja.build()
    before = set(re.findall(r"--frandom-seed=\d+", (graph / "build.ninja").read_text()))
    graph.write("k.cu", "int two;\n")
    ninja.build()
    after = set(re.findall(r"--frandom-seed=\d+", (graph / "build.ninja").read_text()))
    assert before != after == set(re.findall(r"--frandom-seed=\d+", ninja_free_command(graph)))


def ninja_free_command(project):
    project.sconstruct("env.Object('k.cu')", CUDA_RDC=True)
    return project.scons("-n").output
