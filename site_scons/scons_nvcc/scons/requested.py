"""The targets that this run will reach, as far as that is known before it starts. It changes no node."""

from __future__ import annotations

from collections.abc import Iterator

import SCons.Script
from SCons.Node.FS import Entry, File
from SCons.Tool import ProgramScanner

from . import compat
from .arguments import is_dir_node
from .protocols import Node


def is_built_file(node: Node) -> bool:
    return isinstance(node, (File, Entry)) and bool(node.has_builder())


def files_to_build() -> Iterator[Node]:
    """Without what only a scan of sources reveals, such as a generated header."""
    waiting = list(_requested())
    seen = set(waiting)
    while waiting:
        node = waiting.pop()
        if is_built_file(node):
            yield node
        for child in _children(node):
            if child not in seen:
                seen.add(child)
                waiting.append(child)


def _requested() -> Iterator[Node]:
    top = compat.top_folder()
    climbed = SCons.Script.GetOption("climb_up")  # -u and its kin name targets from where scons was started
    start = top.fs.Dir(SCons.Script.GetLaunchDir()) if climbed else top
    for target in SCons.Script.BUILD_TARGETS or ["."]:
        if isinstance(target, str):
            yield compat.alias_named(target) or top.fs.Entry(target, start)
        else:
            yield target


def _children(node: Node) -> Iterator[Node]:
    if is_dir_node(node):
        yield from (child for child in compat.children_of_folder(node) if not compat.is_ignored(node, child))
    for known in (node.sources, node.depends, node.prerequisites, node.implicit):
        yield from known or ()
    scanner = node.get_target_scanner() if node.implicit is None and is_built_file(node) else None
    if getattr(scanner, "name", "").startswith(ProgramScanner.name):  # links have it, in our wrapper
        # Not node.scan(): SCons would keep that answer, though sources have yet to be generated.
        yield from compat.scan_without_keeping(node, ProgramScanner)
