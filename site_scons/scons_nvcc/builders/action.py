"""The SCons action of every job: a compile by nvcc or by Zig, and a device link."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from SCons.Action import CommandAction
from SCons.Errors import BuildError
from SCons.Script import GetOption
from SCons.Subst import SUBST_RAW

from ..base.errors import CudaError
from ..engine.job import JobContext, needs_depends, run_and_record
from ..engine.record import Record
from ..scons import compat, patches
from ..scons.arguments import as_list
from ..scons.build_lock import build_lock
from ..scons.project import NodeProject
from ..scons.protocols import Environment, Executor, Node
from ..scons.session import session
from ..settings.compile_settings import signing_began
from ..settings.unit import unit_of
from .declare import obey_cuda_incremental
from .explaining import reasons_to_rebuild
from .failed_image import failed_image
from .outputs import ScannedJob, guarded_outputs, job_of, last_record
from .scheduling import threads_for


class JobAction(CommandAction):  # type: ignore[misc]
    """SCons calls these four methods in this order. Each gets the target's job from `job_of`."""

    def __init__(self, variable: str) -> None:
        """`variable` names the command, such as NVCCCOM."""
        super().__init__(f"${variable}", cmdstr=f"${variable}STR")

    def get_implicit_deps(
        self, target: Sequence[Node], source: object, env: Environment, executor: Executor | None = None
    ) -> list[Node]:
        """Scanning here leaves SCons's global SourceFileScanner alone."""
        node = _first(target, executor)
        try:
            obey_cuda_incremental(env, node)  # it may have been set after the builder call
            scanned = _job(node)
        except CudaError:  # `execute` reports it
            return []
        patches.list_without_comparing(node, scanned.left_to_stamp)
        return list(scanned.dependencies)

    def get_presig(
        self, target: Sequence[Node], source: object, env: Environment, executor: Executor | None = None
    ) -> str:
        if not any(node in guarded_outputs() for node in as_list(target)):
            return str(self.cmd_list)  # Configure asks before it has a target
        node = _first(target, executor)
        return action_signature(node, lambda: ascii(list(_job(node).job.signature.values())))

    def strfunction(
        self,
        target: Sequence[Node],
        source: object,
        env: Environment,
        executor: Executor | None = None,
        **_: object,
    ) -> str:
        node = _first(target, executor)
        try:
            line = _job(node).job.command_line(session())
        except CudaError as error:  # `execute` reports it, but under -n that does not run
            return f"{node} cannot be built: {error}" if GetOption("no_exec") else ""
        reasons = reasons_to_rebuild(node) if "explain" in GetOption("debug") else ""
        return reasons + (env.subst(self.cmdstr, SUBST_RAW, [node], node.sources) or line)

    def execute(
        self,
        target: Sequence[Node],
        source: object,
        env: Environment,
        executor: Executor | None = None,
        **_: object,
    ) -> object:
        node = _first(target, executor)
        listeners = session().listeners if unit_of(node) else []
        for listener in listeners:
            listener(node, True)
        try:
            return action_status(node, lambda: _build_or_mark_as_failed(node))
        finally:
            for listener in listeners:
                listener(node, False)


def action_signature(target: Node, compute: Callable[[], str]) -> str:
    """An error is signed too, so that the action runs and reports it."""
    try:
        text = compute()
    except CudaError as error:
        text = ascii(error)
    # SCons asks again after the action, and stores the answer. The time forces a rebuild next run.
    return f"{text} {time.time_ns()}" if target in session().rebuild_next_time else text


def action_status(target: Node, run: Callable[[], None]) -> object:
    """0, or a BuildError, which SCons prints without a traceback."""
    session().rebuild_next_time.discard(target)
    try:
        run()
    except CudaError as error:
        return BuildError(target, str(error))
    except OSError as error:
        return BuildError(target, f"{error.strerror}: {error.filename or target}.")
    return 0


def rebuild_next_time(target: Node) -> None:
    """Keep this run's output out of the CacheDir, and have the next run build it again."""
    target.set_nocache()
    session().rebuild_next_time.add(target)


def _first(targets: Sequence[Node], executor: Executor | None) -> Node:
    return (executor.get_all_targets() if executor else targets)[0]


def _job(target: Node) -> ScannedJob:
    scanned = job_of(target)
    assert scanned
    return scanned


def _build_or_mark_as_failed(target: Node) -> None:
    unit = unit_of(target)
    try:
        _build(target)
    except CudaError as error:
        if not unit or not unit.tolerates_errors:
            raise
        Path(target.get_abspath()).write_bytes(failed_image(error))
        rebuild_next_time(target)


def _build(target: Node) -> None:
    build_lock().hold()
    scanned = _job(target)
    for tree in scanned.trees:
        tree.fetch()

    def run(context: JobContext) -> Record:
        return _check_order(target, scanned.run(context))

    with threads_for(target, scanned.job) as (threads, spare):
        context = JobContext(NodeProject(), session(), signing_began(), last_record(target), threads, spare)
        run_and_record(scanned.job, run, context)


def _check_order(target: Node, record: Record) -> Record:
    """A generated header must be built before the target, or a clean build would fail."""
    top = target.fs.Top.get_abspath()
    read = (compat.known_node(os.path.join(top, name)) for name in record.stamp.files)
    unordered = {node for node in read if node and node.has_builder()} - set(target.children())
    pending, seen = [*target.children(), *(target.prerequisites or ())] if unordered else [], set()
    for node in pending:  # grows on the way
        if node not in seen:
            seen.add(node)
            pending += node.children(scan=False)
    if missing := unordered - seen - set(compat.ignored_by(target)):
        raise CudaError(
            needs_depends(target.get_internal_path(), min(each.get_internal_path() for each in missing))
        )
    return record
