"""examples/wheel and `init --python` through pip, build and uv, and the functions that their scripts call."""

import os
import re
import shutil
import sys
import zipfile

import pytest

import scons_nvcc
from support.docs import example
from support.linking import dynamic
from support.packages import repaired_and_installed
from support.packages import succeeds as run
from support.project import Project, copy_checkout, kernel
from support.standin import make_toolkit

USE = """
import saxpy
print(saxpy.compiler())
try:
    print(saxpy.saxpy(2, [1, 2], [10, 10]))
except RuntimeError:
    print("no GPU")
"""
ENSCONS = """
import enscons, scons_nvcc
env = Environment(
    tools=["default", "packaging", enscons.generate, scons_nvcc.generate],
    PACKAGE_METADATA={"name": "saxpy", "version": "0.1.0"},
    WHEEL_TAG="cp39-abi3-" + enscons.get_binary_tag().rpartition("-")[2],
    CUDA_HOME=scons_nvcc.wheel_toolkit(),
    CUDA_RPATH="wheels",
    CUDA_ARCHS="sm_80",
)
env.VariantDir("build/lib", "src", duplicate=False)
module = env.CudaExtension("build/lib/saxpy/_native", "src/saxpy/_native.cu", abi3="3.9")
files = env.Whl("platlib", module, root="build/lib") + env.Whl("platlib", Glob("src/saxpy/*.py"), root="src")
Default(env.WhlFile(files))
"""


@pytest.fixture(scope="module")
def user(tmp_path_factory, user_cache):
    """With a checkout, and a fresh environment in which the manual's commands have been run."""
    folder = tmp_path_factory.mktemp("wheel")
    user = Project(folder / "checkout", user_cache)
    copy_checkout(user.folder)
    del user.environ["PYTHONPATH"]
    run(user, sys.executable, "-m", "venv", "../fresh")
    other = user.program("../other/nvcc", "echo this nvcc is not the pinned one; exit 1")
    path = os.pathsep.join([str(folder / "fresh/bin"), os.path.dirname(other), os.environ["PATH"]])
    user.environ.update(PATH=path, NVCC=other, MAX_JOBS="1", PIP_NO_COMPILE="1")
    run(user, "sh", "-ec", example("python.md", "commands"))
    yield user
    shutil.rmtree(folder)


@pytest.mark.slow
def test_pip_installs_it_with_the_pinned_toolkit(user):
    assert re.fullmatch(
        r"\(13, \d+, \d+\)\n(no GPU|\[12.0, 14.0\])\n", run(user, "python", "-c", USE, cwd="..")
    )
    (module,) = (user / "../fresh").rglob("_native.abi3.so")
    assert dynamic(user, module, "RUNPATH") == dynamic(user, module, "RPATH") == []


