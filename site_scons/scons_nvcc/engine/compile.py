"""Running one nvcc command, phase by phase where that is possible. It leaves a whole output or none."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ..base.errors import CudaError
from ..base.files import digest, read_if_there, remove, write_atomically
from ..base.process import run
from ..base.system import NOT_IN_TEMPORARY_FOLDERS, TEMPORARY_VARIABLES, decode_names, with_temporary_folder
from ..cuda.formats import elf, fatbin
from ..cuda.measures import Cost
from ..toolchain.command import DEPFILE_SUFFIX, kept_folder
from . import depfile
from .beside_output import locked, remove_temporaries
from .job import CompileJob, JobContext
from .launchers import launcher_environ, launcher_path
from .outcome import DeviceText, Outcome

if TYPE_CHECKING:
    from .phases import Reuse


@dataclass(frozen=True)
class Result:
    status: int
    messages: str
    cost: Cost
    output_digest: str | None
    """Of the bytes that this compile wrote, if any. Another build may have replaced them since."""
    files_read: tuple[str, ...] | None
    """None when the command wrote no dependency file."""
    reuse_declined: str
    """Why plain nvcc ran, as a sentence. Empty if it did not."""
    declines_every_file: bool = False
    """True if the toolkit or the machine rules out reuse, whatever the file and the settings."""
    device_texts: tuple[DeviceText, ...] = ()


def compile(job: CompileJob, context: JobContext) -> Result:
    started, clock = time.time(), time.monotonic()
    # nvcc leaves megabytes in TMPDIR when it is killed.
    with temporary_folder(job.environ) as folder:
        outcome, reuse_declined, is_general = _run(job, context, folder)
    finished, output = outcome.finished, None if outcome.finished.status else outcome.output
    if finished.status > 0 and outcome.disk_was_full:  # cicc crashes without a word
        finished = replace(finished, output=finished.output + b"No space left on device\n")
    if output is not None:
        _check_whole(job.output, outcome)
        if outcome.phases:
            write_atomically(job.output, output)
    return Result(
        finished.status,
        finished.text,
        Cost(started, time.monotonic() - clock, finished.peak_bytes, outcome.phases),
        None if output is None else digest(output),
        None if outcome.depfile is None else tuple(depfile.listed_files(decode_names(outcome.depfile))),
        reuse_declined,
        is_general,
        outcome.device_texts,
    )


def temporary_folder(environ: Mapping[str, str]) -> tempfile.TemporaryDirectory[str]:
    """In the first of the usual places whose name nvcc can take."""
    candidates = (*(environ.get(name, "") for name in TEMPORARY_VARIABLES), tempfile.gettempdir(), "/tmp")
    usable = (
        path
        for path in candidates
        if os.access(path, os.W_OK) and set(path).isdisjoint(NOT_IN_TEMPORARY_FOLDERS)
    )
    return tempfile.TemporaryDirectory(prefix="scons-nvcc-", dir=next(usable, None))


def _run(job: CompileJob, context: JobContext, folder: str) -> tuple[Outcome, str, bool]:
    """Returns the outcome, why plain nvcc ran if it did, and whether that holds for every file."""
    if job.reuse_declined:
        return _run_plain(job, context, folder), job.reuse_declined, False
    from . import phases  # a build with nothing to do never needs them

    environ, reuse = with_temporary_folder(job.environ, folder), reuse_for(job, context)
    try:
        return phases.run_phases(job.argv, environ, reuse), "", False
    except phases.Declined as reason:
        is_general = phases.declines_every_file(job.argv, environ, reuse)
        return _run_plain(job, context, folder), str(reason), is_general


def reuse_for(job: CompileJob, context: JobContext) -> Reuse:
    from .phases import Reuse
    from .phases.store import size_limit

    return Reuse(
        job.cache_root,
        job.toolkit.tools_fingerprint,
        context.threads,
        context.spare,
        job.whole_phases_only,
        size_limit(os.environ),
        keeps_device_texts=job.needs_declarations,
    )


def _plain_command(job: CompileJob, context: JobContext) -> list[str]:
    if job.custom_command:
        return list(job.custom_command)
    argv, threads = job.argv, context.threads
    if job.launcher:
        argv[0] = launcher_path(job)
    else:
        archs = {word.partition(",")[0] for word in argv if word.startswith("-gencode=")}
        threads += context.spare.borrow_for_good(len(archs) - 1)
    return [*argv, f"--threads={threads}"] if threads > 1 else argv


def _run_plain(job: CompileJob, context: JobContext, folder: str) -> Outcome:
    output, listing = job.output, job.output + DEPFILE_SUFFIX
    # A launcher may start a server, which outlives the temporary folder and must not inherit the lock.
    may_start_server = bool(job.launcher or job.custom_command)
    argv, environ = _plain_command(job, context), job.environ
    environ = launcher_environ(
        environ if may_start_server else with_temporary_folder(environ, folder), job, context, folder
    )
    with locked(output) as lock:
        remove(output)
        remove(listing)
        if kept := kept_folder(output, job.user):
            shutil.rmtree(kept, ignore_errors=True)
            os.makedirs(kept, exist_ok=True)
        status = 1
        try:
            finished = run(argv, environ, lock=None if may_start_server else lock)
            status = finished.status
            disk = shutil.disk_usage(os.path.dirname(output) or ".")
            is_full = disk.total > 0 and disk.free == 0
            return Outcome(finished, read_if_there(output), read_if_there(listing), disk_was_full=is_full)
        finally:
            remove(listing)
            if status:
                remove(output)
                remove_temporaries(output)


def _check_whole(path: str, outcome: Outcome) -> None:
    """On a full disk, nvcc, ptxas and fatbinary write what fits and succeed."""
    data = outcome.output or b""
    if outcome.depfile is None:  # a project's own command, which may write anything
        return
    is_cut = not data or elf.is_cut_short(data) or fatbin.is_cut_short(data)
    if outcome.disk_was_full or is_cut or depfile.is_cut_short(outcome.depfile):
        remove(path)
        raise CudaError(
            f"nvcc reported success, but {path} or its list of headers is cut short. A disk is probably "
            "full: free space in the build folder and in TMPDIR."
        )
