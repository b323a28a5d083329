"""cicc, which compiles the device pass to PTX and writes the stub that the host compile includes.

Where it can, it runs in two halves (halves.py). The front end runs after any edit, but the optimiser, which
takes most of the time, only if the bitcode has changed.
"""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ...base.files import digest, read_if_there, remove
from ...base.process import Finished
from .halves import can_split, front_end_command, optimiser_command, optimiser_flags
from .plan import FATBIN_NAME, MODULE_ID, OPTIMISER, OUTPUT, STUB, Phase
from .ptxas import PTX_FILE_DIRECTIVE
from .runner import PhaseResult, Runner, is_quiet_success, restore, timed, written_files
from .self_test import halves_pass_self_test

_ERROR = re.compile(rb"(?i): (catastrophic |internal )?error\b|errors? detected")
_OPTIMISER_KEY = "key of the optimiser's entry"


@dataclass(frozen=True)
class _FrontEnd(PhaseResult):
    optimiser_key: str = ""
    optimiser_entry: Mapping[str, bytes] | None = None
    """If the front end was reused, and so has left no bitcode."""


class Cicc:
    """`begin` leaves the stub and the module id, and `finish` the PTX."""

    def __init__(self, runner: Runner, phase: Phase, may_split: bool) -> None:
        self._runner, self._phase = runner, phase
        self._bitcode = runner.private_path(f"{os.path.basename(phase.files[OUTPUT])}.bc")
        self._may_split = may_split and can_split(runner.plan, phase)
        self._front_end_lock, self._optimiser_lock = threading.Lock(), threading.Lock()
        self._guess: tuple[bytes, PhaseResult] | None = None
        self._optimised: PhaseResult | None = None
        self._has_begun = False

    def has_not_begun(self) -> bool:
        return not self._has_begun

    def begin_with_guess(self, module_id: bytes) -> None:
        """While cudafe++ still runs. `begin` does the work again if the real id is another."""
        with self._front_end_lock:
            if not self._has_begun:
                path = f"{self._bitcode}.guessed_id"
                Path(path).write_bytes(module_id)
                self._guess = module_id, timed(lambda: self._begin(self._phase.with_files({MODULE_ID: path})))

    def go_on_with_guess(self) -> None:
        """If cudafe++ takes longer than the front end, the optimiser starts too."""
        with self._optimiser_lock:
            if not self._has_begun and self._guess and isinstance(self._guess[1], _FrontEnd):
                self._optimised = self._optimise(self._guess[1])

    def begin(self) -> PhaseResult:
        with self._front_end_lock:
            self._has_begun = True
            if self._guess:
                module_id, step = self._guess
                if step.finished.status < 0 or module_id == self._phase.read(MODULE_ID):
                    return step
            with self._optimiser_lock:
                self._optimised = None
                return timed(lambda: self._begin(self._phase))

    def finish(self, begun: PhaseResult) -> tuple[PhaseResult, PhaseResult | None]:
        """The steps of the front end and the optimiser, or the step of a whole cicc and None."""
        if not isinstance(begun, _FrontEnd):
            return begun, None
        with self._optimiser_lock:
            optimised = self._optimised or self._optimise(begun)
        if is_quiet_success(optimised.finished) or optimised.finished.status < 0:
            return begun, optimised
        # The bitcode has no line numbers, so only a whole cicc words the optimiser's message as nvcc does.
        # It writes all but the PTX elsewhere, since later phases may be reading the front end's files.
        phase = self._phase
        others = [option for option, path in phase.files.items() if path in phase.writes and option != OUTPUT]
        aside = phase.with_files({option: f"{self._bitcode}.{option.strip('-')}" for option in others})
        spent = begun.finished.seconds + optimised.finished.seconds
        return timed(lambda: self._run_whole(aside, self._runner.phase_key(phase)), spent), None

    def _begin(self, phase: Phase) -> PhaseResult:
        runner, key = self._runner, self._runner.phase_key(phase)

        def work() -> PhaseResult:
            if entry := runner.store.get(key):
                return _restore(phase, entry)
            if self._may_split and halves_pass_self_test(runner, phase):
                return self._front_end(phase, runner.key(key, "front end")) or self._run_whole(phase, key)
            return self._run_whole(phase, key)

        return runner.exclusively(key, work)

    def _front_end(self, phase: Phase, key: str) -> PhaseResult | None:
        """None after an error, since only a whole cicc gives nvcc's exit status."""
        runner = self._runner
        # The bitcode is large and is not stored, so this entry is of use only with the optimiser's.
        entry = runner.store.get(key)
        if entry and (optimised := runner.store.get(entry[_OPTIMISER_KEY].decode())):
            return _FrontEnd(_restore(phase, entry).finished, True, entry[_OPTIMISER_KEY].decode(), optimised)
        remove(self._bitcode)
        finished = runner.run(front_end_command(phase, self._bitcode))
        if finished.status < 0:
            return PhaseResult(finished)
        bitcode = read_if_there(self._bitcode)
        if finished.status or not bitcode or _ERROR.search(finished.output):  # it may exit with 0 after one
            return None
        optimiser_key = runner.key(OPTIMISER, optimiser_flags(phase), digest(bitcode))
        self._save(key, phase, finished, {_OPTIMISER_KEY: optimiser_key.encode()})
        return _FrontEnd(finished, False, optimiser_key)

    def _optimise(self, front_end: _FrontEnd) -> PhaseResult:
        runner, phase, key = self._runner, self._phase, front_end.optimiser_key

        def work() -> PhaseResult:
            if entry := front_end.optimiser_entry or runner.store.get(key):
                return restore(phase, entry)
            finished = runner.run(optimiser_command(phase, self._bitcode))
            if finished.status == 0:  # with a message, the entry only spares the next compile this attempt
                runner.save(key, phase, finished, {} if finished.output else written_files(phase, [OUTPUT]))
            return PhaseResult(finished)

        return timed(lambda: runner.exclusively(key, work))

    def _run_whole(self, phase: Phase, key: str) -> PhaseResult:
        finished = self._runner.run(phase.argv)
        if finished.status == 0:
            ptx = phase.read(OUTPUT)
            has_file_times = any(rest.strip() for _, rest in PTX_FILE_DIRECTIVE.findall(ptx))
            if not has_file_times:
                self._save(key, phase, finished, {OUTPUT: ptx})
        return PhaseResult(finished)

    def _save(self, key: str, phase: Phase, finished: Finished, parts: Mapping[str, bytes]) -> None:
        files = written_files(phase, [STUB, MODULE_ID])
        if STUB in files:
            for option in (STUB, FATBIN_NAME):
                files[STUB] = files[STUB].replace(phase.quoted(option), _placeholder(option))
            if b'.stub.c"' in files[STUB] or b'.fatbin.c"' in files[STUB]:
                return  # it spells one of those names in another way
        self._runner.save(key, phase, finished, {**files, **parts})


def _restore(phase: Phase, entry: dict[str, bytes]) -> PhaseResult:
    if STUB in entry:
        for option in (STUB, FATBIN_NAME):
            entry[STUB] = entry[STUB].replace(_placeholder(option), phase.quoted(option))
    return restore(phase, entry)


def _placeholder(option: str) -> bytes:
    """Stands in a stored stub for the name of a temporary file."""
    return b"\0%s\0" % option.encode()
