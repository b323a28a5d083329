"""Finding the toolkit, the host compiler and the cores."""

import os
import sys

import pytest

import scons_nvcc
from scons_nvcc.base import system
from scons_nvcc.base.machine import usable_cores, usable_memory
from scons_nvcc.toolchain import locate
from support.project import kernel
from support.standin import make_toolkit

SHOW = "toolkit = env.CudaToolkit(); print('version', toolkit and toolkit.version[2])"
# The standard folders and PATH of this machine may hold a toolkit.
HIDE = """
import sys, scons_nvcc.toolchain.locate as locate
locate._places = lambda search: iter([('PATH', ['/nowhere'])])
"""


@pytest.mark.long
def test_the_order_of_the_search(graph, tmp_path):
    roots = [make_toolkit(tmp_path / str(number), f"13.0.{number}") for number in range(6)]
    variables = {"NVCC": str(roots[0] / "bin/nvcc"), "CUDA_HOME": str(roots[1])}
    environ = {"NVCC": str(roots[2] / "bin/nvcc"), "CUDA_HOME": str(roots[3]), "CUDA_PATH": str(roots[4])}
    environ["PATH"] = f"{roots[5]}/bin{os.pathsep}{os.environ['PATH']}"
    for number, (settings, name) in enumerate([(d, name) for d in (variables, environ) for name in d]):
        graph.sconstruct(SHOW, **variables)
        assert f"version {number}" in graph.scons(**environ).output
        settings[name] = ""
    graph.sconstruct(f"env.AppendENVPath('PATH', '{roots[1]}/bin'); {SHOW}")
    assert "version 1" in graph.scons(**{**environ, "PATH": f"{roots[5]}/bin:{os.defpath}"}).output


def test_dev_and_the_doctor_look_in_the_default_path_of_scons(tmp_path, monkeypatch):
    root = make_toolkit(tmp_path / "local")
    monkeypatch.setattr(system, "SCONS_DEFAULT_PATH", (str(root / "bin"),))
    monkeypatch.setattr(locate, "STANDARD_FOLDERS", ())
    monkeypatch.setattr("sys.path", [])
    environ = {"PATH": str(tmp_path)}
    assert locate.has_nvcc(environ)
    assert locate.locate(locate.Search.of(environ)).nvcc == str(root / "bin" / "nvcc")


def test_wheels_then_conda_then_standard_folders_newest_first(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "SCONS_DEFAULT_PATH", ())
    names = ["site/nvidia/cu13", "conda", "cuda-13.10", "cuda-13.2", "cuda-9.2"]
    roots = [make_toolkit(tmp_path / name) for name in names]
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site")])
    monkeypatch.setattr(locate, "STANDARD_FOLDERS", [f"{tmp_path}/cuda-*"])
    found = locate.discovered(locate.Search.of({"CONDA_PREFIX": str(roots[1])}))
    assert [each.nvcc for each in found] == [str(root / "bin/nvcc") for root in roots]


@pytest.mark.parametrize(
    ("variables", "environ", "message"),
    [
        ({"NVCC": "/absent/nvcc"}, {}, "NVCC is '/absent/nvcc', but there is no such program"),
        ({"CUDA_HOME": "/absent"}, {}, "CUDA_HOME is '/absent', but it has no bin/nvcc"),
        ({}, {"NVCC": "", "CUDA_HOME": "", "CUDA_PATH": "/absent"}, "variable CUDA_PATH is '/absent'"),
        ({"NVCC": "/bin/true"}, {}, "is not NVIDIA's compiler"),
        ({"CXX": "absent++"}, {}, "host compiler 'absent++' (from CXX) was not found"),
        ({}, {"CUDAHOSTCXX": "absent++"}, "(from the environment variable CUDAHOSTCXX)"),
    ],
)
def test_a_wrong_setting_is_an_error(graph, variables, environ, message):
    graph.sconstruct("env.Object('k.cu')", **variables)
    graph.write("k.cu", kernel())
    assert message in graph.fails(**environ)


def test_a_program_that_is_no_nvcc_counts_as_a_missing_toolkit(graph):
    graph.sconstruct("env.CudaEmbed('gpu.py', 'k.cu', fallback='missing-toolkit')", NVCC="/bin/true")
    graph.write("k.cu", kernel())
    graph.scons()
    assert "is not NVIDIA" in (graph / "gpu.py").read_text()


