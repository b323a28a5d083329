"""The names that `__has_include` may be given by macros, as in `__has_include(STR(BOARD.h))`.

No dependency file lists them. Every definition of a macro is tried, in every order, since a name too many
is only one more path to watch.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .includes import mentions_has_include, without_comments

_DEFINE = re.compile(rb"#[ \t]*define[ \t]+(\w+)(?:\(([^)]*)\))?(.*)")
_CONDITION = re.compile(rb"#[ \t]*(?:el)?if\b(.*)")
_WORD = re.compile(rb'"[^"]*"|##|(?P<hash>#[ \t]*)?(?P<word>\w+)')
_TESTED = re.compile(rb'__has_include\w*\s*\(\s*["<]([\w./+-]+)[">]')
_REST_OF_THE_LINE = rb"\b(?:.*\\\r?\n)*.*"
_IN_A_LIBRARY = re.compile(
    rb"#[ \t]*(?:el)?if" + _REST_OF_THE_LINE + rb"has_include\w*[ \t]*\([ \t]*\w", re.IGNORECASE
)
_IN_THE_PROJECT = re.compile(
    rb"has_include\w*\s*\(\s*\w|#[ \t]*define" + _REST_OF_THE_LINE + rb"has_include", re.IGNORECASE
)
# A macro that names itself can grow without end.
_MOST_EXPANSIONS, _LONGEST_EXPANSION = 5000, 500


class Macro(NamedTuple):
    name: bytes
    parameters: tuple[bytes, ...] | None
    body: bytes


class Definitions(NamedTuple):
    macros: tuple[Macro, ...]
    conditions: tuple[bytes, ...]


def project_may_paste(text: bytes) -> bool:
    return mentions_has_include(text) and bool(_IN_THE_PROJECT.search(text))


def library_may_paste(text: bytes) -> bool:
    """A library's own `#define HAS(x) __has_include(x)` does not count, since nearly every one has it."""
    return mentions_has_include(text) and bool(_IN_A_LIBRARY.search(text))


def definitions(text: bytes) -> Definitions:
    code = without_comments(text)
    macros = (
        Macro(match[1], None if match[2] is None else _parameters(match[2]), match[3].strip())
        for match in _DEFINE.finditer(code)
    )
    return Definitions(tuple(macros), tuple(_CONDITION.findall(code)))


def pasted_names(files: Sequence[Definitions]) -> set[str]:
    macros: dict[bytes, set[Macro]] = {}
    for macro in (macro for file in files for macro in file.macros):
        macros.setdefault(macro.name, set()).add(macro)
    testers = _testers([macro for each in macros.values() for macro in each])
    calls = {
        condition[match.start() : _arguments(condition, match.end())[1]]
        for file in files
        for condition in file.conditions
        for match in testers.finditer(condition)
    }
    texts = (text for call in calls for text in _expansions(call, macros))
    return {os.fsdecode(name) for text in texts for name in _TESTED.findall(text)}


def _parameters(text: bytes) -> tuple[bytes, ...]:
    return tuple(name.strip() for name in text.replace(b"...", b"__VA_ARGS__").split(b","))


def _testers(macros: Sequence[Macro]) -> re.Pattern[bytes]:
    """Matches `__has_include` and the macros that lead to it."""
    names = {b"__has_include", b"__has_include_next"}
    while True:
        pattern = re.compile(rb"\b(?:%s)\b" % b"|".join(names))
        if not (more := {macro.name for macro in macros if pattern.search(macro.body)} - names):
            return pattern
        names |= more


def _expansions(call: bytes, macros: Mapping[bytes, Iterable[Macro]]) -> set[bytes]:
    pending, seen = [call], {call}
    for text in pending:  # grows on the way
        if len(seen) < _MOST_EXPANSIONS and len(text) < _LONGEST_EXPANSION:
            new = sorted(set(_with_one_expanded(text, macros)) - seen)
            pending += new
            seen.update(new)
    return seen


def _with_one_expanded(text: bytes, macros: Mapping[bytes, Iterable[Macro]]) -> Iterator[bytes]:
    for match in _WORD.finditer(text):
        for macro in macros.get(match["word"], ()):
            if macro.parameters is None:
                yield text[: match.start()] + _body(macro, {}) + text[match.end() :]
            elif (call := _arguments(text, match.end()))[0]:
                given, last = call[0], len(macro.parameters) - 1
                values = dict(zip(macro.parameters, [*given[:last], b",".join(given[last:])]))
                yield text[: match.start()] + _body(macro, values) + text[call[1] :]


def _body(macro: Macro, values: Mapping[bytes, bytes]) -> bytes:
    def value(match: re.Match[bytes]) -> bytes:
        if match["word"] not in values:
            return match[0]
        return (b'"%s"' if match["hash"] else b"%s") % values[match["word"]].strip()

    return re.sub(rb"\s*##\s*", b"", _WORD.sub(value, macro.body))


def _arguments(text: bytes, start: int) -> tuple[list[bytes], int]:
    """Those of a call whose name ends at `start`, and where the call ends."""
    if not text[start:].lstrip().startswith(b"("):
        return [], start
    found, depth, begin = [], 0, text.index(b"(", start) + 1
    for mark in re.compile(rb"[(),]").finditer(text, begin):
        if mark[0] == b"(":
            depth += 1
        elif depth == 0:
            found.append(text[begin : mark.start()])
            begin = mark.end()
            if mark[0] == b")":
                return found, begin
        elif mark[0] == b")":
            depth -= 1
    return [], start
