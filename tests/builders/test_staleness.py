"""Never stale, never needless: what an edit rebuilds."""

import os

import pytest

from support.project import Project, kernel
from support.standin import make_toolkit

OBJECT = ["k.cu.o"]
BOTH = ["k.cu.o", "k.sm_80.ptx"]
BUILD = "env.Object('k.cu'); env.PTX('k.cu')"

WAYS_TO_INCLUDE = {
    "nested, any suffix": ('#include "outer.inl"', {}, "inc/h.h"),
    "an included .cu": ('#include "h.cu"', {}, "h.cu"),
    "under __CUDA_ARCH__": ("#if __CUDA_ARCH__ >= 800\n#include <h.h>\n#endif", {}, "inc/h.h"),
    "through a macro": ("#define NAME <h.h>\n#include NAME", {}, "inc/h.h"),
    "nested below a macro": ('#define NAME "outer.inl"\n#include NAME', {}, "inc/h.h"),
    "after a comment": ("/* why */ # /* more */ include <h.h>", {}, "inc/h.h"),
    "continued lines": ("#inc\\\nlude \\\n<h.h>", {}, "inc/h.h"),
    "-I in the flags": ("#include <h.h>", {"NVCCFLAGS": "-Iother", "CPPPATH": []}, "other/h.h"),
    "-isystem in host flags": ("#include <h.h>", {"CCFLAGS": "-isystem other", "CPPPATH": []}, "other/h.h"),
    "--pre-include": ("", {"NVCCFLAGS": "--pre-include h.h"}, "inc/h.h"),
    "-include in host flags": ("", {"CCFLAGS": "-include inc/h.h"}, "inc/h.h"),
    "CPATH": ("#include <h.h>", {"ENV": {"PATH": os.defpath, "CPATH": "other"}}, "other/h.h"),
    "#include_next": ("#include <next.h>", {"CPPPATH": ["inc", "other"]}, "other/next.h"),
}


def check_a_header_edit(project, way):
    text, variables, header = WAYS_TO_INCLUDE[way]
    project.sconstruct(BUILD, **{"CPPPATH": ["inc"], **variables})
    project.write("k.cu", f"{text}\n#ifndef FACTOR\n#define FACTOR 1\n#endif\n" + kernel(factor="FACTOR"))
    project.write("outer.inl", "#include <h.h>\n")
    project.write("inc/next.h", "#include_next <next.h>\n")
    project.write(header, "#define FACTOR 3\n")
    project.write("inc/unrelated.h", "")
    assert project.scons().compiled == BOTH
    before = (project / "k.sm_80.ptx").read_bytes()
    project.write("inc/unrelated.h", "int changed;\n")
    (project / header).touch()
    assert project.scons().compiled == []
    project.write(header, "#define FACTOR 5\n")
    assert project.scons().compiled == BOTH
    assert (project / "k.sm_80.ptx").read_bytes() != before


@pytest.mark.parametrize("way", WAYS_TO_INCLUDE)
def test_a_header_edit_rebuilds(graph, way):
    check_a_header_edit(graph, way)


@pytest.mark.long
@pytest.mark.core
@pytest.mark.parametrize("way", ["nested below a macro", "-include in host flags"])
def test_a_header_edit_rebuilds_with_the_real_compiler(project, way):
    check_a_header_edit(project, way)


@pytest.mark.parametrize(
    "text",
    [
        '#if __has_include("new.h")\nint found;\n#endif',
        '#define NAME "new.h"\n#if __has_include(NAME)\nint found;\n#endif',
        '#define HAS(x) __has_include(x)\n#if HAS("new.h")\nint found;\n#endif',
        '#define NAME "probes.h"\n#include NAME',
    ],
)
def test_has_include_sees_a_header_come_and_go(graph, text):
    graph.sconstruct("env.Object('k.cu')")
    graph.write("probes.h", '#if __has_include("new.h")\nint found;\n#endif\n')
    graph.write("k.cu", text + "\n")
    graph.scons()
    graph.write("new.h", "")
    graph.scons()
    assert "int found" in (graph / "k.cu.o").read_text()
    (graph / "new.h").unlink()
    graph.scons()
    assert "int found" not in (graph / "k.cu.o").read_text()


