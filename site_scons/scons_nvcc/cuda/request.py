"""Turning CUDA_ARCHS and the other ways to ask for architectures into a list of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ..base.errors import CudaError
from .archs import Arch, Gpu, merged
from .hardware import RENAMED
from .spellings import arch_words, parse_arch, unreadable, words

REQUEST_VARIABLES = ("CUDA_ARCHS", "CUDA_COMPUTE_CAP", "CUDAARCHS", "TORCH_CUDA_ARCH_LIST")
_FIRST_WITH_A_FORM = (9, 0)
# CMake's documentation of if(): these are false, and turn CUDAARCHS off.
_OFF = re.compile(r"0|off|no|false|n|ignore|(.*-)?notfound")


@dataclass(frozen=True)
class ArchSettings:
    """Every setting that can ask for architectures. Empty text asks for nothing."""

    archs: str = ""
    in_flags: str = ""
    variables: tuple[tuple[str, str], ...] = ()
    fallback: str = ""
    detect: bool = True
    specific: bool = False
    flags_add: bool = False
    """`in_flags` is from options files, whose architectures are built beside `archs`."""


@dataclass(frozen=True)
class Request:
    archs: tuple[Arch, ...]
    origin: str
    made_by_project: bool = True


@dataclass(frozen=True)
class Available:
    """The architectures of the toolkit, and the GPUs of this machine."""

    known: tuple[Arch, ...] | None
    """None where no toolkit is involved."""
    toolkit_name: str
    gpus: Callable[[], Sequence[Gpu]]


def request_variables(environ: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    values = ((name, environ.get(name, "")) for name in REQUEST_VARIABLES)
    return tuple(pair for pair in values if not all(map(_OFF.fullmatch, words(pair[1]))))


def resolve(given: ArchSettings, available: Available) -> Request:
    """The first source that asks for anything decides."""
    if words(given.archs) and given.in_flags and not given.flags_add:
        raise CudaError(
            f"Architectures are given twice: CUDA_ARCHS (arch=) is '{given.archs}', and the nvcc flags "
            f"ask for '{given.in_flags}'. Keep CUDA_ARCHS and remove the flags."
        )
    if words(given.archs):
        return Request(
            expand(f"{given.archs} {given.in_flags}", "CUDA_ARCHS", given, available), "CUDA_ARCHS"
        )
    if given.in_flags:
        return Request(expand(given.in_flags, "NVCCFLAGS", given, available), "NVCCFLAGS")
    for name, value in given.variables:
        if name == "CUDA_COMPUTE_CAP":
            _check_decimal_comma(value)
        text = " ".join(_in_our_spelling(name, word) for word in arch_words(value, available.known))
        return Request(expand(text, name, given, available), f"the variable {name}", False)
    if given.detect and available.gpus():
        origin = "this machine's GPUs"
        return Request(expand("native", origin, given, available), origin, False)
    why = "no GPU was found" if given.detect else "CUDA_DETECT_ARCHS is off"
    if words(given.fallback):
        archs = expand(given.fallback, "CUDA_FALLBACK_ARCHS", given, available)
        return Request(archs, f"CUDA_FALLBACK_ARCHS, as none was requested and {why}", False)
    raise CudaError(
        f"No GPU architecture was requested and {why}. Set CUDA_ARCHS='sm_80' (arch=sm_80 on the command "
        "line, where the project offers it), or CUDA_FALLBACK_ARCHS for machines without a GPU."
    )


def expand(text: str, origin: str, given: ArchSettings, available: Available) -> tuple[Arch, ...]:
    """The architectures that some text names, checked against the toolkit."""
    named = arch_words(text, available.known)
    archs = [arch for word in named for arch in _expand_word(word, origin, given, available)]
    if given.specific:
        archs = [_specific(arch) for arch in archs]
    check_known(archs, origin, available)
    return merged(archs)


def check_known(archs: Iterable[Arch], origin: str, available: Available) -> None:
    known = available.known
    for arch in archs:
        if known is None or arch.as_cubin() in known:
            continue
        names = [str(each) for each in known]
        raise CudaError(
            f"{available.toolkit_name} does not know {arch} (from {origin}).{_fix(arch, known)} "
            f"It knows {', '.join(names)}."
        )


def _fix(arch: Arch, known: Sequence[Arch]) -> str:
    """It never names another GPU, however alike the numbers are."""
    if (plain := Arch(*arch.gpu)) in known:
        return f" Did you mean {plain}?"
    if arch.gpu in RENAMED and (renamed := Arch(*RENAMED[arch.gpu], arch.suffix)) in known:
        return f" This toolkit calls that GPU {renamed}."
    if known and arch.gpu > known[-1].gpu:
        return f" For a newer GPU, use a newer toolkit, or the PTX of compute_{known[-1].major}0."
    if known and arch.gpu < known[0].gpu:
        return " This toolkit has dropped that GPU: use an older one."
    return ""


def _check_decimal_comma(value: str) -> None:
    """A number such as 9 is a major version only if it stands alone."""
    numbers = words(value)
    if len(numbers) < 2 or not any(re.fullmatch(r"1?[0-9]", number) for number in numbers):
        return
    one, two = "8.9", "80,90"
    if len(numbers) == 2 and re.fullmatch(r"1?[0-9] [0-9]", " ".join(numbers)):
        one = ".".join(numbers)
        two = ",".join(f"{number}0" for number in numbers) if int(numbers[1]) > int(numbers[0]) else two
    raise CudaError(f"CUDA_COMPUTE_CAP is '{value}'. Write {one} for one GPU, or {two} for two.")


def _expand_word(word: str, origin: str, given: ArchSettings, available: Available) -> list[Arch]:
    if word == "native":
        gpus = available.gpus() if given.detect else ()
        if not gpus:
            why = "no GPU was found" if given.detect else "CUDA_DETECT_ARCHS is off"
            raise CudaError(f"{origin} asks for 'native', but {why}. Name an architecture, such as sm_80.")
        return [Arch(*gpu) for gpu in gpus]
    if word in ("all", "all-major"):
        if not available.known:
            raise CudaError(f"'{word}' (from {origin}) needs a CUDA toolkit. List the architectures.")
        plain = [arch for arch in available.known if not arch.suffix]
        majors = [arch for arch in plain if arch.minor == 0 or arch == plain[0]]
        return [*(plain if word == "all" else majors), majors[-1].as_ptx()]
    arch = parse_arch(word)
    if arch is None:
        raise unreadable(word, origin, available.known)
    return [arch]


def _specific(arch: Arch) -> Arch:
    return replace(arch, suffix="a") if not arch.suffix and arch.gpu >= _FIRST_WITH_A_FORM else arch


def _in_our_spelling(variable: str, word: str) -> str:
    """Each variable means by a word what its own tool does: to CMake, `80` is machine code and PTX."""
    if variable in ("CUDA_ARCHS", "TORCH_CUDA_ARCH_LIST"):
        return word
    is_major_alone = variable == "CUDA_COMPUTE_CAP" and re.fullmatch(r"1?[0-9]", word)
    arch = parse_arch(f"{word}.0" if is_major_alone else word)
    if arch is None:
        return word
    if variable == "CUDA_COMPUTE_CAP":
        return _specific(arch).spelling
    return replace(arch, virtual=True).spelling if "-" not in word else word
