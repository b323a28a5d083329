"""Running the tasks of one compile side by side, with the outcome of running its phases in order."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from ..slots import Spare

_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Task:
    index: int
    """Of its phase in the plan."""
    after: frozenset[Hashable]
    perform: Callable[[], int | None]
    """Returns the exit status, if it has one."""
    is_wanted: Callable[[], bool] = lambda: True


def run_in_order(tasks: Mapping[Hashable, Task], threads: int, spare: Spare) -> tuple[int, int]:
    """Perform the tasks, the first ones first, until one gives a status other than 0.

    Returns how many phases nvcc would have started, and the status. Those before a failed one still run,
    since nvcc would have shown their messages, unless a signal ended it.
    """
    end = 1 + max(task.index for task in tasks.values())
    waiting, done, borrowed, failure = dict(tasks), set[Hashable](), 0, 0
    running: dict[Future[int | None], Hashable] = {}
    with ThreadPoolExecutor(len(tasks)) as pool:
        while True:
            ready = [
                name
                for name, task in waiting.items()
                if task.index < end and task.after <= done and task.is_wanted()
            ]
            while ready and (len(running) < threads + borrowed or spare.borrow()):
                if len(running) >= threads + borrowed:
                    borrowed += 1
                name = ready.pop(0)
                running[pool.submit(waiting.pop(name).perform)] = name
            while borrowed and len(running) < threads + borrowed:
                borrowed -= 1
                spare.give_back()
            if not running:
                return end, failure
            for future in wait(running, _POLL_SECONDS if ready else None, FIRST_COMPLETED).done:
                name, status = running.pop(future), future.result() or 0
                done.add(name)
                if status and (not failure or tasks[name].index < end):
                    end, failure = tasks[name].index + 1, status
                if status < 0:
                    waiting.clear()
