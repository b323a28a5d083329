"""CudaCargo, `init --cargo` and examples/cargo, through the real cargo."""

import os
import re
import shlex
import shutil
import sys
import zipfile
from itertools import accumulate

import pytest

from scons_nvcc.cuda.formats.host_objects import machine_of
from scons_nvcc.cuda.gpus import detect_gpus
from scons_nvcc.engine.record import read_record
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


@pytest.mark.long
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


def start_crate(project, call, main, *options):
    shutil.rmtree(project / "kernels")
    for name in ("build.rs", "SConstruct"):
        (project / name).unlink()
    assert project.run(sys.executable, "-m", "scons_nvcc.cli.main", "init", "--cargo", *options).status == 0
    project.write(
        "SConstruct", (project / "SConstruct").read_text().replace('env.CudaCargo("kernels")', call)
    )
    project.write("src/main.rs", main)


ANSWER = 'extern "C" { fn answer() -> i32; }\nfn main() { println!("{}", unsafe { answer() }); }'
OPTIMISED = "#ifndef __OPTIMIZE__\n#define __OPTIMIZE__ 0\n#endif\n#ifndef X\n#define X 0\n#endif\n"
KERNELS = 'mod kernels { include!(concat!(env!("OUT_DIR"), "/kernels.rs")); }\n'


@pytest.mark.slow
def test_the_profile_and_the_variables_reach_the_compilers(project, cargo):
    start_crate(
        project, "env['ENV'] = {'PATH': '/bin'}; env.CudaCargo('kernels host.cpp'.split(), None, 'k')", ANSWER
    )
    project.write(
        "kernels/k.cu",
        f"{OPTIMISED}{kernel()}int host();\n"
        'extern "C" int answer() { int unused; return 1000 * __OPTIMIZE__ + 10 * X + host(); }\n',
    )
    project.write(
        "host.cpp", f"{OPTIMISED}#warning from the host\nint host() {{ return 100 * __OPTIMIZE__ + X; }}\n"
    )
    output = cargo(CUDA_COMPUTE_CAP=None)
    warnings = "\n".join(line for line in output.splitlines() if line.startswith("warning: saxpy"))
    assert output.endswith("\n0\n") and '"unused"' in warnings and "from the host" in warnings
    assert "CUDA_FALLBACK_ARCHS" in warnings or detect_gpus(os.environ)
    assert b".debug_info" in cargo.output_file("k.cu.o").read_bytes()
    assert cargo("--release").endswith("\n1100\n")
    output = cargo("--release", NVCC_APPEND_FLAGS="-DX=7")
    assert output.endswith("\n1170\n") and "Building for" not in output
    assert cargo("--release", HOST_CXXFLAGS="-DX=3 -O0").endswith("\n33\n")


@pytest.mark.long
def test_profiles_share_the_optimiser_and_ptxas(project):
    project.write("k.cu", kernel("shared_by_profiles"))
    project.sconstruct("env.CudaCargo('k.cu', None, 'k')")
    for profile, level, debug in (("debug", "0", "true"), ("release", "3", "false")):
        project.scons(OUT_DIR=f"target/{profile}/build/crate/out", OPT_LEVEL=level, DEBUG=debug)
    (path,) = (project / "target/release").rglob("k.cu.o")
    reused = {phase.name for phase in read_record(str(path)).cost.phases if phase.reused}
    assert {"ptxas", "cicc's optimiser"} <= reused


@pytest.mark.slow
def test_changes_that_file_times_miss(project, cargo):
    """In the crate's top folder, beside cargo's own `target`."""
    call = (
        "import settings; env.CudaCargo(SOURCES, CPPPATH=['#', 'later', 'inc'], CPPDEFINES=settings.DEFINES)"
    )
    script = KERNELS + 'fn main() { for m in kernels::MODULES { println!("{:?}", m.entries); } }'
    start_crate(project, call.replace("SOURCES", "'k.cu'"), script)
    project.environ["CARGO_TARGET_DIR"] = str(project / "target")
    project.write(
        "settings.py", "import os\nDEFINES = os.environ.get('MINE', 'A') + open('suffix.txt').read()"
    )
    project.write("suffix.txt", "")
    project.write("k.cu", "#include <name.h>\n" + kernel("NAME"))
    older = project.write("inc/older.h", "#define NAME older\n")
    project.write(
        "inc/name.h", "#if B\n#define NAME b\n#elif BC\n#define NAME bc\n#else\n#define NAME first\n#endif\n"
    )
    assert "first" in cargo() and "first" in cargo() and len(cargo.scons_runs()) == 1
    assert '"b"' in cargo(MINE="B")
    project.write("suffix.txt", "C")
    assert '"bc"' in cargo(MINE="B") and "first" in cargo()
    older.replace(project / "inc/name.h")
    assert "older" in cargo()
    project.write("later/name.h", "#define NAME later\n")
    assert "later" in cargo()
    project.write("name.h", "#define NAME on_top\n")
    assert "on_top" in cargo()
    project.write("SConstruct", (project / "SConstruct").read_text().replace("'k.cu'", "Glob('*.cu')"))
    assert "builds this crate every time" in cargo()
    project.write("new.cu", kernel("added"))
    assert "added" in cargo()


