"""The `scons-nvcc` command, in a project."""

import os
import shlex
import sys

from .project import scons_command

COMMAND = (sys.executable, "-m", "scons_nvcc.cli.main")


def command(project, *arguments, **environ):
    run = project.run(*COMMAND, *arguments, **environ)
    assert "Traceback" not in run.output, run.output
    return run


def shell(project, script, **environ):
    """Run lines from the manual, with `scons` and `scons-nvcc` on PATH."""
    for name, argv in (("scons", scons_command()), ("scons-nvcc", COMMAND)):
        program = project.program(f"../commands/{name}", f'exec {shlex.join(argv)} "$@"')
    return project.run(
        "sh", "-ec", script, PATH=f"{os.path.dirname(program)}:{project.environ['PATH']}", **environ
    )
