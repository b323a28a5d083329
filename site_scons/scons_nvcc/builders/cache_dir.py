"""Checking what comes from a CacheDir.

SCons takes an entry by its name alone. We store a record beside each entry, and take the entry only if its
Stamp holds on this machine.
"""

from __future__ import annotations

import contextlib
import os
from dataclasses import replace
from typing import Any

from SCons.CacheDir import CacheDir
from SCons.Script import GetOption

from ..base.errors import CudaError
from ..base.files import digest, file_digest, remove
from ..engine.job import report_growth
from ..engine.record import Record, read_record, write_record
from ..engine.side_files import remove_side_files
from ..engine.stamp import Stamp, status_of
from ..scons import compat, patches
from ..scons.build_lock import build_lock
from ..scons.project import NodeProject
from ..scons.protocols import Environment, Node
from ..scons.session import once, session
from .outputs import guarded_outputs, is_done, job_of, last_record, shared_disk


def check_cache_entries(env: Environment) -> None:
    """Once the scripts are read, since a project may yet set a class of its own."""
    if id(env) not in _environments():
        _environments()[id(env)] = env
        patches.when_final(lambda: _use_checked_class(env))


@once
def _environments() -> dict[int, Environment]:
    return {}


def _use_checked_class(env: Environment) -> None:
    # SCons makes the CacheDir anew whenever the class differs, so a call's overrides must share their base's.
    for each in (compat.base_environment(env), env):
        own = each.get("CACHEDIR_CLASS", CacheDir)
        if isinstance(own, type) and not issubclass(own, _Checked):
            each["CACHEDIR_CLASS"] = _checked_class(own)


@once
def _checked_class(own: type) -> type:
    return type(own.__name__, (_Checked, own), {})


class _Checked:
    """A mixin for CacheDir classes. It checks the entries of CUDA outputs, and leaves the others alone."""

    def cachepath(self, node: Node) -> tuple[str | None, str | None]:
        """Each version of the scanned headers has its own entry, though SCons does not sign them."""
        cache: Any = super()
        folder, path = cache.cachepath(node)
        if path and (headers := _unsigned_headers(node)):
            path = path[:-16] + digest(os.fsencode(path[-16:] + headers))[:16]
        return folder, path

    def retrieve(self, node: Node) -> bool:
        cache: Any = super()
        if node not in guarded_outputs() or not (entry := compat.cache_entry(self, node)):
            return bool(cache.retrieve(node))
        build_lock().hold()
        record = read_record(entry)
        if os.path.exists(entry) and not is_done(node, record, None):
            _discard(entry)
            return False
        if not cache.retrieve(node):
            return False
        if GetOption("no_exec") or _keep_if_whole(node, record):
            return True
        _discard(entry)
        return False

    def push(self, node: Node) -> object:
        cache: Any = super()
        is_checked = node in guarded_outputs() and not GetOption("cache_readonly")
        entry = compat.cache_entry(self, node) if is_checked else None
        return cache.push(node) if not entry or _store_record(node, entry) else None


def _unsigned_headers(target: Node) -> str:
    try:
        scanned, disk = job_of(target), shared_disk()
    except CudaError:  # the action reports it
        return ""
    nodes = set(scanned.left_to_stamp if scanned else ()) - set(compat.ignored_by(target))
    return " ".join(sorted(node.name + disk.digest(node.get_abspath()) for node in nodes))


def _keep_if_whole(target: Node, record: Record | None) -> bool:
    output = target.get_abspath()
    if not record or file_digest(output) != record.stamp.output_digest:
        session().notice(f"The CacheDir's copy of {target} is damaged, so it is built again.")
        remove(output)
        return False
    if scanned := job_of(target):
        report_growth(scanned.job, last_record(target), record, session())
        remove_side_files(last_record(target), NodeProject())
        record = replace(record, stamp=replace(record.stamp, output_status=status_of(output)))
        write_record(output, record)
    return True


def _discard(entry: str) -> None:
    """SCons never replaces an entry, so this makes room for the right one."""
    if not GetOption("no_exec") and not GetOption("cache_readonly"):
        remove(entry)


def _store_record(target: Node, entry: str) -> bool:
    """False keeps the output out of the cache."""
    content = file_digest(target.get_abspath())
    record = last_record(target) if guarded_outputs()[target].make_job else Record(Stamp(content or ""))
    if not content or not record or not record.stamp.is_complete:
        return False
    if record.side_files:  # the CacheDir would give the output back without them
        return False
    if record.stamp.output_digest != content and not compat.has_post_action(target):
        return False  # something else has replaced it
    # It is in the folders that SCons makes, so that whatever prunes those prunes it.
    with contextlib.suppress(OSError):
        if not os.path.exists(entry):
            os.makedirs(os.path.dirname(entry), exist_ok=True)
            stamp = replace(record.stamp, output_digest=content, output_status="")
            write_record(entry, replace(record, stamp=stamp, cost=None))
    return True
