"""A target's inputs, as the paths that ninja watches."""

from __future__ import annotations

from collections.abc import Iterable

from SCons.Node.Python import Value

from ..scons.arguments import is_dir_node, is_file_node
from ..scons.protocols import Node


def leaves(nodes: Iterable[Node]) -> list[Node]:
    """Files and Values, with aliases and folders replaced by what they hold."""
    pending, found = list(nodes), dict[Node, bool]()
    for node in pending:  # grows on the way
        if node not in found:
            found[node] = is_leaf = isinstance(node, Value) or _is_file(node)
            pending += () if is_leaf else node.children()
    return [node for node, is_leaf in found.items() if is_leaf]


def files(nodes: Iterable[Node]) -> list[Node]:
    return [node for node in leaves(nodes) if not isinstance(node, Value)]


def values(nodes: Iterable[Node]) -> list[str]:
    return [str(node) for node in leaves(nodes) if isinstance(node, Value)]


def path_of(node: Node) -> str:
    """The file that the user edits, not its copy in a variant folder."""
    original = node if node.has_builder() or not node.srcnode().rexists() else node.srcnode()
    return (original if original.has_builder() else original.rfile()).get_internal_path()


def _is_file(node: Node) -> bool:
    return hasattr(node, "disambiguate") and is_file_node(node.disambiguate()) and not is_dir_node(node)
