"""A store that is damaged, full, read-only or shared, and builds that are killed, cost only time."""

import contextlib
import errno
import os
import random
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from scons_nvcc.base.files import digest
from scons_nvcc.engine.phases.store import FOLDER, Store
from support.phases import Compiler
from support.project import ROOT, kernel

# Two jobs that share a cicc, in a process that outlives Ctrl-C as SCons does.
BUILD = """
import signal, sys
from concurrent.futures import ThreadPoolExecutor
from scons_nvcc.base.files import digest
from support.phases import Compiler
signal.signal(signal.SIGINT, lambda *_: None)
cc = Compiler(*sys.argv[1:])
with ThreadPoolExecutor(2) as pool:
    compiled = pool.map(cc.reusing, [cc.command(kind="cubin", stem=stem) for stem in "ab"])
    print(*(f"{each.result.status} {digest(each.result.output or b'')}" for each in compiled))
"""
# Its front end takes seconds, so that a signal finds it running.
SLOW_KERNEL = "template <int N, int M> struct S : S<N - 1, 2 * M>, S<N - 1, 2 * M + 1> {};\n"
SLOW_KERNEL += "template <int M> struct S<0, M> {};\nS<12, 1>* s = new S<12, 1>;\n" + kernel()


def key(number, bucket="0"):
    return bucket + digest(str(number).encode())


def entries(cache):
    return sorted(path for path in (cache / FOLDER).rglob("*") if path.is_file())


@pytest.fixture
def cc(nvcc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    compiler = Compiler(nvcc, tmp_path)
    compiler.write("src/k.cu", kernel())
    return compiler


def start_build(cc, folder="."):
    return subprocess.Popen(
        [sys.executable, "-c", BUILD, cc.nvcc, cc.scratch],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": f"{ROOT / 'site_scons'}{os.pathsep}{ROOT / 'tests'}"},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def open_locks(build):
    count = 0
    for descriptor in Path(f"/proc/{build.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # closed since the listing
            count += os.readlink(descriptor).endswith(".lock")
    return count


def runs_cicc(build):
    return subprocess.run(["pgrep", "-x", "cicc", "-g", str(build.pid)], capture_output=True).returncode == 0


def clean_answer(cc):
    return ["0", digest(cc.plain(cc.command(kind="cubin")).output)] * 2


def test_the_least_recently_used_goes_first(tmp_path):
    store = Store(str(tmp_path), limit_bytes=16 * 45_000)
    for number in range(4):
        store.put(key(number), {"part": random.Random(number).randbytes(10_000)})
        os.utime(tmp_path / FOLDER / "0" / key(number), (number, number))
    assert store.get(key(0))
    for number, size in {4: 10_000, 5: 50_000}.items():
        store.put(key(number), {"part": random.Random(number).randbytes(size)})
    assert [number for number in range(6) if store.get(key(number))] == [0, 2, 3, 4]


def test_the_store_stays_within_its_limit(tmp_path):
    store = Store(str(tmp_path / "cache"), limit_bytes=1_000_000)
    for number in range(300):
        store.put(
            key(number, bucket=""), {"part": random.Random(number).randbytes(8_000 - number % 2 * 3000)}
        )
    assert 500_000 < sum(path.stat().st_size for path in entries(tmp_path / "cache")) <= 1_000_000


def test_the_store_is_private(tmp_path, monkeypatch):
    (tmp_path / FOLDER).mkdir()
    (tmp_path / FOLDER).chmod(0o777)
    Store(str(tmp_path))
    assert stat.S_IMODE((tmp_path / FOLDER).stat().st_mode) == 0o700
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.raises(PermissionError):
        Store(str(tmp_path))


def test_any_damage_to_an_entry_is_a_miss(tmp_path):
    store = Store(str(tmp_path))
    parts = {"one": b"\n\0", "empty": b"", "two": b"content"}
    store.put(key(1), parts)
    (path,) = entries(tmp_path)
    whole = path.read_bytes()
    assert store.get(key(1)) == parts
    path.with_name(key(2)).write_bytes(whole)
    assert store.get(key(2)) is None
    for place in range(len(whole)):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            assert store.get(key(1)) is None


def test_readers_never_see_part_of_an_entry(tmp_path):
    store = Store(str(tmp_path))
    store.put(key(1), {"part": bytes(100_000)})

    def write_and_read(number):
        store.put(key(1), {"part": bytes([number]) * 100_000})
        return len(set(store.get(key(1))["part"]))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(100))) == {1}


@pytest.mark.long
def test_a_damaged_store_repairs_itself(cc):
    argv = cc.command()
    cold = cc.reusing(argv)
    for number, path in enumerate(entries(cc.cache)):
        path.write_bytes(path.read_bytes()[:-1] if number % 2 else b"garbage")
    again = cc.reusing(argv)
    assert (again.result, again.ran) == (cold.result, cold.ran)
    assert cc.reusing(argv).ran == []


@pytest.mark.long
@pytest.mark.parametrize("trouble", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_store_still_serves_what_it_has(cc, monkeypatch, trouble):
    cc.reusing(cc.command(kind="ptx"))
    before = entries(cc.cache)

    def refuse(*_):
        raise OSError(trouble, os.strerror(trouble))

    for call in ("os.replace", "os.utime", "fcntl.flock"):
        monkeypatch.setattr(call, refuse)
    assert cc.check(kind="cubin").ran == ["cicc sm_80", "ptxas sm_80"]
    assert [path for path in entries(cc.cache) if path.suffix != ".lock"] == before


@pytest.mark.long
def test_nothing_is_kept_from_a_compile_on_a_full_disk(cc, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("os.statvfs", lambda _: os.statvfs_result((4096, 4096, 9, 0, 0, 0, 0, 0, 0, 255)))
        cc.reusing(cc.command(kind="cubin"))
    assert cc.reusing(cc.command(kind="cubin")).reused == set()


def test_without_a_place_for_the_store_nvcc_runs(cc):
    cc.cache.write_text("a file in the way")
    assert cc.declined(cc.command()) == f"Phase reuse cannot use {cc.cache}: File exists."


@pytest.mark.long
def test_four_builds_share_the_store(cc):
    for number in range(4):
        cc.write(f"copy{number}/src/k.cu", kernel())
    builds = [start_build(cc, f"copy{number}") for number in range(4)]
    assert [build.communicate()[0].split() for build in builds] == [clean_answer(cc)] * 4
    assert not [path for path in entries(cc.cache) if path.suffix]


def test_ctrl_c_also_ends_the_job_that_waits_for_a_shared_phase(cc):
    cc.reusing(cc.command(kind="cubin"))  # for the self-test
    before = entries(cc.cache)
    cc.write("src/k.cu", SLOW_KERNEL)
    build = start_build(cc)
    while open_locks(build) < 2 or not runs_cicc(build):
        assert build.poll() is None
        time.sleep(0.005)
    os.killpg(build.pid, signal.SIGINT)
    assert build.communicate()[0].split()[::2] == [str(-signal.SIGINT)] * 2
    assert entries(cc.cache) == before


@pytest.mark.slow
def test_builds_that_are_killed_leave_nothing_wrong(cc):
    chance = random.Random(1)
    for factor in range(3, 9):
        cc.write("src/k.cu", kernel(factor=factor))
        build = start_build(cc)
        time.sleep(chance.uniform(0.1, 0.9))
        os.killpg(build.pid, chance.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGINT]))
        build.communicate()
        assert start_build(cc).communicate()[0].split() == clean_answer(cc)
