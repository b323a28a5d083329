"""`CUDA_LIBS`: its names, where an environment looks for them, and the headers that its compiles get."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence

from SCons.Scanner import FindPathDirs

from ..base.errors import CudaError, did_you_mean
from ..scons import patches
from ..scons.arguments import text_of
from ..scons.protocols import Environment, Folder, Node
from ..scons.session import once_final
from ..scons.subst import environ_of
from ..scons.variables import HEADERS_OF_LIBRARIES, SITES
from ..toolchain.libraries import Places
from ..toolchain.library_table import COMMON_NAMES, family_of, with_companions
from ..toolchain.toolkit import Toolkit
from .dependencies import Dependency, local_headers


def library_names(env: Environment) -> list[str]:
    names = text_of(env, env.get("CUDA_LIBS")).replace(",", " ").split()
    for name in names:
        if not family_of(name) or not re.fullmatch(r"[\w-]+", name):
            raise CudaError(
                f"CUDA_LIBS holds {name!r}, which is not the name of an NVIDIA library."
                f"{did_you_mean(name, COMMON_NAMES)} Other libraries, and files, go into LIBS."
            )
    return names


def libpath_of(env: Environment, target: Node) -> tuple[Folder, ...]:
    return tuple(FindPathDirs("LIBPATH")(env, patches.script_folder(target), [target], target.sources))


def env_of(target: Node, default: Environment) -> Environment:
    """Configure also asks about a target that has none."""
    return default if target.env is None else target.env


def places_of(default: Environment, toolkit: Toolkit, *targets: Node) -> Places:
    """With the LIBPATH of each target's environment."""
    own, sites, top = [], [], targets[0].fs.Top.get_abspath()
    for target in targets:
        env = env_of(target, default)
        own += re.findall(r"(?<!\S)-L\s*(\S+)", env.subst("$LINKFLAGS", 0, [target], target.sources))
        own += [folder.get_abspath() for folder in libpath_of(env, target)]
        own += filter(None, environ_of(env).get("LIBRARY_PATH", "").split(os.pathsep))
        sites += env.get(SITES, ())
    if os.path.basename(os.path.dirname(toolkit.root)) == "nvidia":  # the toolkit is a wheel itself
        sites.append(os.path.dirname(os.path.dirname(toolkit.root)))
    return Places(
        toolkit,
        tuple(dict.fromkeys(os.path.normpath(os.path.join(top, folder)) for folder in own)),
        tuple(dict.fromkeys(os.path.realpath(site) for site in (*sites, *sys.path) if os.path.isdir(site))),
    )


def library_headers(target: Node, toolkit: Toolkit, include_path: Sequence[str]) -> tuple[Dependency, ...]:
    """The trees of those libraries whose headers nvcc does not find. `include_path` is the project's own."""
    env = target.env
    names, optional = library_names(env), env.get(HEADERS_OF_LIBRARIES, ())
    if not names and not optional:
        return ()
    places, top = places_of(env, toolkit, target), env.fs.Top.get_abspath()
    own = tuple(os.path.join(top, folder) for folder in include_path)
    folders = _header_folders(places, own, tuple(names), tuple(optional))
    return tuple(local_headers("library", [folder]) for folder in folders)


@once_final
def _header_folders(
    places: Places, include_path: tuple[str, ...], names: tuple[str, ...], optional: tuple[str, ...]
) -> list[str]:
    for name in names:  # headers alone are enough until something is linked
        if not places.header(name, include_path) and not places.library(name):
            raise CudaError(places.not_found(name))
    return list(dict.fromkeys(filter(None, map(places.extra_headers, with_companions([*names, *optional])))))
