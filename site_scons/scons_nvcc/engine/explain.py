"""What differs between two signatures of a compile, in words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

Signature = Mapping[str, list[str]]
"""Everything but the files read that decides an output, under headings such as `flags` and `toolkit`."""


def differences(old: Signature, new: Signature) -> list[str]:
    found = []
    for heading in dict.fromkeys([*new, *old]):
        before, after = old.get(heading, []), new.get(heading, [])
        gone, come = _only_in(before, after), _only_in(after, before)
        if gone and come:
            found.append(f"{heading}: {come} replaces {gone}")
        elif gone or come:
            found.append(f"{heading}: {come} was added" if come else f"{heading}: {gone} was removed")
        elif before != after:
            found.append(f"{heading}: the order changed")
    return found


def _only_in(words: Sequence[str], others: Sequence[str]) -> str:
    known = set(others)
    return " ".join(word for word in words if word not in known)
