"""What SCons's nodes know of a path, for the engine. Nothing here makes a node."""

from __future__ import annotations

import os
from collections.abc import Iterable

from . import compat
from .arguments import is_dir_node
from .folders import copied_from


class NodeProject:
    """An `engine.disk.Project`."""

    def __init__(self) -> None:
        top = compat.top_folder()
        self.top = top.get_abspath()
        self.repositories = [folder.get_abspath() for folder in top.getRepositories()]

    def is_generated(self, path: str) -> bool:
        node = compat.known_node(os.path.normpath(path))
        return bool(node and compat.is_derived(node) and not is_dir_node(node))  # SCons makes every folder

    def is_in_the_build(self, path: str) -> bool:
        node = compat.known_node(path)
        return bool(node and (node.has_builder() or hasattr(node.attributes, "cuda_unit")))

    def declared_in(self, folder: str) -> Iterable[str]:
        return list(compat.entries(compat.known_node(os.path.normpath(folder))))

    def original_of(self, path: str) -> str | None:
        path, parts = os.path.normpath(path), list[str]()
        while not is_dir_node(folder := compat.known_node(path)):
            path, name = os.path.split(path)
            if not name:
                return None
            parts.insert(0, name)
        source_folder = copied_from(folder)
        return os.path.join(source_folder.get_abspath(), *parts) if source_folder else None
