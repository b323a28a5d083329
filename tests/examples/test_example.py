"""SConstruct.example, as a newcomer meets it."""

import os
import sys

import pytest

from support.project import ROOT, copy_checkout, kernel


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def checkout(graph):
    copy_checkout(graph.folder)
    del graph.environ["PYTHONPATH"]
    graph.write("../kernels/one.cu", kernel("one"))
    graph.write("../kernels/deep/two_sm90.cu", kernel("two"))
    graph.write("../kernels/skipped_test.cu", "STANDIN_FAILS")
    return graph


@pytest.mark.long
def test_src_and_out_write_nothing_anywhere_else(checkout, tmp_path):
    before = files_in(checkout.folder), files_in(tmp_path / "kernels")
    places = [f"src={tmp_path}/kernels", f"out={tmp_path}/out"]
    checkout.scons("-n", "ptx", "kernels", places[0])
    output = checkout.scons("kernels", "ptx", "arch=80,90", *places).output
    assert "-gencode" not in output and output.count("Compiling") == 5
    assert {"libkernels.a", "kernels_ptx.h", "one.sm_80.ptx", "deep/two_sm90.sm_90a.ptx"} <= files_in(
        tmp_path / "out"
    )
    assert (files_in(checkout.folder), files_in(tmp_path / "kernels")) == before
    assert len(checkout.scons("verbose=1", "arch=86", "debug=1", "kernels", "ptx", *places).compiled) == 2
    checkout.scons("-c", *places, NVCC="/absent")
    assert files_in(tmp_path / "out") <= {".sconsign.dblite"}


def test_cleaning_takes_every_architecture(checkout):
    checkout.scons("kernels", "ptx", "report", "arch=90", "src=../kernels")
    checkout.write("build/notes.sm_80.ptx", "the user's")
    checkout.write("build/one.sm_75.ptx", "the user's")
    checkout.scons("-c", "src=../kernels")
    assert files_in(checkout / "build") == {".sconsign.dblite", "notes.sm_80.ptx", "one.sm_75.ptx"}


@pytest.mark.long
def test_help_and_mistakes(checkout):
    output = checkout.scons("-h", NVCC="/absent").output
    assert all(word in output for word in ("scons ptx", "arch=", "cuda_home=", "src:", "out:", "verbose:"))
    assert not (checkout / "build").exists()
    assert "Did you mean arch=?" in checkout.fails("archs=90")
    assert "src=README.md is a file" in checkout.fails("src=README.md")
    assert "absent does not exist" in checkout.fails("src=absent")
    assert "Unknown GPU architecture 'hooper' (from CUDA_ARCHS)" in checkout.fails("arch=hooper")


@pytest.mark.slow
def test_dev_installs_nvidias_wheels_where_there_is_no_nvcc(project, tmp_path):
    copy_checkout(project.folder)
    finder = project / "site_scons/scons_nvcc/toolchain/locate.py"
    # Hides this machine's toolkit, which is also on SCons's default PATH.
    finder.write_text(
        finder.read_text() + "_is_program = lambda path: '.venv' in path and os.path.isfile(path)"
    )
    bare = dict.fromkeys(["NVCC", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "PYTHONPATH"])
    python = os.path.realpath(os.environ.get("SCONS_NVCC_TEST_PYTHON", sys.executable))
    run = project.run(python, "dev", "scons", "kernels", "verbose=1", **bare)
    assert run.status == 0 and "nvidia/cu13/bin/nvcc -c" in run.output, run.output
    assert " T reduce_sum" in project.run("nm", "build/libkernels.a").output


def build_check(project, arch):
    places = ["-C", ROOT, f"out={project.folder}", f"arch={arch}"]
    output = project.scons(*places, "kernels", "ptx", "check").output
    assert project.is_up_to_date(*places, "kernels", "ptx", project / "check")
    return output


@pytest.mark.long
def test_the_example_builds(project):
    project.environ["CUDA_VISIBLE_DEVICES"] = ""
    assert "check.xml: no test ran. 1 skipped" in build_check(project, "sm_90a")
    assert len(list(project.folder.glob("*.sm_90a.ptx"))) == 5
    assert "wgmma.mma_async" in (project / "kernels_ptx.h").read_text()


@pytest.mark.gpu
@pytest.mark.parametrize("arch", ["native", "8.0+PTX"])
def test_the_example_kernels_are_right(project, gpu, arch):
    assert "check.xml: 1 passed" in build_check(project, arch)
    run = project.run("./check")
    assert run.status == 0 and run.output.count("right") == (9 if (gpu, arch) == ("sm_90", "native") else 7)
