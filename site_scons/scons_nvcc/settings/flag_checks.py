"""Errors and notices about an environment's flags, for those that would not do what they say."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..base.errors import CudaError
from ..scons.arguments import text_of
from ..scons.protocols import Environment
from ..scons.session import session
from ..scons.subst import words_of
from ..toolchain.command import MODES
from ..toolchain.flags import UserFlags
from ..toolchain.misplaced import check_host_flags, check_nvcc_flags
from .environment import arch_settings, host_command, is_on, user_flags
from .option_files import user_flags_in
from .unit import Unit


def check_flags(unit: Unit, user: UserFlags, host_flags: Sequence[str]) -> None:
    env = unit.env
    rule_words = words_of(env, list(unit.rules.flags), [unit.target], [unit.source])
    in_rules = user_flags_in(env, rule_words)
    if (in_rules.archs and not in_rules.archs_only_in_files) or in_rules.host_compiler:
        raise CudaError(
            f"A rule's flags= hold {' '.join(rule_words)}. Use its archs=, or NVCC_CCBIN for the compiler."
        )
    if user.host_compiler not in ("", host_command(env)[0][0]):
        raise CudaError("SHNVCCFLAGS names a host compiler of its own. Set NVCC_CCBIN instead.")
    notices = check_host_flags(host_flags)
    given = arch_settings(env, unit.kind, user)
    if (requested := given.archs + given.in_flags) != unit.requested:
        notices.append(
            f"The architectures became '{requested}' after a builder call, which keeps its "
            f"{', '.join(arch.spelling for arch in unit.archs)}. Set them before the call, or on it."
        )
    for text in (*notices, *_overruled(unit, user)):
        session().notice(text)
    step = [MODES[unit.kind]] if unit.kind == "object" else [MODES[unit.kind], "-shared"]
    check_variable(env, user, "NVCCFLAGS", step)


def check_variable(
    env: Environment, user: UserFlags, variable: str, step: Sequence[str] = ("-dlink", "-shared")
) -> None:
    """`step` are the flags that suit the command which gets this variable."""
    runtime = text_of(env, env.get("CUDA_RUNTIME")).lower() or "none"
    in_link = str(env.get("LINKFLAGS")).split()
    already_so = [*step, f"-cudart={runtime}", "-cudadevrt=static", *in_link]
    for text in check_nvcc_flags(user, variable, already_so):
        session().notice(text)


def _overruled(unit: Unit, user: UserFlags) -> Iterator[str]:
    env = unit.env
    is_rdc = user.rdc or user.lto or is_on(env, "CUDA_RDC") or is_on(env, "CUDA_LTO")
    if is_rdc and user.values.get("-rdc") == "false":
        yield "-rdc=false is left out: CUDA_RDC, CUDA_LTO or another flag asks for relocatable code."
    if user.lto and unit.kind == "fatbin":
        yield "Fatbin gives relocatable machine code where -dlto or code=lto_NN asks for LTO IR."
    if user.values.get("-Xnvlink") not in (None, user_flags(env).values.get("-Xnvlink")):
        yield "-Xnvlink in a rule's flags or in SHNVCCFLAGS misses the device link. Use NVCCDLINKFLAGS."
