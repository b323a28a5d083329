"""`CudaEmbed` and `CudaKernelAliases`: declaring a generated file, and the images that go into it."""

from __future__ import annotations

import os
from collections.abc import Mapping

from SCons.Builder import Builder
from SCons.Node import NodeList

from ..base.errors import CudaError, MissingToolkit
from ..base.values import switch
from ..builders import checked_in_ptx, declare_images, guard_output
from ..scons.arguments import as_list, is_file_node, nodes_of, text_of
from ..scons.protocols import Environment, Node
from ..scons.session import session
from ..settings.rules import cuda_archs, rules_for
from ..settings.unit import source_path, unit_of
from ..zig.scons_zig import zig_of
from .grouping import grouped
from .languages import suffixes_written
from .literals import NOTICE
from .model import KINDS, check_size
from .options import Options
from .scons_action import EmbedAction, Embedding
from .scons_inputs import InputNodes, is_library, original, sources_and_images
from .scons_provenance import units_in

_TOLERATED: dict[str | None, type[CudaError]] = {"missing-toolkit": MissingToolkit, "any-error": CudaError}


def cuda_embed(
    env: Environment,
    target: object,
    inputs: object,
    kinds: object = ("ptx",),
    mode: str = "embed",
    directory: object = None,
    names: object = None,
    symbol: str | None = None,
    getter: str | None = None,
    fallback: str | None = None,
    enabled: object = True,
    available_name: str | None = None,
    message_name: str | None = None,
    launch: object = False,
    **overrides: object,
) -> object:
    env = env.Override(overrides)
    options = Options(
        kinds=tuple(dict.fromkeys(text_of(env, kinds).lower().replace(",", " ").split())),
        mode=mode,
        directory=_directory(env, directory),
        symbol=symbol,
        getter=getter,
        fallback=fallback or None,
        enabled=switch("enabled=", enabled, False),
        available_name=available_name,
        message_name=message_name,
        launch=switch("launch=", launch, False),
    )
    targets = _targets(env, target)
    nodes = dict.fromkeys(nodes_of(env, inputs, env.fs.Entry))
    libraries = tuple(filter(is_library, nodes))
    if libraries and targets[0].suffix != ".json":
        raise CudaError(
            f"CudaEmbed: {libraries[0]} is a library, which only a .json manifest takes. Pass its sources."
        )
    sources, given = sources_and_images(env, "CudaEmbed", [node for node in nodes if node not in libraries])
    _check_fallback_has_sources(options, given)
    _check_size_early(given)
    in_libraries = [unit.source for unit in units_in(env, libraries)]
    reason = reason_for_a_stub(env, options.enabled, options.fallback, [*sources, *in_libraries])
    for source in sources:
        images = _prebuilt(env, source) if reason else _images(env, options, source)
        given += [InputNodes(source, image) for image in images] or [InputNodes(source)]
    is_empty = not reason and not libraries and not any(each.image for each in given)
    if is_empty:
        reason = _reason_for_no_images(env, sources)
        is_empty = bool(reason)
    embedding = Embedding(options, tuple(given), _names(env, names), reason, is_empty, libraries)
    if reason:  # nothing is built for a stub, but a misspelt file is still an error
        needed = [each.source for each in given if not each.source.has_builder()]
        needed += [node for node in in_libraries if not node.has_builder()]
        needed += [
            each.image for each in given if options.launch and each.image and not each.image.has_builder()
        ]
        env.NoCache(targets)
    else:
        needed = [*libraries, *(each.image for each in given if each.image is not None)]
    if targets[0].suffix == ".py":
        session().read_at_run_time.update([targets[0], *(needed if options.disk and not reason else ())])
    if options.launch:
        _prepare_launchers(targets[0], given)
    Builder(action=EmbedAction(embedding))(
        env, targets, sorted(set(needed), key=lambda node: node.get_abspath())
    )
    for written in targets:
        guard_output(env, written)
    return NodeList(targets[:1])


def cuda_kernel_aliases(env: Environment, images: object) -> object:
    sources, given = sources_and_images(env, "CudaKernelAliases", images)
    if sources:
        raise CudaError(
            f"CudaKernelAliases takes images, and {sources[0]} is a source. Pass env.PTX(sources)."
        )
    inputs = {each.described(): each.image for each in given if each.image}
    nodes = {each.image: node for each, node in inputs.items()}
    groups = grouped(inputs, {})
    return NodeList(
        [env.Alias(f"kernel-{group.name}", [nodes[path] for path in group.images])[0] for group in groups]
    )


