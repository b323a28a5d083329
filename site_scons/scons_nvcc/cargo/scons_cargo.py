"""`CudaCargo`: all that a crate needs, under cargo's OUT_DIR."""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections.abc import Sequence
from typing import Any, cast

from SCons.Node import NodeList
from SCons.Script import Default, GetOption

from ..base.errors import CudaError
from ..base.files import digest
from ..base.values import switch
from ..builders import FunctionStep, cuda_sources
from ..embed.model import kind_of
from ..embed.scons_embed import cuda_embed, reason_for_a_stub
from ..embed.scons_inputs import from_top
from ..embed.scons_provenance import units_in
from ..link.scons_device_link import cuda_device_link
from ..link.scons_needs import is_binary, needs_of
from ..scons.arguments import as_list, check_call, is_file_node
from ..scons.folders import is_folder
from ..scons.protocols import Environment, Folder, Node
from ..scons.session import session
from ..scons.subst import environ_of
from ..settings.compile_settings import settings_of
from ..settings.environment import is_found_through_path
from ..settings.unit import Unit
from .lines import cargo_lines, without_cargo

_HOST_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")


def cuda_cargo(
    env: Environment, sources: object, embed: object = "kernels.rs", library: object = None, **options: object
) -> object:
    check_call("CudaCargo", cuda_embed, (env, embed, sources), options)
    _check_names(embed, library, options.get("fallback"))
    out = _out_dir(env)
    names = inspect.signature(cuda_embed).parameters
    embedding: dict[str, Any] = {name: value for name, value in options.items() if name in names}
    env = env.Override({name: value for name, value in options.items() if name not in names})
    env = env.Override({"ENV": without_cargo(environ_of(env), out.get_abspath())})
    given, beside = _sources(env, sources)
    work = out.Dir(f"{embed or library}.build")
    nodes = [_below(env, work, node) for node in given]
    # With a library, C and C++ files are its host code.
    kernels = [node for node in nodes if not (library and (node.suffix in _HOST_SUFFIXES or is_binary(node)))]
    enabled = switch("enabled=", embedding.get("enabled", True), False)
    is_stub = bool(reason_for_a_stub(env, enabled, embedding.get("fallback"), kernels))
    embedded = as_list(cuda_embed(env, out.File(embed), kernels, **embedding)) if embed else []
    archive = _library(env, out, str(library), nodes) if library and not is_stub else []
    listed = [*(kernels if embed or not archive else ()), *archive]
    (manifest,) = as_list(cuda_embed(env, work.File("manifest.json"), listed, **embedding))

    def print_lines() -> None:
        units = [unit for unit in units_in(env, manifest.sources) if not unit.prebuilt]
        with open(manifest.get_abspath(), "rb") as file:
            folders = _watched_folders(env, out, beside, units)
            lines = cargo_lines(
                file.read(), env.fs.Top.get_abspath(), out.get_abspath(), folders, enabled, _used_path(units)
            )
        sys.stdout.write("".join(f"{line}\n" for line in lines))

    lines = env.Alias(
        f"cargo-lines-{embed or library}", [manifest, *embedded], FunctionStep("print", manifest, print_lines)
    )
    Default(out, env.AlwaysBuild(lines))
    return NodeList([*embedded, *archive])


def _check_names(embed: object, library: object, fallback: object) -> None:
    if not embed and not library:
        raise CudaError("CudaCargo has nothing to build with embed=None. Give library= a name.")
    if embed and not (isinstance(embed, str) and re.fullmatch(r"[\w.-]+\.rs", embed)):
        raise CudaError(f"CudaCargo: embed={embed!r} must be the name of a Rust file, such as 'kernels.rs'.")
    if library and not (isinstance(library, str) and re.fullmatch(r"[\w-]+", library)):
        raise CudaError(f"CudaCargo: library={library!r} must be a plain name, such as 'kernels'.")
    if library and fallback == "any-error":
        raise CudaError(
            "CudaCargo: a library cannot be replaced by a stub once its compile has failed. With library=, "
            "use fallback='missing-toolkit'."
        )


