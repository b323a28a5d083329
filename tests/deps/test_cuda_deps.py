"""Dependencies in CUDA_DEPS, through real builds."""

import shutil

import pytest

from support.docs import example
from support.project import kernel, scons_command

USER = '#include <dep.h>\nextern "C" __global__ void answer(int* x) { *x = ANSWER; }\n'


def header(answer):
    return {
        "include/dep.h": '#include "detail/value.h"\n',
        "include/detail/value.h": f"#define ANSWER {answer}\n",
    }


def with_dependency(build, call):
    build.write("user.cu", USER)
    build.write("plain.cu", kernel())
    build.sconstruct(f"env.PTX('plain.cu')\nenv.PTX('user.cu', CUDA_DEPS=[{call}])\n")


def pinned(url, commit):
    return f"env.CudaGitDependency('dep', {url!r}, '{commit}', include=['include'])"


@pytest.mark.long
@pytest.mark.core
def test_it_is_fetched_for_its_users_only_and_a_new_pin_rebuilds_them(build, nvcc, machine, upstream, server):
    first, second = upstream.commit(header(1111)), upstream.commit(header(2222))
    with_dependency(build, pinned(f"{server.url}/dep", first))
    for arguments in (["-n"], ["-h"], ["-c"], ["plain.sm_80.ptx"]):
        build.scons(*arguments)
    assert not server.requests

    run = build.scons()
    assert run.compiled == ["user.sm_80.ptx"] and f"Fetching dep at {first[:12]}" in run.output
    assert "1111" in (build / "user.sm_80.ptx").read_text()
    assert "value.h" not in build.scons("--tree=all").output

    with_dependency(build, pinned(f"{server.url}/dep", second))
    assert build.scons().compiled == ["user.sm_80.ptx"]
    assert "2222" in (build / "user.sm_80.ptx").read_text()

    shutil.rmtree(upstream.folder)
    with_dependency(build, pinned(f"{server.url}/dep", first))
    assert "Fetching" not in build.scons().output
    assert "1111" in (build / "user.sm_80.ptx").read_text()


@pytest.mark.long
def test_the_cache_and_the_url_are_outside_the_signature(build, nvcc, machine, upstream, server, tmp_path):
    commit = upstream.commit(header(1111))
    server.login = "me:hunter2"
    with_dependency(build, pinned(server.url.replace("://", "://me:hunter2@") + "/dep", commit))
    assert "hunter2" not in build.scons("user.sm_80.ptx", "--debug=explain").output
    kept = [path for top in (build.folder, machine.cache) for path in top.rglob("*") if path.is_file()]
    assert [path.name for path in kept if b"hunter2" in path.read_bytes()] == ["SConstruct"]

    with_dependency(build, pinned(upstream.url, commit))
    assert build.is_up_to_date("user.sm_80.ptx", SCONS_NVCC_CACHE=str(tmp_path / "elsewhere"))

    shutil.rmtree(machine.cache)
    build.write("user.cu", USER.replace("ANSWER", "ANSWER + 1"))
    assert "Fetching" in build.scons("user.sm_80.ptx").output
    assert "1112" in (build / "user.sm_80.ptx").read_text()


@pytest.mark.long
def test_a_project_header_can_shadow_one_of_a_pruned_dependency(build, nvcc, machine, upstream):
    commit = upstream.commit(
        {"include/dep.h": "#include <value.h>", "include/value.h": "#define ANSWER 1111"}
    )
    with_dependency(build, pinned(upstream.url, commit))
    build.sconstruct(f"env.PTX('user.cu', CPPPATH=['own'], CUDA_DEPS=[{pinned(upstream.url, commit)}])")
    build.write("own/other.h", "")
    build.scons()
    shutil.rmtree(machine.cache)
    build.write("own/value.h", "#define ANSWER 2222\n")
    build.scons()
    assert "2222" in (build / "user.sm_80.ptx").read_text()
    assert build.is_up_to_date()


@pytest.mark.long
def test_a_failed_fetch_is_tried_once_and_stops_only_its_users(build, nvcc, server):
    with_dependency(build, pinned(f"{server.url}/gone", "1" * 40))
    output = build.fails("-k", "-j2", "arch=sm_80,sm_86")
    assert f"Cannot reach {server.url}/gone" in output and output.count("Fetching") == 1
    assert (build / "plain.sm_86.ptx").exists()


def test_cutlass_from_a_mirror_has_its_folders_and_macro(build, nvcc, upstream):
    files = {"tools/util/include/util.h": "#define ANSWER 3333\n", "examples/big": "unwanted"}
    commit = upstream.commit({"include/dep.h": "#ifdef USE_CUTLASS\n#include <util.h>\n#endif\n", **files})
    with_dependency(build, f"env.CudaCutlass(url=Dir({upstream.url!r}), commit='{commit}')")
    build.scons("user.sm_80.ptx")
    assert "3333" in (build / "user.sm_80.ptx").read_text()


