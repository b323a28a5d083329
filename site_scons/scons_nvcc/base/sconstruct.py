"""Finding a project's SConstruct without SCons."""

from __future__ import annotations

from pathlib import Path


def sconstruct_in(folder: Path) -> Path:
    """The one that SCons would read, or else where it would go."""
    names = (
        f"{name}{suffix}" for suffix in ("", ".py") for name in ("SConstruct", "Sconstruct", "sconstruct")
    )
    return next((folder / name for name in names if (folder / name).exists()), folder / "SConstruct")
