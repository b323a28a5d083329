"""Whatever happens to a fetch, the next build finds a whole checkout or makes one."""

import contextlib
import os
import random
import resource
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

from support.project import scons_command

FILES = {f"include/{n % 7}/{n}.h": random.Random(n).randbytes(2000) for n in range(300)}


@pytest.fixture
def commit(build, upstream, server):
    commit = upstream.commit(FILES)
    build.sconstruct(
        f"""
        dependency = env.CudaGitDependency('dep', '{server.url}/dep', '{commit}', include='include')
        def fetch(target, source, env):
            open(str(target[0]), 'w').write(dependency.fetch())
        if 'early' in ARGUMENTS:
            dependency.fetch()
        SConsignFile(None if 'name' in ARGUMENTS else '.sconsign')
        AlwaysBuild(env.Command(ARGUMENTS.get('name', 'root'), [], fetch))
        """
    )
    return commit


def contents(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*.h")}


def fetched(build, name="root"):
    return contents(Path((build / name).read_text()))


def start(build, *arguments, **options):
    return subprocess.Popen(
        [*scons_command(), "-Q", *arguments],
        cwd=build.folder,
        env=build.environ,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        **options,
    )


def group_has_ended(group):
    for _ in range(200):
        listing = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat="], text=True)
        rows = (line.split() for line in listing.splitlines())
        if not any(pgid == str(group) and not state.startswith("Z") for pgid, state in rows):
            return True
        time.sleep(0.05)
    return False


@pytest.mark.long
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
@pytest.mark.parametrize("when", ["early=1", "late=1"])
@pytest.mark.parametrize(
    ("name", "send"),
    [("SIGINT", os.killpg), ("SIGTERM", os.kill), ("SIGKILL", os.kill), ("SIGKILL", os.killpg)],
)
def test_a_signal_at_any_moment(build, machine, commit, name, send, when, seed):
    with start(build, when) as process:
        assert any("Fetching" in line for line in process.stdout)
        time.sleep(random.Random(f"{name} {send.__name__} {when} {seed}").uniform(0, 0.25))
        with contextlib.suppress(ProcessLookupError):
            send(process.pid, getattr(signal, name))
        process.communicate(timeout=60)
    assert group_has_ended(process.pid)
    assert all(contents(tree) == FILES for tree in machine.cache.glob("dependencies-1/*/tree"))
    assert name == "SIGKILL" or not machine.leftovers()
    build.scons()
    assert fetched(build) == FILES
    assert not machine.leftovers()


@pytest.mark.parametrize("when", ["early=1", "late=1"])
def test_ctrl_c_ends_a_fetch_from_a_silent_server(build, machine, server, commit, when):
    asked, over = threading.Event(), threading.Event()
    server.before_answer = lambda number: (asked.set(), over.wait(120))
    with start(build, when) as process:
        try:
            assert asked.wait(60)
            os.killpg(process.pid, signal.SIGINT)
            output, _ = process.communicate(timeout=30)
            assert group_has_ended(process.pid)
        finally:
            over.set()
    assert process.returncode != 0 and "Traceback" not in output
    assert not machine.leftovers()


def test_four_builds_at_once_fetch_once(build, server, commit):
    go = threading.Event()
    server.before_answer = lambda number: go.wait(120)
    builds = [start(build, f"name=out{number}/root", "early=1") for number in range(4)]
    first_lines = sorted(process.stdout.readline() for process in builds)
    go.set()
    rest = [process.communicate(timeout=60)[0] for process in builds]
    assert [process.returncode for process in builds] == [0] * 4, rest
    assert ["Waiting for another build" in line for line in first_lines] == [False, True, True, True]
    assert "Fetching" not in "".join(rest)
    assert all(fetched(build, f"out{number}/root") == FILES for number in range(4))


@pytest.mark.parametrize("big_file", [random.Random(0).randbytes, bytes], ids=["in git", "in the checkout"])
def test_a_full_disk(build, machine, upstream, big_file):
    commit = upstream.commit({"big.h": big_file(1 << 21)})
    build.sconstruct(f"env.CudaGitDependency('dep', {upstream.url!r}, '{commit}').fetch()")
    # Past a size limit, writes then fail as they do on a full disk.
    build.write("bin/git", f'#!/bin/sh\ntrap "" XFSZ\nexec {shutil.which("git")} "$@"\n').chmod(0o755)
    build.environ["PATH"] = f"{build / 'bin'}{os.pathsep}{build.environ['PATH']}"
    process = start(build, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)))
    output, _ = process.communicate(timeout=60)
    assert process.returncode != 0 and "cache --prune" in output and "Traceback" not in output, output
    assert not list(machine.cache.glob("dependencies-1/*/"))
    assert "Fetching" in build.scons().output


@pytest.mark.parametrize("victim", ["manifest", "tree/include/0/0.h"])
@pytest.mark.parametrize("damage", ["cut", "garbage", "gone", "folder"])
def test_a_damaged_copy_is_fetched_again(machine, upstream, victim, damage):
    files = {"include/0/0.h": b"#define ANSWER 42\n"}
    commit = upstream.commit(files)
    path = machine.fetch(upstream.url, commit).parent / victim
    status = path.stat()
    if damage in ("gone", "folder"):
        path.unlink()
        if damage == "folder":
            path.mkdir()
    else:
        path.write_bytes(path.read_bytes()[:-5] + (b"" if damage == "cut" else b"\xff" * 5))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert machine.files(upstream.url, commit) == files
    assert "again, since its copy in the cache was changed" in machine.told[-1]
    assert not machine.leftovers()


def test_a_damaged_copy_is_not_used_offline(machine, upstream):
    commit = upstream.commit({"include/a.h": "a"})
    (machine.fetch(upstream.url, commit) / "include/a.h").write_text("b")
    shutil.rmtree(upstream.folder)
    assert "Cannot reach" in machine.fails(upstream.url, commit)


def test_a_home_that_does_not_exist_yet_is_made(build, machine, commit):
    home = machine.home / "not" / "yet"
    build.scons(HOME=str(home), SCONS_NVCC_CACHE=None, XDG_CACHE_HOME=None)
    assert (build / "root").read_text().startswith(str(home)) and fetched(build) == FILES


def test_a_home_that_cannot_be_written_moves_the_checkout_into_the_project(build, machine, commit):
    (machine.home / "file").touch()  # nothing can be made below a file, not even by root
    environ = {"HOME": str(machine.home / "file/home"), "SCONS_NVCC_CACHE": None, "XDG_CACHE_HOME": None}
    assert "cannot be written" in build.scons(**environ).output
    assert (build / "root").read_text().startswith(str(build / ".scons-nvcc")) and fetched(build) == FILES
    assert "Fetching" not in build.scons(**environ).output
