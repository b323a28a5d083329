"""The environment variables that are part of every key."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping

from ...toolchain.wrappers import script_text
from .plan import CICC, CUDAFE, PTXAS, Plan

# What the programs of CUDA 12.4, 13.0 and 13.5 and of gcc 12 ask getenv for, widened to each one's prefix,
# and what the manuals of gcc and the dynamic loader list. The preprocessor always runs, so its own are
# not here.
_READ_BY_COMPILERS = re.compile(
    r"(_*NV|LIBNVVM|LLVM|EDG_|PTX|OCG_|CUDAFE|CICC|FINALIZER_|CAN_FINALIZE|DUMP_KNOBS|GCC_|LC_|LD_).*"
    r"|LANG|LANGUAGE|NOCOLOR|USR_INCLUDE|COMPILER_PATH|(G\+\+|BINUTILS)_ROOT|SOURCE_DATE_EPOCH"
)
# NVIDIA_ is the container runtime's. nvcc's own variables show in its plan.
_NOT_FOR_COMPILERS = re.compile(r"(NVIDIA|NVCC|NVM)_.*|NVCC|NVIM.*")
_OF_THE_TERMINAL = re.compile(
    r"TMPDIR|PWD|OLDPWD|SHLVL|_|MAKEFLAGS|MAKELEVEL|DISPLAY|WINDOWID|COLUMNS|LINES|STY"
    r"|(SSH|TMUX|XDG|DBUS|VSCODE|TERM|GPG)_\w+|TMUX"
)


def variables_in_keys(plan: Plan, environ: Mapping[str, str]) -> list[tuple[str, str]]:
    """Those that the compilers read. A script in place of one of NVIDIA's programs may read any."""
    names = {phase.argv[0] for phase in plan.phases if phase.name in (CUDAFE, CICC, PTXAS)}
    programs = filter(None, (shutil.which(name, path=environ.get("PATH")) for name in names))
    if any(map(script_text, programs)):
        return sorted(item for item in environ.items() if not _OF_THE_TERMINAL.fullmatch(item[0]))
    return sorted(
        (name, value)
        for name, value in environ.items()
        if _READ_BY_COMPILERS.fullmatch(name) and not _NOT_FOR_COMPILERS.fullmatch(name)
    )
