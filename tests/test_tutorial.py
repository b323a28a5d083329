"""docs/tutorial.md, followed step by step with the real nvcc."""

import json
import re
import shlex
import sys

import pytest

from support.project import ROOT, scons_command

PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
STEPS = re.findall(r"<!-- tutorial: (\w+) ?(\S*) -->\n```\w+\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def check_transcript(project, transcript):
    """Each `$ command` prints the lines below it, in any order."""
    for part in transcript.split("$ ")[1:]:
        command, *expected = part.splitlines()
        program, *arguments = shlex.split(command)
        run = project.run(*(scons_command() if program == "scons" else [program]), *arguments)
        assert (run.status, sorted(run.output.splitlines())) == (0, sorted(expected)), command


def cicc_was_reused(project, output):
    record = json.loads((project / f"{output}.nvcc").read_text().partition("\n")[2])
    return {phase["reused"] for phase in record["cost"]["phases"] if phase["name"] == "cicc"} == {True}


def test_every_block_after_the_installation_is_a_step():
    assert len(STEPS) == len(re.findall(r"^```\w", PAGE, re.MULTILINE)) - 1
    assert {action for action, _, _ in STEPS} == {"write", "append", "run", "launch"}


def follow(project, has_gpu):
    last_edit = ""
    for action, name, text in STEPS:
        if action == "run":
            check_transcript(project, text)
            if last_edit.startswith("//"):
                assert cicc_was_reused(project, "scale.cu.o")
            last_edit = ""
        elif action == "launch":
            if has_gpu:
                check_transcript(project, text.replace("python", f"{sys.executable} -B"))
        else:
            project.write(name, ((project / name).read_text() if action == "append" else "") + text)
            last_edit = text
    project.scons("-c")
    left = {path.name for path in project.folder.glob("[!.]*")}
    assert left == {"SConstruct", "factor.h", "scale.cu", "shift.cu", "try.py"}


@pytest.mark.slow
def test_the_tutorial(project):
    follow(project, has_gpu=False)


@pytest.mark.gpu
def test_the_tutorial_with_its_launch(project, gpu):
    pytest.importorskip("torch")
    follow(project, has_gpu=True)
