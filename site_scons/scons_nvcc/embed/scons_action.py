"""Writing a `CudaEmbed` target: its signature, its content and its notices."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from SCons.Action import FunctionAction
from SCons.Subst import SUBST_RAW

from ..base.errors import CudaError
from ..base.files import write_atomically
from ..base.process import ask
from ..builders import action_signature, action_status, failure_in, last_record, rebuild_next_time
from ..cuda.formats import ptx
from ..cuda.formats.decompress import unpacked
from ..cuda.formats.demangle import demangle
from ..cuda.kernels import Declaration
from ..scons import patches
from ..scons.protocols import Environment, Executor, Node
from ..scons.session import once, session
from ..settings.environment import toolkit_of
from ..settings.unit import unit_of
from .checks import incomplete_ptx, loadable_ptx, narrow_constants, newer_ptx
from .grouping import Group, grouped, paths_in
from .kernels import module_kernels
from .languages import FORMAT, render
from .model import Bundle, Image, Module, Provenance, check_size, kind_of, module_of, read_image
from .names import check_plain_name
from .options import Options
from .scons_inputs import InputNodes, original, project_path
from .scons_provenance import provenance_of

_LONGEST_MESSAGE = 4000  # C promises string literals of 4,095 bytes


@dataclass(frozen=True)
class Embedding:
    options: Options
    inputs: tuple[InputNodes, ...]
    names: tuple[tuple[Node, str], ...]
    reason: str
    """Why it is a stub, when that is known before anything is built."""
    is_empty: bool = False
    """The reason is that no input has an image. That is no failure, so the stub is not written again."""
    libraries: tuple[Node, ...] = ()
    """Only a manifest has any."""


@dataclass(frozen=True)
class _Layout:
    """All that decides what is written, besides the images' contents. Its repr is signed."""

    groups: list[Group]
    disk_paths: dict[str, str]
    provenance: Provenance
    declarations: dict[str, tuple[Declaration, ...]]
    """By image. A parameter's type can change while the image's bytes stay the same."""


