"""Content hashes of compilers and header trees, worked out again only when a file's status changes."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator

from .cache import recall, remember
from .files import digest, file_digest
from .system import change_time_ns


def file_status(path: str) -> str:
    """Text that changes whenever the file does. Its time of modification alone can be set back."""
    try:
        status = os.stat(path)
    except OSError:
        return "absent"
    return f"{status.st_size} {status.st_mtime_ns} {change_time_ns(path, status)} {status.st_ino}"


def files_status(paths: Iterable[str]) -> str:
    return digest(" ".join(map(file_status, paths)).encode())


def walk(folder: str, enter: Callable[[str], bool] = lambda folder: True) -> Iterator[str]:
    """Every file below a folder, in a fixed order. Links are followed last, and their loops end."""
    entered: set[tuple[int, int]] = set()
    folders, links = [folder], list[str]()
    while folders or links:
        current = (folders or links).pop()
        try:
            status = os.stat(current)
            if (status.st_dev, status.st_ino) in entered:
                continue
            entered.add((status.st_dev, status.st_ino))
            entries = sorted(os.scandir(current), key=lambda entry: entry.name)
        except OSError:
            continue
        for entry in entries:
            try:
                is_folder, is_file = entry.is_dir(), entry.is_file()
            except OSError:  # a link to itself
                continue
            if is_folder and entry.name != ".git" and enter(entry.path):
                (links if entry.is_symlink() else folders).append(entry.path)
            elif is_file:
                yield entry.path


def tree_fingerprint(folder: str, cache_root: str) -> str:
    """A hash of the names and contents below a folder, wherever that folder is."""
    folder = os.path.abspath(folder)
    paths = list(walk(folder))
    return _remembered(("tree", folder), paths, [path[len(folder) :] for path in paths], cache_root)


def files_fingerprint(paths: list[str], cache_root: str) -> str:
    """A hash of the contents of some files, whatever their names."""
    return _remembered(("files", paths), paths, [""] * len(paths), cache_root)


def _remembered(question: object, paths: list[str], names: list[str], cache_root: str) -> str:
    state = digest(os.fsencode("\0".join([files_status(paths), *names])))
    known = recall(cache_root, question)
    if known and known["state"] == state:
        return str(known["fingerprint"])
    lines = (f"{name} {file_digest(path)}" for name, path in zip(names, paths))
    fingerprint = digest(os.fsencode("\0".join(lines)))[:32]
    remember(cache_root, question, {"state": state, "fingerprint": fingerprint})
    return fingerprint
