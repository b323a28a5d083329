"""`scons-nvcc doctor`, with the real toolkit and stand-ins for the GPUs that this machine lacks."""

import json
import os
import re
import shutil
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scons_nvcc.cli.checkup import Driver, driver_faults, gpu_faults, parse_driver
from scons_nvcc.cli.examination import _cache
from scons_nvcc.cuda.archs import Arch
from support.project import Project

KNOWN = (Arch(7, 5), Arch(8, 0), Arch(12, 0), Arch(12, 1, "a"))


def doctor(project, *arguments, **environ):
    run = project.run(sys.executable, "-m", "scons_nvcc.cli.main", "doctor", *arguments, **environ)
    assert "Traceback" not in run.output, run.output
    return run


def script(project, name, body):
    project.write(name, f"#!/bin/sh\n{body}\n").chmod(0o755)
    return str(project / name)


def with_gpu(project, capability, driver):
    answers = f'case "$1" in *compute_cap*) echo {capability};; *) echo "{driver}, NVIDIA Test";; esac'
    script(project, "bin/nvidia-smi", answers)
    return {"PATH": f"{project / 'bin'}{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.long
@pytest.mark.core
def test_it_shows_the_machine_and_builds_a_kernel(project, nvcc):
    other = script(project, "bin/nvcc", "echo 'Cuda compilation tools, release 11.8, V11.8.89'")
    run = doctor(project, NVCC=nvcc, SCONSFLAGS="--no-such-option", **with_gpu(project, "8.9", "470.57.02"))
    assert run.status == 0, run.output
    for fact in (
        "from the environment variable NVCC",
        f"{other} (11.8.89), from PATH",
        "its PTX needs driver ",
        "Host compiler  /",
        "GPUs           sm_89 (L40, RTX 4090)",
        "Driver         470.57.02, for NVIDIA Test",
        "Architectures  sm_89, from this machine's GPUs",
        f"Cache          {project.environ['SCONS_NVCC_CACHE']}",
        "compiled and linked a kernel for sm_89",
        "Warning: Driver 470.57.02 is too old",
    ):
        assert fact in run.output
    assert sorted(os.listdir(project.folder)) == ["bin"]


@pytest.mark.slow
def test_a_machine_without_a_gpu_can_build(project):
    seen = json.loads(doctor(project, "--json", "--arch", "9.0+PTX").output)
    assert (seen["version"], seen["ok"], seen["errors"]) == (1, True, [])
    assert seen["request"] == {"archs": ["sm_90+PTX"], "origin": "--arch"}
    assert seen["toolkit"]["ptx_driver"]["branch"] >= 525
    assert seen["trial"]["passed"] and "sm_90a" in seen["toolkit"]["archs"]


def test_a_file_that_a_running_build_removes_hides_nothing_of_the_cache(tmp_path, monkeypatch):
    for part, size in {"phases-1": 30, "probes-1": 4}.items():
        (tmp_path / part).mkdir()
        (tmp_path / part / "entry").write_bytes(bytes(size))
    monkeypatch.setattr(os, "walk", lambda folder: [(folder, [], ["removed.lock", "entry"])])
    assert _cache(str(tmp_path)).parts == {"phases-1": 30, "probes-1": 4}


def test_no_toolkit(tmp_path, user_cache):
    project = Project(tmp_path, user_cache)
    run = doctor(project, "--json", NVCC=None, CUDA_HOME=str(tmp_path), **with_gpu(project, "9.0", "580.65"))
    seen = json.loads(run.output)
    assert (run.status, seen["ok"], seen["toolkit"], seen["trial"]) == (1, False, None, None)
    assert "Name the toolkit's root folder" in seen["errors"][0]
    assert (seen["gpus"], seen["driver"]["branch"]) == (["sm_90"], 580)


def test_a_host_compiler_that_is_too_new_is_named_by_the_doctor_and_by_a_build(project):
    future = script(project, "g++", f'exec {shutil.which("g++")} -U__GNUC__ -D__GNUC__=99 "$@"')
    run = doctor(project, NVCC_CCBIN=f"ccache {future} -pipe", **with_gpu(project, "25.0", "990.1"))
    assert run.status == 1 and "Error: The host compiler is too new" in run.output
    assert "The GPU sm_250 (unknown GPU) is newer than the toolkit" in run.output
    project.write("k.cu", "")
    project.sconstruct("env.Object('k.cu')", NVCC_CCBIN=future)
    assert "The host compiler is too new" in project.fails()


def test_wheels_of_mixed_versions_are_named(graph, tmp_path):
    root = shutil.copytree(os.path.dirname(os.path.dirname(graph.environ["NVCC"])), tmp_path / "mixed")
    script(graph, root / "bin/cicc", "echo 'Cuda compilation tools, release 99.9, V99.9.1'")
    run = doctor(graph, NVCC=str(root / "bin/nvcc"))
    assert run.status == 1 and re.search(r"Error: .* but cicc is 99.9.* pip install", run.output), run.output


@pytest.mark.gpu
def test_the_real_gpu_and_driver_are_found(project, gpu):
    seen = json.loads(doctor(project, "--json").output)
    assert seen["ok"] and gpu in seen["gpus"] and gpu in seen["trial"]["archs"]
    assert seen["driver"]["branch"] > 400 and seen["driver"]["cards"]


@pytest.mark.parametrize(
    ("gpu", "expected"),
    [
        ((13, 0), "newer than the toolkit, which ends at sm_121. Use a newer toolkit, or build compute_120"),
        ((7, 0), "sm_70 (V100) is older than the toolkit, which starts at sm_75"),
        ((10, 7), "Nothing that would be built runs on the GPU sm_107 (Rubin)"),
        ((12, 0), "Nothing that would be built runs on the GPU sm_120"),
    ],
)
def test_a_gpu_that_does_not_fit(gpu, expected):
    (fault,) = gpu_faults([(8, 6), gpu], KNOWN, [Arch(8, 0)])
    assert expected in fault


def test_an_old_driver_runs_machine_code_of_its_major_release_only():
    def faults(branch, release):
        return " ".join(driver_faults(Driver(f"{branch}.1", branch, ()), release))

    assert "too old for the PTX of CUDA 12.9; machine code runs. Install driver 575" in faults(535, (12, 9))
    assert "too old for the programs and the PTX of CUDA 13.0. Install driver 580" in faults(575, (13, 0))
    assert "Install driver 620 (CUDA 13.5)" in faults(615, (13, 5))
    assert "Install a driver for CUDA 13.99 (version unknown)" in faults(580, (13, 99))
    assert "The driver that CUDA 99.0 needs is unknown" in faults(990, (99, 0))
    assert faults(580, (13, 0)) == faults(580, (12, 4)) == faults(620, (13, 5)) == ""


@given(st.text().filter(lambda text: "," not in text), st.integers(100, 9999))
def test_the_driver_is_found_among_other_output(noise, branch):
    assert parse_driver(noise) is None
    text = f"{noise}\n{branch}.65.06, NVIDIA H100, 80GB\r\n{noise}"
    assert parse_driver(text) == Driver(f"{branch}.65.06", branch, ("NVIDIA H100, 80GB",))


@pytest.mark.slow
def test_both_host_compilers_are_shown_if_the_shell_has_another(project):
    other = script(project, "bin/g++", f'exec {shutil.which("g++")} "$@"')
    seen = json.loads(doctor(project, "--json", PATH=f"{project / 'bin'}:{os.environ['PATH']}").output)
    assert seen["ok"] and seen["host_compiler"]["path"] == other
    project.write("k.cu", "")
    project.sconstruct("env.Object('k.cu')")
    command = project.scons("-n", PATH=f"{project / 'bin'}:{os.environ['PATH']}").output
    assert f"-ccbin={seen['default_host_compiler']['path']} " in command
