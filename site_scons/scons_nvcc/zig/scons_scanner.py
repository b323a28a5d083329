"""The files and modules that a Zig kernel imports or embeds, as SCons nodes."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass

from ..base.errors import CudaError
from ..builders import find_node, read_source
from ..scons import patches
from ..scons.arguments import as_list, path_text
from ..scons.folders import copied_from
from ..scons.protocols import Environment, Folder, Node
from ..scons.session import once_final
from ..settings.unit import Unit
from .source import References, check_module_name, references


@dataclass(frozen=True)
class ZigInputs:
    files: list[Node]
    modules: dict[str, Node]
    """Only those that are imported, so that the others need not exist yet."""
    unknown: list[Node]
    """The sources that read files which only the compiler can name."""


def scan(unit: Unit) -> ZigInputs:
    env, source = unit.env, unit.source
    offered = _modules(env, patches.script_folder(unit.target))
    modules, unknown = {}, []
    sources = [source.rfile()]
    seen, embedded = set(sources), []
    for node in sources:  # grows on the way, so no chain is too deep and cycles end
        found = _references(node) if node.has_builder() else _references_of_final_file(node)
        unknown += [node] if found.unknown else []
        if "embedFile" in found.unknown and copied_from(node.dir) and not node.has_builder():
            raise CudaError(
                f"{node.srcnode()} computes the name in an @embedFile, so SCons cannot copy that file into "
                f"{node.dir}. Write the name out, or give the variant folder duplicate=False."
            )
        for name, is_source in [*((n, True) for n in found.imports), *((n, False) for n in found.embedded)]:
            reached: Node | None
            if name in offered:
                reached = modules[name] = offered[name].rfile()
            else:
                # A file that is missing is an error for Zig only if the code is used.
                is_file = not is_source or "." in name
                reached = find_node(os.path.join(".", name), (node.dir,)) if is_file else None
            if reached and not is_source:
                embedded.append(reached)
            elif reached and reached not in seen:
                seen.add(reached)
                sources.append(reached)
    return ZigInputs(list(dict.fromkeys([*sources[1:], *embedded])), modules, unknown)


def _modules(env: Environment, folder: Folder) -> dict[str, Node]:
    given = env.get("ZIG_MODULES") or {}
    if not isinstance(given, Mapping):
        raise CudaError(f"ZIG_MODULES is {given!r}. Give a dictionary, such as {{'lib': 'lib/root.zig'}}.")
    modules = {}
    for name, value in given.items():
        check_module_name(name)
        roots = as_list(value)
        if len(roots) != 1:
            raise CudaError(
                f"ZIG_MODULES gives the module {name} {len(roots)} files. Name its one root file."
            )
        path = env.subst(roots[0]) if isinstance(roots[0], str) else roots[0]
        try:
            modules[name] = folder.File(path_text(path) or path)
        except TypeError:
            raise CudaError(
                f"ZIG_MODULES gives the module {name} the folder {path}. Name its root file."
            ) from None
    return modules


def _references(node: Node) -> References:
    return references(read_source(node))


# A generated file may still be rewritten. SCons then scans again.
_references_of_final_file = once_final(_references)
