"""The run of SCons that ninja starts for a step that only SCons can do.

SCons's own daemon is not used for that: it rebuilds what ninja has built, is not told of changed sources, and
under -Q reports a failure as a success.
"""

from __future__ import annotations

import contextlib
import os

from SCons.Errors import UserError

from ..base.errors import CudaError
from ..builders import job_of, last_record
from ..engine.disk import Disk
from ..engine.job import CompileJob
from ..scons import compat, patches
from ..scons.project import NodeProject
from ..scons.protocols import Node
from ..scons.session import session
from .depfiles import write_depfile
from .scons_inputs import files, path_of
from .scons_watched import tools_of
from .steps import depfile_of, stamped_inputs


def build_for_ninja(output: str, folder: str) -> None:
    path = os.path.normpath(os.path.join(compat.top_folder().get_abspath(), output))
    if link := compat.known_node(path.rpartition(".dlink")[0] or path):
        link.children()  # a program's device link is declared when the program is scanned
    target = compat.known_node(path)
    if not target or not target.has_builder():
        raise UserError(f"{output} is no longer a target. Run scons to write build.ninja again.")
    depfile = depfile_of(folder, output)
    patches.build_only(target, lambda: write_depfile(folder, depfile, output, *_inputs(target)))


def _inputs(target: Node) -> tuple[list[str], list[str]]:
    """With the paths that must stay absent."""
    inputs, absent = [path_of(node) for node in files(target.all_children())], list[str]()
    with contextlib.suppress(CudaError):  # it has been built as a stub
        if (scanned := job_of(target)) and (record := last_record(target)):
            stamped, absent = stamped_inputs(record.stamp, scanned.job, Disk(NodeProject()))
            inputs += [
                *stamped,
                *(tools_of(scanned.job.toolkit) if isinstance(scanned.job, CompileJob) else ()),
            ]
    if target in session().rebuild_next_time:
        inputs.append(f"{target.get_internal_path()}.incomplete")
    return inputs, absent
