"""Variant folders, repositories, caches and SCons's options."""

import shutil

import pytest

from support.project import Project, kernel, scons_command

THROUGH_A_MACRO = (
    '#include "seen.h"\n#define NAME "unseen.h"\n#include NAME\n#define FAR <far.h>\n#include FAR\n'
)


def text_of(project, name):
    return (project / name).read_text()


@pytest.mark.long
@pytest.mark.parametrize("duplicate", [False, True])
def test_variant_folders(graph, duplicate):
    graph.sconstruct(f"SConscript('src/SConscript', 'env', variant_dir='build', duplicate={duplicate})")
    graph.write(
        "src/SConscript", "Import('env'); env.StaticLibrary('k', env.CudaSources('.'), CPPPATH=['inc'])"
    )
    graph.write("src/k.cu", THROUGH_A_MACRO)
    headers = ("seen.h", "unseen.h", "inc/far.h")
    for name in headers:
        graph.write(f"src/{name}", "")
    assert graph.scons("-n").compiled == ["build/k.cu.o"]
    assert not (graph / "build").exists()
    graph.scons()
    for index, name in enumerate(headers):
        assert graph.is_up_to_date("build/libk.a")
        (graph / "src" / name).unlink()  # as editors do, which leaves a hard link behind
        graph.write(f"src/{name}", f"int edit{index};\n")
        graph.scons()
        assert f"edit{index}" in text_of(graph, "build/k.cu.o")
    graph.scons("-c")
    assert not list(graph.folder.glob("build/*.nvcc"))


@pytest.mark.long
def test_a_stale_copy_that_only_a_macro_names_is_renewed(graph):
    graph.sconstruct("env.VariantDir('build', 'src'); env.Object('build/k.cu')")
    graph.write("src/k.cu", '#include "h.h"\n')
    graph.write("src/h.h", "int one;\n")
    graph.scons()
    graph.write("src/k.cu", '#define NAME "h.h"\n#include NAME\n')
    for content in ("int two;", "int three;"):
        (graph / "src/h.h").unlink()
        graph.write("src/h.h", content + "\n")
        graph.scons()
        assert content in text_of(graph, "build/k.cu.o") and graph.is_up_to_date("build/k.cu.o")
    (graph / "src/h.h").unlink()
    assert "h.h: No such file" in graph.fails()


def test_the_copy_of_a_deleted_header_gives_way_to_the_next_one(graph):
    graph.sconstruct("env.VariantDir('build', 'src'); env.Object('build/k.cu')", CPPPATH=["#inc"])
    graph.write("src/k.cu", '#include "h.h"\n')
    graph.write("src/h.h", "")
    graph.write("inc/h.h", "int far;\n")
    graph.scons("build/k.cu.o")
    (graph / "src/h.h").unlink()
    graph.scons("build/k.cu.o")
    assert "int far" in text_of(graph, "build/k.cu.o")


def test_a_stale_copy_does_not_fail_the_build(graph):
    graph.sconstruct("env.VariantDir('build', 'src'); env.Object('build/k.cu')")
    graph.write("build/h.h", "#error mended since\n")
    graph.write("src/h.h", "int mended;\n")
    graph.write("src/k.cu", '#define NAME "h.h"\n#include NAME\n')
    assert "#error" not in graph.scons("build/k.cu.o").output
    assert "int mended" in text_of(graph, "build/k.cu.o")


@pytest.mark.long
def test_a_header_beside_the_source_wins_though_only_a_macro_names_it(graph):
    graph.sconstruct("env.VariantDir('build', 'src'); env.Object('build/k.cu')", CPPPATH=["#inc"])
    graph.write("src/k.cu", '#define NAME "h.h"\n#include NAME\n')
    graph.write("inc/h.h", "int far;\n")
    graph.scons()
    graph.write("src/h.h", "int beside;\n")
    for _ in ("incremental", "clean"):
        graph.scons()
        assert "beside" in text_of(graph, "build/k.cu.o") and graph.is_up_to_date("build/k.cu.o")
        shutil.rmtree(graph / "build")


def test_configure_checks_are_no_sources_and_obey_no_rules(graph):
    graph.sconstruct("""
        env.CudaRule('*.cu', supports='90a')
        checks = env.Configure(conf_dir='checks')
        assert checks.TryCompile('int x;', '.cu')
        checks.Finish()
        env.CudaRule('*.cu', flags='-DX')
        assert env.CudaSources('.') == []
    """)
    assert "CudaSources found no" in graph.scons().output


