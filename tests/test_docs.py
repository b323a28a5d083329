"""The manual's examples run, and its links and messages exist."""

import re
import sys

import pytest

from support.docs import example
from support.project import ROOT, kernel

MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]
# test_tutorial.py and test_reference.py run every marked block of these.
RUN_WHOLE = ("tutorial.md", "reference.md")


@pytest.mark.parametrize(
    ("page", "name", "compiles"),
    [
        (
            "building.md",
            "folder",
            "build/a.cu.o build/attention/b.cu.o build/a.sm_80.ptx build/attention/b.sm_80.ptx",
        ),
        ("building.md", "rules", "kernels/a.cu.o kernels/attention/b.cu.o kernels/c_sm90.cu.o"),
        ("rebuilds.md", "jobs", "kernels/a.cu.o kernels/attention/b.cu.o kernels/c_sm90.cu.o"),
    ],
)
def test_examples_of_the_graph(graph, page, name, compiles):
    for source in ("a.cu", "attention/b.cu", "c_sm90.cu"):
        graph.write(f"kernels/{source}", kernel())
    graph.sconstruct(example(page, name) + "Default('.')")
    assert graph.scons().compiled == sorted(compiles.split())


@pytest.mark.long
def test_the_readme(project):
    project.write("site_scons/site_tools/nvcc.py", (ROOT / "site_scons/site_tools/nvcc.py").read_text())
    project.write("step.cu", kernel())
    project.write("solver.cpp", "")
    project.write(
        "main.cpp", 'extern "C" void scale(float*);\nvoid (*volatile used)(float*) = scale;\nint main() {}'
    )
    project.write("SConstruct", "env = Environment()\n" + example("README.md", "one line"))
    project.scons(CUDAARCHS="80")
    assert project.run("./sim").status == 0


def test_instances(graph):
    graph.write("gemm.cu", "DTYPE tile[TILE];\n")
    graph.sconstruct(example("building.md", "instances"))
    assert len(graph.scons().compiled) == 8
    assert "double tile[128]" in (graph / "build/gemm_double_128.sm_80.ptx").read_text()
    assert "gemm_ptx_gemm_float_64_data" in (graph / "build/gemm_ptx.h").read_text()


@pytest.mark.long
def test_a_file_for_each_instance(project):
    template = "#include <cuda_fp16.h>\ntemplate <int> constexpr int tile = 0;\n"
    project.write(
        "attention.cuh",
        template + "template <class T, int N> __global__ void attention(T* x) { x[tile<N>] = *x; }",
    )
    for head in (64, 128):
        project.write(
            f"head_{head}.cuh", f'#include "attention.cuh"\ntemplate <> constexpr int tile<{head}> = 1;'
        )
    project.sconstruct(example("building.md", "file for each"))
    assert len(project.scons("-j2").compiled) == 4
    assert project.run("nm", "-C", "build/libattention.a").output.count("void attention<") == 4
    project.write("head_64.cuh", (project / "head_64.cuh").read_text().replace("= 1", "= 2"))
    assert project.scons("-j2").compiled == ["build/attention_float_64.cu.o", "build/attention_half_64.cu.o"]


@pytest.mark.long
def test_recipes_that_depend_on_nvcc(project):
    project.write("ops.cu", "".join(kernel(f"k{index}") for index in range(4)))
    project.write("kernels.cpp", kernel())
    project.write("kernels/k.cu", kernel() + "#ifndef CUDA_API_PER_THREAD_DEFAULT_STREAM\n#error\n#endif\n")
    project.write("bindings.cpp", 'extern "C" int answer() { return 42; }')
    recipes = [example("building.md", name) for name in ("compression", "keep", "cpp")]
    recipes.append(example("python.md", "ctypes"))
    project.sconstruct(
        "".join(recipes) + "env = env.Clone(CUDA_ARCHS='90')\n" + example("existing-projects.md", "cudaforge")
    )
    assert "code=sm_90a" in project.scons().output
    assert (
        project.run(sys.executable, "-c", "import ctypes; exit(ctypes.CDLL('./_ops.so').answer())").status
        == 42
    )
    assert (project / "small.fatbin").stat().st_size < (project / "plain.fatbin").stat().st_size
    assert (project / "kept/ops.ptx").exists() and " T scale" in project.run("nm", "liblegacy.a").output
    project.scons("-c")
    assert not (project / "kept").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_example_is_run_and_each_link_leads_somewhere(page):
    text, tests = page.read_text(), "".join(path.read_text() for path in (ROOT / "tests").rglob("*.py"))
    for line in re.findall(r"(.*)\n```python", text):
        name = re.fullmatch(r"<!-- (?:example|tutorial): (.+) -->", line)
        assert name, line
        if page.name not in RUN_WHOLE:
            assert f'"{name[1]}"' in tests and f'"{page.name}"' in tests, line
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", text)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in readme] == []


def test_troubleshooting_quotes_real_messages():
    source = "".join(path.read_text() for path in (ROOT / "site_scons").rglob("*.py"))
    source = re.sub(r'"\s*\n\s*f?"', "", source)
    cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    quoted = [text for cell in cells for text in re.findall(r"`(.*?)`", cell)]
    assert quoted and [text for text in quoted if text.removeprefix("but ") not in source] == []
