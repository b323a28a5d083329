"""NVIDIA's programs beside the compiler, such as cuobjdump."""

from __future__ import annotations

import glob
import os
import shutil

from ..base.errors import CudaError, did_you_mean
from .locate import wheel_folders

# Each with its wheel, if it has one, and its package in conda-forge.
_PACKAGES = {
    "cuobjdump": ("nvidia-cuda-cuobjdump", "cuda-cuobjdump"),
    "nvdisasm": ("nvidia-cuda-nvdisasm", "cuda-nvdisasm"),
    "compute-sanitizer": ("nvidia-cuda-sanitizer-api", "cuda-sanitizer-api"),
    "cu++filt": ("nvidia-cuda-cuxxfilt", "cuda-cuxxfilt"),
    "nvprune": ("", "cuda-nvprune"),
    "cuda-gdb": ("", "cuda-gdb"),
    "ncu": ("", "nsight-compute"),
}


def find_program(name: object, root: str | None, path: str) -> str:
    """In the toolkit at `root`, in NVIDIA's wheels, or on `path`."""
    if not isinstance(name, str) or not name or os.path.dirname(name):
        raise CudaError(
            f"program() takes the name of one of NVIDIA's programs, such as 'cuobjdump', not {name!r}."
        )
    folders = []
    for top in filter(None, [root, *map(os.path.dirname, wheel_folders())]):
        nsight = sorted(glob.glob(os.path.join(glob.escape(top), "nsight-*")), reverse=True)
        folders += [os.path.join(top, "bin"), os.path.join(top, "compute-sanitizer"), *nsight]
    if found := shutil.which(name, path=os.pathsep.join([*folders, path])):
        return os.path.abspath(found)
    wheel, package = _PACKAGES.get(name, ("", ""))
    fixes = [f"run `pip install {wheel}`"] if wheel else []
    fixes += [f"install conda-forge's {package}"] if package else ["install it"]
    hint = "" if package else did_you_mean(name, _PACKAGES)
    toolkit = f"the toolkit at {root}" if root else "a toolkit"
    raise CudaError(
        f"{name} is not in {toolkit}, in NVIDIA's wheels or on PATH.{hint} To get it, {' or '.join(fixes)}."
    )
