"""What an edit did: the build's lines, `scons-nvcc diff`, the stack's budget, and the report's advice."""

import codecs
import json
import re

import pytest

from scons_nvcc.cuda.archs import Arch
from scons_nvcc.cuda.growth import growth
from scons_nvcc.cuda.measures import KernelResources
from scons_nvcc.report.data import as_json
from support.command import command, shell
from support.docs import example
from support.git import git_environ
from support.project import kernel, scons_command
from support.reports import object_file, report_of

HUNGRY = """
template <int N> __global__ void hungry(float* x) {
    float kept[40];
#pragma unroll
    for (int i = 0; i < 40; ++i) kept[i] = x[i * N];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 40; ++i) x[i] = kept[i] * kept[(i * 7 + N) % 40];
}
"""
STACK = "__global__ void deep(int* x) { int kept[256]; for (int i = 0; i < 256; ++i) kept[i] = x[i]; *x = kept[x[1]]; }\n"


def instances(*numbers):
    return HUNGRY + "".join(f"template __global__ void hungry<{number}>(float*);\n" for number in numbers)


def test_the_build_says_when_spills_grow(project):
    project.write("a.cu", instances(1, 2, 3, 4))
    project.write("b.cu", instances(5, 6, 7))
    project.sconstruct("env.Cubin(['a.cu', 'b.cu'], NVCCFLAGS=ARGUMENTS.get('flags'))")
    assert "grew" not in project.scons("flags=-maxrregcount=32").output + project.scons().output
    lines = re.findall(".*grew.*", project.scons("flags=-maxrregcount=24").output)
    pattern = r"scons-nvcc: [ab].cu: void hungry<\d>\(float\*\) on sm_80: spills grew from 0 to \d+ bytes, and stack grew from 0 to \d+ bytes."
    assert len(lines) == 5 and all(re.fullmatch(pattern, line) for line in lines), lines
    project.write("a.cu", instances(1, 2, 3, 4) + kernel())
    assert "grew" not in project.scons("flags=-maxrregcount=24").output


@pytest.mark.long
def test_each_interactive_build_says_what_grew(project):
    project.write("lean", STACK.replace("kept[x[1]]", "kept[1]"))
    project.write("deep", STACK)
    project.sconstruct("env.Cubin('k.cu')")
    project.write("script", "!cp lean k.cu\nbuild .\n!cp deep k.cu\nbuild .\n" * 2)
    run = project.run("sh", "-c", '"$@" -Q --interactive < script', "sh", *scons_command())
    assert run.output.count("stack grew from 0 to 1024 bytes") == 2


def test_what_counts_as_the_same_kernel():
    def spilling(name, size, arch="sm_80"):
        return KernelResources(name, arch, 32, size)

    before = [spilling("_Z1ki", 8), spilling("_Z1fi", 8)]
    after = [
        spilling("_Z1kf", 8),
        spilling("_Z1kf", 99, "sm_90"),
        spilling("_Z1fi", 12),
        spilling("_Z1ff", 16),
    ]
    assert growth(before, after) == [
        "f(float) on sm_80: spills grew from 0 to 16 bytes",
        "f(int) on sm_80: spills grew from 8 to 12 bytes",
    ]


def test_the_stack_has_a_budget(project):
    project.write("k.cu", STACK)
    project.write("f.cu", STACK.replace("__global__", "__device__"))
    project.sconstruct("""
        env.CudaRule('*.cu', spill_budget=0, stack_budget=ARGUMENTS.get('stack'))
        env.Cubin('k.cu'), env.Cubin('f.cu', CUDA_RDC=True)
    """)
    project.scons()
    output = project.fails("-k", "stack=1023")
    assert "Kernel deep(int*) uses 1024 bytes of stack on sm_80, over stack_budget=1023." in output
    assert "Device function deep(int*) uses 10" in output
    project.scons("stack=1100")


def stored(*files):
    return as_json(report_of(*files))