@pytest.mark.slow
def test_a_vendored_crate_needs_only_python_and_has_one_copy_of_its_ptx(project, cargo):
    use = 'const N: usize = saxpy::kernels::K.len();\nfn main() { println!("{} {} {:?}", N, saxpy::text() == saxpy::kernels::K, saxpy::kernels::MODULES); }'
    start_crate(project, 'env.CudaCargo("kernels")', use, "--vendor")
    project.write(
        "src/lib.rs", f"pub {KERNELS}#[inline(never)]\npub fn text() -> &'static str {{ kernels::K }}\n"
    )
    project.write("kernels/k.cu", kernel())
    with zipfile.ZipFile(project / "scons-nvcc.zip") as archive:
        assert len([name for name in archive.namelist() if name.startswith("licenses/")]) == 3
    assert project.run(sys.executable, "-m", "venv", "--without-pip", "../bare").status == 0
    bare = {"PYTHON": str(project / "../bare/bin/python"), "PYTHONPATH": None, "SCONS": "/no/scons"}
    before = files_of(project)
    assert "\n0 true" in cargo(**bare, DOCS_RS="1", NVCC="/no/nvcc")
    for options in ((), ("--release",)):
        assert " true [" in cargo(*options, **bare) and "Compiling" not in cargo(*options, **bare)
        program = project / "../my target" / ("release" if options else "debug") / "saxpy"
        assert program.read_bytes().count(cargo.output_file("k.sm_80.ptx").read_bytes()) == 1
    assert files_of(project) == before


def test_without_the_tool_the_message_says_how_to_install_it(project, cargo):
    done = project.run(shutil.which("cargo"), "build", "--offline", SCONS="/no/scons")
    assert done.status and "pip install" in done.output


def test_init_prints_the_lines_for_a_build_script_that_is_there(graph):
    graph.write("build.rs", "fn main() {}\n")
    output = graph.run(sys.executable, "-m", "scons_nvcc.cli.main", "init", "--cargo").output
    lines = (ROOT / "examples/cargo/build.rs").read_text().partition("fn main() {\n")[2].removesuffix("}\n")
    assert lines in output and (graph / "build.rs").read_text() == "fn main() {}\n"


@pytest.mark.long
def test_another_target_gets_its_own_compilers_or_an_error(project):
    cross = need(shutil.which("aarch64-linux-gnu-g++"), "aarch64-linux-gnu-g++")
    project.write("k.cu", kernel())
    project.write("c.c", "int f;")
    project.sconstruct("env.CudaCargo(['k.cu', 'c.c'], None, 'k')")
    project.environ.update(OUT_DIR="out", HOST="x86_64-unknown-linux-gnu", TARGET="aarch64-unknown-linux-gnu")
    assert "cargo:rerun-if-env-changed=CXX_aarch64_unknown_linux_gnu" in project.scons().output
    assert {machine_of(path.read_bytes()) for path in (project / "out").rglob("*.o")} == {183}
    assert "c.o is not for aarch64-unknown-linux-gnu" in project.fails(CC="gcc")
    project.scons(CC="gcc", TARGET_CC=cross.replace("g++", "gcc"))
    assert "There is no C++ compiler for riscv64gc" in project.fails(TARGET="riscv64gc-unknown-linux-gnu")
    project.sconstruct("env.CudaCargo([f'{name}.cu' for name in 'k'])")
    output = project.scons(TARGET="wasm32-unknown-unknown", CXX="clang++").output
    assert "rustc-cfg=cuda_available" in output and "rerun-if-changed=.\n" not in output


@pytest.mark.long
@pytest.mark.parametrize("tokens", [0, 2])
def test_cargos_jobserver_limits_the_compiles(graph, tmp_path, tokens):
    for number in range(4):
        graph.write(f"kernels/k{number}.cu", kernel())
        graph.write(f"kernels/h{number}.cpp", "")
    log = tmp_path / "running"
    counted = graph.program(
        "counted", f'echo + >> {log}; sleep 0.2; "$@"; status=$?; echo - >> {log}; exit $status'
    )
    graph.sconstruct(
        "env.CudaCargo(Glob('kernels/*'), None, 'k')",
        NVCC_LAUNCHER=counted,
        CXXCOM=f"{counted} g++ -c -o $TARGET $SOURCE",
    )
    os.mkfifo(tmp_path / "jobs")
    with open(tmp_path / "jobs", "r+b", buffering=0) as pipe:
        pipe.write(b"+" * tokens)
        graph.scons("-j8", OUT_DIR="out", CARGO_MAKEFLAGS=f"-j --jobserver-auth=fifo:{tmp_path}/jobs")
        pipe.write(b".")
        assert pipe.read(9) == b"+" * tokens + b"."
    signs = log.read_text().split()
    assert len(signs) == 16 and max(accumulate(1 if sign == "+" else -1 for sign in signs)) == tokens + 1
