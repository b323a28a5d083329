"""The doctor's checks. When one fails, those that do not depend on it still run."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..base.cache import cache_root
from ..base.errors import CudaError
from ..base.process import ask, run
from ..base.system import SCONS_DEFAULT_PATH, TOOLS_THAT_SET_PATH
from ..cuda import gpus
from ..cuda.archs import Arch, Gpu
from ..cuda.request import ArchSettings, Available, Request, request_variables, resolve
from ..cuda.spellings import words
from ..toolchain.diagnosis import explain_failure
from ..toolchain.host import HostCompiler, find_host, host_in, host_words, is_default_host
from ..toolchain.locate import Found, Search, discovered, locate, program_path
from ..toolchain.toolkit import OUTPUT_VARIABLES, Toolkit, load_toolkit
from .cache import files_in
from .checkup import Driver, driver_faults, gpu_faults, parse_driver
from .reuse_check import ReuseCheck, check_reuse

_PROGRAM = """\
#include <cmath>
#include <cuda_fp16.h>
__global__ void halve(__half* x) { *x = __float2half(std::sqrt(__half2float(*x))); }
int main() { halve<<<1, 1>>>(nullptr); }
"""
_SCONSTRUCT = """\
import os, sys
sys.path.insert(0, {package!r})
import scons_nvcc
DefaultEnvironment(tools=[])
env = Environment(tools=['default', scons_nvcc.generate], ENV=dict(os.environ), **{settings!r})
env.Program('trial', 'trial.cu')
"""
_ASK_SCONS = """\
import json, sys, SCons.Environment
variables = SCons.Environment.Base(tools=sys.argv[1:])['ENV']
print(json.dumps({name.upper(): value for name, value in variables.items()}))
"""


@dataclass(frozen=True)
class OtherToolkit:
    nvcc: str
    found_by: str
    version: str | None


@dataclass(frozen=True)
class Cache:
    root: str
    writable: bool
    parts: dict[str, int]


@dataclass(frozen=True)
class Trial:
    archs: tuple[str, ...]
    passed: bool
    output: str


@dataclass
class Examination:
    cache: Cache
    toolkit: Toolkit | None = None
    default_host: HostCompiler | None = None
    """That of an Environment with SCons's own PATH, if it is not the shell's."""
    others: list[OtherToolkit] = field(default_factory=list)
    gpus: tuple[Gpu, ...] = ()
    driver: Driver | None = None
    request: Request | None = None
    trial: Trial | None = None
    reuse: ReuseCheck | None = None
    errors: list[str] = field(default_factory=list)
    """Why a build cannot work."""
    warnings: list[str] = field(default_factory=list)


def examine(outside: Mapping[str, str], archs: str) -> Examination:
    """With the shell's compilers and variables, as the scripts of `init` use them."""
    from_scons = _set_by_scons(outside)
    environ = {**outside, **from_scons, "PATH": program_path(outside, from_scons.get("PATH"))}
    findings = Examination(_cache(cache_root(environ)))
    if not findings.cache.writable:
        findings.warnings.append(
            f"The cache {findings.cache.root} cannot be written. Set SCONS_NVCC_CACHE to another folder."
        )
    search, found = Search.of(environ), None
    with _errors_into(findings.errors):
        found = locate(search)
        findings.toolkit = _toolkit(found, environ, findings.cache.root)
    findings.others = list(_other_toolkits(search, found, findings.toolkit, environ))
    given = ArchSettings(archs=archs, variables=request_variables(environ))
    asked = bool(words(archs) or given.variables)
    with _errors_into(findings.warnings if asked else findings.errors):
        findings.gpus = gpus.detect_gpus(
            environ, f"{findings.toolkit.root}/bin" if findings.toolkit else None
        )
        findings.driver = _driver(environ)
    if findings.toolkit:
        _examine_build(findings, findings.toolkit, given, asked, environ)
    if found and findings.toolkit and SCONS_DEFAULT_PATH:
        with _errors_into(findings.warnings):
            _examine_default_host(findings, found, environ)
    return findings


def _examine_default_host(findings: Examination, found: Found, shell: Mapping[str, str]) -> None:
    """A project's own Environment has SCons's PATH and none of the shell's variables."""
    environ = {name: value for name, value in shell.items() if name not in (*OUTPUT_VARIABLES, "CXX")}
    environ["PATH"] = os.pathsep.join([*SCONS_DEFAULT_PATH, shell["PATH"]])
    toolkit = _toolkit(found, environ, findings.cache.root)
    if findings.toolkit and os.path.samefile(toolkit.host.path, findings.toolkit.host.path):
        return
    findings.default_host = toolkit.host
    trial = _trial(toolkit, findings.request.archs if findings.request else toolkit.archs[:1], environ)
    if not trial.passed:
        raise CudaError(
            f"A tiny kernel does not build with {toolkit.host.path}, which an Environment with SCons's own "
            f"PATH uses. {explain_failure(trial.output, 1, toolkit.host) or trial.output.strip()}"
        )


