"""nvcc's options for the host's link. SCons runs that link, so they are taken over or refused."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ..base.errors import CudaError
from ..toolchain.options import Option
from ..toolchain.quoting import forwarded_words, list_items

_PLACES = {
    "-l": "LIBS",
    "-L": "LIBPATH",
    **dict.fromkeys(("-Xlinker", "-pg", "-stdlib"), "LINKFLAGS"),
}
_ALWAYS_LINKED = ("c", "m", "stdc++", "rt", "pthread", "dl", "cudadevrt")


class LinkOption(NamedTuple):
    name: str
    value: str


@dataclass(frozen=True)
class HostLink:
    """What SCons's link command has."""

    target: str
    libraries: Collection[str]
    folders: Collection[str]
    """As real paths."""
    flags: Collection[str]
    top: str


def link_options(options: Iterable[Option]) -> tuple[LinkOption, ...]:
    """One for each item of a list. Of -cudart and -cudadevrt, the last counts."""
    given = list(options)
    last = {each.name: each.value for each in given if each.name in ("-cudart", "-cudadevrt")}
    found = [LinkOption(*pair) for pair in last.items()]
    for option in (each for each in given if each.name in _PLACES):
        split = forwarded_words if option.name == "-Xlinker" else list_items
        found += [LinkOption(option.name, item) for item in split(option.value) or [""]]
    return tuple(dict.fromkeys(found))


def one_value(options: Iterable[LinkOption], name: str, target: str) -> str | None:
    values = sorted({option.value for option in options if option.name == name})
    if len(values) > 1:
        flags = " and ".join(f"{name}={value}" for value in values)
        raise CudaError(f"The nvcc flags for {target} hold {flags}. Give all its CUDA files the same one.")
    return values[0] if values else None


def check_link_has(options: Iterable[LinkOption], link: HostLink) -> None:
    for option in options:
        if option.name in _PLACES and not _has(link, option):
            raise CudaError(
                f"The nvcc flag {' '.join(filter(None, option))} does not reach the link of {link.target}, "
                f"because SCons links without nvcc. Use {_PLACES[option.name]} for that."
            )


def _has(link: HostLink, option: LinkOption) -> bool:
    name, value = option
    if name == "-l":
        by_flag = f"-l{value}" in link.flags or (value == "gomp" and "-fopenmp" in link.flags)
        return by_flag or value in (*link.libraries, *_ALWAYS_LINKED)
    if name == "-L":
        return os.path.realpath(os.path.join(link.top, value)) in link.folders
    if name == "-Xlinker":
        return set(value.split("=")) <= set(re.split("[ ,=]", " ".join(link.flags)))
    return (f"{name}={value}" if value else name) in link.flags
