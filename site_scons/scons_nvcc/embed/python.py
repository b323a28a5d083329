"""Python, typed, with nothing but the standard library."""

from __future__ import annotations

import keyword
from collections.abc import Iterator

from .launch import python as launch
from .literals import MANY_LINES, NOTICE
from .model import Bundle, Module
from .names import check_distinct, entry_identifiers, status_names, symbol_and_getter, unreserved

_KEYWORDS = frozenset([*keyword.kwlist, "bytes", "int", "open", "str", "tuple", "dict"])
_RESERVED = ("MODULES", "select", "entries", "Image", "Module", "NamedTuple")

_RUNTIME = '''

class Image(NamedTuple):
    arch: str  # "sm_90a"; a fatbin's are joined by commas
    kind: str  # "ptx", "cubin", "fatbin" or "optixir"
    data: bytes
    path: str | None  # the file that `select` reads, or None when it is embedded


class Module(NamedTuple):
    name: str
    images: tuple[Image, ...]
    entries: tuple[str, ...]
    # Best first: the first GPU, the last GPU, the image.
    choices: tuple[tuple[tuple[int, int], tuple[int, int], int], ...]


def select(name: str, major: int, minor: int) -> Image | None:
    """The best image of a module that runs on a GPU of this compute capability."""
    for first, last, index in MODULES[name].choices if name in MODULES else ():
        if first <= (major, minor) <= last:
            image = MODULES[name].images[index]
            if image.path is None:
                return image
            with open(image.path, "rb") as file:
                return image._replace(data=file.read())
    return None


'''


def source(bundle: Bundle) -> Iterator[str]:
    taken = {*_RESERVED, *(launch.reserved_names() if bundle.launch else ())}
    available, message = status_names(bundle, ("AVAILABLE", "MESSAGE"), taken, _KEYWORDS)
    reserved = (*taken, available, message)
    check_distinct(reserved, bundle, lambda module: symbol_and_getter(bundle, module, _KEYWORDS))
    check_distinct((), bundle, lambda module: [_attribute(module.name)])
    yield f'"""{NOTICE}"""\n\nfrom __future__ import annotations\n\n'
    yield (launch.runtime()[0] if bundle.launch else "from typing import NamedTuple\n") + _RUNTIME
    yield f"{available}: bool = {bundle.available}\n{message}: str = {bundle.message!a}\n"
    yield '\n\nclass entries:\n    """The names of the kernels, where a type checker sees them."""\n'
    for module in bundle.modules:
        names = entry_identifiers(module, _KEYWORDS)
        yield f"\n    class {_attribute(module.name)}:\n" + ("" if names else "        pass\n")
        yield from (f"        {_attribute(name)} = {entry!a}\n" for name, entry in names.items())
    yield "\n\nMODULES: dict[str, Module] = {}\n"
    for module in bundle.modules:
        yield from _module(bundle, module)
    if bundle.launch:
        yield from launch.launchers(bundle, message, _attribute, _KEYWORDS)


def _attribute(name: str) -> str:
    # Inside a class, Python would rename what begins with two underscores.
    return f"k{name}" if name.startswith("__") else unreserved(name, _KEYWORDS)


def _module(bundle: Bundle, module: Module) -> Iterator[str]:
    yield f"\nMODULES[{module.name!a}] = Module(\n    {module.name!a},\n    (\n"
    for image in module.images:
        yield f'        Image({image.arch!a}, {image.kind!a}, b"""'
        yield from MANY_LINES.pieces(image.embedded)
        yield f'""", {image.disk_path!a}),\n'
    yield f"    ),\n    {tuple(module.entries)!a},\n    {tuple(map(tuple, module.choices))},\n)\n"
    if not bundle.disk:
        symbol, *getters = symbol_and_getter(bundle, module, _KEYWORDS)
        if module.images:
            yield f"{symbol}: bytes = MODULES[{module.name!a}].images[{module.constant_index}].data\n"
        else:
            yield f'{symbol}: bytes = b""\n'
        yield from (f"\n\ndef {getter}() -> bytes:\n    return {symbol}\n\n" for getter in getters)
