"""Compiling a `.zig` kernel to PTX."""

from __future__ import annotations

import os
import re
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import CudaError
from ..base.files import file_digest
from ..base.process import Finished
from ..base.system import join_command
from ..cuda.archs import Arch
from ..cuda.measures import Cost, KernelResources
from ..cuda.resources import split_report
from ..engine import ptxas
from ..engine.disk import Disk
from ..engine.edits import was_edited
from ..engine.job import CompileFailed, Console, Job, JobContext
from ..engine.record import Record
from ..engine.stamp import Stamp
from .compiler import Zig, run_zig
from .source import OPTIONS_MODULE, build_options, ptx_arguments


@dataclass(frozen=True)
class ZigJob(Job):
    source: str
    arch: Arch
    zig: Zig
    flags: tuple[str, ...]
    modules: Mapping[str, str]
    environ: Mapping[str, str]
    cache_root: str
    inputs: tuple[str, ...]
    """As scanned, since Zig writes no dependency file."""
    with_unknown_inputs: tuple[str, ...]
    """Those of them that read files which only the compiler can name."""
    ptxas: str
    """The one that checks the PTX, if any does."""
    why_unchecked: str

    def arguments(self, options_file: str) -> list[str]:
        return ptx_arguments(self.source, self.output, self.arch, self.flags, self.modules, options_file)

    def command_line(self, console: Console) -> str:
        return join_command([*self.zig.command, *self.arguments(f"{OPTIONS_MODULE}.zig")])

    def run(self, context: JobContext) -> Record:
        started = time.time()
        finished = self._compile(context.console)
        cost = Cost(started, finished.seconds, finished.peak_bytes)
        return Record(
            self._stamp(context, started),
            cost=cost,
            resources=self._checked_resources(context.console),
            full_seconds=cost.seconds,
            full_peak_bytes=cost.peak_bytes,
        )

    def _compile(self, console: Console) -> Finished:
        with tempfile.TemporaryDirectory(prefix="scons-nvcc-") as scratch:
            options_file = os.path.join(scratch, f"{OPTIONS_MODULE}.zig")
            Path(options_file).write_text(build_options(self.arch))
            finished = run_zig(self.zig, self.arguments(options_file), self.environ, scratch, self.cache_root)
        if re.search("^error: unknown CPU", finished.text, re.MULTILINE):
            known = ", ".join(word for word in finished.text.split() if word.startswith("sm_"))
            raise CudaError(f"Zig {self.zig.identity} does not know {self.arch}. It knows {known}.")
        console.print(finished.text)
        if finished.status:
            message = f"Zig failed on {self.source} for {self.arch} (exit status {finished.status})."
            raise CompileFailed(message + self.rules.advice(finished.text), finished.text)
        if not os.path.isfile(self.output) or not os.path.getsize(self.output):
            raise CudaError("Zig reported success but wrote no output. Look for a flag that stops it early.")
        return finished

    def _stamp(self, context: JobContext, started: float) -> Stamp:
        disk = Disk(context.project)
        files = {name: disk.digest(name) for name in map(disk.name_of, self.inputs)}
        edited = [path for path in map(disk.path_of, files) if was_edited(path, started)]
        edited += [name for name in files if disk.renew_copy(name)]
        context.report_edits(edited)
        for file in self.with_unknown_inputs:
            context.console.notice(
                f"{file} has a computed @embedFile or a @cImport, so it is compiled in every build."
            )
        is_complete = not edited and not self.with_unknown_inputs
        return Stamp(file_digest(self.output) or "", files=files, is_complete=is_complete)

    def _checked_resources(self, console: Console) -> tuple[KernelResources, ...]:
        if not self.ptxas:
            if self.why_unchecked:
                console.notice(f"The PTX of Zig kernels is not checked: {self.why_unchecked}.")
            return ()
        check = ptxas.assemble if self.rules.has_budget else ptxas.parse
        finished = check(self.ptxas, self.output, self.arch, (), self.environ)
        if finished.status:
            console.print(finished.text)
            raise CompileFailed(
                f"ptxas rejects the PTX that Zig wrote for {self.arch}. Change the kernel, try another "
                "version of Zig, or check in working PTX for a rule with prebuilt=True.",
                finished.text,
            )
        resources = split_report(finished.text)[0] if self.rules.has_budget else ()
        self.rules.check_budgets(resources)
        return resources
