"""A project's C++ flags, translated for nvcc."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .host import HostCompiler

_YEARS = {"98": "03", "0x": "11", "1y": "14", "1z": "17", "2a": "20", "2b": "23", "2c": "26", "latest": "99"}
_CARRY_ANOTHER = re.compile(r"-X(clang|preprocessor|assembler|linker|analyzer|arch_\w+)|-mllvm|--param")


@dataclass(frozen=True)
class Translated:
    flags: tuple[str, ...]
    notices: tuple[str, ...]


def translate(host_flags: Sequence[str], standards: Sequence[str], host: HostCompiler) -> Translated:
    """`standards` are nvcc's, such as '17'. With none, the nvcc flags have chosen the standard."""
    flags: list[str] = []
    notices: list[str] = []
    standard = None
    remaining = iter(host_flags)
    for word in remaining:
        if _CARRY_ANOTHER.fullmatch(word):
            flags += [host.forwarded(word), host.forwarded(next(remaining, ""))]
            continue
        word = host.in_gcc_spelling(word)
        if word in host.take_a_value:
            word = host.in_gcc_spelling(word + next(remaining, ""))
        reason = next((why for pattern, why in host.left_out if re.fullmatch(pattern, word)), None)
        if reason is not None:
            if reason:
                notices.append(f"{word} is left out of CUDA compiles: {reason}.")
        elif match := re.fullmatch(r"(?:--?std=|[/-]std:)(c|gnu)\+\+(\w+)", word):
            standard = match
        elif word.startswith(("-D", "-U")):
            flags.append(word[:2] + host.macro_value(word[2:]))
        elif word.startswith("-include") and word != "-include-pch":
            # As a host flag it would be included again, into text that is already preprocessed.
            flags.append("--pre-include=" + host.header_value(word.removeprefix("-include")))
        else:
            flags.append(host.forwarded(word))
    if standard and standards:
        asked = _YEARS.get(standard[2], standard[2])
        year = max((known for known in standards if known <= asked), default=min(standards))
        if year != asked:
            notices.append(
                f"{standard[0]} becomes -std=c++{year} in CUDA compiles: nvcc has no such standard with this "
                "host compiler."
            )
        # nvcc refuses -std=gnu++17, and its own -std would define __STRICT_ANSI__.
        dialect = [f"-Xcompiler=-std=gnu++{year}"] if standard[1] == "gnu" else []
        flags[:0] = [f"-std=c++{year}", *dialect]
    elif standard:
        notices.append(f"{standard[0]} is left out of CUDA compiles: the nvcc flags name a standard.")
    return Translated(tuple(flags), tuple(notices))
