"""A setting that would change the result is obeyed, or it is an error."""

import shutil

import pytest

from support.linking import command_for, dynamic
from support.project import kernel
from support.wheels import make_site

MAIN = kernel() + "int main() {}"


def links_shared_runtime(project, name):
    return any(each.startswith("libcudart.so") for each in dynamic(project, name, "NEEDED"))


@pytest.mark.long
def test_cudart_in_the_flags_chooses_the_runtime(project):
    project.write("k.cu", MAIN)
    project.sconstruct(
        """
        shared = env.Object('shared', 'k.cu', NVCCFLAGS=['-cudart=shared'])
        plain = env.Object('k.cu')
        env.Program('by_object', env.StaticLibrary('k', shared))
        env.Program('by_link', plain, NVCCFLAGS='--cudart shared')
        env.Program('plain', plain)
        env.Program('both', shared, CUDA_RUNTIME='static')
        env.Program('in_libs', shared, LIBS=['cudart_static'])
        env.Program('two', shared, NVCCFLAGS='-cudart=static')
        """
    )
    names = ["by_object", "by_link", "plain"]
    project.scons(*names)
    assert [links_shared_runtime(project, name) for name in names] == [True, True, False]
    assert project.run("./by_object").status == 0
    assert "CUDA_RUNTIME is 'static', but the nvcc flags hold -cudart=shared" in project.fails("both")
    assert "asks for the shared runtime, but LIBS or CUDA_LIBS has cudart_static" in project.fails("in_libs")
    assert "for two hold -cudart=shared and -cudart=static" in project.fails("two")


@pytest.mark.long
@pytest.mark.parametrize(
    "objects",
    [
        "env.Object('k.cu', NVCCFLAGS=FLAG)",
        "env.CudaRule('k.cu', flags=[FLAG]) and env.StaticLibrary('k', 'k.cu')",
        pytest.param("env.SharedObject('k.cu', SHNVCCFLAGS=[FLAG])", marks=pytest.mark.slow),
    ],
)
def test_nvlink_flags_of_an_object_reach_the_device_link(project, objects):
    project.write("k.cu", MAIN)
    project.sconstruct(f"FLAG = ARGUMENTS['flag']\nenv.Program('app', {objects})", CUDA_RDC=True)
    assert "nvlink info" in project.scons("flag=-Xnvlink=-v").output
    output = project.scons("flag=-Xnvlink=-w").output
    assert "-dlink" in output and "nvlink info" not in output


@pytest.mark.long
def test_an_extensible_whole_program_gets_a_device_link(project):
    launches = "__global__ void child() {}\n__global__ void parent() { child<<<1, 1>>>(); }\nint main() {}"
    project.write("k.cu", launches)
    project.sconstruct("env.Program('app', env.Object('k.cu', NVCCFLAGS='-ewp'))")
    assert "-dlink" in project.scons().output
    assert project.run("./app").status == 0 and project.is_up_to_date()


def test_rdc_false_turns_off_cuda_rdc_for_a_file(graph):
    graph.write("a.cu", "")
    graph.write("b.cu", "")
    graph.sconstruct("env.CudaRule('a.cu', flags='-rdc=false'); env.Object(['a.cu', 'b.cu'])", CUDA_RDC=True)
    assert ["-rdc=true" in graph.scons(name).output for name in ("a.cu.o", "b.cu.o")] == [False, True]


def test_a_link_is_not_made_without_its_cuda_libs(graph):
    graph.write("main.c", "int main(void) {}")
    graph.sconstruct("env.Program('app', env.Object('main.c'), CUDA_LIBS=['cublas'])")
    assert "/nowhere/nvcc" in graph.fails(NVCC="/nowhere/nvcc") and not (graph / "app").exists()
    graph.scons("-c", NVCC="/nowhere/nvcc")


def test_a_runtime_in_library_path_gets_no_notice(graph):
    graph.write("k.cu", "")
    graph.write("libs/libcudart_static.a", "!<arch>\n")
    graph.sconstruct("env['ENV']['LIBRARY_PATH'] = Dir('libs').abspath; env.Program('app', 'k.cu')")
    run = graph.scons("-n")
    assert "scons-nvcc:" not in run.output
    assert str(graph / "libs/libcudart_static.a") in command_for(run, "app")


def test_cuda_libs_on_a_call_gives_headers_to_its_host_sources(project):
    project.write("main.cpp", "#include <cuda_runtime.h>\nint main() { cudaGetErrorName(cudaSuccess); }")
    project.write("shared.c", "")
    project.sconstruct(
        """
        env.Program('app', ['main.cpp', 'shared.c'], CUDA_LIBS=['cudart'])
        env.StaticLibrary('other', ['shared.c'])
        env.Object('plain', 'main.cpp')
        """
    )
    project.scons("app", "libother.a")
    assert project.run("./app").status == 0 and project.is_up_to_date("app")
    assert "-isystem" not in project.scons("-n", "plain.o").output


@pytest.mark.long
def test_host_sources_follow_the_headers_of_a_wheel(graph):
    site, _ = make_site(graph, 13)
    graph.write("main.c", "#include <nccl.h>\nint main(void) { return nccl() + NCCL_MORE; }")
    graph.sconstruct("env.Program('app', env.Object('main.c', CUDA_LIBS='nccl'))", CUDA_RUNTIME="none")
    graph.scons()
    assert graph.run("./app").status == 2
    header = site / "nvidia/nccl/include/nccl.h"
    header.write_text(header.read_text().replace("MORE 0", "MORE 5"))
    graph.scons()
    assert graph.run("./app").status == 7 and graph.is_up_to_date()


