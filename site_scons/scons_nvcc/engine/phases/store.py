"""The results of phases on disk: bounded, private, and either whole or absent.

Nothing here raises once the store is open. Whatever goes wrong is a miss.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import shutil
import zlib
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from ...base.cache import cache_folder
from ...base.files import digest, read_if_there, remove, write_atomically
from ...base.system import lock
from ...base.values import size_in_bytes

FOLDER = "phases-2"
_UNTRUSTED_FOLDER = "phases-1"  # its entries may hold wrong code
SIZE_VARIABLE = "SCONS_NVCC_STORE_SIZE"
LIMIT_BYTES = 4 << 30
# Each first digit of a key has a folder with its share of the limit, so that a write lists only that one.
_BUCKETS = 16
_BLOCK_BYTES = 4096
# Not the process id, which is the same in two containers.
_THIS_BUILD = os.urandom(8).hex()


def size_limit(environ: Mapping[str, str]) -> int:
    value = environ.get(SIZE_VARIABLE, "").strip()
    return size_in_bytes(SIZE_VARIABLE, value) if value else LIMIT_BYTES


class Store:
    def __init__(self, cache_root: str, limit_bytes: int = LIMIT_BYTES) -> None:
        """Raises OSError when there is no folder that only this user can write to."""
        self._folder = cache_folder(cache_root, FOLDER)
        self._bucket_bytes = limit_bytes // _BUCKETS
        status = os.stat(self._folder)
        if status.st_uid != os.geteuid():
            raise PermissionError(errno.EACCES, "It belongs to another user", self._folder)
        if status.st_mode & 0o077:
            os.chmod(self._folder, 0o700)
        shutil.rmtree(os.path.join(cache_root, _UNTRUSTED_FOLDER), ignore_errors=True)

    def get(self, key: str) -> dict[str, bytes] | None:
        path = self._path(key)
        heading, _, packed = (read_if_there(path) or b"").partition(b"\n")
        if heading != _heading(key, packed):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        sizes, _, content = zlib.decompress(packed).partition(b"\n")
        parts = {}
        start = 0
        for name, size in json.loads(sizes).items():
            parts[name] = content[start : start + size]
            start += size
        return parts

    def put(self, key: str, parts: Mapping[str, bytes]) -> None:
        sizes = json.dumps({name: len(part) for name, part in parts.items()}).encode()
        packed = zlib.compress(b"".join([sizes, b"\n", *parts.values()]), 1)
        if len(packed) > self._bucket_bytes:
            return
        with contextlib.suppress(OSError):
            path = self._made_path(key)
            write_atomically(path, _heading(key, packed) + b"\n" + packed)
            self._trim(os.path.dirname(path))

    @contextlib.contextmanager
    def locked(self, key: str) -> Iterator[BinaryIO | None]:
        """Wait for any other job of this build that works on `key`. The next job can read the yielded file.

        Other builds are not waited for: one that is suspended would hold this one up.
        """
        path = f"{self._path(key)}.{_THIS_BUILD}.lock"
        with contextlib.ExitStack() as stack:
            lock_file: BinaryIO | None = None
            with contextlib.suppress(OSError):
                self._made_path(key)
                lock_file = stack.enter_context(open(path, "a+b", buffering=0))
                lock(lock_file)
                stack.callback(remove, path)
                lock_file.seek(0)
            yield lock_file

    def _path(self, key: str) -> str:
        return os.path.join(self._folder, key[0], key)

    def _made_path(self, key: str) -> str:
        path = self._path(key)
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        return path

    def _trim(self, bucket: str) -> None:
        """Remove the least recently used. What a killed build left behind ages out the same way."""
        files = []
        for entry in os.scandir(bucket):
            with contextlib.suppress(OSError):  # Another build is trimming too.
                status = entry.stat()
                files.append((status.st_mtime_ns, max(status.st_size, _BLOCK_BYTES), entry.path))
        total = 0
        for _, size, path in sorted(files, reverse=True):
            total += size
            if total > self._bucket_bytes:
                remove(path)


def _heading(key: str, packed: bytes) -> bytes:
    return f"scons-nvcc {FOLDER} {key} {digest(packed)}".encode()
