"""Compiles at the same time, a killed build, a full disk, and a damaged CacheDir."""

import os
import re
import signal

import pytest

from support.processes import second_checkout, start, wait_for
from support.project import kernel, scons_command

# A call whose arguments match goes on only once the file `go` exists.
PAUSING_COMPILER = """
case "$*" in *{stop_at}*) echo $$ > paused; until test -e go; do sleep 0.05; done;; esac
exec g++ "$@"
"""


@pytest.mark.long
@pytest.mark.parametrize("flags", ["--keep", "--keep --keep-dir kept"])
def test_kept_files_of_parallel_compiles_stay_apart(project, flags):
    archs = ("75", "80", "86", "89")
    project.write("k.cu", f"#ifdef __CUDA_ARCH__\n{kernel(factor='__CUDA_ARCH__')}#endif\n")
    project.sconstruct("env.PTX('k.cu')", CUDA_ARCHS=archs, NVCCFLAGS=flags)
    project.scons("-j4")
    folder = project / ("kept" if "kept" in flags else "")
    for arch in archs:
        assert f".target sm_{arch}" in (project / f"k.sm_{arch}.ptx").read_text()
        assert f"*= {arch}0" in (folder / f"k.sm_{arch}.ptx.keep/k.cpp1.ii").read_text()
    assert (folder / "k.cpp1.ii").exists() and project.is_up_to_date()
    project.scons("-c")
    assert list(project.folder.rglob("k.*")) == [project / "k.cu"]


def test_an_output_that_something_replaced_is_neither_trusted_nor_cached(graph):
    graph.write("k.cu", kernel())
    graph.sconstruct(
        """
        import scons_nvcc.engine.job as job
        CacheDir('../cachedir')
        write = job.write_record
        if ARGUMENTS.get('race'):
            job.write_record = lambda path, record: (write(path, record), open(path, 'w').write('other'))
        env.Object('k.cu')
        """
    )
    graph.scons("race=1")
    assert graph.scons().compiled == ["k.cu.o"] and graph.is_up_to_date()


@pytest.mark.long
def test_a_program_of_a_killed_build_is_linked_again(project):
    """It has CUDA only through LIBS. The killed build has left the old .sconsign."""
    project.write("main.cpp", "int value();\nint main() { return value(); }\n")
    project.sconstruct("env.Program('app', 'main.cpp', LIBS=[env.StaticLibrary('k.cu')])")
    for number in (1, 2):
        signatures = {path: path.read_bytes() for path in project.folder.glob(".sconsign*")}
        project.write("k.cu", f"int value() {{ return {number}; }}\n")
        project.scons()
    for path, content in signatures.items():
        path.write_bytes(content)
    project.write("k.cu", "int value() { return 1; }\n")
    project.scons()
    assert project.run("./app").status == 1


def test_a_projects_own_cachedir_class_is_kept(graph):
    graph.write("k.cu", kernel())
    graph.write("plain.c", "")
    graph.sconstruct(
        """
        import SCons.CacheDir
        class Own(SCons.CacheDir.CacheDir):
            def push(self, node):
                print('own class pushes', node)
                return super().push(node)
        env.Object('k.cu', CPPDEFINES='OVERRIDDEN'); env.Object('plain.c')
        env.CacheDir('../cachedir', Own)
        """
    )
    assert re.findall("own class pushes (.*)", graph.scons().output) == ["k.cu.o", "plain.o"]
    assert len(list(graph.folder.glob("../cachedir/*/*.nvcc"))) == 1


def test_a_post_action_may_change_the_output(graph):
    graph.write("k.cu", kernel())
    graph.sconstruct("CacheDir('../cachedir'); env.AddPostAction(env.Object('k.cu'), 'echo more >> $TARGET')")
    graph.scons()
    assert graph.is_up_to_date()
    graph.scons("-c")
    assert "Retrieved" in graph.scons().output and graph.is_up_to_date()


