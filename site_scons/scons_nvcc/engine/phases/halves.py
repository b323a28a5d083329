"""Running cicc as two programs: a front end that writes bitcode, and an optimiser that turns it into PTX.

The optimiser reads nothing but its flags and the bitcode, which stays the same when host code changes or
lines move. NVIDIA documents none of these options. So they are used only on the releases that our tests have
run on, and only after self_test.py has got the bytes of a whole cicc from them.
"""

from __future__ import annotations

import re

from .options import CICC_IN_HALVES
from .plan import OUTPUT, Phase, Plan

TESTED_RELEASES = "12.0 12.1 12.2 12.4 12.6 12.8 12.9 13.0 13.1 13.2 13.3 13.4 13.5".split()
"""Before you add one, run `./dev toolkits` on it."""

_FOR_THE_OPTIMISER = {"-ftz": "-ftz", "-prec_div": "-prec-div", "-prec_sqrt": "-prec-sqrt", "-fmad": "-fma"}
_NOT_FOR_THE_FRONT_END = re.compile(
    r"-arch|compute_\w+|-m64|--no-version-ident|-fast-math|-(ftz|prec_\w+|fmad)=."
)


def can_split(plan: Plan, cicc: Phase) -> bool:
    return plan.release in TESTED_RELEASES and not CICC_IN_HALVES.unknown_in(cicc.flags)


def front_end_command(cicc: Phase, bitcode: str) -> list[str]:
    program, *words = cicc.with_files({OUTPUT: bitcode}).argv
    own = ("-lgenfe", "--emit-llvm-bc", "--no-line-numbers", "--m64", "--nv_arch", cicc.value_of("-arch"))
    return [program, *own, *(word for word in words if not _NOT_FOR_THE_FRONT_END.fullmatch(word))]


def optimiser_flags(cicc: Phase) -> list[str]:
    flags = ["-libnvvm", f"-arch={cicc.value_of('-arch')}"]
    for name, _, value in (flag.partition("=") for flag in cicc.flags):
        if name in _FOR_THE_OPTIMISER:
            flags.append(f"{_FOR_THE_OPTIMISER[name]}={value}")
    if "-fast-math" in cicc.flags:
        flags.append("-fast-math")
    return flags


def optimiser_command(cicc: Phase, bitcode: str) -> list[str]:
    return [cicc.argv[0], *optimiser_flags(cicc), bitcode, "-o", cicc.files[OUTPUT]]
