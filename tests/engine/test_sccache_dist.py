"""A real sccache-dist on loopback: one scheduler and two build servers."""

import contextlib
import json
import os
import shutil
import subprocess
import time

import pytest

from support.docs import example
from support.ports import free_port, wait_until_listening
from support.project import kernel, need

TOKEN = 'type = "token"\ntoken = "test"\n'
SCHEDULER = f'public_addr = "127.0.0.1:{{port}}"\n[client_auth]\n{TOKEN}[server_auth]\n{TOKEN}'
SERVER = f"""\
cache_dir = "{{folder}}/toolchains"
public_addr = "127.0.0.1:{{port}}"
scheduler_url = "{{url}}"
[builder]
type = "overlay"
build_dir = "{{folder}}/build"
bwrap_path = "{{bwrap}}"
[scheduler_auth]
{TOKEN}"""
CLIENT = f'[dist]\nscheduler_url = "{{url}}"\ncache_dir = "{{folder}}"\n[dist.auth]\n{TOKEN}'
FILES = 4


@contextlib.contextmanager
def running(project, name, program, role, config):
    path = project.write(f"../{name}.toml", config)
    environ = {**project.environ, "SCCACHE_NO_DAEMON": "1"}
    with (
        path.with_suffix(".log").open("w") as log,
        subprocess.Popen([program, role, "--config", path], env=environ, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def servers(project, tmp_path):
    """Their processes, by their addresses. The project's sccache uses them."""
    program, bwrap = (need(shutil.which(name), name) for name in ("sccache-dist", "bwrap"))
    need(os.geteuid() == 0, "root, which a build server must be,")
    # The sccache beside it is one that can distribute.
    project.environ["PATH"] = f"{os.path.dirname(os.path.realpath(program))}:{project.environ['PATH']}"
    port, ports = free_port(), [free_port(), free_port()]
    url = f"http://127.0.0.1:{port}"
    project.environ.update(
        SCCACHE_CONF=str(project.write("../client.toml", CLIENT.format(url=url, folder=tmp_path / "client"))),
        SCCACHE_DIR=str(tmp_path / "sccache"),
        SCCACHE_SERVER_PORT=str(free_port()),
        SCCACHE_IDLE_TIMEOUT="120",
    )
    with contextlib.ExitStack() as stack:
        stack.enter_context(running(project, "scheduler", program, "scheduler", SCHEDULER.format(port=port)))
        stack.callback(project.run, "sccache", "--stop-server")
        wait_until_listening(port)  # a client that has failed once tries again only for a compile
        started = {}
        for each in ports:
            config = SERVER.format(folder=tmp_path / str(each), port=each, url=url, bwrap=bwrap)
            (tmp_path / str(each)).mkdir()
            started[f"127.0.0.1:{each}"] = stack.enter_context(
                running(project, each, program, "server", config)
            )
        wait_for_servers(project, 2)
        yield started


def wait_for_servers(project, count):
    for _ in range(600):
        if f'"num_servers":{count}' in (status := project.run("sccache", "--dist-status").output):
            return
        time.sleep(0.2)
    pytest.fail(status)


def build_and_run(project, factor):
    """Returns how many jobs each server has done so far."""
    for index in range(FILES):
        host = f"int value{index}() {{ return {factor + index}; }}"
        project.write(f"k{index}.cu", kernel(f"scale{index}", factor) + host)
    project.scons(f"-j{FILES}")
    assert project.run("./app").status == sum(factor + index for index in range(FILES))
    statistics = json.loads(project.run("sccache", "--show-stats", "--stats-format=json").output)
    return statistics["stats"]["dist_compiles"]


@pytest.mark.slow
def test_two_servers_compile_and_one_may_die(project, servers):
    calls = [f"value{index}()" for index in range(FILES)]
    project.write("main.cpp", f"int {', '.join(calls)};\nint main() {{ return {' + '.join(calls)}; }}")
    project.sconstruct(example("rebuilds.md", "sccache") + "env.Program('app', ['main.cpp', Glob('*.cu')])")
    before = build_and_run(project, 2)
    assert set(before) == set(servers)
    killed, survivor = servers
    servers[killed].kill()
    after = build_and_run(project, 5)
    assert after[killed] == before[killed] and after[survivor] > before[survivor]
