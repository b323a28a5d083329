"""Flags that people bring from other builds are obeyed, or named."""

import re
import subprocess

import pytest

from scons_nvcc.toolchain.options import SWITCHES, WITH_VALUE
from support.project import ROOT, kernel

CALLER = "__device__ int other();\n__global__ void k(int* x) { *x = other(); }\nint main() {}\n"
OPTIX = """
extern "C" __global__ void __raygen__r(unsigned* out) {
    asm volatile("call (%0), _optix_get_launch_index_x, ();" : "=r"(*out) :);
    MORE
}
"""


@pytest.mark.long
@pytest.mark.parametrize(
    "setting",
    [
        "env['ENV']['NVCC_APPEND_FLAGS'] = '-rdc=true'",
        "env['ENV']['NVCC_PREPEND_FLAGS'] = '--device-c'",
        "env['NVCCFLAGS'] = '-optf flags.txt'",
    ],
)
def test_relocatable_code_gets_a_device_link_wherever_the_flag_is(project, setting):
    project.write("flags.txt", "--relocatable-device-code true")
    project.write("a.cu", CALLER)
    project.write("b.cu", "__device__ int other() { return 1; }")
    project.sconstruct(f"{setting}\nenv.Program('app', ['a.cu', 'b.cu'])")
    assert "-dlink" in project.scons().output and project.run("./app").status == 0


def test_a_variable_of_nvcc_in_the_shell_alone_gets_one_notice(graph):
    graph.write("k.cu", "")
    graph.sconstruct("env.Object('k.cu'); env.Clone(CXX='c++').PTX('k.cu')")
    assert graph.scons(NVCC_APPEND_FLAGS="-DX").output.count("env['ENV']['NVCC_APPEND_FLAGS']") == 1
    graph.sconstruct("env['ENV']['NVCC_APPEND_FLAGS'] = '-DX'; env.Object('k.cu')")
    assert "in the shell" not in graph.scons(NVCC_APPEND_FLAGS="-DX").output


@pytest.mark.parametrize(
    ("flag", "variable", "fixed"),
    [
        ("-lz", "LIBS", "LIBS=['z']"),
        ("-L /x", "LIBPATH", "LIBPATH=['/x']"),
        ("--linker-options=-z,now", "LINKFLAGS", "LINKFLAGS='-Wl,-z,now'"),
        ("-Xlinker=-rpath,/x", "LINKFLAGS", "RPATH=['/x']"),
        ("-pg", "LINKFLAGS", "LINKFLAGS='-pg'"),
    ],
)
def test_a_link_that_lacks_a_flag_of_its_objects_is_refused(graph, flag, variable, fixed):
    graph.write("k.cu", "")
    library = f"library = env.StaticLibrary('k', 'k.cu', NVCCFLAGS='-lm {flag}')\n"
    graph.sconstruct(library + "env.Program('app', library)")
    assert "scons-nvcc:" not in graph.scons("libk.a").output
    assert (
        f"does not reach the link of app, because SCons links without nvcc. Use {variable} "
        in graph.fails("app")
    )
    graph.sconstruct(library + f"env.Program('app', library, {fixed})")
    assert "-o app" in graph.scons("-n", "app").output


def test_the_device_link_takes_its_own_link_flags(project):
    project.write("k.cu", kernel() + "int main() {}")
    project.write("link.txt", "-Xnvlink=-w")
    project.sconstruct("env.Program('k.cu')", CUDA_RDC=True, NVCCDLINKFLAGS="-lm -optf link.txt")
    assert "scons-nvcc:" not in project.scons().output
    project.write("link.txt", "")
    assert "-dlink" in project.scons().output
    project.write("link.txt", "-Xlinker=-s")
    assert "-Xlinker -s does not reach the link of k" in project.fails()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("env.MergeFlags('-gencode=arch=compute_80,code=sm_80 --use_fast_math')", "Move it to NVCCFLAGS"),
        ("env.Append(CXXFLAGS='--expt-relaxed-constexpr')", "--expt-relaxed-constexpr is a flag of nvcc"),
        ("env.Append(CCFLAGS='-use_fast_math')", "-use_fast_math is a flag of nvcc"),
        ("env.Append(CCFLAGS='-lineinfo')", "-lineinfo is a flag of nvcc"),
        ("env.Append(NVCCFLAGS='-o a')", "The builder's target names the output"),
        ("env['ENV']['NVCC_APPEND_FLAGS'] = '-odir b'", "The builder's target names the output"),
        ("env.Append(NVCCFLAGS='-noprof')", "-noprof cannot be in NVCCFLAGS"),
        ("env.Append(NVCCFLAGS='-Xarchive=-D')", "use ARFLAGS"),
        ("env.Replace(NVCCFLAGS='-rdc=false', CUDA_LTO=True)", "The flags hold -rdc=false"),
        ("env.Fatbin('k.cu', NVCCFLAGS='-dlto')", "Fatbin cannot hold LTO IR"),
        ("env.Append(NVCCFLAGS='--preprocess')", "The flag -E cannot be in NVCCFLAGS"),
        ("env.Replace(CUDA_ARCHS='', NVCCFLAGS='-gencode=arch=compute_80')", "Cannot read the flag -gencode"),
    ],
)
def test_flags_that_cannot_work_are_refused_by_name(graph, call, message):
    graph.write("k.cu", "")
    graph.sconstruct(f"{call}; env.Object('k.cu')")
    assert message in graph.fails()


