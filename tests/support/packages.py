"""Wheels, as a user builds, repairs and installs them."""

import os
import sys

from support.docs import example


def succeeds(project, *argv, **environ):
    done = project.run(*argv, **environ)
    assert done.status == 0, done.output
    return done.output


def wheel_from_pip(project, *options, **environ):
    succeeds(project, sys.executable, "-m", "pip", "wheel", "--no-deps", "-wdist", *options, ".", **environ)
    (wheel,) = (project / "dist").glob("*.whl")
    return wheel


def repaired_and_installed(project, wheel, also_on_path=""):
    """With the manual's command. Returns the Python of a new environment, which can read `also_on_path`."""
    top, path = wheel.parents[1], os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    succeeds(project, "sh", "-ec", example("python.md", "auditwheel"), cwd=top, PATH=path)
    (repaired,) = (top / "wheelhouse").glob("*manylinux*.whl")
    assert repaired.stat().st_size < 5 << 20
    python = top.parent / "new/bin/python"
    succeeds(project, sys.executable, "-m", "venv", "--without-pip", python.parents[1])
    succeeds(project, sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", repaired)
    (next(python.parents[1].glob("lib/*/site-packages")) / "more.pth").write_text(also_on_path)
    return python
