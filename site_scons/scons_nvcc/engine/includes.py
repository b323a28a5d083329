"""What CUDA source text includes, whatever its conditionals say, and whether it defines a kernel."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from ..base.errors import CudaError

SCAN_LIMIT = 256 << 20
# Each alternative may end unclosed, so that no text is searched twice.
_NOT_CODE = re.compile(
    rb"""//[^\n]*|/\*.*?(?:\*/|\Z)|R"(?P<fence>[^\s()\\"]{0,16})\(.*?(?:\)(?P=fence)"|\Z)"""
    rb"""|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|'(?:[^'\\\n]|\\.){1,4}'""",
    re.DOTALL,
)
_NAME = rb"""(?:"(?P<quoted>[^"\n\0]{1,4096})"|<(?P<angled>[^<>\n\0]{1,4096})>)"""
_INCLUDE = re.compile(rb"#[ \t]*(?:include|import)(?P<next>_next)?[ \t]*" + _NAME)
_COMPUTED = re.compile(rb"#[ \t]*include[ \t]+\w")
_PROBE = re.compile(rb"__has_include(?P<next>_next)?[ \t]*\([ \t]*(?:" + _NAME + rb"|\w)")
_TEST = re.compile(rb"(?i:has_include)(?P<next>_next)?[ \t]*\([ \t]*" + _NAME)
_MACRO = re.compile(rb"#[ \t]*define[ \t]+\w+[ \t]+(?P<next>)" + _NAME)
_CONDITION = re.compile(rb"#[ \t]*(?:el)?if\b[^\n]*")
_ARGUMENT = re.compile(rb"\((?P<next>)[ \t]*" + _NAME)


class Include(NamedTuple):
    name: bytes
    quoted: bool
    every_match: bool = False
    """`#include_next` may reach any file of that name."""


class Directives(NamedTuple):
    includes: tuple[Include, ...] = ()
    """Also the files that `__has_include` tests."""
    probes_a_macro: bool = False
    """It has a `__has_include(MACRO)`, which no dependency file reports."""
    in_macros: tuple[Include, ...] = ()
    """What such a macro might name."""
    includes_a_macro: bool = False


def directives(text: bytes) -> Directives:
    code = without_comments(text)
    probes = list(_PROBE.finditer(code))
    named = [probe for probe in probes if probe["quoted"] or probe["angled"]]
    includes = _includes([*_INCLUDE.finditer(code), *named])
    arguments = (match for line in _CONDITION.finditer(code) for match in _ARGUMENT.finditer(line[0]))
    in_macros = _includes([*_MACRO.finditer(code), *arguments])
    return Directives(includes, len(named) < len(probes), in_macros, bool(_COMPUTED.search(code)))


def mentions_has_include(text: bytes) -> bool:
    """A quick test that spares most headers any parsing."""
    return b"has_include" in text or b"HAS_INCLUDE" in text


def tested_names(text: bytes) -> list[str]:
    """What `__has_include` tests, also through a macro such as `_CCCL_HAS_INCLUDE(<x.h>)`."""
    if not mentions_has_include(text):
        return []
    code = without_comments(text)
    matches = [*_TEST.finditer(code), *(_MACRO.finditer(code) if directives(text).probes_a_macro else ())]
    return [os.fsdecode(each.name) for each in _includes(matches)]


def defines_kernel(text: bytes) -> bool:
    in_kernel_heading = False
    for token in re.finditer(rb'"[^"\n]*"?|\b__global__\b|[;{]', without_comments(text)):
        if token[0] == b"{" and in_kernel_heading:
            return True
        if token[0] in (b"__global__", b";"):
            in_kernel_heading = token[0] != b";"
    return False


def tokens(text: bytes) -> bytes:
    """The same for two texts that differ only in comments and white space."""
    return b"".join(without_comments(text).split())


def check_readable(path: str, size: int, start: bytes) -> None:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise CudaError(f"{path} is UTF-16, which nvcc cannot read. Save it as UTF-8.")
    if size > SCAN_LIMIT:
        raise CudaError(
            f"{path} has {size >> 20} MiB; sources and headers may have {SCAN_LIMIT >> 20}. Split it."
        )


def without_comments(text: bytes) -> bytes:
    """With continued lines joined, and without comments and raw strings."""
    text = re.sub(rb"\\[ \t]*\n", b"", text.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    return _NOT_CODE.sub(lambda found: found[0] if found[0].startswith(b'"') else b" ", text)


def _includes(matches: Iterable[re.Match[bytes]]) -> tuple[Include, ...]:
    found = (Include(m["quoted"] or m["angled"], bool(m["quoted"]), bool(m["next"])) for m in matches)
    return tuple(dict.fromkeys(found))
