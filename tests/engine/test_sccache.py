"""A real sccache in front of nvcc, with a real Redis on loopback."""

import json
import shutil
import subprocess

import pytest

from support.docs import example
from support.ports import free_port
from support.project import Project, kernel, need


@pytest.fixture
def redis(tmp_path):
    program, port = need(shutil.which("redis-server"), "redis-server"), free_port()
    command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", str(tmp_path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("Ready to accept" in line for line in server.stdout)
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.terminate()


@pytest.mark.slow
def test_a_second_checkout_gets_hits_from_redis(tmp_path, nvcc, redis):
    need(shutil.which("sccache"), "sccache")
    hits = []
    for name in ("first", "second"):
        checkout = Project(tmp_path / name, tmp_path / f"{name}-cache")
        checkout.environ.update(
            NVCC=nvcc,
            SCCACHE_REDIS_ENDPOINT=redis,
            SCCACHE_SERVER_PORT=str(free_port()),
            SCCACHE_DIR=str(tmp_path / f"{name}-sccache"),
            SCCACHE_IDLE_TIMEOUT="120",
        )
        build = "env.Program('app', 'k.cu'); env.PTX('k.cu')"
        checkout.sconstruct(example("rebuilds.md", "sccache") + build)
        checkout.write("h.h", "#define FACTOR 2\n")
        checkout.write(
            "k.cu", '#define NAME "h.h"\n#include NAME\n' + kernel(factor="FACTOR") + "int main() {}"
        )
        try:
            assert len(checkout.scons().compiled) == 2
            stats = json.loads(checkout.run("sccache", "--show-stats", "--stats-format=json").output)
        finally:
            checkout.run("sccache", "--stop-server")
        assert "redis" in stats["cache_location"].lower()
        hits.append(sum(stats["stats"]["cache_hits"]["counts"].values()))
        assert checkout.run("./app").status == 0
        checkout.sconstruct(build)
        assert checkout.is_up_to_date(), "the launcher is no part of a signature"
        checkout.write("h.h", "#define FACTOR 3\n")
        assert not checkout.is_up_to_date("k.cu.o"), "the audit works on hits too"
    assert hits[1] > hits[0]
