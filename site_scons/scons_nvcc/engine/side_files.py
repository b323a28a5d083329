"""The files that flags such as `--keep` and `--coverage` make the compilers write beside an output."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from ..base.files import remove, write_atomically
from ..toolchain import command
from .disk import Project
from .job import CompileJob
from .record import Record


def remove_side_files(last: Record | None, project: Project) -> None:
    """Those of an output's last compile, which the next one may not write."""
    for path in last.side_files if last else ():
        if path.endswith(command.KEPT_SUFFIX):
            shutil.rmtree(path, ignore_errors=True)
        elif not project.is_in_the_build(os.path.abspath(path)):
            remove(path)


def gather_side_files(job: CompileJob, project: Project) -> tuple[str, ...]:
    """Their paths. Kept files also go where nvcc would put them, where the next compile may replace them."""
    paths = command.side_files(job.output, job.user, job.host_flags, job.kind in command.OBJECT_KINDS)
    if kept := command.kept_folder(job.output, job.user):
        paths.append(kept)
        for name in sorted(os.listdir(kept)):
            path = os.path.normpath(os.path.join(job.user.keep_dir or "", name))
            if not project.is_in_the_build(os.path.abspath(path)):
                write_atomically(path, Path(kept, name).read_bytes())
                paths.append(path)
    return tuple(paths)
