"""`CudaReport` in real builds."""

import json
import shutil

import pytest

from support.docs import example
from support.project import Project, kernel
from support.standin import make_toolkit

TEMPLATE = """
namespace ops { template <int N> __global__ void tiled(float* x) {
  __shared__ float tile[N];
  tile[threadIdx.x] = *x;
  __syncthreads();
  *x = tile[1];
} }
template __global__ void ops::tiled<64>(float*);
"""
CHECKED_IN = ".version 7.8\n.target sm_86\n.address_size 64\n.visible .entry k() { ret; }\n"


def read(project, name="report.json"):
    return json.loads((project / name).read_text())


def coverage(report, *gpus):
    return {(f["source"], f["kind"]): [f["coverage"][gpu] for gpu in gpus] for f in report["files"]}


def outputs(report):
    return {output["path"]: output for file in report["files"] for output in file["outputs"]}


@pytest.mark.core
def test_the_documented_report_shows_coverage_resources_and_cost(project):
    project.write("kernels/tiled.cu", TEMPLATE)
    project.write("kernels/tma_sm90.cu", kernel("tma"))
    project.write("kernels/old.cu", kernel("old"))
    rules = "env.CudaRule('*_sm90.cu', supports='sm_90a')\nenv.CudaRule('old.cu', supports='sm_75')\n"
    project.sconstruct(rules + example("reports.md", "report"), CUDA_ARCHS="sm_80 sm_90+PTX")
    assert "ptxas info" not in project.scons("libkernels.a").output
    assert project.scons("report").compiled == []
    assert project.is_up_to_date("report")

    report = read(project)
    assert coverage(report, "sm_75", "sm_86", "sm_90") == {
        ("kernels/old.cu", "object"): ["skipped", "skipped", "skipped"],
        ("kernels/tiled.cu", "object"): ["no", "native", "native"],
        ("kernels/tma_sm90.cu", "object"): ["no", "skipped", "native"],
    }
    assert report["version"] == 1 and {"arch": "sm_80", "products": ["A100"]} in report["gpus"]
    tiled, tma = outputs(report).values()
    assert tiled["ptx_driver"] == report["ptx_driver"] is not None and tma["ptx_driver"] is None
    assert [(k["name"], k["arch"], k["shared"]) for k in tiled["kernels"]] == [
        ("void ops::tiled<64>(float*)", arch, 256) for arch in ("sm_80", "sm_90")
    ]
    assert tiled["size"] == (project / "kernels/tiled.cu.o").stat().st_size
    assert tiled["cost"]["seconds"] > 0 and tiled["cost"]["peak_bytes"] > 10 << 20
    assert {("cicc", "sm_80"), ("ptxas", "sm_90")} <= {
        (p["name"], p["arch"]) for p in tiled["cost"]["phases"]
    }
    assert "ops::tiled&lt;64&gt;" in (project / "report.html").read_text()
    assert "ops::tiled\\<64\\>" in (project / "report.md").read_text()


def test_it_is_complete_after_an_incremental_build_and_after_cache_hits(project, tmp_path, user_cache):
    project.write("a.cu", kernel("a"))
    project.write("b.cu", kernel("b"))
    project.sconstruct(f"""
        CacheDir({str(tmp_path / "cache")!r})
        env.CudaReport('report.json', env.Cubin(['a.cu', 'b.cu']))
    """)
    other = Project(shutil.copytree(project.folder, tmp_path / "other"), user_cache)
    project.scons()
    first = outputs(read(project))

    project.write("a.cu", kernel("a") + "// The same cubin, at another time.\n")
    assert project.scons().compiled == ["a.sm_80.cubin"]
    second = outputs(read(project))
    assert second["b.sm_80.cubin"] == first["b.sm_80.cubin"]
    assert second["a.sm_80.cubin"]["cost"]["started"] > first["a.sm_80.cubin"]["cost"]["started"]

    assert other.scons().compiled == []
    assert outputs(read(other)) == {path: {**output, "cost": None} for path, output in first.items()}
    assert all(output["kernels"] for output in first.values())

    (project / "b.sm_80.cubin.nvcc").write_text("damaged")
    assert project.scons("--cache-disable").compiled == ["b.sm_80.cubin"]
    assert outputs(read(project))["b.sm_80.cubin"]["kernels"] == first["b.sm_80.cubin"]["kernels"]


