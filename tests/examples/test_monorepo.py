"""examples/monorepo, and the examples of the page on monorepos."""

import json
import shutil

import pytest

from support import docs
from support.linking import command_for, launched, linked_kernels
from support.project import ROOT, need

NO_TOOLKIT = {"NVCC": "/no/such/nvcc"}


@pytest.fixture
def monorepo(project):
    leftovers = shutil.ignore_patterns("build", ".sconsign*", "compile_commands.json")
    shutil.copytree(ROOT / "examples/monorepo", project.folder, ignore=leftovers, dirs_exist_ok=True)
    return project


@pytest.mark.long
def test_both_variants_build_and_a_second_checkout_compiles_nothing(monorepo, tmp_path):
    settings = ("cuda_arch=sm_80", f"cache={tmp_path / 'cache'}")
    other = shutil.copytree(monorepo.folder, tmp_path / "other")
    run = monorepo.scons("-j2", *settings)
    assert "warning" not in run.output and len(run.compiled) == 6 + 4  # and the device links
    for variant in ("debug", "release"):
        assert ("-G" in command_for(run, f"build/{variant}/physics/fall.cu.o")) == (variant == "debug")
        assert "cuda" not in " ".join(command_for(run, f"build/{variant}/bin/about"))
    assert linked_kernels(monorepo, "build/release/bin/simulate") == {"sm_80": {"_Z11fall_kernelPfi"}}
    assert "No GPU" in monorepo.run("build/release/bin/simulate", CUDA_VISIBLE_DEVICES="").output
    assert monorepo.is_up_to_date(*settings)
    assert all(
        line.startswith(("Retrieved", "Install"))
        for line in monorepo.scons(*settings, cwd=other).output.splitlines()
    )

    header = monorepo / "src/config/SConscript"
    header.write_text(header.read_text().replace("128", "64"))
    assert monorepo.scons(*settings, "build/release/lib").compiled == [
        "build/release/physics/fall.cu.o",
        "build/release/render/librender.so.dlink.o",
        "build/release/render/shade.cu.os",
    ]


@pytest.mark.gpu
def test_the_example_runs(monorepo, gpu):
    monorepo.scons("-j4", f"cuda_arch={gpu}")
    for variant in ("debug", "release"):
        assert monorepo.run(f"build/{variant}/bin/simulate").output == f"{variant}: ____oooo\n"


def test_the_cpu_part_needs_no_toolkit(monorepo):
    monorepo.scons("cpu", **NO_TOOLKIT)
    assert monorepo.run("build/debug/bin/about").output == "debug build, blocks of 128\n"
    assert (
        "left out of the compilation database" in monorepo.scons("compile_commands.json", **NO_TOOLKIT).output
    )
    entries = json.loads((monorepo / "compile_commands.json").read_text())
    assert [entry["file"].rpartition("/")[2] for entry in entries] == ["floor.cpp", "main.cpp", "about.cpp"]
    assert "/no/such/nvcc" in monorepo.fails("build/debug/lib", **NO_TOOLKIT)
    monorepo.scons("-c", **NO_TOOLKIT)


@pytest.mark.long
def test_clangd_checks_a_kernel_from_the_database(monorepo):
    clangd = need(shutil.which("clangd"), "clangd")
    source = monorepo / "src/physics/fall.cu"
    source.write_text(source.read_text() + "#include <vector>\nstd::vector<int> after_clangs_headers;\n")
    assert not monorepo.scons("cuda_arch=sm_80", "compile_commands.json", "build/debug/config").compiled

    def check(path):
        return monorepo.run(clangd, f"--check={path}", "--check-locations=false")

    for path in (source, "src/tools/about.cpp"):
        checked = check(path)
        assert checked.status == 0 and "0 errors" in checked.output, checked.output
    source.write_text(source.read_text().replace("DROP", "UNDEFINED"))
    assert "undeclared identifier 'UNDEFINED'" in check(source).output


def test_one_line_is_enough(project):
    project.write("site_scons/site_tools/nvcc.py", (ROOT / "site_scons/site_tools/nvcc.py").read_text())
    project.write("step.cu", launched("step"))
    project.write("solver.cpp", 'extern "C" int step(int);\nint solve() { return step(1); }')
    project.write("main.cpp", "int solve();\nint main() { return solve() == -1 ? 7 : 0; }")
    project.write(
        "SConstruct",
        "env = Environment(CUDA_ARCHS='sm_80')\n" + docs.example("existing-projects.md", "one-line"),
    )
    project.scons()
    assert project.run("./sim", CUDA_VISIBLE_DEVICES="").status == 7


def test_the_documented_variants(graph):
    graph.write("src/step.cu", "")
    graph.sconstruct(docs.example("existing-projects.md", "variants"))
    run = graph.scons()
    debug, release = (command_for(run, f"build/{name}/step.cu.o") for name in ("debug", "release"))
    assert "-G" in debug and "-G" not in release
    assert "-gencode=arch=compute_90,code=compute_90" in release
