"""Flags reach the compiler as they reach g++."""

import pytest

from scons_nvcc.cuda.archs import Arch
from scons_nvcc.toolchain.command import Switches, shared_flags
from scons_nvcc.toolchain.flags import read_user_flags
from scons_nvcc.toolchain.header_flags import read_header_flags
from scons_nvcc.toolchain.host.gcc import Gcc
from scons_nvcc.toolchain.host.msvc import Msvc
from scons_nvcc.toolchain.host_flags import translate
from support.project import kernel

STANDARDS = ("03", "11", "14", "17", "20")
# As a project writes them for SCons: SCons expands a define twice, so four dollars, and quotes for the shell.
DEFINES = [
    "a,b",
    "two words",
    r"\"text\"",
    r"""'"a\nb"'""",
    r"""'"x,y"'""",
    r"'$$$$HOME'",
    r"""'"`id`"'""",
    "'f(1,2);'",
    r"\'c\'",
    r"""'"back\\slash"'""",
    r"""'"é#&*"'""",
    "$$$$FROM_THE_SHELL",
    "$OTHER_VARIABLE",
]


@pytest.mark.long
@pytest.mark.core
def test_a_cu_and_a_cpp_see_the_same_macros(project):
    shown = "".join(f" puts(TEXT(V{index}));" for index in range(len(DEFINES) + 2))
    text = "#include <stdio.h>\n#define QUOTE(...) #__VA_ARGS__\n#define TEXT(...) QUOTE(__VA_ARGS__)\n"
    for name in ("main.cpp", "main.cu"):
        project.write(
            name, f"{text}#include <odd.h>\nint main() {{{shown} puts(TEXT(__STRICT_ANSI__ __OPTIMIZE__)); }}"
        )
    project.write("inc/odd.h", "")
    project.sconstruct(
        f"""
        env['ENV']['FROM_THE_SHELL'] = 'expanded'
        env.Append(CPPDEFINES=[('V{len(DEFINES)}', Literal('a $b'))])
        env.Append(CCFLAGS=['-D', 'V{len(DEFINES) + 1}=in,flags'])
        env.Program('from_cpp', 'main.cpp'); env.Program('from_cu', 'main.cu')
        """,
        CPPDEFINES=[(f"V{index}", value) for index, value in enumerate(DEFINES)],
        CPPPATH=[["inc"]],
        OTHER_VARIABLE="other",
        CCFLAGS="-Os -Wall -Wextra -Werror -Wpedantic -Wundef -pthread -flto -fopenmp -MMD".split(),
        CXXFLAGS="-std=gnu++1z",
    )
    output = project.scons().output
    expected = project.run("./from_cpp").output
    assert project.run("./from_cu").output == expected
    assert {"a,b", "$HOME", '"`id`"', "expanded", "in,flags"} <= set(expected.splitlines())
    for flag in ("-flto", "-Wpedantic", "-MMD"):
        assert output.count(f"{flag} is left out of CUDA compiles") == 1


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("-O2 -fPIC -Wl,-z,now", r"-Xcompiler=-O2 -Xcompiler=-fPIC -Xcompiler=-Wl\,-z\,now"),
        ("-std=c++11 -std=c++2a", "-std=c++20"),
        ("-std=gnu++98", "-std=c++03 -Xcompiler=-std=gnu++03"),
        ("-D A -UB -include pre.h", "-DA -UB --pre-include=pre.h"),
        (
            "--include a.h --include=b.h -Wp,-include,c.h",
            "--pre-include=a.h --pre-include=b.h --pre-include=c.h",
        ),
        (
            "-Xclang -include -Xclang v.h -Xpreprocessor -DX -mllvm -x86-asm-syntax=intel",
            "-Xcompiler=-Xclang -Xcompiler=-include -Xcompiler=-Xclang -Xcompiler=v.h "
            "-Xcompiler=-Xpreprocessor -Xcompiler=-DX -Xcompiler=-mllvm -Xcompiler=-x86-asm-syntax=intel",
        ),
        ("-Werror -march=x86-64", "-Xcompiler=-Werror -Xcompiler=-march=x86-64"),
    ],
)
def test_host_flags(given, expected):
    result = translate(given.split(), STANDARDS, Gcc())
    assert (result.flags, result.notices) == (tuple(expected.split()), ())


