"""Where each header of `CudaInstall` goes below `include/`."""

from __future__ import annotations

import os
import re
from pathlib import Path

from SCons.Scanner import FindPathDirs

from ..base.errors import CudaError
from ..scons import patches
from ..scons.arguments import nodes_of
from ..scons.folders import file_names, is_folder
from ..scons.protocols import Environment, Node

_HEADER = re.compile(
    r"(?!SCons|README|LICEN[CS]E|Makefile)\w+|.*\.([hH](pp|xx|h|\+\+)?|cuh|in[lc]|[it](pp|cc)|def)"
)


def header_places(env: Environment, library: Node, headers: object) -> dict[str, Node]:
    """Each keeps its path below a folder of CPPPATH or one called `include`, or else below the others'."""
    given, top = nodes_of(env, headers, env.fs.Entry), env.fs.Top.get_abspath()
    searched = FindPathDirs("CPPPATH")(library.env, patches.script_folder(library), [library], [])
    roots = [*map(_path, searched)]
    bases = {node: _base_of(_path(node), roots, Path(top)) for node in given}
    others = [node for node in given if not bases[node] and (is_folder(node) or not node.has_builder())]
    bases.update((node, os.path.commonpath([_path(each).parent for each in others])) for node in others)
    places: dict[str, Node] = {}
    for node in given:
        for file in _files_of(env, node):
            name = os.path.relpath(_path(file), bases[node] or _path(node).parent)
            if places.setdefault(name, file) is not file:
                raise CudaError(f"CudaInstall: {file} and {places[name]} would both be include/{name}.")
    return places


def _base_of(path: Path, cpppath: list[Path], top: Path) -> str:
    """A folder called `include` comes first and the top folder last. Of the rest, the outermost."""
    holders = [each for each in (path, *path.parents) if each not in top.parents]
    roots = (each for each in holders if each in cpppath or (each.name == "include" and each != top))
    return str(
        min(roots, key=lambda each: (each.name != "include", each == top, len(each.parts)), default="")
    )


def _files_of(env: Environment, node: Node) -> list[Node]:
    if not is_folder(node):
        return [env.fs.File(node)]
    folder = env.fs.Dir(node)
    names = (name for name in sorted(file_names(folder)) if _HEADER.fullmatch(os.path.basename(name)))
    return [folder.File(f"./{name}") for name in names]


def _path(node: Node) -> Path:
    return Path(node.srcnode().get_abspath())
