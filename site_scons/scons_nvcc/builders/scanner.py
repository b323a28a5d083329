"""The headers that a CUDA source may include, as SCons nodes, so that generated ones are built first.

Conditionals are ignored, since each architecture takes other branches. The scanner may miss a header, as with
`#include MACRO`. That makes no output stale: the Stamp has every file that the compiler read.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from typing import NamedTuple

from SCons.Node.FS import find_file

from ..engine.includes import SCAN_LIMIT, Include, check_readable, directives
from ..scons import compat
from ..scons.protocols import Folder, Node
from ..scons.session import once_final
from ..settings.compile_settings import Settings


class Headers(NamedTuple):
    all: list[Node]
    plain: frozenset[Node]
    """Those that SCons neither builds nor copies."""


def scan(source: Node, settings: Settings) -> Headers:
    path = settings.include_path
    return _scanner(path.quoted, path.folders).headers(source.rfile(), settings.header_flags.forced)


def read_source(node: Node) -> bytes:
    """What is on disk now. Under -n a variant folder's copy is never made."""
    for candidate in (node, node.srcnode()):
        with contextlib.suppress(OSError), open(candidate.rfile().get_abspath(), "rb", buffering=0) as file:
            return file.read() if os.fstat(file.fileno()).st_size <= SCAN_LIMIT else b""
    return b""


def file_size(node: Node) -> int:
    try:
        return os.path.getsize(node.get_abspath())
    except OSError:
        return 0


def find_node(name: str, folders: tuple[Folder, ...]) -> Node | None:
    """The file of that name in the first of the folders that has it, or will have."""
    try:
        node: Node | None = find_file(name, folders)
    except (TypeError, OSError, ValueError):  # the name is that of a folder, or of no file at all
        return None
    if node is None or node.has_builder() or node.rexists():
        return node and node.rfile()
    # SCons found a variant folder's copy of a deleted header, and has only now removed it.
    others = (find_node(name, (folder,)) for folder in folders) if len(folders) > 1 else ()
    return next(filter(None, others), None)


class _Scanner:
    """Scans along one include path, and remembers what it found there."""

    def __init__(self, quoted: tuple[Folder, ...], folders: tuple[Folder, ...]) -> None:
        self._top, self._quoted, self._folders = compat.top_folder(), quoted, folders
        self._included: dict[Node, tuple[Node, ...]] = {}
        self._closures: dict[tuple[Node, ...], Headers] = {}

    def headers(self, source: Node, forced: Iterable[str]) -> Headers:
        roots = [
            node for name in forced for node in self._resolve(Include(os.fsencode(name), True), self._top)
        ]
        found = self._closure((*roots, *self._includes_of(source)))
        if source in found.all:
            return Headers([node for node in found.all if node is not source], found.plain - {source})
        return found

    def _closure(self, roots: tuple[Node, ...]) -> Headers:
        if (known := self._closures.get(roots)) is not None:
            return known
        found = list(dict.fromkeys(roots))
        seen = set(found)
        for node in found:  # grows on the way, so no chain is too deep and cycles end
            for header in self._includes_of(node):
                if header not in seen:
                    seen.add(header)
                    found.append(header)
        headers = Headers(found, frozenset(filter(compat.is_plain_source, found)))
        if all(node in self._included for node in found):
            self._closures[roots] = headers
        return headers

    def _includes_of(self, node: Node) -> tuple[Node, ...]:
        if (known := self._included.get(node)) is None:
            is_unbuilt = compat.is_unbuilt(node)  # SCons scans again once it is built
            includes = _includes_in(node) if is_unbuilt else _includes_in_final_file(node)
            known = tuple(header for include in includes for header in self._resolve(include, node.dir))
            if not is_unbuilt:
                self._included[node] = known
        return known

    def _resolve(self, include: Include, includer_folder: Folder) -> list[Node]:
        name = os.fsdecode(include.name)
        folders = (includer_folder, *self._quoted, *self._folders) if include.quoted else self._folders
        if os.path.isabs(name):
            folders = (self._top,)
        searches = [(folder,) for folder in folders] if include.every_match else [folders]
        return [node for path in searches if (node := find_node(name, path))]


@once_final
def _scanner(quoted: tuple[str, ...], folders: tuple[str, ...]) -> _Scanner:
    top = compat.top_folder()
    return _Scanner(tuple(map(top.Dir, quoted)), tuple(map(top.Dir, folders)))


def _includes_in(node: Node) -> tuple[Include, ...]:
    text = read_source(node)
    check_readable(node.get_internal_path(), len(text) or file_size(node), text[:2])
    return directives(text).includes


_includes_in_final_file = once_final(_includes_in)