def test_the_default_cutlass_is_the_documented_one(build):
    build.sconstruct("cutlass = env.CudaCutlass()\nprint(cutlass.signature(), cutlass.include_dirs)")
    printed = build.scons(GIT_ALLOW_PROTOCOL="none").output
    assert "7127592069c2fe01b041e174ba4345ef9b279671" in printed and "Fetching" not in printed
    assert "USE_CUTLASS" in printed and "/tools/util/include" in printed


@pytest.mark.long
def test_an_edit_in_a_local_tree_rebuilds_and_a_move_does_not(build, nvcc):
    for name, text in header(1111).items():
        build.write(f"vendor/{name}", text)
    with_dependency(build, "env.CudaCutlass(path='vendor')")
    build.scons("user.sm_80.ptx")
    build.write("vendor/include/detail/value.h", "#define ANSWER 2222\n")
    build.scons("user.sm_80.ptx")
    assert "2222" in (build / "user.sm_80.ptx").read_text()

    (build / "vendor").rename(build / "moved")
    assert "path= must be the root" in build.fails("-k", "--no-cache", "user.sm_80.ptx")
    with_dependency(build, "env.CudaCutlass(path='#moved')")
    build.scons("user.sm_80.ptx")
    (build / "moved").rename(build / "again")
    with_dependency(build, "env.CudaCutlass(path=Dir('again'))")
    assert build.is_up_to_date("user.sm_80.ptx")


def test_paths_are_read_from_the_script_that_gives_them(build, upstream):
    commit = upstream.commit({**header(1), "src/a.cu": "", "docs/a": "", "unwanted/a": ""})
    build.write(
        "sub/SConscript",
        f"""
        Import('env')
        from pathlib import Path
        folders = Path('include'), [['src'], ('docs',)]
        dep = env.CudaGitDependency('dep', Path('../../served/dep'), '{commit}', *folders, submodules='no')
        print(sorted(path.name for path in Path(dep.fetch()).iterdir()))
        """,
    )
    build.sconstruct("SConscript('sub/SConscript', exports='env', variant_dir='out/deep', duplicate=False)")
    assert "['docs', 'include', 'src']" in build.scons().output


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("env.CudaCutlass(commit='v4.0.0')", "git ls-remote https://github.com/NVIDIA/cutlass.git v4.0.0"),
        ("env.CudaCutlass(path='a', commit='b')", "either path="),
        ("env.CudaGitDependency('a', None, None)", "URL"),
    ],
)
def test_a_wrong_declaration_is_refused_at_once(build, call, message):
    build.sconstruct(call)
    assert message in build.fails(GIT_ALLOW_PROTOCOL="none")


def test_a_fetch_that_fails_at_read_time_names_the_line(build):
    build.write("sub/SConscript", "Import('env')\ntree = env.CudaCutlass(path='absent')\ntree.fetch()\n")
    build.sconstruct("SConscript('sub/SConscript', exports='env')")
    assert "sub/SConscript, line 3." in build.fails()


def test_a_path_that_expands_to_nothing_is_no_path(build):
    build.sconstruct("print(env.CudaCutlass(path='$CUTLASS_HOME').signature())")
    assert "7127592069c2" in build.scons(GIT_ALLOW_PROTOCOL="none").output


def test_an_edit_in_a_local_tree_is_seen_under_interactive(graph):
    for name, text in header(1111).items():
        graph.write(f"vendor/{name}", text)
    with_dependency(graph, "env.CudaCutlass(path='vendor')")
    graph.write("typed", "build .\nshell sed -i s/1111/2222/ vendor/include/detail/value.h\nbuild .\nexit\n")
    graph.run("sh", "-c", '"$@" --interactive < typed', "sh", *scons_command())
    assert "2222" in (graph / "user.sm_80.ptx").read_text()


@pytest.mark.long
def test_the_examples_in_the_manual(build, nvcc, machine, upstream):
    source = "#include <fastmath.h>\n__global__ void table(int* x) { *x = ANSWER; }\n"
    commit = upstream.commit({"include/fastmath.h": "#define ANSWER 1111\n", "src/tables.cu": source})
    machine.configure_git(f'[url "{upstream.url}"]\ninsteadOf = https://example.com/fastmath.git\n')
    build.write("solver.cu", source)
    body = example("header-libraries.md", "pinned") + example("header-libraries.md", "sources")
    build.sconstruct(body.replace("0123456789abcdef0123456789abcdef01234567", commit))
    assert len(build.scons(GIT_ALLOW_PROTOCOL="file").compiled) == 2
    assert "1111" in (build / "build/tables.sm_80.ptx").read_text()
    assert build.is_up_to_date()
