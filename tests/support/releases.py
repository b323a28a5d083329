"""The released commits, and projects that can be built with a release's code or with today's."""

import io
import os
import re
import subprocess
import tarfile
from pathlib import Path

import pytest

from .project import ROOT, Project

RELEASES = [
    "e687bc1cf788bb9f5c8b16321bc1a6bae7e96aec",
    "60ee17b8ddfe41e007a390dd32aad75e35b4fcc3",
]

# The package is also installed, so a wrong search path would go unnoticed without this.
_SITE_INIT = """
import atexit, sys

@atexit.register
def print_package():
    for name, module in list(sys.modules.items()):
        if name.rpartition('.')[2] == 'scons_nvcc':
            print('Package used:', module.__file__)
"""


def unpack(release, folder):
    """Write the release's files, from this repository's history."""
    done = subprocess.run(["git", "archive", release], cwd=ROOT, capture_output=True)
    if done.returncode:
        pytest.fail(
            f"The released commit {release} is not in this checkout. Use a git clone, and in a "
            f"shallow one run `git fetch --unshallow`. git said: {done.stderr.decode()}",
            pytrace=False,
        )
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder, **({"filter": "data"} if hasattr(tarfile, "data_filter") else {}))
    return folder


class VersionedProject(Project):
    """A project whose every build checks which copy of the package it used."""

    def __init__(self, folder, cache, nvcc):
        super().__init__(folder, cache)
        self.environ["NVCC"] = str(nvcc)
        self.write("site_scons/site_init.py", _SITE_INIT)

    def scons(self, *arguments, code=ROOT, **environ):
        """Build with the checkout at `code`, by default today's."""
        path = os.pathsep.join([str(code / "site_scons"), self.environ["PYTHONPATH"]])
        run = super().scons(*arguments, PYTHONPATH=path, **environ)
        used = {Path(file).resolve() for file in re.findall(r"^Package used: (.*)", run.output, re.MULTILINE)}
        assert used == {(code / "site_scons/scons_nvcc/__init__.py").resolve()}, run.output
        return run

    def missing(self, names):
        """Those of the files, given as one text, that are absent or empty."""
        return [
            name for name in names.split() if not ((self / name).is_file() and (self / name).stat().st_size)
        ]
