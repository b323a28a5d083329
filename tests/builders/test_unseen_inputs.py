"""Inputs that neither the scanner nor a dependency file shows."""

import os
import shutil
import subprocess

import pytest

from support.project import Project, kernel, need, scons_command
from support.standin import make_toolkit

BY_MACRO = "#define NAME {}\n#include NAME\nint value = V;\n"


def value(project, name="k.cu.o"):
    return (project / name).read_text().partition("int value = ")[2].partition(";")[0]


@pytest.mark.parametrize(
    ("source", "before", "after", "expected"),
    [
        ("by macro", "", "mv b/v.h b/gone.h", "3"),
        ("by macro", "", "cp new.h a/v.h", "1"),
        ("by macro", "", "rmdir a; mv shadows a", "1"),
        ("by macro", "cp new.h a/v.h", "rm a/v.h", "2"),
        ("scanned", "cp new.h a/v.h", "rm a/v.h", "2"),
    ],
)
def test_headers_that_come_and_go_during_the_compile(graph, source, before, after, expected):
    graph.write(
        "k.cu", BY_MACRO.format("<v.h>") if source == "by macro" else "#include <v.h>\nint value = V;\n"
    )
    for name, number in {"new.h": 1, "shadows/v.h": 1, "b/v.h": 2, "c/v.h": 3}.items():
        graph.write(name, f"#define V {number}\n")
    (graph / "a").mkdir()
    graph.program("meanwhile", f'test -e done && exec "$@"\n{before}\n"$@"\n{after}\ntouch done')
    graph.sconstruct("env.Object('k.cu', NVCCCOM='./meanwhile ' + env['NVCCCOM'])", CPPPATH=["a", "b", "c"])
    assert "changed during the build" in graph.scons().output
    graph.scons()
    assert value(graph) == expected and graph.is_up_to_date()


def test_a_line_directive_names_no_vanished_header(graph):
    graph.write("k.cu", '#line 1 "k.cu.in"\n')
    graph.program("listing", "\"$@\" && sed -i '$s/$/ \\\\\\n    k.cu.in/' k.cu.o.nvcc.d")
    graph.sconstruct("env.Object('k.cu')", NVCC_LAUNCHER="./listing")
    assert "changed during" not in graph.scons().output and graph.is_up_to_date()


@pytest.mark.long
@pytest.mark.parametrize("way", ["launcher", "link"])
def test_ccache_sees_host_only_code_and_new_shadows(project, nvcc, tmp_path, way):
    ccache = need(shutil.which("ccache"), "ccache")
    text = "#include <v.h>\n#ifdef __CUDA_ARCH__\n#else\nint main() {{ return V + {}; }}\n#endif\n"
    (project / "nvcc").symlink_to(ccache)
    variables = {"NVCC_LAUNCHER": "ccache"} if way == "launcher" else {"NVCC": "./nvcc"}
    project.sconstruct(
        f"env['ENV']['CCACHE_DIR'] = '{tmp_path}/ccache'; env['ENV']['CCACHE_SLOPPINESS'] = "
        f"'include_file_mtime,include_file_ctime'; env.PrependENVPath('PATH', '{os.path.dirname(nvcc)}')\n"
        "env.Program('k.cu')",
        CPPPATH=["a", "b"],
        **variables,
    )
    edits = [("b/v.h", "#define V 10\n", 11), ("k.cu", text.format(2), 12), ("a/v.h", "#define V 20\n", 22)]
    project.write("k.cu", text.format(1))
    for name, content, status in edits:
        project.write(name, content)
        project.scons()
        assert project.run("./k").status == status


