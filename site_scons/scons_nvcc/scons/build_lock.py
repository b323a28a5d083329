"""One build of CUDA targets at a time, among those that share a .sconsign.

Otherwise one build could archive the object that another has just written with other flags.
"""

from __future__ import annotations

import contextlib
import threading
import time
from typing import BinaryIO

from SCons.Script import GetOption

from ..base.errors import CudaError
from ..base.files import digest
from ..base.locks import lock_file
from ..base.system import process_and_ancestors, try_lock
from . import compat, patches
from .session import once, session

_POLL_SECONDS = 0.05


class _HeldByAncestor(Exception):
    pass


class BuildLock:
    def __init__(self) -> None:
        self._held: contextlib.ExitStack | None = None
        self._acquiring = threading.Lock()
        patches.after_writing_signatures(self._release)

    def hold(self) -> None:
        """Until this build ends. Raises CudaError if Ctrl-C ends the wait."""
        if self._held or compat.is_reading() or GetOption("no_exec") or GetOption("question"):
            return
        with self._acquiring:
            if not self._held:
                self._held = self._acquire()
                if compat.has_read_signatures():
                    patches.reread_signatures()

    def _acquire(self) -> contextlib.ExitStack:
        held, names = contextlib.ExitStack(), process_and_ancestors()
        path = f"{compat.signatures_path()}.nvcc.lock"
        while True:
            try:
                file = held.enter_context(lock_file(path, lambda file: _wait_for(file, names[1:])))
                file.truncate(0)
                file.write(names[0].encode())
            except _HeldByAncestor as holder:  # the builds that it starts take turns among themselves
                path += f".{digest(str(holder).encode())[:8]}"
                continue
            except OSError:  # nobody can build in a read-only folder
                pass
            return held

    def _release(self) -> None:
        if self._held:
            self._held.close()
        self._held = None


@once
def build_lock() -> BuildLock:
    return BuildLock()


def _wait_for(file: BinaryIO, ancestors: list[str]) -> bool | None:
    while (is_locked := try_lock(file)) is False:
        file.seek(0)
        if (holder := file.read().decode(errors="replace")) in ancestors:
            raise _HeldByAncestor(holder)
        if holder:
            session().notice(
                f"waiting for another build in this folder (process {holder.split()[0]}) to end."
            )
        if compat.was_interrupted():
            raise CudaError("Interrupted while waiting for another build.")
        time.sleep(_POLL_SECONDS)
    return is_locked
