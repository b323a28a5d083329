"""CudaExtension, for the C API and pybind11."""

import os
import re
import sys
import sysconfig

import pybind11
import pytest

from support.docs import example
from support.git import Repository, git_environ
from support.linking import dynamic
from support.project import kernel, scons_command
from support.wheels import make_site

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
MODULE = """
#include <Python.h>
#include <nccl.h>
#include <local.h>
#include <pinned.h>
static PyObject *sum(PyObject *self, PyObject *unused) { return PyLong_FromLong(nccl() + LOCAL + PINNED); }
static PyMethodDef methods[] = {{"sum", sum, METH_NOARGS}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", NULL, 0, methods};
PyMODINIT_FUNC PyInit_fast(void) { return PyModuleDef_Init(&module); }
#if defined(WANTS_ABI3) != (Py_LIMITED_API + 0 == 0x03090000)
#error
#endif
"""


def printed(project, python, code, **environ):
    run = project.run(python, "-c", code, **environ)
    assert run.status == 0, run.output
    return run.output.strip()


@pytest.mark.long
@pytest.mark.core
def test_a_module_imports_in_the_python_of_scons(project):
    project.write("module.c", example("python.md", "module.c"))
    project.write("scale.cu", "#include <Python.h>\n" + kernel())
    project.sconstruct(example("python.md", "module") + "env.CudaExtension('alone/fast', 'module.c')")
    project.scons()
    code = "import pkg.fast, alone.fast; print(pkg.fast.runtime()[1], alone.fast.runtime()[1])"
    assert printed(project, scons_command()[0], code) == "cudaSuccess cudaSuccess"
    (module,) = (project / "pkg").glob("fast.cpython-*.so")
    assert not dynamic(project, module, "RUNPATH") and project.is_up_to_date()
    project.scons("-c")
    assert list((project / "pkg").iterdir()) == []


@pytest.mark.long
def test_c_sources_get_dependencies_and_libraries_of_another_python(graph, tmp_path):
    assert graph.run(sys.executable, "-m", "venv", "--without-pip", "../venv").status == 0
    python, before = tmp_path / "venv/bin/python", graph.environ["PYTHONPATH"]
    site, _ = make_site(graph, 13)
    (site / "nvidia").rename(next((tmp_path / "venv").glob("lib/*/site-packages")) / "nvidia")
    upstream = Repository(tmp_path / "upstream")
    commit = upstream.commit({"pinned.h": "#define PINNED 100\n"})
    graph.environ = git_environ(tmp_path, {**graph.environ, "PYTHONPATH": before})
    graph.write("module.c", MODULE)
    local = graph.write("vendor/local.h", "#define LOCAL 10\n")
    graph.sconstruct(
        f"""
        pinned = env.CudaGitDependency('p', {upstream.url!r}, {commit!r})
        env['CUDA_DEPS'] = [env.CudaHeaders('vendor'), pinned]
        env.CudaExtension('own/fast', 'module.c', python='../venv/bin/python')
        env.CudaExtension('abi3/fast', 'module.c', False, '3.9', {str(python)!r}, CPPDEFINES='WANTS_ABI3')
        """,
        CUDA_LIBS=["nccl"],
        CUDA_RUNTIME="none",
    )
    code = "import own.fast, abi3.fast; print(own.fast.sum(), abi3.fast.sum())"
    graph.scons()
    assert (graph / f"own/fast{SUFFIX}").exists() and (graph / "abi3/fast.abi3.so").exists()
    assert printed(graph, python, code) == "112 112" and graph.is_up_to_date()
    local.write_text("#define LOCAL 20\n")
    graph.scons()
    assert printed(graph, python, code) == "122 122"
    local.unlink()
    local.parent.rmdir()
    assert "There is no folder" in graph.fails()


@pytest.mark.long
@pytest.mark.parametrize(
    ("include", "name"), [("CONFIG", "my inc/c#$.h"), ("<c.h>", "my inc/c.h"), ('"../c.h"', "c.h")]
)
def test_a_header_that_only_a_tree_includes_rebuilds_cpp_files(graph, include, name):
    def built(number):
        graph.write(name, f"#define V {number}\n")
        output = graph.scons().output
        (module,) = graph.folder.glob("fast.*.so")
        code = f"import ctypes; print(ctypes.CDLL('./{module.name}').value())"
        assert printed(graph, sys.executable, code) == str(number) and graph.is_up_to_date()
        return output

    graph.write("vendor/lib.h", f'#define CONFIG "c#$.h"\n#include {include}\n')
    graph.write("a.cpp", '#include <lib.h>\nextern "C" int value() { return V; }\n')
    graph.write("b.cpp", '#include <vector>\n#include <Python.h>\n#include "b.h"\n')
    graph.write("b.h", "")
    graph.sconstruct(
        """
        CacheDir('../cachedir')
        env.CudaExtension('fast', ['a.cpp', 'b.cpp'], CUDA_DEPS=env.CudaHeaders('vendor'))
        """,
        CPPPATH=["my inc"],
        CUDA_RUNTIME="none",
    )
    built(1)
    assert "b.cpp.os -c" not in built(2)
    graph.scons("-c")
    assert re.findall(r"Retrieved .*/(\w+\.cpp)", built(3)) == ["b.cpp"]


