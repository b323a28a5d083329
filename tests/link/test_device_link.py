"""When a device link runs, what it refuses, and what other linkers make of it."""

import shutil

import pytest

from support import docs
from support.linking import (
    TWICE,
    calls_twice,
    command_for,
    launched,
    linked_kernels,
    main_calling,
    registered_kernels,
    results,
)
from support.project import Project, need

PROGRAM = "env.Program('app', ['main.c', 'a.cu'], LIBS=['twice'], LIBPATH=['.'])\n"
LIBRARY = "env.StaticLibrary('twice', ['twice.cu', 'host.c'])\n"


@pytest.fixture
def app(project):
    project.write("a.cu", calls_twice("a"))
    project.write("twice.cu", TWICE)
    project.write("host.c", "int host;")
    project.write("main.c", main_calling("a"))
    return project


@pytest.mark.long
def test_it_runs_only_when_device_code_changes(app):
    app.sconstruct(PROGRAM + LIBRARY, CUDA_RDC=True, IMPLICIT_COMMAND_DEPENDENCIES=False)
    app.scons("-n")
    app.scons("-j2", "--implicit-cache")
    first = (app / "app.dlink.o").read_bytes()
    assert app.is_up_to_date("--implicit-cache")
    app.write("host.c", "int host = 1;")
    assert "-dlink" not in app.scons().output
    app.write("twice.cu", TWICE.replace("2 *", "3 *"))
    assert "-dlink" in app.scons("--implicit-deps-unchanged", "app").output
    assert (app / "app.dlink.o").read_bytes() != first
    app.write("twice.cu", TWICE)
    app.scons("--implicit-cache", "app")
    app.write("app.dlink.o", first[:100])  # as a killed build leaves it
    app.scons()
    assert (app / "app.dlink.o").read_bytes() == first
    app.scons("-c")
    assert not list(app.folder.glob("app*"))


@pytest.mark.long
@pytest.mark.core
def test_a_second_checkout_takes_it_from_the_cache(app, tmp_path, user_cache):
    app.sconstruct(f"CacheDir({str(tmp_path / 'cache')!r})\n" + docs.example("linking.md", "rdc"))
    other = Project(shutil.copytree(app.folder, tmp_path / "other, odd"), user_cache)
    other.environ = app.environ
    app.scons()
    assert "Retrieved `app.dlink.o'" in other.scons().output
    (other / "app.dlink.o").unlink()
    assert "-dlink" in other.scons("--cache-disable").output
    assert (other / "app.dlink.o").read_bytes() == (app / "app.dlink.o").read_bytes()


@pytest.mark.long
@pytest.mark.core
@pytest.mark.parametrize(
    "settings", [{"CUDA_DEBUG": True}, {"CUDA_LINEINFO": True, "CUDA_LTO": True}], ids=str
)
def test_debug_information_names_no_temporary_file(app, settings):
    app.sconstruct(PROGRAM + LIBRARY, CUDA_RDC=True, CCFLAGS=["-g"], **settings)
    app.scons()
    first = (app / "app.dlink.o").read_bytes()
    (app / "app.dlink.o").unlink()
    app.scons()
    assert (app / "app.dlink.o").read_bytes() == first
    assert sorted(path.name for path in app.folder.glob("app*")) == ["app", "app.dlink.o", "app.dlink.o.nvcc"]


@pytest.mark.long
def test_flags_and_commands_are_the_projects(app):
    app.sconstruct(
        "env.Replace(**ARGUMENTS)\nenv.Program('my app', ['main.c', 'a.cu', env.SharedObject('twice.cu')])",
        NVCCFLAGS=["-rdc=true", "-x", "cu", "-DX", "-Xptxas=-O2"],
    )
    line = next(line for line in app.scons().output.splitlines() if "-dlink" in line)
    assert "-Xptxas=-O2" in line and "-DX" not in line
    assert "link info" in app.scons("NVCCDLINKFLAGS=-Xnvlink=-v").output
    short = (
        "NVCCDLINKCOMSTR=joining $TARGET",
        "NVCCDLINKCOM=$_NVCC $_NVCCDLINKOPTIONS -o $TARGET $SOURCES -v",
    )
    output = app.scons(*short).output
    assert "joining my app.dlink.o" in output and "#$ nvlink" in output
    assert linked_kernels(app, "my app") == {"sm_80": {"a_kernel"}}
    assert "Use CUDA_ARCHS" in app.fails("NVCCDLINKFLAGS=-arch=sm_90")


