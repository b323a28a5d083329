"""The examples of docs/reference.md run, and build or print what their comments say."""

import os
import re
import shutil

import pytest

from support.docs import example
from support.git import Repository, git_environ
from support.project import ROOT, kernel, need
from support.standin import make_toolkit
from test_public_face import FUNCTIONS, METHODS

PAGE = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
EXAMPLES = {name: example("reference.md", name) for name in re.findall(r"<!-- example: (.+) -->", PAGE)}
# The stand-in compiler's objects cannot be linked, and its kernels have no signatures.
LINKED = ("Program", "CudaDeviceLink", "CudaExtension", "load", "CudaTest")
FETCHED = ("CudaGitDependency", "CudaCutlass")
SOURCES = {
    "scale.cu": kernel(),
    "legacy.cpp": kernel(),
    "main.cpp": "int main() {}\n",
    "kernels/gemm.cu": kernel(),
    "kernels/gemm_test.cu": kernel(),
    "kernels/wgmma_sm90.cu": kernel(),
    "solver.cu": "#include <fastmath.h>\n",
    "cutlass_gemm.cu": "#include <cutlass.h>\n#include <util.h>\n#ifndef USE_CUTLASS\n#error\n#endif\n",
}


def check_examples(project, scripts, *arguments, **environ):
    """One build, in which each example is the SConscript of a folder of its own."""
    for name, script in scripts.items():
        project.write(f"{name}/SConscript", f"import scons_nvcc\nImport('env')\n{script}")
        for path, text in SOURCES.items():
            project.write(f"{name}/{path}", text)
    project.sconstruct(f"""
        for name in {list(scripts)}:
            SConscript(name + '/SConscript', exports=dict(env=env.Clone()))
    """)
    printed = project.scons(*arguments, **environ).output.splitlines()
    for name, script in scripts.items():
        for files in re.findall(r"#.* builds (.*)", script):
            assert [file for file in files.split(" and ") if not (project / name / file).exists()] == [], name
        assert set(re.findall(r"# prints (.*)", script)) <= set(printed), name


@pytest.mark.parametrize("signature", [*FUNCTIONS, *METHODS], ids=lambda text: text.partition("(")[0])
def test_a_section_has_the_signature_an_example_and_each_argument(signature):
    name, _, parameters = signature.partition("(")
    section = PAGE.partition(f"\n### {name}\n")[2].partition("\n##")[0]
    assert f"`{signature}`" in section and name in EXAMPLES[name] and EXAMPLES[name] in section
    arguments = re.findall(r"(?:^|, )\*?(\w+)", parameters)
    assert [each for each in arguments if f"`{each}`" not in section] == []


@pytest.mark.long
def test_examples_that_compile(graph, tmp_path):
    scripts = {name: script for name, script in EXAMPLES.items() if name not in LINKED + FETCHED}
    make_toolkit(tmp_path / "site/nvidia/cu13")
    graph.environ["PYTHONPATH"] += os.pathsep + str(tmp_path / "site")
    check_examples(graph, {"CudaCargo": scripts.pop("CudaCargo")}, OUT_DIR=str(tmp_path / "out"))
    check_examples(graph, scripts, "cuda_arch=sm_86")


def test_examples_that_fetch(graph, tmp_path):
    need(shutil.which("git"), "git")
    upstream = Repository(tmp_path / "upstream")
    headers = ("include/fastmath.h", "include/cutlass.h", "tools/util/include/util.h")
    commit = upstream.commit(dict.fromkeys(headers, "\n"))
    pin = f"{upstream.url!r}, {commit!r}"
    scripts = {
        "git": re.sub(r"'https:\S+', '\w{40}'", pin, EXAMPLES["CudaGitDependency"]),
        "cutlass": EXAMPLES["CudaCutlass"].replace("Cutlass()", f"Cutlass({commit!r}, {upstream.url!r})"),
    }
    assert all(upstream.url in script for script in scripts.values())
    graph.environ = git_environ(tmp_path, graph.environ)
    check_examples(graph, scripts, GIT_ALLOW_PROTOCOL="file")


@pytest.mark.slow
def test_examples_that_link(project):
    check_examples(project, {name: EXAMPLES[name] for name in LINKED})
    assert project.run("./Program/app").status == 0
