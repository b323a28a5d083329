"""Whether a link may involve CUDA at all. Every link asks, so this is quick and imports little."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from SCons.Util import flatten, is_Sequence

from ..scons import compat
from ..scons.session import session
from ..scons.variables import RULES

if TYPE_CHECKING:
    from ..scons.protocols import Environment

# Only these are looked for in the toolkit, so that `curl` or `m` starts no search for one.
TOOLKIT_LIBRARY = re.compile(
    r"cuda|cudadevrt|culibos|checkpoint|pcsamplingutil|npp(c|s|i[a-z]{1,3})(_static)?"
    r"|cu(dart|blas|dla|dnn|dss|fft|file|filt|pti|rand|solver|sparse|tensor).*|nccl(_static)?"
    r"|nv(blas|fatbin|idia-ml|JitLink|jpeg|perf|ptxcompiler|rtc|shmem|ToolsExt|tx3|vm).*"
)


def may_link_cuda(env: Environment) -> bool:
    run = session()
    if run.outputs or run.expects_cuda_links:
        return True
    if run.last_env_without_cuda is env:  # each link asks several times in a row
        return False
    if RULES in env and (
        any(map(env.get, ("CUDA_RDC", "CUDA_LTO", "CUDA_LIBS"))) or _names_a_toolkit_library(env)
    ):
        return True
    if not compat.is_reading():
        run.last_env_without_cuda = env
    return False


def libs_of(env: Environment) -> list[object]:
    """`LIBS` as single names and nodes."""
    items, suffix = _items(env, env.get("LIBS") or []), env.get("LIBLINKSUFFIX")
    if not suffix:
        return items
    # With Microsoft's linker, `cudart` and `cudart.lib` are the same.
    return [item.removesuffix(env.subst(suffix)) if isinstance(item, str) else item for item in items]


def _names_a_toolkit_library(env: Environment) -> bool:
    return any(isinstance(name, str) and TOOLKIT_LIBRARY.fullmatch(name) for name in libs_of(env))


def _items(env: Environment, value: object) -> list[object]:
    if isinstance(value, str):
        expanded = flatten(compat.subst_keeping_nodes(env, value)) if "$" in value else [value]
        return [name for each in expanded for name in (each.split() if isinstance(each, str) else [each])]
    return [name for each in flatten(value) for name in _items(env, each)] if is_Sequence(value) else [value]
