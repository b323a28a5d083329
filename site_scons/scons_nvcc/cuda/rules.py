"""Per-file settings: how rules add up, and what `supports=` leaves of a request."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ..base.errors import CudaError
from .archs import Arch, Gpu, best_image, merged, preference
from .spellings import arch_words, parse_arch, unreadable


@dataclass(frozen=True)
class Support:
    """The images that a file can be built as."""

    archs: tuple[Arch, ...]
    at_least: Gpu | None
    text: str


@dataclass(frozen=True)
class RuleSettings:
    """What rules say about one file. None means that no rule sets it."""

    archs: str | None = None
    supports: Support | None = None
    flags: tuple[object, ...] = ()
    prebuilt: bool | None = None
    threads: int | None = None
    memory: int | None = None
    register_budget: int | None = None
    spill_budget: int | None = None
    stack_budget: int | None = None
    flags_by_rule: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    """For messages: each rule that gave flags, and those flags."""


def combined(layers: Iterable[RuleSettings]) -> RuleSettings:
    """The last rule to set something wins, and flags add up."""
    result = RuleSettings()
    for layer in layers:
        given = {name: value for name, value in vars(layer).items() if value is not None}
        given.update(
            flags=result.flags + layer.flags, flags_by_rule=result.flags_by_rule + layer.flags_by_rule
        )
        result = replace(result, **given)
    return result


def parse_support(text: str) -> Support:
    archs, floors = [], []
    for word in arch_words(re.sub(r">=\s+", ">=", text)):
        arch = parse_arch("".join(arch_words(word.removeprefix(">="))[:1]))
        if arch is None:
            raise unreadable(word, "supports=", None)
        if not word.startswith(">="):
            archs.append(arch)
        elif arch.suffix:
            raise CudaError(
                f"supports='{word}' cannot work: {arch} does not run on all later GPUs. List them."
            )
        else:
            floors.append(arch.gpu)
    if not archs and not floors:
        raise CudaError("supports= is empty. Name an architecture, such as 'sm_90a' or '>=sm_80'.")
    return Support(merged(archs), min(floors, default=None), text)


def narrowed(requested: Iterable[Arch], support: Support) -> tuple[Arch, ...]:
    """For each requested architecture, the best supported image that runs on that GPU."""
    return merged(filter(None, (_serving(arch, support) for arch in requested)))


def _serving(wanted: Arch, support: Support) -> Arch | None:
    best = best_image(support.archs, wanted.gpu)
    in_range = support.at_least is not None and wanted.gpu >= support.at_least
    if in_range and (best is None or preference(best) <= preference(wanted.as_cubin())):
        return wanted
    if best is None or best.suffix or not best.real:
        return best
    return replace(best, real=wanted.real, virtual=wanted.virtual)
