"""The job slots of `-j`, so that one compile can borrow those that are idle."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..base.machine import child_count

_SETTLE_SECONDS = 0.1


class Spare:
    """Lends idle slots to one compile. This one has none."""

    def borrow(self) -> bool:
        return False

    def give_back(self) -> None:
        pass

    def borrow_for_good(self, wanted: int) -> int:
        """For a program that starts its own threads. Returns how many it got."""
        return 0


class Slots:
    def __init__(self, jobs: int, cores: int, memory_budget: int) -> None:
        self._jobs, self._cores, self._budget = jobs, min(jobs, cores), memory_budget
        self._changed = threading.Condition()
        self._threads = self._memory = self._borrowed_memory = 0

    @contextmanager
    def held(self, memory: int, is_only_job: bool = False) -> Iterator[Spare]:
        """Hold one slot, for a compile each of whose threads needs that much memory."""
        with self._changed:
            # Only what was borrowed can make a compile wait: SCons keeps the rest within the limits.
            self._changed.wait_for(lambda: self._has_room(memory))
            self.change(1, memory, is_borrowed=False)
        loan = _Loan(self, memory, 0 if is_only_job else _SETTLE_SECONDS)
        try:
            yield loan
        finally:
            self.change(-loan.count, memory)
            self.change(-1, memory, is_borrowed=False)

    def change(self, threads: int, memory: int, is_borrowed: bool = True) -> None:
        with self._changed:
            self._threads += threads
            self._memory += threads * memory
            if is_borrowed:
                self._borrowed_memory += threads * memory
            self._changed.notify_all()

    def has_idle(self, memory: int) -> bool:
        return self._threads < self._cores and self._memory + memory <= self._budget

    def lend(self, memory: int, is_running: bool) -> bool:
        children = child_count() if self.has_idle(memory) else None
        with self._changed:
            # Lend nothing while other jobs run: when one ends, SCons may start many that we cannot delay.
            our_children = self._threads if is_running else self._threads - 1
            if children is None or children > our_children or not self.has_idle(memory):
                return False
            self.change(1, memory)
            return True

    def _has_room(self, memory: int) -> bool:
        return self._threads < self._jobs and not (
            self._borrowed_memory and self._memory + memory > self._budget
        )


class _Loan(Spare):
    def __init__(self, slots: Slots, memory: int, delay: float) -> None:
        self._slots, self._memory, self.count = slots, memory, 0
        self._settled = time.monotonic() + delay  # SCons starts the other jobs that are ready

    def borrow(self) -> bool:
        is_lent = time.monotonic() >= self._settled and self._slots.lend(self._memory, is_running=True)
        if is_lent:
            self.count += 1
        return is_lent

    def give_back(self) -> None:
        self.count -= 1
        self._slots.change(-1, self._memory)

    def borrow_for_good(self, wanted: int) -> int:
        if wanted and self._slots.has_idle(self._memory):
            time.sleep(max(0, self._settled - time.monotonic()))
        while self.count < wanted and self._slots.lend(self._memory, is_running=False):
            self.count += 1
        return self.count
