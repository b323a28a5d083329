"""The linker and the runtime follow CUDA code, and leave every other link alone."""

import shutil
from pathlib import Path

import pytest

from support import docs
from support.linking import command_for, dynamic, launched, main_calling, results
from support.project import need
from support.standin import make_toolkit

PLAIN = "int main(void) { return 0; }\n"
PROBE = """
#include <cuda.h>
#include <cuda_runtime.h>
int main() {
  int driver = 0, runtime = 0;
  if (cuInit(0) || cuDriverGetVersion(&driver) || cudaRuntimeGetVersion(&runtime)) return 1;
  return cuMemcpyHtoD(0, &driver, 0) == CUDA_ERROR_NOT_SUPPORTED || !driver || !runtime;
}
"""


@pytest.fixture
def app(project):
    project.write("a.cu", launched("a"))
    project.write("main.c", main_calling("a"))
    project.write("plain.c", PLAIN)
    return project


def has_static_runtime(words):
    return words[0] == "g++" and words[-4].endswith("/libcudart_static.a")


@pytest.mark.long
@pytest.mark.core
def test_every_way_to_reach_cuda_gets_the_runtime(app):
    app.sconstruct(
        """
        main, kernels = env.Object('main.c'), env.SharedObject('a.cu')
        env.Program('by_name', main, LIBS=['m', 'a'], LIBPATH=['.'])
        archive = env.StaticLibrary('a', kernels)
        env.Program('direct', [main, kernels])
        env.Program('own_flags', [main, kernels], _LIBFLAGS='-lm')
        env.Program('as_source', [main, archive])
        env.Program('by_node', main, LIBS=[[archive]])
        env.Program('by_variable', main, LIBS=['$OURS'], OURS=archive)
        env.Program('installed', main, LIBS=env.Install('lib', archive))
        env.InstallAs('lib/librenamed.a', archive)
        env.Program('renamed', main, LIBS='renamed', LIBPATH='#lib')
        env.LoadableModule('module.so', kernels, LDMODULEPREFIX='', LINKFLAGS=['-Wl,--no-undefined'])
        env.SharedLibrary('so/a', kernels, SHLIBVERSION='1.2.3', LINKFLAGS=['-Wl,--no-undefined'])
        env.Program('through_shared', main, LIBS=['a'], LIBPATH=['so'])
        env.Program('plain', 'plain.c', LIBS=['m'], LIBPATH=['.'])
        """
    )
    run = app.scons()
    programs = "by_name direct own_flags as_source by_node by_variable installed renamed through_shared"
    for output in (*programs.split(), "module.so", "so/liba.so.1.2.3"):
        assert has_static_runtime(command_for(run, output)), output
    assert command_for(run, "plain") == ["gcc", "-o", "plain", "plain.o", "-L.", "-lm"]
    assert app.is_up_to_date(*programs.split())


def test_the_documented_library_by_name(app):
    app.sconstruct(docs.example("linking.md", "follows"))
    assert has_static_runtime(command_for(app.scons(), "app"))


@pytest.mark.long
@pytest.mark.core
def test_the_choice_of_runtime(app):
    app.sconstruct(
        """
        objects = env.Object(['main.c', 'a.cu'])
        env.Program('app', objects, CUDA_RUNTIME='shared')
        env.Program('named', objects, LIBS=['cudart'])
        env.SharedLibrary('none', env.SharedObject('a.cu'), CUDA_RUNTIME='none')
        env.Program('with_gcc', objects, LINK='gcc', LINKCOM=env['LINKCOM'] + '&& true')
        env.Program('misspelt', objects, CUDA_RUNTIME='sharde')
        """
    )
    run = app.scons("app", "named", "libnone.so", "with_gcc")
    for program in ("app", "named"):
        assert any(name.startswith("libcudart.so") for name in dynamic(app, program, "NEEDED"))
        assert dynamic(app, program, "RUNPATH") + dynamic(app, program, "RPATH")
        assert results(app, f"./{program}", LD_LIBRARY_PATH=None, CUDA_VISIBLE_DEVICES="") == [-1]
    assert "cudart" not in " ".join(command_for(run, "libnone.so"))
    assert command_for(run, "with_gcc")[-2:] == ["-lstdc++&&", "true"]
    assert "Did you mean shared?" in app.fails("misspelt")
    app.scons("-c")