@pytest.mark.long
def test_without_a_toolkit_only_cuda_targets_fail(graph):
    body = "env.Program('cpu', 'main.cpp'); env.StaticLibrary('k', 'k.cu'); env.Alias('ptx', env.PTX('k.cu'))"
    graph.write("main.cpp", "int main() {}")
    graph.write("k.cu", kernel())
    graph.sconstruct(body)
    graph.scons("libk.a", "ptx")
    graph.sconstruct(f"{HIDE}\n{SHOW}\nassert not scons_nvcc.exists(env)\n{body}")
    unset = {"NVCC": None, "CUDA_HOME": None, "CUDA_PATH": None}
    for arguments in ("-h", "cpu"):
        assert "version None" in graph.scons(arguments, **unset).output
    for target in ("ptx", "libk.a"):
        output = graph.fails(target, **unset)
        assert "No CUDA toolkit was found" in output and "/nowhere" in output and "pip install" in output
    assert (graph / "k.cu.o").exists()
    graph.scons("-c", **unset)
    assert [path.name for path in graph.folder.glob("k.*")] == ["k.cu"]


def test_loading_the_tool_starts_no_process(graph):
    graph.write(
        "SConstruct",
        """
        import scons_nvcc, subprocess
        env = Environment(tools=['g++', 'gnulink'])
        subprocess.Popen.__init__ = None
        env.Tool(scons_nvcc.generate)
        print(hasattr(env, 'PTX'))
        raise SystemExit
        """,
    )
    assert graph.scons().output.startswith("True")


@pytest.mark.core
def test_links_and_wrappers_compile(project, nvcc):
    (project / "link").mkdir()
    (project / "link/nvcc").symlink_to(nvcc)
    project.write("wrapper/nvcc", f'#!/bin/sh\nexec {nvcc} -ccbin /usr/bin/g++ "$@"\n').chmod(0o755)
    project.write("k.cu", kernel())
    project.sconstruct("""
        for name in ('link', 'wrapper'):
            env.PTX(name + '/k', 'k.cu', NVCC=f'#{name}/nvcc')
        toolkit = env.CudaToolkit()
        assert any(os.path.exists(folder + '/cuda_runtime.h') for folder in toolkit.include_dirs)
        assert any(os.path.exists(folder + '/libcudart_static.a') for folder in toolkit.library_dirs)
        assert toolkit.version >= (12,) and os.path.isdir(toolkit.root + '/bin')
        assert {'sm_80', 'sm_90a'} <= set(map(str, toolkit.archs))
    """)
    run = project.scons()
    assert len(run.compiled) == 2 and "warning" not in run.output


def test_a_relative_compiler_is_found_from_the_top_folder(graph):
    graph.write("tools/cxx", '#!/bin/sh\nexec g++ "$@"\n').chmod(0o755)
    graph.write("sub/SConscript", "Import('env'); env.Object('k.cu')")
    graph.write("sub/k.cu", kernel())
    graph.sconstruct("SConscript('sub/SConscript', 'env')", CXX="tools/cxx")
    assert f"-ccbin={graph.folder}/tools/cxx" in graph.scons().output


def test_the_host_compiler_is_cxx_without_its_launcher(graph):
    graph.sconstruct("env.Object('k.cu')", CXX="ccache g++ -DFROM_CXX")
    graph.write("k.cu", kernel())
    output = graph.scons().output
    assert "-DFROM_CXX" in output and "/g++ " in output and "ccache" not in output


@pytest.mark.parametrize(
    "files",
    [
        {
            "cgroup": "0::/pod/box",
            "pod/cpu.max": "50000 100000",
            "pod/box/cpu.max": "max 100000",
            "pod/memory.max": "4096",
        },
        {
            "cgroup": "4:memory:/box\n2:cpu,cpuacct:/box",
            "cpu/cpu.cfs_quota_us": "100000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/box/memory.limit_in_bytes": "4096",
        },
    ],
)
def test_container_limits(graph, monkeypatch, files):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(8)))
    graph.write("proc/meminfo", "MemAvailable:  100 kB")
    assert (usable_cores(str(graph.folder)), usable_memory(str(graph.folder))) == (8, 102400)
    for name, text in files.items():
        graph.write("proc/self/cgroup" if name == "cgroup" else f"sys/fs/cgroup/{name}", text)
    assert (usable_cores(str(graph.folder)), usable_memory(str(graph.folder))) == (1, 4096)


def test_jobs(monkeypatch):
    monkeypatch.setattr("scons_nvcc.base.machine.usable_cores", lambda: 16)
    assert [scons_nvcc.jobs(), scons_nvcc.jobs(0.5), scons_nvcc.jobs(limit=3), scons_nvcc.jobs(0.01)] == [
        16,
        8,
        3,
        1,
    ]