def _out_dir(env: Environment) -> Folder:
    if not os.environ.get("OUT_DIR"):
        raise CudaError(
            "CudaCargo needs OUT_DIR, which cargo sets. Run `cargo build`, with the build.rs that "
            "`scons-nvcc init --cargo` writes."
        )
    out = env.fs.Dir(os.path.join(env.fs.Top.get_abspath(), os.environ["OUT_DIR"]))
    # cargo refuses to publish a crate whose build writes anywhere else.
    signatures = os.path.join(out.get_abspath(), "signatures").replace("$", "$$")
    if not GetOption("no_exec"):
        os.makedirs(out.get_abspath(), exist_ok=True)
    cast(Any, env).SConsignFile(signatures)
    return out


def _sources(env: Environment, sources: object) -> tuple[list[Node], list[Folder]]:
    """The files, and the folders where another could appear."""
    files: list[Node] = []
    folders: list[Folder] = []
    for item in as_list(sources):
        if is_file_node(item) and not is_folder(item):
            files.append(item)
            folders.append(item.srcnode().dir)  # it may be from a Glob
            continue
        files += cuda_sources(env, item)
        name = item.get_abspath() if is_file_node(item) else env.subst(str(item))
        fixed = re.sub(r"[^/]*[*?[].*", "", name) or "."
        if is_folder(env.fs.Entry(fixed)):
            session().searched_folders.add(env.fs.Dir(fixed))
    return list(dict.fromkeys(files)), folders


def _below(env: Environment, work: Folder, node: Node) -> Node:
    """The source as seen through a variant folder, so that what is made from it goes there."""
    if node.has_builder() or kind_of(node.name) or is_binary(node):
        return node
    source, top = node.srcnode(), env.fs.Top
    path = os.path.relpath(source.get_abspath(), top.get_abspath())
    if path.startswith(os.pardir + os.sep):
        top, name = source.dir, digest(os.fsencode(os.path.dirname(path)))[:16]
        variant, path = work.Dir(name), source.name
    else:
        variant = work.Dir("crate")
    cast(Any, env).VariantDir(variant, top, duplicate=False)
    return variant.File(os.path.join(".", path))


def _library(env: Environment, out: Folder, name: str, nodes: Sequence[Node]) -> list[Node]:
    # A crate may be linked into a shared library.
    host = env.Override(
        {"CCFLAGS": [env.get("CCFLAGS", []), "-fPIC"]} if "-fPIC" in env.subst("$SHCCFLAGS") else {}
    )
    objects: list[Node] = []
    for node in nodes:
        if is_binary(node):
            objects.append(node)
        elif node.suffix != ".zig" and not kind_of(node.name):
            objects += (env if node.suffix == ".cu" else host).StaticObject(node)
    target = out.File(f"{env.subst('$LIBPREFIX')}{name}{env.subst('$LIBSUFFIX')}")
    if needs_of(env, objects).relocatable:
        return list(cuda_device_link(env, target, objects))
    return list(env.StaticLibrary(target, objects)) if objects else []


def _used_path(units: Sequence[Unit]) -> bool:
    """A unit without a toolkit is Zig's."""
    return any(
        is_found_through_path(unit.env)
        if unit.toolkit
        else not os.path.dirname(unit.env.subst("$ZIG") or os.environ.get("ZIG", ""))
        for unit in {(id(unit.env), unit.toolkit is None): unit for unit in units}.values()
    )


def _watched_folders(
    env: Environment, out: Folder, beside: Sequence[Folder], units: Sequence[Unit]
) -> list[str]:
    """Those where a new source or header would change the build. cargo watches all that is below them."""
    top = env.fs.Top.get_abspath()
    likely = [folder.get_abspath() for folder in beside]
    for settings in {settings_of(unit) for unit in units if unit.toolkit}:
        likely += [env.fs.Dir(path).srcnode().get_abspath() for path in settings.include_path.folders]
        likely += [
            path for each in settings.dependencies if each.tree.editable_files() for path in each.include_dirs
        ]
    # cargo itself writes below the crate's folder, and would run the build every time.
    paths = {path for path in likely if not any(_holds(path, each) for each in (top, out.get_abspath()))}
    paths.update(folder.srcnode().get_abspath() for folder in session().searched_folders)
    kept = (path for path in paths if os.path.isdir(path) and not _holds(out.get_abspath(), path))
    return sorted(from_top(top, path) for path in kept)


def _holds(folder: str, path: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))