def _examine_build(
    findings: Examination, toolkit: Toolkit, given: ArchSettings, asked: bool, environ: Mapping[str, str]
) -> None:
    # With nothing to go by, the project's own CUDA_ARCHS or its fallback decides.
    with _errors_into(findings.errors if asked or findings.gpus else findings.warnings):
        request = resolve(given, Available(toolkit.archs, toolkit.name, lambda: findings.gpus))
        findings.request = replace(request, origin="--arch") if request.made_by_project else request
    built = findings.request.archs if findings.request else ()
    findings.warnings += gpu_faults(findings.gpus, toolkit.archs, built)
    if findings.driver:
        findings.warnings += driver_faults(findings.driver, (toolkit.version[0], toolkit.version[1]))
    with _errors_into(findings.errors):
        findings.trial = _trial(toolkit, built or toolkit.archs[:1], environ)
        if not findings.trial.passed:
            cause = toolkit.version_mismatch or explain_failure(findings.trial.output, 1, toolkit.host)
            raise CudaError(cause or "A tiny kernel does not build. The trial's output says why.")
        if toolkit.version_mismatch:
            findings.warnings.append(toolkit.version_mismatch)
        findings.reuse = check_reuse(toolkit, (built or toolkit.archs)[0], environ, findings.cache.root)


@contextlib.contextmanager
def _errors_into(faults: list[str]) -> Iterator[None]:
    try:
        yield
    except CudaError as error:
        faults.append(str(error))
    except OSError as error:
        faults.append(f"Cannot use {error.filename or 'a temporary folder'}: {error.strerror}.")


def _set_by_scons(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that a build gets for a compiler which SCons finds itself, such as Visual Studio's."""
    if not TOOLS_THAT_SET_PATH:
        return {}
    answer = ask([sys.executable, "-c", _ASK_SCONS, *TOOLS_THAT_SET_PATH], environ, 300)
    return {} if answer.status else dict(json.loads(answer.text.splitlines()[-1]))


def _toolkit(found: Found, environ: Mapping[str, str], cache_root: str) -> Toolkit:
    command, origin = host_in(environ) or (host_words(environ.get("CXX", "").strip()) or [""], "CXX")
    host, is_default = find_host(command[0], origin, environ["PATH"]), is_default_host(command[0], origin)
    toolkit = load_toolkit(found, host, environ, cache_root, is_default)
    if not is_default:
        toolkit.check_host(host, origin)
    return toolkit


def _other_toolkits(
    search: Search, found: Found | None, toolkit: Toolkit | None, environ: Mapping[str, str]
) -> Iterator[OtherToolkit]:
    # A wrapper script and the nvcc behind it are one toolkit.
    listed = {found and found.nvcc, toolkit and os.path.realpath(toolkit.programs.get("nvcc", toolkit.nvcc))}
    for other in discovered(search):
        if other.nvcc not in listed:
            listed.add(other.nvcc)
            version = None
            with contextlib.suppress(CudaError):
                version = re.search(
                    r" V(\d[\d.]+)", ask([other.nvcc, "--version"], environ, gpus.TIMEOUT).text
                )
            yield OtherToolkit(other.nvcc, other.found_by, version[1] if version else None)


def _driver(environ: Mapping[str, str]) -> Driver | None:
    program = shutil.which("nvidia-smi", path=environ.get("PATH", os.defpath))
    query = ["--query-gpu=driver_version,name", "--format=csv,noheader"]
    return parse_driver(ask([program, *query], environ, gpus.TIMEOUT).text) if program else None


def _cache(root: str) -> Cache:
    parts = {}
    with contextlib.suppress(OSError):  # a cache that cannot be read must not stop the other checks
        for part in sorted(Path(root).glob("*-[0-9]")):
            parts[part.name] = sum(file.size for file in files_in(str(part)))
    nearest = next((path for path in (Path(root), *Path(root).parents) if os.path.lexists(path)), root)
    return Cache(root, os.path.isdir(nearest) and os.access(nearest, os.W_OK), parts)


def _trial(toolkit: Toolkit, archs: Sequence[Arch], environ: Mapping[str, str]) -> Trial:
    """A real SCons run, so that it meets whatever a project's build would."""
    names = tuple(arch.spelling for arch in archs)
    settings = {
        "NVCC": toolkit.nvcc.replace("$", "$$"),
        "NVCC_CCBIN": toolkit.host.path.replace("$", "$$"),
        "CUDA_ARCHS": names,
        "CUDA_REUSE": False,
    }
    script = _SCONSTRUCT.format(package=str(Path(__file__).parents[2]), settings=settings)
    with tempfile.TemporaryDirectory(prefix="scons-nvcc-") as folder:
        Path(folder, "trial.cu").write_text(_PROGRAM, encoding="utf-8")
        Path(folder, "SConstruct").write_text(script, encoding="utf-8")
        # SCONSFLAGS could hold -n, and the trial would prove nothing.
        done = run(
            [sys.executable, "-m", "SCons", "-s", "--no-site-dir"], {**environ, "SCONSFLAGS": ""}, folder
        )
    return Trial(names, done.status == 0, done.text)