def test_diff_puts_the_worst_first_and_exits_as_diff_does(graph):
    def figures(name, registers=32, **more):
        return KernelResources(name, "sm_80", registers, **more)

    old = [figures("a|b"), figures("gone"), figures("better", 64), figures("f", 0, spill_loads=4)]
    new = [figures("a|b", 40, spill_stores=600, stack=8, shared=4), figures("come"), figures("better", 48)]
    graph.write("old.json", stored(object_file("k.cu", old), object_file("old.cu")))
    graph.write("new.json", stored(object_file("k.cu", new, archs=(Arch(8, 0),))).replace("12345", "12400"))
    run = command(graph, "diff", "old.json", "new.json")
    assert run.status == 1 and [re.split(" {2,}", line) for line in run.output.splitlines()] == [
        ["Change", "File", "Kernel", "Arch", "Before", "After"],
        [
            "GPUs no longer covered",
            "k.cu (object)",
            "sm_87 sm_90 sm_100 sm_103 sm_110 sm_120 sm_121",
            "JIT",
            "no",
        ],
        ["spills grew", "k.cu (object)", "a|b", "sm_80", "0", "600"],
        ["stack grew", "k.cu (object)", "a|b", "sm_80", "0", "8"],
        ["registers grew", "k.cu (object)", "a|b", "sm_80", "32", "40"],
        ["shared memory grew", "k.cu (object)", "a|b", "sm_80", "0", "4"],
        ["file removed", "old.cu (object)"],
        ["kernel removed", "k.cu (object)", "gone", "sm_80"],
        ["size grew", "k.cu (object)", "12345", "12400"],
        ["kernel added", "k.cu (object)", "come", "sm_80"],
        ["spills shrank", "k.cu (object)", "f", "sm_80", "4", "0"],
        ["registers shrank", "k.cu (object)", "better", "sm_80", "64", "48"],
    ], run.output
    assert (
        "| spills grew | k.cu (object) | a\\|b | sm_80 | 0 | 600 |"
        in command(graph, "diff", "old.json", "new.json", "--markdown").output
    )
    text = (graph / "old.json").read_text()
    for saved in (codecs.BOM_UTF8 + text.encode(), text.replace("\n", "\r\n").encode("utf-16")):
        graph.write("same.json", saved)
        assert vars(command(graph, "diff", "old.json", "same.json")) == {"status": 0, "output": ""}
    for saved, message in (
        (text[:200], "not a whole JSON report"),
        ("[]", "not a whole"),
        ('{"version": 9}', "Upgrade scons-nvcc"),
    ):
        graph.write("bad.json", saved)
        assert (run := command(graph, "diff", "old.json", "bad.json")).status == 2 and message in run.output
    assert command(graph, "diff", "old.json", "absent.json").status == 2


def test_the_recipe_for_ci(project, tmp_path):
    project.environ = git_environ(tmp_path, project.environ)
    project.write("k.cu", kernel())
    project.sconstruct("env.CudaReport('report.json', env.Cubin('k.cu'))")
    commit = "git init -q; git add .; git -c user.name=t -c user.email=t@example.invalid commit -qm first; git update-ref refs/remotes/origin/main HEAD"
    assert shell(project, commit).status == 0
    project.write("k.cu", kernel() + STACK)
    assert (run := shell(project, example("reports.md", "ci"))).status == 0, run.output
    assert (
        "| stack grew | k.cu (cubin) | deep(int\\*) | sm_80 | 0 | 1024 |"
        in (project / "changes.md").read_text()
    )


def test_the_report_says_why_a_file_is_slow_and_counts_its_rows(project):
    project.write("host.cu", "int f() { return 1; }")
    project.write("own.h", "#include <stdio.h>\n#include <thrust/device_vector.h>\n")
    project.write("heavy.cu", '#include "own.h"\n' + kernel())
    project.write("fine.cu", kernel())
    project.sconstruct("""
        library = env.StaticLibrary('all', Glob('*.cu'))
        env.CudaReport(['report.json', 'report.md', 'report.html'], [library, env.Cubin('fine.cu', CUDA_ARCHS='80 90')])
    """)
    project.scons("-j2")
    files = json.loads((project / "report.json").read_text())["files"]
    advice = {output["path"]: output["advice"] for file in files for output in file["outputs"]}
    assert "make it a .cpp file" in advice["host.cu.o"] and advice["fine.cu.o"] is None
    assert re.search(r"goes into headers.*: thrust/device_vector.h \([\d.]+ MiB\)\.", advice["heavy.cu.o"])
    assert "thrust/device_vector.h" in (project / "report.html").read_text()
    markdown = (project / "report.md").read_text()
    rows = re.findall(r"^\|.*\| sm_\d+ \| \d+ \|", markdown, re.MULTILINE)
    assert len(rows) >= 4 and f"- Kernels assembled: {len(rows)}\n" in markdown
