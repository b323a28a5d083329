"""Phase reuse gives what plain nvcc gives, and runs only the phases that an edit reaches."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.phases import HEADER, SOURCE, Compiler

COMMENT = "// a comment\n"
DEVICE = ["cicc sm_80", "cicc's optimiser sm_80", "ptxas sm_80"]
FRONT_ENDS = ["cudafe++", "cicc sm_80"]
core, slow = pytest.mark.core, pytest.mark.slow


@pytest.fixture
def cc(nvcc, tmp_path, monkeypatch):
    (tmp_path / "checkout").mkdir()
    monkeypatch.chdir(tmp_path / "checkout")
    compiler = Compiler(nvcc, tmp_path)
    compiler.write("inc/h.cuh", HEADER)
    compiler.write("src/k.cu", SOURCE)
    return compiler


@pytest.mark.long
@core
def test_each_edit_runs_only_the_phases_whose_input_changed(cc):
    cold = cc.check(threads=2)
    assert cold.ran == ["cudafe++", *DEVICE, "host compile"]
    assert os.listdir("build") == []

    source = SOURCE.replace("(x); }", "(x); } // on the same line")
    cc.write("src/k.cu", source)
    commented = cc.reusing(cc.command())
    assert (commented.ran, commented.result) == ([], cold.result)
    assert "registers" in commented.result.messages

    cc.write("inc/h.cuh", COMMENT + "int declared();\n" + HEADER)
    assert cc.check(threads=2).ran == [*FRONT_ENDS, "host compile"]
    cc.write("src/k.cu", source := source.replace("x[1]", "x[2]"))
    assert cc.check(threads=2).ran == ["cudafe++", *DEVICE]
    cc.write("src/k.cu", source.replace("1>>>", "32>>>"))
    assert cc.check().ran == [*FRONT_ENDS, "host compile"]


@slow
@core
def test_architectures_are_reused_one_by_one(cc):
    per_arch = "__device__ float twice(float x) {{\n#if __CUDA_ARCH__ == 800\nx *= {};\n#endif\nreturn x; }}"
    cc.write("inc/h.cuh", per_arch.format(2))
    cc.reusing(cc.command(archs=("80", "90a")))
    cc.write("inc/h.cuh", per_arch.format(3))
    assert cc.check(archs=("80", "90a"), threads=2).ran == DEVICE
    assert cc.check(archs=("80", "86", "90a")).ran == [*(each[:-1] + "6" for each in DEVICE), "host compile"]


@pytest.mark.long
@core
@pytest.mark.parametrize("flags", [("-O3",), pytest.param(("-rdc=true", "-Xcompiler=-Wall"), marks=slow)])
def test_a_fatbin_of_another_size_needs_no_host_compile(cc, flags):
    guarded = "__device__ inline float twice(float x) {{\n#ifdef __CUDA_ARCH__\n{}\n#endif\nreturn x; }}\n"
    cc.write("inc/h.cuh", guarded.format(""))
    before = cc.reusing(cc.command(*flags))
    cc.write("inc/h.cuh", guarded.format("x = tanf(x);"))
    after = cc.check(*flags)
    assert after.ran == DEVICE
    assert len(after.result.output) > len(before.result.output)


@pytest.mark.long
@core
def test_images_share_the_optimiser_and_ptxas_with_an_object(cc):
    cc.reusing(cc.command(archs=("80", "90a")))
    assert cc.check(kind="ptx").ran == ["cicc sm_80"]
    assert cc.check(kind="cubin", archs=("90a",)).ran == ["cicc sm_90a"]
    assert cc.check(kind="fatbin", archs=("80", "90a"), threads=2).reused >= {"cicc's optimiser", "ptxas"}


@pytest.mark.long
@pytest.mark.parametrize("flags", [(), pytest.param(("-g",), marks=slow)])
def test_an_object_shares_the_optimiser_with_ptx(cc, flags):
    cc.check(*flags, kind="ptx")
    assert "cicc's optimiser" in cc.check(*flags).reused


@pytest.mark.long
def test_jobs_that_run_together_do_no_work_twice(cc):
    commands = [cc.command(kind=kind) for kind in ("c", "ptx", "cubin")]
    with ThreadPoolExecutor(3) as pool:
        compiled = list(pool.map(cc.reusing, commands))
    assert sum(each.ran.count("cicc's optimiser sm_80") for each in compiled) == 1
    assert sum(each.ran.count("ptxas sm_80") for each in (compiled[0], compiled[2])) == 1
    assert [each.result for each in compiled] == [cc.plain(command) for command in commands]


@pytest.mark.long
@core
def test_cicc_runs_again_if_it_began_with_the_wrong_module_id(cc):
    # The id comes from the host pass's first public symbol, and is part of the hidden kernel's name.
    text = """
        #ifndef __CUDA_ARCH__
        void {}() {{}}
        #endif
        namespace {{ __global__ void hidden(int* x) {{ *x = 1; }} }}
        void launch(int* x) {{ hidden<<<1, 1>>>(x); }}
    """
    for name in ("first", "second"):
        cc.write("src/k.cu", text.format(name))
        assert "ptxas sm_80" in cc.check(threads=2).ran
    assert "cicc's optimiser sm_80" in cc.check(kind="ptx").ran


def _case(name, code="", *flags, marks=()):
    return pytest.param(flags, code, id=name, marks=marks)


def _kernel(body):
    return f"__global__ void more(int* x) {{ {body} }}\n"


LINE_OF_CALLER = "__host__ __device__ inline int line(int n = __builtin_LINE()) { return n; }\n"
HIDDEN = "namespace { __device__ int count; __global__ void hidden() { ++count; } }\n"
HIDDEN += "static void launch_hidden() { hidden<<<1, 1>>>(); }\nvoid (*entry)() = launch_hidden;\n"
LOCATION = "#include <source_location>\nint where() { return std::source_location::current().line(); }\n"
LAMBDA = "template <class F> __global__ void apply(F f) { f(); }\n"
LAMBDA += "void run(int* x) { apply<<<1, 1>>>([=] __device__() { __shared__ int s; *x = s; }); }\n"
# Things without a name, for which a compiler might make one up from a position.
NAMELESS = """
#include <cstdio>
#include <typeinfo>
template <class T> __host__ __device__ const char* spelled(T) { return __PRETTY_FUNCTION__; }
struct { int a; } unnamed;
static union { int b; float c; };
auto closure = [] { return 1; };
__global__ void nameless(int* x) {
  struct { int a; } local{};
  enum { one = 1 } choice = one;
  static int calls;
  __shared__ union { int a; float b; } tile;
  const int table[] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3};
  auto [first, second] = int2{x[0], x[1]};
  tile.a = table[first] + second + ++calls;
  printf("%s %s %s %d", spelled(local), spelled(choice), spelled([] {}), tile.a);
}
const char* host(int n) {
  for (int i = 0; i < n; ++i) { if (i == b) continue; if (i == 9) goto out; }
  if (n) return spelled([] {});
out:
  return n > 2 ? typeid(unnamed).name() : typeid(closure).name();
}
"""


@pytest.mark.long
@core
@pytest.mark.parametrize(
    ("flags", "code"),
    [
        _case("-G", "", "-G"),
        _case("-g", "", "-g"),
        _case("-lineinfo", "", "-lineinfo"),
        _case("-rdc", HIDDEN, "-rdc=true"),
        _case("builtin line on the device", LINE_OF_CALLER + _kernel("*x = line();")),
        _case("nameless", NAMELESS, "-w"),
        _case("assert", "#include <cassert>\n" + _kernel("assert(*x);"), marks=slow),
        _case("__LINE__", _kernel("*x = __LINE__;"), marks=slow),
        _case("source_location", LOCATION, "-std=c++20", marks=slow),
        _case("anonymous namespace", HIDDEN, marks=slow),
        _case("extended lambda", LAMBDA, "--extended-lambda", "--use_fast_math", marks=slow),
        _case(
            "sanitizer", "int add(int a) { return a + 1; }\n", "-Xcompiler=-fsanitize=undefined", marks=slow
        ),
    ],
)
def test_moved_lines_give_the_bytes_of_plain_nvcc(cc, flags, code):
    cc.write("src/k.cu", SOURCE + code)
    cc.reusing(cc.command(*flags))
    cc.write("src/k.cu", COMMENT * 3 + SOURCE + code)
    assert cc.check(*flags).result.status == 0
    assert cc.check(*flags, kind="ptx").result.status == 0


@pytest.mark.long
@core
def test_a_blank_line_in_a_raw_string_is_content(cc):
    text = '__device__ char text[] = R"x(one\n{}two)x";\n'
    cc.write("src/k.cu", text.format(""))
    before = cc.reusing(cc.command(kind="ptx"))
    cc.write("src/k.cu", text.format("\n"))
    assert cc.check(kind="ptx").result.output != before.result.output
    cc.write("src/k.cu", COMMENT + text.format("\n"))
    assert cc.reusing(cc.command(kind="ptx")).ran == ["cicc sm_80"]


@pytest.mark.long
@core
def test_code_that_reads_the_architecture_list_shares_nothing_between_lists(cc):
    cc.write("src/k.cu", "__device__ int archs[] = {__CUDA_ARCH_LIST__};\n")
    cc.reusing(cc.command(kind="fatbin"))
    assert "cicc sm_80" in cc.check(kind="fatbin", archs=("80", "90")).ran


@slow
@core
def test_a_file_without_a_public_symbol(cc):
    if "--frandom-seed=7" not in cc.command():
        pytest.skip("without a seed, plain nvcc itself differs on every run")
    code = "namespace { __global__ void k() {} struct A { A() { k<<<1, 1>>>(); } } a; }\n"
    cc.write("src/k.cu", code)
    cc.reusing(cc.command(kind="ptx"))
    cc.write("src/k.cu", COMMENT + code)
    cc.check()
    cc.check(kind="ptx")


def test_a_line_table_follows_the_time_of_its_source(cc):
    before = cc.reusing(cc.command("-lineinfo", kind="cubin"))
    os.utime("src/k.cu", (1e9, 1e9))
    assert cc.check("-lineinfo", kind="cubin").result.output != before.result.output


@core
def test_device_warnings_come_again_with_todays_lines(cc):
    code = SOURCE + _kernel("int idle;")
    cc.write("src/k.cu", code)
    cc.reusing(cc.command(kind="cubin"))
    unmoved = cc.reusing(cc.command(kind="cubin"))
    assert unmoved.ran == []
    assert "src/k.cu(4): warning" in unmoved.result.messages
    cc.write("src/k.cu", COMMENT + code)
    moved = cc.check(kind="cubin")
    assert moved.ran == ["cicc sm_80"]
    assert "src/k.cu(5): warning" in moved.result.messages


@pytest.mark.long
def test_host_warnings_come_again_with_todays_lines(cc):
    code = SOURCE + "bool less(int a, unsigned b) { return a < b; }\n"
    cc.write("src/k.cu", code)
    cc.reusing(cc.command("-Xcompiler=-Wall"))
    cc.write("src/k.cu", COMMENT + code)
    assert "src/k.cu:5:" in cc.check("-Xcompiler=-Wall").result.messages


@pytest.mark.parametrize(
    "code",
    ['#include "absent.h"\n', _kernel("*x = unknown;"), _kernel('asm("not_an_instruction;");')],
    ids=["preprocess", "front end", "ptxas"],
)
def test_a_failure_reads_as_that_of_plain_nvcc(cc, code):
    cc.write("src/k.cu", code)
    assert cc.check(archs=("80", "90"), threads=2).result.status != 0
    assert os.listdir("build") == []


@slow
@pytest.mark.parametrize(
    "code", ["bool f(int a, unsigned b) { return a < b; }", 'asm("not_an_instruction");\n']
)
def test_a_failure_on_the_host_reads_as_that_of_plain_nvcc(cc, code):
    cc.write("src/k.cu", code)
    assert cc.check("-Xcompiler=-Werror=sign-compare").result.status != 0


@slow
def test_files_that_the_host_compile_reads_are_inputs(cc):
    cc.write("src/k.cu", SOURCE + 'asm(".incbin \\"data.bin\\"");\n')
    for content in ("one", "two"):
        cc.write("data.bin", content)
        assert content.encode() in cc.reusing(cc.command()).result.output
    cc.write("src/k.cu", SOURCE)
    cc.reusing(cc.command())
    cc.write("inc/fatbinary_section.h", '#include_next <fatbinary_section.h>\nchar mark[] = "shadowed";\n')
    assert b"shadowed" in cc.check().result.output


@pytest.mark.long
def test_flags_tools_and_environment_are_inputs(cc):
    def ran(*flags):
        return cc.reusing(cc.command(*flags, kind="cubin")).ran

    both = ran()
    assert ran("-Xptxas=-O1") == ["ptxas sm_80"]
    assert "cicc sm_80" in ran("--use_fast_math")
    cc.environ["SSH_TTY"] = "another terminal"
    assert ran() == []
    cc.environ["SOME_SWITCH"] = "1"
    assert ran() == []
    cc.environ["NVVM_SOME_SWITCH"] = "1"
    assert ran() == both
    cc.script("bin/g++", f'exec {shutil.which("g++")} "$@"')
    cc.environ["PATH"] = f"{os.path.abspath('bin')}:{cc.environ['PATH']}"
    cc.environ["SOME_SWITCH"] = "only the preprocessor is a script, and it always runs"
    assert ran() == []
    cc.tools = "upgraded"
    assert ran() == both


@slow
def test_a_second_checkout_reuses_all_but_line_tables(cc, tmp_path, monkeypatch):
    cc.write("src/k.cu", SOURCE + HIDDEN)
    cc.reusing(cc.command())
    cc.reusing(cc.command("-lineinfo", kind="ptx"))
    monkeypatch.chdir(shutil.copytree(tmp_path / "checkout", tmp_path / "second"))
    assert cc.check().ran == ([] if "--frandom-seed=7" in cc.command() else FRONT_ENDS)
    assert "cicc sm_80" in cc.check("-lineinfo", kind="ptx").ran


@pytest.mark.long
def test_odd_names_and_defines_stay_text(cc):
    cc.source = "src/ü (1).cu"
    cc.write("inc/a b#é.cuh", HEADER)
    cc.write(cc.source, SOURCE.replace("h.cuh", "a b#é.cuh") + "const char* text = TEXT;\n")
    define = r"-DTEXT=\"\\$HOME \\`id\\` 'a\,b'\""
    assert b"$HOME `id` 'a,b'" in cc.check(define, stem="ü (1)").result.output
    assert cc.reusing(cc.command(define, stem="ü (1)")).ran == []


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--keep", "The flag --keep makes nvcc do more than its plan shows."),
        ("--keep-dir=build", "The flag --keep-dir=build "),
        ("-v", "The flag -v "),
        ("--time=times.csv", "The flag --time=times.csv "),
        ("-MP", "The flag -MP "),
        ("--threads=2", "--threads"),
        ("-lineinfo -src-in-ptx", "cicc has the option "),
        ("-Xptxas=--options-file=more", "ptxas has the option --options-file=more,"),
        ("-Xcicc=-unheard-of", "cicc has the option -unheard-of, which phase reuse does not know."),
        ("-Xcudafe=--preinclude=inc/h.cuh", "has the option --preinclude=inc/h.cuh,"),
        ("-DHOME=$HOME", "HOME=$HOME"),
        ("-gencode=arch=compute_80,code=lto_80 -rdc=true", "lto"),
        ("--no-such-option", "--no-such-option"),
    ],
)
def test_what_is_not_understood_is_left_to_nvcc(cc, flags, reason):
    assert reason in cc.declined(cc.command(*flags.split()))
    cc.environ["NVCC_APPEND_FLAGS"] = flags
    assert reason in cc.declined(cc.command())
    assert os.listdir("build") == []
    assert sorted(os.listdir()) == ["build", "inc", "src"]


@pytest.mark.long
@core
@pytest.mark.parametrize(
    "flag",
    [
        "-fmad=false",
        pytest.param("-Xptxas=--split-compile=2", marks=pytest.mark.toolkit(since="12.8")),
        pytest.param("-Xptxas=--split-compile,2", marks=[slow, pytest.mark.toolkit(since="12.8")]),
        pytest.param("--device-stack-protector=true", marks=pytest.mark.toolkit(since="12.9")),
        *(pytest.param(flag, marks=slow) for flag in ("-maxrregcount=32", "--restrict", "-nohdinitlist")),
    ],
)
def test_options_that_read_no_file_keep_reuse_on(cc, flag):
    cc.reusing(cc.command(flag, kind="cubin"))
    compiled = cc.check(flag, kind="cubin")
    assert (compiled.result.status, compiled.ran) == (0, [])


@pytest.mark.long
def test_whole_phases_uses_neither_the_halves_nor_their_results(cc):
    assert cc.reusing(cc.command(kind="ptx")).ran == DEVICE[:2]
    cc.whole_phases_only = True
    assert [cc.check(kind="ptx").ran for _ in range(2)] == [["cicc sm_80"], []]


@pytest.mark.parametrize(
    ("name", "value"),
    [("TESTED_RELEASES", []), ("_FOR_THE_OPTIMISER", {})],
    ids=["on an untested release", "after a failed self-test"],
)
def test_cicc_runs_whole(cc, monkeypatch, name, value):
    monkeypatch.setattr(f"scons_nvcc.engine.phases.halves.{name}", value)
    assert cc.check("-ftz=true", kind="ptx").ran == ["cicc sm_80"]


def test_a_wrapper_that_may_do_more_is_left_to_run(cc):
    cc.nvcc = cc.script("nvcc", f'export CPATH=elsewhere\nexec {cc.nvcc} "$@"')
    assert cc.declined(cc.command()).startswith(f"{cc.nvcc} wraps nvcc")


def test_an_untried_platform_is_left_to_nvcc(cc, monkeypatch):
    monkeypatch.setattr("scons_nvcc.engine.phases.platform_name", lambda: "linux ppc64le")
    assert "this is linux ppc64le" in cc.declined(cc.command())
