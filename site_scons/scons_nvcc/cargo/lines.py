"""The lines that a build script prints for cargo, and the variables that cargo gives it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..base.files import is_within

_PER_BUILD = ("OUT_DIR", "PROFILE", "OPT_LEVEL", "DEBUG", "NUM_JOBS")
_PER_BUILD_PREFIXES = ("CARGO", "DEP_")


def cargo_lines(
    built: Mapping[str, Any], top: str, out: str, enabled: bool, cxx_library: str | None
) -> list[str]:
    """What a manifest means for cargo. `cxx_library` stands in for libstdc++, and may be empty."""
    lines = ["rustc-check-cfg=cfg(cuda_available)"]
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
            name = cxx_library if each["name"] == "stdc++" and cxx_library is not None else each["name"]
            lines += _link(name, each["path"]) if name else ()
            if each["path"]:
                lines.append(f"rerun-if-changed={each['path']}")
        for folder in library["run_path"]:
            lines.append(f"rustc-link-arg=-Wl,-rpath,{folder}")
    return list(dict.fromkeys(lines))


def watch_lines(paths: Iterable[str], variables: Iterable[str], used_path: bool) -> list[str]:
    """`used_path` is whether a compiler was found through PATH."""
    # Editors and shells differ in their PATH, and cargo would build again at every switch between them.
    names = (name for name in dict.fromkeys(variables) if name != "PATH" or used_path)
    return [
        *(f"rerun-if-changed={path}" for path in dict.fromkeys(paths)),
        *(f"rerun-if-env-changed={name}" for name in names),
    ]


def without_cargo(environ: Mapping[str, str], out: str) -> dict[str, str]:
    """Less what differs between debug and release builds, so that those share compiler phases."""
    kept = {
        name: value
        for name, value in environ.items()
        if name not in _PER_BUILD and not name.startswith(_PER_BUILD_PREFIXES)
    }
    if "LD_LIBRARY_PATH" in kept:
        profile = out.rpartition(f"{os.sep}build{os.sep}")[0] or out
        folders = kept["LD_LIBRARY_PATH"].split(os.pathsep)
        others = (each for each in folders if not is_within(each, profile))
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