def test_a_standard_that_nvcc_lacks_is_lowered_with_a_notice():
    result = translate(["-std=c++23"], STANDARDS, Gcc())
    assert result.flags == ("-std=c++20",) and "-std=c++23 becomes -std=c++20" in result.notices[0]


def command(kind="object", host=(), user="", msvc=False, **switches):
    compiler = Msvc() if msvc else Gcc()
    translated = translate(host, STANDARDS, compiler).flags
    return shared_flags(
        kind, (Arch(9, 0, "a"),), compiler, translated, read_user_flags(user.split()), Switches(**switches)
    )


def test_msvc_command_lines():
    flags = command("shared", ["/nologo", "/MD", "/std:c++17", "/DX=a,b", "/TP", r"/IC:\a b"], msvc=True)
    assert flags == (
        "-gencode=arch=compute_90a,code=sm_90a",
        "-D_USE_MATH_DEFINES=",
        "-Xcompiler=/FS",
        "-std=c++17",
        "-Xcompiler=/nologo",
        "-Xcompiler=/MD",
        r"-DX=a\,b",
        r'-Xcompiler="/IC:\a b"',
        "--resource-usage",
    )
    assert "-Xcompiler=/MT" in command(msvc=True)
    assert "-Xcompiler=/MT" not in command(user="-Xcompiler /MDd", msvc=True)


def test_switches():
    assert "-Xcompiler=-fPIC" not in command(pic=False) and "-Xcompiler=-fPIC" in command("shared", pic=False)
    assert {"-g", "-G"} <= set(command(debug=True, lineinfo=True)) and "-lineinfo" in command(lineinfo=True)


@pytest.mark.parametrize(
    ("flags", "archs"),
    [
        ("-arch=sm_80", "sm_80 compute_80"),
        ("--gpu-architecture compute_80 -code=sm_80", "sm_80"),
        ("-arch native", "native"),
        ('-gencode arch=compute_90,code="sm_90,compute_90"', "sm_90 compute_90"),
        ("-Xcompiler -arch=x86 -Darch=1 -Iarch --archive-options x", ""),
    ],
)
def test_architecture_flags(flags, archs):
    assert read_user_flags(flags.split()).archs == archs


def test_the_search_order_is_the_compilers():
    flags = (
        "-Iplain,second -isystem system -Xcompiler=-Ihost,-iquote,quoted -Xcompiler -idirafterlast -Isystem"
    )
    found = read_header_flags(flags.split(), (["cpath"], ["cplus"]))
    assert (found.quoted, found.folders) == (
        ("quoted",),
        ("host", "plain", "second", "cpath", "system", "cplus", "last"),
    )


def test_a_projects_own_include_flags_are_kept(graph):
    graph.sconstruct("env['_CPPINCFLAGS'] += ' -isystem vendor'; env.Object('k.cu')")
    graph.write("k.cu", "#include <h.h>\n")
    graph.write("vendor/h.h", "")
    graph.scons()
    graph.write("vendor/h.h", "int edited;")
    assert graph.scons().compiled == ["k.cu.o"]


def test_an_options_file_is_a_dependency(graph):
    graph.sconstruct("env.Object('k.cu')", NVCCFLAGS="--options-file more.txt")
    graph.write("k.cu", kernel())
    graph.write("more.txt", "-optf nested.txt")
    graph.write("nested.txt", "-O1")
    graph.scons()
    graph.write("nested.txt", "-O2")
    assert graph.scons().compiled == ["k.cu.o"]
