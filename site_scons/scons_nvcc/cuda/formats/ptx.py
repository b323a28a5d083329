"""The kernels, target and version of a PTX file. Its comments can quote any source code."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator

from ..archs import Arch
from ..kernels import Slot

# A comment or string that is never closed matches to its end, so that no text is scanned twice.
_COMMENT = rb"//[^\n]*|/\*.*?(?:\*/|\Z)"
_STRING = rb'"[^"\\\n]*(?:\\[^\n][^"\\\n]*)*"?'
_DIRECTIVE = rb"\.(?P<directive>%b)(?![\w$])(?:\s+|" + _COMMENT + rb")*(?P<operand>[\w$%%.]*)"
_COMMENT_OR_STRING = re.compile(_COMMENT + b"|" + _STRING, re.DOTALL)
_ENTRY = re.compile(r"(\.extern\s+)?\.entry\s+([\w$%]+)\s*(?:\(([^()]*)\))?")
_FORMS = {"f": "float", "s": "integer", "u": "integer"}
# These end with their line. Every other statement ends with `;` or `}`.
_LINE_DIRECTIVES = re.compile(
    rb'\.version\s+\d+\.\d+|\.target[\w \t,]+|\.address_size\s+(?:32|64)|\.file\s+\d+\s+""(?:\s*,\s*\w+)*|#.*'
)


def entries(data: bytes) -> tuple[str, ...]:
    """The names of the kernels that the file defines, in its order."""
    names = (
        name for directive, name in _directives(data, rb"entry|extern\s+\.entry") if directive == b"entry"
    )
    return tuple(dict.fromkeys(name for name in names if name))


def parameters(data: bytes) -> dict[str, tuple[Slot, ...]]:
    """By the name of each kernel that the file defines."""
    code = _COMMENT_OR_STRING.sub(_blanked, _with_line_feeds(data)).decode(errors="replace")
    return {
        name: tuple(map(_slot, filter(str.strip, listed.split(","))))
        for extern, name, listed in _ENTRY.findall(code)
        if not extern
    }


def _slot(text: str) -> Slot:
    """Such as `.param .align 8 .b8 k_param_0[16]`. An alignment after `.ptr` is that of the memory."""
    own, is_pointer, _ = text.partition(".ptr")
    type, count = re.search(r"\.(b?f|[bsu])(\d+)\b", own), re.search(r"\[\s*(\d+)\s*\]", text)
    size = int(type[2]) // 8 if type else 8  # a texture or a surface is a handle
    aligned = re.search(r"\.align\s+(\d+)", own)
    alignment = int(aligned[1]) if aligned else size
    if count:
        return Slot(size * int(count[1]), alignment, "struct")
    return Slot(size, alignment, "pointer" if is_pointer else _FORMS.get(type[1] if type else "", ""))


def target(data: bytes) -> Arch | None:
    found = re.fullmatch(r"(?:sm|compute)_(\d{1,2})(\d)([af]?)", _first_operand(data, b"target"))
    return Arch(int(found[1]), int(found[2]), found[3]).as_ptx() if found else None


def isa_version(data: bytes) -> tuple[int, int] | None:
    found = re.fullmatch(r"(\d{1,3})\.(\d{1,3})", _first_operand(data, b"version"))
    return (int(found[1]), int(found[2])) if found else None


def is_cut_short(data: bytes) -> bool:
    """Whether it ends inside its header, a statement or a comment. A cut between statements is not seen."""
    if isa_version(data) is None or target(data) is None:
        return True
    text = _with_line_feeds(data).removeprefix(codecs.BOM_UTF8).rstrip(b"\0")
    code = _COMMENT_OR_STRING.sub(_blanked, text)
    end = max(code.rfind(b";"), code.rfind(b"}")) + 1
    in_initialiser = b"=" in code[code.rfind(b";") + 1 : end]
    in_header = not end and not text.endswith(b"\n")
    if code.count(b"{") > code.count(b"}") or in_initialiser or in_header:
        return True
    return bool(_LINE_DIRECTIVES.sub(b"", code[end:]).strip(b" \t\r\n\f\v\x1a"))


def _blanked(token: re.Match[bytes]) -> bytes:
    """A comment becomes a space and a string `""`. One that is not closed leaves its start behind."""
    text = token[0]
    if text.startswith(b'"'):
        return b'""' if text.endswith(b'"', 1) else b'"'
    return b" " if text.startswith(b"//") or text.endswith(b"*/", 2) else b"/*"


def _with_line_feeds(data: bytes) -> bytes:
    """Among LF line ends, a CR does not end a comment for ptxas."""
    return data.replace(b"\r", b"\n") if data.find(b"\n", 0, -1) < 0 else data


def _first_operand(data: bytes, name: bytes) -> str:
    return next((operand for _, operand in _directives(data, name)), "")


def _directives(data: bytes, pattern: bytes) -> Iterator[tuple[bytes, str]]:
    data = _with_line_feeds(data)
    for token in re.finditer(b"|".join([_COMMENT, _STRING, _DIRECTIVE % pattern]), data, re.DOTALL):
        if token["directive"]:
            yield token["directive"], token["operand"].decode()
