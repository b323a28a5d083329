"""The outputs that the tool vouches for: their jobs, their records, and when they are built again.

SCons writes its signatures when it exits, and never checks a target's contents. So each such output
depends on one Value, the guard, whose Decider checks the output itself and asks its Stamp.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from SCons.Script import GetOption

from ..base.errors import CudaError
from ..base.files import file_digest
from ..base.fingerprint import file_status
from ..engine.disk import Disk
from ..engine.job import Job, JobContext
from ..engine.record import SUFFIX, Record, read_record
from ..scons import compat, patches
from ..scons.arguments import is_file_node
from ..scons.build_lock import build_lock
from ..scons.folders import is_configure_check
from ..scons.project import NodeProject
from ..scons.protocols import Environment, Node
from ..scons.requested import files_to_build
from ..scons.session import inputs_are_final, once, once_final, session
from ..toolchain.header_tree import HeaderTree

GUARD = "the output, or a file that its compile read"


@dataclass(frozen=True)
class ScannedJob:
    """A job, with what SCons must know of it."""

    job: Job
    run: Callable[[JobContext], Record]
    dependencies: Sequence[Node]
    trees: Sequence[HeaderTree] = ()
    """They are fetched before it runs."""
    needs_scons: bool = False
    """It depends on more than its data says, so the ninja export cannot store it."""
    left_to_stamp: Collection[Node] = ()
    """The dependencies that SCons need not compare, since the Stamp has those that were read."""


@dataclass(frozen=True)
class Guarded:
    make_job: Callable[[Node], ScannedJob] | None
    has_stock_command: bool
    """SCons's own command builds it, as it does a library of CUDA objects."""


@once
def guarded_outputs() -> dict[Node, Guarded]:
    return {}


def guard(env: Environment, target: Node, guarded: Guarded) -> None:
    if not guarded_outputs():
        patches.when_final(_lock_if_any_is_requested)
    guarded_outputs()[target] = guarded
    if not session().exports_to_ninja:
        env.Depends(target, guard_value())


@once
def guard_value() -> Node:
    value = compat.value_node(GUARD)
    cast(Any, value).Decider(lambda value, target, *_: _needs_rebuild(target))
    patches.give_a_path(value, __file__)
    return value


def job_of(target: Node) -> ScannedJob | None:
    """None for an output that is no compile or device link. Raises CudaError."""
    if known := _final_jobs().get(target):
        return known
    guarded = guarded_outputs().get(target)
    if not guarded or not guarded.make_job:
        return None
    scanned = guarded.make_job(target)
    # The text of a generated file may lead to more headers, or to other flags.
    if not any(map(compat.is_unbuilt, filter(compat.has_builder, (*target.sources, *scanned.dependencies)))):
        _final_jobs()[target] = scanned
    return scanned


def is_done(target: Node, record: Record | None, output: str | None) -> bool:
    """Whether `output`, which has this record, is what the target's job would write now."""
    try:
        scanned = job_of(target)
    except CudaError:  # the action reports it
        return False
    if not record or not scanned:
        return bool(record and record.stamp.holds(output, shared_disk(), ()))
    return scanned.job.is_done(_without_ignored_files(target, record), output, shared_disk())


def _without_ignored_files(target: Node, record: Record) -> Record:
    """The stored record keeps them, so that they count again once env.Ignore is removed."""
    if not (nodes := [node for node in compat.ignored_by(target) if is_file_node(node)]):
        return record
    disk = shared_disk()
    ignored = {disk.path_of(node.get_abspath()) for node in nodes}
    files = {name: text for name, text in record.stamp.files.items() if disk.path_of(name) not in ignored}
    return replace(record, stamp=replace(record.stamp, files=files))


@once_final
def shared_disk() -> Disk:
    """A header is hashed once for all outputs."""
    return Disk(NodeProject())


def last_record(node: Node) -> Record | None:
    """The record of the node's last compile or CacheDir entry, from this build folder or a Repository."""
    paths = [node.get_abspath()]
    if (repositories := node.fs.Top.getRepositories()) and not os.path.exists(paths[0]):
        paths += [os.path.join(top.get_abspath(), node.get_internal_path()) for top in repositories]
    return next(filter(None, (_record_at(path, file_status(path + SUFFIX)) for path in paths)), None)


def record_if_current(node: Node) -> Record | None:
    """The node's record, or None if the output has changed since."""
    path = node.rfile().get_abspath()
    record = read_record(path)
    return record if record and record.stamp.output_digest == file_digest(path) else None


def output_to_check(target: Node) -> str | None:
    """A post action may change the output after its record was written."""
    return None if compat.has_post_action(target) else target.rfile().get_abspath()


@once
def _record_at(output: str, status: str) -> Record | None:
    """`status` only keys the remembered answer, so that a replaced record is read again."""
    return read_record(output)


@once_final
def _final_jobs() -> dict[Node, ScannedJob]:
    return {}


@once
def _verdicts() -> dict[Node, bool]:
    """SCons asks twice for each output."""
    return {}


def _needs_rebuild(target: Node) -> bool:
    verdicts = _verdicts()
    if target in verdicts:
        return verdicts[target]
    if target not in guarded_outputs():  # a script has handed an output's children on to another target
        return False
    build_lock().hold()
    is_stale = _is_stale(target)
    if is_stale and "explain" in GetOption("debug"):  # it is clearer without this reason beside another
        verdicts[target] = False
        is_stale = not compat.has_changed(target)
        del verdicts[target]
    # Under --implicit-cache, SCons also asks before the inputs are built, so no answer is kept.
    if inputs_are_final() and not GetOption("implicit_cache"):
        verdicts[target] = is_stale
    return is_stale


def _is_stale(target: Node) -> bool:
    if compat.differs_from_last_build(target):
        return True
    if not guarded_outputs()[target].make_job:
        return False
    if is_configure_check(target.name) and not target.exists():
        return False  # a check that failed has no record, and Configure remembers its answer
    output = output_to_check(target) if target.exists() else None  # otherwise it is in a Repository
    return not is_done(target, last_record(target), output)


def _lock_if_any_is_requested() -> None:
    """Before the first job starts, so that the C++ objects of a CUDA library are this build's own too."""
    if not compat.is_interactive() and any(node in guarded_outputs() for node in files_to_build()):
        build_lock().hold()
