"""The build hook's part in SCons. It runs after the SConstruct, and chooses what a wheel holds."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace

import SCons.Script

from ..base.files import is_within
from ..link.scons_needs import is_binary, is_shared_library
from ..scons import compat, patches
from ..scons.protocols import Node
from ..scons.requested import files_to_build
from ..scons.script_errors import as_script_error
from ..scons.session import Package, session
from .scons_sdist import project_inputs
from .wheel_contents import Contents, Wanted

__all__ = ["Wanted", "serve"]


def serve(wanted: Wanted) -> None:
    session().package = Package(tuple(wanted.packages), wanted.kind == "editable")
    generated = [node for node in compat.all_files() if compat.is_derived(node)]
    generated += compat.generated_folders()
    shipped = _shipped(generated, wanted.packages)
    # Without a default target SCons would build everything, tests and benchmarks too.
    SCons.Script.BUILD_TARGETS.extend(shipped)
    variants = [node for node in compat.variant_folders() if not is_within(_path(node), *wanted.packages)]
    contents = Contents(
        shipped=[_path(each) for node in shipped for each in (node, *compat.links_to(node))],
        modules={
            _path(node): module for node, module in session().extensions.items() if _goes_into(node, shipped)
        },
        generated=list(map(_path, [*generated, *variants])),
    )

    def answer() -> None:
        with as_script_error():
            inputs = project_inputs() if wanted.kind == "sdist" else []
        with open(wanted.answer_file, "w", encoding="utf-8") as file:
            json.dump(asdict(replace(contents, inputs=inputs)), file)
        if wanted.kind == "sdist":
            sys.exit(0)

    patches.after_reading(answer)


def _shipped(generated: Sequence[Node], packages: Sequence[str]) -> list[Node]:
    """Modules, and whatever else is generated in a package and is not just a step on the way."""
    in_packages = [node for node in generated if node.has_builder() and is_within(_path(node), *packages)]
    copies = {node.sources[0]: node for node in in_packages if _is_copy(node)}
    needed = {copies.get(node, node) for node in (*session().extensions, *session().read_at_run_time)}
    needed -= _left_out(needed.difference(in_packages))
    used = {source for node in generated for source in node.sources}
    roots = {os.path.dirname(folder) for folder in packages}
    needed.update(
        node for node in generated if node.suffix == ".py" and _path(node.dir) in roots and node not in used
    )

    def is_product(node: Node) -> bool:
        if node.suffix in (".py", ".pyi") or is_shared_library(node) or _is_copy(node):
            return True
        return node not in used and not is_binary(node) and node.suffix not in (".h", ".hpp", ".cuh")

    return sorted(needed.union(filter(is_product, in_packages)), key=_path)


def _left_out(outside_packages: set[Node]) -> set[Node]:
    """Those that the project does not build by default either, such as a module for its tests."""
    nodes = outside_packages.difference(files_to_build()) if SCons.Script.BUILD_TARGETS else set()
    nodes = {node for node in nodes if node.dir is not compat.top_folder()}
    for node in sorted(nodes, key=_path):
        session().notice(f"{node} is not in the wheel: it is in no package, and no default target needs it.")
    return nodes


def _goes_into(module: Node, shipped: Sequence[Node]) -> bool:
    return any(node is module or module in node.sources for node in shipped)


def _is_copy(node: Node) -> bool:
    """As env.Install makes one."""
    return [getattr(source, "name", "") for source in node.sources] == [node.name]


def _path(node: Node) -> str:
    return node.get_abspath()
