"""Files that a compile depends on without including them: those of `CUDA_WATCH`."""

from __future__ import annotations

from ..base.errors import CudaError
from ..engine.record import SUFFIX
from ..scons.arguments import as_list, is_file_node, path_text
from ..scons.folders import file_names, is_folder
from ..scons.protocols import Environment, Folder, Node
from ..toolchain.command import DEPFILE_SUFFIX
from .unit import unit_of


def watched_files(env: Environment, script_folder: Folder) -> list[Node]:
    nodes = []
    for item in as_list(env.get("CUDA_WATCH")):
        node = item if is_file_node(item) else script_folder.Entry(path_text(item) or env.subst(item))
        if is_folder(node):
            folder = env.fs.Dir(node)
            files = [
                folder.File(name)
                for name in sorted(file_names(folder))
                if not name.endswith((SUFFIX, DEPFILE_SUFFIX))
            ]
            # In a folder where CUDA is built, a generated file may depend on this compile: a cycle.
            is_build_folder = any(map(unit_of, files))
            nodes += [file for file in files if not (is_build_folder and file.has_builder())]
        elif node.has_builder() or node.disambiguate().rexists():
            nodes.append(node.disambiguate())
        else:
            raise CudaError(f"CUDA_WATCH names {node}, which does not exist. Correct it or remove it.")
    return nodes
