"""Running one nvcc command, phase by phase where that is possible. It leaves a whole output or none."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..base.errors import CudaError
from ..base.files import digest, read_if_there, remove, write_atomically
from ..base.process import run
from ..base.system import NOT_IN_TEMPORARY_FOLDERS, TEMPORARY_VARIABLES, decode_names, with_temporary_folder
from ..cuda.formats import elf, fatbin
from ..cuda.measures import Cost
from ..toolchain.command import DEPFILE_SUFFIX
from . import depfile
from .beside_output import locked, remove_temporaries
from .launchers import launcher_environ
from .outcome import Outcome
from .slots import Spare


@dataclass(frozen=True)
class Invocation:
    argv: tuple[str, ...]
    environ: Mapping[str, str]
    output: str
    cache_root: str
    tools_fingerprint: str
    threads: int = 1
    behind_launcher: bool = False
    reuse_declined: str = ""
    """The setting that rules out phase reuse, as a sentence. If empty, reuse is tried."""
    whole_phases_only: bool = False
    kept_folder: str = ""
    """The --keep-dir in `argv`."""
    launcher_keys: tuple[str, str] = ("", "")
    """See `launcher_environ`."""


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
    """That reason is not among the project's settings."""


def compile(invocation: Invocation, spare: Spare | None = None) -> Result:
    started, clock = time.time(), time.monotonic()
    # nvcc leaves megabytes in TMPDIR when it is killed.
    with temporary_folder(invocation.environ) as folder:
        outcome, reuse_declined, is_general = _run(invocation, folder, spare or Spare())
    finished, output = outcome.finished, None if outcome.finished.status else outcome.output
    if finished.status > 0 and outcome.disk_was_full:  # cicc crashes without a word
        finished = replace(finished, output=finished.output + b"No space left on device\n")
    if output is not None:
        _check_whole(invocation.output, outcome)
        if outcome.phases:
            write_atomically(invocation.output, output)
    return Result(
        finished.status,
        finished.text,
        Cost(started, time.monotonic() - clock, finished.peak_bytes, outcome.phases),
        None if output is None else digest(output),
        None if outcome.depfile is None else tuple(depfile.listed_files(decode_names(outcome.depfile))),
        reuse_declined,
        is_general,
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


def _run(invocation: Invocation, folder: str, spare: Spare) -> tuple[Outcome, str, bool]:
    argv, environ, declined = invocation.argv, dict(invocation.environ), invocation.reuse_declined
    if not invocation.behind_launcher:  # a launcher's server outlives the folder
        environ = with_temporary_folder(environ, folder)
    is_general = False
    if not declined:
        from . import phases  # a build with nothing to do never needs them
        from .phases.store import size_limit

        reuse = phases.Reuse(
            invocation.cache_root,
            invocation.tools_fingerprint,
            invocation.threads,
            spare,
            invocation.whole_phases_only,
            size_limit(os.environ),
        )
        try:
            return phases.run_phases(argv, environ, reuse), "", False
        except phases.Declined as reason:
            declined, is_general = str(reason), phases.declines_every_file(argv, environ, reuse)
    archs = {word.partition(",")[0] for word in argv if word.startswith("-gencode=")}
    invocation = replace(invocation, threads=invocation.threads + spare.borrow_for_good(len(archs) - 1))
    return _run_plain(invocation, launcher_environ(environ, *invocation.launcher_keys)), declined, is_general


def _run_plain(invocation: Invocation, environ: Mapping[str, str]) -> Outcome:
    output, listing = invocation.output, invocation.output + DEPFILE_SUFFIX
    threads = [f"--threads={invocation.threads}"] if invocation.threads > 1 else []
    with locked(output) as lock:
        remove(output)
        remove(listing)
        if invocation.kept_folder:
            shutil.rmtree(invocation.kept_folder, ignore_errors=True)
            os.makedirs(invocation.kept_folder, exist_ok=True)
        status = 1
        try:
            finished = run(
                [*invocation.argv, *threads], environ, lock=None if invocation.behind_launcher else lock
            )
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