@pytest.mark.long
def test_ccache_sees_a_shadow_of_a_header_that_a_macro_names_without_a_record(graph, tmp_path):
    need(shutil.which("ccache"), "ccache")
    environ = {
        "CCACHE_DIR": f"{tmp_path}/ccache",
        "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime",
        "STANDIN_IS_THOROUGH": "1",
    }
    graph.write("k.cu", BY_MACRO.format("<v.h>"))
    graph.sconstruct(
        f"env['ENV'].update({environ}); env.Object('k.cu')", CPPPATH=["a", "b"], NVCC_LAUNCHER="ccache"
    )
    for folder, number in (("b", "1"), ("a", "2")):
        graph.write(f"{folder}/v.h", f"#define V {number}\n")
        graph.scons()
        assert value(graph) == number and graph.is_up_to_date()
        graph.scons("-c")


@pytest.mark.long
def test_ccache_sees_a_file_that_a_dependency_tests_for_without_a_record(project, tmp_path):
    need(shutil.which("ccache"), "ccache")
    environ = {
        "CCACHE_DIR": f"{tmp_path}/ccache",
        "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime",
    }
    project.write("tree/lib.h", "#if __has_include(<part.h>)\n#define V 2\n#else\n#define V 1\n#endif\n")
    project.write("k.cu", "#include <lib.h>\nint main() { return V; }\n")
    project.sconstruct(
        f"env['ENV'].update({environ}); env.Program('k.cu', CUDA_DEPS=env.CudaHeaders('tree'))",
        CPPPATH=["inc"],
        NVCC_LAUNCHER="ccache",
    )
    part = project.write("inc/part.h", "")
    for status in (2, 1):
        project.scons()
        assert project.run("./k").status == status
        project.scons("-c")
        part.unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("wrapper", "edited", "text"),
    [
        ('exec "$(dirname "$0")/real" "$@"', "real", '#!/bin/sh\n# another version\nexec g++ "$@"\n'),
        ('exec g++ $(cat "$(dirname "$0")/flags") "$@"', "flags", "-DNEW"),
    ],
)
def test_the_compiler_behind_a_wrapper_is_watched(graph, wrapper, edited, text):
    graph.write("k.cu", "")
    graph.program("bin/real", 'exec g++ "$@"')
    graph.write("bin/flags", "")
    graph.sconstruct("env.Object('k.cu')", CXX=graph.program("bin/g++", wrapper))
    graph.scons()
    assert graph.is_up_to_date()
    graph.write(f"bin/{edited}", text)
    assert graph.scons().compiled == ["k.cu.o"]


def test_a_wrapper_of_nvcc_may_turn_to_another_toolkit(graph, tmp_path):
    graph.write("k.cu", "")
    graph.sconstruct("env.Object('k.cu')", NVCC=graph.program("nvcc", f'exec $(cat {graph / "choice"}) "$@"'))
    for version in ("12.9.1", "13.0.2"):
        graph.write("choice", f"{make_toolkit(tmp_path / version, version)}/bin/nvcc")
        graph.scons()
        assert version in (graph / "k.cu.o").read_text()


@pytest.mark.long
@pytest.mark.parametrize("flags", ["--options-file flags.txt", "-Xcompiler=@flags.txt", "generated"])
def test_include_folders_in_a_file_of_options_are_scanned(project, flags):
    project.write("k.cu", "#include <v.h>\n" + kernel("NAME"))
    project.write("b/v.h", "#define NAME old_name\n")
    if flags == "generated":
        project.sconstruct(
            "env.PTX('k.cu'); env.Textfile('made.txt', ['-Ia', '-Ib'])", NVCCFLAGS="-optf made.txt"
        )
    else:
        project.write("flags.txt", "-Ia -Ib")
        project.sconstruct("env.PTX('k.cu')", NVCCFLAGS=flags)
    project.scons()
    assert project.is_up_to_date()
    project.write("a/v.h", "#define NAME new_name\n")
    project.scons()
    assert "new_name" in (project / "k.sm_80.ptx").read_text()


@pytest.mark.parametrize("flags", ["-Xptxas=--options-file=flags.txt", "-Xptxas -optf,outer.txt"])
def test_the_options_file_of_ptxas_is_a_dependency(graph, flags):
    graph.write("k.cu", "")
    graph.write("outer.txt", "-optf flags.txt")
    graph.sconstruct("env.Cubin('k.cu')", NVCCFLAGS=flags)
    for level in "03":
        graph.write("flags.txt", f"-O{level}")
        assert graph.scons().compiled == ["k.sm_80.cubin"]