def test_repository(graph):
    graph.write("../repository/src/k.cu", "#include <h.h>\n")
    graph.write("../repository/inc/h.h", "int in_repository;\n")
    graph.sconstruct("Repository('../repository'); env.Object(env.CudaSources('src'))", CPPPATH=["inc"])
    assert graph.scons().compiled == ["src/k.cu.o"]
    assert graph.is_up_to_date()
    graph.write("inc/h.h", "int local;\n")
    graph.scons()
    assert "int local" in text_of(graph, "src/k.cu.o")
    assert not list((graph / "../repository").rglob("*.o*"))


def test_what_a_repository_has_built_is_used(graph):
    graph.sconstruct("env.Object('src/k.cu')", CPPPATH=["inc"])
    graph.write("src/k.cu", "#include <h.h>\n")
    graph.write("inc/h.h", "")
    graph.scons()
    graph.write("../empty/.keep", "")
    assert graph.scons("-Y", graph.folder, "src/k.cu.o", cwd="../empty").compiled == []


def test_a_source_declared_as_generated_after_its_use(graph):
    graph.sconstruct("""
        env.VariantDir('build', 'src')
        Default(env.StaticLibrary('build/k', ['build/made.cu', 'build/k.cu']))
        env.Command('build/made.cu', [], 'touch $TARGET')
    """)
    graph.write("src/k.cu", "")
    graph.scons()
    (graph / "build/made.cu.o.nvcc").unlink()  # without a record, the source is read for an estimate
    run = graph.scons()
    assert run.compiled == ["build/made.cu.o"] and "touch" not in run.output


def test_copies_do_not_change_the_order_of_cpppath(graph):
    graph.sconstruct("env.VariantDir('build', 'src'); env.Object('build/k.cu')", CPPPATH=["#src", "#other"])
    graph.write("src/k.cu", "#include <config.h>\n")
    for folder in ("src", "other"):
        graph.write(f"{folder}/config.h", f"int in_{folder};\n")
    graph.scons()
    assert "in_src" in text_of(graph, "build/k.cu.o")


def test_from_a_subfolder_with_install_and_tree(graph):
    graph.sconstruct("SConscript('sub/SConscript', 'env')")
    graph.write("sub/SConscript", "Import('env'); env.Install('out', env.PTX('k.cu', CPPPATH=['inc']))")
    graph.write("sub/k.cu", "#include <h.h>\n")
    graph.write("sub/inc/h.h", "")
    output = graph.scons("-u", "--tree=prune", "out", cwd="sub").output
    assert (graph / "sub/out/k.sm_80.ptx").exists() and "+-sub/inc/h.h" in output


def test_generated_sources_and_keep_going(graph):
    graph.sconstruct("""
        env.Command('made.cu', 'made.in', Copy('$TARGET', '$SOURCE'))
        env.StaticLibrary('k', ['bad.cu', 'made.cu'])
    """)
    graph.write("made.in", '#include "h.h"\n')
    graph.write("h.h", "")
    graph.write("bad.cu", "STANDIN_FAILS")
    graph.fails("-k", "-j2")
    graph.write("bad.cu", "")
    assert graph.scons().compiled == ["bad.cu.o"]
    graph.write("h.h", "int edited;")
    assert graph.scons().compiled == ["made.cu.o"]


@pytest.mark.long
def test_implicit_cache(graph):
    graph.sconstruct("env.Object('k.cu')", CPPPATH=["."])
    graph.write("k.cu", THROUGH_A_MACRO)
    for name in ("seen.h", "unseen.h", "far.h", "added.h"):
        graph.write(name, "")
    graph.scons("--implicit-cache")
    for name, text in (("seen.h", '#include "added.h"'), ("added.h", "int a;"), ("unseen.h", "int b;")):
        assert graph.scons("--implicit-cache").compiled == []
        graph.write(name, text + "\n")
        assert graph.scons("--implicit-cache").compiled == ["k.cu.o"]


def test_implicit_cache_notices_a_shadow(graph):
    graph.sconstruct("env.Object('k.cu')", CPPPATH=["first", "second"])
    graph.write("k.cu", "#include <h.h>\n")
    for folder in ("second", "first"):
        graph.write(f"{folder}/h.h", f"int {folder};\n")
        graph.scons("--implicit-cache")
        assert f"int {folder};" in text_of(graph, "k.cu.o")


def test_ignored_headers_and_headers_later_in_the_path_rebuild_nothing(graph):
    graph.sconstruct("env.Ignore(env.Object('k.cu'), 'stamp.h')", CPPPATH=["first", "second"])
    graph.write("k.cu", '#include <h.h>\n#include "stamp.h"\n')
    for name in ("first/h.h", "stamp.h"):
        graph.write(name, "")
    graph.scons()
    for name in ("second/h.h", "stamp.h"):
        graph.write(name, "int changed;\n")
    assert graph.is_up_to_date()


