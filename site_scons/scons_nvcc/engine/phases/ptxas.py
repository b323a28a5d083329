"""ptxas, which reads the PTX and, for a line table, the time and size of each source."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence

from .plan import INPUT, Phase
from .runner import PhaseResult, Runner

PTX_FILE_DIRECTIVE = re.compile(rb'\.file\s+\d+\s+"(.*)"(.*)')


def reuse_or_run_ptxas(runner: Runner, phase: Phase) -> PhaseResult:
    sources = [name for name, _ in PTX_FILE_DIRECTIVE.findall(phase.read(INPUT))]
    if any(b"\\" in name for name in sources):  # an escaped name, which cannot be looked up as it is
        return PhaseResult(runner.run(phase.argv))
    before = _times_and_sizes(sources)
    key = runner.phase_key(phase, before)
    return runner.reuse_or_run(key, phase, is_storable=lambda: _times_and_sizes(sources) == before)


def _times_and_sizes(paths: Sequence[bytes]) -> dict[bytes, tuple[int, int]]:
    found = {}
    for path in paths:
        with contextlib.suppress(OSError):
            status = os.stat(path)
            found[path] = (status.st_mtime_ns, status.st_size)
    return found
