"""`CudaCargo`: all that a crate needs, under cargo's OUT_DIR."""

from __future__ import annotations

import inspect
import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from SCons.Node import NodeList
from SCons.Script import Default, GetOption

from ..base.errors import CudaError
from ..base.files import digest
from ..base.values import switch
from ..builders import FunctionStep, cuda_sources
from ..cuda.formats.host_objects import machine_of
from ..embed.model import kind_of
from ..embed.scons_embed import cuda_embed, reason_for_a_stub
from ..embed.scons_inputs import from_top
from ..embed.scons_provenance import units_in
from ..engine.jobserver import Jobserver
from ..link.scons_device_link import cuda_device_link
from ..link.scons_needs import file_of, is_binary, needs_of
from ..scons.arguments import as_list, check_call, is_file_node
from ..scons.folders import is_folder
from ..scons.protocols import Environment, Folder, Node
from ..scons.session import session
from ..settings.environment import is_found_through_path
from ..settings.unit import Unit
from ..toolchain.libraries import mapped
from .lines import cargo_lines, watch_lines
from .scons_compilers import for_the_library, with_cargos_settings
from .scons_watched import watched
from .target import Target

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
    target = Target(dict(os.environ))
    env = with_cargos_settings(env, target, out.get_abspath(), bool(library))
    session().jobserver = session().jobserver or Jobserver.of(os.environ.get("CARGO_MAKEFLAGS", ""))
    if os.environ.get("DOCS_RS"):  # it has no toolkit, and wants only the names
        embedding["enabled"] = False
    given = _sources(env, sources)
    work = out.Dir(f"{embed or library}.build")
    nodes = [_below(env, work, node) for node in given]
    # With a library, C and C++ files are its host code.
    kernels = [node for node in nodes if not (library and (node.suffix in _HOST_SUFFIXES or is_binary(node)))]
    enabled = switch("enabled=", embedding.get("enabled", True), False)
    is_stub = bool(reason_for_a_stub(env, enabled, embedding.get("fallback"), kernels))
    embedded = as_list(cuda_embed(env, out.File(embed), kernels, **embedding)) if embed else []
    has_library = library and not is_stub
    archive = _library(for_the_library(env, target), out, str(library), nodes) if has_library else []
    listed = [*(kernels if embed or not archive else ()), *archive]
    (manifest,) = as_list(cuda_embed(env, work.File("manifest.json"), listed, **embedding))

    def print_lines() -> None:
        _check_machine(target, archive)
        built, top = json.loads(Path(manifest.get_abspath()).read_bytes()), env.fs.Top.get_abspath()
        units = [unit for unit in units_in(env, manifest.sources) if not unit.prebuilt]
        paths, variables = watched(work, out, given, units, built["files"])
        paths += [built["toolkit"]["nvcc"]] if built["toolkit"] else []
        paths = [*(from_top(top, os.path.join(top, path)) for path in paths), *built["files"]]
        variables += [*built["variables"], *(target.variables() if enabled else ["DOCS_RS"])]
        lines = [
            *watch_lines(paths, variables, _used_path(units) or (bool(units) and target.searches_path)),
            *cargo_lines(built, top, out.get_abspath(), enabled, target.setting("CXXSTDLIB")),
        ]
        warnings = session().warnings
        while warnings:  # cargo hides all else that a build prints
            lines += [f"warning={line}" for line in warnings.pop(0).splitlines() if line.strip()]
        sys.stdout.write("".join(f"cargo:{line}\n" for line in lines))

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


def _sources(env: Environment, sources: object) -> list[Node]:
    files: list[Node] = []
    for item in as_list(sources):
        files += [item] if is_file_node(item) and not is_folder(item) else cuda_sources(env, item)
    return list(dict.fromkeys(files))


def _check_machine(target: Target, archives: Sequence[Node]) -> None:
    """rustc puts any object into an rlib."""
    for node in (member for archive in archives for member in archive.sources):
        with mapped(file_of(node).get_abspath()) as data:
            if not target.takes(machine_of(data)):
                raise CudaError(f"{node.name} is not for {target.triple}. {target.how_to_name_a_compiler()}")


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
