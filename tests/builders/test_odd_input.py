"""Files and settings as people have them, and the limits."""

import pytest

from scons_nvcc.engine.includes import SCAN_LIMIT
from support.project import Project, kernel, scons_command

ENCODINGS = {
    "BOM": lambda text: b"\xef\xbb\xbf" + text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "latin-1": lambda text: f"/* caf\xe9 */ {text}".encode("latin-1"),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.long
def test_encodings(project):
    for index, encode in enumerate(ENCODINGS.values()):
        project.write(f"{index}.h", encode(f'#include "{index + 1}.h"\n'))
    project.write("4.h", "#define FACTOR 2\n")
    project.write(
        "k.cu",
        b"\xef\xbb\xbf" + f'#include "0.h"\r\n/* \xe9 */{kernel(factor="FACTOR").strip()}'.encode("latin-1"),
    )
    project.sconstruct("env.PTX('k.cu')")
    assert "+-4.h" in project.scons("--tree=all").output
    before = (project / "k.sm_80.ptx").read_bytes()
    project.write("4.h", "#define FACTOR 3\n")
    project.scons()
    assert (project / "k.sm_80.ptx").read_bytes() != before


@pytest.mark.parametrize("name", ["k.cu", "h.h"])
def test_utf16_is_named(graph, name):
    graph.sconstruct("env.Object('k.cu')")
    graph.write("k.cu", '#include "h.h"\n')
    graph.write(name, "int x;\n".encode("utf-16"))
    assert f"{name} is UTF-16" in graph.fails()


@pytest.mark.long
@pytest.mark.core
@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_odd_paths(project, tmp_path, locale):
    odd = "a b,c'd\"e$HOME`id`(é)#&;"
    there = Project(tmp_path / odd, tmp_path / f"cache {odd}")
    there.environ.update(NVCC=project.environ["NVCC"], LC_ALL=locale, TMPDIR=str(there.folder))
    sources, name = "src a,b'c$HOME(é)", "k (é)'1"
    there.write(f"{sources}/{name}.cu", "#define NAME <h h.h>\n#include NAME\n" + kernel(factor="FACTOR"))
    there.write(f"{odd}/h h.h", "#define FACTOR 2\n")
    there.sconstruct(f"""
        from pathlib import Path
        env['CPPPATH'] = [[Path({odd!r})]]
        source = env.CudaSources(Path({sources!r}))
        env.Object("out é,'/k", source); env.PTX(Path("out é,'/k 1"), source)
    """)
    there.scons()
    assert there.is_up_to_date() and " T scale" in there.run("nm", "out é,'/k.cu.o").output
    before = (there / "out é,'/k 1.sm_80.ptx").read_bytes()
    there.write(f"{odd}/h h.h", "#define FACTOR 3\n")
    there.scons("out é,'/k 1.sm_80.ptx")
    assert (there / "out é,'/k 1.sm_80.ptx").read_bytes() != before


@pytest.mark.parametrize("name", ["a,b.cu", 'a"b.cu', "a$b.cu", "a`id`.cu", "$folder/k.cu"])
def test_a_name_that_nvcc_cannot_take_is_refused(graph, name):
    graph.sconstruct("env.Object(env.CudaSources('.'))")
    graph.write(name, kernel())
    assert "nvcc cannot take the" in graph.fails()


@pytest.mark.long
def test_settings_in_every_form(graph, standin_toolkit):
    graph.write("k.cu", "#include <h.h>\n")
    graph.write("inc/h.h", "")
    graph.sconstruct("env.Object('k.cu')", CPPPATH=["inc"], CUDA_ARCHS="80 90a", NVCCFLAGS="-DA -DB")
    graph.scons()
    for settings in (
        "CPPPATH=Path('inc'), CUDA_ARCHS=[8.0, ['SM_90A', 80]], NVCCFLAGS=['-DA', ['-DB']]",
        "CPPPATH=[[Dir('inc')], ''], CUDA_ARCHS=' \"90a\" ; 8.0 ;', NVCCFLAGS=('-DA', '-DB')",
        "CPPPATH='#inc', CUDA_ARCHS={'90a', 80}, CUDA_DEBUG='no', CUDA_RDC=0, CUDA_LTO='False', CUDA_PIC=''",
        "CPPPATH='$INC', INC='inc', CUDA_ARCHS='$A', A='80,90a', CUDA_DEPS='', CUDA_WATCH=[], CUDA_MEMORY=''",
        f"CPPPATH=['inc'], CUDA_HOME=Path('{standin_toolkit}'), NVCC='', NVCC_CCBIN='', NVCC_LAUNCHER=None",
        f"CPPPATH=['inc'], NVCC=File('{standin_toolkit}/bin/nvcc'), CPPDEFINES=[]",
    ):
        body = f"from pathlib import Path\nenv.Object('k.cu', {settings})"
        graph.sconstruct(body, CUDA_ARCHS="80 90a", NVCCFLAGS="-DA -DB")
        run = graph.scons("debug=", "cuda_home=", CUDA_PATH="", CUDAARCHS=" ", NVCC_CCBIN="")
        assert run.compiled == [], settings


def test_a_cycle_and_a_chain_of_2000_headers(graph):
    graph.sconstruct("env.Object('k.cu')")
    graph.write("k.cu", '#if 0\n#include "0.h"\n#endif\n')  # gcc itself stops at a depth of 200
    for index in range(2000):
        graph.write(f"{index}.h", f'#include "{(index + 1) % 2000}.h"\n')
    graph.scons("k.cu.o")
    graph.write("1999.h", '#include "k.cu"\n')
    run = graph.scons("k.cu.o", "--tree=all")
    assert "+-1999.h" in run.output and run.compiled == []  # the compiler never read it


def test_limits_are_refused_under_a_memory_cap(graph):
    def refusal():
        run = graph.run("sh", "-c", 'ulimit -v 250000; exec "$@"', "sh", *scons_command(), "k.cu.o")
        assert run.status != 0 and "Traceback" not in run.output, run.output
        return run.output

    graph.write("k.cu", '#include "huge.h"\n')
    graph.sconstruct("env.Object('k.cu')")
    with open(graph / "huge.h", "wb") as file:
        file.truncate(SCAN_LIMIT + (1 << 20))
    assert "huge.h has 257 MiB; sources and headers may have 256" in refusal()
    graph.sconstruct("env.Object('k.cu', CPPDEFINES=['D%060d' % n for n in range(3000)])")
    assert "nvcc fails past 120 KiB" in refusal()
