"""What the build hook and its run of SCons tell each other. Paths are absolute."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..base.errors import CudaError
from ..engine.record import SUFFIX
from ..toolchain.command import DEPFILE_SUFFIX

OBJECTS_FOLDER = ".objects"


@dataclass(frozen=True)
class Wanted:
    kind: str
    """`standard` or `editable` for a wheel, or `sdist`."""
    packages: Sequence[str]
    """The folders that hatchling puts into the wheel."""
    answer_file: str


@dataclass(frozen=True)
class Module:
    """What a CudaExtension asks of the wheel that holds it."""

    python_suffix: str
    abi3: str | None
    requirement: str | None


@dataclass(frozen=True)
class Contents:
    shipped: Sequence[str] = ()
    """The generated files that belong in the wheel."""
    modules: dict[str, Module] = field(default_factory=dict)
    generated: Sequence[str] = ()
    """All files that the build writes, and its variant folders."""
    inputs: Sequence[str] = ()
    """For an sdist: the project's files that the build reads."""


def is_left_by_a_build(path: str, root: str) -> bool:
    """Also by an earlier one, for another Python or other architectures, which no script declares now."""
    *folders, name = os.path.relpath(path, root).split(os.sep)
    stem, suffix = os.path.splitext(path)
    return (
        name.endswith((SUFFIX, DEPFILE_SUFFIX))
        or name.startswith(".sconsign")
        or any(folder.endswith(OBJECTS_FOLDER) or folder == ".sconf_temp" for folder in folders)
        or os.path.isfile(path + SUFFIX)
        or (suffix in (".so", ".pyd") and os.path.isdir(stem + OBJECTS_FOLDER))
    )


def wheel_tag(modules: dict[str, Module], own_tag: str, own_suffix: str) -> str:
    """`own_tag` and `own_suffix` are those of the Python that builds the wheel."""
    platform = own_tag.rpartition("-")[2]
    for path, module in modules.items():
        if not module.abi3 and module.python_suffix != own_suffix:
            raise CudaError(
                f"{path} is for another Python than the one that builds the wheel. Leave out python=."
            )
    if not modules:
        return f"py3-none-{platform}"
    minors = [int(module.abi3.partition(".")[2]) for module in modules.values() if module.abi3]
    return f"cp3{max(minors)}-abi3-{platform}" if len(minors) == len(modules) else own_tag


def is_machine_code(path: str) -> bool:
    """For the host. A cubin is an ELF file too."""
    with open(path, "rb") as file:
        return bool(re.match(rb"MZ|!<arch>|\x7fELF.{14}(?!\xbe\0)", file.read(20), re.DOTALL))