@pytest.mark.long
@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("#include <h.h>", "h.h"),
        ("#define NAME <h.h>\n#include NAME", "h.h"),
        ("", "cuda_types.h"),
        ("", "stddef.h"),
    ],
)
def test_a_new_header_shadows_an_old_one(graph, text, name):
    graph.sconstruct("CacheDir('cache'); env.Object('k.cu')", CPPPATH=["first", "second"])
    graph.write("k.cu", text + "\n")
    graph.write("second/h.h", "int old_one;\n")
    graph.scons()
    for content in ("int new_one;", "int edited;"):
        graph.write(f"first/{name}", content + "\n")
        graph.scons()
        assert content in (graph / "k.cu.o").read_text()
        assert graph.is_up_to_date("k.cu.o")
    (graph / "first" / name).unlink()
    graph.scons()
    assert "edited" not in (graph / "k.cu.o").read_text()


@pytest.mark.parametrize("text", ['#include "h.h"', '#define NAME "h.h"\n#include NAME'])
def test_a_deleted_header_fails_the_build(graph, text):
    graph.sconstruct("env.Object('k.cu')")
    graph.write("k.cu", text + "\n")
    graph.write("h.h", "")
    graph.scons()
    (graph / "h.h").unlink()
    assert "h.h: No such file" in graph.fails()
    assert not (graph / "k.cu.o").exists()


def test_a_header_that_moves_unchanged_rebuilds(graph):
    graph.sconstruct("CacheDir('cache'); env.Object('k.cu')", CPPPATH=["first", "second"])
    graph.write("k.cu", "#include <h.h>\n")
    for folder in ("second", "first"):
        graph.write(f"{folder}/h.h", "char* name = __FILE__;\n")
        graph.scons()
        assert f'"{folder}/h.h"' in (graph / "k.cu.o").read_text()


def test_shadowing_a_header_that_is_named_both_plainly_and_by_a_macro(graph):
    graph.sconstruct("env.Object('k.cu')", CPPPATH=["inc"])
    graph.write("k.cu", '#if 0\n#include <h.h>\n#endif\n#define NAME "h.h"\n#include NAME\n')
    for name in ("inc/h.h", "h.h"):
        graph.write(name, f"int in_{len(name)};\n")
        graph.scons()
        assert f"in_{len(name)}" in (graph / "k.cu.o").read_text()


@pytest.mark.parametrize("flags", ["-I{system}/eigen", "--sysroot={root}"])
def test_system_headers_that_the_project_names_are_in_the_cachedirs_key(graph, tmp_path, flags):
    system = tmp_path / ("root/usr/include" if "root" in flags else "system")
    header = system / ("library.h" if "root" in flags else "eigen/library.h")
    graph.write("g++", f'#!/bin/sh\nexec g++ -isystem {tmp_path}/system "$@"\n').chmod(0o755)
    flags = flags.format(system=system, root=tmp_path / "root")
    graph.sconstruct("CacheDir('cache'); env.Object('k.cu')", NVCC_CCBIN="./g++", CCFLAGS=flags)
    graph.write("k.cu", "#include <library.h>\n")
    for text in ("int one;", "int two;"):
        graph.write(header, text)
        graph.scons()
        assert text in (graph / "k.cu.o").read_text()
        graph.scons("-c")


def test_flags_between_dollar_brackets_are_not_signed(graph):
    graph.sconstruct("""
        unsigned = ['$(', '-DSTAMP=' + ARGUMENTS['stamp'], '$)']
        env.Object('k.cu', CCFLAGS=[unsigned, '-DN=' + ARGUMENTS['n']], NVCCFLAGS=unsigned)
    """)
    graph.write("k.cu", "int x = STAMP;")
    graph.scons("stamp=1", "n=1")
    assert graph.is_up_to_date("stamp=2", "n=1")
    graph.scons("stamp=2", "n=2")
    assert "int x = 2" in (graph / "k.cu.o").read_text()


@pytest.mark.long
def test_cuda_watch_sees_generated_files_and_repositories(graph):
    graph.sconstruct("""
        Repository('../repository')
        env.Object('k.cu', CUDA_WATCH=['made', 'data'])
        env.Textfile('made/table.txt', [ARGUMENTS['v']])
    """)
    graph.write("k.cu", "")
    for version, data in (("1", "a"), ("2", "a"), ("2", "b")):
        graph.write("../repository/data/table.txt", data)
        assert graph.scons("k.cu.o", f"v={version}").compiled == OBJECT
        assert graph.is_up_to_date("k.cu.o", f"v={version}")


