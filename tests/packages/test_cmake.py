"""CudaInstall, with real CMake and pkg-config, in projects that know nothing of CUDA."""

import shlex
import shutil

import pytest

from support.docs import example
from support.linking import dynamic
from support.project import kernel, need
from support.wheels import make_site

MAIN = '#include <fast/fast.h>\n#include <stdio.h>\nint main(void) { printf("%d\\n", answer()); return 0; }\n'
HEADER = """
#include <cuda_runtime_api.h>
#include "detail/api.h"
API int answer(void);
"""
API = '#ifdef __cplusplus\n#define API extern "C"\n#else\n#define API\n#endif\n'
SOURCE = """
#include <fast/fast.h>
#include <string>
__device__ int twice(int);
%s
__global__ void k(int* x) { *x = twice(*x); }
int answer() { if (std::to_string(42).empty()) k<<<1, 1>>>(0); return 42 + %s; }
"""
TWICE = "__device__ int twice(int x) { return 2 * x; }\n"


def run(project, *argv, **environ):
    done = project.run(*argv, **environ)
    assert done.status == 0, done.output
    return done.output


def write_library(project, inside=TWICE, addend="0"):
    project.write("include/fast/fast.h", HEADER)
    project.write("include/fast/detail/api.h", API)
    project.write("include/fast/notes.txt", "")
    project.write("fast.cu", SOURCE % (inside, addend))


def consume(project, expected):
    """After the prefix was moved, and the project deleted."""
    prefix = project / "../moved here"
    (project / "stage").rename(prefix)
    shutil.rmtree(project / "include")
    project.write("../user/CMakeLists.txt", example("linking.md", "CMakeLists.txt"))
    project.write("../user/main.cpp", MAIN)
    project.write("../user/main.c", MAIN)
    cmake = need(shutil.which("cmake"), "cmake")
    run(project, cmake, "-S../user", "-B../user/build", f"-DCMAKE_PREFIX_PATH={prefix.resolve()}")
    run(project, cmake, "--build", "../user/build")
    assert run(project, "../user/build/app") == expected
    query = (need(shutil.which("pkg-config"), "pkg-config"), "--cflags", "--libs", "fast >= 1.2")
    flags = shlex.split(run(project, *query, PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig")))
    run(project, "gcc", "../user/main.c", *flags, "-o", "../user/plain")
    assert run(project, "../user/plain", LD_LIBRARY_PATH=str(prefix / "lib")) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    "builder",
    [
        "StaticLibrary('fast', ['fast.cu'])",
        "StaticLibrary('fast', ['fast.cu', 'twice.cu'], CUDA_RDC=True)",
        "SharedLibrary('fast', ['fast.cu', 'twice.cu'], CUDA_RDC=True, SHLIBVERSION='1.2.0')",
        "SharedLibrary('fast', ['fast.cu'])",
    ],
)
def test_a_cxx_project_links_it(project, builder):
    write_library(project, "" if "RDC" in builder else TWICE)
    project.write("twice.cu", TWICE)
    script = example("linking.md", "install").replace("StaticLibrary('fast', ['fast.cu'])", builder)
    project.sconstruct(script)
    project.scons("install", "prefix=stage")
    assert project.is_up_to_date("install", "prefix=stage")
    headers = sorted(path.name for path in (project / "stage/include/fast").rglob("*.*"))
    assert headers == ["api.h", "fast.h"]
    consume(project, "42\n")


@pytest.mark.slow
def test_nvidias_libraries_and_the_systems_come_along(project):
    project.sconstruct("print(env.CudaToolkit().version[0])")
    make_site(project, int(project.scons().output.split()[0]))
    write_library(project, f'{TWICE}#include <nccl.h>\nextern "C" int outside();', "nccl() + outside()")
    project.write("../lib/outside.c", "int outside(void) { return 100; }")
    run(project, "sh", "-c", "gcc -c outside.c && ar rc liboutside.a outside.o", cwd="../lib")
    project.sconstruct(example("linking.md", "install"), CUDA_LIBS="nccl", LIBS=["outside"], LIBPATH="../lib")
    project.scons("install", "prefix=stage")
    consume(project, "144\n")
    assert any("nvidia" in path for path in dynamic(project, "../user/build/app", "RUNPATH"))


@pytest.mark.parametrize(
    ("cpppath", "header", "installed"),
    [
        (".", "fast/a.h", "fast/a.h"),
        (". src", "src/a.h", "a.h"),
        ("src src/include", "src/include/f/Core", "f/Core"),
    ],
)
def test_a_header_keeps_the_name_that_it_is_included_by(graph, cpppath, header, installed):
    graph.write("k.cu", kernel())
    graph.write(header, "")
    folder = header.rpartition("/")[0]
    graph.sconstruct(f"env.CudaInstall('p', env.StaticLibrary('k.cu'), {folder!r})", CPPPATH=cpppath.split())
    graph.scons()
    assert (graph / "p/include" / installed).exists()


def test_the_files_follow_the_settings_and_cmake_checks_the_version(graph):
    graph.write("k.cu", kernel())
    graph.write("src/a.h", "")
    graph.write("src/more/b.h", "")
    graph.sconstruct("""
        library = env.StaticLibrary('fast', 'k.cu', CUDA_LIBS=ARGUMENTS.get('libs'))
        for prefix in ('one', 'two'):
            env.CudaInstall(prefix, library, ['src/a.h', 'src/more/b.h'], '1.2')
    """)
    make_site(graph, 13)
    graph.scons()
    assert (graph / "two/include/more/b.h").exists() and "nccl" not in (
        graph / "one/lib/pkgconfig/fast.pc"
    ).read_text()
    graph.scons("libs=nccl")
    assert "nccl" in (graph / "one/lib/pkgconfig/fast.pc").read_text()
    lines = [
        f"set(PACKAGE_FIND_VERSION {wanted})\nset(PACKAGE_FIND_VERSION_MAJOR {wanted[0]})\n"
        "set(PACKAGE_VERSION_COMPATIBLE NO)\ninclude(one/lib/cmake/fast/fastConfigVersion.cmake)\n"
        "message(${PACKAGE_VERSION_COMPATIBLE})\n"
        for wanted in ("1.0", "1.3", "0.9")
    ]
    graph.write("check.cmake", "".join(lines))
    assert run(graph, need(shutil.which("cmake"), "cmake"), "-P", "check.cmake").split() == [
        "TRUE",
        "NO",
        "NO",
    ]
    graph.scons("-c")
    assert not [path for path in (graph / "one").rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("'p', library, version=1.10", "must be text such as"),
        ("'p', library, version='1\")'", "must be text such as"),
        ("'p', 'k.cu'", "takes one library"),
        ("'p', library); env.CudaInstall('p', env.SharedLibrary('fast', 'k.cu')", "already gets a package"),
        ("[], library", "takes one prefix"),
        ("'p', library, ['a/include/h.h', 'b/include/h.h']", "would both be include/h.h"),
        ("'p', library, 'absent.h'", "absent.h"),
    ],
)
def test_bad_arguments(graph, arguments, expected):
    graph.write("k.cu", kernel())
    graph.sconstruct(f"library = env.StaticLibrary('fast', 'k.cu')\nenv.CudaInstall({arguments})")
    assert expected in graph.fails()
