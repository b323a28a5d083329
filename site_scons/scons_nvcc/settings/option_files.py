"""Files that flags name, such as `--options-file`: their text, and their nodes."""

from __future__ import annotations

import codecs
import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence

from ..base.errors import CudaError
from ..base.files import is_utf16
from ..scons import compat
from ..scons.protocols import Environment, Node
from ..scons.subst import environ_of
from ..toolchain.flags import UserFlags, read_user_flags


def user_flags_in(env: Environment, words: Sequence[str]) -> UserFlags:
    return user_flags_with(environ_of(env), words)


def user_flags_with(environ: Mapping[str, str], words: Sequence[str]) -> UserFlags:
    """With the flags in options files and in nvcc's variables."""
    return read_user_flags(
        words, environ, _text_for_nvcc, lambda path: bool(path) and _node(path).has_builder()
    )


def file_text(path: str) -> str:
    """By its path: asking the node would delete a variant file that is yet to be declared as generated."""
    node = _node(path)
    for each in [node] if node.has_builder() else [node.srcnode(), node]:
        with contextlib.suppress(OSError), open(each.get_abspath(), "rb") as file:
            return os.fsdecode(file.read())
    return ""


def _text_for_nvcc(path: str) -> str:
    text = file_text(path)
    content = os.fsencode(text)
    if not is_utf16(content) and not content.startswith(codecs.BOM_UTF8):
        return text
    if compat.is_unbuilt(_node(path)):  # it may be about to be replaced
        return ""
    encoding = "UTF-16" if is_utf16(content) else "UTF-8 with a byte order mark"
    raise CudaError(
        f"The options file {path} is saved as {encoding}, which nvcc cannot read. Save it as UTF-8 without "
        "that mark."
    )


def file_nodes(paths: Iterable[str]) -> list[Node]:
    """Those that exist or are generated. A compiler reports the others, or looks for them elsewhere."""
    nodes = dict.fromkeys(_node(path) for path in paths)
    return [
        node.disambiguate()
        for node in nodes
        if node.has_builder() or os.path.isfile(node.srcnode().get_abspath())
    ]


def _node(path: str) -> Node:
    """Commands run in the top folder."""
    top = compat.top_folder()
    return top.Entry(os.path.join(top.get_abspath(), path))
