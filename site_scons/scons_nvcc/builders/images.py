"""The `PTX`, `Cubin`, `Fatbin` and `OptixIR` builders. Their outputs are called images."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from SCons.Builder import Builder
from SCons.Node import NodeList
from SCons.Script import GetOption

from ..base.errors import CudaError
from ..cuda.archs import merged
from ..scons.arguments import as_list, is_dir_node, is_file_node, nodes_of
from ..scons.protocols import Environment, Node
from ..scons.session import once, session
from ..scons.variables import COMMAND_NAMES
from ..settings.rules import rules_for
from ..settings.unit import Unit, attach, source_path
from ..toolchain.command import VIRTUAL_KINDS
from .action import JobAction
from .cleaning import clean_earlier_outputs
from .declare import ArchChoice, choose_archs, declare
from .nvcc import nvcc_job
from .sources import other_compiler


def ptx(env: Environment, target: object = None, source: object = None, **overrides: object) -> object:
    return _builder_call(env, "ptx", target, source, overrides)


def cubin(env: Environment, target: object = None, source: object = None, **overrides: object) -> object:
    return _builder_call(env, "cubin", target, source, overrides)


def fatbin(env: Environment, target: object = None, source: object = None, **overrides: object) -> object:
    return _builder_call(env, "fatbin", target, source, overrides)


def optix_ir(env: Environment, target: object = None, source: object = None, **overrides: object) -> object:
    return _builder_call(env, "optixir", target, source, overrides)


def declare_images(
    env: Environment, kind: str, source: Node, path: str | None = None, tolerates_errors: bool = False
) -> list[Node]:
    """The images of one source. `path` is their absolute stem or, with the suffix, the one image's path."""
    rules = rules_for(env, source)
    if rules.prebuilt and (checked_in := checked_in_ptx(source)):
        if rules.supports and choose_archs(env, kind, source, rules) is None:
            return []
        attach(Unit(checked_in, source, "ptx", rules, prebuilt=True))
        return [checked_in]
    other = other_compiler(env, source)
    if other and kind != "ptx":
        raise CudaError(f"{source_path(source)}: Zig kernels compile to PTX only. Use the PTX builder.")
    folder = env.fs.Dir(os.path.dirname(path)) if path else source.dir
    name = os.path.basename(path) if path else os.path.splitext(source.name)[0]
    is_whole_name = path is not None and name.endswith(f".{kind}")
    stem = name.removesuffix(f".{kind}") if is_whole_name else name
    choice = choose_archs(env, kind, source, rules)
    if choice is None and not GetOption("clean"):  # -c also removes what other architectures left
        return []
    choice = choice or ArchChoice(error=CudaError("skipped"))
    outputs = _outputs(choice, kind, stem)
    if not outputs:
        session().notice(f"No cubin of {source_path(source)}: only PTX was requested.")
    if is_whole_name and len(outputs) > 1:
        raise CudaError(
            f"{path} names one file, but {source_path(source)} is built for "
            f"{', '.join(map(str, choice.archs))}. "
            f"Leave out the .{kind}, or pass CUDA_ARCHS with one architecture."
        )
    make_job = other.make_job if other and not choice.error else nvcc_job
    stem_path = os.path.normpath(os.path.join(folder.get_internal_path(), stem))
    targets = [folder.File(name if is_whole_name else output) for output in outputs]
    for target, each in zip(targets, outputs.values()):
        declare(env, each.unit(target, source, kind, rules, stem_path, tolerates_errors), make_job)
        _builder(kind)(env, target, source)
    if targets and not is_whole_name:
        clean_earlier_outputs(env, targets[0], folder, f"{glob.escape(stem)}.sm_*.{kind}")
    return targets


def checked_in_ptx(source: Node) -> Node | None:
    folder, name = source.srcnode().dir, os.path.splitext(source.name)[0] + ".ptx"
    return folder.File(name) if folder.rentry_exists_on_disk(name) else None


@once
def _builder(kind: str) -> Any:
    return Builder(action=JobAction(COMMAND_NAMES[kind]))


def _builder_call(
    env: Environment, kind: str, target: object, source: object, overrides: Mapping[str, object]
) -> object:
    if source is None:
        target, source = None, target
    env = env.Override(overrides)
    sources, targets = nodes_of(env, source), as_list(target) or [None]
    if len(targets) == 1 and (targets[0] is None or "$" in str(targets[0]) or _is_folder(targets[0])):
        targets *= len(sources)
    if sources and len(targets) != len(sources):
        raise CudaError(
            f"{len(targets)} target names were given for {len(sources)} sources. Give one each, or none."
        )
    paths = [name and _path(env, name, each) for name, each in zip(targets, sources)]
    return NodeList([node for pair in zip(sources, paths) for node in declare_images(env, kind, *pair)])


def _is_folder(target: object) -> bool:
    return is_dir_node(target) or str(target).endswith(("/", os.sep))


def _path(env: Environment, target: object, source: Node) -> str:
    """Makes no node of it: a stem may also be the name of a folder or a program."""
    if is_file_node(target):
        text = target.get_abspath()
    elif isinstance(target, os.PathLike):
        text = os.fspath(target)
    else:
        text = re.sub("^#/?", "#/", env.subst(target, source=[source]))
    folder, name = (text, os.path.splitext(source.name)[0]) if _is_folder(target) else os.path.split(text)
    return os.path.join(env.fs.Dir(folder or ".").get_abspath(), name)


def _outputs(choice: ArchChoice, kind: str, stem: str) -> dict[str, ArchChoice]:
    """By file name. A fatbin holds all architectures; the other kinds have a file for each."""
    if kind == "fatbin":
        return {f"{stem}.fatbin": choice}
    if choice.error:
        return {f"{stem}.unresolved.{kind}": choice}
    if kind in VIRTUAL_KINDS:
        archs = merged(arch.as_ptx() for arch in choice.archs)
    else:
        archs = tuple(arch.as_cubin() for arch in choice.archs if arch.real)
    return {f"{stem}.{arch}.{kind}": replace(choice, archs=(arch,)) for arch in archs}
