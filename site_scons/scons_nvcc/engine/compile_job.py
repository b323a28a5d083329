"""Running a CompileJob: compile, stamp what nvcc read, check what it wrote, and make the record."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import replace

from ..base.errors import CudaError
from ..base.process import Finished
from ..cuda.measures import KernelResources
from ..cuda.resources import split_report
from . import ptxas
from .advice import advice_on
from .compile import Result, compile
from .declarations import declarations_of
from .disk import Disk
from .header_sizes import largest_includes
from .inputs import Inputs
from .job import CompileFailed, CompileJob, JobContext
from .record import Record
from .side_files import gather_side_files, remove_side_files
from .stamp import Stamp

_SLOW_SECONDS = 1
_FILE_IN_MESSAGE = re.compile(
    r"^(?:In file included from | +from )?([^\n:]{1,4096}?)(?::\d+[:,]|\(\d+\):)", re.MULTILINE
)


def run_compile_job(job: CompileJob, context: JobContext) -> Record:
    remove_side_files(context.last, context.project)
    result, inputs = _compile_with_fresh_copies(job, context)
    messages = result.messages if job.user.shows_resources else split_report(result.messages)[1]
    context.console.print(messages)
    side_files = gather_side_files(job, context.project)
    if result.status or not result.output_digest:
        raise CompileFailed(advice_on(job, context, result), messages)
    if result.declines_every_file:
        context.console.notice(
            f"Rebuilds are slower here, because phase reuse is off. {result.reuse_declined} "
            "CUDA_REUSE=False hides this notice."
        )
    # Before the stamp, which then notices an edit during this too.
    declarations = declarations_of(job, context, result) if job.needs_declarations else None
    stamp = replace(_stamp(job, context, result, inputs), output_digest=result.output_digest)
    cost, last = result.cost, context.last
    seconds, peak_bytes = cost.seconds, cost.peak_bytes
    if last and any(phase.reused for phase in cost.phases):
        seconds, peak_bytes = max(seconds, last.full_seconds), max(peak_bytes, last.full_peak_bytes)
    is_slow = sum(phase.seconds for phase in cost.phases) >= _SLOW_SECONDS
    return Record(
        stamp,
        cost=cost,
        resources=_checked_resources(job, context, result),
        full_seconds=seconds,
        full_peak_bytes=peak_bytes,
        reuse_declined=result.reuse_declined,
        side_files=side_files,
        largest_includes=largest_includes(job.source, result.files_read or ()) if is_slow else {},
        declarations=declarations,
    )


def _compile_with_fresh_copies(job: CompileJob, context: JobContext) -> tuple[Result, Inputs | None]:
    """Compiles again if nvcc met an outdated copy of a header in a variant folder."""
    while True:
        result, disk = compile(job, context), Disk(context.project)
        inputs, renewed = None, False
        if result.status > 0:
            for path in filter(os.path.isfile, set(_FILE_IN_MESSAGE.findall(result.messages))):
                renewed |= disk.renew_copy(path)
        elif not result.status and result.files_read is not None:
            inputs = Inputs(result.files_read, job.include_path, disk, job.all_defines())
            renewed = inputs.renew_copies()
        if not renewed:
            return result, inputs


def _stamp(job: CompileJob, context: JobContext, result: Result, inputs: Inputs | None) -> Stamp:
    if not inputs:
        context.console.notice(
            "The project's own command lacks $_NVCCOPTIONS, so nvcc lists no headers and it "
            "always runs. Add that variable."
        )
        return Stamp("", is_complete=False)
    stamp = inputs.stamp()
    edited = inputs.edited(
        result.cost.started, context.signing_started, job.editable_trees, job.unlisted_inputs
    )
    context.report_edits(edited)
    return replace(stamp, is_complete=not edited)


def _checked_resources(job: CompileJob, context: JobContext, result: Result) -> tuple[KernelResources, ...]:
    """Each kernel's registers and spills, after the checks of the PTX and of the budgets."""
    has_budget, messages = job.rules.has_budget, result.messages
    if job.kind == "ptx":
        if has_budget and "ptxas" in job.toolkit.programs:
            messages = _run_ptxas(ptxas.assemble, job, context)
        elif job.checks_ptx and not _was_parsed(job, context.last, result):
            _run_ptxas(ptxas.parse, job, context)
    elif has_budget and (job.is_lto or not any(arch.real for arch in job.archs)):
        context.console.notice(f"The budgets of {job.output} are not checked: it holds no machine code yet.")
    elif has_budget and result.files_read is None:
        raise CudaError(f"The budgets of {job.output} cannot be checked. Keep $_NVCCOPTIONS in its command.")
    resources = split_report(messages)[0]
    job.rules.check_budgets(resources)
    return resources


def _was_parsed(job: CompileJob, last: Record | None, result: Result) -> bool:
    """Whether nvcc has run ptxas itself, or the same PTX has passed with the same settings before."""
    if any(phase.name == "ptxas" for phase in result.cost.phases):
        return True
    return bool(last and last.signature == job.signature and last.stamp.output_digest == result.output_digest)


def _run_ptxas(check: Callable[..., Finished], job: CompileJob, context: JobContext) -> str:
    flags = ["-c", *job.user.ptxas_flags] if job.is_rdc else job.user.ptxas_flags
    finished = check(job.toolkit.programs["ptxas"], job.output, job.archs[0], flags, job.environ)
    if finished.status:
        context.console.print(finished.text)
        advice = (
            " OptiX code can have no budget." if "'_optix_" in finished.text and job.rules.has_budget else ""
        )
        raise CompileFailed(f"ptxas rejects the PTX for {job.archs[0]}.{advice}", finished.text)
    return finished.text
