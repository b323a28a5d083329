"""`CudaTest`, with scripts as tests and a stand-in nvidia-smi."""

import os
import signal
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import processes
from support.docs import example

WRITES_PAST_THE_END = """
__global__ void fill(int* x) { x[threadIdx.x] = 1; }
int main() { int* x; cudaMalloc(&x, 4 * sizeof(int)); fill<<<1, 5>>>(x); return cudaDeviceSynchronize(); }
"""


@pytest.fixture
def machine(graph):
    graph.program("bin/nvidia-smi", 'for gpu in $(cat "$(dirname "$0")/gpus"); do echo $gpu; done')
    graph.write("bin/gpus", "8.0")
    graph.environ["PATH"] = f"{graph / 'bin'}:{graph.environ['PATH']}"
    graph.environ.pop("CUDA_VISIBLE_DEVICES", None)
    return graph


def cases(project, name="tests.xml"):
    return {
        case.get("name"): [(each.tag, each.get("message")) for each in case if each.tag != "system-out"]
        for case in ElementTree.parse(project / name).iter("testcase")
    }


def is_gone(project, name):
    """A killed orphan stays a zombie until its new parent waits for it."""
    status = Path(f"/proc/{(project / name).read_text().strip()}/stat")
    for _ in range(500):
        try:
            if status.read_text().rpartition(") ")[2].startswith("Z"):
                return True
        except OSError:
            return True
        time.sleep(0.01)
    return False


def test_every_test_runs_every_time_and_only_failures_speak(machine):
    machine.program("fails", r"printf 'wrong <&> \033[31msum\001\377\n'; exit 3")
    machine.program("crashes", "kill -SEGV $$")
    machine.program("passes", 'echo chatter; printf "%s|" "$@" >> log')
    machine.program("skips", "echo needs two GPUs; exit 77")
    machine.write("no program", "")
    machine.sconstruct("""
        names = ARGUMENTS.get('tests', 'fails,crashes,passes,skips,no program').split(',')
        env.Alias('check', env.CudaTest('out/tests.xml', names, args=['a b', '$(x); y', 3]))
    """)
    output = machine.fails("check")
    assert "FAILED fails: exit status 3.\nwrong <&>" in output and "chatter" not in output
    assert (
        "1 passed, 3 failed (fails, crashes, no program), 1 skipped (exit status 77: needs two GPUs)."
        in output
    )
    assert cases(machine, "out/tests.xml") == {
        "fails": [("failure", "exit status 3")],
        "crashes": [("failure", "signal 11, Segmentation fault")],
        "passes": [],
        "skips": [("skipped", "exit status 77: needs two GPUs")],
        "no program": [("failure", f"cannot run {machine / 'no program'}: Permission denied")],
    }
    for _ in range(2):
        assert machine.scons("tests=passes").output.splitlines()[0] == "out/tests.xml: 1 passed."
    machine.scons("-n", "tests=passes")
    assert (machine / "log").read_text() == "a b|$(x); y|3|" * 3 and (machine / "out/tests.xml").exists()
    machine.fails("tests=absent")
    assert not (machine / "out/tests.xml").exists()  # CI would have shown the last run's success


def test_a_failure_stops_no_other_suite(machine):
    machine.program("src/fails", "exit 1")
    machine.program("src/reads", 'cat "$1"')
    machine.write("src/input", "")
    machine.write(
        "src/SConscript",
        "Import('env')\nenv.CudaTest('a.xml', 'fails')\nenv.CudaTest('b.xml', 'reads', args=[File('input')])",
    )
    machine.sconstruct("SConscript('src/SConscript', variant_dir='build', duplicate=False, exports='env')")
    assert "build/b.xml: 1 passed." in machine.fails("build/a.xml", "build/b.xml")
    assert cases(machine, "build/b.xml") == {"build/reads": []}
    for call, message in (
        ("[], require_gpu=True", "there is no program to run"),
        ("'src/fails', args=\"it's\"", "no closing quotation"),
        ("Alias('all')", "all is not a program"),
    ):
        machine.sconstruct(f"env.CudaTest('tests.xml', {call})")
        assert message in machine.fails()


def test_skips(machine):
    machine.program("test", "touch ran")
    machine.sconstruct(
        "env.CudaTest('tests.xml', 'test', supports=ARGUMENTS.get('on'), require_gpu=ARGUMENTS.get('must'))"
    )
    assert (
        "no test ran. 1 skipped (it supports >=sm_90, and the GPU is sm_80)."
        in machine.scons("on=>=sm_90", "must=1").output
    )
    for hidden in ("", "-1", "1,0"):
        assert (
            "no test ran. 1 skipped (there is no GPU among"
            in machine.scons(CUDA_VISIBLE_DEVICES=hidden).output
        )
    machine.write("bin/gpus", "")
    assert "tests.xml: no test ran. 1 skipped (there is no GPU)." in machine.scons().output
    assert "1 failed (test)" in machine.fails("must=1") and not (machine / "ran").exists()
    assert cases(machine) == {"test": [("failure", "there is no GPU, and require_gpu is set")]}


