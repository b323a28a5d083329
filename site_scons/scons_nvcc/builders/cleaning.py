"""What `scons -c` removes along with an output."""

from __future__ import annotations

import bisect
import glob
import itertools
import os

from SCons.Script import GetOption

from ..engine.beside_output import is_leftover
from ..engine.record import SUFFIX, read_record
from ..scons import compat
from ..scons.protocols import Environment, Folder, Node
from ..scons.session import once


def clean_with(env: Environment, node: Node, owner: Node | None = None) -> None:
    # Only under -c: in a variant folder SCons deletes a file that is a node and has no source.
    if not GetOption("clean"):
        return
    folder, record = node.dir.get_abspath(), read_record(node.get_abspath())
    names = _listing(folder)
    following = itertools.islice(names, bisect.bisect(names, node.name), None)
    similar = itertools.takewhile(lambda name: name.startswith(node.name), following)
    paths = [os.path.join(folder, name) for name in similar if is_leftover(name, node.name)]
    paths += [os.path.join(env.fs.Top.get_abspath(), path) for path in (record.side_files if record else ())]
    env.Clean(owner or node, [env.fs.Entry(path) for path in (node.get_abspath() + SUFFIX, *paths)])


def clean_earlier_outputs(env: Environment, owner: Node, folder: Folder, pattern: str) -> None:
    """Under -c, also remove what was built for other architectures, but no file of the user's."""
    if GetOption("clean"):
        for path in glob.glob(f"{glob.escape(folder.get_abspath())}/{pattern}"):
            node = env.fs.File(path)
            if compat.was_built_by_scons(node) or read_record(path):
                env.Clean(owner, [node])
                clean_with(env, node, owner)


@once
def _listing(folder: str) -> list[str]:
    return sorted(os.listdir(folder)) if os.path.isdir(folder) else []
