"""A project's nvcc flags: those that nvcc gets as they are, and what the others ask for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from ..base.values import count
from .gencodes import ARCH_OPTIONS, ArchFlags, read_arch_flags
from .options import (
    LINK_STEPS,
    OTHER_OUTPUTS,
    SWITCHES,
    WITH_VALUE,
    Option,
    ReadFile,
    options,
    options_with_files,
)
from .quoting import forwarded_words, list_items

FLAG_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
DEPFILE_FLAGS = ("-MD", "-MMD", "-MF")
OUTPUT_FLAGS = ("-o", "-odir")
NOT_FOR_DEVICE_LINK = (
    *OTHER_OUTPUTS,
    *LINK_STEPS,
    *("-c", "-dc", "-dw", "-r", "-x", "-keep", "-keep-dir", "-fdevice-time-trace"),
)
"""With these, a device link would fail, write another kind of file, or replace a compile's files."""
_REWRITTEN = (
    *ARCH_OPTIONS,
    *DEPFILE_FLAGS,
    *OUTPUT_FLAGS,
    "-ccbin",
    "-rdc",
    "-dc",
    "-dlto",
    "-t",
    "-keep-dir",
)
_FORWARD_UNKNOWN = ("-forward-unknown-to-host-compiler", "-forward-unknown-opts")


@dataclass(frozen=True)
class UserFlags:
    words: tuple[str, ...]
    """Without the flags that the tool writes itself, such as -gencode and -rdc."""
    values: Mapping[str, str]
    """The last value of each option, by its short name. Options files and nvcc's variables count."""
    options: tuple[Option, ...]
    """All of those, in the order in which nvcc reads them."""
    arch_flags: ArchFlags
    archs_only_in_files: bool
    host_compiler: str
    threads: int | None
    ptxas_flags: tuple[str, ...]
    """What nvcc would hand to ptxas, as far as it changes a kernel's resources."""
    host_flags: tuple[str, ...]
    option_files: tuple[str, ...]

    @property
    def archs(self) -> str:
        return self.arch_flags.text()

    @property
    def lto(self) -> bool:
        return "-dlto" in self.values or any(each.form == "lto" for each in self.arch_flags.gencodes)

    @property
    def rdc(self) -> bool:
        return self.values.get("-rdc") == "true" or not {"-dc", "-r", "-dlink"}.isdisjoint(self.values)

    @property
    def nvlink_flags(self) -> tuple[str, ...]:
        return tuple(f"-Xnvlink={option.value}" for option in self.options if option.name == "-Xnvlink")

    @property
    def shows_resources(self) -> bool:
        return "-res-usage" in self.values or not {"-v", "--verbose"}.isdisjoint(self.ptxas_flags)

    @property
    def keep_dir(self) -> str | None:
        """Where nvcc is to put its intermediate files, if not in its temporary folder."""
        return self.values.get("-keep-dir", "." if "-keep" in self.values else None)


def read_user_flags(
    flags: Sequence[str],
    environ: Mapping[str, str] | None = None,
    read: ReadFile = lambda path: "",
    is_generated: Callable[[str], bool] = lambda path: False,
) -> UserFlags:
    """`environ` is what nvcc runs with. `read` and `is_generated` tell about options files."""
    # A generated file comes too late to be a request, so nvcc gets its architectures as they are.
    given = [
        replace(option, name="") if option.name in ARCH_OPTIONS and is_generated(option.file) else option
        for option in options_with_files(flags, read, (*_REWRITTEN, *NOT_FOR_DEVICE_LINK))
    ]
    before, after = (options_with_files(words, read) for words in in_variables(environ or {}))
    every = [*before, *given, *after]
    values, own = ({option.name: option.value for option in each} for each in (every, given))
    register_limit = [f"-maxrregcount={values['-maxrregcount']}"] if "-maxrregcount" in values else []
    return UserFlags(
        words=tuple(word for option in given if option.name not in _REWRITTEN for word in option.words),
        values=values,
        options=tuple(every),
        arch_flags=read_arch_flags(given, "-dlto" in values),
        archs_only_in_files=all(option.file for option in given if option.name in ARCH_OPTIONS),
        host_compiler=own.get("-ccbin", ""),
        threads=count("nvcc's --threads", own["-t"]) if "-t" in own else None,
        ptxas_flags=(*forwarded(every, "-Xptxas"), *register_limit),
        host_flags=tuple(host_compiler_words(every)),
        option_files=tuple(path for each in every if each.name == "-optf" for path in list_items(each.value)),
    )


def forwarded(given: Sequence[Option], name: str) -> list[str]:
    """The words that a program gets through -Xcompiler, -Xptxas or one of their kin."""
    return [word for option in given if option.name == name for word in forwarded_words(option.value)]


def host_compiler_words(given: Sequence[Option]) -> list[str]:
    """Those of -Xcompiler, and the options that nvcc may forward because it does not know them."""
    forwards = any(option.name in _FORWARD_UNKNOWN for option in given)
    unknown = [
        each for each in given if forwards and each.name not in WITH_VALUE and each.name not in SWITCHES
    ]
    return [
        *forwarded(given, "-Xcompiler"),
        *(f"{each.name}={each.value}" if each.value else each.name for each in unknown),
    ]


def in_variables(environ: Mapping[str, str]) -> list[list[str]]:
    """The flags that nvcc puts before those of its command, and after them."""
    return [environ.get(name, "").split() for name in FLAG_VARIABLES]


def without_option(environ: Mapping[str, str], *names: str) -> dict[str, str]:
    """Those options and -o taken out of nvcc's variables, where they would override the command."""
    result, names = dict(environ), (*names, *OUTPUT_FLAGS)
    for variable, words in zip(FLAG_VARIABLES, in_variables(environ)):
        kept = [word for option in options(words) if option.name not in names for word in option.words]
        if kept != words:
            result[variable] = " ".join(kept)
    return result