def test_one_test_on_each_visible_gpu_at_a_time(machine):
    machine.write("bin/gpus", "8.0 9.0 8.0 8.0")
    # A test ends only once both GPUs are in use and the other job has run, for which it must leave a slot free.
    meet = "while [ ! -e used3 -o ! -e used1 -o ! -e compiled ]; do sleep 0.02; done"
    for name in "abcde":
        machine.program(
            name,
            f"gpu=$CUDA_VISIBLE_DEVICES; mkdir busy$gpu || exit; touch used$gpu; {meet}; rmdir busy$gpu; echo $gpu > {name}.gpu",
        )
    machine.sconstruct("""
        first = env.CudaTest('first.xml', list('abcd'), timeout=60)
        second = env.CudaTest('second.xml', 'e', supports='sm_90a', timeout=60)
        env.Alias('all', [first, second, env.Command('compiled', [], 'touch $TARGET')])
    """)
    output = machine.scons("all", "-j3", CUDA_VISIBLE_DEVICES="3, 1", CUDA_DEVICE_ORDER="PCI_BUS_ID").output
    assert "first.xml: 4 passed." in output and "second.xml: 1 passed." in output
    assert "".join((machine / f"{name}.gpu").read_text().strip() for name in "abcde") == "31311"


def test_a_build_that_runs_no_test_asks_for_no_gpu(machine):
    machine.program("bin/nvidia-smi", f"touch {machine / 'asked'}")
    machine.sconstruct(
        "env.CudaTest('tests.xml', 'test'); Default(env.Command('other', [], 'touch $TARGET'))"
    )
    machine.scons()
    assert not (machine / "asked").exists()


@pytest.mark.long
@pytest.mark.parametrize("ending", ["timeout", "Ctrl-C"])
def test_no_process_is_left(machine, ending):
    machine.program(
        "hangs",
        "sleep 600 & echo $! > child; setsid sh -c 'echo $$ > daemon; touch started; exec sleep 600' & wait",
    )
    machine.sconstruct(f"env.CudaTest('tests.xml', 'hangs', timeout={3 if ending == 'timeout' else None})")
    build = processes.start(machine)
    processes.wait_for(machine / "started", build)
    if ending == "Ctrl-C":
        os.killpg(build.pid, signal.SIGINT)
    output = build.communicate()[0]
    assert build.returncode and ("did not end in 3 seconds" in output) == (ending == "timeout"), output
    assert is_gone(machine, "child") and is_gone(machine, "daemon")


def test_the_sanitizers_verdicts(machine):
    machine.program("passes", "exit 0")
    machine.program("skips", "exit 77")
    machine.sconstruct("env.CudaTest('tests.xml', ['passes', 'skips'], sanitizer=ARGUMENTS['tool'])")
    assert "not 'memchek'. Did you mean memcheck?" in machine.fails("tool=memchek")
    machine.program(
        machine.folder.parent / "site/nvidia/cu13/bin/compute-sanitizer",
        '[ "$2" = memcheck ] || echo "========= RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)"; shift 4; "$@"',
    )
    machine.fails(
        "tool=memcheck,racecheck",
        PYTHONPATH=f"{machine.folder.parent / 'site'}:{machine.environ['PYTHONPATH']}",
    )
    assert cases(machine) == {
        "passes under memcheck": [],
        "passes under racecheck": [("failure", "racecheck found errors")],
        "skips under memcheck": [("skipped", "exit status 77")],
        "skips under racecheck": [("failure", "racecheck found errors")],
    }


def test_the_real_sanitizer_passes_no_program_that_it_has_not_checked(machine):
    for name, status in (("passes", 0), ("skips", 77), ("fails", 3)):
        machine.program(name, f"exit {status}")
    machine.sconstruct("env.CudaTest('tests.xml', ['passes', 'skips', 'fails'], sanitizer=True)")
    site = next(path for path in sys.path if os.path.exists(f"{path}/nvidia/cu13/bin/compute-sanitizer"))
    (machine / "site").mkdir(), (machine / "site/nvidia").symlink_to(f"{site}/nvidia")
    machine.fails("tests.xml", PYTHONPATH=f"{machine / 'site'}:{machine.environ['PYTHONPATH']}")
    assert [verdict for (verdict,) in cases(machine).values()] == [
        ("failure", "the sanitizer saw no CUDA call, and so checked nothing"),
        ("skipped", "exit status 77"),
        ("failure", "exit status 3"),
    ]


def test_nvidias_programs(graph, standin_toolkit):
    found = graph.program("bin/ncu", "")
    graph.sconstruct("print(env.CudaToolkit().program(ARGUMENTS['name']))")
    assert str(standin_toolkit / "bin/ptxas") in graph.scons("name=ptxas").output
    assert found in graph.scons("name=ncu", PATH=f"{graph / 'bin'}:/usr/bin").output
    graph.sconstruct("env['ENV']['PATH'] = '/usr/bin'; env.CudaToolkit().program('cu++filt')")
    assert "run `pip install nvidia-cuda-cuxxfilt` or install conda-forge's cuda-cuxxfilt" in graph.fails(
        PATH="/usr/bin"
    )


@pytest.mark.long
def test_the_example_in_the_manual(project):
    project.write("tests/a.cu", WRITES_PAST_THE_END)
    project.sconstruct(example("testing.md", "tests"))
    assert "no test ran. 1 skipped" in project.scons("check", CUDA_VISIBLE_DEVICES="").output
    assert "1 failed (tests/a under memcheck)" in project.fails("memcheck", CUDA_VISIBLE_DEVICES="")


@pytest.mark.gpu
def test_a_write_past_the_end_fails_under_memcheck_alone(project, gpu):
    project.write("tests/a.cu", WRITES_PAST_THE_END)
    project.write("tests/b.cu", WRITES_PAST_THE_END.replace("1, 5", "1, 4"))
    project.sconstruct(example("testing.md", "tests"), CUDA_ARCHS=gpu, CUDA_LINEINFO=True)
    assert "tests.xml: 2 passed." in project.scons("check").output
    output = project.fails("memcheck")
    assert "1 passed, 1 failed (tests/a under memcheck)" in output and "Invalid __global__ write" in output, (
        output
    )
