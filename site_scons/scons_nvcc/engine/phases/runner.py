"""What the phases of one compile share: running a program, and keeping its result in the store."""

from __future__ import annotations

import os
import shutil
import signal
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from ...base.files import digest, remove
from ...base.process import Finished, run
from .options import LINE_TABLES
from .plan import INPUT, MODULE_ID, Phase, Plan
from .store import Store

MESSAGES = "messages"
"""An entry of the store has this part, and the phase's files under the options that name them."""


@dataclass(frozen=True)
class PhaseResult:
    """The outcome of one phase."""

    finished: Finished
    reused: bool = False


@dataclass(frozen=True)
class Runner:
    plan: Plan
    environ: Mapping[str, str]
    store: Store
    common_key: object
    """Part of every key: the contents of the compilers, and the variables that they read."""
    lock: BinaryIO | None = None
    """Held if the plan's files are beside the output."""

    def key(self, *inputs: object) -> str:
        return digest(ascii((self.common_key, inputs)).encode())

    def phase_key(self, phase: Phase, *more: object) -> str:
        """The program, its flags, and every byte that it reads."""
        reads = [option for option in (INPUT, MODULE_ID) if phase.reads(option)]
        paths: list[str] = []
        if not LINE_TABLES.isdisjoint(phase.flags):  # debug information holds paths
            named = (path for option, path in phase.files.items() if option != MODULE_ID)
            paths = [os.getcwd(), *(path for path in named if "tmpxft_" not in path)]
        contents = [digest(phase.read(option)) for option in reads]
        return self.key(phase.name, phase.flags, sorted(phase.files), contents, paths, more)

    def private_path(self, name: str) -> str:
        return os.path.join(self.environ["TMPDIR"], name)

    def run(self, argv: Sequence[str]) -> Finished:
        finished = run(argv, self.environ, lock=self.lock)
        # cudafe++ and cicc catch SIGINT and SIGTERM, and then exit as if the source had an error.
        if (finished.status, finished.output.strip()) == (4, b"Compilation terminated."):
            return replace(finished, status=-signal.SIGINT)
        return finished

    def reuse_or_run(
        self, key: str, phase: Phase, is_storable: Callable[[], bool] = lambda: True
    ) -> PhaseResult:
        def work() -> PhaseResult:
            if entry := self.store.get(key):
                return restore(phase, entry)
            finished = self.run(phase.argv)
            if finished.status == 0 and is_storable():
                self.save(key, phase, finished, written_files(phase, phase.files))
            return PhaseResult(finished)

        return self.exclusively(key, work)

    def save(self, key: str, phase: Phase, finished: Finished, parts: Mapping[str, bytes]) -> None:
        names = (os.fsencode(os.path.basename(path)) for path in phase.files.values())
        if any(name in finished.output for name in names):
            return  # The next compile gives its files other names.
        if has_room([self.private_path(""), *phase.writes]):
            self.store.put(key, {MESSAGES: finished.output, **parts})

    def exclusively(self, key: str, work: Callable[[], PhaseResult]) -> PhaseResult:
        """Of the jobs that need one result at the same moment, one makes it and the others reuse it."""
        with self.store.locked(key) as lock_file:
            if lock_file and lock_file.read():  # Ctrl-C ended the job that this one waited for.
                return PhaseResult(Finished(-signal.SIGINT, b""))
            step = work()
            if lock_file and step.finished.status in (-signal.SIGINT, -signal.SIGTERM):
                lock_file.write(b"interrupted")
            return step


def timed(work: Callable[[], PhaseResult], earlier_seconds: float = 0) -> PhaseResult:
    """The step takes as long as the work, which includes its key and the store."""
    started = time.monotonic()
    step = work()
    seconds = earlier_seconds + time.monotonic() - started
    return replace(step, finished=replace(step.finished, seconds=seconds))


def written_files(phase: Phase, options: Iterable[str]) -> dict[str, bytes]:
    """The contents of those of these files that the phase has written. For PTX, there may be no module id."""
    written = set(filter(os.path.exists, phase.writes))
    return {option: phase.read(option) for option in options if phase.files.get(option) in written}


def restore(phase: Phase, entry: Mapping[str, bytes]) -> PhaseResult:
    """Write the files of an entry where the phase would have."""
    for option, path in phase.files.items():
        if option in entry:
            remove(path)  # It may be a hard link into a CacheDir.
            Path(path).write_bytes(entry[option])
    return PhaseResult(Finished(0, entry[MESSAGES]), reused=True)


def has_room(paths: Sequence[str]) -> bool:
    """On a full disk a compiler may write half a file and still succeed."""
    return all(shutil.disk_usage(os.path.dirname(path) or ".").free > 1 << 20 for path in paths)


def is_quiet_success(finished: Finished) -> bool:
    return finished.status == 0 and not finished.output
