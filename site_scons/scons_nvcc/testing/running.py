"""Running one test program to its verdict. No process of it is left afterwards."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import IO

from ..base.errors import CudaError
from ..base.machine import processes_with
from ..base.system import kill_with_children
from .results import FAILED, PASSED, SKIPPED, Result

SANITIZERS = ("memcheck", "racecheck", "initcheck", "synccheck")
_SKIP_STATUS, _FINDING_STATUS = 77, 86
# racecheck's warnings leave the exit status alone.
_FINDING = re.compile(r"^=+ \w+ SUMMARY: [1-9].*", re.MULTILINE)
_NO_CUDA_CALL = "terminated before first instrumented API call"
_POLL_SECONDS, _KEPT_BYTES = 0.05, 256 << 10


@dataclass(frozen=True)
class Test:
    name: str
    argv: tuple[str, ...]
    environ: Mapping[str, str]
    timeout: float | None
    sanitizer: tuple[str, str] | None = None
    """The path of compute-sanitizer, and its tool."""


def run_test(test: Test, was_interrupted: Callable[[], bool]) -> Result:
    argv, started = list(test.argv), time.monotonic()
    if test.sanitizer:
        argv[:0] = [test.sanitizer[0], "--tool", test.sanitizer[1], "--error-exitcode", str(_FINDING_STATUS)]
    try:
        status, output = _run(argv, test, was_interrupted)
    except OSError as error:
        return Result(test.name, FAILED, f"cannot run {argv[0]}: {error.strerror}")
    result = Result(test.name, FAILED, seconds=time.monotonic() - started, output=output)
    if test.sanitizer and _NO_CUDA_CALL in output:  # the sanitizer then hides the program's own status
        alone = run_test(replace(test, sanitizer=None), was_interrupted)
        unchecked = replace(result, reason="the sanitizer saw no CUDA call, and so checked nothing")
        return unchecked if alone.verdict == PASSED else alone
    if status is None:
        return replace(result, reason=f"it did not end in {test.timeout:g} seconds")
    if test.sanitizer and (_FINDING.search(output) or status == _FINDING_STATUS):
        return replace(result, reason=f"{test.sanitizer[1]} found errors")
    if status == _SKIP_STATUS:
        last_line = [line for line in output.splitlines() if line.strip() and not line.startswith("=====")][
            -1:
        ]
        return replace(result, verdict=SKIPPED, reason=": ".join([f"exit status {status}", *last_line])[:200])
    if status:
        how = f"exit status {status}" if status > 0 else f"signal {-status}, {signal.strsignal(-status)}"
        return replace(result, reason=how)
    return replace(result, verdict=PASSED)


def _run(argv: Sequence[str], test: Test, was_interrupted: Callable[[], bool]) -> tuple[int | None, str]:
    """The status is None after a timeout. A file takes the output, since a pipe would wait for orphans."""
    name, mark, status = "SCONS_NVCC_TEST", os.urandom(8).hex(), None
    deadline = time.monotonic() + (test.timeout or float("inf"))
    with tempfile.TemporaryFile() as file:
        process = subprocess.Popen(
            argv,
            env={**test.environ, name: mark},
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
        try:
            while status is None and time.monotonic() < deadline:
                if was_interrupted():
                    raise CudaError("Interrupted.")
                with contextlib.suppress(subprocess.TimeoutExpired):
                    status = process.wait(_POLL_SECONDS)
        finally:
            kill_with_children(process)
            for number in processes_with(f"{name}={mark}"):  # they have left its process group
                with contextlib.suppress(OSError):
                    os.kill(number, signal.SIGKILL)
            process.wait()
        return status, _start_and_end(file)


def _start_and_end(file: IO[bytes]) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    data = file.read(_KEPT_BYTES)
    if size > 2 * _KEPT_BYTES:
        data += b"\n[%d bytes are left out]\n" % (size - 2 * _KEPT_BYTES)
        file.seek(size - _KEPT_BYTES)
    return (data + file.read()).decode(errors="replace")
