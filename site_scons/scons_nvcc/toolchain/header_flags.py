"""What a whole nvcc command says about its inputs: the include path, forced headers and other files."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .flags import forwarded, host_compiler_words
from .options import ReadFile, options_with_files, words_in_file
from .quoting import escaped_items, list_items, shell_words

_HOST_PATH_FLAG = re.compile(
    r"(-iquote|[-/](?:I|D|FI|external:I)|-isystem|-idirafter|-imacros|-include(?!-pch)|--sysroot=?)(.*)",
    re.DOTALL,
)
_HOST_INPUT = re.compile(
    r"(?:@|--?specs=|--config=|-f(?:plugin|auto-profile|profile-(?:\w+-)?use|sanitize-\w+list)=)(.+)"
)
_TOOLS = ("-Xptxas", "-Xnvlink", "-Xfatbin", "-Xnvprune", "-Xtileiras")


@dataclass(frozen=True)
class HeaderFlags:
    quoted: tuple[str, ...]
    """Folders searched for `"x.h"` only."""
    folders: tuple[str, ...]
    forced: tuple[str, ...]
    """Headers read before the source."""
    input_files: tuple[str, ...]
    """Files of options, and others that a compiler reads and lists in no dependency file."""
    sysroots: tuple[str, ...]
    defines: tuple[str, ...]


def read_header_flags(
    flags: Sequence[str], path_variables: Sequence[Sequence[str]] = ((), ()), read: ReadFile = lambda path: ""
) -> HeaderFlags:
    """In the order of the search. `path_variables` are the folders of CPATH and CPLUS_INCLUDE_PATH."""
    found: dict[str, list[str]] = {}
    given = list(options_with_files(flags, read))
    # nvcc puts host flags before its own.
    host = _preprocessor_words(host_compiler_words(given), read, ())
    for word in host:
        if match := _HOST_INPUT.fullmatch(word):
            found.setdefault("-optf", []).append(match[1])
        elif match := _HOST_PATH_FLAG.fullmatch(word):
            found.setdefault(match[1].replace("/", "-").rstrip("="), []).append(match[2] or next(host, ""))
    # ptxas and the other tools read options files as nvcc does.
    for tool in _TOOLS:
        given += [each for each in options_with_files(forwarded(given, tool), read) if each.name == "-optf"]
    for option in given:
        items = escaped_items if option.name == "-D" else list_items
        found.setdefault(option.name, []).extend(items(option.value))

    def values(*names: str) -> tuple[str, ...]:
        return tuple(value for name in names for value in found.get(name, ()))

    cpath, system_path = path_variables
    system = (*values("-isystem", "-external:I"), *system_path, *values("-idirafter"))
    # gcc ignores an -I that is also a system folder.
    plain = [folder for folder in (*values("-I"), *cpath) if folder not in system]
    return HeaderFlags(
        quoted=values("-iquote"),
        folders=tuple(dict.fromkeys((*plain, *system))),
        forced=values("-imacros", "-FI", "-include"),
        input_files=values("-optf", "-apply-controls"),
        sysroots=values("--sysroot"),
        defines=values("-D"),
    )


def _preprocessor_words(words: Sequence[str], read: ReadFile, inside: tuple[str, ...]) -> Iterator[str]:
    """With response files read, and without the options that only carry another."""
    for word in words:
        if word.startswith("-Wp,"):
            yield from word.split(",")[1:]
        elif word not in ("-Xclang", "-Xpreprocessor"):
            yield word
        if word.startswith("@") and word not in inside:
            text = read(word[1:])
            yield from _preprocessor_words(shell_words(text) or words_in_file(text), read, (*inside, word))