@pytest.mark.slow
def test_build_makes_a_wheel_that_finds_one_of_nvidias_through_origin(user):
    """nvFatbin is the smallest of NVIDIA's libraries."""
    shutil.copytree(user / "examples/wheel", user / "../other_package")

    def edit(name, old, new):
        path = user / "../other_package" / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    edit("pyproject.toml", "cccl]", "cccl,nvfatbin]")
    edit(
        "pyproject.toml",
        "requires-python",
        'dependencies = ["cuda-toolkit[nvfatbin]==13.*"]\nrequires-python',
    )
    edit("SConstruct", 'abi3="3.9"', 'abi3="3.9", CUDA_LIBS=["nvfatbin"]')
    edit("src/saxpy/_native.cu", "<Python.h>", "<Python.h>\n#include <nvFatbin.h>")
    edit("src/saxpy/_native.cu", "__CUDACC_VER_BUILD__", "!!nvFatbinGetErrorString(NVFATBIN_ERROR_INTERNAL)")
    run(user, sys.executable, "-m", "build", "../other_package", PIP_FIND_LINKS=str(user / "wheels"))
    (wheel,) = (user / "../other_package/dist").glob("saxpy-0.1.0-cp39-abi3-linux_*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if "dist-info" not in name]
        module = archive.extract("saxpy/_native.abi3.so", user / "../unpacked")
    assert sorted(names) == ["saxpy/__init__.py", "saxpy/_native.abi3.so", "saxpy/_native.cu"]
    assert dynamic(user, module, "RUNPATH") == ["$ORIGIN/../nvidia/cu13/lib"]
    run(user, "pip", "install", "--target", "../installed", wheel)
    assert run(user, "python", "-c", USE, cwd="../installed").splitlines()[0].endswith(", 1)")


@pytest.mark.slow
def test_uv_builds_it_and_auditwheel_repairs_it(user):
    folder = shutil.copytree(user / "examples/wheel", user / "../audited/package")
    run(
        user,
        sys.executable,
        "-m",
        "uv",
        "build",
        "--wheel",
        "-f",
        user / "wheels",
        folder,
        **uv_settings(user),
    )
    (wheel,) = (folder / "dist").glob("*.whl")
    assert run(user, repaired_and_installed(user, wheel), "-c", USE, cwd="..").startswith("(13, ")


def uv_settings(user):
    """uv does not read pip's."""
    index = user.run(sys.executable, "-m", "pip", "config", "get", "global.index-url")
    url = os.environ.get("PIP_INDEX_URL") or (None if index.status else index.output.strip())
    return {"UV_DEFAULT_INDEX": url, "UV_CACHE_DIR": str(user / "../uv")}


@pytest.mark.slow
def test_init_and_an_editable_install(user):
    """The first install is isolated. After that the requirements are installed, and nothing is."""
    links = {"PIP_FIND_LINKS": str(user / "wheels")}
    run(user, "pip", "install", "scons-nvcc", **links)
    run(user, "scons-nvcc", "init", "--python", "../My-Kernels")
    assert (user / "../My-Kernels/SConstruct").read_text() == example("python.md", "init")
    run(user, "pip", "install", "-e", "../My-Kernels", **links)
    use = (
        "python",
        "-c",
        "from my_kernels.kernels import kernels; print(kernels.scale is not None, hasattr(kernels, 'added'))",
    )
    assert run(user, *use) == "True False\n"
    run(
        user,
        "pip",
        "install",
        "hatchling",
        "editables",
        "build",
        "cuda-toolkit[nvcc,nvvm,crt,cudart,cccl]==13.*",
    )
    user.write("../My-Kernels/src/my_kernels/added.cu", kernel("added"))
    run(user, "scons", cwd="../My-Kernels")
    assert run(user, *use) == "True True\n"
    run(user, "pip", "install", "--no-build-isolation", "-e", "../My-Kernels")
    run(user, "python", "-m", "build", "--no-isolation", "../My-Kernels")
    run(
        user,
        sys.executable,
        "-m",
        "uv",
        "build",
        "--no-build-isolation",
        "-ppython",
        "-o../uv_dist",
        "../My-Kernels",
        **uv_settings(user),
    )
    for folder in ("../My-Kernels/dist", "../uv_dist"):
        with zipfile.ZipFile(user / folder / "my_kernels-0.1.0-py3-none-any.whl") as archive:
            assert b"added" in archive.read("my_kernels/kernels.py")


@pytest.mark.slow
def test_a_project_on_enscons_keeps_working(user):
    folder = shutil.copytree(user / "examples/wheel", user / "../on_enscons")
    pyproject = (folder / "pyproject.toml").read_text().replace('"hatchling"', '"enscons>=0.30"')
    (folder / "pyproject.toml").write_text(pyproject.replace("hatchling.build", "enscons.api"))
    (folder / "SConstruct").write_text(ENSCONS)
    run(user, "pip", "install", "--target", "../by_enscons", folder, PIP_FIND_LINKS=str(user / "wheels"))
    assert run(user, "python", "-S", "-c", USE, cwd="../by_enscons").startswith("(13, ")


def test_wheel_toolkit_takes_the_first_on_the_path_or_says_what_to_install(graph, tmp_path):
    make_toolkit(tmp_path / "first/nvidia/cu13", "13.1.0")
    make_toolkit(tmp_path / "second/nvidia/cu14", "14.0.0")
    graph.write("k.cu", kernel())
    graph.sconstruct("""
        import sys
        others = [each for each in sys.path if not os.path.isdir(each + '/nvidia')]
        sys.path[:] = ARGUMENTS['sites'].split() + others
        env.PTX('k.cu', CUDA_HOME=scons_nvcc.wheel_toolkit())
    """)
    graph.scons(f"sites={tmp_path}/first {tmp_path}/second")
    assert "13.1.0" in (graph / "k.sm_80.ptx").read_text()
    assert "cuda-toolkit[nvcc,nvvm,crt,cudart,cccl]" in graph.fails("sites=")


def test_max_jobs_is_a_limit(graph, monkeypatch):
    monkeypatch.setattr("scons_nvcc.base.machine.usable_cores", lambda: 8)
    for value, expected in (("", 6), ("3", 3), ("99", 6), ("0", 1)):
        monkeypatch.setenv("MAX_JOBS", value)
        assert scons_nvcc.jobs(limit=6) == expected
    graph.sconstruct("scons_nvcc.jobs()")
    assert "MAX_JOBS is 'many'. Give a whole number" in graph.fails(MAX_JOBS="many")
