"""Device links: those that a program or a shared library needs, and CudaDeviceLink."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from SCons.Builder import Builder
from SCons.Subst import SUBST_SIG, Literal

from ..base.errors import CudaError
from ..base.system import SHELL_OPTION, shell_quote
from ..builders import JobAction, ScannedJob, guard_output, job_of
from ..cuda.archs import Arch, merged
from ..engine.explain import Signature
from ..engine.include_path import IncludePath
from ..engine.job import Rules
from ..scons.arguments import nodes_of
from ..scons.protocols import Environment, Node
from ..scons.session import session
from ..scons.subst import shell_line, words_of
from ..scons.variables import DEVICE_LINK_COMMAND
from ..settings.compile_settings import settings_of
from ..settings.environment import arch_settings, compiler_environ, host_command, requested_archs, toolkit_of
from ..settings.include_flags import header_flags_of
from ..settings.keywords import check_keywords
from ..settings.libraries import libpath_of
from ..settings.option_files import file_nodes, user_flags_in
from ..settings.unit import Unit, source_path, unit_of
from ..toolchain.flags import read_user_flags
from ..toolchain.libraries import find_library
from ..toolchain.misplaced import check_nvcc_flags
from ..toolchain.toolkit import OUTPUT_VARIABLES, Toolkit
from .device_link import DeviceLink
from .images import Part, link_flags, more_nvlink_flags, named_archives
from .nvlink import unlinked_objects
from .scons_needs import file_of, is_archive, is_binary, needs_of, newest_toolkit


def cuda_device_link(env: Environment, target: object, objects: object, **variables: object) -> list[Node]:
    env = env.Override(variables)
    check_keywords(env)
    targets, given = nodes_of(env, target), nodes_of(env, objects)
    if len(targets) != 1 or not given:
        raise CudaError("CudaDeviceLink takes one target, and at least one object, library or source.")
    output, suffix = targets[0], env.subst("$OBJSUFFIX") or ".o"
    nodes = [each for node in given for each in ([node] if is_binary(node) else env.StaticObject(node))]
    needs = needs_of(env, nodes)
    if needs.objects_in_shared:
        raise CudaError("CudaDeviceLink cannot take a shared library: device code is not linked across one.")
    linked = [*needs.objects, *needs.device_link_outputs, *needs.foreign]
    if not is_archive(output):
        named = output if os.path.splitext(output.name)[1] else env.fs.File(f"{output.get_abspath()}{suffix}")
        return env.arg2nodes(declare_device_link(env, named, linked))
    device_link = declare_device_link(env, output.dir.File(f"{output.name}.dlink{suffix}"), linked)
    archive = env.StaticLibrary(output, [device_link, *dict.fromkeys(_members(nodes))])
    guard_output(env, output, has_stock_command=True)
    return archive


def declare_device_link(
    env: Environment, target: Node, sources: list[Node], link: Node | None = None
) -> Node:
    """`link` is the program or shared library that it is for."""
    if target not in session().device_links:
        session().device_links[target], session().expects_cuda_links = link or target, True
        Builder(action=JobAction("NVCCDLINKCOM"))(env, target, sources)
        target.attributes.shared = 1  # it is always position-independent
        guard_output(env, target, _scanned_job)
    target.add_source(sources)  # a link that is scanned again may have gained some
    return target


def option_words(target: Node) -> list[object]:
    """`$_NVCCDLINKOPTIONS`"""
    scanned = job_of(target)
    if not scanned or not isinstance(link := scanned.job, DeviceLink):
        return []
    return [Literal(word) for word in link.options(unlinked_objects(link.sources), session())]


def _scanned_job(target: Node) -> ScannedJob:
    """It depends on files of options, and on the archives that nvlink looks up."""
    link = _device_link(target)
    words = words_of(target.env, "$NVCCFLAGS $NVCCDLINKFLAGS", [target], target.sources)
    folders = [each for each in link.library_dirs if each not in link.toolkit.library_dirs]
    archives = named_archives([*words, *link.flags, "-lcudadevrt"], folders, link.toolkit.host)
    dependencies = file_nodes([*header_flags_of(words, link.environ).input_files, *archives])
    return ScannedJob(link, link.run, dependencies, needs_scons=bool(link.custom_command))


def _device_link(target: Node) -> DeviceLink:
    env = target.env
    for library in filter(is_archive, target.sources):
        if any(map(unit_of, library.sources)):  # it was taken for one that is built elsewhere
            raise CudaError(f"{library} is declared after the CudaDeviceLink that takes it. Move it up.")
    units = {node: unit for node in target.sources if (unit := unit_of(node))}
    switches = {node: settings_of(unit).switches for node, unit in units.items()}
    toolkit = newest_toolkit(env, units) or toolkit_of(env)
    files = [target], target.sources
    user = user_flags_in(env, words_of(env, "$NVCCFLAGS", *files))
    own = read_user_flags(words_of(env, "$NVCCDLINKFLAGS", *files))
    for text in check_nvcc_flags(own, "NVCCDLINKFLAGS", "-dlink"):
        session().notice(text)
    if own.archs or own.host_compiler:
        raise CudaError(
            "NVCCDLINKFLAGS names architectures or a host compiler. Use CUDA_ARCHS or NVCC_CCBIN."
        )
    flags = link_flags(
        user.words, toolkit.host, [*host_command(env)[0][1:], *words_of(env, "$NVCCHOSTFLAGS", *files)]
    )
    flags += toolkit.quiet_flags(user.host_flags)
    flags += more_nvlink_flags(user.nvlink_flags, needs_of(env, units).nvlink_flags)
    if any(each.debug for each in switches.values()):
        flags.append("-G")
    elif any(each.lineinfo for each in switches.values()):
        flags.append("-lineinfo")
    if not any("host-info" in word for word in (*flags, *own.words)):
        # Otherwise a kernel that no linked object launches is dropped.
        flags.append("-Xnvlink=--ignore-host-info")
    rewritten = [f"{name}={own.values[name]}" for name in ("-keep-dir", "-t") if name in own.values]
    parts = {
        _path(node): Part(
            source_path(unit.source),
            unit.archs,
            by_rule=bool(unit.rules.archs or unit.rules.supports),
            adds_gpus=bool(unit.rules.archs),
        )
        for node, unit in units.items()
        if switches[node].needs_device_link
    }

    def custom_command(paths: Sequence[str]) -> list[str]:
        line = shell_line(env, "$NVCCDLINKCOM", [target], [Literal(path) for path in paths], shell_quote)
        return [env["SHELL"], SHELL_OPTION, line]

    link = DeviceLink(
        output=target.get_internal_path(),
        signature={},
        rules=Rules(),
        include_path=IncludePath(),
        sources=tuple(map(_path, target.sources)),
        environ=compiler_environ(env),
        host_arguments=tuple(host_command(env)[0][1:]),
        toolkit=toolkit,
        requested=_requested(env, toolkit, units),
        parts=parts,
        is_lto=own.lto or any(each.lto for each in switches.values()),
        flags=(*flags, *toolkit.host.device_link_flags(), *own.words, *rewritten),
        library_dirs=_library_dirs(target, toolkit),
        custom_command=None if env.get("NVCCDLINKCOM") == DEVICE_LINK_COMMAND else custom_command,
    )
    return replace(link, signature=_signature(target, link))


def _signature(target: Node, link: DeviceLink) -> Signature:
    toolkit, command = link.toolkit, target.env.Override({"_NVCC": "nvcc", "_NVCCDLINKOPTIONS": ""})
    return {
        "toolkit": [toolkit.tools_fingerprint, toolkit.headers.signature(), toolkit.host.version],
        "architectures": [arch.spelling for arch in link.requested],
        "rules": [f"{part.by_rule} {part.adds_gpus}" for part in link.parts.values()],
        "flags": ["-dlto", *link.flags] if link.is_lto else list(link.flags),
        "variables": [f"{name}={link.environ[name]}" for name in OUTPUT_VARIABLES if name in link.environ],
        "command": [command.subst_target_source("$NVCCDLINKCOM", SUBST_SIG, [target], target.sources)],
    }


def _library_dirs(target: Node, toolkit: Toolkit) -> tuple[str, ...]:
    """LIBPATH, after the folder of the device runtime that the host's link takes: the two must match."""
    link = session().device_links[target]
    folders = [folder.get_internal_path() for folder in libpath_of(link.env, link)]
    if folders and (own := find_library("cudadevrt", toolkit.library_dirs, toolkit.host)):
        folders.insert(0, os.path.dirname(own))
    return tuple(folders)


def _requested(env: Environment, toolkit: Toolkit, units: dict[Node, Unit]) -> tuple[Arch, ...]:
    """The link's own request. Without one, what its objects were asked for."""
    given = arch_settings(env)
    if given.archs or given.in_flags or not units:
        return requested_archs(env, given, toolkit)
    environments = {
        (id(node.env), unit.kind): node.env for node, unit in units.items() if not unit.rules.archs
    }
    requests = (
        requested_archs(each, arch_settings(each, kind), toolkit) for (_, kind), each in environments.items()
    )
    return merged(arch for request in requests for arch in request)


def _members(nodes: list[Node]) -> list[Node]:
    """The objects themselves, and those of libraries that this build makes."""
    return [
        member
        for node in nodes
        for member in (_members(list(filter(is_binary, node.sources))) if is_archive(node) else [node])
    ]


def _path(node: Node) -> str:
    return str(file_of(node).get_internal_path())