@pytest.mark.gpu
@pytest.mark.parametrize("runtime", ["static", "shared"])
def test_a_program_runs_on_either_runtime(app, gpu, runtime):
    app.sconstruct(docs.example("linking.md", "follows"), CUDA_ARCHS=gpu, CUDA_RUNTIME=runtime)
    app.scons()
    assert results(app, LD_LIBRARY_PATH=None) == [11]


def build_probe(project):
    project.write("probe.cpp", PROBE)
    project.write("user.c", "int probe(void); int main(void) { return probe(); }")
    project.write("driver.c", "#include <cuda.h>\nint probe(void) { return cuStreamQuery(0); }")
    through_a_library = """
env.SharedLibrary('d', 'driver.c', LIBS=['cuda'], CPPPATH=toolkit.include_dirs,
                  CPPDEFINES=['CUDA_API_PER_THREAD_DEFAULT_STREAM'])
env.Program('user', 'user.c', LIBS=['d'], LIBPATH=['.'])
"""
    project.sconstruct(docs.example("linking.md", "driver") + through_a_library)
    return project.scons()


def test_cuda_libs_is_all_that_a_host_program_needs(project):
    project.write("probe.cpp", PROBE)
    project.sconstruct(docs.example("linking.md", "host"))
    project.scons()
    assert "libcuda.so.1" in dynamic(project, "probe", "NEEDED")


@pytest.mark.core
def test_the_driver_links_without_a_driver(project):
    build_probe(project)
    assert "libcuda.so.1" in dynamic(project, "probe", "NEEDED")
    (folder,) = dynamic(project, "probe", "RUNPATH") + dynamic(project, "probe", "RPATH")
    assert list(Path(folder).glob("libcudart.so*")) and not list(Path(folder).glob("libcuda.so*"))
    assert project.is_up_to_date()


@pytest.mark.gpu
def test_a_program_linked_against_the_stub_finds_the_driver(project, gpu):
    build_probe(project)
    assert project.run("./probe").status == 0


@pytest.mark.parametrize(
    "script",
    [
        "env = Environment(tools=[nvcc, 'gcc', 'g++', 'gnulink', 'ar'], **settings)\ncuda = env\n{program}",
        "env = Environment(tools=tools, **settings)\n{program}\nenv.Tool(nvcc)\nenv.Tool(nvcc)\ncuda = env",
        "env = Environment(tools=tools, **settings)\ncuda = env.Clone(tools=[nvcc])\n{program}",
        "env = Environment(tools=tools, **settings)\n{program}\ncuda = env.Clone(tools=[nvcc])",
    ],
    ids=["before the linker", "after the program, twice", "on a clone", "on a later clone"],
)
def test_any_order_of_loading(app, script):
    app.write(
        "SConstruct",
        "from scons_nvcc import generate as nvcc\nDefaultEnvironment(tools=[])\n"
        "tools, settings = ['gcc', 'g++', 'gnulink', 'ar'], {'CUDA_ARCHS': 'sm_80'}\n"
        + script.format(program="env.Program('app', 'main.c', LIBS=['a'], LIBPATH=['.'])")
        + "\ncuda.StaticLibrary('a', 'a.cu')\n",
    )
    words = command_for(app.scons("--warn=all"), "app")
    assert has_static_runtime(words) and words.count("-ldl") == 1


def test_links_without_cuda_keep_their_signatures_and_import_nothing(graph):
    graph.write("plain.c", PLAIN)
    graph.write("f.cpp", "int f() { return 1; }")
    graph.write(
        "SConstruct",
        """
        import atexit, sys, scons_nvcc
        DefaultEnvironment(tools=[])
        env = Environment(tools=['gcc', 'g++', 'gnulink', 'ar'], CUDA_ARCHS='sm_80', LIBPATH=['.'])
        env['LINKCOM'] += '; strip $TARGET'
        if ARGUMENTS:
            env.Tool(scons_nvcc.generate)
        if ARGUMENTS.get('with') == 'kernels':
            env.PTX('k.cu')
        Default(env.Program('plain', 'plain.c', LIBS=['cuda_helpers', 'm']), env.SharedLibrary('s', 'f.cpp'))
        Default(env.LoadableModule('module', 'f.os', LIBS=['s']))
        env.StaticLibrary('cuda_helpers', 'f.cpp')
        atexit.register(lambda: print('scons_nvcc.link.scons_link' in sys.modules))
        """,
    )
    graph.scons()
    assert graph.scons("-q", "with=tool").output == "False\n"
    assert graph.scons("-q", "with=kernels").output == "True\n"


