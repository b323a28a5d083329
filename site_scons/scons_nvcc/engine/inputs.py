"""From the files that a compiler read to the Stamp of its output."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar, cast

from ..base.files import read_if_there
from ..base.fingerprint import file_status
from .disk import Disk, lines
from .edits import vanished, was_edited, was_moved
from .include_path import IncludePath, Owner, ways_into
from .includes import Include, directives, tested_names
from .pasted_names import definitions, library_may_paste, pasted_names, project_may_paste
from .stamp import Lookup, Stamp, system_digest

Parsed = TypeVar("Parsed")


class Inputs:
    """`listed` are the paths in a dependency file, and `defines` the values of the -D flags."""

    def __init__(
        self, listed: Iterable[str], path: IncludePath, disk: Disk, defines: Sequence[str] = ()
    ) -> None:
        self._path, self._disk = path, disk
        self._read: dict[Owner, list[str]] = {owner: [] for owner in Owner}
        self._absent: list[str] = []
        owner_of = functools.cache(path.owner_of)
        for file in (os.path.join(disk.project.top, each) for each in listed):
            files = self._read[owner_of(os.path.dirname(file))] if os.path.isfile(file) else self._absent
            files.append(file)
        self._files = list(dict.fromkeys(map(disk.name_of, self._read[Owner.PROJECT])))
        self._system_names: set[str] = set()
        self._tree_names: set[str] = set()
        self._lookups = tuple(self._all_lookups(_as_header(defines)))

    def stamp(self) -> Stamp:
        """The Stamp of the inputs. The caller fills in `output_digest`."""
        names = _as_lines(self._system_names)
        return Stamp(
            output_digest="",
            files={name: self._disk.digest(name) for name in (*self._files, *self._twins())},
            lookups=self._lookups,
            system_names=names,
            system_digest=system_digest(names, self._disk, self._path.system),
            tree_names=_as_lines(self._tree_names),
        )

    def renew_copies(self) -> bool:
        """True if the compiler read an outdated copy in a variant folder, or missed one that was not made."""
        originals_read = set(map(self._disk.path_of, self._files))
        missed = [name for name in self._found() if self._disk.path_of(name) not in originals_read]
        return any([self._disk.renew_copy(name) for name in (*self._files, *missed)])  # noqa: C419

    def edited(
        self, compile_began: float, signed: float, editable_trees: Sequence[str], unlisted: Sequence[str]
    ) -> list[str]:
        """The files that may not be what the compiler read. Ask after `stamp`, so that no edit is missed."""
        disk, project = self._disk, self._disk.project
        own = list(dict.fromkeys([*self._read[Owner.PROJECT], *map(disk.path_of, self._files)]))
        unlisted_files = filter(os.path.isfile, map(disk.path_of, unlisted))
        found = [path for path in (*map(disk.path_of, self._found()), *unlisted_files) if path not in own]
        found = [path for path in found if not project.is_generated(path)]
        trees = tuple(os.path.join(os.path.realpath(folder), "") for folder in editable_trees)
        in_trees = [path for path in self._read[Owner.TREE] if os.path.realpath(path).startswith(trees)]
        # These were hashed before this compile began, so every edit since the signing counts.
        seen_earlier = [*found, *in_trees, *self._read[Owner.SYSTEM]]
        return [
            *(path for path in own if was_edited(path, compile_began)),
            *(path for path in seen_earlier if was_edited(path, signed)),
            *was_moved([*own, *found], compile_began),
            *vanished(self._absent, [path for paths in self._read.values() for path in paths], compile_began),
        ]

    def _twins(self) -> list[str]:
        """gcc skips a header that equals one with `#pragma once`, as if it were read. An edit ends that."""
        disk, read = self._disk, set(self._files)
        unread = [
            name
            for name in self._found()
            if name not in read and not disk.project.is_generated(disk.path_of(name))
        ]
        sizes = {_size(path) for paths in self._read.values() for path in paths} if unread else ()
        return [name for name in unread if _size(disk.path_of(name)) in sizes]

    def _found(self) -> list[str]:
        return list(dict.fromkeys(name for lookup in self._lookups for name in lines(lookup.found)))

    def _all_lookups(self, defines: bytes) -> Iterator[Lookup]:
        """Where a new file would change the compile. Also collects the names of system and tree headers."""
        path = self._path
        searched = [*path.quoted, *path.folders]
        # A quoted name is first looked for beside the file that has it.
        beside = sorted({os.path.dirname(name) or os.curdir for name in self._files})
        own = self._names(Owner.PROJECT, searched)
        self._tree_names.update(*self._names(Owner.TREE, path.trees).values())
        self._system_names.update(*self._names(Owner.SYSTEM, path.system).values())
        outside_names = self._tree_names | self._system_names
        tested = {
            os.path.normpath(name) for file in self._library_files() for name in _parsed(tested_names, file)
        }
        unread = self._other_names({name for names in own.values() for name in names}, outside_names, defines)
        self._system_names.update(tested, unread)
        # A project's header can be shadowed in any folder that is searched before its own.
        groups = [(names, [*beside, *searched[:index]]) for index, names in sorted(own.items())]
        # A name that was only tested can appear anywhere.
        groups.append((unread, [*beside, *searched]))
        # A header from outside the project can be shadowed in any of the project's include folders.
        groups.append((outside_names | tested, searched))
        for names, folders in groups:
            if names and folders:
                lookup = Lookup(_as_lines(names), _as_lines(map(self._disk.name_of, folders)), "")
                yield replace(lookup, found=self._disk.find(lookup.names, lookup.folders))

    def _names(self, owner: Owner, folders: Sequence[str]) -> dict[int, set[str]]:
        """The names by which its files may have been included, by the index of the folder that has them."""
        real = [os.path.realpath(folder) for folder in folders]
        ways = functools.cache(lambda folder: list(ways_into(folder, real)))
        names: dict[int, set[str]] = {}
        for folder, file_name in map(os.path.split, self._read[owner]):
            for index, below in ways(folder):
                names.setdefault(index, set()).add(os.path.normpath(os.path.join(below, file_name)))
        return names

    def _other_names(self, own: set[str], outside: set[str], defines: bytes) -> set[str]:
        """The names in the project's files that `_names` may lack.

        Those are what `__has_include` tests, a quoted name of a system header, and a name that gcc has
        replaced by the header's real path, as it does in an -isystem folder.
        """
        parsed = {name: _parsed(directives, self._disk.path_of(name)) for name in self._files}
        read = set(self._files)

        def is_known(include: Include, folder: str) -> bool:
            name = os.path.normpath(os.fsdecode(include.name))
            is_beside = os.path.normpath(os.path.join(folder, name)) in read
            return not include.every_match and (
                name in own or (is_beside if include.quoted else name in outside)
            )

        unknown = [
            include
            for name, found in parsed.items()
            for include in found.includes
            if not is_known(include, os.path.dirname(name))
        ]
        in_macros = [each for found in (directives(defines), *parsed.values()) for each in found.in_macros]
        names = {os.path.normpath(os.fsdecode(each.name)) for each in unknown}
        guesses = {os.path.normpath(os.fsdecode(each.name)) for each in in_macros}
        if not any(found.probes_a_macro for found in parsed.values()):
            has_macro = any(found.includes_a_macro for found in parsed.values())
            guesses = {name for name in guesses if has_macro and (os.pardir in name or name in outside)}
        guesses |= self._pasted_names(defines)
        return names | {name for name in guesses if not self._is_an_output(name)}

    def _pasted_names(self, defines: bytes) -> set[str]:
        own, libraries = self._read[Owner.PROJECT], self._library_files()
        if not (
            any(_parsed(project_may_paste, path) for path in own)
            or any(_parsed(library_may_paste, path) for path in libraries)
        ):
            return set()
        parsed = [definitions(defines), *(_parsed(definitions, path) for path in (*own, *libraries))]
        return set(map(os.path.normpath, pasted_names(parsed)))

    def _library_files(self) -> list[str]:
        return [*self._read[Owner.TREE], *self._read[Owner.SYSTEM]]

    def _is_an_output(self, name: str) -> bool:
        """A macro may hold any text, such as the name of the program."""
        project = self._disk.project
        folders = {*self._path.quoted, *self._path.folders, *map(os.path.dirname, self._files)}
        paths = (os.path.normpath(os.path.join(project.top, folder, name)) for folder in folders)
        return any(map(project.is_generated, paths))


def _size(path: str) -> str:
    return file_status(path).partition(" ")[0]


def _parsed(parse: Callable[[bytes], Parsed], path: str) -> Parsed:
    return cast(Parsed, _parsed_once(parse, path, file_status(path)))


# Most compiles of a build read the same headers. The status keeps an answer from outliving an edit.
@functools.cache
def _parsed_once(parse: Callable[[bytes], object], path: str, status: str) -> object:
    return parse(read_if_there(path) or b"")


def _as_header(defines: Sequence[str]) -> bytes:
    pairs = (define.split("=", 1) if "=" in define else (define, "1") for define in defines)
    return os.fsencode("".join(f"#define {name} {value}\n" for name, value in pairs))


def _as_lines(items: Iterable[str]) -> str:
    return "\n".join(sorted(set(items)))
