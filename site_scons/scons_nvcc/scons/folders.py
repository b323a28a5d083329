"""The files below a folder: behind variant folders, in Repositories, and yet to be generated."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Sequence

from ..base.fingerprint import walk
from . import compat
from .arguments import is_dir_node
from .protocols import Folder, Node


def originals(node: Node) -> list[str]:
    """Its paths in the source tree and in Repositories. A variant folder may hold stale copies."""
    while node.srcnode() is not node:
        node = node.srcnode()
    if is_dir_node(node) and (node.dir is None or node is node.fs.Top):
        return [folder.get_abspath() for folder in node.get_all_rdirs()]
    return [os.path.join(folder.get_abspath(), node.name) for folder in node.dir.get_all_rdirs()]


def copied_from(folder: Folder) -> Folder | None:
    """The source folder behind a variant folder with duplicate=True, where headers that macros name stay."""
    original = folder.srcnode()
    return original if folder.duplicate and original is not folder else None


def is_folder(node: Node) -> bool:
    return any(map(os.path.isdir, originals(node))) or (is_dir_node(node) and bool(generated_names(node)))


def file_names(folder: Folder, glob: Sequence[str] = ("**",)) -> set[str]:
    """Relative paths. Only the folders that `glob` can reach are entered."""
    variants = {
        node.get_abspath() for node in _nodes_below(folder.srcnode()) if compat.is_variant_folder(node)
    }
    fixed = glob[: glob.index("**")] if "**" in glob else glob
    names = generated_names(folder) | generated_names(folder.srcnode())
    for root in originals(folder):
        start = len(os.path.join(root, ""))

        def enter(path: str, start: int = start) -> bool:
            parts = path[start:].split(os.sep)
            on_the_way = all(map(fnmatch.fnmatchcase, parts, fixed))
            return on_the_way and not parts[-1].startswith(".") and path not in variants

        names.update(path[start:] for path in walk(root, enter))
    # Names with a leading dot are editors' lock files and their like.
    return {name for name in names if f"{os.sep}." not in os.sep + name and not is_configure_check(name)}


def generated_names(folder: Node) -> set[str]:
    start = len(os.path.join(folder.get_abspath(), ""))
    files = (node for node in _nodes_below(folder) if not is_dir_node(node) and node.has_builder())
    return {node.get_abspath()[start:] for node in files}


def is_configure_check(path: str) -> bool:
    """Configure names its files after a hash of their text, which no file of a project is."""
    return bool(re.fullmatch(r"conftest_[0-9a-f]{32,}_\d+(_\w+)?(\.\w+)+", os.path.basename(path)))


def _nodes_below(folder: Node) -> list[Node]:
    """Those that SCons already knows, up to the next variant folder."""
    nodes: list[Node] = [folder]
    for node in nodes:
        if is_dir_node(node) and (node is folder or not compat.is_variant_folder(node)):
            nodes += compat.children_of_folder(node)
    return nodes[1:]