@pytest.mark.long
def test_errors_name_the_file_and_the_fix(app):
    app.sconstruct(
        """
        objects = env.Object(['main.c', 'a.cu'])
        env.Program('undefined', objects)
        env.Program('debug', objects, NVCCDLINKFLAGS='-G -dlto')
        env.Program('lost', objects, LIBS=[env.StaticLibrary('twice', 'twice.cu', CUDA_ARCHS='sm_90')])
        """,
        CUDA_RDC=True,
    )
    output = app.fails("-k")
    assert "in 'a.cu'" in output and "Link the file that defines it" in output
    assert "Turn CUDA_LTO off" in output
    assert "for sm_80 would lose the kernels of twice.cu: twice.cu is built for sm_90" in output
    assert not list(app.folder.glob("*.dlink.o"))


@pytest.mark.long
@pytest.mark.core
def test_archives_built_elsewhere(app, nvcc):
    for command in (
        (nvcc, "-dc", "-gencode=arch=compute_80,code=lto_80", "a.cu", "twice.cu"),
        (nvcc, "-dc", "-gencode=arch=compute_90,code=sm_90", "twice.cu", "-o", "a_rather_long_name.o"),
        ("ar", "rc", "libboth.a", "a.o", "twice.o"),
        ("ar", "rcT", "libthin.a", "a.o", "twice.o"),
        ("ar", "rc", "libmixed.a", "a.o", "a_rather_long_name.o"),
    ):
        assert app.run(*command).status == 0
    app.sconstruct(
        """
        main = env.Object('main.c')
        for name in ('both', 'thin', 'mixed'):
            env.Program(name, main, LIBS=[name], LIBPATH=['.'])
        env.Command('libcopy.a', [], 'cp libboth.a $TARGET')
        env.Program('copy', main, LIBS=['copy'], LIBPATH=['.'])
        env.Program('explicit', [main, env.CudaDeviceLink('joined', 'libboth.a'), 'libboth.a'])
        """,
        CUDA_RDC=True,
    )
    programs = ("both", "thin", "copy", "explicit")
    app.scons(*programs)
    for program in programs:
        assert linked_kernels(app, program) == {"sm_80": {"a_kernel"}}
    assert app.is_up_to_date(*programs) and not (app / "explicit.dlink.o").exists()
    assert "would lose the kernels of libmixed.a(a_rather_long_name.o)" in app.fails("mixed")


@pytest.mark.long
@pytest.mark.core
def test_a_module_in_a_shared_library_too_is_registered_by_both(app):
    app.write("twice.cu", TWICE + launched("t"))
    app.write("b.cu", calls_twice("b"))
    app.write("main.c", main_calling("a", "b"))
    app.sconstruct(
        """
        twice = env.StaticLibrary('twice', env.SharedObject('twice.cu'))
        b = env.SharedLibrary('b', 'b.cu', LIBS=[twice])
        env.Program('app', ['main.c', 'a.cu'], LIBS=[b, twice], RPATH=[Dir('.').abspath])
        """,
        CUDA_RDC=True,
        CUDA_RUNTIME="shared",
    )
    app.scons()
    assert registered_kernels(app, "./app") == ["a_kernel", "b_kernel", "t_kernel", "t_kernel"]


@pytest.mark.long
def test_an_explicit_device_link_is_not_repeated(app):
    app.write("b.cu", launched("b"))
    app.sconstruct(
        LIBRARY
        + "kernels = env.CudaDeviceLink('libkernels.a', ['a.cu', 'libtwice.a'])\n"
        + "env.Program('app', 'main.c', LIBS=[kernels])\n"
        + "env.CudaDeviceLink('libwhole.a', 'b.cu', CUDA_RDC=False)\n",
        CUDA_RDC=True,
    )
    assert not any("dlink" in word for word in command_for(app.scons(), "app"))
    members = ["libkernels.a.dlink.o", "a.cu.o", "twice.cu.o", "host.o"]
    assert app.run("ar", "t", "libkernels.a").output.split() == members
    assert linked_kernels(app, "app") == {"sm_80": {"a_kernel"}}
    assert app.run("ar", "t", "libwhole.a").output.split() == ["libwhole.a.dlink.o", "b.cu.o"]


def test_a_call_without_objects_is_refused(graph):
    graph.sconstruct("env.CudaDeviceLink('libk.a', [])")
    assert "at least one object" in graph.fails()


def test_a_library_that_is_declared_too_late_is_refused(graph):
    graph.write("a.cu", "")
    graph.sconstruct("env.CudaDeviceLink('libk.a', 'liba.a')\nenv.StaticLibrary('a', 'a.cu')", CUDA_RDC=True)
    assert "liba.a is declared after the CudaDeviceLink" in graph.fails()


