"""The lines that a build script prints for cargo, and the variables that cargo gives it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping

_PER_BUILD = ("OUT_DIR", "PROFILE", "OPT_LEVEL", "DEBUG", "NUM_JOBS")
_PER_BUILD_PREFIXES = ("CARGO", "DEP_")


def cargo_lines(
    manifest: bytes, top: str, out: str, folders: Iterable[str], enabled: bool, used_path: bool
) -> list[str]:
    """`folders` are watched for new files. `used_path` is whether a compiler was found through PATH."""
    built = json.loads(manifest)
    nvcc = [built["toolkit"]["nvcc"]] if built["toolkit"] else []
    lines = ["rustc-check-cfg=cfg(cuda_available)"]
    lines += [f"rerun-if-changed={path}" for path in (*folders, *built["files"], *nvcc)]
    # Editors and shells differ in their PATH, and cargo would build again at every switch between them.
    lines += [f"rerun-if-env-changed={name}" for name in built["variables"] if name != "PATH" or used_path]
    if built["available"]:
        lines.append("rustc-cfg=cuda_available")
    elif enabled:
        lines += [f"warning={line}" for line in built["message"].splitlines()]
        # A file that is absent always counts as changed, so cargo looks for the toolkit again.
        lines.append(f"rerun-if-changed={os.path.join(out, 'absent')}")
    for library in built["libraries"]:
        path = os.path.normpath(os.path.join(top, library["path"]))
        lines += _link(os.path.basename(path).removeprefix("lib").rpartition(".")[0], path)
        for each in library["needs"]:
            lines += _link(each["name"], each["path"])
            if each["path"]:
                lines.append(f"rerun-if-changed={each['path']}")
        for folder in library["run_path"]:
            lines.append(f"rustc-link-arg=-Wl,-rpath,{folder}")
    return [f"cargo:{line}" for line in dict.fromkeys(lines)]


def without_cargo(environ: Mapping[str, str], out: str) -> dict[str, str]:
    """Less what differs between debug and release builds, so that those share compiler phases."""
    kept = {
        name: value
        for name, value in environ.items()
        if name not in _PER_BUILD and not name.startswith(_PER_BUILD_PREFIXES)
    }
    if "LD_LIBRARY_PATH" in kept:
        profile = os.path.normpath(os.path.join(out, "..", "..", ".."))  # OUT_DIR is PROFILE/build/CRATE/out
        folders = kept["LD_LIBRARY_PATH"].split(os.pathsep)
        others = (each for each in folders if each not in (profile, os.path.join(profile, "deps")))
        kept["LD_LIBRARY_PATH"] = os.pathsep.join(others)
    return kept


def _link(name: str, path: str | None) -> Iterator[str]:
    if path:
        yield f"rustc-link-search=native={os.path.dirname(path)}"
    if not path or path.endswith(".so"):
        yield f"rustc-link-lib={name}"
    elif path.endswith((".a", ".lib")):
        yield f"rustc-link-lib=static={name}"
    else:  # NVIDIA's wheels have only versioned names
        yield f"rustc-link-lib=dylib:+verbatim={os.path.basename(path)}"