@pytest.mark.parametrize(
    ("call", "right"),
    [
        ("env.Object('k.cu', CUDA_ARCH='90')", "Use CUDA_ARCHS."),
        ("env.Program('app', 'k.cu', NVCC_FLAGS='-G')", "Use NVCCFLAGS."),
        ("env.Program('app', env.Object('k.cu'), CUDA_LIB='cublas')", "Use CUDA_LIBS."),
        ("env.PTX('k.cu', register_budget=32)", "Use env.CudaRule(patterns, register_budget=...)."),
        ("env.CudaEmbed('k.h', 'k.cu', arch='90')", "Use CUDA_ARCHS."),
        ("env.CudaExtension('k', 'k.cu', extra_compile_args=['-O3'])", "Use CXXFLAGS or NVCCFLAGS."),
        ("env.CudaExtension('k', 'k.cu', libraries=['cublas'])", "Use LIBS or CUDA_LIBS."),
    ],
)
def test_a_keyword_without_effect_is_refused(graph, call, right):
    graph.write("k.cu", "")
    graph.sconstruct(call)
    assert f"would have no effect on this builder call. {right}" in graph.fails()


def test_a_keyword_that_the_projects_flags_expand_is_left_alone(graph):
    graph.write("k.cu", "")
    graph.write("host.c", "")
    graph.sconstruct(
        """
        env.PTX('k.cu', CUDA_ARCH='sm_86', NVCCFLAGS=['-arch=${CUDA_ARCH}'])
        env.Object('host.c', NVCC_FLAGS='-G')
        """,
        CUDA_ARCHS="",
    )
    assert graph.scons().compiled == ["k.sm_86.ptx"]


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("utf-8-sig", "UTF-8 with a byte order mark"), ("utf-16", "UTF-16"), ("utf-16-le", "UTF-16")],
)
def test_the_encoding_of_an_options_file_is_named(graph, encoding, name):
    graph.write("k.cu", "")
    graph.write("flags.txt", "-DX=1\n".encode(encoding))
    graph.sconstruct("env.Object('k.cu', NVCCFLAGS='--options-file flags.txt')")
    assert f"The options file flags.txt is saved as {name}," in graph.fails()
    graph.scons("-c")


@pytest.mark.parametrize("inputs", ["'k.ptx'", "env.CudaRule('k.cu', prebuilt=True) and 'k.cu'"])
def test_checked_in_ptx_in_other_encodings(graph, inputs):
    text = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }\n"
    graph.write("k.cu", "")
    graph.write("k.ptx", text)
    graph.sconstruct(f"env.CudaEmbed('gpu.h', {inputs})")
    graph.scons()
    clean = (graph / "gpu.h").read_bytes()
    graph.write("k.ptx", text.encode("utf-8-sig"))
    assert "CudaEmbed" in graph.scons().output and (graph / "gpu.h").read_bytes() == clean
    for encoding in ("utf-16", "utf-16-be"):
        graph.write("k.ptx", text.encode(encoding))
        assert "k.ptx is saved as UTF-16" in graph.fails()


@pytest.mark.parametrize("launcher", ["old/sccache", "./wrapper", "env old/sccache"])
def test_an_sccache_that_gives_stale_objects_is_refused(graph, launcher):
    graph.write("k.cu", "")
    script = 'test "$1" = --version && exec echo sccache {}\nexec "$@"'
    path = graph.program("old/sccache", script.format("0.8.2"))
    graph.program("wrapper", f'exec {path} "$@"')
    graph.sconstruct("env.Object('k.cu')", NVCC_LAUNCHER=launcher)
    assert "is sccache 0.8, which misses edits to host-only code" in graph.fails()
    graph.program("old/sccache", script.format("0.10.0"))
    graph.scons()


@pytest.mark.parametrize("script", ["", "env['ENV'] = dict(os.environ)"])
def test_a_launcher_gets_its_credentials_and_nothing_stores_them(graph, script):
    secrets = {"AWS_SECRET_ACCESS_KEY": "hunter2", "ACTIONS_RUNTIME_TOKEN": "hunter2"}
    graph.write("k.cu", "")
    graph.program("launcher", 'test "$AWS_SECRET_ACCESS_KEY" = "${ACTIONS_RUNTIME_TOKEN:?}" && exec "$@"')
    build = "CacheDir('cachedir'); env.CudaEmbed('k.json', env.PTX('k.cu'))"
    graph.sconstruct(f"{script}\n{build}", NVCC_LAUNCHER="./launcher")
    graph.scons(**secrets)
    assert graph.is_up_to_date(**dict.fromkeys(secrets, "another"))
    files = [path for path in graph.folder.rglob("*") if path.is_file()]
    assert [path for path in files if b"hunter2" in path.read_bytes()] == []


def test_a_host_compiler_that_nvcc_would_not_use_is_refused(project):
    project.write("k.cu", "")
    other = project.program("other/g++", f'exec {shutil.which("g++")} "$@"')
    prepended = f"env['ENV']['NVCC_PREPEND_FLAGS'] = '-ccbin={shutil.which('g++')}'"
    project.sconstruct(f"{prepended}; env.PTX('k.cu')", NVCC_CCBIN=other)
    assert f"NVCC_CCBIN asks for the host compiler {other}, but a -ccbin" in project.fails()
