"""The build hook for hatchling, and `init --python`, with the stand-in compiler."""

import functools
import os
import sys
import sysconfig
import tarfile
import zipfile

import pytest

from support.linking import dynamic
from support.project import kernel
from support.wheels import make_site

PYPROJECT = """
[build-system]
requires = []
build-backend = "hatchling.build"
[project]
name = "fast"
dynamic = ["version"]
[tool.hatch.version]
path = "version.py"
[tool.hatch.build.hooks.scons-nvcc]
"""
MODULE = """
#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "m", NULL, 0, NULL};
PyMODINIT_FUNC PyInit_m(void) { return PyModuleDef_Init(&module); }
"""
SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
PLATFORM = sysconfig.get_platform().replace("-", "_")


@pytest.fixture
def package(graph):
    graph.write("pyproject.toml", PYPROJECT)
    graph.write("version.py", "__version__ = '1.2'\n")
    graph.write("src/fast/__init__.py", "")
    graph.write("src/fast/k.cu", kernel())
    graph.write("m.c", MODULE)
    graph.sconstruct = functools.partial(graph.sconstruct, CUDA_RUNTIME="none")
    return graph


def hatchling(project, target):
    return project.run(sys.executable, "-m", "hatchling", "build", "-c", "-t", target)


def build(project, target="wheel"):
    """The file's name, its files, and its metadata."""
    done = hatchling(project, target)
    assert done.status == 0, done.output
    (path,) = (project / "dist").glob("*.tar.gz" if target == "sdist" else "*.whl")
    if target == "sdist":
        with tarfile.open(path) as archive:
            return sorted(name.partition("/")[2] for name in archive.getnames())
    with zipfile.ZipFile(path) as archive:
        archive.extractall(project / "../unpacked")
        names = sorted(name for name in archive.namelist() if "dist-info" not in name)
        return path.name, names, archive.read("fast-1.2.dist-info/METADATA").decode()


def refused(project, target="wheel"):
    done = hatchling(project, target)
    assert done.status and "Traceback" not in done.output, done.output
    return done.output


@pytest.mark.long
def test_a_wheel_has_the_products_and_nothing_of_this_or_an_earlier_build(package):
    package.sconstruct("""
        env.CudaExtension('src/fast/m', 'm.c', abi3=ARGUMENTS.get('abi3'))
        env.CudaEmbed('src/fast/kernels.py', 'src/fast/k.cu')
        env.Textfile('src/fast/notes.txt', ['text'])
        env.Program('broken', 'absent.c')
    """)
    package.scons("src", "arch=sm_86")
    with (package / "pyproject.toml").open("a") as file:
        file.write('arguments = ["abi3=3.10"]\n')
    name, files, _ = build(package)
    assert name == f"fast-1.2-cp310-abi3-{PLATFORM}.whl"
    assert files == [
        f"fast/{each}" for each in ("__init__.py", "k.cu", "kernels.py", "m.abi3.so", "notes.txt")
    ]
    assert "sm_80" in (package / "../unpacked/fast/kernels.py").read_text()
    package.write(".gitignore", "*.so\nkernels.py\nnotes.txt\n")
    assert build(package)[1] == files
    sources = ["SConstruct", "m.c", "pyproject.toml", "src/fast/__init__.py", "src/fast/k.cu", "version.py"]
    (package / ".gitignore").unlink()
    assert build(package, "sdist") == ["PKG-INFO", *sources]


@pytest.mark.parametrize(
    ("script", "tag", "generated"),
    [
        ("env.CudaEmbed('src/fast/kernels.py', 'src/fast/k.cu')", "py3-none-any", "kernels.py"),
        ("env.CudaExtension('src/fast/m', 'm.c')", "cp{0}{1}-cp{0}{1}-{platform}", f"m{SUFFIX}"),
        (
            "env.Install('src/fast', env.CudaExtension('out/m', 'm.c', abi3='3.9'))",
            "cp39-abi3-{platform}",
            "m.abi3.so",
        ),
        (
            "env.LoadableModule('src/fast/o', env.Textfile('o.c', ['int f;']))",
            "py3-none-{platform}",
            "libo.so",
        ),
    ],
)
def test_the_tag(package, script, tag, generated):
    package.sconstruct(script)
    name, files, _ = build(package)
    assert name == f"fast-1.2-{tag.format(*sys.version_info, platform=PLATFORM)}.whl"
    assert set(files) == {"fast/__init__.py", "fast/k.cu", f"fast/{generated}"}


def test_versioned_libraries_folders_and_top_modules_are_shipped_and_tests_are_not(package):
    package.write("f.c", "int f;")
    package.sconstruct("""
        Default(env.SharedLibrary('src/fast/core', 'f.c', SHLIBVERSION='1.2.3'))
        env.Command(Dir('src/fast/made'), [], 'mkdir -p $TARGET; touch $TARGET/__init__.py')
        env.Textfile('src/top.py', [''], TEXTFILESUFFIX='.py')
        env.CudaEmbed('tests/fixtures.py', 'src/fast/k.cu')
    """)
    files = set(build(package)[1])
    assert {"fast/libcore.so.1", "fast/made/__init__.py", "top.py"} <= files
    assert not (package / "tests").exists()


