"""`CUDA_RPATH`: where a program or a shared library looks for NVIDIA's shared libraries when it is loaded."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Mapping

from ..base.errors import CudaError
from ..scons import compat
from ..scons.arguments import text_of
from ..scons.protocols import Environment, Node
from ..settings.environment import is_on
from ..settings.libraries import places_of
from ..toolchain.toolkit import Toolkit
from .libraries import DRIVER_LIBRARIES, LINKED_IN

SYSTEM_FOLDER = re.compile(r"(/usr)?/lib(64|/[^/]+-linux-[^/]+)?")


def run_path(env: Environment, target: Node, toolkit: Toolkit, files: Mapping[str, str | None]) -> list[str]:
    shared = {
        name: path
        for name, path in files.items()
        if path and not path.endswith(LINKED_IN) and name not in DRIVER_LIBRARIES
    }
    setting = text_of(env, env.get("CUDA_RPATH"))
    if setting.lower() == "wheels":
        if not shared:
            return []
        places, home = places_of(env, toolkit, target), _place_in_site_packages(target)
        folders = filter(None, (places.wheel_folder(name, path) for name, path in shared.items()))
        return list(dict.fromkeys(f"$ORIGIN/{posixpath.relpath(f'/{each}', f'/{home}')}" for each in folders))
    try:
        is_wanted = is_on(env, "CUDA_RPATH", True)
    except CudaError:
        raise CudaError(f"CUDA_RPATH is {setting!r}. Use True, False or 'wheels'.") from None
    return [
        folder
        for folder in dict.fromkeys(map(os.path.dirname, shared.values()))
        if is_wanted and os.path.basename(folder) != "stubs" and not SYSTEM_FOLDER.fullmatch(folder)
    ]


def _place_in_site_packages(target: Node) -> str:
    """Its folder, below the nearest variant folder or the top one."""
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
