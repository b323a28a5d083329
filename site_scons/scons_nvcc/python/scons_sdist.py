"""The project's files that a build would read, by SCons's scan. Nothing is compiled."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from SCons.Tool import CScanner

from ..base.errors import CudaError
from ..base.files import is_within
from ..builders import job_of
from ..link.scons_needs import is_binary
from ..scons import compat
from ..scons.arguments import is_dir_node, is_file_node
from ..scons.protocols import Environment, Node
from ..scons.requested import files_to_build
from ..scons.script_modules import installed_folders, project_modules
from ..scons.session import session
from ..scons.variables import RULES
from ..settings.dependencies import dependencies_of
from ..settings.unit import unit_of

_SEARCHED = "$CPPPATH $CPPFLAGS $CCFLAGS $CFLAGS $CXXFLAGS $NVCCFLAGS $LIBPATH"


def project_inputs() -> list[str]:
    top = compat.top_folder().get_abspath()
    paths = project_modules()
    # On a machine with another GPU, a source that is skipped here is compiled.
    skipped = (skip.source for skip in session().skipped)
    paths.update(node.srcnode().get_abspath() for node in (*compat.build_scripts(), *skipped))
    pending, seen = list(files_to_build()), set()
    for target in pending:  # grows on the way
        if target not in seen:
            seen.add(target)
            children = [node for node in _children(target) if is_file_node(node) and not is_dir_node(node)]
            originals = [node if node.has_builder() else node.srcnode() for node in children]
            pending += filter(compat.has_builder, originals)
            paths.update(_of_project(target, [node for node in originals if not node.has_builder()], top))
    installed = [*installed_folders(), session().cache_root]
    return sorted(path for path in paths if os.path.isfile(path) and not is_within(path, *installed))


def _children(target: Node) -> list[Node]:
    try:
        job_of(target)
    except CudaError:  # as without a toolkit, which an sdist does not need
        return compat.included_by(target, CScanner)
    return [*target.all_children(), *(target.prerequisites or ())]


def _of_project(target: Node, nodes: list[Node], top: str) -> Iterator[str]:
    """Outside the top folder, that is what a relative path reaches, but no program or library."""
    env, unit = target.env, unit_of(target)
    flags = env.subst(_SEARCHED, 0, [target], target.sources)
    absolute = re.findall(r"(?<!\S)(?:-I|-L|-isystem)?(/\S+)", flags)
    toolkit = [unit.toolkit.root] if unit and unit.toolkit and not is_within(top, unit.toolkit.root) else []
    for node in nodes:
        path = node.get_abspath()
        is_tool = is_binary(node) or (os.access(path, os.X_OK) and node not in target.sources)
        is_near = is_within(path, top) or not (is_tool or is_within(path, *absolute))
        if is_near and not is_within(path, *toolkit):
            yield path
    yield from _in_header_trees(env, top)


def _in_header_trees(env: Environment, top: str) -> list[str]:
    trees = [each.tree for each in dependencies_of(env)] if RULES in env else []
    own = (
        tree for tree in trees if is_within(tree.root, top) and not is_within(tree.root, *installed_folders())
    )
    return [path for tree in own for path in tree.editable_files()]
