"""Showing a CudaError as SCons shows errors in build scripts: without a traceback."""

from __future__ import annotations

import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import SCons
from SCons.Errors import UserError

from ..base.errors import CudaError
from . import compat


@contextmanager
def as_script_error() -> Iterator[None]:
    try:
        yield
    except CudaError as error:
        raise UserError(f"{error}{_calling_line() if compat.is_reading() else ''}") from None


def _calling_line() -> str:
    """SCons names the deepest line outside itself, which would be ours."""
    packages = (os.path.dirname(SCons.__file__), os.path.dirname(os.path.dirname(__file__)))
    inside = tuple(os.path.join(folder, "") for folder in packages)
    frames = traceback.extract_stack()[:-3]  # less this function, the one above, and contextlib's
    scripts = [frame for frame in frames if not frame.filename.startswith(inside)]
    return f"\nCalled from {scripts[-1].filename}, line {scripts[-1].lineno}." if scripts else ""