@pytest.mark.long
def test_configure_links_cuda(project):
    project.sconstruct(
        """
        checks = Configure(env)
        text = '__global__ void k() {}\\nint main() { k<<<1, 1>>>(); }\\n'
        found = [checks.TryLink(text, '.cu'), checks.CheckLib('cudart', 'cudaFree', autoadd=False)]
        env['CUDA_RDC'] = True
        found.append(checks.TryLink(text, '.cu'))
        undefined = '__device__ void f(); __global__ void k() { f(); } int main() {}'
        found.append(checks.TryLink(undefined, '.cu'))
        checks.Finish()
        print([bool(each) for each in found])
        """
    )
    for _ in ("first", "cached"):
        assert "[True, True, True, False]" in project.scons().output


@pytest.mark.long
def test_a_cross_link_takes_only_the_targets_libraries(app):
    cross = need(shutil.which("aarch64-linux-gnu-g++"), "aarch64-linux-gnu-g++")
    app.sconstruct(
        """
        objects = env.Object(['main.c', 'a.cu'])
        env.Program('missing', objects)
        env.Program('app', objects, LIBPATH=['target'], LINKFLAGS=['-Wl,--unresolved-symbols=ignore-all'])
        """,
        CUDA_RDC=True,
    )
    app.write(
        "SConstruct",
        (app / "SConstruct")
        .read_text()
        .replace("options.Update(env)", f"env.Replace(CXX={cross!r}, CC={cross.replace('g++', 'gcc')!r})"),
    )
    assert "has no libcudart_static for aarch64-linux-gnu" in app.fails("missing")
    app.write("target/empty.c", "int stand_in;")
    app.run(cross, "-c", "target/empty.c", "-o", "target/empty.o")
    for name in ("cudart_static", "cudadevrt"):
        app.run("ar", "rc", f"target/lib{name}.a", "target/empty.o")
    assert str(app / "target/libcudart_static.a") in command_for(app.scons("app"), "app")
    for name in ("a.cu.o", "app.dlink.o", "app"):
        assert "AArch64" in app.run("readelf", "-h", name).output


def test_a_program_is_linked_the_same_whether_its_shared_library_was_built_first(app):
    app.write(
        "lib/SConscript",
        """
        Import('env')
        env.StaticLibrary('a', env.SharedObject('a', '#a.cu'))
        env.SharedLibrary('s', env.SharedObject('s', '#plain.c'), LIBS=['a'], LIBPATH=['.'])
        """,
    )
    app.sconstruct(
        "SConscript('lib/SConscript', 'env')\nenv.Program('app', 'plain.c', LIBS=['s'], LIBPATH=['lib'])"
    )
    assert has_static_runtime(command_for(app.scons("lib", "app"), "app"))
    assert app.is_up_to_date("app")


def test_a_toolkit_library_that_is_upgraded_in_place_relinks(graph, tmp_path):
    root, folder = make_toolkit(tmp_path / "cuda/13.0"), tmp_path / "math_libs/13.0/lib64"
    folder.mkdir(parents=True)
    graph.write("f.c", "int f(void) { return 0; }")
    graph.write("main.c", "int f(void); int main(void) { return f(); }")
    graph.sconstruct("env.Program('app', 'main.c', LIBS=['cublas'])", NVCC=str(root / "bin/nvcc"))
    for name in ("libcublas.so.12", "libcublas.so.13"):
        graph.run("gcc", "-shared", f"-Wl,-soname,{name}", "f.c", "-o", folder / name)
        graph.run("ln", "-sf", name, folder / "libcublas.so")
        graph.scons()
        assert name in dynamic(graph, "app", "NEEDED")