@pytest.mark.long
def test_builds_with_one_process_id_do_not_wait_for_each_other(project, tmp_path):
    """As in two containers. The first is stopped while it holds the lock of a phase."""
    project.write("k.cu", kernel())
    project.environ["SCONS_NVCC_CACHE"] = str(tmp_path / "cache")
    project.sconstruct(
        """
        import time, scons_nvcc.engine.phases.cicc as cicc
        if ARGUMENTS.get('stop'):
            cicc.Cicc._front_end = lambda *arguments: (open('paused', 'w').close(), time.sleep(600))
        env.PTX('k.cu')
        """
    )
    script = project / "SConstruct"
    script.write_text("import os; os.getpid = lambda: 7\n" + script.read_text())
    other = second_checkout(project, tmp_path)
    first = start(project, "stop=1")
    try:
        wait_for(project / "paused", first)
        assert start(other).wait(timeout=300) == 0
    finally:
        os.killpg(first.pid, signal.SIGKILL)


@pytest.mark.long
@pytest.mark.parametrize("reuse", [True, False])
def test_clean_removes_what_a_killed_build_left(project, reuse):
    project.write("k.cu", kernel())
    compiler = project.program("bin/g++", PAUSING_COMPILER.format(stop_at="-c\\ *cudafe1"))
    project.sconstruct("env.Object('out/k', 'k.cu')", NVCC_CCBIN=compiler, CCFLAGS="-g", CUDA_REUSE=reuse)
    project.environ["TMPDIR"] = str(project.folder)
    build = start(project)
    wait_for(project / "paused", build)
    os.killpg(build.pid, signal.SIGKILL)
    build.wait()
    assert (project / "out/k.cu.o.cpp1.ii").exists()
    project.scons("-c")
    assert list((project / "out").iterdir()) == []


@pytest.mark.long
@pytest.mark.parametrize(
    ("builder", "reuse"), [("Cubin", False), ("Fatbin", False), ("PTX", False), ("Cubin", True)]
)
def test_a_full_disk_is_an_error(project, builder, reuse):
    project.write("k.cu", "".join(kernel(f"k{n}") for n in range(30)))
    project.sconstruct(f"CacheDir('cachedir'); env.{builder}('out/k', 'k.cu')", CUDA_REUSE=reuse)
    (project / "out").mkdir()
    sizes = "for size in 4k 12k 20k; do mount -t tmpfs -o size=$size none out"
    script = f'{sizes} && "$@"; echo "status $?, left: $(ls out)."; done'
    output = project.run("unshare", "-rm", "sh", "-c", script, "sh", *scons_command(), "-Q").output
    assert re.findall(r"\n(status .*)", output) == ["status 2, left: ."] * 3 and "Traceback" not in output, (
        output
    )
    assert len(re.findall("disk is (probably )?full|No space left", output)) >= 2, output
    assert list((project / "cachedir").glob("*/*")) == []


@pytest.mark.long
@pytest.mark.parametrize("damage", ["cut", "lost record"])
def test_a_damaged_cache_entry_is_built_again_and_replaced(graph, tmp_path, damage):
    graph.write("k.cu", kernel())
    graph.sconstruct("CacheDir('../cachedir'); env.StaticLibrary('k.cu'); env.CudaEmbed('k.c', 'k.cu')")
    graph.scons()
    names = ("k.cu.o", "libk.a", "k.sm_80.ptx", "k.c", "k.h")
    whole = {name: (graph / name).read_bytes() for name in names}
    for entry in (tmp_path / "cachedir").glob("*/*"):
        if damage == "cut" and entry.suffix != ".nvcc":
            os.truncate(entry, 20)
        elif damage != "cut" and entry.suffix == ".nvcc":
            entry.unlink()
    for compiled in (["k.cu.o", "k.sm_80.ptx"], []):
        graph.scons("-c")
        assert graph.scons().compiled == compiled and graph.is_up_to_date()
        assert {name: (graph / name).read_bytes() for name in names} == whole


def test_cache_force_stores_entries_that_are_taken(graph):
    graph.write("k.cu", kernel())
    graph.sconstruct("CacheDir('../cachedir'); env.Object('k.cu')")
    graph.scons("--no-cache")
    graph.scons("--cache-force")
    graph.scons("-c")
    assert graph.scons().compiled == []
