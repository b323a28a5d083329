"""The scripts that we write: that of `scons-nvcc init`, and SConstruct.example."""

import os
import shutil
import sys

import pytest

from scons_nvcc.cli import init
from support.project import ROOT


@pytest.fixture(params=["init", "example"])
def started(graph, request):
    """It prints whole commands."""
    if request.param == "init":
        graph.write("k.cu", "int value = VALUE;")
        assert graph.run(sys.executable, "-m", "scons_nvcc.cli.main", "init").status == 0
    else:
        graph.write("examples/kernels/k.cu", "int value = VALUE;")
        shutil.copy(ROOT / "SConstruct.example", graph / "SConstruct")
    graph.write("SConstruct", (graph / "SConstruct").read_text().replace("scons_nvcc.progress(env)", "pass"))
    return graph


def test_the_example_has_the_text_of_init():
    text = (ROOT / "SConstruct.example").read_text()
    assert init._OPTIONS in text and init._ENVIRONMENT in text


def test_the_shells_compilers_are_used(started):
    other = started.program("other/g++", f'exec {shutil.which("g++")} "$@"')
    assert f"-ccbin={other}" in started.scons("-n", PATH=f"{started / 'other'}:{os.environ['PATH']}").output
    assert f"-ccbin={other}" not in started.scons("-n").output
    assert f"-ccbin={other}" in started.scons("-n", CXX=other).output


def test_host_code_is_optimised_unless_it_is_for_the_debugger(started):
    for arguments, is_optimised in {(): True, ("debug=1",): False, ("debug=no",): True}.items():
        assert ("-Xcompiler=-O2" in started.scons("-n", *arguments).output) == is_optimised


def test_an_unknown_variable_is_refused(started):
    assert "There is no variable archs=. Did you mean arch=?" in started.fails("archs=86")


@pytest.mark.long
def test_nvccs_variables_are_passed_on(started):
    for number, variable in enumerate(["NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS"]):
        assert "in the shell" not in started.scons(**{variable: f"-DVALUE={number}"}).output
        assert f"int value = {number};" in (started / "build/k.cu.o").read_text()