def _prepare_launchers(target: Node, given: list[InputNodes]) -> None:
    units = (unit_of(each.image) for each in given if each.image)
    session().launched_images.update(unit.target for unit in units if unit and unit.kind != "optixir")
    if target.suffix in (".c", ".cpp"):
        session().launcher_sources.add(target)
        session().expects_cuda_links = True


def _targets(env: Environment, target: object) -> list[Node]:
    named = nodes_of(env, target, env.fs.Entry)
    if len(named) != 1:
        raise CudaError(f"CudaEmbed takes one target, and got {len(named)}. Call it for each.")
    if not is_file_node(named[0]):
        raise CudaError(f"CudaEmbed's target {named[0]} is not a file. Name one, such as 'kernels.h'.")
    stem, suffix = os.path.splitext(named[0].name)
    targets = [named[0].dir.File(stem + written) for written in suffixes_written(suffix)]
    for header in targets[1:]:
        if not _is_ours(header.get_abspath()):
            raise CudaError(
                f"CudaEmbed writes {header} beside {targets[0]}, and would overwrite the one that is there. "
                "Give the target another name, or move that file."
            )
    return targets


def _is_ours(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            start = file.read(200)
    except OSError:
        return True
    return not start or NOTICE.encode() in start


def _directory(env: Environment, directory: object) -> str | None:
    """A plain string stays as it is, for the running program. A node or a `#` path becomes absolute."""
    if isinstance(directory, str) and directory.startswith("#"):
        directory = env.Dir(directory)
    return text_of(env, directory).replace(os.sep, "/") or None


def _names(env: Environment, names: object) -> tuple[tuple[Node, str], ...]:
    names = names or {}
    if not isinstance(names, Mapping):
        raise CudaError("CudaEmbed: names= takes a dictionary, such as {'a/k.cu': 'first'}.")
    return tuple((node, name) for key, name in names.items() for node in nodes_of(env, key, env.fs.Entry))


def _check_fallback_has_sources(options: Options, given: list[InputNodes]) -> None:
    for each in given if options.fallback or not options.enabled else ():
        unit = unit_of(each.image) if each.image else None
        if unit and not unit.prebuilt:
            raise CudaError(
                f"CudaEmbed: fallback= and enabled=False need kernel sources as inputs, but {each.image} is "
                f"built by another call, where its failure ends the build. Pass {each.source} instead."
            )


def _check_size_early(given: list[InputNodes]) -> None:
    """The action checks too, but only after SCons has hashed every input."""
    paths = (
        original(each.image).get_abspath() for each in given if each.image and not each.image.has_builder()
    )
    check_size({path: os.path.getsize(path) for path in paths if os.path.isfile(path)})


def reason_for_a_stub(env: Environment, enabled: bool, fallback: str | None, sources: list[Node]) -> str:
    """Why the file will have no kernels, as far as that is known before anything is built."""
    if not enabled:
        return "The kernels are disabled in this build."
    for source in sources if fallback in _TOLERATED else ():
        try:
            if not _prebuilt(env, source):
                if source.name.endswith(".zig"):
                    zig_of(env)
                cuda_archs(env, source)
        except CudaError as error:
            if isinstance(error, _TOLERATED[fallback]):
                return str(error)
    return ""


def _reason_for_no_images(env: Environment, sources: list[Node]) -> str:
    # PTX() returns nothing for a skipped source. So without sources, any skipped image may be the cause.
    skipped_images = (skip for skip in session().skipped if skip.kind in KINDS)
    skips = [skip for skip in skipped_images if skip.source in sources or not sources]
    if skipped := sorted({f"{source_path(skip.source)} supports {skip.supports}" for skip in skips}):
        return f"No kernel supports the requested architectures: {'; '.join(skipped)}."
    return "No cubin was built, because only PTX was requested." if sources else ""


def _prebuilt(env: Environment, source: Node) -> list[Node]:
    prebuilt = rules_for(env, source).prebuilt
    return as_list(checked_in_ptx(source) if prebuilt else None)


def _images(env: Environment, options: Options, source: Node) -> list[Node]:
    path, tolerant = None, options.fallback == "any-error"
    if tolerant:
        # Such an image may hold a message instead of code, so no other builder must take it for its own.
        path = os.path.join(source.dir.get_abspath(), ".any-error", os.path.splitext(source.name)[0])
    return [image for kind in options.kinds for image in declare_images(env, kind, source, path, tolerant)]
