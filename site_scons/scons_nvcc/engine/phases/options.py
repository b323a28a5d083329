"""The options of nvcc and its phases whose effects are known.

A listed option reads no file and writes none, so its text is all that it adds to a result. Whatever is
not listed may do either, and keeps that result out of the store.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple


class KnownOptions(NamedTuple):
    with_value: re.Pattern[str]
    """Options whose value is the next word."""
    switches: re.Pattern[str]

    def unknown_in(self, words: Sequence[str]) -> list[str]:
        unknown = []
        rest = iter(words)
        for word in rest:
            if self.with_value.fullmatch(word):
                next(rest, None)
            elif not self.switches.fullmatch(word):
                unknown.append(word)
        return unknown


def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns.split()))


# nvcc acts on these itself, so its plan does not show them.
_DRIVER = _any_of(r"""
    -v --verbose --?dryrun --?time --?keep --?keep-dir --?save-temps -clean --clean-targets --?run
    -optf --options-file -odir --output-directory -MMD --generate-nonsystem-dependencies-with-compile
    -MT --dependency-target-name -MP --generate-dependency-targets -noprof --dont-use-profile
    --?fdevice-time-trace -v2 --verbose2
""")

# cudafe++ and cicc share a front end, and with it most options.
_FRONT_END_VALUES = r"""
    --frandom-seed --orig_src_file_name --orig_src_path_name --diag_(suppress|remark|warn|warning|error) -arch
"""
_FRONT_END_SWITCHES = r"""
    --c\+\+\d\d --gnu_version=\d+ --?m64 -w -tused --parse_templates --allow_managed --no-version-ident
    --static-host-stub --host-stub-linkage-explicit --device-hidden-visibility --device-c
    --extended-lambda --relaxed_constexpr --no_host_device_(initializer_list|move_forward)
    --gen_module_id_file --display_error_number --promote_warnings --brief_diagnostics
    --context_limit=\d+ --pending_instantiations=\d+ --diag_(suppress|remark|warn|warning|error)=[\w,]+
    -(ftz|prec_div|prec_sqrt|fmad)=[01] -fast-math --gen_div_approx_ftz --simt-only --lossy_conversion_warning
    --clang --clang_version=\d+ --unicode_source_kind=[\w-]+
    --unsigned_chars --unsigned_wchar_t --arm_cross_compiler
"""
CICC_IN_HALVES = KnownOptions(_any_of(_FRONT_END_VALUES), _any_of(_FRONT_END_SWITCHES))

# How cicc hands these to its optimiser is not known, so with any of them it runs whole.
_OPTIMISER_VALUES = "-maxreg -split-compile"
_OPTIMISER_SWITCHES = r"""
    -O[0-3] --Ofast-compile=\w+ -extra-device-vectorization -kernel-params-are-restrict
    -jump-table-density=\d+ --keep-device-functions --partial-link -inline-info
    --debug_mode -g -generate-line-info
"""
CUDAFE_AND_CICC = KnownOptions(
    _any_of(f"{_FRONT_END_VALUES} {_OPTIMISER_VALUES}"),
    _any_of(f"{_FRONT_END_SWITCHES} {_OPTIMISER_SWITCHES}"),
)
LINE_TABLES = frozenset({"--debug_mode", "-g", "-generate-line-info"})

# From `ptxas --help` of CUDA 13.5. A value follows as the next word, or after `=`.
_PTXAS_VALUES = r"""
    --?maxrregcount --device-function-maxrregcount -func-maxrregcount --opt-level -O --Ofast-compile -Ofc
    --register-usage-level -regUsageLevel -[df][ls]cm --(def|force)-(load|store)-cache --?fmad --entry -e
    --?allow-expensive-optimizations --?split-compile --?device-stack-protector --?maxntid --?minnctapersm
    --position-independent-code -pic --?enable-func-clone-sc --?sanitize
"""
_PTXAS_SWITCHES = r"""
    -arch=\w+ -m64 -v --verbose -w --disable-warnings --warning-as-error -Werror -O[0-4] --compile-only -ewp
    -g --dont-merge-basicblocks --return-at-end --generate-line-info --?preserve-relocs --?sp-bounds-check
    --disable-optimizer-constants -disable-optimizer-consts --optimize-float-atomics -opt-fp-atomics
    --?override-directive-values --?make-errors-visible-at-exit --?legacy-bar-warp-wide-behavior
    --?suppress-[\w-]+ --g(no)?-[\w-]+-access-check
    -warn-(spills|lmem-usage|double-usage) --warn-on-(spills|local-memory-usage|double-precision-use)
"""
_PTXAS_WITH_EQUALS = " ".join(rf"{option}=[\w,]+" for option in _PTXAS_VALUES.split())
PTXAS = KnownOptions(_any_of(_PTXAS_VALUES), _any_of(f"{_PTXAS_SWITCHES} {_PTXAS_WITH_EQUALS}"))

# -g and -fsanitize are left out, because they put paths or the fatbin's size into gcc's assembly.
_GCC_SWITCHES = r"""
    -c -w -pipe -pthread -std=.+ -O\w* -[IDU].+ -i(system|quote|dirafter).+ -W[^,]* -pedantic(-errors)?
    -m(32|64) -m(arch|tune|cpu)=[\w.+-]+ -m(no-)?(sse|ssse|avx|fma|f16c|bmi|popcnt|omit-leaf)[\w.-]*
    -f(no-)?(PIC|pic|PIE|pie|exceptions|rtti|strict-aliasing|omit-frame-pointer|fast-math|math-errno)
    -f(no-)?(function-sections|data-sections|unroll-loops|wrapv|plt|common|permissive|openmp|(un)?signed-char)
    -f(no-)?stack-(protector[\w-]*|clash-protection) -fcf-protection(=\w+)? -fvisibility[\w=-]+
    -f(no-)?(asynchronous-)?unwind-tables -frandom-seed=.+ -ftemplate-[\w=-]+
    -fdiagnostics-color(=\w+)? -fmessage-length=\d+
"""
GCC = KnownOptions(_any_of("-x -I -D -U -isystem -iquote -idirafter"), _any_of(_GCC_SWITCHES))
_INCLUDE_OPTION = _any_of("-I -isystem -iquote -idirafter")


def flag_outside_plan(nvcc_words: Sequence[str]) -> str | None:
    return next((word for word in nvcc_words if _DRIVER.fullmatch(word.partition("=")[0])), None)


def without_include_folders(words: Sequence[str]) -> list[str]:
    is_value = [False, *(bool(_INCLUDE_OPTION.fullmatch(word)) for word in words)]
    return [word for word, skip in zip(words, is_value) if not skip and not _INCLUDE_OPTION.match(word)]
