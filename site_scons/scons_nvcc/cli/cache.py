"""`scons-nvcc cache`: list the user-level cache with sizes, or prune it."""

from __future__ import annotations

import argparse
import contextlib
import functools
import math
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..base.cache import cache_root
from ..base.errors import CudaError
from ..deps import store
from ..report.tables import size_text
from ..standalone.folder import build_folders

_DAY = 86400
# SCONS_NVCC_CACHE may name a folder that holds other things too. Only these, in any version, are ours.
_PARTS = {
    "dependencies": "dependencies in another format",
    "libraries": "links to a toolkit's libraries, and driver stubs",
    "phases": "results of compiler phases",
    "probes": "probe results of toolkits, and hashes of header trees",
    "zig": "Zig's standard library, parsed",
}


@dataclass(frozen=True)
class _File:
    path: str
    size: int
    mtime: float


@dataclass(frozen=True)
class _Item:
    title: str
    files: tuple[_File, ...]
    discard: Callable[[], bool] | None = None
    """Removes it as a whole, unless it is in use. Other items are pruned file by file."""

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def last_used(self) -> float:
        return max((file.mtime for file in self.files), default=0.0)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--prune", action="store_true", help="remove everything that no build is using now")
    parser.add_argument(
        "--older-than", type=_days, metavar="DAYS", help="with --prune: keep what was used more recently"
    )


def run(arguments: argparse.Namespace) -> int:
    days = arguments.older_than
    if days is not None and not arguments.prune:
        print("scons-nvcc cache: --older-than needs --prune.", file=sys.stderr)
        return 2
    root = cache_root(os.environ)
    try:
        if arguments.prune:
            _prune(root, math.inf if days is None else time.time() - days * _DAY)
        else:
            _list(root)
    except OSError as error:
        raise CudaError(f"Cannot use {error.filename or root}: {error.strerror}.") from None
    return 0


def _days(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of days")


def _list(root: str) -> None:
    print(root)
    total = 0
    for item in _items(root):
        day = time.strftime("%Y-%m-%d", time.localtime(item.last_used)) if item.files else ""
        print(f"{size_text(item.size):>10}  {day:10}  {item.title}")
        total += item.size
    print(f"{size_text(total):>10}  total")


def _prune(root: str, before: float) -> None:
    freed = 0
    for item in _items(root):
        if item.discard is None:
            for file in item.files:
                if file.mtime < before:
                    with contextlib.suppress(FileNotFoundError):
                        os.unlink(file.path)
                        freed += file.size
        elif item.last_used < before:
            if item.discard():
                freed += item.size
                print(f"Removed {item.title}")
            else:
                print(f"Kept {item.title}: a build is using it")
    print(f"Freed {size_text(freed)} in {root}")


def _items(root: str) -> Iterator[_Item]:
    for slot in store.slots(root):
        files = tuple(files_in(slot.path, *slot.scratch_folders()))
        yield _Item(slot.description(), files, functools.partial(store.discard, slot))
    for folder in build_folders(root):
        yield _Item(folder.description(), tuple(files_in(folder.path)), folder.discard)
    for name in sorted(os.listdir(root)) if os.path.isdir(root) else ():
        part = re.fullmatch(rf"({'|'.join(_PARTS)})-\d+", name)
        files = tuple(files_in(os.path.join(root, name))) if part and name != store.DEPENDENCIES else ()
        if part and files:
            yield _Item(f"{name}: {_PARTS[part[1]]}", files)


def files_in(*folders: str) -> Iterator[_File]:
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for path in (os.path.join(parent, name) for name in names):
                try:
                    status = os.lstat(path)
                except FileNotFoundError:  # a running build removed it
                    continue
                yield _File(path, status.st_size, status.st_mtime)
