"""Hashes, atomic writes, and JSON files whose checksum shows damage."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Callable
from typing import Any


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_digest(path: str) -> str | None:
    """The SHA-256 of a file, or None when it cannot be read."""
    hasher = hashlib.sha256()
    try:
        with open(path, "rb", buffering=0) as file:
            while block := file.read(1 << 16):
                hasher.update(block)
    except OSError:
        return None
    return hasher.hexdigest()


def read_if_there(path: str) -> bytes | None:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read()
    return None


def remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


def write_atomically(path: str, data: bytes) -> None:
    partial = f"{path}.{os.urandom(6).hex()}.partial"  # containers share process ids
    try:
        with open(partial, "wb") as file:
            file.write(data)
        os.replace(partial, path)
    except BaseException:
        remove(partial)
        raise


def write_checked(path: str, version: int, content: object) -> None:
    """Store JSON below a line that holds the format's version and a checksum."""
    body = json.dumps(content, separators=(",", ":")).encode()
    write_atomically(path, _heading(version, body) + b"\n" + body)


def read_checked(path: str, version: int, parse: Callable[[bytes], object] = json.loads) -> Any:
    """What `write_checked` stored, or None when it is absent, damaged or of another version."""
    try:
        with open(path, "rb", buffering=0) as file:
            heading, _, body = file.read().partition(b"\n")
    except OSError:
        return None
    return parse(body) if heading == _heading(version, body) else None


def _heading(version: int, body: bytes) -> bytes:
    return f"scons-nvcc {version} {digest(body)}".encode()


def is_utf16(text: bytes) -> bool:
    """With a byte order mark, or without one if it starts with ASCII."""
    return bool(re.match(rb"\xff\xfe|\xfe\xff|\x00?(?:[\t-~]\x00){4}", text))


def is_within(path: str, *folders: str) -> bool:
    """Whether it is one of the folders, or below one. Only the text counts."""
    return os.path.join(path, "").startswith(tuple(os.path.join(folder, "") for folder in folders))
