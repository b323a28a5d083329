"""Builds in one folder take turns at its CUDA targets."""

import os
import shlex
import signal

import pytest

from support.processes import second_checkout, start, wait_for
from support.project import kernel, scons_command

WAITING = "waiting for another build"
# The first build stops between its compiles and its archive.
BUILD = """
n = ARGUMENTS.get('n', '1')
CacheDir('../cachedir')
Help('Some help.')
env.Append(CPPDEFINES=[('N', n)])
library = env.StaticLibrary('k', ['a.cpp', 'k.cu'])
pause = 'test -e paused || { touch paused; until test -e go; do sleep 0.05; done; }'
env.AddPreAction(library, pause)
env.Install('out', library)
env.Object('plain.c')
env.CudaEmbed('kernels.h', 'k.cu')
env.Object('user.cpp')
"""


@pytest.fixture
def first(graph):
    """A build that holds the lock until the file `go` exists."""
    files = {"k.cu": "int device = N;", "a.cpp": "extern char host[]; char host[] = {'h', '0' + N, 0};"}
    for name, text in {**files, "plain.c": "", "user.cpp": '#include "kernels.h"\n'}.items():
        graph.write(name, text + "\n")
    graph.sconstruct(BUILD)
    build = start(graph, "out")
    wait_for(graph / "paused", build)
    yield build
    graph.write("go", "")
    build.communicate()


def start_waiting(project, *arguments):
    build = start(project, *arguments)
    assert any(WAITING in line for line in build.stdout)
    return build


def holds(project, number):
    archive = (project / "out/libk.a").read_bytes()
    return b"int device = %d;" % number in archive and b"h%d\0" % number in archive


@pytest.mark.long
def test_each_build_archives_its_own_objects(graph, first, tmp_path):
    second = start_waiting(graph, "n=2", ".")
    graph.write("go", "")
    assert (first.wait(), second.wait()) == (0, 0) and holds(graph, 2)
    assert not list(graph.folder.glob(".sconsign*lock*"))
    other = second_checkout(graph, tmp_path)
    for number in (1, 2):
        graph.scons(f"n={number}", "--no-cache", "out")
        assert other.scons(f"n={number}", "out").compiled == []
        assert holds(graph, number) and holds(other, number)


def test_a_build_that_only_a_header_leads_to_cuda_waits_and_then_knows_what_was_built(graph, first):
    second = start_waiting(graph, "user.o")
    graph.write("go", "")
    assert (first.wait(), second.wait()) == (0, 0)
    assert graph.is_up_to_date("out", "user.o")


@pytest.mark.parametrize("arguments", ["-n", "-h", "plain.o"])
def test_these_never_wait(graph, first, arguments):
    assert WAITING not in graph.scons(arguments).output


@pytest.mark.parametrize("target", ["out", "user.o"])
def test_ctrl_c_ends_the_wait(graph, first, target):
    second = start_waiting(graph, target)
    os.killpg(second.pid, signal.SIGINT)
    assert second.wait() != 0 and "Traceback" not in second.stdout.read()


def test_a_killed_build_holds_no_lock(graph, first):
    os.killpg(first.pid, signal.SIGKILL)
    first.wait()
    assert WAITING not in graph.scons("n=2", "out").output and holds(graph, 2)


def test_a_nested_scons_does_not_wait_for_its_ancestor(graph):
    graph.write("k.cu", kernel())
    graph.sconstruct(
        f"""
        env['ENV'].update(os.environ)
        env.PTX('k.cu')
        env.Alias('outer', env.Object('k.cu'), {shlex.join([*scons_command(), "-Q", "k.sm_80.ptx"])!r})
        """
    )
    assert graph.scons("outer").compiled == ["k.cu.o", "k.sm_80.ptx"]
