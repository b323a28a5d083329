"""Phase reuse as a build meets it, and the benchmark that measures it."""

import json
import sys

import pytest

from scons_nvcc.engine.phases.store import FOLDER
from scons_nvcc.engine.record import read_record
from support.project import ROOT, Project, kernel

OPTIMISER = "cicc's optimiser"
BUILD = "env.Alias('kernels', env.Object('k.cu')); env.Alias('ptx', env.PTX('k.cu'))"


@pytest.fixture
def fresh(tmp_path, nvcc):
    """A project with a store of its own."""
    project = Project(tmp_path / "project", tmp_path / "cache")
    project.write("k.cu", kernel())
    return project


def reused(project, output):
    return {phase.name for phase in read_record(str(project / output)).cost.phases if phase.reused}


@pytest.mark.long
@pytest.mark.core
def test_ptx_after_the_object_and_a_comment_after_both_skip_the_optimiser(fresh):
    fresh.sconstruct(BUILD)
    fresh.scons("kernels")
    fresh.scons("ptx")
    assert OPTIMISER in reused(fresh, "k.sm_80.ptx")
    fresh.write("k.cu", "// A comment.\n" + kernel())
    outputs = fresh.scons("-j2").compiled
    assert reused(fresh, "k.cu.o") == {OPTIMISER, "ptxas"}
    built = [(fresh / name).read_bytes() for name in outputs]

    fresh.sconstruct(BUILD, CUDA_REUSE=False)
    fresh.scons("-c")
    assert fresh.scons().compiled == outputs == ["k.cu.o", "k.sm_80.ptx"]
    assert reused(fresh, "k.cu.o") == set()
    assert [(fresh / name).read_bytes() for name in outputs] == built


@pytest.mark.parametrize("setting", [{"CUDA_REUSE": False}, {"NVCC_LAUNCHER": "env"}], ids=str)
def test_plain_nvcc_runs_when_asked_for_or_behind_a_launcher(fresh, tmp_path, setting):
    fresh.sconstruct(BUILD, **setting)
    assert fresh.scons("ptx").compiled == ["k.sm_80.ptx"]
    assert not (tmp_path / "cache" / FOLDER).exists()


@pytest.mark.long
@pytest.mark.core
@pytest.mark.toolkit(since="12.9")
def test_output_folders_share_every_phase(fresh):
    fresh.write("private.cu", "static __global__ void k() {}\nstatic void* volatile used = (void*)k;\n")
    fresh.sconstruct(
        """
        env['ENV']['PROFILE'] = out = ARGUMENTS['out']
        objects = [env.Object(f'{out}/{name}', f'{name}.cu', CPPPATH=[out]) for name in ('k', 'private')]
        if out == 'release':  # two objects with one module id
            env.Program('app', ['main.cpp', 'debug/private.cu.o', objects])
        """
    )
    fresh.write("main.cpp", "int main() {}\n")
    for out in ("debug", "release"):
        fresh.scons(f"out={out}")
    for name in ("k", "private"):
        assert reused(fresh, f"release/{name}.cu.o") == {
            "cudafe++",
            "cicc",
            OPTIMISER,
            "ptxas",
            "host compile",
        }


@pytest.mark.long
def test_the_reason_for_plain_nvcc_is_reported_and_printed_only_if_it_is_not_a_setting(project, nvcc):
    project.write("k.cu", kernel())
    body = "env.CudaReport('report.json', [env.PTX('a', 'k.cu'), env.PTX('b', 'k.cu')])"
    wrapper = project.program("nvcc", f'true\nexec {nvcc} "$@"')
    for settings, cause, notices in (
        ({"NVCCFLAGS": "-src-in-ptx -lineinfo"}, "-show-src", 0),
        ({"NVCC": wrapper}, "wraps nvcc", 1),
    ):
        project.sconstruct(body, **settings)
        assert project.scons().output.count("phase reuse is off") == notices
        files = json.loads((project / "report.json").read_text())["files"]
        assert [cause in file["outputs"][0]["reuse_declined"] for file in files] == [True, True]


def test_the_size_of_the_store_is_checked(graph):
    graph.write("k.cu", "")
    graph.sconstruct("env.PTX('k.cu')")
    assert "SCONS_NVCC_STORE_SIZE is 'big'" in graph.fails(SCONS_NVCC_STORE_SIZE="big")


def test_a_changed_budget_compiles_nothing_that_is_within_it(project):
    project.write("k.cu", kernel())
    project.sconstruct("env.CudaRule('k.cu', register_budget=ARGUMENTS.get('most')); env.Cubin('k.cu')")
    project.scons()
    assert project.is_up_to_date("most=64") and "over register_budget=1" in project.fails("most=1")


@pytest.mark.long
@pytest.mark.core
def test_the_doctor_shows_the_self_tests(project):
    run = project.run(sys.executable, "-m", "scons_nvcc.cli.main", "doctor", "--json", "--arch", "80")
    assert json.loads(run.output)["reuse"] == {"declined": None, "split_cicc": True, "why_not_split": None}


@pytest.mark.slow
def test_the_benchmark_compares_bytes_and_prints_a_table(fresh):
    run = fresh.run(sys.executable, "-m", "benchmarks", "edits", "--files", "tiny.cu", cwd=ROOT)
    assert run.status == 0 and run.output.count("| `tiny.cu` |") == 2, run.output
    assert "cicc" not in run.output.partition("Another output folder")[2]
