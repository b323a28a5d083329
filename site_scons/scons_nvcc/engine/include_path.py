"""The folders that a compile searches for headers, and whose each of them is."""

from __future__ import annotations

import enum
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..toolchain.header_flags import HeaderFlags
from ..toolchain.header_tree import HeaderTree
from ..toolchain.toolkit import Toolkit


class Owner(enum.Enum):
    PROJECT = "each file is hashed by itself"
    TREE = "the toolkit or a dependency, which is signed as a whole"
    SYSTEM = "shared with every package on the machine"


@dataclass(frozen=True)
class IncludePath:
    """All paths are absolute."""

    quoted: tuple[str, ...] = ()
    """The project's folders that are searched for `"x.h"` only."""
    folders: tuple[str, ...] = ()
    """Its other folders, in the order of the search."""
    trees: tuple[str, ...] = ()
    """The include folders of the header trees."""
    tree_roots: tuple[str, ...] = ()
    """The real paths of all that their signatures cover."""
    system: tuple[str, ...] = ()

    def owner_of(self, folder: str) -> Owner:
        real = os.path.join(os.path.realpath(folder), "")
        if any(real.startswith(os.path.join(root, "")) for root in self.tree_roots):
            return Owner.TREE
        # A folder below the system's, such as /usr/include/eigen3, is the project's if the project names it.
        own = [os.path.realpath(each) for each in (*self.quoted, *self.folders)]
        above = [each for each in (*self.system, *own) if real.startswith(os.path.join(each, ""))]
        return Owner.SYSTEM if max(above, key=len, default=None) in self.system else Owner.PROJECT


def include_path_of(
    top: str, flags: HeaderFlags, toolkit: Toolkit, trees: Sequence[HeaderTree]
) -> IncludePath:
    trees = [*trees, toolkit.headers]
    tree_roots = tuple(os.path.realpath(path) for tree in trees for path in tree.signed_dirs())
    sysroots = [os.path.realpath(os.path.join(top, root)) for root in flags.sysroots]
    system = [folder for folder in toolkit.host.include_dirs if folder not in tree_roots]
    quoted, folders = (
        tuple(os.path.normpath(os.path.join(top, path)) for path in paths)
        for paths in (flags.quoted, flags.folders)
    )
    everything = IncludePath(
        quoted,
        folders,
        tuple(path for tree in trees for path in tree.include_dirs),
        tree_roots,
        (*(root + folder for root in sysroots for folder in system), *system),
    )

    def of_the_project(paths: Sequence[str]) -> tuple[str, ...]:
        own = (path for path in paths if everything.owner_of(path) is Owner.PROJECT)
        return tuple(path for path in own if not os.path.isfile(path))

    return replace(everything, quoted=of_the_project(quoted), folders=of_the_project(folders))


def ways_into(folder: str, searched: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The index of each searched folder that leads to this one, and the rest of the way.

    A dependency file has only a header's path, and not the name by which it was included.
    `searched` are real paths.
    """
    parts = folder.split(os.sep)
    for count in range(1, len(parts) + 1):
        real = os.path.realpath(os.path.join(os.sep.join(parts[:count]), "") or os.sep)
        if real in searched:
            yield searched.index(real), os.sep.join(parts[count:])
