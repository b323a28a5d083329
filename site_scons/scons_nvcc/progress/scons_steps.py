"""The steps of this run: how many there are, and how far SCons has come. It changes no node."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterable

import SCons.Script

from ..builders import last_record
from ..scons import compat
from ..scons.protocols import Node
from ..scons.requested import files_to_build, is_built_file
from ..settings.unit import unit_of
from .estimate import Running, Waiting, seconds_left, status_text


class Steps:
    """A step is a file with a builder. One that is up to date counts as done."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._numbers: dict[Node, int] = {}
        """Each step that SCons has reached, with its place in the count."""
        self._all: set[Node] = set()
        self._expected: dict[Node, float | None] = {}
        """The recorded seconds of each CUDA compile that has not ended."""
        self._never_built: set[Node] = set()
        self._executing: set[Node] = set()
        self._started: dict[Node, float] = {}
        self._finished: list[float] = []
        self._stale = self._up_to_date = 0

    def reach(self, node: Node) -> None:
        """SCons's Progress calls this in its main thread, when it knows whether the node is out of date."""
        if not is_built_file(node):
            return
        is_stale = compat.is_executing(node)
        with self._lock:
            self._numbers.setdefault(node, len(self._numbers) + 1)
            if is_stale and not self._all:  # a build with nothing to do never pays for the walk
                self._plan([*self._numbers, *files_to_build()])
            if self._all:
                self._plan([node])
            if is_stale:
                self._executing.add(node)
            else:
                self._expected.pop(node, None)
            if unit_of(node) and node not in self._never_built:
                self._stale, self._up_to_date = self._stale + is_stale, self._up_to_date + (not is_stale)

    def mark(self, node: Node, is_starting: bool) -> None:
        with self._lock:
            if is_starting:
                self._started[node] = time.monotonic()
            else:
                self._finished.append(time.monotonic() - self._started.pop(node))
                self._expected.pop(node, None)

    def counter(self, nodes: Iterable[Node]) -> str:
        number = max((self._numbers.get(node, 0) for node in nodes), default=0)
        return f"[{number}/{len(self._all)}] " if number and self._all else ""

    def status(self) -> str:
        with self._lock:
            self._executing = {node for node in self._executing if compat.is_executing(node)}
            for node in [
                node for node in self._expected if node in self._numbers and node not in self._executing
            ]:
                del self._expected[node]  # it came from a CacheDir
            now, chance = time.monotonic(), self._stale / max(1, self._stale + self._up_to_date)
            running = [
                Running(node.name, now - at, self._expected.get(node)) for node, at in self._started.items()
            ]
            waiting = [
                Waiting(seconds, 1.0 if node in self._never_built or node in self._executing else chance)
                for node, seconds in self._expected.items()
                if node not in self._started
            ]
            left = seconds_left(running, waiting, self._finished, SCons.Script.GetOption("num_jobs"))
            return status_text(len(self._numbers) - len(self._executing), len(self._all), running, left)

    def _plan(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node not in self._all and unit_of(node):
                record = last_record(node)
                self._expected[node] = record.full_seconds if record else None
                if not os.path.exists(node.get_abspath()):
                    self._never_built.add(node)
            self._all.add(node)
