"""Which of a source's includes bring in the most text. It is advice for the report, and decides no build."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Sequence

from ..base.files import read_if_there
from .includes import directives

_WORTH_NAMING_BYTES = 1 << 20


def largest_includes(source: str, files_read: Sequence[str]) -> dict[str, int]:
    """A dependency file lists headers as they are first read, so what follows an include came with it."""
    wanted = _includes_in(source)
    sizes, current = Counter[str](), ""
    for path in files_read:
        ending = "/" + os.path.normpath(path).replace(os.sep, "/")
        if name := next((name for name in wanted if ending.endswith("/" + name.lstrip("./"))), None):
            current, is_own = name, wanted.pop(name) and not os.path.isabs(path)
            wanted.update(_includes_in(path) if is_own else {})
        with contextlib.suppress(OSError):
            sizes[current] += os.path.getsize(path)
    del sizes[""]  # what nvcc includes by itself
    return {name: size for name, size in sizes.most_common(3) if size >= _WORTH_NAMING_BYTES}


def _includes_in(path: str) -> dict[str, bool]:
    """With whether each is quoted. Only then may it be the project's own, whose includes count instead."""
    return {os.fsdecode(each.name): each.quoted for each in directives(read_if_there(path) or b"").includes}
