"""From what the compiler said of a kernel to its Kernel. It reads the compiler's text, not the user's."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from .elements import element_named
from .formats.demangle import demangle
from .kernels import Declaration, Kernel, Kind, Parameter, Slot

_QUALIFIER = re.compile(r"\b(?:const|volatile|restrict|__restrict__|struct|class|union|enum)\b")
# As in `conditional<(3)<(4), int, long>`. The demangler puts a `>` between parentheses itself.
_TOKEN = re.compile(r"(?<=\))(?:<<|>>|<=|>=|<)(?=\()|.")
_KINDS = {"pointer": Kind.POINTER, "integer": Kind.INTEGER, "struct": Kind.STRUCT}


def kernels_of(declarations: Sequence[Declaration]) -> list[Kernel]:
    texts = demangle([each.mangled or each.entry for each in declarations])
    return [_kernel(each, texts[each.mangled or each.entry]) for each in declarations]


def _kernel(declaration: Declaration, demangled: str) -> Kernel:
    name, types = name_and_types(demangled)
    count = len(declaration.slots)
    if not declaration.entry.startswith(("_Z", "__nv_static_")):
        name = declaration.entry  # `extern "C"` takes it out of its namespace
    texts = (each if len(each) == count else [""] * count for each in (types, declaration.c_types))
    parameters = map(_parameter, declaration.slots, *texts)
    return Kernel(declaration.entry, name, tuple(parameters))


def name_and_types(demangled: str) -> tuple[str, list[str]]:
    """`void ns::fill<float, 32>(float*, int)` gives `ns::fill<float, 32>` and the two types."""
    text = demangled.replace("(anonymous namespace)::", "")
    if not text.endswith(")"):
        return text, []
    start = max(index for index in _outside_brackets(text) if text[index] == "(")
    types = _split(text[start + 1 : -1], ",")
    return _split(text[:start], " ")[-1], list(filter(None, types))


def _split(text: str, separator: str) -> list[str]:
    cuts = [-1, *(index for index in _outside_brackets(text) if text[index] == separator), len(text)]
    return [text[start + 1 : end].strip() for start, end in zip(cuts, cuts[1:])]


def _outside_brackets(text: str) -> Iterator[int]:
    """The positions of such characters, and of the outermost opening brackets."""
    parentheses = angles = 0
    for token in _TOKEN.finditer(text):
        if not parentheses and not angles:
            yield token.start()
        parentheses += (token[0] in "([{") - (token[0] in ")]}")
        if not parentheses:
            angles += (token[0] == "<") - (token[0] == ">")


def _parameter(slot: Slot, demangled: str, c_type: str) -> Parameter:
    described = [each for text in (demangled, c_type) if text and (each := _described(slot, text, demangled))]
    if described:
        return next((each for each in described if each.element), described[0])
    if slot.form == "float":
        element = element_named({2: "__half", 4: "float", 8: "double"}[slot.size])
        return Parameter(demangled, slot.size, slot.alignment, Kind.NUMBER, element)
    kind = Kind.INTEGER if c_type.startswith("enum ") else _KINDS.get(slot.form, Kind.UNKNOWN)
    if kind is Kind.UNKNOWN and slot.size not in (1, 2, 4, 8):
        kind = Kind.STRUCT
    # Nothing tells whether the kernel writes through it, so nothing is refused.
    return Parameter(demangled, slot.size, slot.alignment, kind, points_to_const=True)


def _described(slot: Slot, text: str, shown: str) -> Parameter | None:
    """None if the text names neither a pointer nor a known number or vector."""
    outer = "".join(text[index] for index in _outside_brackets(text))
    stars = list(re.finditer(r"(?<!::)[*&]+", outer))
    name = " ".join(_QUALIFIER.sub(" ", text).split()).removeprefix("::")
    if stars or ("(" in outer and "(*" in text):  # the second is a pointer to an array or a function
        if slot.size != 8 or slot.form == "struct":
            return None
        levels = re.split(r"[*&]", outer.replace("&&", "&"))
        pointee = levels[-2] if stars else outer
        is_const = "const" in pointee.split() or (not stars and "[" not in outer)
        element = element_named(re.sub(r" ?(\*|&&?|\(\* ?\) ?(\[\d+\])+)$", "", name))
        return Parameter(shown, 8, 8, Kind.POINTER, element, is_const)
    element = element_named(name)
    if not element or element.size != slot.size:
        return None
    kind = Kind.NUMBER if element.lanes == 1 else Kind.STRUCT
    return Parameter(shown, slot.size, slot.alignment or element.alignment, kind, element)