def test_it_walks_down_from_programs_aliases_and_embeds(project):
    for name in ("linked", "embedded", "unrelated", "vendored", "hopper"):
        project.write(f"src/{name}.cu", kernel(name))
    project.write("src/vendored.ptx", CHECKED_IN)
    project.write("src/main.cpp", "int main() {}")
    project.sconstruct("""
        import pathlib
        env.VariantDir('build', 'src', duplicate=False)
        env.CudaRule('vendored.cu', prebuilt=True)
        env.CudaRule('hopper.cu', supports='sm_90a')
        env.StaticLibrary('build/physics', 'build/linked.cu')
        env.Clone().Object(['build/unrelated.cu', 'build/hopper.cu'])
        program = env.Program('build/main.cpp', LIBS=['physics'], LIBPATH=['build'])
        env.Alias('header', env.CudaEmbed('build/gpu.h', env.PTX(['build/embedded.cu', 'build/vendored.cu'])))
        Default(env.CudaReport(pathlib.Path('report.json'), [program, ['header']]))
    """)
    project.scons("-n")
    assert not (project / "report.json").exists()
    project.scons("-j2")
    report = read(project)
    assert coverage(report, "sm_80", "sm_90") == {
        ("src/embedded.cu", "ptx"): ["jit", "jit"],
        ("src/linked.cu", "object"): ["native", "no"],
        ("src/vendored.cu", "ptx"): ["no", "jit"],
    }
    assert outputs(report)["src/vendored.ptx"]["ptx_driver"] == {"cuda": "11.8", "branch": 520}
    assert project.is_up_to_date()
    project.write("report.json", "{}")  # as a build that was killed before it recorded this one leaves it
    project.scons()
    assert read(project) == report
    project.scons("-c")
    assert not (project / "report.json").exists()


def test_a_kernel_that_fell_back_runs_nowhere(project):
    project.write("k.cu", "not CUDA")
    project.sconstruct("env.CudaReport('report.json', env.CudaEmbed('gpu.h', 'k.cu', fallback='any-error'))")
    project.scons()
    assert coverage(read(project), "sm_80") == {("k.cu", "ptx"): ["no"]}


@pytest.mark.parametrize("settings", [{"CUDA_LTO": True}, {"NVCCFLAGS": "-dlto"}], ids=str)
def test_figures_before_link_time_optimisation_are_unknown(graph, settings):
    graph.write("k.cu", kernel())
    graph.sconstruct("env.CudaReport('report.json', env.Object('k.cu'))", **settings)
    graph.scons()
    assert outputs(read(graph))["k.cu.o"]["kernels"] is None


def test_a_tegra_cubin_serves_only_its_own_gpu(graph, tmp_path):
    nvcc = make_toolkit(tmp_path / "toolkit") / "bin/nvcc"
    nvcc.write_text(nvcc.read_text().replace("ARCHS = (", 'ARCHS = ("87", "88", "107", '))
    graph.environ["NVCC"] = str(nvcc)
    for name in ("both", "desktop", "tegra"):
        graph.write(f"{name}.cu", kernel(name))
    graph.sconstruct("""
        env.CudaRule('both.cu', supports='sm_86 sm_87')
        env.CudaRule('desktop.cu', supports='sm_80')
        env.CudaRule('tegra.cu', supports='sm_87')
        env.CudaReport(['report.json', 'report.md'], env.Cubin(Glob('*.cu')))
    """)
    assert graph.scons("arch=89").compiled == ["both.sm_86.cubin", "desktop.sm_80.cubin"]
    assert graph.scons("arch=87").compiled == ["both.sm_87.cubin", "tegra.sm_87.cubin"]
    assert coverage(read(graph), "sm_86", "sm_87", "sm_89") == {
        ("both.cu", "cubin"): ["no", "native", "no"],
        ("desktop.cu", "cubin"): ["native", "unsupported", "native"],
        ("tegra.cu", "cubin"): ["no", "native", "no"],
    }
    markdown = (graph / "report.md").read_text()
    assert "sm_107 (Rubin)" in markdown and "sm_88 (unknown GPU)" in markdown


def test_mistakes_are_named(project):
    project.write("k.cu", kernel())
    project.sconstruct("env.CudaReport(ARGUMENTS['name'], 'k.cu')")
    assert "report.pdf. End the target's name in .html, .md or .json" in project.fails("name=report.pdf")
    assert "report.html is empty: give CudaReport what is built" in project.scons("name=report.html").output


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["", "CUDA_RDC", "CUDA_LTO"])
def test_coverage_agrees_with_the_gpu(project, gpu, mode):
    launch = "int main() { k<<<1, 1>>>(); return cudaGetLastError() || cudaDeviceSynchronize(); }"
    project.write("k.cu", f"__global__ void k() {{}}\n{launch}\n")
    project.sconstruct(
        "env.CudaReport('report.json', env.Program('k', 'k.cu'))", **{mode: True} if mode else {}
    )
    for archs in (gpu, "sm_75", "sm_75+PTX"):
        project.scons(f"arch={archs}")
        (verdict,) = coverage(read(project), gpu)["k.cu", "object"]
        assert (verdict != "no") == (project.run(project / "k").status == 0), (archs, verdict)
