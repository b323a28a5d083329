"""What ninja's rules run. The export stores a step for each output, and `main` carries one out."""

from __future__ import annotations

import functools
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..base.errors import CudaError
from ..base.files import digest, remove
from ..base.machine import usable_cores
from ..engine.compile_job import run_compile_job
from ..engine.disk import Disk, lines
from ..engine.job import CompileJob, Job, JobContext, run_and_record
from ..engine.record import read_record
from ..engine.stamp import Stamp
from ..link.device_link import DeviceLink
from ..toolchain.toolkit import OUTPUT_VARIABLES
from .depfiles import write_depfile

TARGET_VARIABLE, FOLDER_VARIABLE = "_SCONS_NVCC_NINJA_TARGET", "_SCONS_NVCC_NINJA_FOLDER"
REGENERATE = ""
"""In place of an output: the step that writes build.ninja again."""
_DECIDE_THE_OUTPUT = ("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", *OUTPUT_VARIABLES)


@dataclass(frozen=True)
class StoredProject:
    """An `engine.disk.Project`, as the export found it."""

    top: str
    repositories: Sequence[str]
    generated: Collection[str]
    checked_in: Collection[str]
    variant_folders: Mapping[str, str]
    """The source folder behind each variant folder with duplicate=True. Both end with a slash."""

    def is_generated(self, path: str) -> bool:
        return os.path.normpath(path) in self.generated

    def is_in_the_build(self, path: str) -> bool:
        return path in self.generated or path in self.checked_in

    def declared_in(self, folder: str) -> Iterable[str]:
        return ()  # a step looks at the disk only once its inputs are there

    def original_of(self, path: str) -> str | None:
        path = os.path.join(os.path.normpath(path), "")
        folder = max(filter(path.startswith, self.variant_folders), key=len, default=None)
        return folder and os.path.normpath(self.variant_folders[folder] + path[len(folder) :])


@dataclass(frozen=True)
class RunJob:
    job: CompileJob | DeviceLink
    from_shell: tuple[str, ...]
    """The variables of its ENV that are copies of the shell's. They may be secret, so they are not stored."""
    scanned: tuple[str, ...]
    """Its source and headers. SCons would renew their copies in a variant folder."""
    tools: tuple[str, ...]

    @staticmethod
    def of(job: CompileJob | DeviceLink, scanned: tuple[str, ...], tools: tuple[str, ...]) -> RunJob:
        copied = [name for name, text in job.environ.items() if os.environ.get(name) == text]
        from_shell = tuple(name for name in copied if name not in _DECIDE_THE_OUTPUT)
        stored = {name: text for name, text in job.environ.items() if name not in from_shell}
        return RunJob(replace(job, environ=stored), from_shell, scanned, tools)


@dataclass(frozen=True)
class RunSCons:
    """The run of SCons that wrote build.ninja, again."""

    argv: tuple[str, ...]
    folder: str
    environ: Mapping[str, str | None]
    """Only the variables that the tool reads, with None for those that were not set."""


class _Console:
    def notice(self, text: str) -> None:
        self.print(f"scons-nvcc: {text}\n")

    warn_of_growth = notice

    def print(self, text: str) -> None:
        sys.stderr.buffer.write(text.encode(errors="replace"))


def depfile_of(folder: str, output: str) -> str:
    return os.path.join(folder, f"{digest(os.fsencode(output))[:16]}.d")


def stamped_inputs(stamp: Stamp, job: Job, disk: Disk) -> tuple[list[str], list[str]]:
    """The files that a Stamp covers, and the paths that must stay absent."""
    path = job.include_path
    searches = [(lookup.names, lookup.folders) for lookup in stamp.lookups]
    searches.append((stamp.system_names, "\n".join(path.system)))
    found = [name for search in searches for name in lines(disk.find(*search))]
    found += lines(disk.find(stamp.tree_names, "\n".join(path.trees)))
    top = os.path.join(disk.project.top, "")
    present = [disk.path_of(name).removeprefix(top) for name in (*stamp.files, *found)]
    if not stamp.is_complete:
        present.append(f"{job.output}.incomplete")
    return present, [each for search in searches for each in _absent(*search, disk)]


def _absent(names: str, folders: str, disk: Disk) -> Iterator[str]:
    """A folder that does not exist stands for all that could be in it."""
    for folder in lines(folders):
        for name in lines(names):
            path = disk.path_of(os.path.join(folder, name))
            if not os.path.exists(path):
                while not os.path.exists(os.path.dirname(path)):
                    path = os.path.dirname(path)
                yield path


def main() -> None:
    """The arguments are the file of steps and an output. Any others only tell ninja that the step changed."""
    path, output = sys.argv[1:3]
    try:
        step, project = _load(path, output)
        if isinstance(step, RunJob):
            _run_job(step, project, os.path.dirname(path))
        else:
            _run_scons(step, output, os.path.dirname(path))
    except (CudaError, OSError) as error:
        sys.exit(f"scons-nvcc: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


class _Unpickler(pickle.Unpickler):
    """After an upgrade, ninja runs REGENERATE from the old file, which may name classes that are gone."""

    def find_class(self, module: str, name: str) -> Any:
        try:
            return super().find_class(module, name)
        except (ImportError, AttributeError):
            return type(name, (), {})


def _load(path: str, output: str) -> tuple[RunJob | RunSCons, StoredProject]:
    try:
        with open(path, "rb") as file:
            steps, project = _Unpickler(file).load()
        if isinstance(step := steps[output], (RunJob, RunSCons)):
            return step, project
    except (OSError, EOFError, LookupError, pickle.UnpicklingError):
        pass
    raise CudaError(f"{path} is lost, or is not that of this build.ninja. Run scons again.")


def _run_job(step: RunJob, project: StoredProject, folder: str) -> None:
    from_shell = {name: os.environ[name] for name in step.from_shell if name in os.environ}
    job, disk = replace(step.job, environ={**step.job.environ, **from_shell}), Disk(project)
    for name in step.scanned:
        disk.renew_copy(name)
    threads = job.threads if isinstance(job, CompileJob) else None
    threads = 1 if threads is None else threads or usable_cores()
    context = JobContext(project, _Console(), time.time(), read_record(job.output), threads)
    run = functools.partial(run_compile_job, job) if isinstance(job, CompileJob) else job.run
    record = run_and_record(job, run, context)
    inputs, absent = stamped_inputs(record.stamp, job, Disk(project))
    write_depfile(folder, depfile_of(folder, job.output), job.output, [*inputs, *step.tools], absent)


def _run_scons(step: RunSCons, output: str, folder: str) -> None:
    environ = {name: text for name, text in {**os.environ, **step.environ}.items() if text is not None}
    depfile = depfile_of(folder, output)
    if output != REGENERATE:
        environ.update({TARGET_VARIABLE: output, FOLDER_VARIABLE: folder})
        remove(depfile)
    if status := subprocess.run(step.argv, cwd=step.folder, env=environ).returncode:
        sys.exit(status)
    if output != REGENERATE and not os.path.exists(depfile):
        raise CudaError(f"SCons did not build {output}. Run scons to write build.ninja again.")
