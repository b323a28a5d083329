"""The libraries of one link, and stand-ins for the files that a toolkit lacks."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping

from ..base.cache import cache_folder
from ..base.errors import CudaError
from ..base.files import digest
from ..base.fingerprint import file_status
from ..base.process import run
from ..toolchain.libraries import Places, find_library, mapped
from ..toolchain.library_table import companions
from ..toolchain.toolkit import Toolkit

_STAND_INS = "libraries-1"
LINKED_IN = (".a", ".lib")
"""The suffixes of the files that a link copies from. No loader ever looks for one."""
DRIVER_LIBRARIES = ("cuda", "nvidia-ml")
"""They come with the driver. A link takes their stubs, which must stay out of the run path."""


def files_with_companions(names: Iterable[str], find: Callable[[str], str | None]) -> dict[str, str | None]:
    """The file of each library, and of those that it needs. None for one that is needed and missing."""
    files: dict[str, str | None] = {}
    for name in names:
        files[name] = find(name)
        needed = (each for each, always in companions(name).items() if files[name] and (always or find(each)))
        files.update(files_with_companions(needed, find))
    return files


def folder_with(name: str, path: str, cache_root: str) -> str:
    """A folder in which a library has the name that the linker looks for."""
    folder = _folder(cache_root, path)
    with contextlib.suppress(FileExistsError):
        os.symlink(path, os.path.join(folder, name))
    return folder


def driver_folder(toolkit: Toolkit, environ: Mapping[str, str], cache_root: str) -> str:
    """A folder with a stub of the driver, under its link name and its run-time name. Not for the run path."""
    stub = find_library("cuda", toolkit.stub_dirs, toolkit.host)
    if not stub:
        stub = os.path.join(_folder(cache_root, toolkit.headers.signature() + toolkit.host.target), "stub")
        if not os.path.exists(stub):
            _build_stub(stub, "cuda", _driver_functions(toolkit), toolkit, environ)
    return _stub_folder("cuda", stub, cache_root)


def nvml_stub(places: Places, environ: Mapping[str, str], cache_root: str) -> str | None:
    """The same for libnvidia-ml, as a file. With neither a stub nor nvml.h, the driver's own library."""
    toolkit, name = places.toolkit, "nvidia-ml"
    stub = find_library(name, toolkit.stub_dirs, toolkit.host)
    if not stub and (header := places.header(name)):
        stub = os.path.join(_folder(cache_root, header + file_status(header) + toolkit.host.target), "stub")
        if not os.path.exists(stub):
            with mapped(header) as text:
                _build_stub(stub, name, set(re.findall(rb"\b(nvml[A-Z]\w*)\s*\(", text)), toolkit, environ)
    return (
        os.path.join(_stub_folder(name, stub, cache_root), f"lib{name}.so") if stub else places.library(name)
    )


def _stub_folder(name: str, stub: str, cache_root: str) -> str:
    folder_with(f"lib{name}.so.1", stub, cache_root)
    return folder_with(f"lib{name}.so", stub, cache_root)


def _folder(cache_root: str, key: str) -> str:
    name = os.path.join(_STAND_INS, digest(os.fsencode(key))[:16])
    try:
        return cache_folder(cache_root, name)
    except OSError as error:
        raise CudaError(
            f"Linking needs a folder in {cache_root}: {error.strerror}. Set SCONS_NVCC_CACHE to another."
        ) from None


def _driver_functions(toolkit: Toolkit) -> set[bytes]:
    names: set[bytes] = set()
    for folder in toolkit.include_dirs or toolkit.host.include_dirs:
        for header in glob.glob(os.path.join(glob.escape(folder), "cuda*.h")):
            with mapped(header) as text:
                names.update(re.findall(rb"CUDAAPI\s+(cu[A-Z]\w+)", text))
                names.update(re.findall(rb"#\s*define\s+cu[A-Z]\w+\s+(?:\w+\()?(cu[A-Z]\w+)", text))
    streams = (b"_ptds", b"_ptsz")  # the headers paste these on for per-thread streams
    return {name + stream for name in names if not name.endswith(streams) for stream in (b"", *streams)}


def _build_stub(
    output: str, name: str, functions: set[bytes], toolkit: Toolkit, environ: Mapping[str, str]
) -> None:
    """NVIDIA's wheels have no stubs. A link takes only names from one, and the headers have those."""
    with tempfile.TemporaryDirectory(dir=os.path.dirname(output)) as work:
        with open(os.path.join(work, "stub.c"), "wb") as file:
            file.writelines(b"void %s(void) {}\n" % function for function in sorted(functions))
        flags = ["-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,lib{name}.so.1", "-x", "c"]
        finished = run(
            [toolkit.host.path, *toolkit.host.flags, *flags, "stub.c", "-o", "stub"], environ, work
        )
        if finished.status:
            raise CudaError(
                f"The toolkit has no stub of lib{name}, and one could not be built. Put a folder with "
                f"lib{name}.so into LIBPATH.\n{finished.text}"
            )
        os.replace(os.path.join(work, "stub"), output)
