"""The spills and stacks that an edit has made larger."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .formats.demangle import demangle
from .measures import KernelResources
from .resources import spilled
from .signatures import name_and_types


def growth(before: Sequence[KernelResources], after: Sequence[KernelResources]) -> list[str]:
    """A sentence for each kernel, the worst first. An architecture that is new has nothing to compare."""
    archs, unchanged = {each.arch for each in before}, set(before)
    suspects = [
        each
        for each in after
        if each.arch in archs and (spilled(each) or each.stack) and each not in unchanged
    ]
    names = demangle([each.name for each in (*before, *after)]) if suspects else {}
    remaining = {names.get(each.name) for each in after}
    found = []
    for new in suspects:
        name, on_arch = names[new.name], [each for each in before if each.arch == new.arch]
        # A kernel whose parameters have changed is still the same one.
        gone = (each for each in on_arch if names[each.name] not in remaining)
        earlier = [each for each in on_arch if names[each.name] == name]
        earlier += (each for each in gone if name_and_types(names[each.name])[0] == name_and_types(name)[0])
        old = earlier[0] if earlier else KernelResources(new.name, new.arch, 0)
        if changes := list(_changes(old, new)):
            shown = name if len(name) <= 120 else f"{name[:117]}..."
            order = spilled(old) - spilled(new), old.stack - new.stack
            found.append((order, f"{shown} on {new.arch}: {', and '.join(changes)}"))
    return [text for _, text in sorted(found)]


def _changes(old: KernelResources, new: KernelResources) -> Iterator[str]:
    for what, before, after in (("spills", spilled(old), spilled(new)), ("stack", old.stack, new.stack)):
        if after > before:
            yield f"{what} grew from {before} to {after} bytes"