class EmbedAction(FunctionAction):  # type: ignore[misc]
    def __init__(self, embedding: Embedding) -> None:
        self._embedding = embedding
        super().__init__(self._run, {})

    def get_implicit_deps(self, target: Sequence[Node], *_: object, **__: object) -> list[Node]:
        # --implicit-cache has asked for the signature before the images were built, and SCons keeps it.
        patches.forget_action_signature(target[0])
        return []

    def get_presig(
        self, target: Sequence[Node], source: object, env: Environment, executor: object = None
    ) -> bytes:
        node, options, reason = target[0], self._embedding.options, self._embedding.reason
        more = ["short strings"] if _has_short_strings(env) else []
        more += [f"old Rust: {_is_old_rust()}"] if node.suffix == ".rs" else []
        return action_signature(
            node, lambda: ascii([FORMAT, node.name, options, reason, self._layout(env, node), *more])
        ).encode()

    def strfunction(
        self, target: Sequence[Node], source: object, env: Environment, executor: Executor | None = None
    ) -> str:
        targets = executor.get_all_targets() if executor else target
        custom = env.subst("$CUDAEMBEDCOMSTR", SUBST_RAW, targets, targets[0].sources)
        return custom or f"CudaEmbed {' '.join(map(str, targets))}"

    def _run(self, target: Sequence[Node], source: object, env: Environment) -> object:
        return action_status(target[0], lambda: self._write(env, target))

    def _write(self, env: Environment, targets: Sequence[Node]) -> None:
        bundle = self._bundle(env, targets[0])
        for node, content in zip(targets, render(targets[0].suffix, bundle).values()):
            write_atomically(node.get_abspath(), content)
        if any(image.unread for module in bundle.modules for image in module.images):
            env.NoCache(targets)  # another machine may have the libraries to list every entry
        if self._embedding.options.enabled and not bundle.available:
            session().notice(f"warning: {targets[0]} is a stub, without kernels. {bundle.message}")
            if not self._embedding.is_empty:
                env.NoCache(targets)
                rebuild_next_time(targets[0])
        has_constants = not bundle.disk and not bundle.launch and targets[0].suffix != ".json"
        if has_constants and (narrow := narrow_constants(bundle.modules)):
            session().notice(narrow)

    def _images(self) -> dict[str, Node]:
        return {
            project_path(original(each.image)): each.image for each in self._embedding.inputs if each.image
        }

    def _layout(self, env: Environment, target: Node) -> _Layout:
        embedding = self._embedding
        inputs = [each.described() for each in embedding.inputs]
        # A name may be for a file that `supports=` leaves out of this build.
        skipped = {project_path(original(each.source)) for each in session().skipped}
        skipped -= {each.source for each in inputs}
        names = {project_path(original(node)): name for node, name in embedding.names}
        groups = grouped(inputs, {path: name for path, name in names.items() if path not in skipped})
        groups = [group for group in groups if group.images or embedding.reason]
        for argument, pattern in (("symbol", embedding.options.symbol), ("getter", embedding.options.getter)):
            check_plain_name(argument, pattern, [group.name for group in groups])
        return _Layout(
            groups,
            self._disk_paths() if embedding.options.disk else {},
            self._provenance(env) if target.suffix == ".json" else Provenance(),
            self._declarations() if embedding.options.launch and not embedding.reason else {},
        )

    def _declarations(self) -> dict[str, tuple[Declaration, ...]]:
        records = {
            path: last_record(node) for path, node in sorted(self._images().items()) if node.has_builder()
        }
        return {
            path: record.declarations for path, record in records.items() if record and record.declarations
        }

    def _disk_paths(self) -> dict[str, str]:
        built = {
            path: original(node).rfile().get_abspath().replace(os.sep, "/")
            for path, node in sorted(self._images().items())
            if not ((unit := unit_of(node)) and unit.prebuilt)
        }
        directory = self._embedding.options.directory
        moved = paths_in(directory, list(built.values())) if directory else {}
        return {path: moved.get(place, place) for path, place in built.items()}

    def _provenance(self, env: Environment) -> Provenance:
        embedding = self._embedding
        sources, images = [each.source for each in embedding.inputs], list(self._images().values())
        built = ([], ()) if embedding.reason else (images, embedding.libraries)
        return provenance_of(env, sources, *built, embedding.options.enabled)

    def _bundle(self, env: Environment, target: Node) -> Bundle:
        options, layout = self._embedding.options, self._layout(env, target)
        images = {} if self._embedding.reason else self._images()
        contents = _contents(images)
        tolerant = [path for path in contents if (unit := unit_of(images[path])) and unit.tolerates_errors]
        failures = filter(None, (failure_in(contents[path]) for path in tolerant))
        message = self._embedding.reason or next(failures, "")
        try:
            for path, node in sorted(images.items()):
                if kind_of(path) == "ptx":
                    contents[path] = loadable_ptx(path, contents[path], path not in layout.disk_paths)
                    _check_outside_ptx(env, path, node, contents[path])
        except CudaError as error:
            if options.fallback != "any-error":
                raise
            message = message or str(error)
        modules = [
            _stub(group, options) if message else _module(env, group, images, contents, layout.disk_paths)
            for group in layout.groups
        ]
        if options.launch:
            modules = self._with_kernels(modules, layout, contents)
        if renamed := [f"{group.source} is {group.name}" for group in layout.groups if group.took_folders]:
            session().notice(
                f"Modules with the same stem are named after their folders: {', '.join(renamed)}. "
                f"names= chooses others."
            )
        entries = (
            [
                entry
                for module in modules
                for entry in (*module.entries, *(each.entry for each in module.kernels))
            ]
            if target.suffix == ".json"
            else []
        )
        return Bundle(
            stem=os.path.splitext(target.name)[0],
            modules=tuple(modules),
            message=message.encode(errors="replace")[:_LONGEST_MESSAGE].decode(errors="ignore"),
            disk=options.disk,
            symbol=options.symbol,
            getter=options.getter,
            provenance=replace(layout.provenance, demangled=demangle(entries)),
            available_name=options.available_name,
            message_name=options.message_name,
            short_strings=_has_short_strings(env),
            launch=options.launch,
            for_old_rust=target.suffix == ".rs" and _is_old_rust(),
        )

    def _with_kernels(
        self, modules: list[Module], layout: _Layout, contents: dict[str, bytes]
    ) -> list[Module]:
        if self._embedding.reason:  # a stub still knows the images that need no compiler
            contents = _contents(
                {path: node for path, node in self._images().items() if not node.has_builder()}
            )
        result = []
        for module, group in zip(modules, layout.groups):
            known = [path for path in group.images if path in contents and failure_in(contents[path]) is None]
            images = module.images or [read_image(path, contents[path], unpacked) for path in known]
            result.append(replace(module, kernels=module_kernels(images, layout.declarations)))
        if unread := [
            each.name for module in result for each in module.kernels if each.name.startswith("_Z")
        ]:
            session().notice(
                f"{unread[0][:200]} cannot be demangled here, so its launcher has that name and checks less. "
                "Demangling takes libstdc++ or libc++abi."
            )
        if vague := [
            (module.name, each.name) for module in result for each in module.kernels if each.has_vague_types
        ]:
            session().notice(
                f"The types of some parameters of {vague[0][1][:200]} in {vague[0][0]} are not known, "
                "so its launcher checks only their sizes. A kernel built from its source has its types, "
                "unless they are a template's members."
            )
        return result


