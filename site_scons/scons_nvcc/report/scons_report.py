"""`CudaReport`: finding the CUDA outputs below some nodes, and describing them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from SCons.Action import Action
from SCons.Errors import BuildError
from SCons.Node import NodeList

from ..base.errors import CudaError
from ..base.files import digest, write_atomically
from ..builders import failure_in, guard_output, record_if_current
from ..cuda.archs import Arch
from ..cuda.formats import ptx
from ..cuda.formats.demangle import demangle
from ..cuda.hardware import dotted, driver_for_ptx, driver_for_toolkit_ptx
from ..scons.arguments import is_dir_node, nodes_of
from ..scons.protocols import Environment, Node
from ..scons.session import Skipped, identity_of, session
from ..settings.compile_settings import settings_of, toolkit_in_use
from ..settings.environment import is_on, toolkit_of, user_flags
from ..settings.unit import Unit, source_path, unit_of
from ..toolchain.command import OBJECT_KINDS
from . import writer_for
from .model import File, Output, Report

_KIND_NAMES = {"shared": "shared object"}


def cuda_report(env: Environment, target: object, nodes: object) -> object:
    targets, sources = nodes_of(env, target), nodes_of(env, nodes, env.fs.Entry)
    if not targets:
        raise CudaError("CudaReport needs a target, such as 'report.html'.")
    # A compile can change its times and not its output, so the report's own text is what is signed.
    action = Action(_write, "Writing $TARGET", varlist=["_CUDA_REPORT_DIGEST"])
    for node in targets:
        writer_for(node.name)
        env.Command(node, sources, action, _CUDA_REPORT_DIGEST=_digest, source_factory=env.fs.Entry)
        env.NoCache(node)
        guard_output(env, node)
    return NodeList(targets)


def _digest(target: Sequence[Node], source: object, env: Environment, for_signature: bool) -> str:
    return digest(_text(target[0].name, _gather(env, target[0].sources)))


def _write(target: Sequence[Node], source: object, env: Environment) -> object:
    report = _gather(env, target[0].sources)
    if not report.files:
        session().notice(f"{target[0]} is empty: give CudaReport what is built from CUDA, such as a library.")
    try:
        write_atomically(target[0].get_abspath(), _text(target[0].name, report))
    except OSError as error:
        return BuildError(target[0], f"Cannot write it: {error.strerror}.")
    return 0


def _text(name: str, report: Report) -> bytes:
    return writer_for(name)(report).encode()


def _gather(env: Environment, roots: Sequence[Node]) -> Report:
    below = list(_below(roots))
    units = {node: unit for node in below if (unit := unit_of(node))}
    groups: dict[tuple[str, str, str], list[Node]] = {}
    for node in sorted(units, key=lambda node: (units[node].archs, node.get_internal_path())):
        unit = units[node]
        # A program picks among a source's loose images; an object or a fatbin is complete by itself.
        is_loose = unit.kind in ("ptx", "cubin", "optixir")
        key = (source_path(unit.source), unit.kind, unit.stem if is_loose else node.get_internal_path())
        groups.setdefault(key, []).append(node)
    files = [_file([units[node] for node in groups[key]]) for key in sorted(groups)]
    skipped = _skipped(env, below, {unit.kind for unit in units.values()})
    files += dict.fromkeys(
        File(source_path(skip.source), _KIND_NAMES.get(skip.kind, skip.kind), ()) for skip in skipped
    )
    toolkits = list(filter(None, map(toolkit_in_use, units.values())))
    if not toolkits:
        with contextlib.suppress(CudaError):  # Zig's PTX and checked-in PTX need none
            toolkits.append(toolkit_of(env))
    gpus = {arch.gpu for toolkit in toolkits for arch in toolkit.archs}
    gpus |= {arch.gpu for file in files for arch in file.archs}
    symbols = [kernel.name for file in files for output in file.outputs for kernel in output.kernels or ()]
    return Report(
        toolkits=tuple(map(dotted, sorted({toolkit.version for toolkit in toolkits}))),
        gpus=tuple(sorted(gpus)),
        files=tuple(sorted(files, key=lambda file: (file.source, file.kind))),
        names=demangle(symbols),
    )


def _below(roots: Sequence[Node]) -> Iterator[Node]:
    """This runs after the roots are built, so their children include the libraries that LIBS names."""
    seen, waiting = set(roots), list(dict.fromkeys(roots))
    while waiting:
        node = waiting.pop()
        yield node
        if not unit_of(node) and (node.has_builder() or is_dir_node(node) or node.sources):
            new = [child for child in dict.fromkeys(node.children(scan=False)) if child not in seen]
            seen.update(new)
            waiting += new


def _skipped(env: Environment, below: Sequence[Node], kinds: set[str]) -> Iterator[Skipped]:
    """A skipped file has no node to walk down to. List it with its environment's outputs of that kind."""
    # A builder call's overrides share the dictionary of the environment that they override.
    environments = (
        {identity_of(node.env) for node in below if node.env is not None} if kinds else {identity_of(env)}
    )
    for skip in session().skipped:
        if identity_of(skip.env) in environments and (skip.kind in kinds or not kinds):
            yield skip


def _file(group: list[Unit]) -> File:
    unit, outputs = group[0], tuple(map(_output, group))
    requested: Sequence[Arch] = ()
    if unit.rules.supports and not unit.prebuilt and any(output.archs for output in outputs):
        requested = unit.requested
    if unit.kind in ("ptx", "optixir"):
        requested = [arch.as_ptx() for arch in requested]
    elif unit.kind == "cubin":
        requested = [arch.as_cubin() for arch in requested if arch.real]
    return File(source_path(unit.source), _KIND_NAMES.get(unit.kind, unit.kind), outputs, tuple(requested))


def _output(unit: Unit) -> Output:
    node = unit.target
    name, path = node.get_internal_path(), Path(node.rfile().get_abspath())
    try:
        size = path.stat().st_size
        data = path.read_bytes() if unit.kind == "ptx" or unit.tolerates_errors else b""
    except OSError:  # under -n it has not been built
        return Output(name, ())
    if failure_in(data) is not None or (unit.prebuilt and ptx.is_cut_short(data)):
        return Output(name, ())
    record = None if unit.prebuilt else record_if_current(node)
    cost, kernels = (record.cost, record.resources) if record else (None, None)
    declined = record.reuse_declined if record and cost else ""
    includes = tuple(record.largest_includes.items()) if record else ()
    if unit.kind == "ptx":
        arch, isa = ptx.target(data), ptx.isa_version(data)
        archs = (arch,) if arch else ()
        return Output(name, archs, size, cost, kernels or (), isa and driver_for_ptx(isa), declined, includes)
    if unit.kind in OBJECT_KINDS and (is_on(node.env, "CUDA_LTO") or user_flags(node.env).lto):
        kernels = None  # ptxas runs only at the device link
    need = None
    if (toolkit := toolkit_in_use(unit)) and any(arch.virtual for arch in unit.archs):
        need = driver_for_toolkit_ptx((toolkit.version[0], toolkit.version[1]))
    is_object = unit.kind in OBJECT_KINDS and kernels is not None
    could_be_host_code = is_object and not _is_relocatable(unit) and any(arch.real for arch in unit.archs)
    return Output(name, unit.archs, size, cost, kernels, need, declined, includes, could_be_host_code)


def _is_relocatable(unit: Unit) -> bool:
    try:
        return settings_of(unit).switches.needs_device_link
    except CudaError:  # its compile reports that
        return True
