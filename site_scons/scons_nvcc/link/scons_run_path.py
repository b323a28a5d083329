"""`CUDA_RPATH`: where a program or a shared library looks for NVIDIA's shared libraries when it is loaded."""

from __future__ import annotations

import os
import posixpath
import re
import sysconfig
from collections.abc import Iterable, Mapping

from ..base.errors import CudaError
from ..base.files import is_within
from ..scons import compat
from ..scons.arguments import text_of
from ..scons.protocols import Environment, Node
from ..scons.session import session
from ..scons.variables import TORCH_RUNTIME
from ..settings.environment import is_on
from ..settings.libraries import places_of
from ..toolchain.libraries import Places
from ..toolchain.toolkit import Toolkit
from .libraries import DRIVER_LIBRARIES, LINKED_IN

SYSTEM_FOLDER = re.compile(r"(/usr)?/lib(64|/[^/]+-linux-[^/]+)?")


def run_path(env: Environment, target: Node, toolkit: Toolkit, files: Mapping[str, str | None]) -> list[str]:
    shared = {
        name: path
        for name, path in files.items()
        if path and not path.endswith(LINKED_IN) and name not in DRIVER_LIBRARIES
    }
    setting, package = text_of(env, env.get("CUDA_RPATH")), session().package
    if shared and (setting.lower() == "wheels" or (package and not setting)):
        return _in_wheels(places_of(env, toolkit, target), target, shared, is_only_wheels=bool(setting))
    if setting.lower() == "wheels":
        return []
    try:
        is_wanted = is_on(env, "CUDA_RPATH", True)
    except CudaError:
        raise CudaError(f"CUDA_RPATH is {setting!r}. Use True, False or 'wheels'.") from None
    # torch is imported first, and has loaded its runtime.
    return _folders_of(path for path in shared.values() if is_wanted and path != env.get(TORCH_RUNTIME))


def _folders_of(paths: Iterable[str]) -> list[str]:
    return [
        folder
        for folder in dict.fromkeys(map(os.path.dirname, paths))
        if os.path.basename(folder) != "stubs" and not SYSTEM_FOLDER.fullmatch(folder)
    ]


def _in_wheels(places: Places, target: Node, shared: Mapping[str, str], is_only_wheels: bool) -> list[str]:
    """Otherwise a library that is from no wheel keeps its folder, or `pip install .` would not find it."""
    package = session().package
    others = (
        [] if is_only_wheels else [path for path in shared.values() if not is_within(path, *places.sites)]
    )
    found = (places.wheel_folder(name, path) for name, path in shared.items() if path not in others)
    folders = list(dict.fromkeys(filter(None, found)))
    if package and package.is_editable:  # the module stays here, and pip deletes the build's own packages
        installed = (os.path.join(sysconfig.get_path("platlib"), each) for each in folders)
        return list(dict.fromkeys([*installed, *_folders_of(shared.values())]))
    home = _place_in_site_packages(target) if folders else ""
    return [
        *(f"$ORIGIN/{posixpath.relpath(f'/{each}', f'/{home}')}" for each in folders),
        *_folders_of(others),
    ]


def _place_in_site_packages(target: Node) -> str:
    """Its folder: in the package of the build hook, or else below the nearest variant folder or the top."""
    path, package = target.dir.get_abspath(), session().package
    for top in package.folders if package else ():
        if is_within(path, top):
            return os.path.relpath(path, os.path.dirname(top)).replace(os.sep, "/")
    parts: list[str] = []
    folder = target.dir
    while folder is not target.fs.Top and not compat.is_variant_folder(folder):
        if folder.dir is None or folder.dir is folder:
            raise CudaError(
                f"CUDA_RPATH='wheels' takes the path of {target} as its place in site-packages, but it is "
                "outside the project. Declare it in the project or in a variant folder."
            )
        parts.insert(0, folder.name)
        folder = folder.dir
    return "/".join(parts)
