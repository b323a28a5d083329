"""CudaCargo, `init --cargo` and examples/cargo, through the real cargo."""

import os
import re
import shlex
import shutil
import sys

import pytest

from scons_nvcc.cuda.gpus import detect_gpus
from support.docs import example
from support.project import ROOT, kernel, need, scons_command
from support.wheels import make_site


@pytest.fixture
def cargo(project, tmp_path):
    """Runs the crate, and returns what was printed. `cargo.scons_runs()` lists the arguments of each."""
    program = need(shutil.which("cargo"), "cargo")
    leftovers = shutil.ignore_patterns("target", "Cargo.lock")
    shutil.copytree(ROOT / "examples/cargo", project.folder, dirs_exist_ok=True, ignore=leftovers)
    log, scons = tmp_path / "log", tmp_path / "scons"
    scons.write_text(f'#!/bin/sh\necho "$@" >> {log}\nexec {shlex.join(scons_command())} "$@"\n')
    scons.chmod(0o755)
    project.environ.update(
        SCONS=str(scons), CARGO_TARGET_DIR=str(tmp_path / "my target"), RUSTFLAGS="-Dwarnings"
    )

    def run(*arguments, **environ):
        done = project.run(program, "run", "--offline", *arguments, **{"CUDA_COMPUTE_CAP": "80", **environ})
        assert done.status == 0, done.output
        return done.output

    run.scons_runs = lambda: log.read_text().splitlines()
    run.output_file = lambda name: next((tmp_path / "my target").rglob(name))
    return run


def files_of(project):
    return {path for path in project.folder.rglob("*") if path.name != "Cargo.lock"}


def embedded_size(output):
    return int(re.search(r"(\d+) bytes of PTX", output)[1])


def test_without_the_feature_it_builds_a_stub(project, cargo):
    before = files_of(project)
    output = cargo("-j3", NVCC="/no/nvcc")
    assert "no kernels: The kernels are disabled" in output and "warning" not in output
    assert cargo.scons_runs() == ["-Q -j 3"] and files_of(project) == before


@pytest.mark.slow
def test_cargo_rebuilds_when_it_must_and_only_then(project, cargo):
    cuda = ("--features", "cuda")
    project.environ["CXX"] = shutil.which("g++")
    # Outside the watched folder, so that only the manifest can tell cargo of it.
    header = project.write("shared.h", "")
    project.write(
        "kernels/launch.cuh", '#include "../shared.h"\n' + (project / "kernels/launch.cuh").read_text()
    )
    before = files_of(project)

    output = cargo(*cuda, NVCC="/no/nvcc")
    assert "warning: saxpy" in output and "no kernels" in output

    output = cargo(*cuda)
    assert "saxpy: [ptx for sm_80" in output
    can_run = any(gpu >= (8, 0) for gpu in detect_gpus(os.environ))
    assert ("saxpy gives [12.0, 14.0, 16.0]" if can_run else "saxpy did not run: ") in output
    ptx = cargo.output_file("saxpy.sm_80.ptx")
    assert embedded_size(output) == ptx.stat().st_size and "sin.approx" not in ptx.read_text()
    assert files_of(project) == before
    runs = len(cargo.scons_runs())
    assert embedded_size(cargo(*cuda)) == embedded_size(output)
    cargo(*cuda, PATH=f"{os.environ['PATH']}:/more")  # NVCC and CXX name the compilers
    assert len(cargo.scons_runs()) == runs

    header.write_text("#define fmaf(a, x, y) __sinf(a * x + y)\n")
    assert embedded_size(output) != embedded_size(cargo(*cuda)) == ptx.stat().st_size
    assert "sin.approx" in ptx.read_text() and len(cargo.scons_runs()) == runs + 1
    assert "saxpy: [ptx for sm_86" in cargo(*cuda, CUDA_COMPUTE_CAP="86")
    project.write("kernels/new.cu", "__global__ void added() {}\n")
    assert "new: [ptx for sm_86" in cargo(*cuda, CUDA_COMPUTE_CAP="86")


@pytest.mark.slow
def test_init_and_two_files_under_the_crates_own_names(project, cargo):
    shutil.rmtree(project / "kernels")
    for name in ("build.rs", "SConstruct"):
        (project / name).unlink()
    assert project.run(sys.executable, "-m", "scons_nvcc.cli.main", "init", "--cargo").status == 0
    assert (project / "build.rs").read_text() == (ROOT / "examples/cargo/build.rs").read_text()
    sconstruct = (project / "SConstruct").read_text()
    assert sconstruct == example("cargo.md", "init") and len(sconstruct.splitlines()) <= 10
    project.write("kernels/scale.cu", kernel())
    project.write("src/main.rs", example("cargo.md", "main.rs"))
    assert embedded_size(cargo()) == cargo.output_file("scale.sm_80.ptx").stat().st_size

    project.write("kernels/cooperative.cu", kernel("cooperative"))
    project.write("SConstruct", sconstruct.replace('env.CudaCargo("kernels")', example("cargo.md", "names")))
    project.write("src/main.rs", example("cargo.md", "two files"))
    output = cargo()
    first, second = (
        cargo.output_file(f"{name}.sm_80.ptx").stat().st_size for name in ("cooperative", "scale")
    )
    assert f"{first} and {second} bytes of PTX" in output


