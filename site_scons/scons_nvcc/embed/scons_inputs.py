"""The nodes that `CudaEmbed` and `CudaKernelAliases` are given, sorted and named."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from SCons.Node.FS import File

from ..base.errors import CudaError
from ..scons.arguments import is_file_node, nodes_of
from ..scons.protocols import Environment, Node
from ..settings.unit import unit_of
from .grouping import Input
from .model import KINDS, kind_of, stem_of

_SOURCE_SUFFIXES = (".cu", ".zig", ".c", ".cc", ".cpp", ".cxx")
_LIBRARY = re.compile(r"\.(a|lib|so(\.\d+)*)$")


@dataclass(frozen=True)
class InputNodes:
    source: Node
    image: Node | None = None

    def described(self) -> Input:
        source = project_path(original(self.source))
        if self.image is None:
            return Input(source)
        unit, stem = unit_of(self.image), stem_of(source)
        if unit and unit.stem and os.path.basename(unit.stem) != stem:
            stem = stem_of(f"{os.path.basename(unit.stem)}.{unit.kind}")
        return Input(source, project_path(original(self.image)), stem)


def sources_and_images(env: Environment, caller: str, value: object) -> tuple[list[Node], list[InputNodes]]:
    sources, images = [], []
    for node in dict.fromkeys(nodes_of(env, value, env.fs.Entry)):
        unit = unit_of(node)
        is_file = is_file_node(node) and not os.path.isdir(node.srcnode().get_abspath())
        if unit and unit.kind in KINDS:
            images.append(InputNodes(unit.source, node))
        elif is_file and kind_of(node.name):
            images.append(InputNodes(env.fs.File(node), node))
        elif is_file and node.name.endswith(_SOURCE_SUFFIXES):
            sources.append(env.fs.File(node))
        else:
            raise CudaError(
                f"{caller}: {node} is neither a kernel source nor a .ptx, .cubin, .fatbin or .optixir "
                "file. For a folder pass env.CudaSources(...), and for a source of another suffix "
                "env.PTX(...)."
            )
    return sources, images


def is_library(node: Node) -> bool:
    return is_file_node(node) and bool(_LIBRARY.search(node.name))


def original(node: Node) -> Node:
    """The file that the user edits, for one that is seen through a variant folder."""
    source = node.srcnode()
    return node if node.has_builder() or not (source.has_builder() or source.rexists()) else source


def project_path(node: Node) -> str:
    return from_top(node.fs.Top.get_abspath(), node.get_abspath())


def from_top(top: str, path: str) -> str:
    """The same in every checkout: relative, unless the path has no folder in common with the project."""
    is_near = top.split(os.sep)[:2] == path.split(os.sep)[:2]
    return (os.path.relpath(path, top) if is_near else path).replace(os.sep, "/")


def source_files(nodes: list[Node]) -> list[Node]:
    """The files without a builder that these are made from. They must have been scanned."""
    pending, seen = list(nodes), set()
    for node in pending:
        if node not in seen:
            seen.add(node)
            made = node.srcnode() if isinstance(node, File) and not node.has_builder() else node
            pending += made.all_children(scan=False) if made.has_builder() else ()
    return [
        original(node).rfile() for node in seen if isinstance(node, File) and not original(node).has_builder()
    ]
