"""Order, memory and idle cores. The stand-in logs when each compile starts and ends."""

import os

import pytest

from scons_nvcc.engine.scheduling import LANES, lanes_needed

LOG = "env['ENV']['STANDIN_LOG'] = 'log'\n"
FOUR_CORES = "import scons_nvcc.base.machine as m; m.usable_cores = lambda: 4\n"


def events(project):
    lines = (project / "log").read_text().splitlines()
    os.unlink(project / "log")
    return [line.strip() for line in lines]


@pytest.mark.long
def test_the_longest_compile_starts_first(graph):
    graph.sconstruct(LOG + "env.StaticLibrary('k', ['a.cu', 'b.cu', 'c.cu'], CPPDEFINES=ARGUMENTS.get('d'))")
    graph.write("a.cu", "")
    graph.write("b.cu", "STANDIN_SLEEPS 3")
    graph.write("c.cu", "template <class T> struct S;\n" * 20)
    graph.scons("libk.a")
    assert events(graph)[0] == "start c.cu.o", "by the estimate"
    assert graph.is_up_to_date("libk.a")
    graph.scons("libk.a", "d=X")
    assert events(graph)[0] == "start b.cu.o", "by the recorded time"
    assert graph.run("ar", "t", "libk.a").output.split() == ["a.cu.o", "b.cu.o", "c.cu.o"]


def test_heavy_files_take_turns_while_other_jobs_go_on(graph):
    graph.sconstruct(
        LOG + "env.CudaRule('*.cu', memory='6G'); env.Object(['a.cu', 'b.cu'])\n"
        "env.Command('z', [], 'until test -e waiting; do sleep 0.05; done; touch go z')",
        CUDA_MEMORY="10G",
    )
    for name in ("a.cu", "b.cu"):
        graph.write(name, "STANDIN_WAITS STANDIN_SLEEPS 0.3")  # until the other job has had a worker
    graph.scons("-j2")
    assert [event.split()[0] for event in events(graph)] == ["start", "end", "start", "end"]


@pytest.mark.long
@pytest.mark.parametrize(("budget", "together"), [("1M", False), ("64G", True)])
def test_a_recorded_peak_counts(graph, budget, together):
    body = LOG + "env.Object(['a.cu', 'b.cu'], CPPDEFINES=ARGUMENTS.get('d'))"
    graph.sconstruct(body, CUDA_MEMORY=budget)
    for name in ("a.cu", "b.cu"):
        graph.write(name, "#ifdef SLOW\nSTANDIN_SLEEPS 1.5\n#endif\n")
    graph.scons()
    events(graph)
    graph.scons("-j2", "d=SLOW")
    assert events(graph)[1].startswith("start") == together


@pytest.mark.parametrize(
    ("jobs", "rule", "expected"),
    [
        ("-j1", "1G", ""),
        ("-j2", "1G", " --threads=2"),
        ("-j8", "1G", " --threads=3"),
        ("-j8", "4G", " --threads=2"),
    ],
)
def test_one_file_borrows_idle_cores(graph, jobs, rule, expected):
    graph.sconstruct(
        FOUR_CORES + LOG + f"env.CudaRule('a.cu', memory='{rule}'); env.Object('a.cu')",
        CUDA_ARCHS="80 86 90",
        CUDA_MEMORY="10G",
    )
    graph.write("a.cu", "")
    graph.scons(jobs)
    assert events(graph)[0] == f"start a.cu.o{expected}"


@pytest.mark.parametrize("asked", ["threads=8", "flags='-t 8'"])
def test_threads_stay_within_the_memory(graph, asked):
    body = f"env.CudaRule('a.cu', {asked}, memory='3G'); env.Object('a.cu')"
    graph.sconstruct(LOG + body, CUDA_ARCHS="75 80 86 90", CUDA_MEMORY="8G")
    graph.write("a.cu", "")
    assert "a.cu is compiled with --threads=2 and not 8" in graph.scons().output
    assert events(graph)[0] == "start a.cu.o --threads=2"


@pytest.mark.long
def test_the_job_count_may_be_set_after_a_configure_check(graph):
    graph.sconstruct(
        "env.CudaRule('a.cu', flags='-DA'); checks = env.Configure()\n"
        "assert checks.TryCompile('int x;', '.cu'); checks.Finish(); SetOption('num_jobs', 2)\n"
        + LOG
        + "env.Object(['a.cu', 'b.cu'])"
    )
    for name in ("a.cu", "b.cu"):
        graph.write(name, "STANDIN_SLEEPS 2")
    assert "matches no CUDA source" not in graph.scons().output
    assert [event.split()[0] for event in events(graph)] == ["start", "start", "end", "end"]


def test_no_core_is_borrowed_beside_another_job(graph):
    other = "env.Command('a', [], 'until test -e waiting; do sleep 0.05; done; touch go a')\n"
    graph.sconstruct(FOUR_CORES + LOG + other + "env.Object('b.cu')", CUDA_ARCHS="80 90")
    graph.write("b.cu", "STANDIN_WAITS")
    graph.scons("-j2")
    assert events(graph)[0] == "start b.cu.o"


def test_lanes_never_hold_more_than_the_budget():
    assert lanes_needed(1, 100, 8) == 0 and lanes_needed(500, 100, 1) == LANES
    assert all(LANES // lanes_needed(memory, 100, 100) * memory <= 100 for memory in range(2, 101))
