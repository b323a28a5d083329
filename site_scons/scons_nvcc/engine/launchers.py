"""Running nvcc behind ccache or sccache, and keeping those from giving back an old result."""

from __future__ import annotations

import functools
import os
import re
import shutil
from collections.abc import Mapping

from ..base.errors import CudaError
from ..base.files import digest, read_if_there
from ..base.process import ask, run
from ..base.system import decode_names, with_temporary_folder
from ..toolchain.wrappers import programs_behind
from . import depfile
from .disk import Disk
from .inputs import Inputs
from .job import CompileJob, JobContext
from .stamp import Stamp, system_digest

_VARIABLES = ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME")
# sccache reads these for S3, GitHub's cache, Google's, Alibaba's and a proxy.
_PREFIXES = (
    *("SCCACHE_", "CCACHE_", "AWS_", "ACTIONS_", "GOOGLE_APPLICATION_CREDENTIALS", "ALIBABA_CLOUD_"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy", "SSL_CERT_"),
)
_OLDEST_SCCACHE = (0, 10)


def launcher_path(job: CompileJob) -> str:
    path = os.pathsep.join([job.environ.get("PATH", ""), os.environ.get("PATH", "")])
    if not (found := shutil.which(job.launcher[0], path=path)):
        raise CudaError(f"NVCC_LAUNCHER is '{job.launcher[0]}', which is not on PATH. Install or unset it.")
    for word in (found, *job.launcher[1:]):
        if program := shutil.which(word, path=path):
            _refuse_old_sccache(program, path)
    return found


@functools.cache
def _refuse_old_sccache(program: str, path: str) -> None:
    for each in (program, *programs_behind(program, path)):
        if not any(os.path.basename(name).startswith("sccache") for name in (each, os.path.realpath(each))):
            continue
        answer = ask([os.path.realpath(each), "--version"], os.environ, 60).text
        version = re.match(r"sccache (\d+)\.(\d+)", answer)
        if version and tuple(map(int, version.groups())) < _OLDEST_SCCACHE:
            raise CudaError(
                f"{each} is {version[0]}, which misses edits to host-only code. "
                "Install sccache 0.10 or later, or unset NVCC_LAUNCHER."
            )


def launcher_environ(
    environ: Mapping[str, str], job: CompileJob, context: JobContext, folder: str
) -> dict[str, str]:
    """ccache's variables are always set, since a link or a wrapper can hide a launcher."""
    # Its settings may hold credentials, so they are read now, and are no part of the job.
    settings = {
        name: text for name, text in os.environ.items() if name.startswith(_PREFIXES) or name in _VARIABLES
    }
    result = {**settings, **environ} if job.launcher else dict(environ)
    for name in ("CCACHE_NODEPEND", "CCACHE_NODIRECT"):
        result.pop(name, None)
    # Otherwise ccache's key is `nvcc -E`, which is one device pass and lacks the host-only code.
    result.update(CCACHE_DEPEND="1", CCACHE_DIRECT="1")
    # By itself it sees neither a new cicc or host compiler, nor a header that shadows another.
    disk = Disk(context.project)
    stamp = _expected_stamp(job, context, disk, folder)
    found = [disk.find(lookup.names, lookup.folders) for lookup in stamp.lookups]
    system = system_digest(stamp.system_names, disk, job.include_path.system)
    unlisted = "".join(map(disk.digest, job.unlisted_inputs))
    key = ascii([job.signature, found, system, unlisted])
    result["CCACHE_COMPILERCHECK"] = f"string:{digest(key.encode())}"
    if unlisted:
        buster = result.get("SCCACHE_C_CUSTOM_CACHE_BUSTER", "") + digest(unlisted.encode())
        result["SCCACHE_C_CUSTOM_CACHE_BUSTER"] = buster
    return result


def _expected_stamp(job: CompileJob, context: JobContext, disk: Disk, folder: str) -> Stamp:
    """For where the compile will look for headers. The preprocessor tells, and sccache runs that itself."""
    if not job.launcher or os.path.basename(job.launcher[0]).startswith("sccache"):
        return context.last.stamp if context.last else Stamp("")
    listing, source = os.path.join(folder, "headers.d"), job.file_flags[-1]
    flags = [*job.flags[1:], *job.file_flags[: job.file_flags.index("-MD")]]
    argv = [job.toolkit.nvcc, "-M", *flags, "-MF", listing, source]
    run(argv, with_temporary_folder(job.environ, folder))  # if it fails, so will the compile
    listed = depfile.listed_files(decode_names(read_if_there(listing) or b""))
    return Inputs(listed, job.include_path, disk, job.all_defines()).stamp()
