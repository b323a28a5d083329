"""A readable identifier for each kernel of a module."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Container, Sequence

from ...base.files import digest
from ...cuda.kernels import Kernel
from ..names import identifier, is_identifier, unreserved

_LONGEST = 100


def launcher_names(kernels: Sequence[Kernel], keywords: Container[str] = ()) -> dict[str, Kernel]:
    """`fill<float, 32>` is `fill_float_32`. Overloads add their types, and what still clashes adds a hash."""
    names = {kernel: unreserved(_words(kernel.name), keywords) for kernel in kernels}
    in_cpp = Counter(kernel.name for kernel in kernels)
    for adds_hash in (False, True):
        counts = Counter(names.values())
        for kernel, name in names.items():
            is_its_own = name == kernel.name and in_cpp[name] == 1
            if counts[name] > 1 and not is_its_own:
                longer = _hashed(name, kernel.entry) if adds_hash else _words(kernel.signature)
                names[kernel] = unreserved(longer, keywords)
    return dict(sorted((name, kernel) for kernel, name in names.items()))


def _words(name: str) -> str:
    if is_identifier(name):
        return name
    text = re.sub(r"(?:\([\w: ]+\))?(-?\b\d+)[ul]*\b", r"\1", name)
    for sign, word in (("*", " ptr "), ("&", " ref "), ("-", " minus")):
        text = text.replace(sign, word)
    words = identifier("_".join(re.findall(r"[^\W_]+", text)))
    return words if len(words) <= _LONGEST else _hashed(words, name)


def _hashed(name: str, whole: str) -> str:
    return f"{name[:_LONGEST]}_{digest(whole.encode())[:8]}"