def test_a_project_of_one_module(package):
    (package / "src/fast/__init__.py").unlink()
    package.sconstruct("env.CudaExtension('m', 'm.c')")
    assert build(package)[1] == [f"m{SUFFIX}"]
    assert build(package, "wheel:editable")[1] == ["_fast.pth"]


def test_nvidias_libraries_are_found_from_the_place_in_the_wheel(package):
    make_site(package, 13)
    package.write("m.c", f"#include <nccl.h>\n{MODULE}int f(void) {{ return nccl(); }}\n")
    package.sconstruct("env.CudaExtension('src/fast/deep/m', 'm.c', CUDA_LIBS='nccl', CUDA_RUNTIME='none')")
    build(package)
    assert dynamic(package, f"../unpacked/fast/deep/m{SUFFIX}", "RUNPATH") == [
        "$ORIGIN/../../nvidia/nccl/lib"
    ]
    assert not any(name.endswith(".so") for name in build(package, "wheel:editable")[1])
    assert package.run(sys.executable, "-c", "import fast.deep.m", cwd="src").status == 0


def test_a_module_ties_the_wheel_to_its_torch(package):
    site, _ = make_site(package, 13)
    for name in ("__init__.py", "include/torch/csrc/stable/tensor.h"):
        package.write(site / "torch" / name, "")
    package.write(site / "torch/version.py", "__version__ = '2.11.0+cpu'\n")
    for name in ("c10", "torch", "torch_cpu", "torch_python"):
        package.write(site / f"torch/lib/lib{name}.so", "/* an empty linker script */")
    for mode, expected in ((True, "torch==2.11.*"), ("stable", "torch>=2.11")):
        package.sconstruct(f"env.CudaExtension('src/fast/m', 'm.c', torch={mode!r})")
        assert f"Requires-Dist: {expected}\n" in build(package)[2]


@pytest.mark.parametrize("nvcc", [None, "/no/nvcc"])
@pytest.mark.parametrize("missing", ["inc/deep.h", "inc/for_c.h", "helper.py", "tree/t.h", "../common/far.h"])
def test_an_sdist_that_would_lack_a_file_is_refused(package, missing, nvcc):
    for name in ("inc/deep.h", "inc/for_c.h", "helper.py", "tree/t.h", "../common/far.h", "../sdk/sdk.h"):
        package.write(name, "")
    package.write("src/fast/k.cu", '#include "k.cuh"\n#include <sdk.h>\n#if 0\n#include <far.h>\n#endif\n')
    package.write("src/fast/k.cuh", "#include <deep.h>\n")
    package.write("m.c", "#include <for_c.h>\n#error nothing is compiled\n")
    folders = ["inc", str((package / "../sdk").resolve()), *(["../common"] if "far" in missing else [])]
    package.sconstruct(
        "import helper\n"
        "env.CudaExtension('src/fast/m', ['m.c', 'src/fast/k.cu'], CUDA_DEPS=env.CudaHeaders('tree'))",
        CPPPATH=folders,
    )
    package.environ["NVCC"] = nvcc or package.environ["NVCC"]
    package.write(".gitignore", missing)
    assert f"would lack files that the build reads:\n  {missing}\nTake" in refused(package, "sdist")
    if "far" not in missing:
        (package / ".gitignore").unlink()
        assert missing in build(package, "sdist") and not list(package.folder.rglob("*.os"))


@pytest.mark.parametrize(
    ("options", "script", "expected"),
    [
        ("", "env.CudaExtension('build/m', 'm.c')", "is in no package of the wheel"),
        ("", "env.CudaEmbed('out/k.py', 'src/fast/k.cu')", "such as src/fast/k.py"),
        ("", "env.CudaExtension('src/fast/m', 'absent.c')", "SCons failed"),
        ("argument = []", "", "Did you mean arguments?"),
        ("arguments = 'arch=80'", "", "must be a list of words"),
    ],
)
def test_mistakes(package, options, script, expected):
    package.write("pyproject.toml", PYPROJECT + options)
    package.sconstruct(script)
    assert expected in refused(package)


@pytest.mark.parametrize(
    ("files", "call"),
    [
        ({}, 'env.CudaEmbed("src/project/kernels.py", env.CudaSources("build/src")'),
        ({"project/m.c": MODULE}, 'env.CudaExtension("project/m", ["project/m.c"])'),
        ({"op.cpp": "#include <torch/library.h>\nTORCH_LIBRARY(a, m)"}, '/_C", ["op.cpp"], torch=True)'),
    ],
)
def test_init_writes_ten_lines_each(graph, files, call):
    for name, text in files.items():
        graph.write(name, text)
    command = (sys.executable, "-m", "scons_nvcc.cli.main", "init", "--python")
    assert graph.run(*command).status == 0
    texts = [(graph / name).read_text() for name in ("pyproject.toml", "SConstruct")]
    assert all(len(text.splitlines()) <= 10 for text in texts) and call in texts[1]
    assert ('"torch"]' in texts[0]) == ("torch" in call) and "scons-nvcc @ " in texts[0]
    assert "[tool.hatch.build.hooks.scons-nvcc]" in graph.run(*command).output
    assert texts == [(graph / name).read_text() for name in ("pyproject.toml", "SConstruct")]
    assert not os.path.exists(graph / "site_scons")