@pytest.mark.long
def test_a_file_that_a_dependency_tests_for_appears(graph):
    graph.write(
        "tree/include/lib.h", "#if __has_include(<part.h>)\n#define V 2\n#else\n#define V 1\n#endif\n"
    )
    graph.write("tree/tools/util/include/empty.h", "")
    graph.write("k.cu", "#include <lib.h>\nint value = V;\n")
    graph.sconstruct(
        "CacheDir('../cachedir'); env.Object('k.cu', CUDA_DEPS=env.CudaCutlass(path='tree'), CPPPATH=['inc'])"
    )
    graph.scons()
    graph.write("inc/part.h", "")
    graph.scons()
    assert value(graph) == "2" and graph.is_up_to_date()
    graph.scons("-c")
    graph.scons()
    assert value(graph) == "2"
    (graph / "inc/part.h").unlink()
    graph.scons()
    assert value(graph) == "1"


@pytest.mark.parametrize("flags", ["-Ia/inc -Ib/inc", "-isystem a/inc -isystem b/inc"])
def test_a_macro_names_a_header_above_the_include_folders(graph, flags):
    graph.write("k.cu", BY_MACRO.format("<../cfg.h>"))
    for name in ("a/inc/keep", "b/inc/keep"):
        graph.write(name, "")
    graph.sconstruct("env.Object('k.cu')", CCFLAGS=flags.split())
    for folder, number in (("b", "1"), ("a", "2")):
        graph.write(f"{folder}/cfg.h", f"#define V {number}\n")
        graph.scons()
        assert value(graph) == number and graph.is_up_to_date()


