"""Each launcher hands the driver the bytes that the host compiler makes of the same values."""

import json
import os
import re
import shutil
import sys

import pytest

from support.consumers import STRICT, rustc_command, succeed, zig_command
from support.project import Project
from support.signatures import callers, kernel_source, signatures

LISTED = signatures(int(os.environ.get("SCONS_NVCC_SEED", 1)))
LANGUAGES = ["py", "c", "cpp", "rs", "zig"]


@pytest.fixture(scope="module")
def built(tmp_path_factory, user_cache, nvcc):
    """The generated files, and in `expected` what the oracle printed."""
    project = Project(tmp_path_factory.mktemp("packing"), user_cache)
    project.environ["NVCC"] = nvcc
    project.write("ops.cu", kernel_source(LISTED))
    for name, text in callers(LISTED).items():
        project.write(name, text)
    project.sconstruct("""
        for suffix in ('py', 'c', 'rs', 'zig', 'json'):
            env.CudaEmbed('gpu.' + suffix, 'ops.cu', launch=True)
        env.Program('oracle', env.Object('oracle.o', 'ops.cu', CPPDEFINES=['ON_THE_HOST']))
        print(*env.CudaToolkit().include_dirs)
    """)
    project.includes = [f"-isystem{each}" for each in project.scons("-j2").output.splitlines()[0].split()]
    project.expected = succeed(project, "./oracle")
    return project


def program(built, language, driver):
    if language == "c":
        succeed(built, "gcc", "-std=c99", *STRICT, "main.c", "gpu.c", "-o", "in_c", "-ldl")
    elif language == "cpp":  # with launchers that were compiled as C
        succeed(built, "gcc", "-c", "gpu.c")
        succeed(
            built, "g++", *STRICT, "-Wno-psabi", *built.includes, "main.cpp", "gpu.o", "-o", "in_cpp", "-ldl"
        )
    elif language == "rs":
        succeed(built, *rustc_command(), "-Aclashing_extern_declarations", "main.rs", "-o", "in_rs")
    elif language == "zig":
        succeed(
            built,
            *zig_command(),
            "build-exe",
            "main.zig",
            "--name",
            "in_zig",
            "-lc",
            f"-L{driver}",
            "-lcuda",
            "-fno-each-lib-rpath",
            "-mcpu=baseline",
        )
    return [sys.executable, "-Werror", "main.py"] if language == "py" else [f"./in_{language}"]


@pytest.mark.long
@pytest.mark.parametrize(
    "language", [pytest.param(each, marks=[pytest.mark.core] * (each == "py")) for each in LANGUAGES]
)
def test_the_driver_gets_the_compilers_bytes(built, driver, language):
    lines = [line.split() for line in built.expected.splitlines()]
    sizes = "\n".join(" ".join([name, *(str(len(each) // 2) for each in values)]) for name, *values in lines)
    assert len(lines) == len(LISTED)
    printed = succeed(
        built, *program(built, language, driver), LD_LIBRARY_PATH=str(driver), STANDIN_SIZES=sizes
    )
    assert printed == built.expected


@pytest.mark.gpu
@pytest.mark.parametrize("language", LANGUAGES)
def test_the_kernels_get_the_compilers_bytes(gpu, built, driver, language):
    if language == "rs" and not shutil.which("rustc"):
        pytest.skip("there is no rustc")
    assert succeed(built, *program(built, language, driver)) == built.expected


def test_the_manifest_gives_the_offsets_of_nvccs_own_launch(built, nvcc):
    (built / "kept").mkdir()
    succeed(built, nvcc, "-fatbin", "-arch=compute_80", "--keep", "--keep-dir=kept", "ops.cu")
    stub = (built / "kept/ops.cudafe1.stub.c").read_text()
    entries = json.loads((built / "gpu.json").read_text())["modules"][0]["entries"]
    assert len(entries) == len(LISTED)
    for entry in entries:
        name = re.search(r"k\d\dx", entry["name"])[0]
        body = re.search(rf"__device_stub_\w*{name}\w*\([^;{{]*{{(.*?)__cudaLaunch\(", stub, re.DOTALL)[1]
        offsets, end = [], 0
        for parameter in entry["parameters"]:
            offsets.append(end + -end % parameter["alignment"])
            end = offsets[-1] + parameter["size"]
        assert offsets == list(map(int, re.findall(r"__cudaSetupArg\w*\(\w+, (\d+)U", body))), name
    first = next(entry for entry in entries if entry["name"] == "k00x")
    assert first["parameters"][-6:-4] == [
        {"type": "double const*", "size": 8, "alignment": 8},
        {"type": "__half const*", "size": 8, "alignment": 8},
    ]


def test_the_python_file_is_typed(built):
    built.write("typed.py", "import gpu\ngpu.kernels.ops.k00x[1, 1]()\ngpu.kernels.ops.misspelt[1, 1]()\n")
    output = built.run(sys.executable, "-m", "mypy", "--strict", "typed.py").output
    assert (
        'typed.py:3: error: "_Kernels_0" has no attribute "misspelt"' in output and "Found 1 error" in output
    )