@once
def _is_old_rust() -> bool:
    """cargo names its compiler to a build script."""
    rustc = os.environ.get("RUSTC")
    found = re.match(r"rustc 1\.(\d+)", ask([rustc, "--version"], os.environ, 60).text) if rustc else None
    return bool(found and int(found[1]) < 83)


def _has_short_strings(env: Environment) -> bool:
    """MSVC_VERSION is 14.3 for Visual Studio 2022. SCons leaves it empty for a cl that it did not find."""
    version = re.match(r"\d+\.\d", str(env.get("MSVC_VERSION")))
    return "msvc" in env.get("TOOLS", ()) and not (version and float(version[0]) >= 14.3)


def _contents(images: dict[str, Node]) -> dict[str, bytes]:
    files = {path: node.rfile().get_abspath() for path, node in sorted(images.items())}
    check_size({path: os.path.getsize(file) for path, file in files.items()})
    contents = {}
    for path, file in files.items():
        with open(file, "rb") as opened:
            contents[path] = opened.read()
    return contents


def _check_outside_ptx(env: Environment, path: str, node: Node, data: bytes) -> None:
    """No compiler of this build has seen PTX that was checked in or made elsewhere."""
    unit = unit_of(node)
    if unit and not unit.prebuilt:
        return
    if fault := incomplete_ptx(path, data):
        if unit:
            raise CudaError(fault)
        if ptx.target(data):  # a file that is named as an input may hold anything
            session().notice(f"warning: {fault}")
    try:
        toolkit = toolkit_of(env)
    except CudaError:  # such a file needs none
        return
    if newer := newer_ptx(path, data, (toolkit.version[0], toolkit.version[1]), toolkit.archs):
        session().notice(newer)


def _stub(group: Group, options: Options) -> Module:
    kinds = [*map(kind_of, group.images), *(() if kind_of(group.source) else options.kinds)]
    return Module(group.name, group.source, stub_kind="ptx" if "ptx" in kinds else "cubin")


def _module(
    env: Environment,
    group: Group,
    nodes: dict[str, Node],
    contents: dict[str, bytes],
    disk_paths: dict[str, str],
) -> Module:
    images: list[Image] = []
    for path in group.images:
        image = replace(read_image(path, contents[path], unpacked), disk_path=disk_paths.get(path))
        if image.kind == "optixir" and (unit := unit_of(nodes[path])):
            image = replace(image, archs=unit.archs)
        if not image.archs:
            session().notice(
                f"{path} does not say which GPUs it runs on, so the generated select() cannot return it. "
                f"Put its architecture into its name, as in k.sm_90.{image.kind}."
            )
        if image.unread:
            session().notice(
                f"The compressed parts of {path} cannot be read, so entries may be missing from its list. "
                "That takes libzstd and liblz4."
            )
        images.append(image)
    return module_of(group.name, group.source, images)