PASTING = """
#define QUOTE(x) #x
#define STR(x) QUOTE(x)
#define GLUE(a, b) a ## b
#define CAT(a, b) GLUE(a, b)
#define PART(name) <parts/name.h>
#define HAS_PART(name) \\
    __has_include(<parts/name.h>)
#define IS_TUNED __has_include(STR(CAT(tune_, BOARD).h))
#define FOREVER(x) FOREVER((x))
"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("condition", "name", "place"),
    [
        ("__has_include(STR(CAT(tune_, BOARD).h))", "tune_big.h", "k.h"),
        ("__has_include(STR(CAT(tune_, __CUDA_ARCH__).h))", "inc/tune_800.h", "k.h"),
        ("defined(BOARD) && __has_include(PART(BOARD))", "inc/parts/big.h", "k.h"),
        ("HAS_PART(fast)", "inc/parts/fast.h", "k.h"),
        ("IS_TUNED", "inc/tune_big.h", "k.h"),
        ("__has_include(__STRING(odd.h))", "inc/odd.h", "k.h"),
        ("__has_include(PART(BOARD))", "inc/parts/big.h", "tree/k.h"),
    ],
)
def test_has_include_of_a_name_that_macros_paste_together(project, condition, name, place):
    unused = "#ifdef NEVER\n#if __has_include(FOREVER(x))\n#endif\n#endif\n"
    project.write(place, f"{PASTING}{unused}#if {condition}\n#define V 222\n#else\n#define V 111\n#endif\n")
    project.write("tree/keep.h", "")
    project.write("k.cu", '#include "k.h"\n__global__ void k(int* x) { *x = V; }\n')
    project.sconstruct(
        "env.PTX('k.cu', CUDA_DEPS=env.CudaHeaders('tree'))", CPPPATH=["inc"], CPPDEFINES={"BOARD": "big"}
    )
    for edit, expected in (
        (lambda: None, ", 111;"),
        (lambda: project.write(name, ""), ", 222;"),
        ((project / name).unlink, ", 111;"),
    ):
        edit()
        project.scons()
        assert expected in (project / "k.sm_80.ptx").read_text() and project.is_up_to_date()


def with_sysroot(project, number):
    """Its inner.h is named only by another system header."""
    project.write("sysroot/usr/include/outer.h", "#include <inner.h>\n")
    project.write("sysroot/usr/include/inner.h", f"#define V {number}\n")
    project.write("k.cu", "#include <outer.h>\nint value = V;\n")
    project.sconstruct("CacheDir('../cachedir'); env.Object('k.cu')", CCFLAGS="--sysroot=sysroot")
    return project.scons().compiled


@pytest.mark.long
def test_system_headers_are_watched_after_a_cache_hit_and_a_lost_record(graph, tmp_path):
    other = Project(tmp_path / "other", "unused")
    other.environ = graph.environ
    assert with_sysroot(graph, 1) and not with_sysroot(other, 1)
    assert with_sysroot(other, 2) and value(other) == "2" and other.is_up_to_date()
    (graph / "k.cu.o.nvcc").unlink()
    assert with_sysroot(graph, 3) and value(graph) == "3"
    graph.write("sysroot/usr/local/include/inner.h", "#define V 4\n")
    graph.scons()
    assert value(graph) == "4" and graph.is_up_to_date()


@pytest.mark.parametrize(
    ("edit", "undo"),
    [
        ("echo '#define V 2' > {inner}", "echo '#define V 1' > {inner}"),
        ("touch inc/part.h", "rm inc/part.h"),
    ],
    ids=["edited", "tested for"],
)
@pytest.mark.parametrize("tree", ["sysroot/usr/include", "tree"])
def test_an_unscanned_header_changes_between_two_compiles_and_back(graph, tree, edit, undo):
    """It is hashed once for both."""
    inner = f"{tree}/inner.h"
    graph.write(
        f"{tree}/outer.h", "#if __has_include(<part.h>)\n#define V 2\n#else\n#include <inner.h>\n#endif\n"
    )
    graph.write(inner, "#define V 1\n")
    graph.write("inc/keep", "")
    for name in "ab":
        graph.write(f"{name}.cu", "#include <outer.h>\nint value = V;\n")
    graph.sconstruct(
        f"""
        env['CUDA_DEPS'] = [env.CudaHeaders('tree')] if {tree == "tree"} else []
        edit = "{edit.format(inner=inner)}; sleep 0.1; touch between"
        env.Requires(env.Object('b.cu'), env.Command('between', env.Object('a.cu'), edit))
        """,
        CCFLAGS="--sysroot=sysroot",
        CPPPATH=["inc"],
    )
    assert "changed during the build" in graph.scons().output and value(graph, "b.cu.o") == "2"
    graph.run("sh", "-c", undo.format(inner=inner))
    graph.scons()
    assert value(graph, "b.cu.o") == "1" and graph.is_up_to_date()


def test_the_variant_copy_of_a_removed_shadow_is_no_edit(graph):
    graph.write("src/k.cu", '#include "v.h"\n')
    graph.write("src/v.h", "")
    graph.write("src/inc/v.h", "#define V 1\n")
    graph.sconstruct("VariantDir('build', 'src'); env.Object('build/k.cu', CPPPATH=['build/inc'])")
    graph.scons()
    (graph / "src/v.h").unlink()
    graph.write("src/k.cu", BY_MACRO.format("<v.h>"))
    assert "changed during" not in graph.scons().output and graph.is_up_to_date()


@pytest.mark.long
def test_the_record_grows_linearly_with_the_headers(graph):
    sizes = []
    for count in (40, 400):
        for index in range(count):
            graph.write(f"inc/d{index}/h{index}.h", '#include "config.h"\n')
            graph.write(f"inc/d{index}/config.h", "")
        graph.write("inc/all.h", "".join(f"#include <d{index}/h{index}.h>\n" for index in range(count)))
        graph.write("k.cu", "#define CONFIG <all.h>\n#include CONFIG\n")
        graph.sconstruct("env.Object('k.cu')", CPPPATH=["inc"])
        graph.scons()
        sizes.append((graph / "k.cu.o.nvcc").stat().st_size)
    assert sizes[1] < 12 * sizes[0] and graph.is_up_to_date()


@pytest.mark.long
@pytest.mark.toolkit(since="12.9")
def test_two_projects_with_one_file_name_link(project):
    for name in ("one", "two"):
        project.write(
            f"{name}/k.cu", f"static __global__ void {name}() {{}}\nstatic void* used = (void*){name};\n"
        )
        project.sconstruct("env.Object('k.cu')", CUDA_RDC=True)
        (project / "SConstruct").rename(project / name / "SConstruct")
        project.scons(cwd=name)
    project.write("main.cpp", "int main() {}")
    project.sconstruct("env.Program('app', ['main.cpp', 'one/k.cu.o', 'two/k.cu.o'])", CUDA_RDC=True)
    project.scons()
    assert project.run("./app").status == 0


def test_an_error_in_host_only_code_fails_an_image_with_and_without_reuse(project):
    project.write("k.cu", "#define F(a, b) a\n#ifndef __CUDA_ARCH__\nint x = F(1);\n#endif\n")
    for reuse in (True, False):
        project.sconstruct("env.Cubin('k.cu')", CUDA_REUSE=reuse)
        assert 'macro "F" requires 2 arguments' in project.fails()


def test_an_interactive_session_forgets_a_mended_error(graph):
    graph.write("k.cu", '#include "v.h"\nint value = V;\n')
    graph.write("v.h", "#define V 1\n".encode("utf-16"))
    graph.write("mended.h", "#define V 2\n")
    graph.sconstruct("env.StaticLibrary('k.cu')")
    commands = "build libk.a\nshell cp mended.h v.h\nbuild libk.a\nexit\n"
    command = [*scons_command(), "-Q", "--interactive"]
    done = subprocess.run(
        command, input=commands, cwd=graph.folder, env=graph.environ, capture_output=True, text=True
    )
    assert done.stderr.count("is UTF-16") == 1 and value(graph) == "2"


@pytest.mark.parametrize(
    "setting", [{"NVCCFLAGS": "-optf flags.txt"}, {"CUDA_WATCH": ["flags.txt"]}], ids=str
)
def test_an_unlisted_input_that_is_saved_during_the_build_and_put_back(graph, setting):
    graph.write("k.cu", "")
    graph.write("flags.txt", "-DV=1")
    graph.program("meanwhile", 'test -e done || echo -DV=2 > flags.txt\ntouch done\nexec "$@"')
    graph.sconstruct("env.Object('k.cu', NVCCCOM='./meanwhile ' + env['NVCCCOM'])", **setting)
    assert "flags.txt changed during the build" in graph.scons().output
    graph.write("flags.txt", "-DV=1")
    assert graph.scons().compiled == ["k.cu.o"] and graph.is_up_to_date()


def test_a_header_counts_again_once_it_is_no_longer_ignored(graph):
    graph.write("k.cu", BY_MACRO.format('"v.h"'))
    graph.write("v.h", "#define V 1\n")
    graph.sconstruct("env.Ignore(env.Object('k.cu'), 'v.h')")
    graph.scons()
    graph.write("v.h", "#define V 2\n")
    assert graph.is_up_to_date()
    graph.sconstruct("env.Object('k.cu')")
    graph.scons()
    assert value(graph) == "2"


def test_a_header_that_is_generated_midway_costs_no_cache_entry(graph):
    graph.write("a.cu", '#include "own.h"\n#include <cstddef>\n')
    graph.write("own.h", "")
    graph.write("b.cu", '#if __has_include("config.h")\n#include "config.h"\n#endif\n')
    graph.sconstruct(
        """
        CacheDir('../cachedir')
        first = env.Object('a.cu')
        env.Depends(env.Textfile('gen/config.h', ['// made']), first)
        env.Object('b.cu')
        """,
        CPPPATH=["gen"],
    )
    assert graph.scons().compiled == ["a.cu.o", "b.cu.o"]
    graph.scons("-c")
    assert graph.scons().compiled == []
