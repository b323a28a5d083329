"""The project's own Python files that its build scripts have imported."""

from __future__ import annotations

import os
import sys

from ..base.files import is_within
from . import compat


def project_modules() -> set[str]:
    """Without those of a virtual environment or of a build folder inside the project."""
    top = compat.top_folder().get_abspath()
    imported = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
    paths = {os.path.abspath(path) for path in imported if isinstance(path, str) and path.endswith(".py")}
    others = [*installed_folders(), os.environ.get("OUT_DIR") or os.devnull]
    return {
        path
        for path in paths
        if is_within(path, top) and not is_within(path, *others) and os.path.isfile(path)
    }


def installed_folders() -> list[str]:
    """Where Python's packages are. A prefix that holds the project, such as /usr, does not count."""
    top, sites = compat.top_folder().get_abspath(), (path for path in sys.path if path.endswith("-packages"))
    return [folder for folder in (sys.prefix, sys.base_prefix, *sites) if not is_within(top, folder)]
