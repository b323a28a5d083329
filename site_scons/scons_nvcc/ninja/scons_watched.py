"""What decides a step of build.ninja, so that ninja writes that file again when any of it changes."""

from __future__ import annotations

import os

from ..cuda.request import REQUEST_VARIABLES
from ..engine.include_path import Owner
from ..scons import compat
from ..scons.arguments import is_dir_node
from ..scons.protocols import Node
from ..scons.session import once
from ..settings.compile_settings import settings_of
from ..settings.unit import Unit
from ..toolchain.locate import LOCATION_VARIABLES
from ..toolchain.toolkit import Toolkit
from .scons_inputs import files, path_of

_READ_BY_THE_TOOL = (
    *LOCATION_VARIABLES,
    *REQUEST_VARIABLES,
    *("CC", "CXX", "NVCC_CCBIN", "CUDAHOSTCXX", "ZIG", "CUDA_VISIBLE_DEVICES", "MAX_JOBS", "OUT_DIR"),
    *("SCONS_NVCC_CACHE", "SCONS_NVCC_STORE_SIZE", "XDG_CACHE_HOME", "HOME", "PATH", "PYTHONPATH"),
)


def variables_to_keep() -> dict[str, str | None]:
    """Any other variable may hold a secret. A later run of SCons gets those from ninja's own process."""
    return {name: os.environ.get(name) for name in _READ_BY_THE_TOOL}


def read_by_export(unit: Unit) -> list[str]:
    """The files that decide its command, and the folders in which a script may find a new file."""
    settings = settings_of(unit)
    scanned = files([unit.source, *(unit.target.implicit or ())])
    folders = dict.fromkeys(node.dir.srcnode() for node in scanned if not node.has_builder())
    return [
        *(path_of(node) for node in settings.files_behind_flags(unit.source) if not node.has_builder()),
        *tools_of(settings.toolkit),
        *(each.tree.root for each in settings.dependencies),
        *(
            folder.get_internal_path()
            for folder in folders
            if not _is_written_to(folder)
            and settings.include_path.owner_of(folder.get_abspath()) is Owner.PROJECT
        ),
    ]


def tools_of(toolkit: Toolkit) -> tuple[str, ...]:
    return (toolkit.nvcc, toolkit.host.path, *toolkit.programs.values())


@once
def _is_written_to(folder: Node) -> bool:
    """Each build changes such a folder, so ninja would never be done."""
    nodes = compat.children_of_folder(folder)
    return folder is compat.top_folder() or any(
        node.has_builder() and not is_dir_node(node) for node in nodes
    )
