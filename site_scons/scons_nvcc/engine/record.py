"""The record of a compile, `<output>.nvcc`: what it read, what it cost, and what its kernels use."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from ..base.files import read_checked, write_checked
from ..cuda.kernels import Declaration, Slot
from ..cuda.measures import Cost, KernelResources, PhaseCost
from .explain import Signature
from .stamp import Lookup, Stamp

SUFFIX = ".nvcc"
VERSION = 3
_PLACES = ("lookups", "system_names", "tree_names")
"""Most of a record, and the same for files with the same headers. They come last, and are parsed once."""


@dataclass(frozen=True)
class Record:
    stamp: Stamp
    signature: Signature = field(default_factory=dict)
    cost: Cost | None = None
    """None when it was compiled elsewhere."""
    resources: tuple[KernelResources, ...] = ()
    had_budget: bool = False
    """Without one, `resources` may be empty only because ptxas did not run."""
    full_seconds: float = 0.0
    full_peak_bytes: int = 0
    """What to expect of the next compile. One that reused phases says little about that."""
    reuse_declined: str = ""
    """Why plain nvcc ran, if it did."""
    side_files: tuple[str, ...] = ()
    """What the compilers wrote beside the output, such as a `.gcno`."""
    largest_includes: Mapping[str, int] = field(default_factory=dict)
    """Of a slow compile: the bytes that they brought in."""
    declarations: tuple[Declaration, ...] | None = None
    """Only for an image that launchers are written for."""


def write_record(output: str, record: Record) -> None:
    stored = asdict(record)
    stamp = stored.pop("stamp")
    places = {name: stamp.pop(name) for name in _PLACES}
    write_checked(output + SUFFIX, VERSION, {**stored, "stamp": stamp, "places": places})


def read_record(output: str) -> Record | None:
    """None also for that of an earlier release, whose output may be wrong and is compiled again."""
    record: Record | None = read_checked(output + SUFFIX, VERSION, _parse)
    return record


def _parse(text: bytes) -> Record:
    own, _, places = text.rpartition(b',"places":')
    stored = json.loads(own + b"}")
    cost = stored["cost"]
    stored.update(
        signature={name: _shared(*words) for name, words in stored["signature"].items()},
        stamp=Stamp(**stored["stamp"], **_parse_places(places[:-1])),
        cost=cost and Cost(**{**cost, "phases": tuple(PhaseCost(**phase) for phase in cost["phases"])}),
        resources=tuple(KernelResources(**kernel) for kernel in stored["resources"]),
        side_files=tuple(stored["side_files"]),
    )
    if stored.get("declarations") is not None:
        stored["declarations"] = tuple(map(_declaration, stored["declarations"]))
    return Record(**stored)


def _declaration(stored: dict[str, Any]) -> Declaration:
    slots = tuple(Slot(**slot) for slot in stored["slots"])
    return Declaration(stored["entry"], slots, stored["mangled"], tuple(stored["c_types"]))


@functools.cache
def _shared(*words: str) -> list[str]:
    """Most of a signature is the same for all files, and a large build holds every record."""
    return list(words)


@functools.cache
def _parse_places(text: bytes) -> dict[str, Any]:
    places = json.loads(text)
    return {**places, "lookups": tuple(Lookup(**lookup) for lookup in places["lookups"])}
