"""Gathering a link's LinkNeeds, by walking the graph through archives, copies and shared libraries."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from SCons.Node.FS import find_file
from SCons.Util import adjustixes

from ..base.errors import CudaError
from ..scons import compat
from ..scons.arguments import is_node
from ..scons.protocols import Environment, Folder, Node
from ..scons.session import once_final, session
from ..scons.variables import RULES
from ..settings.compile_settings import settings_of, toolkit_in_use
from ..settings.libraries import libpath_of
from ..settings.unit import Unit, unit_of
from ..toolchain.command import OBJECT_KINDS
from ..toolchain.toolkit import Toolkit
from .host_options import link_options
from .needs import LinkNeeds
from .scons_detect import TOOLKIT_LIBRARY, libs_of

_SHARED = re.compile(r"\.(so(\.\d+)*|dylib|dll)$")
_ARCHIVES = (".a", ".lib")
_OBJECTS = (".o", ".os", ".obj")
_NOTHING: LinkNeeds[Node] = LinkNeeds()


def needs_of_link(env: Environment, target: Node, parents: tuple[Node, ...] = ()) -> LinkNeeds[Node]:
    libraries, names = _libraries(env, target)
    needs = needs_of(env, [*target.sources, *libraries], (*parents, target))
    return _with_own_libs(target, replace(needs, libraries=tuple(names)))


def needs_of(env: Environment, nodes: Iterable[Node], parents: tuple[Node, ...] = ()) -> LinkNeeds[Node]:
    """`parents` are the nodes that led here. SCons reports a cycle itself."""
    known, parts = _known_needs(), []
    for node in nodes:
        if node not in parents:
            part = known.get(node) or _needs(env, node, parents)
            if not part.undecided:
                known[node] = part
            parts.append(part)
    return LinkNeeds.merged(part for part in parts if part is not _NOTHING)


@once_final
def _known_needs() -> dict[Node, LinkNeeds[Node]]:
    return {}


def newest_toolkit(env: Environment, objects: Iterable[Node]) -> Toolkit | None:
    """A runtime and a device linker serve the code of older toolkits, but not of newer ones."""
    used = (toolkit_in_use(unit) for unit in map(unit_of, objects) if unit)
    toolkits = {toolkit.nvcc: toolkit for toolkit in used if toolkit}
    newest = max(toolkits.values(), key=lambda toolkit: toolkit.version, default=None)
    if newest and any(toolkit.version[0] != newest.version[0] for toolkit in toolkits.values()):
        names = " and ".join(sorted(toolkit.name for toolkit in toolkits.values()))
        session().notice(f"One link holds objects from {names}. It gets the runtime of {newest.name}.")
    return newest


def is_archive(node: Node) -> bool:
    return str(node.name).endswith(_ARCHIVES)


def is_binary(node: Node) -> bool:
    name = getattr(node, "name", "")
    # SCons's object builders set `shared`, whatever OBJSUFFIX is.
    return (
        name.endswith(_ARCHIVES + _OBJECTS)
        or hasattr(node.attributes, "shared")
        or bool(_SHARED.search(name))
    )


def file_of(node: Node) -> Node:
    """Where its bytes are: it may be in a Repository, or behind a variant folder."""
    found = node.rfile()
    return found if node.has_builder() or found.exists() else node.srcnode().rfile()


def _needs(env: Environment, node: Node, parents: tuple[Node, ...]) -> LinkNeeds[Node]:
    if unit := unit_of(node):
        return _with_own_libs(node, _needs_of_object(unit)) if unit.kind in OBJECT_KINDS else _NOTHING
    if node in session().device_links:
        return LinkNeeds(device_link_outputs=(node,), device_link_inputs=tuple(node.sources))
    if is_shared_library(node):
        return needs_of_link(node.env, node, parents).through_shared_library()
    if members := [source for source in node.sources if is_binary(source)]:  # an archive, or a copy
        return _with_own_libs(node, needs_of(env, members, (*parents, node)))
    if not session().launcher_sources.isdisjoint(node.sources):
        return _with_own_libs(node, LinkNeeds(launchers=(node,)))
    is_compiled_here = node.has_builder() and hasattr(node.attributes, "shared")
    is_foreign = getattr(node, "name", "").endswith(_ARCHIVES + _OBJECTS) and not is_compiled_here
    return _with_own_libs(node, LinkNeeds(foreign=(node,)) if is_foreign else _NOTHING)


def _with_own_libs(node: Node, needs: LinkNeeds[Node]) -> LinkNeeds[Node]:
    """An environment's CUDA_LIBS is for its CUDA code. Given to one builder call, it is for any code."""
    env = node.env
    counts = node in session().extensions or (
        env is not None
        and env.get("CUDA_LIBS")
        and RULES in env
        and (needs.objects or "CUDA_LIBS" in compat.keywords_of_the_call(env))
    )
    return replace(needs, with_cuda_libs=(*needs.with_cuda_libs, node)) if counts else needs


def is_shared_library(node: Node) -> bool:
    """Whether this build links it as one. On Windows a DLL's import library stands for it."""
    is_linked = node.has_builder() and node.get_target_scanner()
    return bool(
        is_linked and (getattr(node.attributes, "shared", None) or node.name.endswith((".dll", ".lib")))
    )


def _needs_of_object(unit: Unit) -> LinkNeeds[Node]:
    itself = (unit.target,)
    try:
        settings = settings_of(unit)
    except CudaError:  # its compile reports that
        return LinkNeeds(objects=itself)
    return LinkNeeds(
        objects=itself,
        relocatable=itself if settings.switches.needs_device_link else (),
        link_options=link_options(settings.user.options),
        nvlink_flags=(settings.user.nvlink_flags,) if settings.user.nvlink_flags else (),
        undecided=itself if any(map(compat.is_unbuilt, settings.option_files)) else (),
    )


def named_libraries(env: Environment, target: Node) -> dict[str, str | None]:
    """Those in LIBS that are not NVIDIA's and that this build does not make, with their files in LIBPATH."""
    names = [item for item in libs_of(env) if isinstance(item, str) and not TOOLKIT_LIBRARY.fullmatch(item)]
    found = {name: _libraries(env.Override({"LIBS": [name]}), target)[0] for name in names}
    return {
        name: file_of(nodes[0]).get_abspath() if nodes else None
        for name, nodes in found.items()
        if not any(node.has_builder() for node in nodes)
    }


def _libraries(env: Environment, target: Node) -> tuple[list[Node], list[str]]:
    """The files that LIBS names, and its toolkit libraries that LIBPATH does not have."""
    items = libs_of(env)
    nodes, not_found = [item for item in items if is_node(item)], []
    if names := [item for item in items if isinstance(item, str)]:
        folders = libpath_of(env, target)
        only_archives = env.get("LIBLINKSUFFIX") or "-static" in str(env.get("LINKFLAGS")).split()
        kinds = ("LIB",) if only_archives else ("SHLIB", "LIB")
        affixes = tuple((env.subst(f"${kind}PREFIX"), env.subst(f"${kind}SUFFIX")) for kind in kinds)
        for name in names:
            if found := _find(name, folders, affixes):
                nodes.append(found)
            elif TOOLKIT_LIBRARY.fullmatch(name):
                not_found.append(name)
    return nodes, not_found


@once_final
def _find(name: str, folders: tuple[Folder, ...], affixes: tuple[tuple[str, str], ...]) -> Node | None:
    """In the linker's order."""
    files = [name[1:]] if name.startswith(":") else [adjustixes(name, *pair) for pair in affixes]
    return next(filter(None, (find_file(file, (folder,)) for folder in folders for file in files)), None)
