"""`CudaSources`: the source files in folders, files and globs."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable
from dataclasses import dataclass

from SCons.Script import GetBuildFailures

from ..base.errors import CudaError, did_you_mean
from ..base.patterns import WILDCARD, Patterns
from ..base.values import switch
from ..engine.includes import check_readable, defines_kernel
from ..scons.arguments import as_list, is_dir_node, is_file_node, is_node, path_text, text_of
from ..scons.folders import file_names, is_folder, originals
from ..scons.protocols import Environment, Folder, Node
from ..scons.session import session
from ..scons.variables import OTHER_COMPILERS
from ..settings.rules import paths_of, pattern_lines, relative_names
from ..settings.unit import source_path, unit_of
from .outputs import ScannedJob
from .scanner import file_size, read_source


@dataclass(frozen=True)
class OtherCompiler:
    """For sources that nvcc does not compile."""

    make_job: Callable[[Node], ScannedJob]
    defines_kernel: Callable[[bytes], bool]


def other_compiler(env: Environment, source: Node) -> OtherCompiler | None:
    load = env[OTHER_COMPILERS].get(source.suffix)
    return load() if load else None


def cuda_sources(
    env: Environment,
    *places: object,
    exclude: object = (),
    suffixes: object = (".cu",),
    kernels_only: object = False,
) -> list[Node]:
    here = paths_of(env.fs.getcwd())
    endings = tuple("." + suffix.lstrip("*.") for suffix in text_of(env, suffixes).replace(",", " ").split())
    lines = pattern_lines(env, exclude)
    excluded = Patterns(lines) if lines else None
    given = as_list(list(map(as_list, places))) if places else ["."]
    found: set[Node] = set()
    for place in given:
        folder, nodes = _search(env, place, endings)
        bases = [*here, *paths_of(folder)]
        found.update(node for node in nodes if not (excluded and excluded.match(relative_names(node, bases))))
    if switch("kernels_only=", kernels_only, False):
        found = {node for node in found if _has_kernel(env, node)}
        if others := {node for node in found if node.suffix != ".cu" and not node.has_builder()}:
            atexit.register(_explain_host_failures, others)
    for line in sorted(excluded.unmatched) if excluded else ():
        session().notice(f"warning: CudaSources(exclude='{line}') in {here[-1]} matches no file.")
    if not found:
        session().notice(f"CudaSources found no {' or '.join(endings)} file in {', '.join(map(str, given))}.")
    return sorted(found, key=lambda node: node.get_abspath())


def _search(env: Environment, place: object, endings: tuple[str, ...]) -> tuple[Folder, list[Node]]:
    """The folder that was searched, and the files."""
    name = place.get_abspath() if is_file_node(place) else path_text(place) or env.subst(str(place))
    parts = name.replace(os.sep, "/").split("/")
    fixed = next((index for index, part in enumerate(parts) if WILDCARD.search(part)), None)
    if fixed is not None and not is_file_node(place) and not _exists(env, name):
        folder = _folder(env, "/".join(parts[:fixed]) or ("/" if fixed else "."))
        # A glob that names its own suffix means that one.
        suffix = os.path.splitext(parts[-1])[1]
        endings = (suffix,) if suffix and not WILDCARD.search(suffix) else endings
        pattern = Patterns(["/" + "/".join(parts[fixed:])])
        names = file_names(folder, parts[fixed:])
        return folder, [
            folder.File(name) for name in names if name.endswith(endings) and pattern.match([name])
        ]
    node = env.fs.Entry(name)
    if is_folder(node):
        folder = _folder(env, name)
        return folder, [folder.File(path) for path in file_names(folder) if path.endswith(endings)]
    if is_dir_node(node) or not node.has_builder() and not any(map(os.path.isfile, originals(node))):
        raise _missing(node)
    return node.dir, [env.fs.File(name)]


def _folder(env: Environment, name: str) -> Folder:
    folder = env.fs.Dir(name)
    if not is_folder(folder):
        raise _missing(folder)
    session().searched_folders.add(folder)  # CudaCargo has cargo watch them
    return folder


def _exists(env: Environment, name: str) -> bool:
    """For names such as `kernels[old]`, which only look like globs."""
    return any(os.path.exists(os.path.join(folder, name)) for folder in originals(env.fs.getcwd()))


def _missing(node: Node) -> CudaError:
    original = node.srcnode()
    parent = original.dir.get_abspath()
    hint = did_you_mean(original.name, os.listdir(parent) if os.path.isdir(parent) else [])
    return CudaError(f"CudaSources: {original.get_internal_path()} does not exist.{hint}")


def _has_kernel(env: Environment, node: Node) -> bool:
    if node.has_builder():  # its text is not there yet, or is an earlier build's
        return True
    text, other = read_source(node.srcnode()), other_compiler(env, node)
    check_readable(source_path(node), file_size(node.srcnode()), text[:2])
    return other.defines_kernel(text) if other else defines_kernel(text)


def _explain_host_failures(sources: set[Node]) -> None:
    """The stock builders give a `.cpp` to the C++ compiler. That works only if its kernels are guarded."""
    for failure in GetBuildFailures():
        failed = sources.intersection(failure.node.sources) if is_node(failure.node) else set()
        for source in () if not failed or unit_of(failure.node) else failed:
            session().notice(
                f"error: {source_path(source)} has a kernel, but its suffix sends it to the host compiler. "
                "Pass such files through env.CudaObject."
            )
