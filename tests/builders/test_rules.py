"""Architectures and rules, through scons."""

import os

import pytest

from support.project import kernel


@pytest.fixture
def three(graph):
    for name in ("a.cu", "b_sm90.cu", "sub/c.cu"):
        graph.write(name, kernel())
    return graph


def with_gpus(graph, script):
    graph.write("../bin/nvidia-smi", f"#!/bin/sh\n{script}\n").chmod(0o755)
    return f"{graph.folder.parent / 'bin'}{os.pathsep}{os.environ['PATH']}"


@pytest.mark.long
def test_a_changed_rule_rebuilds_its_file_alone(three):
    build = "env.StaticLibrary('k', env.CudaSources('.'))"
    three.sconstruct(build)
    three.scons()
    for rule in ("archs='90'", "flags='-DX'", "flags=['-DX', ['-DY']]"):
        three.sconstruct(f"env.CudaRule('a.cu', {rule}); {build}")
        assert three.scons().compiled == ["a.cu.o"]


def test_the_last_rule_wins_and_flags_add_up(three):
    three.sconstruct("""
        env.CudaRule('*.cu', archs='75', flags='-DONE', threads=2)
        env.CudaRule('*.cu', archs=',')
        env.CudaRule('sub/', archs='86 89', flags='-DTWO')
        env.Object(['a.cu', 'sub/c.cu'])
    """)
    three.scons(STANDIN_LOG="log")
    a, c = (three / "a.cu.o").read_text(), (three / "sub/c.cu.o").read_text()
    assert "sm_75" in a and "-DONE" in a and "-DTWO" not in a
    assert "sm_75" not in c and "code=sm_89" in c and "'-DONE', '-DTWO'" in c


def test_threads_reach_nvcc(three):
    three.sconstruct("env['ENV']['STANDIN_LOG'] = 'log'; env.CudaRule('*', threads=2); env.Object('a.cu')")
    three.scons("arch=80,90")
    assert "start a.cu.o --threads=2" in (three / "log").read_text()


@pytest.mark.long
def test_supports_skips_with_one_line(three):
    three.sconstruct("""
        rule = env.CudaRule('*_sm90.cu', supports='sm_90a')
        print('enabled', rule.enabled, *env.CudaArchs('b_sm90.cu'))
        env.StaticLibrary('k', ['a.cu', 'b_sm90.cu']); env.PTX('b_sm90.cu'); env.Fatbin('b_sm90.cu')
    """)
    run = three.scons()
    assert run.compiled == ["a.cu.o"] and "enabled False\n" in run.output
    assert run.output.count("Skipping b_sm90.cu: it supports sm_90a, and the build is for sm_80") == 1
    run = three.scons("arch=80,90")
    assert run.compiled == ["a.cu.o", "b_sm90.cu.o", "b_sm90.fatbin", "b_sm90.sm_90a.ptx"]
    assert "enabled True sm_90a\n" in run.output
    three.scons()
    assert three.run("ar", "t", "libk.a").output.split() == ["a.cu.o"]


@pytest.mark.parametrize("builder", ["StaticLibrary", "SharedLibrary", "Program", "Clone().StaticLibrary"])
def test_a_library_left_empty_fails_when_it_is_built(three, builder):
    three.sconstruct(
        f"env.CudaRule('b*', supports='90a'); env.{builder}('k', env.Object('b_sm90.cu')); env.Object('a.cu')"
    )
    three.scons("a.cu.o")
    assert "has no file left for the requested architectures: b_sm90.cu supports 90a" in three.fails()


@pytest.mark.parametrize(
    "unrelated",
    [
        "env.Program('app', [], LIBS=[env.StaticLibrary('c', 'main.c')])",
        "library = env.StaticLibrary('c', 'main.c'); env.Program('app', [], LIBS=library)",
        "env.StaticLibrary('empty', []); env.Program('app', 'main.c')",
    ],
)
def test_a_skip_does_not_affect_a_target_that_has_no_sources_on_purpose(three, unrelated):
    three.write("main.c", "int main(void) { return 0; }\n")
    three.write("sub/SConscript", "")
    three.sconstruct(f"env.CudaRule('b*', supports='90a'); env.Object('b_sm90.cu'); {unrelated}")
    three.scons()
    assert three.run("./app").status == 0


