"""Programs keep working: the scripts in each release's manual build with today's code."""

import re
import shutil
from dataclasses import dataclass

import pytest

from support.git import Repository, git_environ
from support.project import ROOT, kernel
from support.releases import VersionedProject

USES_KERNEL = (
    '#ifdef __cplusplus\nextern "C"\n#endif\nvoid scale(float*);\nvoid (*volatile used)(float*) = scale;\n'
)
# Every file that a script names. Each script gets a copy of them all.
FILES = {
    **dict.fromkeys("a.cu step.cu ops.cu solver.cu gemm.cu gemm_small.cu".split(), kernel()),
    **dict.fromkeys("kernels.cpp kernels/scale.cu src/step.cu".split(), kernel()),
    "twice.cu": "__device__ int twice(int x) { return 2 * x; }\n",
    **dict.fromkeys(["solver.cpp", "bindings.cpp"], ""),
    **dict.fromkeys(["main.c", "main.cpp"], USES_KERNEL + "int main(void) { return 0; }\n"),
    "probe.cpp": "#include <cuda_runtime.h>\nint main() { int v; return cudaRuntimeGetVersion(&v); }\n",
    "src/scale.zig": "export fn scale(x: *addrspace(.global) u32) callconv(.kernel) void {\n"
    '    x.* = @import("device").factor;\n}\n',
    "src/scale.ptx": ".version 8.0\n.target sm_80\n.visible .entry checked_in()\n{\nret;\n}\n",
    "lib/device.zig": "pub const factor = 2;\n",
    "bin/sccache": '#!/bin/sh\necho "$@" > launched\nexec "$@"\n',
}
MORE_KERNELS = {"kernels/attention/b.cu": kernel("b"), "kernels/c_sm90.cu": kernel("c")}
ONE_OBJECT = "env.Object('a.cu')\n"


@dataclass(frozen=True)
class Script:
    """How to run a script. One that is not listed below must compile something in the project above."""

    outputs: str = ""
    standin: bool = False
    """It links nothing, so the stand-in compiler will do."""
    before: str = ""
    """Another script, which this one continues."""
    after: str = ""
    """Another script, which continues this one."""
    then: str = ""
    """Code that gives a script with settings alone something to build."""
    main: str = ""
    """The block that is its main.c."""


SCRIPTS = {
    "one line": Script("libphysics.a sim"),
    "one-line": Script("libphysics.a sim"),
    "by function": Script("a.cu.o", standin=True, then=ONE_OBJECT),
    "by name": Script("a.cu.o", standin=True, then=ONE_OBJECT),
    "toolpath": Script("a.cu.o", standin=True, then=ONE_OBJECT),
    "sys.path": Script("a.cu.o", standin=True, then=ONE_OBJECT),
    "folder": Script("build/libkernels.a build/attention/b.sm_80.ptx build/kernels_ptx.h", standin=True),
    "rules": Script("libkernels.a kernels/attention/b.cu.o kernels/c_sm90.cu.o", standin=True),
    "pinned": Script("solver.sm_80.ptx", standin=True),
    "sources": Script("build/tables.sm_80.ptx", standin=True, before="pinned"),
    "embed": Script("gpu.h app", main="main"),
    "disk": Script("kernels/scale.sm_80.ptx app", main="main"),
    "init": Script("out/kernels.rs", standin=True),
    "fallback": Script("gpu.py", standin=True),
    "follows": Script("libkernels.a app"),
    "driver": Script("probe"),
    "rdc": Script("libtwice.a app"),
    "device-link": Script("libkernels.a"),
    "cudaforge": Script("libkernels.a", standin=True),
    "variants": Script("build/debug/libphysics.a build/release/libphysics.a", standin=True),
    "database": Script("compile_commands.json", standin=True, then=ONE_OBJECT),
    "instances": Script("build/libgemm.a build/gemm_double_128.sm_80.ptx build/gemm_ptx.h", standin=True),
    "module": Script("_ops.so"),
    "compression": Script("plain.fatbin small.fatbin", standin=True),
    "keep": Script("ops.cu.o kept/ops.ptx"),
    "cpp": Script("liblegacy.a", standin=True),
    "report": Script("report.html report.md report.json"),
    "budgets": Script("libgemm.a gemm_small.cu.o", standin=True),
    "progress": Script("a.cu.o", standin=True, then=ONE_OBJECT),
    "jobs": Script("libkernels.a kernels/attention/b.cu.o", standin=True),
    "sccache": Script(
        "a.cu.o launched", standin=True, then="env.PrependENVPath('PATH', '#bin')\n" + ONE_OBJECT
    ),
    "kernels": Script("src/scale.sm_80.ptx build/kernels.zig", standin=True),
    "prebuilt": Script("build/kernels.zig", standin=True, after="kernels"),
}


