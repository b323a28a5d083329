"""Edits after which a cache that guesses what C++ means builds a wrong program.

Each version is held against plain nvcc. Such faults often show only at the second edit.
"""

import re
import shutil
import subprocess

import pytest

from scons_nvcc.engine.record import read_record
from support.phases import HEADER, SOURCE, Compiler
from support.project import need
from support.traps import AFTER_A_LAMBDA, MEMBER_POINTER

OPTIMISER = "cicc's optimiser"
OVERLOADS = """\
__device__ float sq(float x) { return x * x; }
__device__ float sq(double x) { return x * x; }
#ifdef __CUDA_ARCH__
__device__ float sq(int x) { return x * x; }
#endif
__global__ void k(float* x) {
    x[0] = sq(EDIT);
}
"""
PRIORITY = """\
#include <string>
struct Logged { Logged(const char*); };
inline Logged early __attribute__((init_priority(101))) ("early");
"""
LINE_OF_CALL = """\
struct At { const char* file; int line; };
void report(At);
template <class S> void check(S, At at = {__builtin_FILE(), __builtin_LINE()}) { report(at); }
EDIT
void f() { check(1); }
"""
BREAK = """\
int find(int* x, int n) {
    int i = 0;
    for (; i < n; ++i) { if (x[i])EDITbreak; }
    while (true) { if (--n < i) {EDITbreak;EDIT} }
    return i;
}
"""
CONSTANT_MEMBER = """\
template <class T> struct Limits { static constexpr T most = 7; static constexpr T table[2] = {1, 2}; };
template <class T> __global__ void k(T* x) {
    static T calls;
    const T local[] = {3, 1, 4, 1, 5, 9, 2, 6};
    constexpr Limits<T> limits;
    x[0] = limits.most + local[x[1]] + ++calls * EDIT;
}
void launch(int* x, short* y) { k<<<1, 1>>>(x); k<<<1, 1>>>(y); }
"""
pytestmark = pytest.mark.slow