@pytest.mark.long
def test_side_files_are_where_nvcc_puts_them_and_are_cleaned(project):
    project.write("k.cu", kernel())
    project.sconstruct(
        """
        CacheDir('../cachedir')
        env.Object('out/k', 'k.cu', CCFLAGS=['--coverage', '-g', '-gsplit-dwarf'])
        env.PTX('out/k', 'k.cu', NVCCFLAGS='--fdevice-time-trace=-')
        """
    )
    for _ in range(2):
        project.scons()
        names = {path.name for path in (project / "out").iterdir()}
        assert {"k.cu.gcno", "k.cu.dwo", "k.sm_80.ptx.json"} <= names
        project.scons("-c")
        assert list((project / "out").iterdir()) == []


@pytest.mark.core
def test_optix_functions_pass_the_check_of_ptx_and_other_errors_do_not(project):
    project.write("k.cu", OPTIX)
    project.sconstruct("env.PTX('k.cu', CPPDEFINES=[('MORE', ARGUMENTS.get('more', ''))])")
    project.scons()
    project.write("k.cu", OPTIX.replace("MORE", 'asm("not_an_instruction;");'))
    assert "ptxas rejects the PTX" in project.fails()


@pytest.mark.toolkit(since="13.0")
def test_optix_where_nvcc_refuses_it(project):
    project.write("k.cu", OPTIX.replace("MORE", ""))
    project.sconstruct("env.PTX('k.cu')", CUDA_ARCHS="90")
    assert "PTX for a lower architecture" in project.fails()


def test_a_kernel_in_a_cpp_file_names_cuda_object(graph):
    graph.write("guarded.cpp", f"#ifdef __CUDACC__\n{kernel()}#endif\n")
    graph.sconstruct("env.StaticLibrary('k', env.CudaSources(suffixes=['.cpp'], kernels_only=True))")
    assert "CudaObject" not in graph.scons().output
    graph.write("k.cpp", kernel())
    assert "k.cpp has a kernel, but its suffix sends it to the host compiler" in graph.fails()
    graph.write("k.cpp", kernel().encode("utf-16"))
    assert "k.cpp is UTF-16" in graph.fails()


@pytest.mark.core
def test_every_option_of_nvcc_is_in_the_manual_and_read_as_nvcc_reads_it(nvcc):
    text = subprocess.run([nvcc, "--help"], capture_output=True, text=True, check=True).stdout
    listed = re.findall(r"^(--[\w-]+) *(.*?) *\(?(-[\w-]+)\)? *$", text, re.MULTILINE)
    assert len(listed) == text.count("\n--") > 100
    page = (ROOT / "docs/reference.md").read_text()
    assert [long for long, _, _ in listed if f"`{long}`" not in page] == []
    for long, value, short in listed:
        takes_value = bool(value) or long in ("--dependency-output", "--qpp-config")  # the help omits theirs
        assert WITH_VALUE.get(long) == WITH_VALUE.get(short) == (short if takes_value else None), long
        assert SWITCHES.get(long) == SWITCHES.get(short), long


def test_flags_for_another_kind_of_output_get_a_notice(graph):
    graph.write("k.cu", "")
    named = "-ptx -optix-ir -M -lib -dlink".split()
    graph.sconstruct(f"for flag in {named}: env.Object('o' + flag, 'k.cu', NVCCFLAGS=flag)")
    output = graph.scons("-n").output
    assert [flag for flag in named if f" {flag} in NVCCFLAGS " not in output] == []
    assert "Use the builder OptixIR" in output
    graph.sconstruct(
        "env.PTX('k.cu', NVCCFLAGS='-ptx -pg -rdc=false -Xnvlink=-w')\n"
        "env.SharedObject('k.cu', SHNVCCFLAGS='-shared -c')"
    )
    assert "scons-nvcc:" not in graph.scons("-n").output


@pytest.mark.parametrize("flags", ["-r -optf flags.txt", "-dlink -lib"])
def test_flags_of_a_compile_do_not_break_the_device_link(project, flags):
    project.write("flags.txt", "-x cu -c")
    project.write("k.cu", kernel() + "int main() {}")
    project.sconstruct("env.Program('app', 'k.cu')", NVCCFLAGS=f"{flags} --resource-usage")
    assert re.search(r"nvlink info.*used \d+ registers", project.scons().output)
    assert project.run("./app").status == 0


def test_files_that_forwarded_unknown_options_name_are_dependencies(project):
    project.write("k.cu", "")
    project.write("my.specs", "")
    project.sconstruct("env.PTX('k.cu')", NVCCFLAGS="-forward-unknown-to-host-compiler -specs=my.specs")
    assert "my.specs" in project.scons("-n", "--tree=all", "k.sm_80.ptx").output.partition("+-k.sm_80.ptx")[2]
