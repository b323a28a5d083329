"""From a `.zig` unit to its job."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from ..base.errors import CudaError
from ..builders import OtherCompiler, ScannedJob
from ..engine.include_path import IncludePath
from ..scons.arguments import as_list, text_of
from ..scons.protocols import Environment, Node
from ..scons.session import once, session
from ..scons.subst import environ_of, words_of
from ..settings.environment import is_on, search_path, toolkit_of
from ..settings.unit import Unit, unit_of
from ..toolchain.toolkit import Toolkit
from .compiler import Zig, find_zig
from .job import ZigJob
from .scons_scanner import scan
from .source import exports_function, ptx_arguments


def zig_of(env: Environment) -> Zig:
    def from_top(word: str) -> str:
        """Commands run in the top folder, whichever SConscript is being read."""
        is_path = "/" in word or word.startswith("#")
        return os.path.join(env.fs.Top.get_abspath(), re.sub("^#/?", "", word)) if is_path else word

    words = [text_of(env, [item]) for item in as_list(env.get("ZIG") or os.environ.get("ZIG"))]
    named = [os.path.expanduser(word) for word in words if word]
    if len(named) == 1 and not os.path.exists(from_top(named[0])):
        named = named[0].split()
    named[:1] = map(from_top, named[:1])
    return _find_zig(tuple(named), search_path(env), tuple(environ_of(env).items()))


@once
def _find_zig(named: Sequence[str], path: str, environ: Sequence[tuple[str, str]]) -> Zig:
    return find_zig(named, path, dict(environ))


def _zig_job(target: Node) -> ScannedJob:
    unit = unit_of(target)
    assert unit
    env, inputs, (toolkit, why_unchecked) = unit.env, scan(unit), _checking_toolkit(unit)
    zig, environ = zig_of(env), environ_of(env)
    source, output = unit.source.rfile().get_internal_path(), target.get_internal_path()
    modules = {name: root.get_internal_path() for name, root in inputs.modules.items()}
    flags = words_of(env, ["$ZIGFLAGS", *unit.rules.flags], [target], [unit.source])
    job = ZigJob(
        output=output,
        signature={
            "compiler": [f"Zig {zig.identity}", environ.get("ZIG_LIB_DIR", "")],
            "flags": ptx_arguments(source, output, unit.archs[0], flags, modules, ""),
            # Signed, so that a CacheDir only holds outputs that have passed them.
            "checks": [toolkit.tools_fingerprint] if toolkit else [],
        },
        rules=unit.job_rules,
        include_path=IncludePath(),
        source=source,
        arch=unit.archs[0],
        zig=zig,
        flags=tuple(flags),
        modules=modules,
        environ=environ,
        cache_root=session().cache_root,
        inputs=(source, *(node.get_internal_path() for node in inputs.files)),
        with_unknown_inputs=tuple(map(str, inputs.unknown)),
        ptxas=toolkit.programs["ptxas"] if toolkit else "",
        why_unchecked=why_unchecked,
    )
    return ScannedJob(job, job.run, inputs.files, needs_scons=True)  # an edit may import more files


def _checking_toolkit(unit: Unit) -> tuple[Toolkit | None, str]:
    """The toolkit whose ptxas checks the PTX, or else why none does, if a check is wanted."""
    if not is_on(unit.env, "CUDA_CHECK_PTX", True) and not unit.job_rules.has_budget:
        return None, ""
    try:
        toolkit = toolkit_of(unit.env)
    except CudaError:
        return None, "there is no usable CUDA toolkit"
    if "ptxas" not in toolkit.programs or unit.archs[0].as_cubin() not in toolkit.archs:
        return None, f"{toolkit.name} has no ptxas for {unit.archs[0]}"
    return toolkit, ""


ZIG = OtherCompiler(_zig_job, exports_function)