def test_rules_belong_to_their_folder_and_environment(three):
    three.write("sub/SConscript", "Import('env'); env.CudaRule('*.cu', archs='86')")
    three.sconstruct("""
        SConscript('sub/SConscript', 'env', variant_dir='build', duplicate=False)
        clone = env.Clone(); clone.CudaRule('a.cu', archs='89')
        for e in (env, clone):
            print([str(*e.CudaArchs(name)) for name in ('a.cu', 'sub/c.cu', 'build/c.cu')])
    """)
    assert "['sm_80', 'sm_86', 'sm_86']\n['sm_89', 'sm_86', 'sm_86']" in three.scons().output


def test_one_sconscript_in_two_variants_repeats_its_rule(three):
    three.write(
        "sub/SConscript",
        "Import('env'); env.CudaRule('c.cu', flags='-DIN_' + Dir('.').name); env.Object('c.cu')",
    )
    three.sconstruct("for v in 'xy': SConscript('sub/SConscript', 'env', variant_dir=v)")
    assert "warning" not in three.scons().output
    assert (three / "y/c.cu.o").read_text().count("-DIN_") == 1
    assert "-DIN_y" in (three / "y/c.cu.o").read_text()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("env.Object('a.cu', CPPDEFINES=['X']); env.CudaRule('*.cu', archs='90')", "comes too late for a.cu"),
        ("env.CudaRule('a.cu', suports='90')", "no argument 'suports'. Did you mean supports?"),
        ("env.CudaRule('a.cu', supports='hooper')", "Unknown GPU architecture 'hooper' (from supports=)"),
        ("env.CudaRule('../*.cu', archs='90')", "leads out of"),
        ("env.CudaRule('a.cu', threads='many')", "Give a whole number"),
        ("env.CudaRule('a.cu', flags='-arch=sm_90'); env.PTX('a.cu')", "Use its archs="),
        (
            "env.PTX('a.cu', CUDA_ARCHS='sm_91')",
            "CUDA 13.0.1 does not know sm_91 (from CUDA_ARCHS). It knows",
        ),
        ("env.PTX('a.cu', NVCCFLAGS='-arch=sm_90')", "Architectures are given twice"),
        ("env.Object('a.cu', CUDA_ARCHS='100 100f')", "cannot put sm_100 and sm_100f into one file"),
        ("env.PTX('a.cu', CUDA_ARCHS='')", "No GPU architecture was requested and CUDA_DETECT_ARCHS is off"),
        ("env['ENV']['NVCC_APPEND_FLAGS'] = '-arch=sm_90'; env.PTX('a.cu')", "Move them to CUDA_ARCHS"),
    ],
)
def test_mistakes(three, body, message):
    three.sconstruct(body)
    assert message in three.fails()


def test_an_error_names_the_line_of_the_build_script(three):
    three.write("SConscript", "Import('env')\nenv.CudaRule('a.cu', threads='many')")
    three.sconstruct("SConscript('SConscript', 'env')")
    assert "SConscript, line 2." in three.fails()


def test_a_plain_pattern_that_matches_nothing_is_noticed(three):
    three.sconstruct("env.CudaRule(['typo.cu', 'a.cu', 'none_*.cu'], archs='90'); env.PTX('a.cu')")
    output = three.scons("--warn=all").output
    assert output.count("matches no CUDA source") == 1 and "CudaRule('typo.cu')" in output


@pytest.mark.parametrize(
    "late", ["env['CUDA_ARCHS'] = '90'", "env['CUDA_ARCH_SPECIFIC'] = True", "env.Append(CUDA_ARCHS=' 86')"]
)
def test_architectures_set_after_the_call_are_refused(three, late):
    three.sconstruct(f"env.Object('a.cu'); {late}", CUDA_ARCHS="80 90")
    assert "after the builder call for a.cu, which was made with sm_80, sm_90." in three.fails()