def documented_blocks(checkout):
    """The name, language and text of each marked block in the README and the manual."""
    pages = [checkout / "README.md", *sorted((checkout / "docs").glob("*.md"))]
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    blocks = re.findall(r"^<!-- example: (.+?) -->\s*```(\w*)\n((?s:.*?))^```", text, re.MULTILINE)
    assert 0 < len(blocks) == text.count("\n<!-- example:")
    return blocks


def lay_out(project, text, released):
    for name, content in FILES.items():
        project.write(name, content)
    (project / "bin/sccache").chmod(0o755)
    shutil.copytree(released / "site_scons/site_tools", project / "site_scons/site_tools")
    if "third_party/scons-nvcc" in text:
        (project / "third_party").mkdir()
        (project / "third_party/scons-nvcc").symlink_to(ROOT)
    if "Environment(" in text:
        project.write("SConstruct", text)
    elif "env.Tool(" in text:
        project.write("SConstruct", "env = Environment()\n" + text)
    else:
        project.sconstruct(text)


@pytest.mark.slow
@pytest.mark.parametrize("standin", [True, False], ids=["stand-in", "nvcc"])
def test_scripts_that_the_manual_no_longer_has_still_build(
    released, standin, tmp_path, user_cache, nvcc, standin_toolkit, zig
):
    upstream = Repository(tmp_path / "fastmath")
    commit = upstream.commit(
        {"include/fastmath.h": "", "src/tables.cu": "#include <fastmath.h>\n" + kernel()}
    )
    blocks = documented_blocks(released)
    texts = {name: text for name, _, text in blocks}
    todays = {text for _, _, text in documented_blocks(ROOT)}  # other tests run these
    todays |= {text.replace("torch_saxpy/saxpy", "build/saxpy") for text in todays}  # only its folder differs

    for index, (name, language, text) in enumerate(blocks):
        script = SCRIPTS.get(name, Script())
        if language != "python" or text in todays or script.standin != standin:
            continue
        print("Building the script", name)
        text = texts.get(script.before, "") + text + texts.get(script.after, "") + script.then
        text = re.sub(r"https://example\.com/[\w.]+", upstream.url, re.sub(r"\b[0-9a-f]{40}\b", commit, text))
        assert "://" not in text, "Point this script at a local repository."

        project = VersionedProject(
            tmp_path / str(index), user_cache, standin_toolkit / "bin/nvcc" if standin else nvcc
        )
        project.environ = git_environ(tmp_path, project.environ)
        lay_out(project, text, released)
        for path, content in MORE_KERNELS.items() if standin else ():
            project.write(path, content)
        if script.main:
            project.write("main.c", texts[script.main])

        run = project.scons(".", CUDAARCHS="80-real", OUT_DIR="out", ZIG=zig)
        assert project.missing(script.outputs) == [] and (script.outputs or run.compiled), run.output
        for program in {"app", "sim"}.intersection(script.outputs.split()):
            assert project.run(project / program).status == 0
