"""`scons-nvcc run`."""

import signal
import subprocess

import pytest

from support.command import COMMAND, command, shell
from support.docs import example

MAIN = """
#include <stdio.h>
#include <stdlib.h>
int helper();
int main(int count, char** words) {
    if (count > 2) abort();
    printf("%d %s %c\\n", N + FAST, words[1], getchar());
    fprintf(stderr, "to the other stream\\n");
    return helper();
}
"""


@pytest.mark.long
def test_a_program_has_its_own_streams_and_status(project, nvcc):
    project.write("main.cu", MAIN)
    project.write(
        "helper.cpp",
        "#include <cuda_runtime_api.h>\nint helper() { return 5 + !cudaGetErrorName(cudaSuccess); }",
    )
    log = project / "../log"
    project.environ["NVCC"] = project.program(
        "../nvcc", f'case "$*" in *--dryrun*) ;; *main.cu) echo >> {log};; esac\nexec {nvcc} "$@"'
    )
    assert shell(project, "echo x | " + example("testing.md", "run")).status == 5
    argv = [*COMMAND, "run", "CPPDEFINES=N=4 FAST", "main.cu", "helper.cpp", "arch=sm_80", "--"]
    options = {
        "cwd": project.folder,
        "env": project.environ,
        "input": "y",
        "capture_output": True,
        "text": True,
    }
    done = subprocess.run([*argv, "--help=$HOME"], **options)
    assert (done.returncode, done.stdout, done.stderr) == (5, "5 --help=$HOME y\n", "to the other stream\n")
    assert subprocess.run([*argv, "--", "a"], **options).returncode == -signal.SIGABRT
    assert log.read_text() == "\n"
    assert {path.name for path in project.folder.iterdir()} - {"core"} == {"helper.cpp", "main.cu"}


def test_every_header_of_c_and_cpp_files_is_tracked(project):
    project.write(
        "main.cpp", '#include <value.h>\nextern "C" int more();\nint main() { return VALUE + more(); }'
    )
    project.write("more.c", "int more(void) { int class = 10; return class; }")
    for value in (1, 2):
        project.write("include/value.h", f"#define VALUE {value}")
        run = command(project, "run", "main.cpp", "more.c", "CCFLAGS=-Iinclude")
        assert (run.status, run.output) == (10 + value, "")


@pytest.mark.long
def test_mistakes(project):
    project.write("broken.cu", "int main() { return nonsense; }")
    for words, message in (
        (["broken.cu"], 'broken.cu(1): error: identifier "nonsense" is undefined'),
        (["absent.cu"], "absent.cu does not exist"),
        (["arch=80"], "run needs the .cu or .cpp files"),
        (["broken.cu", "archs=80"], "There is no variable archs=. Did you mean arch?"),
        (["broken.cu", "NVCCFLAGS='-DX"], "NVCCFLAGS= cannot be read: no closing quotation"),
    ):
        run = command(project, "run", *words)
        assert run.status == 1 and message in run.output, run.output


@pytest.mark.gpu
def test_a_kernel_runs(project, gpu):
    kernel = '#include <stdio.h>\n__global__ void k() { printf("sm_%d\\n", __CUDA_ARCH_LIST__ / 10); }\n'
    project.write("k.cu", kernel + "int main() { k<<<1, 1>>>(); return cudaDeviceSynchronize(); }")
    run = command(project, "run", "k.cu")
    assert (run.status, run.output) == (0, f"{gpu}\n")
