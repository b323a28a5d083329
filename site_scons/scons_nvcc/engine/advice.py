"""What to tell the user after a failed compile, below the compiler's own messages."""

from __future__ import annotations

import os
import re

from ..toolchain.command import VIRTUAL_KINDS
from ..toolchain.diagnosis import explain_failure
from ..toolchain.options import options
from .compile import Result
from .disk import Disk
from .job import CompileJob, JobContext, needs_depends

# As gcc, clang and cl say it.
_MISSING_HEADER = r"fatal error(?:: (.+): No such file|: '(.+)' file not found| C1083: [^']*'(.+)':)"


def advice_on(job: CompileJob, context: JobContext, result: Result) -> str:
    if not result.status:
        return "nvcc reported success but wrote no output. Look for a flag or a launcher that stops it early."
    advice = (
        _advice_on_generated_header(job, context, result.messages)
        or _advice_on_implied_ptx(job, result.messages)
        or explain_failure(result.messages, result.status, job.toolkit.host)
        or _advice_on_half_macros(job, result.messages)
        or job.toolkit.version_mismatch
        or job.rules.advice(result.messages).strip()
    )
    archs = ", ".join(map(str, job.archs))
    return f"nvcc failed on {job.source} for {archs} (exit status {result.status}). {advice}".strip()


def _advice_on_implied_ptx(job: CompileJob, messages: str) -> str:
    flags = job.user.arch_flags
    if not flags.implied or job.kind in (*VIRTUAL_KINDS, "cubin"):
        return ""
    specific = flags.gencodes[0].spelling
    fix = f"set CUDA_ARCHS='{specific}' in place of that flag"
    cause = f"For -arch={specific}, nvcc also compiles the file for plain compute_{flags.implied}"
    if re.search(rf"target '(sm|compute)_{flags.implied}'", messages):
        return f"{cause}, and that failed. To leave it out, {fix}."
    if re.search(r"#error|static assertion", messages):
        return f"{cause}. If it is written for {specific} alone, {fix}."
    return ""


def _advice_on_half_macros(job: CompileJob, messages: str) -> str:
    """torch's builder defines these macros, and so does CudaExtension."""
    last = {each.value: each.name for each in options(job.flags) if each.name in ("-D", "-U")}
    macros = [name for name, flag in last.items() if flag == "-D" and name.startswith("__CUDA_NO_")]
    if not macros or not re.search(
        r"(?s)(no operator|no suitable con|invalid type conv).*(half|bfloat16)", messages
    ):
        return ""
    return (
        f"The macros {', '.join(macros)} turn off the operators and conversions of half types. To use those, "
        f"undefine the macros, as in CCFLAGS=['-U{macros[0]}']."
    )


def _advice_on_generated_header(job: CompileJob, context: JobContext, messages: str) -> str:
    if missing := re.search(_MISSING_HEADER, messages):
        disk = Disk(context.project)
        for folder in (os.path.dirname(job.source), *job.include_path.quoted, *job.include_path.folders):
            header = disk.path_of(disk.name_of(os.path.join(folder, missing[missing.lastindex or 0])))
            if context.project.is_generated(header):
                return needs_depends(job.output, disk.name_of(header))
    return ""
