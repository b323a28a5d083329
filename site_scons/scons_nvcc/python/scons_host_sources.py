"""Giving an extension's C and C++ sources the header trees that CUDA sources get."""

from __future__ import annotations

from collections.abc import Sequence

from SCons.Subst import Literal

from ..base.errors import CudaError, MissingToolkit
from ..scons.compat import first_node
from ..scons.protocols import Environment, Node
from ..settings.dependencies import Dependency, dependencies_of, include_dirs_of
from ..settings.environment import toolkit_of
from ..settings.include_flags import cpppath_flags
from ..settings.libraries import library_headers, library_names
from ..toolchain.toolkit import Toolkit
from .scons_unscanned import unscanned_headers


def tree_flags(target: Sequence[Node], source: object, env: Environment, for_signature: bool) -> list[object]:
    """A construction variable. The trees' contents are signed, and their paths are not."""
    node = first_node(target)
    if not node:
        return []
    try:
        trees, folders, toolkit = _trees(node)
        words = [toolkit.headers.signature() if toolkit else "", *(each.signature() for each in trees)]
    except CudaError as error:
        return [Literal(ascii(error))] if for_signature else []  # `fetch_trees` reports it
    if for_signature:
        words += _unscanned(node, trees, folders, toolkit)
    else:
        words = [f"-isystem{folder}" for folder in folders]
    return [Literal(word) for word in words if word]


def tree_defines(
    target: Sequence[Node], source: object, env: Environment, for_signature: bool
) -> list[object]:
    """A construction variable. `tree_flags` signs these too."""
    try:
        trees = () if for_signature else dependencies_of(env)
    except CudaError:
        return []
    return [Literal(f"-D{name}") for each in trees for name in each.defines]


def fetch_trees(target: Node) -> None:
    """It runs before the compiler, and raises the errors that `tree_flags` could only sign."""
    for dependency in _trees(target)[0]:
        dependency.signature()
        dependency.tree.fetch()


def cache_only_if_all_was_scanned(target: Node) -> None:
    """It runs after the compiler. A checkout that has not compiled yet cannot know of the other headers."""
    if _unscanned(target, *_trees(target)):
        target.set_nocache()


def _unscanned(
    target: Node, trees: Sequence[Dependency], folders: Sequence[str], toolkit: Toolkit | None
) -> list[str]:
    signed = [folder for each in trees for folder in each.tree.signed_dirs()]
    return unscanned_headers(target, [*folders, *signed, *(toolkit.host.include_dirs if toolkit else ())])


def _trees(target: Node) -> tuple[Sequence[Dependency], list[str], Toolkit | None]:
    """With their include path, and the toolkit if there is one."""
    env, dependencies = target.env, dependencies_of(target.env)
    before = include_dirs_of(dependencies)
    try:
        toolkit = toolkit_of(env)
    except MissingToolkit as error:
        if error.was_named or library_names(env):
            raise
        return dependencies, before, None  # a module without CUDA needs none
    own = [flag.removeprefix("-I") for flag in cpppath_flags(target, target.sources[0])]
    libraries = library_headers(target, toolkit, [*own, *before])
    folders = toolkit.include_path(before, include_dirs_of(libraries))
    return (*dependencies, *libraries), folders, toolkit
