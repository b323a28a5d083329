"""Phase reuse: run nvcc's own plan, and skip each phase whose result is in the store.

A stored result is used only if the program, its flags and the bytes that it reads are the same. No code here
reads C++ or PTX to decide that, and no phase goes back to an earlier one.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...base.errors import CudaError
from ...base.files import read_if_there, remove
from ...base.process import Finished
from ...base.system import platform_name
from ...cuda.measures import PhaseCost
from ..outcome import DeviceText, Outcome
from ..slots import Spare
from .asking import NoPlan, planned
from .halves import TESTED_RELEASES
from .line_markers import depfile_text
from .plan import CICC, OPTIMISER, OUTPUT, STUB, Declined
from .runner import Runner
from .schedule import run_in_order
from .self_test import halves_pass_self_test
from .steps import Steps
from .store import LIMIT_BYTES, Store
from .variables import variables_in_keys

__all__ = ["Declined", "Reuse", "declines_every_file", "run_phases", "why_cicc_runs_whole"]

_TESTED_PLATFORM = "linux x86_64"


@dataclass(frozen=True)
class Reuse:
    cache_root: str
    tools_fingerprint: str
    threads: int = 1
    """How many phases may run at once, beside those on slots that `spare` lends."""
    spare: Spare = field(default_factory=Spare)
    whole_phases_only: bool = False
    store_bytes: int = LIMIT_BYTES
    keeps_device_texts: bool = False


def run_phases(argv: Sequence[str], environ: Mapping[str, str], reuse: Reuse) -> Outcome:
    """Make what the nvcc command `argv` makes, in the current folder. Raises Declined if nvcc must.

    `environ` names a private TMPDIR, which the caller removes.
    """
    with _runner_for(argv, environ, reuse) as (runner, output):
        outcome = _run_plan(runner, reuse)
    messages = outcome.finished.output.replace(os.fsencode(runner.plan.output), os.fsencode(output))
    return replace(outcome, finished=replace(outcome.finished, output=messages))


def declines_every_file(argv: Sequence[str], environ: Mapping[str, str], reuse: Reuse) -> bool:
    """Whether the command is declined even without the project's flags."""
    own = [word for word in argv if word.startswith(("-ccbin=", "--target-directory=", "-gencode="))]
    bare = [
        argv[0],
        "-c",
        *(word.replace("=lto_", "=sm_") for word in own),
        "-x",
        "cu",
        "-o",
        "k.o",
        os.devnull,
    ]
    without_flags = {name: value for name, value in environ.items() if not name.endswith("_FLAGS")}
    try:
        with _runner_for(bare, without_flags, reuse):
            return False
    except Declined as reason:
        return not isinstance(reason, NoPlan)


def why_cicc_runs_whole(argv: Sequence[str], environ: Mapping[str, str], reuse: Reuse) -> str | None:
    """None if this toolkit's cicc can run in halves. Raises Declined."""
    with _runner_for(argv, environ, reuse) as (runner, _):
        if runner.plan.release not in TESTED_RELEASES:
            return f"its halves have not been tested on CUDA {runner.plan.release}"
        cicc = runner.plan.first(CICC)
        return None if cicc and halves_pass_self_test(runner, cicc) else "its halves failed the self-test"


@contextlib.contextmanager
def _runner_for(
    argv: Sequence[str], environ: Mapping[str, str], reuse: Reuse
) -> Iterator[tuple[Runner, str]]:
    if platform_name() != _TESTED_PLATFORM:
        raise Declined(f"Phase reuse supports only {_TESTED_PLATFORM}, and this is {platform_name()}.")
    try:
        store = Store(reuse.cache_root, reuse.store_bytes)
        with planned(argv, environ) as (plan, lock, output):
            environ = {**environ, **plan.settings}
            common_key = (reuse.tools_fingerprint, variables_in_keys(plan, environ))
            yield Runner(plan, environ, store, common_key, lock), output
    except OSError as error:  # If the compile is affected too, plain nvcc will report it.
        raise Declined(f"Phase reuse cannot use {error.filename or 'a file'}: {error.strerror}.") from error
    except CudaError as error:
        raise Declined(str(error)) from error


def _run_plan(runner: Runner, reuse: Reuse) -> Outcome:
    plan, steps, started = runner.plan, Steps(runner, not reuse.whole_phases_only), time.monotonic()
    try:
        end, status = run_in_order(steps.tasks(), max(reuse.threads, 1), reuse.spare)
        ciccs = [phase for phase in plan.phases if phase.name == CICC and STUB in phase.files]
        is_kept = reuse.keeps_device_texts and not status
        texts = [DeviceText(cicc.read(STUB), cicc.read(OUTPUT)) for cicc in ciccs if is_kept]
    finally:
        for path in plan.intermediates:
            remove(path)
    # Those that nvcc would have run. If one failed, it is the last.
    done = [
        (name, phase.arch, step)
        for index, phase in enumerate(plan.phases[:end])
        for name, step in ((phase.name, steps.done.get(index)), (OPTIMISER, steps.optimised.get(index)))
        if step
    ]
    results = [step.finished for _, _, step in done]
    finished = Finished(
        status=status,
        output=plan.messages + b"".join(each.output for each in results),
        seconds=time.monotonic() - started,
        peak_bytes=max(each.peak_bytes for each in results),
    )
    named = (steps.files_read[path] for path in plan.intermediates if path in steps.files_read)
    return Outcome(
        finished,
        read_if_there(plan.output),
        depfile_text(os.fsencode(plan.output), named) if plan.depfile else None,
        tuple(PhaseCost(name, arch, step.finished.seconds, step.reused) for name, arch, step in done),
        device_texts=tuple(texts),
    )
