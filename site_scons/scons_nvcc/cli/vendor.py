"""The archive of `init --cargo --vendor`: SCons, pathspec and this tool, which a bare python3 can run."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from ..base.errors import CudaError

_PACKAGES = {"SCons": "SCons", "pathspec": "pathspec", "scons_nvcc": "scons-nvcc"}
# Unpacked, because SCons looks for its tools as files, and so that Python can keep their bytecode.
_MAIN = """\
import hashlib, os, sys, tempfile, zipfile

archive, out = os.path.abspath(sys.path[0]), os.environ["OUT_DIR"]
with open(archive, "rb") as file:
    folder = os.path.join(out, "tools-" + hashlib.sha256(file.read()).hexdigest()[:16])
if not os.path.isdir(folder):
    unfinished = tempfile.mkdtemp(dir=out)
    zipfile.ZipFile(archive).extractall(unfinished)
    os.rename(unfinished, folder)
sys.path[0] = folder
sys.pycache_prefix, sys.dont_write_bytecode = os.path.join(out, "bytecode"), False

import SCons.Script

SCons.Script.main()
"""


def archive() -> bytes:
    """The same bytes for the same releases, so that it changes in git only at an upgrade."""
    files = {"__main__.py": _MAIN.encode()}
    for package, distribution in _PACKAGES.items():
        spec = importlib.util.find_spec(package)
        if not spec or not spec.origin:
            raise CudaError(f"--vendor needs {distribution}. Run `pip install {distribution}`.")
        folder = Path(spec.origin).parent
        files.update({f"{package}/{name}": (folder / name).read_bytes() for name in _names_in(folder)})
        files[f"licenses/{distribution}.txt"] = _licence(distribution, folder)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as written:
        for name, content in sorted(files.items()):
            written.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 9)
    return buffer.getvalue()


def _names_in(folder: Path) -> Iterator[str]:
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return (name for name in names if "__pycache__" not in name and not name.startswith("Tool/docbook/"))


def _licence(distribution: str, package: Path) -> bytes:
    """From pip's metadata, a checkout or Debian's package."""
    places = [package.parents[1] / "LICENSE"] if distribution == "scons-nvcc" else []
    for found in importlib.metadata.distributions(name=distribution):
        listed = (
            file for file in found.files or () if re.fullmatch(r".*-info/(licenses/)?LICENSE", str(file))
        )
        places[:0] = [Path(str(file.locate())) for file in listed]
    places += [Path("/usr/share/doc", name + distribution.lower(), "copyright") for name in ("", "python3-")]
    if not (path := next(filter(Path.is_file, places), None)):
        raise CudaError(f"--vendor found no licence of {distribution}. Install that package with pip.")
    return path.read_bytes()
