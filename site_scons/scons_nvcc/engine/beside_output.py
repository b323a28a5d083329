"""The files that nvcc writes beside an output, and the lock that keeps other builds off them."""

from __future__ import annotations

import contextlib
import os
import re
from typing import BinaryIO

from ..base.files import remove
from ..base.locks import lock_file
from ..base.system import lock

_LOCK_SUFFIX = ".nvcc.lock"
# What -objtemp puts there.
_TEMPORARY = (
    r"(\.(sm|compute|lto)_\w+)*\.(cpp\d\.ii|cudafe1\.[\w.]+|module_id|fatbin(\.c)?|ptx|cubin|ltoir|reg\.c|o)"
)
_OUR_OWN = r"\.nvcc\.(d|lock)|(\.nvcc)?\.[0-9a-f]{12}\.partial|\.keep|\.parts"


def is_leftover(name: str, output_name: str) -> bool:
    """Whether a build that was killed may have left this file beside that output."""
    return name.startswith(output_name) and bool(
        re.fullmatch(f"{_TEMPORARY}|{_OUR_OWN}", name[len(output_name) :])
    )


def remove_temporaries(output: str) -> None:
    folder, name = os.path.split(output)
    with contextlib.suppress(OSError):
        for entry in os.listdir(folder or "."):
            if entry.startswith(name) and re.fullmatch(_TEMPORARY, entry[len(name) :]):
                remove(os.path.join(folder, entry))


def locked(output: str) -> contextlib.AbstractContextManager[BinaryIO]:
    """Waits for a compile to this output that a killed build has left running."""
    return lock_file(output + _LOCK_SUFFIX, lock)