@pytest.mark.long
def test_generated_headers_are_made_first_and_followed(graph):
    graph.sconstruct("env.Command('gen.h', 'gen.in', Copy('$TARGET', '$SOURCE')); env.Object('k.cu')")
    graph.write("k.cu", '#include "gen.h"\n')
    graph.write("gen.in", '#include "a.h"\n')
    graph.write("a.h", "int a;\n")
    graph.write("b.h", "int b;\n")
    assert graph.scons("-j2", "k.cu.o").compiled == OBJECT
    assert graph.is_up_to_date("k.cu.o")
    graph.write("gen.in", '#include "b.h"\n')
    assert graph.scons("-j2", "k.cu.o").compiled == OBJECT
    graph.write("a.h", "int a2;\n")
    assert graph.is_up_to_date("k.cu.o")
    graph.write("b.h", "int b2;\n")
    assert graph.scons("k.cu.o").compiled == OBJECT


def test_a_generated_header_behind_a_macro_asks_for_depends(graph):
    body = "env.Command('gen.h', 'gen.in', Copy('$TARGET', '$SOURCE')); env.Object('k.cu')\n"
    graph.sconstruct(body)
    graph.write("k.cu", '#define NAME "gen.h"\n#include NAME\n')
    graph.write("gen.in", "int one;\n")
    advice = "env.Depends('#k.cu.o', '#gen.h')"
    assert advice in graph.fails("k.cu.o")
    graph.scons("gen.h")
    assert advice in graph.fails("k.cu.o")
    graph.sconstruct(body + advice)
    graph.write("gen.in", "int two;\n")
    graph.scons("k.cu.o")
    assert "int two" in (graph / "k.cu.o").read_text()
    assert graph.is_up_to_date("k.cu.o")


@pytest.mark.parametrize(
    "change",
    [
        {"NVCCFLAGS": "--use_fast_math"},
        {"CPPDEFINES": {"N": 2}},
        {"CPPPATH": ["empty"]},
        {"CXXFLAGS": "-O2"},
        {"CUDA_LINEINFO": True},
        {"CUDA_DEBUG": "yes"},
        {"CUDA_PIC": "no"},
        {"ENV": {"PATH": os.defpath, "NVCC_APPEND_FLAGS": "-DN=2"}},
        {"ENV": {"PATH": os.defpath, "PTXAS_FLAGS": "-O1"}},
        {"NVCC_CCBIN": "./other-g++"},
    ],
    ids=str,
)
def test_a_setting_rebuilds_objects_and_ptx(graph, change):
    graph.write("k.cu", kernel())
    graph.write("other-g++", '#!/bin/sh\nexec g++ "$@"\n').chmod(0o755)
    graph.sconstruct(BUILD)
    graph.scons()
    graph.sconstruct(BUILD, **change)
    assert graph.scons().compiled == BOTH


def test_what_does_not_change_the_output_rebuilds_nothing(graph):
    graph.write("k.cu", kernel())
    graph.sconstruct(BUILD, CUDA_ARCHS="80,sm_80")
    graph.scons()
    graph.sconstruct(
        "env.CudaRule('k.cu', threads=2, memory='1G');" + BUILD,
        CUDA_ARCHS=["8.0"],
        NVCC_LAUNCHER="env",
        CUDA_REUSE=False,
        CUDA_MEMORY="2G",
        NVCCCOMSTR="short",
    )
    assert graph.is_up_to_date(NVCC_APPEND_FLAGS="-DNOT_PASSED_ON")


@pytest.mark.parametrize("part", ["bin/nvcc", "bin/ptxas", "include/cuda_types.h"])
def test_a_toolkit_changed_in_place_rebuilds_past_the_cachedir(graph, tmp_path, part):
    toolkit = make_toolkit(tmp_path / "toolkit")
    graph.sconstruct("CacheDir('cache');" + BUILD, CUDA_HOME=str(toolkit))
    graph.write("k.cu", kernel())
    graph.scons()
    (toolkit / part).touch()
    assert graph.scons().compiled == []
    (toolkit / part).write_text((toolkit / part).read_text() + "\n")
    assert graph.scons().compiled == BOTH


def test_a_system_header_that_only_another_includes_rebuilds(graph, tmp_path):
    graph.write("../system/library.h", "#include <detail.h>\n")
    graph.write("../system/detail.h", "int one;\n")
    graph.write("g++", f'#!/bin/sh\nexec g++ -isystem {tmp_path}/system "$@"\n').chmod(0o755)
    graph.sconstruct(
        "CacheDir('cache'); env.Object('k.cu')", NVCC_CCBIN="./g++", CCFLAGS=f"-isystem {tmp_path}/system"
    )
    graph.write("k.cu", "#include <library.h>\n")
    graph.scons()
    graph.write("../system/detail.h", "int two;\n")
    assert graph.scons().compiled == OBJECT
    assert graph.is_up_to_date()


