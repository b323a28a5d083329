"""Whether rebuilds can reuse phases on this machine, for the doctor."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..base.system import with_temporary_folder
from ..cuda.archs import Arch, gencode_flags
from ..engine import phases
from ..engine.compile import temporary_folder
from ..engine.phases.store import size_limit
from ..toolchain.toolkit import Toolkit


@dataclass(frozen=True)
class ReuseCheck:
    declined: str | None = None
    split_cicc: bool = False
    why_not_split: str | None = None

    def lines(self) -> list[str]:
        if self.declined:
            return [f"off: {self.declined}"]
        return [
            "on",
            "cicc runs in two halves" if self.split_cicc else f"cicc runs whole: {self.why_not_split}",
        ]


def check_reuse(toolkit: Toolkit, arch: Arch, environ: Mapping[str, str], cache_root: str) -> ReuseCheck:
    if toolkit.host.reuse_declined:
        return ReuseCheck(toolkit.host.reuse_declined)
    reuse = phases.Reuse(cache_root, toolkit.tools_fingerprint, store_bytes=size_limit(environ))
    with temporary_folder(environ) as folder:
        source, scratch = Path(folder, "trial.cu"), Path(folder, "scratch")
        source.write_text("__global__ void kernel(int* x) { *x = 1; }\n")
        scratch.mkdir()
        flags = [*gencode_flags([arch]), *toolkit.ccbin]
        argv = [toolkit.nvcc, "-c", *flags, "-o", os.path.join(folder, "trial.o"), str(source)]
        environ = with_temporary_folder(environ, str(scratch))
        try:
            if phases.run_phases(argv, environ, reuse).finished.status:
                return ReuseCheck("A tiny kernel does not compile.")
            why = phases.why_cicc_runs_whole(argv, environ, reuse)
        except phases.Declined as reason:
            return ReuseCheck(str(reason))
    return ReuseCheck(split_cicc=not why, why_not_split=why)
