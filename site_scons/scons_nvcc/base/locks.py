"""A lock file that is there only while it is held."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import BinaryIO

from .files import remove
from .system import WINDOWS


@contextlib.contextmanager
def lock_file(path: str, acquire: Callable[[BinaryIO], bool | None]) -> Iterator[BinaryIO]:
    """`acquire` returns once it has the lock, or None where there are no locks."""
    while True:
        with open(path, "a+b", buffering=0) as file:
            # The process that held the lock has removed its file, and a third may have made a new one.
            if acquire(file) and not _is_at(file, path):
                continue
            try:
                yield file
            finally:
                if WINDOWS:  # it cannot remove an open file
                    file.close()
                remove(path)
            return


def _is_at(file: BinaryIO, path: str) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(file.fileno()), os.stat(path))
    return False
