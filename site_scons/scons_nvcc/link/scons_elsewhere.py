"""What a link that SCons does not make must be given for one of our archives."""

from __future__ import annotations

import os
from typing import NamedTuple

from ..base.system import WINDOWS
from ..scons.protocols import Environment, Node
from ..scons.session import session
from ..settings.environment import compiler_environ, toolkit_of
from ..toolchain.toolkit import Toolkit
from .libraries import driver_folder
from .needs import LinkNeeds
from .scons_libraries import library_files
from .scons_needs import newest_toolkit
from .scons_run_path import run_path


class LinkElsewhere(NamedTuple):
    libraries: dict[str, str | None]
    """In link order: each name, with its file unless the linker finds that."""
    run_path: list[str]
    toolkit: Toolkit | None


def link_elsewhere(env: Environment, node: Node, needs: LinkNeeds[Node]) -> LinkElsewhere:
    if not needs.objects and not needs.with_cuda_libs:  # a shared library has met its own needs
        return LinkElsewhere({"dl": None} if needs.launchers and not WINDOWS else {}, [], None)
    toolkit = newest_toolkit(env, needs.objects) or toolkit_of(env)
    # The settings of a link, such as CUDA_RUNTIME, are those of the call that declared the library.
    is_relocatable = bool(needs.relocatable or needs.device_link_outputs)
    files = library_files(node.env, node, toolkit, needs, is_relocatable).linked
    folders = run_path(node.env, node, toolkit, files)
    if not toolkit.host.links_elf:  # Microsoft's objects name their own system libraries
        return LinkElsewhere(files, folders, toolkit)
    if "cuda" in files:
        stubs = driver_folder(toolkit, compiler_environ(env), session().cache_root)
        files["cuda"] = os.path.join(stubs, "libcuda.so")
    system = ["rt", "pthread", "dl"] if "cudart_static" in files else ["dl"] if needs.launchers else []
    cxx_library = "c++" if "-stdlib=libc++" in toolkit.host.flags else "stdc++"
    return LinkElsewhere({**files, **dict.fromkeys([*system, cxx_library])}, folders, toolkit)
