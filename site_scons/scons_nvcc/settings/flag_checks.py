"""Errors and notices about an environment's flags, for those that would not do what they say."""

from __future__ import annotations

from collections.abc import Sequence

from ..base.errors import CudaError
from ..cuda.archs import Arch
from ..scons.session import session
from ..scons.subst import words_of
from ..toolchain.command import MODES
from ..toolchain.flags import UserFlags
from ..toolchain.misplaced import check_host_flags, check_nvcc_flags
from ..toolchain.toolkit import Toolkit
from .environment import arch_settings, host_command
from .option_files import user_flags_in
from .rules import unfiltered_archs
from .unit import Unit, source_path


def check_flags(unit: Unit, toolkit: Toolkit, user: UserFlags, host_flags: Sequence[str]) -> None:
    env = unit.env
    rule_words = words_of(env, list(unit.rules.flags), [unit.target], [unit.source])
    in_rules = user_flags_in(env, rule_words)
    if (in_rules.archs and not in_rules.archs_only_in_files) or in_rules.host_compiler:
        raise CudaError(
            f"A rule's flags= hold {' '.join(rule_words)}. Use its archs=, or NVCC_CCBIN for the compiler."
        )
    if user.host_compiler not in ("", host_command(env)[0][0]):
        raise CudaError("SHNVCCFLAGS names a host compiler of its own. Set NVCC_CCBIN instead.")
    if user.lto and unit.kind == "fatbin":
        raise CudaError("Fatbin cannot hold LTO IR, which -dlto or code=lto_NN asks for. Remove that flag.")
    notices = [*check_host_flags(host_flags), *check_nvcc_flags(user, "NVCCFLAGS", MODES[unit.kind])]
    requested = unfiltered_archs(env, unit.rules, arch_settings(env, unit.kind, user), toolkit)
    if requested != unit.requested:
        raise CudaError(
            f"The architectures became {_spelt(requested)} after the builder call for "
            f"{source_path(unit.source)}, which was made with {_spelt(unit.requested)}. Set them before the "
            "call, on the call itself, or on a Clone."
        )
    for text in notices:
        session().notice(text)


def _spelt(archs: Sequence[Arch]) -> str:
    return ", ".join(arch.spelling for arch in archs)