@pytest.fixture
def cc(nvcc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Compiler(nvcc, tmp_path)


def check_versions(cc, text, edits, *flags, **shape):
    compiles = []
    for edit in edits:
        cc.write("src/k.cu", text.replace("EDIT", edit))
        compiles.append(cc.check(*flags, threads=2, **shape))
    return compiles


def all_differ(compiles):
    outputs = {each.result.output for each in compiles}
    return None not in outputs and len(outputs) == len(compiles)


def test_a_member_function_that_one_kernel_calls_through_a_pointer(cc):
    compiles = check_versions(cc, MEMBER_POINTER, ["2", "3", "4"])
    assert all_differ(compiles) and compiles[-1].reused == {"host compile"}


def test_the_number_after_a_device_lambda(cc):
    compiles = check_versions(cc, AFTER_A_LAMBDA, ["0", "0.5f", "1.5f"], "--extended-lambda")
    assert all_differ(compiles) and compiles[-1].reused == {OPTIMISER, "ptxas"}


def test_an_overload_that_only_the_device_pass_has(cc):
    compiles = check_versions(cc, OVERLOADS, ["1.f", "2.f", "3"])
    assert [each.result.status != 0 for each in compiles] == [False, False, True]


def test_host_code_below_a_header_with_a_priority(cc):
    cc.write("inc/early.h", PRIORITY)
    text = '#include "early.h"\nLogged late("EDIT");\n'
    compiles = check_versions(cc, text, "abcd")
    assert all_differ(compiles) and OPTIMISER in compiles[-1].reused


def test_a_line_above_a_call_that_takes_its_line_in_a_struct(cc):
    compiles = check_versions(cc, LINE_OF_CALL, ["", "\n", "\n\n"])
    assert all_differ(compiles) and OPTIMISER in compiles[-1].reused


def test_a_statement_that_moves_to_a_line_of_its_own(cc):
    assert OPTIMISER in check_versions(cc, BREAK, [" ", "\n"], "-O0")[-1].reused


@pytest.mark.core
def test_first_builds_of_ptx_with_rdc_have_the_symbol_names_of_nvcc(cc):
    compiles = check_versions(cc, CONSTANT_MEMBER, ["2", "3"], "-rdc=true", kind="ptx")
    assert all_differ(compiles) and f"{OPTIMISER} sm_80" in compiles[0].ran


def script_with(flag):
    return lambda cc, gcc: cc.script("bin/g++", f'exec {gcc} {flag} "$@"')


def program_that_adds_debug_information(cc, gcc):
    cc.write(
        "bin/wrap.c",
        f"""
        #include <string.h>
        #include <unistd.h>
        int main(int count, char** given) {{
            char* words[1000] = {{"{gcc}", "-g"}};
            memcpy(words + 2, given + 1, count * sizeof *given);
            return execv(*words, words);
        }}
        """,
    )
    subprocess.run(["gcc", "bin/wrap.c", "-o", "bin/g++"], check=True)
    return str(cc.scratch / "bin/g++")


@pytest.mark.parametrize(
    "make", [script_with("-g"), script_with("-fsanitize=undefined"), program_that_adds_debug_information]
)
def test_a_host_compiler_that_adds_flags_always_runs(cc, make):
    cc.host = make(cc, shutil.which("g++"))
    compiles = check_versions(cc, "EDITint add(int a) { return a + 1; }\n", ["", "\n", "\n"])
    assert all_differ(compiles[:2]) and compiles[-1].ran == ["host compile"]


@pytest.mark.parametrize("flag", ["-g", "--coverage", "-fsanitize=address", "-Wa\\,-g", "-specs=debug.specs"])
def test_a_host_flag_that_may_record_paths_makes_the_host_compile_run(cc, flag):
    cc.write("debug.specs", "*cc1plus:\n+ -g\n")
    cc.write("src/k.cu", "int add(int a) { return a + 1; }\n")
    ran = [cc.reusing(cc.command(f"-Xcompiler={flag}")).ran for _ in range(2)]
    assert ran[1] == ["host compile"]


def test_a_script_that_only_passes_its_arguments_on_counts_as_gcc(cc):
    cc.host = cc.script("bin/g++", f'exec {shutil.which("g++")} "$@"')
    assert check_versions(cc, MEMBER_POINTER, ["2", "3"])[-1].reused == {"host compile"}


def test_clang_always_runs(cc):
    cc.host = need(shutil.which("clang++"), "clang++")
    cc.write("inc/h.cuh", HEADER)
    assert check_versions(cc, SOURCE, "ab")[-1].ran == ["host compile"]


@pytest.mark.parametrize("fault", ["undeclared = 1;", "int unused;", 'asm("%1" :: "r"(1));'])
def test_a_failure_that_only_the_device_pass_has(cc, fault):
    text = "__global__ void k() {\n#ifdef __CUDA_ARCH__\nEDIT\n#endif\n}\n"
    assert check_versions(cc, text, ["", fault], "-Werror=all-warnings")[-1].result.status


@pytest.mark.core
def test_a_message_of_the_optimiser_has_its_line(cc):
    text = (
        "EDIT__global__ void k(int* x) { __shared__ int s; *x = __ldg(&s) + atomicAdd(&x[1], 1); int l = 0;\n"
    )
    text += "    atomicAdd(&l, x[2]); x[3] = l;\n}\n"
    compiles = check_versions(cc, text, ["", "\n", "\n"])
    assert re.search(r"\(\d+\): Warning: Cannot do atomic", compiles[0].result.messages)
    assert ["cicc sm_80" in each.ran for each in compiles] == [True, True, False]


@pytest.mark.gpu
def test_rebuilt_kernels_run(project, gpu):
    main = """
        #include <cstdio>
        int main() {
            float *x, values[4] = {0, 0, 1, 0};
            cudaMalloc(&x, 16); cudaMemcpy(x, values, 16, cudaMemcpyDefault);
            direct<<<1, 1>>>(x); indirect<<<1, 1>>>(x); launch(x + 3);
            cudaMemcpy(values, x, 16, cudaMemcpyDefault); printf("%g %g %g", values[0], values[1], values[3]);
        }
    """
    project.sconstruct("env.Program('k.cu')", CUDA_ARCHS=gpu, NVCCFLAGS="--extended-lambda")
    reused = set()
    for factor, number in (("2", "0"), ("3", "0"), ("4", "0"), ("4", "0.5"), ("4", "1.5"), ("5", "2.5")):
        project.write(
            "k.cu", MEMBER_POINTER.replace("EDIT", factor) + AFTER_A_LAMBDA.replace("EDIT", number) + main
        )
        project.scons("-j2")
        assert project.run("./k").output == f"{factor} {factor} {number}"
        reused.update(each.name for each in read_record(str(project / "k.cu.o")).cost.phases if each.reused)
    assert reused >= {OPTIMISER, "ptxas", "host compile"}
