"""What `--debug=explain` says of an output, where only its record knows the reason."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from ..base.errors import CudaError
from ..engine.explain import differences
from ..scons import patches
from ..scons.arguments import is_file_node
from ..scons.protocols import Node
from ..scons.session import once
from .outputs import GUARD, job_of, last_record, shared_disk


@once
def name_changed_headers() -> None:
    """In SCons's own words, for the scanned headers that it does not compare."""
    patches.add_to_explanations(_with_changed_headers)


def reasons_to_rebuild(target: Node) -> str:
    """SCons names a scanned file that changed. Of anything else it only knows that something did."""
    scanned, last = job_of(target), last_record(target)
    if not scanned or not last:
        return ""
    job, named = scanned.job, _names([*target.children(scan=False), *scanned.left_to_stamp])
    others = {name: content for name, content in last.stamp.files.items() if name not in named}
    changes = replace(last.stamp, files=others).changes(None, shared_disk(), job.include_path.system)
    return "".join(
        f"scons-nvcc: rebuilding `{target}' because of its {change}\n"
        for change in differences(last.signature, job.signature) or changes
    )


def _with_changed_headers(target: Node, text: str) -> str:
    with contextlib.suppress(CudaError):  # the action reports it
        if target.exists() and (scanned := job_of(target)) and (last := last_record(target)):
            changed = _names(list(scanned.left_to_stamp)) & set(shared_disk().changed(last.stamp.files))
            lines = [f"rebuilding `{target}' because `{name}' changed\n" for name in sorted(changed)]
            return "scons: ".join(lines if lines and GUARD in text else [text, *lines])
    return text


def _names(nodes: list[Node]) -> set[str]:
    return {shared_disk().name_of(node.rfile().get_abspath()) for node in nodes if is_file_node(node)}
