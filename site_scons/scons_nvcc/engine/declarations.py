"""The signatures of an image's kernels, for launchers. They are in cicc's stub, which nvcc deletes."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path

from ..base.process import run
from ..base.system import with_temporary_folder
from ..cuda.formats import ptx, stub
from ..cuda.kernels import Declaration
from .compile import Result, reuse_for, temporary_folder
from .job import CompileFailed, CompileJob, JobContext
from .outcome import DeviceText


def declarations_of(job: CompileJob, context: JobContext, result: Result) -> tuple[Declaration, ...]:
    if job.custom_command:  # its flags are not known, so only the image can tell
        return ()
    texts = result.device_texts or _compile_again(job, context, result)
    found = (each for text in texts for each in stub.declarations(text.stub, ptx.parameters(text.ptx)))
    return tuple(dict.fromkeys(found))


def _compile_again(job: CompileJob, context: JobContext, result: Result) -> Iterable[DeviceText]:
    """As a fatbin of PTX. Asking the compile itself for its stub can change the names in its output."""
    flags = [re.sub(r"^(-gencode=arch=(\w+),code=).*", r"\1\2", flag) for flag in job.flags[1:]]
    gencodes = dict.fromkeys(flag for flag in flags if flag.startswith("-gencode="))
    own = job.file_flags[: job.file_flags.index("-MD")]
    flags = [flag for flag in (*flags, *own) if not flag.startswith(("-gencode=", "-objtemp", "--keep-dir="))]
    with temporary_folder(job.environ) as folder:
        environ = with_temporary_folder(job.environ, folder)
        files = ["-o", str(Path(folder, "signatures.fatbin")), job.file_flags[-1]]
        argv = [job.toolkit.nvcc, "-fatbin", *gencodes, *flags]
        if not result.reuse_declined:
            from . import phases

            with contextlib.suppress(phases.Declined):
                outcome = phases.run_phases([*argv, *files], environ, reuse_for(job, context))
                if outcome.device_texts:
                    return outcome.device_texts
        finished = run([*argv, "--keep", f"--keep-dir={folder}", *files], environ)
        texts = tuple(map(_kept_text, sorted(Path(folder).glob("*.cudafe1.stub.c"))))
    if finished.status or not texts:
        context.console.print(finished.text)
        raise CompileFailed(
            f"nvcc failed to give the signatures of the kernels in {job.source}.", finished.text
        )
    return texts


def _kept_text(stub_file: Path) -> DeviceText:
    ptx_file = stub_file.with_name(stub_file.name.removesuffix(".cudafe1.stub.c") + ".ptx")
    return DeviceText(stub_file.read_bytes(), ptx_file.read_bytes() if ptx_file.exists() else b"")
