"""The headers that an extension's C or C++ compile read, and that neither SCons's scan nor a tree covers.

A library in a header tree may include the project's own configuration, for example.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence

from ..base.files import file_digest, is_within, read_if_there
from ..scons.arguments import is_file_node
from ..scons.protocols import Node

_SYSTEM_FOLDERS = ("/usr/include", "/usr/lib")


def unscanned_headers(target: Node, signed_folders: Sequence[str]) -> list[str]:
    """Their digests, by the file that -MD wrote. SCons signs the object again after the compile."""
    listing = read_if_there(os.path.splitext(target.get_abspath())[0] + ".d") or b""
    covered = [os.path.realpath(folder) for folder in (*signed_folders, *_SYSTEM_FOLDERS)]
    top = target.fs.Top.get_abspath()

    @functools.cache
    def is_covered(folder: str) -> bool:
        return is_within(os.path.realpath(os.path.join(top, folder)), *covered)

    names = (name for name in _listed(os.fsdecode(listing)) if not is_covered(os.path.dirname(name)))
    read = {os.path.realpath(os.path.join(top, name)) for name in names}
    files = filter(is_file_node, target.children(scan=False))
    scanned = {
        os.path.realpath(each.rfile().get_abspath()) for node in files for each in (node, node.srcnode())
    }
    return [file_digest(path) or "absent" for path in sorted(read - scanned)]


def _listed(text: str) -> list[str]:
    """gcc and clang write a rule for make, with several files in a line."""
    rule = text.replace("\\\n", " ").partition("\n")[0].partition(": ")[2]
    return [re.sub(r"\\([ #])|\$(\$)", r"\1\2", name) for name in re.findall(r"(?:\\ |\S)+", rule)]
