"""`CudaInstall`: a library and its headers in a prefix, with the files that CMake and pkg-config read."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

from SCons.Action import FunctionAction
from SCons.Node import NodeList
from SCons.Tool.install import generate as load_install_tool

from ..base.errors import CudaError
from ..base.files import write_atomically
from ..builders import action_signature, action_status
from ..link.scons_device_link import cuda_device_link
from ..link.scons_elsewhere import link_elsewhere
from ..link.scons_needs import is_archive, is_shared_library, named_libraries, needs_of, needs_of_link
from ..scons import patches
from ..scons.arguments import nodes_of
from ..scons.protocols import Environment, Node
from ..settings.compile_settings import settings_of
from ..settings.libraries import library_headers
from ..settings.unit import unit_of
from .package import Package, cmake_config, cmake_version, pkg_config
from .scons_headers import header_places


class _WriteText(FunctionAction):  # type: ignore[misc]
    """It is signed by the text, which is known only once the scripts have been read."""

    def __init__(self, text: Callable[[], str]) -> None:
        self._text = text
        super().__init__(self._write, {"cmdstr": "CudaInstall $TARGET"})

    def get_presig(self, target: Sequence[Node], *_: object, **__: object) -> bytes:
        return action_signature(target[0], lambda: ascii(self._text())).encode()

    def _write(self, target: Sequence[Node], source: object, env: object) -> object:
        path = target[0].get_abspath()
        return action_status(target[0], lambda: write_atomically(path, os.fsencode(self._text())))


def cuda_install(
    env: Environment, prefix: object, library: object, headers: object = (), version: object = "0"
) -> object:
    if isinstance(version, float) or not re.fullmatch(r"[0-9][\w.+~-]*", str(version), re.ASCII):
        raise CudaError(f"CudaInstall: version={version!r} must be text such as '1.2.0'.")
    if isinstance(prefix, str):
        prefix = os.path.expanduser(prefix)
    roots, (linked, dll) = nodes_of(env, prefix, env.fs.Dir), _library(env, library)
    if len(roots) != 1:
        raise CudaError("CudaInstall takes one prefix, such as '/opt/fast'.")
    root, tools = env.fs.Dir(roots[0]), cast(Any, env)
    if not hasattr(tools, "InstallVersionedLib"):
        load_install_tool(tools := tools.Clone())
    name, is_shared = _name_of(linked), is_shared_library(linked)
    if not is_shared and (needs := needs_of(env, [linked])).not_device_linked(needs.relocatable):
        # No other linker makes a device link, so the installed archive brings its own.
        complete = linked.dir.Dir(f"{linked.name}.installed").File(linked.name)
        (linked,) = cuda_device_link(linked.env, complete, [linked])
    installed = list((tools.InstallVersionedLib if is_shared else tools.Install)(root.Dir("lib"), linked))
    installed += tools.Install(root.Dir("bin"), dll) if dll else []
    places = header_places(env, linked, headers)
    installed += [
        tools.InstallAs(root.Dir("include").File(f"./{path}"), node)[0] for path, node in places.items()
    ]
    plain = Package(name, str(version), linked.name, is_shared, dll.name if dll else None, bool(places))
    for path, text in (
        (f"lib/pkgconfig/{name}.pc", lambda: pkg_config(_with_needs(plain, env, linked))),
        (f"lib/cmake/{name}/{name}Config.cmake", lambda: cmake_config(_with_needs(plain, env, linked))),
        (f"lib/cmake/{name}/{name}ConfigVersion.cmake", lambda: cmake_version(plain)),
    ):
        # Installed like the rest, so that --install-sandbox applies.
        written = linked.dir.Dir(f"{linked.name}.installed").File(f"{version}/{os.path.basename(path)}")
        if not written.has_builder():  # one library may go into several prefixes
            env.Requires(env.Command(written, [], _WriteText(text)), linked)
        if root.File(path).sources not in ([], [written]):
            raise CudaError(
                f"CudaInstall: {root} already gets a package called {name}. "
                "Give each library its own name or prefix."
            )
        installed += tools.InstallAs(root.File(path), written)
    return NodeList(installed)


def _library(env: Environment, value: object) -> tuple[Node, Node | None]:
    """The file that a linker takes, and on Windows the DLL."""
    nodes = nodes_of(env, value)
    dlls = [node for node in nodes if node.suffix == ".dll"]
    linked = [node for node in nodes if node not in dlls and (is_archive(node) or is_shared_library(node))]
    if len(linked) != 1 or not linked[0].has_builder():
        raise CudaError(
            "CudaInstall takes one library, as StaticLibrary, SharedLibrary or CudaDeviceLink returns it, "
            f"and got {', '.join(map(str, nodes)) or 'nothing'}."
        )
    patches.script_folder(linked[0])
    return linked[0], next(iter(dlls), None)


def _name_of(library: Node) -> str:
    stem = re.sub(r"\.(a|lib|so(\.\w+)*)$", "", library.name)
    name = stem if library.suffix == ".lib" else stem.removeprefix("lib")
    if not re.fullmatch(r"[\w.+-]+", name, re.ASCII):
        raise CudaError(f"CudaInstall: CMake takes no target called '{name}'. Rename the library.")
    return name


def _with_needs(package: Package, env: Environment, library: Node) -> Package:
    needs = needs_of_link(library.env, library)
    if not package.is_shared:
        needs = replace(needs_of(env, [library]), libraries=needs.libraries)
    own = {} if package.is_shared else named_libraries(library.env, library)
    link = link_elsewhere(env, library, needs)
    units = {id(unit.env): unit for unit in map(unit_of, needs.objects) if unit}.values()
    folders = [*(link.toolkit.include_dirs if link.toolkit else ())]
    for unit in units:
        trees = library_headers(unit.target, settings_of(unit).toolkit, ())
        folders += [folder for tree in trees for folder in tree.include_dirs]
    package = replace(package, include_dirs=tuple(dict.fromkeys(folders)))
    if package.is_shared:
        loaded = (path for path in link.libraries.values() if path and ".so" in os.path.basename(path))
        return replace(package, link_path=tuple(dict.fromkeys(map(os.path.dirname, loaded))))
    # A C program's link lacks libm, which a C++ compiler adds.
    libraries = {**own, **link.libraries, **({"m": None} if "stdc++" in link.libraries else {})}
    return replace(package, needs=tuple(libraries.items()), run_path=tuple(link.run_path))
