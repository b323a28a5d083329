"""Stored data keeps opening: what each release wrote is read by today's code, and nothing goes stale."""

import json
import re
import shutil
import sys

import pytest

from support.git import Repository, git_environ
from support.project import ROOT, kernel, need
from support.releases import RELEASES, VersionedProject, unpack
from support.traps import AFTER_A_LAMBDA

EVERY_BUILDER = """
CacheDir('../cachedir')
SConsignFile('build/signatures')
env.VariantDir('build', 'src', duplicate=False)
env.Append(CPPDEFINES={'ONE': 1}, CXXFLAGS=['-std=c++17', '-O1'], NVCCFLAGS=['--expt-relaxed-constexpr'])
env.Append(CUDA_DEPS=[env.CudaGitDependency('dep', %(url)r, %(commit)r, include=['include'])])
env.CudaRule('a.cu', supports='>=sm_80', flags=['--use_fast_math'], register_budget=128)

rdc = env.Clone(CUDA_RDC=True)
caller, callee = rdc.Object('build/caller.cu'), rdc.CudaObject('build/twice.cpp')
library = rdc.StaticLibrary('build/twice', callee)
rdc.Program('build/app', ['build/main.c', caller], LIBS=[library])
rdc.CudaDeviceLink('build/liblinked.a', [caller, callee])
shared = env.CudaSharedObject('build/a.cu')
env.SharedLibrary('build/shared', shared)
env.LoadableModule('build/module', shared)

ptx = env.PTX(env.CudaSources('build/a.cu', 'build/by_macro.cu', 'build/z.zig', suffixes=['.cu', '.zig']))
images = [ptx, env.Cubin('build/a.cu'), env.Fatbin('build/a.cu')]
for name in ('gpu.c', 'gpu_ptx.h', 'gpu.rs', 'gpu.py', 'gpu.zig', 'manifest.json'):
    env.CudaEmbed('build/' + name, ptx)
env.CudaKernelAliases(ptx)
env.Alias('outputs', 'build')
env.Alias('report', env.CudaReport(['report.json', 'report.html', 'report.md'], [library, caller, images]))
env.CudaCompilationDatabase('compile_commands.json')
"""
SOURCES = {
    "a.cu": '#include <dep.h>\n#include "factor.h"\n' + kernel("a", "FACTOR * FROM_DEP"),
    "factor.h": "#define FACTOR 111\n",
    # Only the compile's record knows of this header.
    "by_macro.cu": "#define QUOTED(x) #x\n#include QUOTED(hidden.h)\n" + kernel("by_macro", "HIDDEN"),
    "hidden.h": "#define HIDDEN 111\n",
    "caller.cu": "__device__ int twice(int);\n__global__ void caller(int* x) { *x = twice(*x); }\n",
    "twice.cpp": "__device__ int twice(int x) { return 111 * x; }\n",
    "main.c": "int main(void) { return 0; }\n",
    "z.zig": 'export fn z(x: *addrspace(.global) u32) callconv(.kernel) void { x.* = @import("n.zig").n; }\n',
    "n.zig": "pub const n = 111;\n",
}
COMPILED = re.compile(r"\.(o|os|a|so|ptx|cubin|fatbin)$|^app$")


class Upgrade:
    """A project that a release built, with its CacheDir and its user's cache."""

    def __init__(self, folder, released, nvcc, zig):
        self.folder, self.snapshot = folder / "live", folder / "snapshot"
        self.project = project = VersionedProject(self.folder / "project", self.folder / "user-cache", nvcc)
        project.environ = {**git_environ(folder, project.environ), "ZIG": zig}
        upstream = Repository(folder / "upstream")
        commit = upstream.commit({"include/dep.h": "#define FROM_DEP 3\n"})
        for name, text in SOURCES.items():
            project.write(f"src/{name}", text)
        project.sconstruct(EVERY_BUILDER % {"url": upstream.url, "commit": commit}, CUDA_ARCHS="sm_80+PTX")
        project.scons(".", code=released)
        shutil.rmtree(upstream.folder)  # from here on, only the store has the dependency
        shutil.copytree(self.folder, self.snapshot, symlinks=True)

    def restore(self):
        """To the same path, which some of the stored data names."""
        shutil.rmtree(self.folder)
        shutil.copytree(self.snapshot, self.folder, symlinks=True)

    def remove(self, *patterns):
        for pattern in patterns:
            (folder,) = self.folder.glob(pattern)
            shutil.rmtree(folder)

    def outputs(self):
        """The files of the build folder, less those that hold times."""
        files = (path for path in (self.project / "build").iterdir() if path.is_file())
        return {file.name: file.read_bytes() for file in files if file.suffix not in (".nvcc", ".dblite")}

    def binaries(self):
        return {name: content for name, content in self.outputs().items() if COMPILED.search(name)}

    def read_json(self, name):
        return json.loads((self.project / name).read_text())

    def reported(self):
        """The report's entry for each output."""
        files = self.read_json("report.json")["files"]
        return {output["path"]: output for file in files for output in file["outputs"]}


@pytest.fixture(scope="module")
def built_by_release(released, tmp_path_factory, nvcc, zig):
    return Upgrade(tmp_path_factory.mktemp("upgrade"), released, nvcc, zig)


@pytest.fixture
def upgrade(built_by_release):
    built_by_release.restore()
    return built_by_release


def differing(first, second):
    return sorted(name for name in {*first, *second} if first.get(name) != second.get(name))


