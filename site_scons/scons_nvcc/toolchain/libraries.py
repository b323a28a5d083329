"""Finding NVIDIA's libraries and their headers: in the toolkit, in NVIDIA's wheels, and on the system."""

from __future__ import annotations

import contextlib
import glob
import mmap
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..base.errors import did_you_mean
from ..cuda.formats.elf import MACHINES, Bytes
from ..cuda.formats.host_objects import machine_of
from .host import HostCompiler
from .library_table import COMMON_NAMES, Family, family_of
from .toolkit import Toolkit


@dataclass(frozen=True)
class Places:
    """Where one environment looks."""

    toolkit: Toolkit
    own: tuple[str, ...]
    """The project's folders of libraries."""
    sites: tuple[str, ...]
    """The folders that wheels are installed in."""

    def library(self, name: str, has_our_headers: bool = True) -> str | None:
        return find_library(name, self._library_folders(name, has_our_headers), self.toolkit.host)

    def extra_headers(self, name: str) -> str | None:
        """Its include folder, in a wheel or in a subfolder of the toolkit. None if nvcc finds its headers."""
        family = self._family(name)
        if not family or _header_in(family, self.toolkit.include_dirs):
            return None
        folders = (
            os.path.join(root, "include") for root in (*self._in_toolkit(family), *self._wheels(family))
        )
        return next((folder for folder in folders if _header_in(family, [folder])), None)

    def header(self, name: str, own: Iterable[str] = ()) -> str | None:
        """One of its headers. `own` are the project's include folders."""
        family, toolkit = self._family(name), self.toolkit
        folders = [*own, *toolkit.include_dirs, self.extra_headers(name), *toolkit.host.include_dirs]
        return _header_in(family, filter(None, folders)) if family else None

    def wheel_folder(self, name: str, path: str) -> str | None:
        """Where a library's wheel puts it, relative to site-packages."""
        family = self._family(name)
        if family is None:
            return None
        found = (folder for root, folder in self._wheels(family).items() if path.startswith(root + os.sep))
        if folder := next(found, None):
            return f"{folder}/{os.path.basename(os.path.dirname(path))}"
        return f"{family.wheel_folder(self.toolkit.version[0])}/lib"

    def not_found(self, name: str) -> str:
        toolkit, family, major = self.toolkit, self._family(name), self.toolkit.version[0]
        tried = dict.fromkeys(self._library_folders(name, True))
        wheel = family.wheel(major) if family else ""
        hint = "" if name in COMMON_NAMES or "_" in name else did_you_mean(name, COMMON_NAMES)
        others = sorted({each for site in self.sites for each in _installed(family, site)} - {wheel})
        fix = f"Run `pip install {wheel}`" if wheel else "Install it"
        if wheel and "_static" in name:
            fix = f"The wheel {wheel} may hold only the shared one. Link that, or install the whole toolkit"
        return (
            f"The toolkit at {toolkit.root} has no lib{name} for {toolkit.host.target}, and neither have "
            f"NVIDIA's wheels for CUDA {major}.{hint} "
            + "".join(f"{each} is installed, but is for another major version. " for each in others)
            + f"{fix}, or add its folder to LIBPATH. These folders were tried:"
            + "".join(f"\n  {folder}" for folder in tried)
        )

    def _library_folders(self, name: str, has_our_headers: bool) -> list[str]:
        toolkit, family = self.toolkit, self._family(name)
        subfolders = self._library_folders_in(self._in_toolkit(family) if family else ())
        wheels = self._library_folders_in(self._wheels(family) if family else ())
        system = []
        if toolkit.host.links_elf:
            system = [f"/usr/lib/{toolkit.host.target}", "/usr/lib64", "/usr/lib", "/usr/local/lib"]
        # Code that was not given a wheel's headers has read the system's, if there are any.
        system_first = family and family.is_separate and not has_our_headers
        others = [*system, *wheels] if system_first else [*wheels, *system]
        return [*self.own, *toolkit.library_dirs, *subfolders, *others, *toolkit.stub_dirs]

    def _library_folders_in(self, roots: Iterable[str]) -> list[str]:
        usual = self.toolkit.host.wheel_libraries
        return [
            os.path.join(root, "lib64" if os.path.isdir(os.path.join(root, "lib64")) else usual)
            for root in roots
        ]

    def _family(self, name: str) -> Family | None:
        return family_of(name, self.toolkit.version[0])

    def _in_toolkit(self, family: Family) -> list[str]:
        return [os.path.join(self.toolkit.root, *family.in_toolkit.split("/"))] if family.in_toolkit else []

    def _wheels(self, family: Family) -> dict[str, str]:
        """Where a wheel for this major version would be: as absolute folders, and within site-packages."""
        major, found = self.toolkit.version[0], {}
        for site in self.sites:
            installed = _installed(family, site)
            is_for_another_major = installed and f"{family.package}-cu{major}" not in installed
            own = [] if is_for_another_major else family.own_folders(major)
            for folder in (*own, f"nvidia/cu{major}"):
                found[os.path.join(site, *folder.split("/"))] = folder
        return found


@contextlib.contextmanager
def mapped(path: str) -> Iterator[Bytes]:
    """A file's bytes, read only as far as they are used; none if it is missing."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        yield b""
        return
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


def find_library(name: str, folders: Iterable[str], host: HostCompiler) -> str | None:
    """The file that `-l` means, or the versioned one that NVIDIA's wheels have in its place.

    Files for other processors than the host compiler's target are passed over.
    """
    wanted = MACHINES.get(host.target.partition("-")[0])
    for folder in folders:
        for path in host.library_paths(folder, name):
            with mapped(path) as data:
                if len(data) and (not wanted or machine_of(data) in (wanted, None)):
                    return path
    return None


def _installed(family: Family | None, site: str) -> list[str]:
    """Its wheels with a major version in their names. Those all install into the same folder."""
    pattern = family and family.package and f"{family.package.replace('-', '_')}_cu[0-9]*.dist-info"
    paths = glob.glob(os.path.join(glob.escape(site), pattern)) if pattern else []
    return [os.path.basename(path).partition("-")[0].replace("_", "-") for path in paths]


def _header_in(family: Family, folders: Iterable[str]) -> str | None:
    found = (glob.glob(os.path.join(glob.escape(folder), family.header)) for folder in folders)
    return next((min(paths) for paths in found if paths), None)
