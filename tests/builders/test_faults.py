"""Kills, full disks and damaged files. The next build is right without cleaning."""

import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.project import Project, kernel, scons_command

BUILD = """
    ptx = env.PTX('k.cu')
    env.StaticLibrary('k', ['k.cu', 'j.cu']); env.CudaEmbed('gpu.h', ptx)
"""
OUTPUTS = ("libk.a", "k.sm_80.ptx", "gpu.h")
SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGKILL]


def fill(project, **variables):
    project.sconstruct(BUILD, **variables)
    project.write("k.cu", '#define NAME "h.h"\n#include NAME\n' + kernel(factor="FACTOR"))
    project.write("j.cu", '#include "h.h"\n' + kernel("other", "FACTOR"))
    set_factor(project, 2)


def set_factor(project, factor):
    project.write("h.h", f"#define FACTOR {factor}\n")


def outputs(project):
    return [(project / name).read_bytes() for name in OUTPUTS]


def start(project, *arguments):
    (project / "../tmp").mkdir(exist_ok=True)
    return subprocess.Popen(
        [*scons_command(), "-Q", *arguments],
        cwd=project.folder,
        env={**project.environ, "TMPDIR": str(project.folder.parent / "tmp")},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )


def wait_for(path, build):
    while not path.exists():
        assert build.poll() is None, build.stdout.read()
        time.sleep(0.01)


def survivors(build):
    """The live processes of the session that `start` began."""
    listing = subprocess.run(
        ["ps", "-o", "stat=,args=", "-s", str(build.pid)], capture_output=True, text=True
    )
    return [line for line in listing.stdout.splitlines() if not line.startswith("Z")]


def interrupt_at_random(project, number, rounds, seed):
    fill(project)
    project.scons()
    expected = outputs(project)
    chance = random.Random(seed)
    for round_ in range(rounds):
        set_factor(project, 100 + round_)
        build = start(project, "-j2")
        for _ in range(chance.randint(1, 4)):  # one of the commands has been printed
            build.stdout.readline()
        time.sleep(chance.expovariate(8))
        # A terminal and a CI runner signal the group; `kill` signals SCons alone.
        (os.killpg if round_ % 2 == 0 or number == signal.SIGKILL else os.kill)(build.pid, number)
        said = build.communicate()[0]
        if number != signal.SIGKILL:
            # The stand-in is Python, and may print a traceback of its own.
            assert b"/scons_nvcc/" not in said and not survivors(build), said
            assert not os.listdir(project / "../tmp")
            assert not [
                name for name in os.listdir(project.folder) if name.endswith((".ii", ".d", ".partial"))
            ]
        set_factor(project, 2)  # SCons's signatures may still describe this state
        project.scons()
        assert outputs(project) == expected and project.is_up_to_date()


@pytest.mark.long
@pytest.mark.parametrize("number", SIGNALS)
def test_interrupted_at_random_moments(graph, number):
    interrupt_at_random(graph, number, rounds=3, seed=number)


@pytest.mark.slow
@pytest.mark.parametrize("number", SIGNALS)
def test_the_real_compiler_interrupted_at_random_moments(project, number):
    interrupt_at_random(project, number, rounds=2, seed=number)


@pytest.mark.long
@pytest.mark.parametrize("name", ["k.cu.o", *OUTPUTS])
def test_half_an_output_left_by_a_kill_is_replaced(graph, name):
    fill(graph)
    graph.scons()
    expected = outputs(graph)
    graph.write(name, (graph / name).read_bytes()[:100])
    graph.scons()
    assert outputs(graph) == expected and len((graph / "k.cu.o").read_bytes()) > 100


