"""`scons_nvcc.progress(env)`, in a log and on a terminal."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scons_nvcc.progress.estimate import Running, Waiting, fitted, seconds_left, status_text
from support.docs import example
from support.project import kernel, scons_command
from support.terminal import run_on_terminal, screen

# A compile waits here until the test has seen what it waits for, however slow the machine is.
GATE = "#!/bin/sh\nfor _ in $(seq {tenths}); do [ -e open ] && break; sleep 0.1; done\n{then}\n"
WARNS = "__global__ void k() { int unused; }"
STATUS = r"\d+ of \d+ done"


def in_a_log(project, *arguments):
    run = project.run(*scons_command(), *arguments, TERM="xterm")
    assert run.status == 0 and "\x1b" not in run.output and "\r" not in run.output, run.output
    return [line for line in run.output.splitlines() if not line.startswith("scons: ")]


def on_a_terminal(project, *arguments, until=STATUS, tenths=600, then='exec "$@"', succeeds=True, **environ):
    project.write("gate", GATE.format(tenths=tenths, then=then)).chmod(0o755)
    (project / "open").unlink(missing_ok=True)

    def watch(written):
        if re.search(until, written):
            project.write("open", "")

    environ = {**project.environ, "TERM": "xterm", "NO_COLOR": "", **environ}
    status, written = run_on_terminal([*scons_command(), *arguments], project.folder, environ, watch)
    assert (status == 0) == succeeds and "Traceback" not in written, written
    return written


def gated(project, body):
    project.sconstruct(f"scons_nvcc.progress(env)\n{body}", NVCC_LAUNCHER=str(project / "gate"))


@pytest.mark.long
def test_a_log_gets_one_plain_counted_line_a_step(project):
    project.write("k.cu", kernel())
    project.write("main.cpp", "int main() {}")
    project.sconstruct(
        example("building.md", "progress")
        + "env.Program('first', 'main.cpp')\n"
        + "env.Program('second', 'main.o', LIBS=['k'], LIBPATH=['.'])\n"
        + "env.StaticLibrary('k', 'k.cu')\n"
        + "env.PTX('k.cu')\n"
    )
    steps = ["Compiling main.o", "Linking first", "Compiling k.cu.o", "Archiving libk.a", "Linking second"]
    assert in_a_log(project, "-Q", "-n", "first", "second") == steps
    assert in_a_log(project, "first", "second") == [f"[{n}/5] {step}" for n, step in enumerate(steps, 1)]
    assert in_a_log(project) == ["[4/6] Compiling k.sm_80.ptx"]
    assert in_a_log(project) == []
    (project / "first").unlink()
    assert project.run(*scons_command(), "-s").output == ""


def test_a_project_keeps_its_own_texts_and_printer_and_rebuilds_nothing(graph):
    graph.write("a.c", "int a;")
    graph.sconstruct("""
        env['CCCOMSTR'] = 'CC $SOURCE'
        env['PRINT_CMD_LINE_FUNC'] = lambda text, *_: print('>', text)
        for _ in range(int(ARGUMENTS.get('calls', 0))):
            scons_nvcc.progress(env)
        env.StaticLibrary('a.c')
    """)
    assert in_a_log(graph, "calls=2") == ["> [1/2] CC a.c", "> [2/2] Archiving liba.a"]
    assert graph.is_up_to_date()


@pytest.mark.long
def test_a_terminal_shows_what_is_running_and_keeps_only_the_steps(project):
    project.write("a.cu", kernel())
    project.write("b.cu", WARNS)
    gated(project, "env.PTX(['a.cu', 'b.cu'])")
    both = r"\x1b\[1;36m0 of 2 done: \w.sm_80.ptx \d+s, \w.sm_80.ptx ([2-9]|\d\d)s"
    written = on_a_terminal(project, "-j2", until=both)
    assert re.search(both, written), written
    lines = [line for line in screen(written) if not line.startswith("scons: ")]
    assert sorted(lines[:2]) == ["[1/2] Compiling a.sm_80.ptx", "[2/2] Compiling b.sm_80.ptx"]
    assert lines[2].startswith("b.cu(1): warning") and not re.search(STATUS, "\n".join(lines))

    # Both took over two seconds, and that was recorded.
    project.write("a.cu", kernel(factor=3))
    project.write("b.cu", kernel())
    written = on_a_terminal(project, NO_COLOR="1")
    assert re.search(r"\r0 of 2 done, about \d+s left: a.sm_80.ptx \d+s", written), written
    assert not re.search(r"\x1b\[[\d;]*m", written)


@pytest.mark.parametrize(
    "ending", ["echo wrong; exit 1", "kill -INT $PPID $$"], ids=["failed", "interrupted"]
)
def test_a_build_that_ends_badly_leaves_no_line_behind(graph, ending):
    graph.write("k.cu", kernel())
    gated(graph, "env.PTX('k.cu')")
    written = on_a_terminal(graph, then=ending, succeeds=False)
    assert re.search(STATUS, written) and not re.search(STATUS, "\n".join(screen(written))), written


def test_what_another_program_prints_is_not_mixed_into_the_line(graph):
    graph.write("k.cu", kernel())
    noise = "@while [ ! -e open ]; do sleep 0.1; done; echo hi; touch $TARGET"
    gated(graph, f"env.PTX('k.cu')\nenv.Command('noise', [], {noise!r})")
    assert "hi" in screen(on_a_terminal(graph, "-j2"))


@pytest.mark.parametrize(
    ("arguments", "term", "steps"),
    [
        (["-Q"], "xterm", ["Compiling k.sm_80.ptx"]),
        (["-s"], "xterm", []),
        ([], "dumb", ["[1/1] Compiling k.sm_80.ptx"]),
    ],
)
def test_a_terminal_that_was_asked_for_less(graph, arguments, term, steps):
    graph.write("k.cu", kernel())
    gated(graph, "env.PTX('k.cu')")
    written = on_a_terminal(graph, *arguments, tenths=12, TERM=term)
    assert "\x1b" not in written
    assert [line for line in screen(written) if not line.startswith("scons: ")] == steps


def test_the_estimate():
    running = [Running("a.o", 10, 40), Running("b.o", 70, 20)]
    assert seconds_left(running, [], [], jobs=8) == 30
    assert seconds_left(running, [Waiting(None, 1), Waiting(60, 0.5)], [], jobs=2) == (30 + 40 + 30) / 2
    assert seconds_left([Running("a.o", 1, None)], [], [], jobs=1) is None
    assert seconds_left([Running("a.o", 1, None)], [], [5], jobs=1) == 4
    assert status_text(3, 9, running, 125) == "3 of 9 done, about 2m05s left: b.o 1m10s, a.o 10s"


@given(st.text("a核\x1b\n\u0301"), st.integers(0, 20))
def test_the_line_is_exactly_as_wide_as_the_terminal(text, width):
    line = fitted(text, width)
    assert line.isprintable() and len(line) + line.count("核") - line.count("\u0301") == width
