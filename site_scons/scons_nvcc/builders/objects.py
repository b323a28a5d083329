"""The emitters of CUDA objects, and of the libraries and programs that take them."""

from __future__ import annotations

import os
from collections import UserList

from SCons.Action import Action
from SCons.Errors import BuildError
from SCons.Script import GetOption

from ..base.errors import CudaError
from ..scons.arguments import as_list, nodes_of
from ..scons.protocols import Environment, Node
from ..scons.session import Skipped, identity_of, once, session
from ..scons.variables import COMMAND_NAMES
from ..settings.keywords import check_keywords
from ..settings.rules import rules_for
from ..settings.unit import source_path, unit_of
from ..toolchain.command import OBJECT_KINDS
from .action import JobAction
from .declare import ArchChoice, choose_archs, declare, guard_output
from .host_headers import add_library_headers as add_library_headers
from .nvcc import nvcc_job
from .scheduling import longest_first


@once
def object_action(kind: str) -> JobAction:
    return JobAction(COMMAND_NAMES[kind])


def emit_object(
    env: Environment, kind: str, targets: list[Node], sources: list[Node]
) -> tuple[list[Node], list[Node]]:
    """Two empty lists make SCons drop a skipped source."""
    if len(sources) != 1:
        return targets, sources  # SCons refuses that itself
    targets = [_apart_from_other_kind(kind, targets[0]), *targets[1:]]
    # -c keeps a skipped object, which may have been built for another architecture.
    if_skipped = ArchChoice(error=CudaError("skipped")) if GetOption("clean") else None
    is_declared = _declare_object(env, kind, targets[0], sources[0].disambiguate(), if_skipped)
    return (targets, sources) if is_declared else ([], [])


def adopt_object(kind: str, target: Node) -> None:
    """For an object that was declared before the tool was loaded. It is too late to drop that."""
    error = CudaError(f"A rule skips the source of {target}. Load the tool before that object is declared.")
    _declare_object(target.env, kind, target, target.sources[0], if_skipped=ArchChoice(error=error))


def emit_library(env: Environment, target: Node, objects: list[Node]) -> None:
    check_keywords(env)
    session().skipped_before_last_link = len(session().skipped)
    guard_output(env, target, has_stock_command=True)
    longest_first(env, target, objects)


def refuse_if_all_skipped(env: Environment, target: Node, given: object) -> None:
    """For a target without sources. `ar` would make an empty archive, and some later link would fail."""
    skipped = _skipped_among(env, given)
    if not skipped:
        return
    session().skipped_before_last_link = len(session().skipped)
    files = ", ".join(
        dict.fromkeys(f"{source_path(skip.source)} supports {skip.supports}" for skip in skipped)
    )
    message = (
        f"{target.get_internal_path()} has no file left for the requested architectures: {files}. "
        "Request one that they support, or declare it only if the rule's .enabled is true."
    )
    refuse = Action(lambda target, source, env: BuildError(target[0], message), None)
    env.Depends(target, env.AlwaysBuild(env.Alias(f"{target.get_internal_path()} (empty)", [], refuse)))
    guard_output(env, target)  # SCons's ninja export drops an alias's action, so ours must take this target


def _apart_from_other_kind(kind: str, target: Node) -> Node:
    """Where SHOBJSUFFIX is OBJSUFFIX, as on Windows, a source's second object needs another name."""
    earlier = unit_of(target)
    stem, cu, suffix = target.name.rpartition(".cu.")
    if not earlier or earlier.kind == kind or not cu:
        return target
    return target.dir.File(f"{stem}.{'shared' if kind == 'shared' else 'static'}{cu}{suffix}")


def _declare_object(
    env: Environment, kind: str, target: Node, source: Node, if_skipped: ArchChoice | None = None
) -> bool:
    rules = rules_for(env, source)
    choice = choose_archs(env, kind, source, rules) or if_skipped
    if choice:
        target.attributes.shared = 1 if kind == "shared" else None
        stem = os.path.splitext(target.get_internal_path())[0].removesuffix(".cu")
        declare(env, choice.unit(target, source, kind, rules, stem), nvcc_job)
    return bool(choice)


def _skipped_among(env: Environment, given: object) -> list[Skipped]:
    """The skipped sources that a builder was given, by name or as the empty result of env.Object."""
    objects = [(index, skip) for index, skip in enumerate(session().skipped) if skip.kind in OBJECT_KINDS]
    if as_list(given):
        named = nodes_of(env, given, env.fs.Entry)
        return [skip for _, skip in objects if skip.source in named]
    # An empty result does not tell which call it came from, so go by when and where files were skipped.
    here = env.fs.getcwd(), identity_of(env)
    return [
        skip
        for index, skip in (objects if _holds_builder_result(given) else ())
        if index >= session().skipped_before_last_link or (skip.script_folder, identity_of(skip.env)) == here
    ]


def _holds_builder_result(value: object) -> bool:
    return (
        isinstance(value, UserList)
        or isinstance(value, (list, tuple))
        and any(map(_holds_builder_result, value))
    )
