"""A Unit is what a builder call declares: one source, compiled to one output. The output's node has it."""

from __future__ import annotations

from dataclasses import dataclass

from ..base.errors import CudaError
from ..cuda.archs import Arch
from ..cuda.resources import Budgets
from ..cuda.rules import RuleSettings
from ..engine.job import Rules
from ..scons.protocols import Environment, Node
from ..toolchain.toolkit import Toolkit


@dataclass(frozen=True, eq=False)
class Unit:
    target: Node
    source: Node
    kind: str
    """`object`, `shared`, `ptx`, `cubin`, `fatbin` or `optixir`."""
    rules: RuleSettings
    archs: tuple[Arch, ...] = ()
    toolkit: Toolkit | None = None
    error: CudaError | None = None
    """Raised only when the target is built, so that `-c`, `-h` and other targets work without a toolkit."""
    stem: str = ""
    """The output's path without architecture and suffix."""
    prebuilt: bool = False
    """The target is a checked-in PTX file."""
    tolerates_errors: bool = False
    """A failed compile writes its message into the output, for CudaEmbed's fallback='any-error'."""
    requested: tuple[Arch, ...] = ()
    """The architectures that were asked for at the builder call, before a rule's supports= narrowed them."""

    @property
    def env(self) -> Environment:
        return self.target.env

    @property
    def job_rules(self) -> Rules:
        rules = self.rules
        return Rules(
            Budgets(rules.register_budget, rules.spill_budget, rules.stack_budget), rules.flags_by_rule
        )


def unit_of(node: Node) -> Unit | None:
    unit: Unit | None = getattr(node.attributes, "cuda_unit", None)
    return unit


def attach(unit: Unit) -> bool:
    """Put it on its target. False if the target was declared before, in the same way."""
    earlier = unit_of(unit.target)
    if earlier is None:
        unit.target.attributes.cuda_unit = unit
    elif not unit.prebuilt and _what_it_builds(earlier) != _what_it_builds(unit):
        raise CudaError(
            f"{unit.target} is declared twice, from {_described(earlier)} and from {_described(unit)}, or "
            "under different rules. Give each its own target name or variant folder."
        )
    return earlier is None


def source_path(source: Node) -> str:
    """For messages: the file that the user edits, not its copy in a variant folder."""
    return (source if source.has_builder() else source.srcnode()).get_internal_path()


def _what_it_builds(unit: Unit) -> object:
    return unit.kind, unit.source, unit.archs, unit.rules, unit.stem, unit.prebuilt, unit.tolerates_errors


def _described(unit: Unit) -> str:
    return f"{unit.source} for {', '.join(arch.spelling for arch in unit.archs) or 'no architecture'}"
