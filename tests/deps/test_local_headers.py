"""CudaHeaders: a folder as one input."""

import os

import pytest

from support.docs import example
from support.project import kernel


@pytest.mark.long
def test_contents_rebuild_and_nothing_is_scanned(graph):
    header = graph.write("third_party/include/lib/a.h", '#include "../../outside.h"\n#define FACTOR 2\n')
    outside = graph.write("third_party/outside.h", "")
    graph.write("scale.cu", "#include <lib/a.h>\n" + kernel(factor="FACTOR"))
    graph.sconstruct(example("header-libraries.md", "headers") + "print(*env['CUDA_DEPS'][0].include_dirs)")
    output = graph.scons("--tree=all", "scale.cu.o").output
    assert output.startswith(f"{graph / 'third_party/include'}\n") and "a.h" not in output
    os.utime(header, (1, 1))
    assert graph.is_up_to_date()
    for edit in (
        lambda: header.write_text(header.read_text().replace("2", "3")),
        lambda: outside.write_text("int from_outside;"),
        lambda: graph.write("third_party/include/stddef.h", "int shadows_the_system;"),
        (graph / "third_party/include/stddef.h").unlink,
    ):
        before = (graph / "scale.cu.o").read_text()
        edit()
        assert graph.scons().compiled == ["scale.cu.o"] and (graph / "scale.cu.o").read_text() != before


def test_folders_keep_their_order_and_start_at_the_script(graph):
    graph.write("src/a/which.h", "int from_a;")
    graph.write("src/a/inner/which.h", "int from_inner;")
    graph.write("src/k.cu", "#include <which.h>\n")
    graph.write(
        "src/SConscript", "Import('env')\nenv.PTX('k.cu', CUDA_DEPS=env.CudaHeaders(ARGUMENTS['in'].split()))"
    )
    graph.sconstruct("SConscript('src/SConscript', 'env', variant_dir='build')")
    for folders, expected in (("a a/inner", "from_a"), ("a/inner #src/a", "from_inner")):
        graph.scons(f"in={folders}")
        assert expected in (graph / "build/k.sm_80.ptx").read_text()


def test_bad_folders(graph):
    graph.write("k.cu", kernel())
    graph.write("made/by_hand.h", "")
    graph.sconstruct("""
        env.Textfile('made/config.h', [''], TEXTFILESUFFIX='.h')
        env.PTX('k.cu', CUDA_DEPS=env.CudaHeaders(*ARGUMENTS.values()))
    """)
    assert f"There is no folder {graph / 'absent'}. CudaHeaders takes" in graph.fails("in=absent")
    assert "made/config.h, which is inside a folder of CudaHeaders" in graph.fails("in=made")
    assert "CudaHeaders needs a folder" in graph.fails()
    graph.scons("-c", "in=absent")
