"""The Stamp answers one question: would the same command write the same output again?

SCons's Decider and the CacheDir ask it, and the ninja export turns it into a dependency file. It lists what
the compiler itself said it had read, so it covers what a scanner missed, and what a killed build left behind.
Header trees, such as the toolkit's, are not in it, since the signature covers each as a whole.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ..base.files import digest, file_digest
from .disk import Disk, lines


@dataclass(frozen=True)
class Lookup:
    """Where a new file could shadow a header, or change the answer of `__has_include`.

    Each text has an item a line. Every name must stay absent from every folder, except for those found.
    """

    names: str
    folders: str
    found: str


@dataclass(frozen=True)
class Stamp:
    output_digest: str
    output_status: str = ""
    """Its size and time. While they are the same, the output is not hashed again."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The digests of the project's files that were read, the source among them."""
    lookups: tuple[Lookup, ...] = ()
    system_names: str = ""
    """The headers read or looked for in the system's folders, one a line. Their paths differ by machine."""
    system_digest: str = ""
    tree_names: str = ""
    """The headers read in header trees, one a line. Only ninja needs them, since it has no signature."""
    is_complete: bool = True
    """False if an input changed during the compile, or if the compiler does not list its inputs."""

    def holds(self, output: str | None, disk: Disk, system_folders: tuple[str, ...]) -> bool:
        return not any(self.changes(output, disk, system_folders))

    def changes(self, output: str | None, disk: Disk, system_folders: tuple[str, ...]) -> Iterator[str]:
        """What has changed, in words. With no `output`, only the inputs count."""
        if not self.is_complete:
            yield "inputs: the last compile could not tell which it had read"
        for name in disk.changed(self.files):
            yield f"headers: {name} changed"
        for lookup in self.lookups:
            if (found := disk.find(lookup.names, lookup.folders)) != lookup.found:
                yield f"headers: {min(set(lines(found)) ^ set(lines(lookup.found)))} came or went"
        if self.system_names and system_digest(self.system_names, disk, system_folders) != self.system_digest:
            yield "system headers"
        if output and status_of(output) != self.output_status and file_digest(output) != self.output_digest:
            yield "output: it is not the one that was compiled"


def system_digest(names: str, disk: Disk, system_folders: tuple[str, ...]) -> str:
    return digest(os.fsencode("\n".join(disk.contents(names, system_folders))))


def status_of(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return "absent"
    return f"{status.st_size} {status.st_mtime_ns}"
