"""`scons-nvcc sass`, with the real nvdisasm."""

import re

import pytest

from support.command import command, shell
from support.docs import example

SOURCE = """template <class T, int N> __global__ void fill(T* x) {
    x[threadIdx.x] = N;
}
template __global__ void fill<float, 3>(float*);
template __global__ void fill<int, 77>(int*);
"""


def headings(run):
    assert run.status == 0, run.output
    return re.findall(r"^\w.*", run.output, re.MULTILINE)


@pytest.mark.long
@pytest.mark.core
def test_every_kind_of_file(project):
    project.write("fill.cu", SOURCE)
    project.write("main.cu", 'extern "C" __global__ void other() {}\nint main() {}')
    project.sconstruct(
        """
        library = env.StaticLibrary('kernels', 'fill.cu', CUDA_LINEINFO=True)
        env.Program('app', ['main.cu', library[0].sources], CUDA_RDC=True)
        env.Cubin('fill.cu', CUDA_ARCHS='80'), env.PTX('fill.cu', CUDA_ARCHS='80')
        env.Fatbin('fill.cu', NVCCFLAGS='-Xfatbin=-compress-all')
        """,
        CUDA_ARCHS="80 90",
    )
    project.scons("-j2")
    run = shell(project, example("reports.md", "sass"))
    assert headings(run) == ["void fill<float, 3>(float*) for sm_80, in libkernels.a(fill.cu.o)"]
    assert (
        re.search(r"// fill.cu:2  x\[threadIdx.x\] = N;\n +/\*00\w0\*/  \w", run.output)
        and "EXIT ;" in run.output
    )
    for file, archs in (
        ("fill.cu.o", "80 90"),
        ("app", "80 90"),
        ("fill.fatbin", "80 90"),
        ("fill.sm_80.cubin", "80"),
    ):
        run = command(project, "sass", file, "fill<int,77>")
        assert headings(run) == [
            f"void fill<int, 77>(int*) for sm_{arch}, in {file}" for arch in archs.split()
        ]
        assert "0x4d" in run.output
    assert headings(command(project, "sass", "app", "other", "--arch", "H100")) == ["other for sm_90, in app"]
    for words, message in (
        (["fill.sm_80.ptx"], "holds no kernel as machine code"),
        (["app", "--arch", "86"], "has no machine code for 86. It has sm_80, sm_90."),
        (
            ["app", "fil<"],
            "No kernel of app has 'fil<' in its name. Among them are:\n  other\n  void fill<float, 3>",
        ),
        (["absent"], "No such file"),
    ):
        run = command(project, "sass", *words)
        assert run.status == 1 and message in run.output, run.output


@pytest.mark.gpu
def test_with_the_gpu_machines_own_programs(project, gpu):
    project.write("fill.cu", SOURCE)
    project.sconstruct("env.Object('fill.cu'); print(env.CudaToolkit().program('cuobjdump'))", CUDA_ARCHS=gpu)
    theirs = project.run(project.scons().output.splitlines()[0], "-sass", "fill.cu.o").output
    ours = command(project, "sass", "fill.cu.o").output
    opcodes = re.compile(r"/\*\w{4}\*/ +([\w.]+)")
    assert sorted(opcodes.findall(ours)) == sorted(opcodes.findall(theirs)) != []
