"""What a build script's text shows that it reads. Too much costs a run of SCons, and too little is stale."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

_GLOB = re.compile(r"(\w+\.)?Glob|(glob\.)?i?glob")
_LISTING = re.compile(r"([gG]lob|listdir|iterdir|scandir|walk|CudaSources|check_output|popen)$")


class Mentions(NamedTuple):
    texts: list[str]
    """Any of them may name a file."""
    variables: list[str]
    patterns: list[str]
    """Those of Glob and glob.glob."""
    lists_folders: bool


def mentions_in(script: bytes) -> Mentions:
    tree = ast.parse(script)
    texts, reads_variables = list(_texts(tree)), re.search(rb"environ|getenv", script)
    calls = [(ast.unparse(node.func), node.args[:1]) for node in ast.walk(tree) if isinstance(node, ast.Call)]
    patterns = (first for name, arguments in calls if _GLOB.fullmatch(name) for first in arguments)
    return Mentions(
        texts,
        [text for text in texts if reads_variables and re.fullmatch(r"[A-Z][A-Z0-9_]*", text)],
        [str(each.value) for each in patterns if isinstance(each, ast.Constant)],
        any(_LISTING.search(name) for name, _ in calls),
    )


def _texts(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.isprintable():
            yield from dict.fromkeys([node.value, *node.value.split()])  # as for Split
