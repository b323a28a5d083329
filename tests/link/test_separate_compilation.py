"""Each case is built and inspected everywhere, and run where there is a GPU."""

from dataclasses import dataclass, field

import pytest

from support import docs
from support.linking import TWICE, calls_twice, launched, linked_kernels, main_calling, results

BASE = {"a.cu": calls_twice("a"), "twice.cu": TWICE, "main.c": main_calling("a")}
TWO = {**BASE, "b.cu": calls_twice("b", 2), "main.c": main_calling("a", "b")}
CHILD = 'extern "C" __global__ void child(int* x) { *x += 5; }'


@dataclass
class Case:
    script: str
    kernels: set
    printed: list
    files: dict = field(default_factory=lambda: BASE)
    then: tuple = ()
    """A command that finishes the program outside SCons."""


CASES = {
    "across files": Case("env.Program('app', ['main.c', 'a.cu', 'twice.cu'])", {"a_kernel"}, [21]),
    "across libraries": Case(
        """
        env.Program('app', ['main.c', env.StaticLibrary('a', 'a.cu')], LIBS=['twice'], LIBPATH=['lib'])
        env.Install('lib', env.StaticLibrary('twice', 'twice.cu'))
        """,
        {"a_kernel"},
        [21],
    ),
    "two libraries share a third": Case(
        """
        a, b, twice = (env.StaticLibrary(name, name + '.cu') for name in ('a', 'b', 'twice'))
        env.Program('app', 'main.c', LIBS=[a, twice, b, twice])
        """,
        {"a_kernel", "b_kernel"},
        [21, 22],
        TWO,
    ),
    "shared libraries share a third with the program": Case(
        """
        twice = env.StaticLibrary('twice', env.SharedObject('twice.cu'))
        shared = [env.SharedLibrary(name, name + '.cu', LIBS=[twice]) for name in ('b', 'd')]
        env.Program('app', ['main.c', 'a.cu'], LIBS=['b', 'd', twice], LIBPATH='.', RPATH=Dir('.').abspath)
        """,
        {"a_kernel"},
        [21, 22, 23],
        {**TWO, "d.cu": calls_twice("d", 3), "main.c": main_calling("a", "b", "d")},
    ),
    "an archive built elsewhere": Case(
        """
        elsewhere = '$NVCC -dc -arch=$CUDA_ARCHS $SOURCE -o b.o && ar rc $TARGET b.o'
        env.Command('vendor/libb.a', 'b.cu', elsewhere, NVCC=env.CudaToolkit().nvcc)
        env.Program('app', ['main.c', 'a.cu', 'twice.cu'], LIBS=['b'], LIBPATH=['vendor'])
        """,
        {"a_kernel", "b_kernel"},
        [21, 22],
        TWO,
    ),
    "dynamic parallelism": Case(
        "env.Program('app', ['main.c', 'a.cu'])",
        {"a_kernel", "child"},
        [15],
        {**BASE, "a.cu": launched("a", "child<<<1, 1>>>(x)", CHILD)},
    ),
    "a kernel that nothing launches": Case(
        "env.Program('app', ['main.c', 'a.cu', 'twice.cu'], LIBS=[env.StaticLibrary('idle', 'idle.cu')])",
        {"a_kernel", "child"},
        [21, 15],
        {
            **BASE,
            "idle.cu": CHILD,
            # By its address alone, which nvlink cannot see.
            "main.c": """
                #include <stdio.h>
                int a(int), cudaMallocManaged(int**, size_t, int), cudaDeviceSynchronize(void);
                typedef struct { unsigned x, y, z; } dim3;
                int cudaLaunchKernel(void (*)(int*), dim3, dim3, void**, size_t, void*);
                void child(int*);
                int main(void) {
                  int* x;
                  void* arguments[] = {&x};
                  dim3 one = {1, 1, 1};
                  printf("%d\\n", a(10));
                  if (cudaMallocManaged(&x, sizeof *x, 1)) return 1;
                  *x = 10;
                  if (cudaLaunchKernel(child, one, one, arguments, 0, 0) || cudaDeviceSynchronize()) return 2;
                  printf("%d\\n", *x);
                }
                """,
        },
    ),
    "link-time optimisation": Case(
        """
        env['CUDA_LTO'] = True
        env.Program('app', ['main.c', 'a.cu'], LIBS=[env.StaticLibrary('twice', 'twice.cu')])
        """,
        {"a_kernel"},
        [21],
    ),
    "an archive for plain g++": Case(
        docs.example("linking.md", "device-link"),
        {"a_kernel"},
        [21],
        then=(
            "sh",
            "-c",
            "gcc -c main.c && g++ main.o libkernels.a $(cat *.txt) -lrt -lpthread -ldl -o app",
        ),
    ),
}
IN_EVERY_TOOLKIT = ("dynamic parallelism", "link-time optimisation", "an archive for plain g++")
RUNTIME = "env.Textfile('runtime', ['-L' + env.CudaToolkit().library_dirs[0], '-lcudart_static'])"


