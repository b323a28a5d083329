"""The items of `CUDA_DEPS`."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ..base.errors import CudaError
from ..scons import compat
from ..scons.arguments import as_list
from ..scons.folders import generated_names
from ..scons.protocols import Environment
from ..scons.script_errors import as_script_error
from ..scons.session import once, once_final, session
from ..toolchain.header_tree import HeaderTree, LocalTree


class Dependency:
    """A header tree, as a build script holds it."""

    def __init__(self, tree: HeaderTree) -> None:
        self.name, self.include_dirs, self.defines = tree.name, tree.include_dirs, tree.defines
        self.tree = tree

    @once_final
    def signature(self) -> str:
        return self.tree.signature()

    def fetch(self) -> str:
        with as_script_error():
            return self.tree.fetch()

    def __repr__(self) -> str:
        return f"<dependency {self.name}>"


class _LocalHeaders(Dependency):
    def signature(self) -> str:
        self._refuse_generated_files()
        return super().signature()

    @once_final
    def _refuse_generated_files(self) -> None:
        """The tree would be signed before they are written."""
        for folder in self.include_dirs:
            node = compat.known_node(folder)
            if names := node and generated_names(node):
                raise CudaError(
                    f"This build writes {os.path.join(folder, min(names))}, which is inside a folder of "
                    "CudaHeaders. Such a folder is never scanned: put it on CPPPATH instead."
                )


def local_headers(name: str, folders: Sequence[str], defines: Sequence[str] = ()) -> Dependency:
    """Absolute folders as one input. Equal calls share the result, so that a tree is signed once a run."""
    return _local_headers(name, tuple(map(os.path.normpath, folders)), tuple(defines))


@once
def _local_headers(name: str, folders: tuple[str, ...], defines: tuple[str, ...]) -> Dependency:
    advice = "CudaHeaders takes folders that exist; a relative one starts at the SConscript's folder."
    return _LocalHeaders(
        LocalTree(name, next(iter(folders), ""), folders, defines, session().cache_root, advice)
    )


def dependencies_of(env: Environment) -> tuple[Dependency, ...]:
    items = as_list(env.get("CUDA_DEPS"))
    for item in items:
        if not isinstance(item, Dependency):
            raise CudaError(
                f"CUDA_DEPS holds {str(item)!r}. It takes what CudaHeaders, CudaGitDependency and "
                "CudaCutlass return; a plain folder goes into CPPPATH, or into env.CudaHeaders(folder)."
            )
    return tuple(dict.fromkeys(items))


def include_dirs_of(dependencies: Sequence[Dependency]) -> list[str]:
    return [folder for each in dependencies for folder in each.include_dirs]
