"""The kernels of a module, by their attributes and by their names in C++."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .kernel import Kernel, _Images

_TYPEDEFS = {
    "half": "__half",
    "half2": "__half2",
    "nv_bfloat16": "__nv_bfloat16",
    "size_t": "unsigned long",
    "int8_t": "signed char",
    **{f"int{bits}_t": name for bits, name in ((16, "short"), (32, "int"), (64, "long"))},
    **{
        f"uint{bits}_t": f"unsigned {name}"
        for bits, name in ((8, "char"), (16, "short"), (32, "int"), (64, "long"))
    },
}


def _spelling(name: str) -> str:
    """The same for `fill<uint32_t,4>` and the demangler's `fill<unsigned int, 4u>`."""
    name = re.sub(r"(?:\bstd::)?(\w+)", lambda word: _TYPEDEFS.get(word[1], word[0]), name)
    name = re.sub(r"\bunsigned\b(?!\s+(?:char|short|int|long|__int128)\b)", "unsigned int", name)
    name = re.sub(r"\bconst\s+([\w: ]*\w)", r"\1 const", name)
    name = re.sub(r"(?:\([\w: ]+\)\s*)?(-?\b\d+)[uUlL]*\b", r"\1", name)
    return "".join(name.split()).removeprefix("::")


class Kernels:
    """Each kernel is an attribute, and also an item under its name in C++, such as `fill<float, 32>`."""

    def __init__(self, images: _Images, kernels: list[tuple[str, Kernel]]) -> None:
        self.__images, self.__kernels = images, kernels
        self.__items: dict[str, Kernel] = {}
        names = [name for name, _ in kernels]
        vars(self).update((name, kernel) for name, kernel in kernels if names.count(name) == 1)

    def __repr__(self) -> str:
        return f"<kernels {', '.join(dict.fromkeys(kernel._signature for _, kernel in self.__kernels))}>"

    def __iter__(self) -> Iterator[tuple[str, Kernel]]:
        return iter(self.__kernels)

    def __contains__(self, name: str) -> bool:
        return bool(self.__matching(name))

    def __getitem__(self, name: str) -> Kernel:
        if name not in self.__items:
            self.__items[name] = self.__find(name, KeyError)
        return self.__items[name]

    if not TYPE_CHECKING:  # a type checker then knows a misspelt name

        def __getattr__(self, name: str) -> Kernel:
            if name.startswith(("__", "_Kernels")):
                raise AttributeError(name)
            return self.__find(name, AttributeError)

    def __matching(self, name: str) -> list[Kernel]:
        wanted = _spelling(name)
        return [
            kernel
            for attribute, kernel in self.__kernels
            if wanted in map(_spelling, (attribute, kernel._entry, kernel._name, kernel._signature))
        ]

    def __find(self, name: str, error: type[Exception]) -> Kernel:
        found = self.__matching(name)
        if len(set(found)) == 1:
            return found[0]
        if self.__images.message:  # which kernels a stub would have is not known
            return Kernel(self.__images, name, name)
        listed = [
            f"{each._signature} as .{attribute}"
            for attribute, each in self.__kernels
            if not found or each in found
        ]
        fault = f"{name} names more than one kernel:" if found else f"There is no kernel {name}. There is"
        raise error(f"{fault} {'; '.join(listed) or 'none: a template needs an instantiation'}.")


_Kernel = Kernel  # for annotations, where a kernel may be called Kernel