def key_paths(value, path=""):
    """Each key of a JSON document, with the type of its value."""
    if isinstance(value, dict):
        return {found for key, item in value.items() for found in key_paths(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {found for item in value for found in key_paths(item, f"{path}[]")}
    return {f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"}


def kernels_of(reported):
    return {
        path: [(each["symbol"], each["registers"]) for each in entry["kernels"] or ()]
        for path, entry in reported.items()
    }


def test_an_upgrade_with_the_stand_in_compiler(graph, released, tmp_path):
    """Quick, so that it runs on every version of SCons and Python."""
    project = VersionedProject(graph.folder, tmp_path / "cache", graph.environ["NVCC"])
    project.write("a.cu", kernel())
    project.write("by_macro.cu", SOURCES["by_macro.cu"])
    project.write("hidden.h", "#define HIDDEN 111\n")
    project.sconstruct("env.StaticLibrary('a', 'a.cu')\nenv.PTX(['a.cu', 'by_macro.cu'])")
    assert len(project.scons(code=released).compiled) == 3

    project.write("hidden.h", "#define HIDDEN 222\n")
    assert len(project.scons().compiled) == 3 and project.scons().compiled == []
    assert "*= 222" in (project / "by_macro.sm_80.ptx").read_text()


@pytest.mark.slow
def test_a_build_folder_is_compiled_once_more(upgrade):
    binaries, reported = upgrade.binaries(), upgrade.reported()
    upgrade.remove("cachedir")
    (upgrade.project / "report.json").unlink()
    assert {"build/a.sm_80.cubin", "build/caller.cu.o"} <= set(upgrade.project.scons(".").compiled)
    assert upgrade.project.scons("-q", "outputs").status == 0
    assert upgrade.binaries().keys() >= binaries.keys() >= {"app", "libshared.so", "a.fatbin", "z.sm_80.ptx"}
    assert kernels_of(upgrade.reported()) == kernels_of(reported)


@pytest.mark.slow
def test_edits_give_the_bytes_of_a_clean_build(upgrade):
    before = upgrade.outputs()
    for name in ("factor.h", "hidden.h", "twice.cpp", "n.zig"):
        upgrade.project.write(f"src/{name}", SOURCES[name].replace("111", "222"))
    upgrade.project.scons("outputs")
    after = upgrade.outputs()
    edited = {"libshared.so", "by_macro.sm_80.ptx", "app", "z.sm_80.ptx", "gpu.rs"}
    assert edited <= set(differing(before, after))

    upgrade.remove("project/build", "cachedir")
    for store in upgrade.folder.glob("user-cache/phases-*"):
        shutil.rmtree(store)
    upgrade.project.scons("outputs")
    assert differing(after, upgrade.outputs()) == []


@pytest.mark.slow
def test_no_entry_of_the_cachedir_is_trusted(upgrade):
    reported = upgrade.reported()
    upgrade.remove("project/build")
    run = upgrade.project.scons(".")
    assert set(re.findall(r"Retrieved `(.*)'", run.output)) <= {"build/main.o"}
    assert kernels_of(upgrade.reported()) == kernels_of(reported)
    assert upgrade.project.run("build/app").status == 0


@pytest.mark.slow
def test_the_manifest_and_the_report_keep_their_keys(upgrade):
    documents = {name: upgrade.read_json(name) for name in ("build/manifest.json", "report.json")}
    upgrade.remove("project/build", "cachedir")
    upgrade.project.scons(".")

    for name, old in documents.items():
        new = upgrade.read_json(name)
        assert new["version"] == old["version"] and key_paths(old) - key_paths(new) == set()
    upgrade.project.write("old.json", json.dumps(documents["report.json"]))
    compared = upgrade.project.run(
        sys.executable, "-m", "scons_nvcc.cli.main", "diff", "old.json", "report.json"
    )
    assert compared.status in (0, 1) and not re.search("added|removed|GPUs|registers", compared.output), (
        compared.output
    )
    entries = [module["entries"] for module in upgrade.read_json("build/manifest.json")["modules"]]
    assert entries == [module["entries"] for module in documents["build/manifest.json"]["modules"]]


@pytest.mark.slow
def test_an_upgrade_mends_an_object_that_a_release_built_wrongly(project, released, tmp_path, nvcc):
    project = VersionedProject(project.folder, tmp_path / "cache", nvcc)
    project.sconstruct(
        "CacheDir('../cachedir'); env.Object('k.cu', CUDA_REUSE=ARGUMENTS.get('reuse', 1))",
        NVCCFLAGS="--extended-lambda",
    )
    for number in ("0", "0.5f", "1.5f"):
        project.write("k.cu", AFTER_A_LAMBDA.replace("EDIT", number))
        project.scons(code=released)
    assert (tmp_path / "cache/phases-1").exists()

    assert project.scons().compiled == ["k.cu.o"]
    assert not (tmp_path / "cache/phases-1").exists()
    upgraded = (project / "k.cu.o").read_bytes()
    project.scons("-c")
    project.scons("--cache-disable", "reuse=0")
    assert (project / "k.cu.o").read_bytes() == upgraded


@pytest.mark.slow
def test_ninja_takes_up_the_export_of_the_last_release(project, tmp_path):
    released = unpack(RELEASES[-1], tmp_path / "release")
    ninja, installed = need(shutil.which("ninja"), "ninja"), tmp_path / "site-packages"
    shutil.copytree(released / "site_scons", installed)
    project.write("k.cu", kernel())
    project.sconstruct("SetOption('experimental', 'ninja'); env.Tool('ninja'); env.PTX('k.cu')")
    project.environ["PYTHONPATH"] = str(installed)
    project.scons()
    shutil.rmtree(installed)
    shutil.copytree(ROOT / "site_scons", installed, copy_function=shutil.copy)
    run = project.run(ninja)
    assert run.status == 0 and "Compiling k.sm_80.ptx" in run.output, run.output
