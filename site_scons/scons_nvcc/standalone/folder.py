"""The folder of one such build in the user cache, and the run of SCons that brings it up to date."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ..base.cache import cache_folder, cache_root
from ..base.errors import CudaError
from ..base.files import digest, read_if_there, write_atomically
from ..base.locks import lock_file
from ..base.process import Finished, run
from ..base.system import lock
from ..cuda.archs import Arch
from ..cuda.gpus import detect_gpus
from .request import Request

_BUILDS, _TITLE = "builds-1", "title"
_SCONSTRUCT = """\
import scons_nvcc
from scons_nvcc.standalone.request import Request
from scons_nvcc.standalone.scons_script import declare

SetOption("num_jobs", scons_nvcc.jobs())
declare({request!a}, {folder!a}, scons_nvcc.generate)
"""
# The caller's packages, such as NVIDIA's wheels, come after the standard library. Its own folder is left out.
# The run is too short for the garbage collector to pay, least of all at its end.
_START_SCONS = """\
import atexit, gc, sys
gc.disable()
atexit.register(gc.freeze)
sys.path[:] = sys.path[1:] + {path!a}
import SCons.Script
SCons.Script.main()
"""
_NEEDLESS_NOTICES = (
    "scons-nvcc: Building for ",
    "scons-nvcc: waiting for ",
    "scons: building terminated",
    "Called from ",
    'File "',
)


@dataclass(frozen=True)
class BuildFolder:
    path: str

    def description(self) -> str:
        return (read_if_there(os.path.join(self.path, _TITLE)) or b"an unfinished build").decode(
            errors="replace"
        )

    def discard(self) -> bool:
        """False if a build is using it."""
        with contextlib.suppress(BlockingIOError), lock_file(f"{self.path}.lock", _lock_at_once):
            shutil.rmtree(self.path, ignore_errors=True)
            return True
        return False


def build_folders(root: str) -> list[BuildFolder]:
    return [BuildFolder(str(path)) for path in sorted(Path(root, _BUILDS).glob("*")) if path.is_dir()]


@contextlib.contextmanager
def built(request: Request) -> Iterator[tuple[Path, Finished]]:
    """Its folder and how SCons ended. No other process builds or prunes there until the block ends."""
    environ, root = _environ(request), cache_root(os.environ)
    here = os.getcwd() if request.may_name_files else ""
    name = digest(ascii([request, here, environ.get("CUDA_ARCHS")]).encode())[:24]
    with contextlib.ExitStack() as stack:
        try:
            folder = Path(cache_folder(root, _BUILDS), name)
            stack.enter_context(lock_file(f"{folder}.lock", lock))
            _write(folder, request)
        except OSError as error:
            raise CudaError(
                f"The build needs a folder in {root}: {error.strerror}. Set SCONS_NVCC_CACHE to another."
            ) from None
        script = _START_SCONS.format(
            path=[str(Path(__file__).parents[2]), *map(os.path.abspath, filter(None, sys.path))]
        )
        # -S: it has the caller's path already, and the .pth files of a large environment take time.
        argv = [sys.executable, "-S", "-c", script, "-s", "--no-site-dir", "-f", str(folder / "SConstruct")]
        yield folder, run(argv, environ, here or str(folder))


def messages_of(finished: Finished) -> str:
    return "".join(line for line in finished.text.splitlines(True) if not line.startswith(_NEEDLESS_NOTICES))


def _write(folder: Path, request: Request) -> None:
    folder.mkdir(exist_ok=True)
    script = _SCONSTRUCT.format(request=request._replace(files={}), folder=str(folder))
    for name, text in {**request.files, "SConstruct": script, _TITLE: request.title}.items():
        if read_if_there(str(folder / name)) != (data := text.encode(errors="surrogateescape")):
            write_atomically(str(folder / name), data)
    os.utime(folder / _TITLE)  # for `scons-nvcc cache --older-than`


def _environ(request: Request) -> Mapping[str, str]:
    """This machine's GPUs come before other tools' variables, which containers set to every architecture."""
    environ = {**os.environ, "SCONSFLAGS": "", "SCONS_NVCC_CACHE": cache_root(os.environ)}
    if not request.variables.get("CUDA_ARCHS") and not environ.get("CUDA_ARCHS", "").strip():
        environ["CUDA_ARCHS"] = _native(environ.get("PATH", os.defpath))
    return environ


@functools.cache
def _native(path: str) -> str:
    """In their `a` forms, since the code will not run elsewhere."""
    gpus = detect_gpus({**os.environ, "PATH": path})
    return " ".join(str(Arch(*gpu, "a" if gpu >= (9, 0) else "")) for gpu in gpus)


def _lock_at_once(file: BinaryIO) -> bool | None:
    if (is_locked := lock(file, wait=False)) is False:
        raise BlockingIOError
    return is_locked
