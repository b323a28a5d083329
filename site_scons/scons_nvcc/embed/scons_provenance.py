"""What a manifest says of the build: its toolkit, its libraries, and the files and variables that it read."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ..builders import record_if_current
from ..cuda.request import REQUEST_VARIABLES
from ..link.scons_elsewhere import link_elsewhere
from ..link.scons_needs import needs_of
from ..scons import compat
from ..scons.protocols import Environment, Node
from ..settings.compile_settings import toolkit_in_use
from ..settings.dependencies import dependencies_of
from ..settings.unit import Unit, unit_of
from ..toolchain.locate import LOCATION_VARIABLES
from ..toolchain.toolkit import OUTPUT_VARIABLES, Toolkit
from .model import Library, Provenance
from .scons_inputs import from_top, project_path, source_files

_PROGRAM_VARIABLES = (*LOCATION_VARIABLES, "PATH", "CC", "CXX", "NVCC_CCBIN", "CUDAHOSTCXX", "ZIG")
_VARIABLES = (*_PROGRAM_VARIABLES, *REQUEST_VARIABLES, *OUTPUT_VARIABLES)


def provenance_of(
    env: Environment,
    sources: Sequence[Node],
    images: Sequence[Node],
    libraries: Sequence[Node],
    enabled: bool,
) -> Provenance:
    if any(map(compat.is_unbuilt, (*images, *libraries))):
        return Provenance()  # it matches no stored signature, so SCons scans the target again
    top, units = env.fs.Top.get_abspath(), units_in(env, [*images, *libraries])
    records = filter(None, (record_if_current(unit.target) for unit in units))
    unscanned = (os.path.join(top, name) for record in records for name in record.stamp.files)
    read = [*images, *libraries, *sources, *compat.build_scripts()]
    read += map(env.fs.File, filter(os.path.isfile, unscanned))
    environments = {id(unit.env): unit.env for unit in units if unit.target.has_builder()}.values()
    trees = [item.tree for each in environments for item in dependencies_of(each)]
    local = {from_top(top, path) for tree in trees for path in tree.editable_files()}
    toolkit = next(filter(None, map(toolkit_in_use, units)), None)
    return Provenance(
        _described(toolkit, top) if toolkit else None,
        tuple(sorted(local.union(map(project_path, source_files(read))))),
        tuple(sorted(_VARIABLES)) if enabled else (),
        tuple(_library(env, node) for node in libraries),
    )


def units_in(env: Environment, nodes: Sequence[Node]) -> list[Unit]:
    """Those of images, and of the CUDA objects of libraries."""
    needs = needs_of(env, nodes)
    return list(filter(None, map(unit_of, dict.fromkeys([*nodes, *needs.objects, *needs.objects_in_shared]))))


def _described(toolkit: Toolkit, top: str) -> dict[str, str]:
    version = ".".join(map(str, toolkit.version))
    return {"version": version, "root": from_top(top, toolkit.root), "nvcc": from_top(top, toolkit.nvcc)}


def _library(env: Environment, node: Node) -> Library:
    link = link_elsewhere(env, node, needs_of(env, [node]))
    return Library(project_path(node), tuple(link.libraries.items()), tuple(link.run_path))