def build(project, case, archs, **environ):
    for name, text in case.files.items():
        project.write(name, text)
    project.sconstruct(case.script, CUDA_ARCHS=archs, CUDA_RDC=True)
    if case.then:
        project.write("SConstruct", (project / "SConstruct").read_text() + RUNTIME)
    run = project.scons(**environ)
    if case.then:
        finished = project.run(*case.then)
        assert finished.status == 0, finished.output
    return run


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.core] * (name in IN_EVERY_TOOLKIT)) for name in CASES]
)
def test_every_kernel_is_linked(project, name):
    run = build(project, CASES[name], "sm_80")
    assert "warning" not in run.output
    assert ("-dlto" in run.output) == (name == "link-time optimisation")
    assert linked_kernels(project, "app")["sm_80"] >= CASES[name].kernels
    assert project.is_up_to_date()


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_it_runs(project, gpu, name):
    build(project, CASES[name], gpu)
    assert results(project) == CASES[name].printed


def mixed(special, more=""):
    script = f"env.CudaRule('b.cu', supports='{special}')\n{more}\n"
    return Case(script + "env.Program('app', ['main.c', 'a.cu', 'b.cu', 'twice.cu'])", set(), [21, 22], TWO)


@pytest.mark.long
@pytest.mark.parametrize("more", ["", pytest.param("env['CUDA_LTO'] = True", marks=pytest.mark.slow)])
def test_each_gpu_gets_one_whole_image(project, more):
    run = build(project, mixed("sm_90a", more), "sm_80 sm_90")
    assert linked_kernels(project, "app") == {"sm_80": {"a_kernel"}, "sm_90a": {"a_kernel", "b_kernel"}}
    assert "The device link for sm_80 leaves out b.cu" in run.output
    assert "warning" not in run.output


@pytest.mark.gpu
@pytest.mark.parametrize("more", ["", "env['CUDA_LTO'] = True"])
def test_files_with_different_architectures_run(project, gpu, more):
    build(project, mixed(gpu + "a" * (int(gpu[3:]) >= 90), more), f"sm_75 {gpu}")
    assert results(project) == [21, 22]


def test_a_file_with_older_ptx_is_in_the_newer_image(project):
    build(project, mixed("8.0+PTX"), "", CUDAARCHS="90-real")
    assert linked_kernels(project, "app") == {"sm_90": {"a_kernel", "b_kernel"}}


@pytest.mark.gpu
@pytest.mark.parametrize("archs", ["compute_75", "7.5+PTX"])
def test_the_driver_links_ptx_for_a_newer_gpu(project, gpu, archs):
    build(project, CASES["across libraries"], archs)
    assert results(project) == [21]


@pytest.mark.slow
@pytest.mark.parametrize("archs", ["compute_75", "7.5+PTX"])
def test_a_program_keeps_ptx_for_newer_gpus(project, archs):
    build(project, CASES["across libraries"], archs)
    assert (
        project.run("objcopy", "--rename-section", "__nv_relfatbin=.nv_fatbin", "app", "renamed").status == 0
    )
    assert "compute_75" in linked_kernels(project, "renamed")