@pytest.mark.slow
def test_pybind11(project):
    project.write("scale.cu", kernel() + "int answer() { return 42; }\n")
    project.write(
        "bound.cpp",
        "#include <pybind11/pybind11.h>\nint answer();\n"
        'PYBIND11_MODULE(bound, m) { m.def("answer", answer); }\n',
    )
    (project / "../site").mkdir()
    (project / "../site/pybind11").symlink_to(pybind11.__path__[0])
    project.environ["PYTHONPATH"] += os.pathsep + str(project / "../site")
    project.sconstruct(example("python.md", "pybind11"))
    project.scons()
    assert printed(project, scons_command()[0], "import bound; print(bound.answer())") == "42"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("'pkg/fast.so', 'm.c'", "without a suffix"),
        ("'fast', []", "has no sources"),
        ("'fast', 'm.c', abi3=3.10", "abi3=3.1 must be a Python version as text"),
        ("'fast', 'm.c', abi3='3.99'", "abi3='3.99' is newer than"),
        ("'fast', 'm.c', torch='stabel'", "takes True, False or 'stable'"),
        ("'fast', 'm.c', python='absent/python'", "there is no program"),
        ("'fast', 'm.c', python='/bin/true'", "is not a working Python 3"),
    ],
)
def test_bad_arguments(graph, arguments, expected):
    graph.sconstruct(f"env.CudaExtension({arguments})")
    assert expected in graph.fails()


def test_missing_headers_fail_only_the_module(graph):
    graph.write("m.c", "")
    graph.sconstruct("""
        import sysconfig
        sysconfig.get_path = lambda name: '/no/headers'
        env.CudaExtension('fast', 'm.c')
        env.Object('m.c')
    """)
    output = graph.fails()
    assert "has no Python.h in /no/headers" in output and "-dev" in output
    graph.scons("m.o")
    graph.scons("-c")


@pytest.mark.parametrize("flags", ["", "-s"])
def test_a_function_that_nothing_defines_fails_the_build(graph, flags):
    graph.write(
        "m.cpp",
        '#include <Python.h>\ntemplate <class T> T twice(T);\nextern "C" int plain();\n'
        "PyObject* f() { return PyFloat_FromDouble(twice(2.0) + plain()); }\n",
    )
    graph.sconstruct("env.CudaExtension('fast', 'm.cpp', **ARGUMENTS)", CUDA_RUNTIME="none")
    for _ in ("first", "again"):
        assert "defines:\n  double twice<double>(double)\n  plain\n" in graph.fails(f"LINKFLAGS={flags}")
        assert not list(graph.folder.glob("*.so"))
    graph.scons("LINKFLAGS=-Wl,--unresolved-symbols=ignore-all")


def test_functions_of_python_and_of_a_librarys_own_libraries_count(graph):
    graph.write("deep.c", "int deep(void) { return 1; }")
    graph.write("near.c", "int deep(void); int near(void) { return deep(); }")
    graph.write(
        "m.c",
        "#include <math.h>\nint deep(void), near(void); int f(double x) { return deep() + near() + sin(x); }",
    )
    graph.sconstruct(
        """
        env.SharedLibrary('deep.c')
        env.SharedLibrary('near.c', LIBS='deep')
        env.CudaExtension('fast', 'm.c', LIBS='near')
    """,
        LIBPATH=".",
        CUDA_RUNTIME="none",
    )
    graph.scons()


@pytest.mark.parametrize(
    ("suffix", "name", "is_limited"),
    [
        (".cpython-314t-x86_64-linux-gnu.so", "fast.cpython-314t-x86_64-linux-gnu.so", False),
        (".cp311-win_amd64.pyd", "fast.pyd", True),
    ],
)
def test_abi3_on_other_pythons(graph, suffix, name, is_limited):
    graph.write("m.c", "")
    graph.sconstruct(f"""
        import sysconfig
        sysconfig.get_config_vars()['EXT_SUFFIX'] = {suffix!r}
        env.CudaExtension('fast', 'm.c', abi3='3.9')
    """)
    output = graph.scons("-n").output
    assert f"-o {name} " in output and ("Py_LIMITED_API" in output) == is_limited
