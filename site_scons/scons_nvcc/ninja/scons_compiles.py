"""From a unit to the compile that ninja runs without SCons."""

from __future__ import annotations

import os
import shutil

from ..builders import compat
from ..builders.arguments import is_dir_node
from ..builders.headers.include_path import copied_from
from ..builders.protocols import Node
from ..builders.recipe import Recipe, recipe_for
from ..builders.scheduling import threads_option
from ..builders.session import session_of
from ..builders.signature import scanned_names, signature_of
from ..builders.unit import Unit
from ..builders.variables import COMMAND, COMMAND_NAMES
from ..engine.compile import Invocation
from ..engine.record import Reads
from ..toolchain.command import side_files
from ..toolchain.toolkit import Toolkit
from .scons_inputs import files, is_copy, path_of
from .steps import Compile


def needs_scons(unit: Unit) -> bool:
    """Whether more is to do than to run the stock command and check its output."""
    if not unit.toolkit or unit.tolerates_errors or unit.settings.has_budget:
        return True
    recipe, output = recipe_for(unit), unit.target.get_internal_path()
    return bool(
        unit.env.get(COMMAND_NAMES[unit.kind]) != COMMAND
        or getattr(unit.target.attributes, "cuda_scan_error", None)
        or recipe.user.keep_dir is not None
        or side_files(output, recipe.user, recipe.host_flags, is_object=True)
        or any(node.has_builder() for node in recipe.headers.input_files)  # its flags are not known yet
        or (recipe.launcher and not _launcher(recipe))
    )


def compile_of(unit: Unit, depfile: str) -> tuple[Compile, list[str]]:
    """With its nvcc command."""
    recipe, threads = recipe_for(unit), threads_option(unit)
    for dependency in recipe.dependencies:
        dependency.tree.fetch()
    argv = [*recipe.argv(unit), *[f"--threads={threads}"] * (threads is not None)]
    argv[0] = _launcher(recipe) or argv[0]
    toolkit, scanned = recipe.toolkit, files([unit.source, *(unit.target.implicit or ())])
    invocation = Invocation(
        (),
        recipe.environ,
        unit.target.get_internal_path(),
        session_of(unit.env).cache_root,
        toolkit.tools_fingerprint,
        behind_launcher=bool(recipe.launcher),
        reuse_declined=recipe.reuse_declined,
        whole_phases_only=recipe.whole_phases_only,
    )
    ptx_check = None
    if unit.kind == "ptx" and recipe.switches.check_ptx:
        flags = (*["-c"] * recipe.switches.rdc, *recipe.user.ptxas_flags)
        ptx_check = toolkit.programs["ptxas"], unit.archs[0], flags
    folders = [unit.source.dir, *recipe.headers.quoted, *recipe.headers.folders]
    step = Compile(
        invocation,
        depfile,
        tools_of(toolkit),
        tuple(map(path_of, recipe.headers.watched)),
        tuple(path_of(node) for node in scanned if not node.has_builder()),
        {node.get_abspath(): path_of(node) for node in scanned if is_copy(node)},
        {
            os.path.join(folder.get_abspath(), ""): original.get_abspath()
            for folder in folders
            if (original := copied_from(folder))
        },
        recipe.user.shows_resources,
        ptx_check,
    )
    return step, argv


def signature_for_ninja(unit: Unit) -> str:
    """Without what the last compile read, which ninja has from the dependency file."""
    command = unit.env.subst(f"${COMMAND_NAMES[unit.kind]}", 0, [unit.target], [unit.source])
    return ascii([signature_of(unit, Reads()), scanned_names(unit.target), command])


def read_by_export(unit: Unit) -> list[str]:
    """The files that decide its command, and the folders in which a new header may shadow another."""
    recipe = recipe_for(unit)
    headers = recipe.headers
    watched = [node for node in headers.watched if not node.has_builder()]
    folders = [node.dir for node in files([unit.source, *(unit.target.implicit or ()), *watched])]
    originals = dict.fromkeys(folder.srcnode() for folder in (*folders, *headers.quoted, *headers.folders))
    return [
        *(path_of(node) for node in headers.input_files if not node.has_builder()),
        *tools_of(recipe.toolkit),
        *(each.tree.root for each in recipe.dependencies),
        *(
            folder.get_internal_path()
            for folder in originals
            if headers.kind_of(folder.get_abspath()) == "project" and not _is_written_to(unit, folder)
        ),
    ]


def tools_of(toolkit: Toolkit) -> tuple[str, ...]:
    return (toolkit.nvcc, toolkit.host.path, *toolkit.programs.values())


def _is_written_to(unit: Unit, folder: Node) -> bool:
    """Each build changes such a folder, so ninja would never be done."""

    def look() -> bool:
        nodes = compat.children_of_folder(folder)
        return any(node.has_builder() and not is_dir_node(node) for node in nodes)

    return folder is unit.env.fs.Top or session_of(unit.env).cached(("is written to", folder), look)


def _launcher(recipe: Recipe) -> str | None:
    path = os.pathsep.join([recipe.environ.get("PATH", ""), os.environ.get("PATH", "")])
    return shutil.which(recipe.launcher[0], path=path) if recipe.launcher else None
