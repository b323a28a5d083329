"""The launch stub that cicc writes for the host. It has the signature of even an `extern "C"` kernel."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from ..kernels import Declaration, Slot
from .demangle import undecorated

_DEFINITION = re.compile(r"\bvoid __device_stub_(_Z[\w$]+)\(([^{};]*)\) ?\{")
_TYPEDEF = re.compile(r"^typedef ([^;()]+?) ?\b(_Z[\w$]+);", re.MULTILINE)
_PARAMETER = re.compile(r"(?:^|,)([^,]*)\b__par(\d+)\b")


def declarations(stub: bytes, slots: Mapping[str, tuple[Slot, ...]]) -> Iterator[Declaration]:
    """`slots` are by entry, from the PTX of the same run of cicc."""
    text = stub.decode(errors="replace")
    typedefs = {name: meaning for meaning, name in _TYPEDEF.findall(text)}
    stubs = dict(_DEFINITION.findall(text))
    without_entry = stubs.keys() - set(map(undecorated, slots))
    for entry, own in slots.items():
        mangled = undecorated(entry)
        if mangled not in stubs:
            mangled = next((each for each in sorted(without_entry) if _own_name(each) == entry), "")
        types = {int(index): type for type, index in _PARAMETER.findall(stubs.get(mangled, ""))}
        c_types = tuple(_resolved(types.get(index, ""), own[index], typedefs) for index in range(len(own)))
        yield Declaration(entry, own, mangled, c_types)


def _own_name(mangled: str) -> str:
    """`add` for `_Z3addPf`, and for `_ZN2ns3addEPf` in a namespace."""
    name, rest = "", mangled.removeprefix("_Z").removeprefix("N")
    while length := re.match(r"L?(\d+)", rest):
        end = length.end() + int(length[1])
        name, rest = rest[length.end() : end], rest[end:] if mangled.startswith("_ZN") else ""
    return name


def _resolved(text: str, slot: Slot, typedefs: Mapping[str, str]) -> str:
    """The stub takes a struct by reference. A type that the pattern has cut at a comma is left out."""
    text = text.strip().removesuffix("&") if slot.form == "struct" else text.strip()
    if "(" in text or text.count("<") != text.count(">"):
        return ""
    text = re.sub(r"^const (?=_Z[\w$]+$)", "", text)  # of the parameter itself, which may be a pointer
    while (resolved := re.sub(r"_Z[\w$]+", lambda name: typedefs.get(name[0], name[0]), text)) != text:
        text = resolved
    return text.strip()