def build_with_cargo(app, archs):
    app.write("Cargo.toml", '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n')
    app.write(
        "src/main.rs", 'extern "C" { fn a(x: i32) -> i32; }\nfn main() { println!("{}", unsafe { a(10) }); }'
    )
    app.write(
        "build.rs",
        """
        fn main() {
            for folder in include_str!("folders.txt").lines() {
                println!("cargo:rustc-link-search={folder}");
            }
            for name in ["static=kernels", "static=cudart_static", "stdc++"] {
                println!("cargo:rustc-link-lib={name}");
            }
        }
        """,
    )
    folders = "env.Textfile('folders', [Dir('.').abspath, *env.CudaToolkit().library_dirs])"
    app.sconstruct(docs.example("linking.md", "device-link") + folders, CUDA_ARCHS=archs)
    app.scons()
    built = app.run("cargo", "build", "--offline", CARGO_TARGET_DIR="target")
    assert built.status == 0, built.output


def test_cargo_links_the_archive(app):
    need(shutil.which("cargo"), "cargo")
    build_with_cargo(app, "sm_80")
    assert linked_kernels(app, "target/debug/app") == {"sm_80": {"a_kernel"}}


@pytest.mark.gpu
def test_what_cargo_linked_runs(app, gpu):
    if not shutil.which("cargo"):
        pytest.skip("cargo is not installed")
    build_with_cargo(app, gpu)
    assert results(app, "target/debug/app") == [21]


@pytest.mark.long
def test_it_follows_a_repository_and_a_variant_folder(app, tmp_path, user_cache):
    app.write("SConscript", "Import('env')\n" + PROGRAM + LIBRARY)
    app.sconstruct("SConscript('SConscript', variant_dir='out', exports='env')", CUDA_RDC=True)
    app.scons("out")
    assert app.is_up_to_date("out")
    local = Project(tmp_path / "local", user_cache)
    local.environ = app.environ
    local.write("main.c", main_calling("a", "a"))
    run = local.scons("-Y", app.folder, "out/app")
    assert not run.compiled and str(app / "out/app.dlink.o") in command_for(run, "out/app")


def test_an_architecture_that_does_not_come_out_of_the_link_is_named(app):
    app.sconstruct(
        """
        objects = env.Object(['a.cu', 'twice.cu'], CUDA_ARCHS='sm_80+PTX')
        env.Program('app', ['main.c', objects], CUDA_ARCHS=ARGUMENTS['link'])
        """,
        CUDA_RDC=True,
    )
    assert "has no image for sm_75, compute_80." in app.scons("-n", "link=sm_75 sm_80").output
    assert "has no image" not in app.scons("-n", "link=sm_80+PTX").output


@pytest.mark.long
def test_an_archive_that_its_flags_name_is_a_dependency(app):
    app.sconstruct(
        """
        env.StaticLibrary('lib/twice', 'twice.cu')
        env.CudaDeviceLink('by_flag', 'a.cu', NVCCDLINKFLAGS='-Llib -ltwice')
        env.CudaDeviceLink('by_libpath', 'a.cu.o', NVCCDLINKFLAGS='-ltwice', LIBPATH=['lib'])
        """,
        CUDA_RDC=True,
    )
    app.scons("by_flag.o", "by_libpath.o")
    app.write("twice.cu", TWICE.replace("2 *", "3 *"))
    assert app.scons("by_flag.o", "by_libpath.o").compiled == ["by_flag.o", "by_libpath.o", "twice.cu.o"]


def test_a_language_in_nvccs_variables_does_not_reach_it(app):
    app.sconstruct(
        "env['ENV']['NVCC_APPEND_FLAGS'] = '-x cu'\nenv.CudaDeviceLink('linked', 'twice.cu')", CUDA_RDC=True
    )
    assert "linked.o" in app.scons().compiled


@pytest.mark.long
def test_a_generated_options_file_can_ask_for_relocatable_code(project):
    project.write("k.cu", "__global__ void k() {}\nint main() {}")
    project.sconstruct(
        "env.Textfile('flags.txt', ['-rdc=true']); env.Program('app', 'k.cu', NVCCFLAGS='-optf flags.txt')"
    )
    assert "-dlink" in project.scons().output and project.run("./app").status == 0


@pytest.mark.long
def test_a_host_compiler_that_is_set_after_the_call_reaches_the_device_link(project):
    project.write("k.cu", "__global__ void k() {}\nint main() {}")
    other = project.program("other/g++", 'exec /usr/bin/g++ "$@"')
    project.sconstruct(f"env.Program('app', 'k.cu'); env['NVCC_CCBIN'] = {other!r}", CUDA_RDC=True)
    commands = [line for line in project.scons().output.splitlines() if "-ccbin=" in line]
    assert len(commands) == 2 and all(f"-ccbin={other}" in line for line in commands)