@pytest.mark.parametrize("include", ['#include "h.h"', '#define NAME "h.h"\n#include NAME'])
def test_a_header_edited_while_it_is_being_compiled(graph, include):
    graph.sconstruct("CacheDir('cache'); env.Object('k.cu')")
    graph.write("k.cu", f"{include}\nSTANDIN_WAITS\n")
    graph.write("h.h", "int before;\n")
    build = start(graph)
    wait_for(graph / "waiting", build)
    graph.write("h.h", "int after;\n")
    graph.write("go", "")
    assert b"h.h changed during the build" in build.communicate()[0]
    graph.scons()
    assert "int after" in (graph / "k.cu.o").read_text()


def test_a_header_edited_between_its_signature_and_a_compile(graph):
    graph.sconstruct("CacheDir('cache'); env.Object(['a.cu', 'b.cu'])")
    graph.write("a.cu", '#include "h.h"\nSTANDIN_WAITS\n')
    graph.write("b.cu", '#include "h.h"\n')
    graph.write("h.h", "int before;\n")
    build = start(graph)
    wait_for(graph / "waiting", build)
    graph.write("h.h", "int after;\n")
    time.sleep(0.1)
    graph.write("go", "")
    build.communicate()
    assert "int after" in (graph / "b.cu.o").read_text()
    graph.write("h.h", "int before;\n")
    graph.scons()
    assert "int before" in (graph / "b.cu.o").read_text()


@pytest.mark.long
@pytest.mark.parametrize("damage", [b"", b"\xff\x00garbage", "half"])
def test_damaged_records_and_probes(graph, tmp_path, damage):
    graph.environ["SCONS_NVCC_CACHE"] = str(tmp_path / "user")
    fill(graph)
    graph.scons()
    stored = [
        *graph.folder.glob("*.nvcc"),
        *(path for path in (tmp_path / "user").rglob("*") if path.is_file()),
    ]
    assert len(stored) > 5
    for path in stored:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2] if damage == "half" else damage)
    set_factor(graph, 77)
    graph.scons()
    assert all(b"*= 77" in output for output in outputs(graph)) and graph.is_up_to_date()


@pytest.mark.parametrize("home", [None, "/proc/absent", "a file"])
def test_a_home_that_cannot_be_written(project, home):
    project.sconstruct("env.PTX('k.cu')")
    project.write("k.cu", kernel())
    home = str(project / "k.cu") if home == "a file" else home
    # With no HOME at all the cache is in the account's own, which a test leaves alone.
    environ = {"HOME": home, "XDG_CACHE_HOME": None, "SCONS_NVCC_CACHE": None if home else "/proc/absent"}
    assert project.scons(**environ).compiled == ["k.sm_80.ptx"]
    assert project.is_up_to_date(**environ)


@pytest.mark.long
@pytest.mark.parametrize("blocks", [1, 12, 1500])
def test_a_full_disk(project, blocks):
    """A limit on file size makes writes fail as a full disk does, at several depths of the build."""
    project.sconstruct("env.CudaEmbed('gpu.h', env.PTX('k.cu')); env.StaticLibrary('k', 'k.cu')")
    project.write("k.cu", kernel())
    project.scons()
    expected = outputs(project)
    project.write("k.cu", kernel(factor=blocks + 2))
    run = project.run(
        "sh", "-c", f'trap "" XFSZ; ulimit -f {blocks}; exec "$@"', "sh", *scons_command(), "-k"
    )
    assert run.status != 0 and "scons_nvcc" not in run.output.partition("Traceback")[2], run.output
    project.write("k.cu", kernel())
    project.scons()
    assert outputs(project) == expected


@pytest.mark.slow
def test_four_builds_at_once_share_the_caches(project, tmp_path):
    checkouts = [Project(tmp_path / str(number), tmp_path / "user") for number in range(4)]
    for checkout in checkouts:
        fill(checkout, CACHE=str(tmp_path / "shared"))
        checkout.write("SConstruct", (checkout / "SConstruct").read_text() + "CacheDir(env['CACHE'])")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda checkout: checkout.scons(NVCC=project.environ["NVCC"]), checkouts))
    fill(project, CUDA_REUSE=False)
    project.scons()
    assert all(outputs(checkout) == outputs(project) for checkout in checkouts)