@pytest.mark.long
def test_cuda_watch(graph):
    graph.sconstruct("env.Object('k.cu')", CUDA_WATCH=["notes.txt", "."])
    for name in ("k.cu", "notes.txt"):
        graph.write(name, "")
    graph.scons()
    for name in ("notes.txt", "tables/new.txt"):
        assert graph.is_up_to_date()
        graph.write(name, "changed")
        assert graph.scons().compiled == OBJECT
    (graph / "notes.txt").unlink()
    assert "CUDA_WATCH names notes.txt, which does not exist" in graph.fails()


def test_not_incremental_compiles_everything_past_the_cachedir(graph):
    graph.write("k.cu", kernel())
    graph.sconstruct("CacheDir('cache');" + BUILD)
    graph.scons()
    graph.sconstruct(f"CacheDir('cache'); {BUILD}; env['CUDA_INCREMENTAL'] = '0'")
    assert graph.scons().compiled == graph.scons().compiled == BOTH


def test_flags_that_name_the_file_are_each_files_own(graph):
    graph.sconstruct("env['WHO'] = '${SOURCE.filebase}'; env.Object(['a.cu', 'b.cu'])", CCFLAGS="-DNAME=$WHO")
    for name in "ab":
        graph.write(f"{name}.cu", "int NAME;\n")
    graph.scons()
    assert "int a;" in (graph / "a.cu.o").read_text() and "int b;" in (graph / "b.cu.o").read_text()


def test_a_header_that_gcc_skips_as_the_twin_of_another(graph):
    for name in ("one.h", "two.h"):
        os.utime(graph.write(name, "#pragma once\n"), (1e9, 1e9))
    graph.write("k.cu", '#include "one.h"\n#include "two.h"\n')
    graph.sconstruct("env.PTX('k.cu')")
    graph.scons()
    graph.write("two.h", "#pragma once\nint added;\n")
    graph.scons()
    assert "int added;" in (graph / "k.sm_80.ptx").read_text()


def test_a_scanned_header_may_be_an_explicit_dependency_too(graph):
    graph.write("k.h", "")
    graph.write("k.cu", '#include "k.h"\n')
    graph.sconstruct("env.Depends(env.PTX('k.cu'), 'k.h')")
    graph.scons()
    assert graph.is_up_to_date()


@pytest.mark.long
def test_explain_names_the_cause(graph, tmp_path):
    graph.write("k.cu", '#include "seen.h"\n#define NAME "unseen.h"\n#include NAME\n')
    graph.sconstruct("env.Object('k.cu', CPPDEFINES={'N': ARGUMENTS.get('n', 1)})")
    for name in ("seen.h", "unseen.h"):
        graph.write(name, "")
    graph.scons()
    graph.write("seen.h", "int a;")
    assert "`seen.h' changed" in graph.scons("--debug=explain").output
    graph.write("unseen.h", "int b;")
    assert "because of its headers: unseen.h" in graph.scons("--debug=explain").output
    assert "because of its flags: -DN=2 replaces -DN=1" in graph.scons("--debug=explain", "n=2").output
    assert "its architectures: sm_90 replaces sm_80" in graph.scons("--debug=explain", "arch=90").output
    other = make_toolkit(tmp_path / "other", "13.1.7")
    assert "its toolkit: CUDA 13.1.7" in graph.scons("--debug=explain", f"cuda_home={other}").output


def test_a_no_op_starts_no_process(graph):
    refuse = "import subprocess\nif 'refuse' in ARGUMENTS: subprocess.Popen.__init__ = None\n"
    graph.sconstruct(refuse + BUILD)
    graph.write("k.cu", kernel())
    graph.scons()
    assert "up to date" in graph.scons("refuse=1").output


def test_a_pinned_header_outside_the_include_folders_is_signed_by_the_pin(graph, tmp_path):
    upstream = Project(tmp_path / "upstream", "unused")
    upstream.write("include/a.h", '#include "../src/b.h"\n')
    upstream.write("src/b.h", "int pinned;\n")
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "all"]):
        upstream.run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments)
    commit = upstream.run("git", "rev-parse", "HEAD").output.strip()
    graph.sconstruct(f"""
        for name in ('one', 'two'):
            env.Append(CUDA_DEPS=env.CudaGitDependency(name, '../upstream', '{commit}', 'include', 'src'))
        env.Object('k.cu')
    """)
    graph.write("k.cu", "#include <a.h>\n")
    graph.scons()
    assert "int pinned" in (graph / "k.cu.o").read_text()
    assert graph.is_up_to_date(SCONS_NVCC_CACHE=str(tmp_path / "empty"))