@pytest.mark.slow
def test_a_library_is_linked_with_all_that_it_needs(project, cargo):
    project.sconstruct("print(env.CudaToolkit().version[0])")
    make_site(project, int(project.scons().output.split()[0]))
    shutil.rmtree(project / "kernels")
    project.write(
        "kernels/a.cu", "__device__ int twice(int);\n__global__ void k(int* x) { *x = twice(*x); }\n"
    )
    project.write(
        "kernels/twice.cu",
        "#include <nccl.h>\n__device__ int twice(int x) { return 2 * x; }\n"
        "int from_cuda() { return nccl(); }\n",
    )
    project.write("host.cpp", 'int from_cuda();\nextern "C" int answer() { return 40 + from_cuda(); }\n')
    project.write(
        "src/main.rs",
        'extern "C" { fn answer() -> i32; }\nfn main() { println!("{}", unsafe { answer() }); }',
    )
    project.sconstruct("env.CudaCargo(['kernels', 'host.cpp'], None, 'mine', CUDA_RDC=1, CUDA_LIBS='nccl')")
    before = files_of(project)
    assert cargo().endswith("\n42\n") and files_of(project) == before
    project.write("host.cpp", (project / "host.cpp").read_text().replace("40", "50"))
    assert cargo().endswith("\n52\n")


def test_debug_and_release_give_the_compilers_one_environment(graph, tmp_path):
    graph.write("src/kernels/k.cu", kernel())
    graph.write("../outside/far.cu", kernel())
    graph.write("include/h.h", "")
    graph.sconstruct("""
        env['ENV'] = dict(os.environ)
        (embedded,) = env.CudaCargo(['src/kernels/*.cu', '../outside/far.cu'], CPPPATH=['include', '#'])
        print(sorted(embedded.sources[0].env['ENV'].items()))
    """)
    outputs = []
    for profile in ("debug", "release"):
        target = graph / "target" / profile
        (target / "build/crate/out").mkdir(parents=True)
        variables = {
            "PROFILE": profile,
            "CARGO_CFG_X": profile,
            "LD_LIBRARY_PATH": f"{target}/deps:{target}:/lib",
        }
        outputs.append(graph.scons(OUT_DIR=f"{target}/build/crate/out", **variables).output.splitlines())
    assert outputs[0][0] == outputs[1][0] and "('LD_LIBRARY_PATH', '/lib')" in outputs[0][0]
    watched = {line.partition("=")[2] for line in outputs[0] if line.startswith("cargo:rerun-if-changed=")}
    assert {"src/kernels", "include", "../outside/far.cu"} <= watched and not {".", "src"} & watched
    assert sorted(path.name for path in graph.folder.iterdir()) == ["SConstruct", "include", "src", "target"]
    assert [path.name for path in (tmp_path / "outside").iterdir()] == ["far.cu"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("'k.cu'", "CudaCargo needs OUT_DIR"),
        ("'k.cu', embed=None", "has nothing to build"),
        ("'k.cu', embed='k.h'", "must be the name of a Rust file"),
        ("'k.cu', library='a/b'", "must be a plain name"),
        ("'k.cu', library='k', fallback='any-error'", "use fallback='missing-toolkit'"),
        ("'k.cu', simbol='K'", "Did you mean symbol?"),
    ],
)
def test_bad_arguments(graph, arguments, expected):
    graph.sconstruct(f"env.CudaCargo({arguments})")
    assert expected in graph.fails(OUT_DIR=None)


def test_path_counts_only_if_a_compiler_was_found_through_it(graph):
    graph.write("k.cu", kernel())
    graph.sconstruct("env.CudaCargo('k.cu')")
    graph.program("tools/other-g++", 'exec g++ "$@"')
    path = os.pathsep.join([os.path.dirname(graph.environ["NVCC"]), str(graph / "tools"), os.environ["PATH"]])
    unset = {"CUDA_HOME": None, "CUDA_PATH": None}
    for environ, counts in (
        ({}, False),
        ({"NVCC": None, **unset}, True),
        ({"NVCC": "nvcc"}, True),
        ({"CUDAHOSTCXX": "other-g++"}, True),
    ):
        lines = graph.scons(PATH=path, OUT_DIR=str(graph / "out"), **environ).output.splitlines()
        assert ("cargo:rerun-if-env-changed=PATH" in lines) == counts, environ
