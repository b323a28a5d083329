"""The order of compiles, and which may run together. None of it changes a signature."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from SCons.Script import GetOption

from ..base import machine
from ..base.values import size_in_bytes
from ..engine.job import CompileJob, Job
from ..engine.scheduling import LANES, estimated_seconds, lanes_needed
from ..engine.slots import Slots, Spare
from ..scons import compat
from ..scons.arguments import text_of
from ..scons.protocols import Environment, Node
from ..scons.session import once, session
from ..settings.environment import user_flags
from ..settings.unit import Unit, source_path, unit_of
from ..toolchain.flags import UserFlags
from .outputs import last_record

_UNKNOWN_MEMORY = 2 << 30
_WORTH_THREADS_SECONDS = 1


def longest_first(env: Environment, consumer: Node, nodes: Sequence[Node]) -> None:
    """SCons starts a target's prerequisites in their order, before its sources."""
    units = [unit for unit in map(unit_of, nodes) if unit and unit.archs]
    if len(units) > 1:
        units.sort(key=_expected_seconds, reverse=True)
        env.Requires(consumer, [unit.target for unit in units])


def keep_within_memory(env: Environment, unit: Unit) -> None:
    """Each lane is a side effect. SCons never runs two jobs that share one, and runs other jobs instead."""
    if not (memory := _expected_memory(unit)):
        return
    asked = unit.rules.threads
    if asked is None and unit.toolkit:
        asked = user_flags(env, unit.kind, unit.rules.flags).threads
    jobs = max(GetOption("num_jobs"), _cores())  # SetOption('num_jobs') may still come
    if needed := lanes_needed(memory * _fitting_threads(env, unit, asked), _budget(env), jobs):
        env.SideEffect(list(itertools.islice(_lanes(), needed)), unit.target)


def threads_option(unit: Unit, user: UserFlags) -> int | None:
    """The value for nvcc's --threads, if a rule or the flags ask for one. 0 means every core."""
    if (asked := _asked_threads(unit, user)) is None:
        return None
    fitting = _fitting_threads(unit.env, unit, asked)
    return asked if fitting == min(asked or _cores(), len(unit.archs)) else fitting


@contextmanager
def threads_for(target: Node, job: Job) -> Iterator[tuple[int, Spare]]:
    """How many threads a job has for sure, and where it can get more."""
    if not (server := session().jobserver):
        with _threads_within_scons(target, job) as given:
            yield given
        return
    with server.slot(), _threads_within_scons(target, job) as (threads, spare), server.limited(spare) as lent:
        yield threads, lent


@contextmanager
def _threads_within_scons(target: Node, job: Job) -> Iterator[tuple[int, Spare]]:
    unit = unit_of(target)
    if not unit or not isinstance(job, CompileJob):
        yield 1, Spare()
        return
    asked, budget, memory = _asked_threads(unit, job.user), _budget(unit.env), _expected_memory(unit)
    if job.threads != asked:
        session().notice(
            f"{source_path(unit.source)} is compiled with --threads={job.threads} and not {asked}: each "
            f"thread needs {memory >> 20} MiB, and CUDA_MEMORY is {budget >> 20} MiB."
        )
    record = last_record(target)
    is_heavy = session().has_one_job or not record or record.full_seconds >= _WORTH_THREADS_SECONDS
    may_borrow = is_heavy and asked is None and not job.launcher and not job.custom_command
    slots = Slots(GetOption("num_jobs"), _cores(), budget)
    if not compat.is_reading():  # after a Configure check, SetOption or another CUDA_MEMORY may yet come
        slots = _shared_slots().setdefault(GetOption("num_jobs"), slots)
    with slots.held(memory or _UNKNOWN_MEMORY, session().has_one_job) as spare:
        yield _fitting_threads(unit.env, unit, asked), spare if may_borrow else Spare()


def _asked_threads(unit: Unit, user: UserFlags) -> int | None:
    return user.threads if unit.rules.threads is None else unit.rules.threads


def _fitting_threads(env: Environment, unit: Unit, asked: int | None) -> int:
    if asked is None:
        return 1
    fitting = _budget(env) // (_expected_memory(unit) or 1)
    return max(1, min(asked or _cores(), len(unit.archs), fitting))


def _expected_seconds(unit: Unit) -> float:
    if record := last_record(unit.target):
        return record.full_seconds
    # By its path: asking the node now would delete a variant file that is yet to be declared as generated.
    try:
        with open(unit.source.srcnode().get_abspath(), "rb") as file:
            return estimated_seconds(file.read(1 << 20), len(unit.archs))
    except OSError:
        return 0


def _expected_memory(unit: Unit) -> int:
    record = last_record(unit.target)
    return unit.rules.memory or (record.full_peak_bytes if record else 0)


def _budget(env: Environment) -> int:
    if text := text_of(env, env.get("CUDA_MEMORY")):
        return size_in_bytes("CUDA_MEMORY", text)
    return _free_memory() or 1 << 60


@once
def _shared_slots() -> dict[int, Slots]:
    """By -j, which can change between the builds of --interactive."""
    return {}


@once
def _lanes() -> Iterator[Node]:
    return itertools.cycle([compat.value_node(f"CUDA memory lane {index}") for index in range(LANES)])


_cores, _free_memory = once(machine.usable_cores), once(machine.usable_memory)
