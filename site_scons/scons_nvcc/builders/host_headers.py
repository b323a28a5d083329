"""The headers that `CUDA_LIBS` on a builder call gives to that call's C and C++ sources."""

from __future__ import annotations

from collections.abc import Sequence

from SCons.Subst import Literal

from ..base.errors import CudaError
from ..scons import compat
from ..scons.protocols import Environment, Node
from ..scons.session import session
from ..settings.dependencies import include_dirs_of
from ..settings.environment import toolkit_of
from ..settings.include_flags import cpppath_flags
from ..settings.libraries import library_headers


def add_library_headers(env: Environment) -> None:
    """`env` holds the overrides of one call. Only the commands for C and C++ use this variable."""
    if "$_CUDA_LIBS_HEADERS" not in (common := str(env.get("_CCCOMCOM", ""))):
        env["_CCCOMCOM"] = f"{common} $_CUDA_LIBS_HEADERS"
        env["_CUDA_LIBS_HEADERS"] = _header_flags


def _header_flags(
    target: Sequence[Node], source: object, env: Environment, for_signature: bool
) -> list[object]:
    """The headers' contents are signed, and their paths are not."""
    node = compat.first_node(target)
    # While it reads scripts, SCons compares the commands of calls that share a source, and they must agree.
    if not node or not node.sources or (for_signature and compat.is_reading()):
        return []
    try:
        toolkit = toolkit_of(env)
        own = [flag.removeprefix("-I") for flag in cpppath_flags(node, node.sources[0])]
        libraries = library_headers(node, toolkit, own)
        if for_signature:
            return [toolkit.headers.signature(), *(each.signature() for each in libraries)]
    except CudaError as error:  # a link of this object fails with it
        session().notice(f"{node} gets no headers from CUDA_LIBS. {error}")
        return []
    folders = toolkit.include_path([], include_dirs_of(libraries))
    return [Literal(toolkit.host.system_include_flag + folder) for folder in folders]
