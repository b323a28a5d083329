"""A Job is all that decides one output, as frozen data. SCons and the ninja export both run it from here."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from ..base.errors import CudaError
from ..base.files import remove
from ..base.system import join_command
from ..cuda.archs import Arch
from ..cuda.formats.demangle import demangle
from ..cuda.measures import KernelResources
from ..cuda.resources import Budgets, budget_faults
from ..toolchain.flags import UserFlags
from ..toolchain.toolkit import Toolkit
from .disk import Disk, Project
from .explain import Signature
from .include_path import IncludePath
from .record import Record, write_record
from .slots import Spare
from .stamp import status_of


class Console(Protocol):
    def notice(self, text: str) -> None: ...
    def print(self, text: str) -> None: ...
    def warn_of_growth(self, text: str) -> None: ...


class CompileFailed(CudaError):
    def __init__(self, advice: str, messages: str) -> None:
        super().__init__(advice)
        self.messages = messages
        """The compiler's own, which have been printed."""


@dataclass(frozen=True)
class Rules:
    """What CudaRule asks of an output, apart from its flags."""

    budgets: Budgets = Budgets()
    flags_by_rule: tuple[tuple[str, str], ...] = ()
    """For messages: each rule that gave flags, and those flags."""

    @property
    def has_budget(self) -> bool:
        return self.budgets != Budgets()

    def check_budgets(self, kernels: Sequence[KernelResources]) -> None:
        names = demangle([kernel.name for kernel in kernels]) if self.has_budget else {}
        if faults := budget_faults(kernels, self.budgets, names):
            raise CudaError("\n".join(faults))

    def advice(self, messages: str) -> str:
        """If the compiler refused its command line, name the rules that gave it flags."""
        refusal = re.search(r"^(error: |nvcc fatal).*", messages, re.MULTILINE)
        if not refusal:
            return ""
        at_fault = [
            (rule, flags)
            for rule, flags in self.flags_by_rule
            if any(flag.partition("=")[0] in refusal[0] for flag in flags.split())
        ]
        return "".join(
            f" {rule} gives this file the flags {flags}. If they are for another compiler, narrow that "
            "rule's pattern, such as to '*.cu' or '*.zig'."
            for rule, flags in at_fault or self.flags_by_rule
        )


@dataclass(frozen=True)
class Job:
    """Paths are relative to the top folder, where it runs."""

    output: str
    signature: Signature
    rules: Rules
    include_path: IncludePath

    def command_line(self, console: Console) -> str:
        raise NotImplementedError

    def is_done(self, record: Record, output: str | None, disk: Disk) -> bool:
        """Whether the file `output`, which has this record, is what the job would write now."""
        rules = self.rules
        # Budgets are not signed, since they change no output.
        if rules.has_budget and (
            not (record.resources or record.had_budget) or budget_faults(record.resources, rules.budgets, {})
        ):
            return False
        return record.signature == self.signature and record.stamp.holds(
            output, disk, self.include_path.system
        )


@dataclass(frozen=True)
class CompileJob(Job):
    """One source, compiled by nvcc to an object or an image."""

    source: str
    kind: str
    archs: tuple[Arch, ...]
    toolkit: Toolkit
    launcher: tuple[str, ...]
    flags: tuple[str, ...]
    """The flags that other files share, from `-c` or `-ptx` on."""
    file_flags: tuple[str, ...]
    """The rest of the command, with `-o` and the source."""
    custom_command: tuple[str, ...]
    """The shell with the project's own NVCCCOM, which then runs instead."""
    environ: Mapping[str, str]
    threads: int | None
    """For --threads, if a rule or the flags ask for that. 0 means every core."""
    user: UserFlags
    host_flags: tuple[str, ...]
    defines: tuple[str, ...]
    unlisted_inputs: tuple[str, ...]
    """Files of options and of CUDA_WATCH, which no dependency file lists."""
    editable_trees: tuple[str, ...]
    is_rdc: bool
    is_lto: bool
    checks_ptx: bool
    cache_root: str
    reuse_declined: str
    """The setting that rules out phase reuse, as a sentence. If empty, reuse is tried."""
    whole_phases_only: bool
    needs_declarations: bool
    """Launchers are written for its kernels. That changes no output, so it is not signed."""

    def all_defines(self) -> list[str]:
        """With those of nvcc's own that a header's name may be made of."""
        major, minor = self.toolkit.version[:2]
        archs = (f"__CUDA_ARCH__={arch.major}{arch.minor}0" for arch in self.archs)
        return [*self.defines, *archs, f"__CUDACC_VER_MAJOR__={major}", f"__CUDACC_VER_MINOR__={minor}"]

    def is_done(self, record: Record, output: str | None, disk: Disk) -> bool:
        lacks_declarations = self.needs_declarations and record.declarations is None
        return not lacks_declarations and super().is_done(record, output, disk)

    @property
    def argv(self) -> list[str]:
        return [*self.launcher, self.toolkit.nvcc, *self.flags, *self.file_flags]

    def command_line(self, console: Console) -> str:
        threads = [] if self.threads is None else [f"--threads={self.threads}"]
        return self.custom_command[-1] if self.custom_command else join_command([*self.argv, *threads])


@dataclass(frozen=True)
class JobContext:
    """What the build system gives to a job that runs."""

    project: Project
    console: Console
    signing_started: float
    """When it began to work out signatures. A later edit may be missing from them."""
    last: Record | None
    threads: int = 1
    spare: Spare = field(default_factory=Spare)

    def report_edits(self, paths: Iterable[str]) -> None:
        for path in list(dict.fromkeys(map(os.path.relpath, paths)))[:3]:
            self.console.notice(f"{path} changed during the build. Build again to take that in.")


def run_and_record(job: Job, run: Callable[[JobContext], Record], context: JobContext) -> Record:
    """Leaves the output with its record, or no output."""
    try:
        record = run(context)
        stamp = replace(record.stamp, output_status=status_of(job.output))
        record = replace(record, stamp=stamp, signature=job.signature, had_budget=job.rules.has_budget)
        write_record(job.output, record)
    except BaseException:
        remove(job.output)
        raise
    report_growth(job, context.last, record, context.console)
    return record


def report_growth(job: Job, last: Record | None, record: Record, console: Console) -> None:
    from ..cuda.growth import growth

    for text in growth(last.resources, record.resources)[:5] if last else ():
        console.warn_of_growth(f"{getattr(job, 'source', job.output)}: {text}.")


def needs_depends(output: str, header: str) -> str:
    return (
        f"{header} is generated, and is included through a macro, where no scanner can see it. "
        f"Make the target depend on it: env.Depends('#{output}', '#{header}')"
    )