def test_a_later_setting_that_changes_no_file_is_harmless(three):
    three.sconstruct("env.Object('a.cu'); env['CUDA_ARCHS'] = '8.0'")
    three.scons()
    three.sconstruct("env.CudaRule('a.cu', archs='86'); env.Object('a.cu'); env['CUDA_ARCHS'] = '90'")
    assert "sm_86" in three.scons().output


@pytest.mark.parametrize("archs", [(8, 6), [(8, 6)], ("8.6",), (86, 86)], ids=str)
def test_a_pair_of_numbers_is_one_architecture(three, archs):
    three.write("b.cu", "")
    three.sconstruct(f"env.CudaRule('b.cu', archs={archs}); env.PTX(['a.cu', 'b.cu'])", CUDA_ARCHS=archs)
    assert three.scons().compiled == ["a.sm_86.ptx", "b.sm_86.ptx"]


@pytest.mark.long
def test_where_the_request_comes_from(three):
    three.sconstruct("env.PTX('a.cu')", CUDA_ARCHS=None, CUDA_DETECT_ARCHS=True, CUDA_FALLBACK_ARCHS="75")
    two_gpus = with_gpus(three, "printf '9.0\\n8.6\\n9.0\\n'")
    run = three.scons(PATH=two_gpus)
    assert run.compiled == ["a.sm_86.ptx", "a.sm_90.ptx"] and "from this machine's GPUs" in run.output
    run = three.scons(PATH=two_gpus, CUDA_COMPUTE_CAP="90")
    assert run.compiled == ["a.sm_90a.ptx"] and "from the variable CUDA_COMPUTE_CAP" in run.output
    run = three.scons(PATH=two_gpus, CUDA_COMPUTE_CAP="90", CUDA_ARCHS="80")
    assert run.compiled == ["a.sm_80.ptx"] and "from the variable CUDA_ARCHS" in run.output
    run = three.scons("arch=89", PATH=two_gpus, CUDA_COMPUTE_CAP="90", CUDA_ARCHS="80")
    assert run.compiled == ["a.sm_89.ptx"] and "scons-nvcc:" not in run.output
    run = three.scons(PATH=with_gpus(three, "echo 'Failed to initialize NVML: 5.3'"))
    assert run.compiled == ["a.sm_75.ptx"] and "from CUDA_FALLBACK_ARCHS" in run.output


def test_a_gpu_probe_that_hangs_is_given_up(three):
    three.sconstruct("env.PTX('a.cu')", CUDA_ARCHS=None, CUDA_DETECT_ARCHS=True)
    script = three / "SConstruct"
    script.write_text("import scons_nvcc.cuda.gpus as gpus; gpus.TIMEOUT = 1\n" + script.read_text())
    assert "gave no answer in 1 seconds" in three.fails(PATH=with_gpus(three, "sleep 600"))


def test_architecture_flags_become_the_request(three):
    flags = "-gencode arch=compute_86,code=sm_86 --generate-code=arch=compute_90a,code=[sm_90a] -Darchive"
    three.sconstruct("env.PTX('a.cu')", CUDA_ARCHS=None, NVCCFLAGS=flags)
    assert three.scons().compiled == ["a.sm_86.ptx", "a.sm_90a.ptx"]
    assert "90a" not in (three / "a.sm_86.ptx").read_text()


def test_clean_removes_the_object_of_a_skipped_source(three):
    three.write("b.cu", "")
    three.sconstruct("env.CudaRule('a.cu', supports='90a'); env.StaticLibrary('k', ['a.cu', 'b.cu'])")
    assert three.scons("arch=90").compiled == ["a.cu.o", "b.cu.o"]
    three.scons("-c", "arch=80")
    assert not list(three.folder.glob("*.o*"))
