"""A project's files as a compile finds them: through variant folders and Repositories.

A file below the top folder has a relative name, which is the same in every checkout.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse
from typing import Protocol

from ..base.files import file_digest, read_if_there, remove, write_atomically

_DIGEST_LENGTH = 16


class Project(Protocol):
    """What only the build system knows. Paths are absolute."""

    @property
    def top(self) -> str: ...
    @property
    def repositories(self) -> Sequence[str]: ...
    def is_generated(self, path: str) -> bool: ...
    def is_in_the_build(self, path: str) -> bool:
        """Whether it is generated, such as the k.o of k.cpp, or is a checked-in k.ptx that the build uses."""

    def declared_in(self, folder: str) -> Iterable[str]:
        """The names that the build knows in a folder. Some may be generated later."""

    def original_of(self, path: str) -> str | None:
        """Where a file or folder is copied from, if it is in a variant folder with duplicate=True."""


class Disk:
    """It remembers what it has seen, except of generated files, which may appear or change later."""

    def __init__(self, project: Project) -> None:
        self.project, self._top = project, os.path.join(project.top, "")
        self._repositories = [os.path.join(folder, "") for folder in project.repositories]
        self._digests: dict[str, str] = {}
        self._listings: dict[str, set[str]] = {}
        self._found: dict[tuple[str, str], str] = {}
        self._contents: dict[tuple[str, tuple[str, ...]], list[str]] = {}

    def name_of(self, path: str) -> str:
        """The reverse of `path_of`, for a file that is no copy."""
        path = without_dots(os.path.join(self._top, path))
        for top in (self._top, *self._repositories):
            name = os.path.join(path, "")[len(top) : -1] or os.curdir
            is_same = top is self._top or os.path.isdir(path) or self.path_of(name) == path
            if os.path.join(path, "").startswith(top) and is_same:
                return name
        return path

    def path_of(self, name: str) -> str:
        """The file whose bytes count: the original of a copy, or the one in a Repository."""
        path = self._original(os.path.join(self._top, name))
        if self._repositories and not os.path.exists(path):
            return next(filter(os.path.exists, self._in_repositories(path)), path)
        return path

    def digest(self, name: str) -> str:
        """Empty if there is no such file."""
        if (known := self._digests.get(name)) is None:
            path = self.path_of(name)
            known = (file_digest(path) or "")[:_DIGEST_LENGTH]
            if not self.project.is_generated(path):
                self._digests[name] = known
        return known

    def changed(self, digests: Mapping[str, str]) -> Iterator[str]:
        """The files that no longer have these digests. Most are headers that another output has checked."""
        unsure = [name for name, _ in filterfalse(self._digests.items().__contains__, digests.items())]
        return (name for name in unsure if self.digest(name) != digests[name])

    def find(self, names: str, folders: str) -> str:
        """The files that have one of the names in one of the folders. All three have an item a line."""
        if (known := self._found.get((names, folders))) is not None:
            return known
        by_first_part: dict[str, list[str]] = {}
        for name in lines(names):
            by_first_part.setdefault(os.path.normcase(name.partition(os.sep)[0]), []).append(name)
        candidates = (
            name if folder == os.curdir else os.path.join(folder, name)
            for folder in lines(folders)
            for part in self._listing(folder) & by_first_part.keys()
            for name in by_first_part[part]
        )
        paths = {name: self.path_of(name) for name in candidates}
        found = "\n".join(sorted(name for name, path in paths.items() if os.path.isfile(path)))
        if not any(map(self.project.is_generated, paths.values())):
            self._found[names, folders] = found
        return found

    def contents(self, names: str, folders: tuple[str, ...]) -> list[str]:
        """The name and the digest of each such file, in the order of the folders and without their paths."""
        if (names, folders) not in self._contents:
            self._contents[names, folders] = [
                f"{path[len(folder) :]} {self.digest(path)}"
                for folder in folders
                for path in lines(self.find(names, folder))
            ]
        return self._contents[names, folders]

    def renew_copy(self, name: str) -> bool:
        """True if it was an outdated copy. SCons renews only the copies that its scanners reach."""
        path = without_dots(os.path.join(self._top, name))
        original = self._original(path)
        if original == path or (content := read_if_there(original)) == read_if_there(path):
            return False
        if content is None:
            remove(path)
        else:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            write_atomically(path, content)
        return True

    def _original(self, path: str) -> str:
        while (original := self.project.original_of(path)) and not self.project.is_generated(path):
            path = original
        return path

    def _in_repositories(self, path: str) -> list[str]:
        return [top + path[len(self._top) :] for top in self._repositories if path.startswith(self._top)]

    def _listing(self, folder: str) -> set[str]:
        if folder not in self._listings:
            path, names = os.path.join(self._top, folder), {os.pardir, ""}  # "" starts an absolute name
            for each in dict.fromkeys([path, self._original(path)]):
                names.update(map(os.path.normcase, self.project.declared_in(each)))
                for place in (each, *self._in_repositories(each)):
                    with contextlib.suppress(OSError):
                        names.update(map(os.path.normcase, os.listdir(place)))
            self._listings[folder] = names
        return self._listings[folder]


def lines(text: str) -> list[str]:
    return text.split("\n") if text else []


def without_dots(path: str) -> str:
    """Without `..`, which after a symbolic link does not lead to the parent that the text names."""
    plain = os.path.normpath(path)
    with contextlib.suppress(OSError):
        if os.pardir not in path or os.path.samefile(path, plain):
            return plain
    return os.path.realpath(path)