def test_interactive_mode_sees_edits(graph):
    graph.sconstruct("env.Object('k.cu')")
    graph.write("k.cu", '#include "a.h"\n')
    graph.write("a.h", "")
    graph.write("b.h", "int first;\n")
    graph.write("a.new", '#include "b.h"\n')
    graph.write("b.new", "int second;\n")
    graph.write("script", "build .\n!cp a.new a.h\nbuild .\n!cp b.new b.h\nbuild .\n")
    graph.run("sh", "-c", '"$@" -Q --interactive < script', "sh", *scons_command())
    assert "int second" in text_of(graph, "k.cu.o")


def test_a_long_command_line(project):
    project.write("k.cu", kernel(factor="DEFINED_NUMBER_2999"))
    project.sconstruct("env.PTX('k.cu')", CPPDEFINES={f"DEFINED_NUMBER_{n}": n for n in range(3000)})
    assert project.scons().compiled == ["k.sm_80.ptx"]


@pytest.mark.long
@pytest.mark.core
def test_configure_checks(project):
    project.sconstruct(f"""
        def check(context, how, text):
            result = getattr(context, how)(text, '.cu')
            context.Result(result)
            return result
        checks = env.Configure(custom_tests={{'Check': check}})
        answers = [checks.Check('TryCompile', 'int x = NEEDED;')]
        checks.env.Append(CPPDEFINES={{'NEEDED': 1}})
        answers += [checks.Check('TryLink', {kernel()!r} + 'int main() {{ scale<<<NEEDED, 1>>>(0); }}')]
        checks.Finish()
        print('answers', *map(bool, answers))
    """)
    output = project.scons().output
    assert "answers False True" in output and "NEEDED" not in output
    assert '"NEEDED" is undefined' in text_of(project, "config.log")


@pytest.mark.long
def test_a_cachedir_serves_earlier_states_and_other_checkouts(graph, tmp_path):
    graph.sconstruct(
        f"CacheDir('{tmp_path}/shared'); env.StaticLibrary('k', 'k.cu'); env.PTX('k.cu')", CPPPATH=["#inc"]
    )
    graph.write("k.cu", "#include <h.h>\n#include <stdio.h>\n")
    states = [("int a;", "80"), ("int b;", "80"), ("int b;", "90")]
    for is_new, (text, arch) in [*((True, state) for state in states), *((False, state) for state in states)]:
        graph.write("inc/h.h", text)
        assert bool(graph.scons(f"arch={arch}").compiled) == is_new
        assert text in text_of(graph, "k.cu.o") and graph.is_up_to_date(f"arch={arch}")
    other = Project(tmp_path / "elsewhere", tmp_path / "other-user-cache")
    other.environ["NVCC"] = graph.environ["NVCC"]
    for name in ("SConstruct", "k.cu", "inc/h.h"):
        other.write(name, text_of(graph, name))
    assert other.scons().compiled == []


@pytest.mark.long
def test_a_header_that_the_scanner_missed_never_gives_a_wrong_hit(graph):
    graph.sconstruct("CacheDir('../cachedir'); env.Object('k.cu')")
    graph.write("k.cu", '#define NAME "h.h"\n#include NAME\n')
    for text in ("int one;", "int two;"):
        graph.write("h.h", text)
        graph.scons()
        assert text in text_of(graph, "k.cu.o")
        graph.scons("-c")
    assert graph.scons().compiled == []


@pytest.mark.long
@pytest.mark.core
def test_the_same_bytes_in_every_checkout(project, nvcc, tmp_path):
    project.sconstruct(
        """
        env.StaticLibrary('k', ['src/hidden.cu']); env.PTX('src/hidden.cu')
        env.Object('rdc', 'src/hidden.cu', CUDA_RDC=True); env.Fatbin('src/hidden.cu')
        """,
        CUDA_REUSE=False,
    )
    # Without a seed, nvcc names a file that has no public symbol after its process id.
    public = "" if "--frandom-seed" in project.run(nvcc, "--help").output else "void visible() {}\n"
    hidden = "namespace { __global__ void k(int* x) { *x = 1; } }\nstatic auto* used = k;\n"
    project.write("src/hidden.cu", public + hidden)
    shutil.copytree(project.folder, tmp_path / "another checkout")
    outputs = project.scons().compiled
    project.scons(cwd="../another checkout")
    for name in [*outputs, "libk.a"]:
        assert (project / name).read_bytes() == (tmp_path / "another checkout" / name).read_bytes(), name


@pytest.mark.long
def test_a_device_link_in_a_sconscript_with_a_relative_watch(project):
    project.sconstruct("SConscript('sub/SConscript', 'env')")
    project.write("sub/SConscript", "Import('env'); env.Program('k.cu', CUDA_WATCH='x.txt', CUDA_RDC=True)")
    project.write("sub/x.txt", "")
    project.write("sub/k.cu", kernel() + "int main() {}")
    project.scons()
    assert project.is_up_to_date()
