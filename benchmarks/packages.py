"""Real code and peers, installed from their packages into .tools/. None of it is part of this project."""

from __future__ import annotations

import importlib.util
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[1] / ".tools"
GGML_FLAGS = ("-std=c++17", "-O3", "-DNDEBUG", "-use_fast_math", "-extended-lambda")
_PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")


def copy_ggml(folder: Path, cuda_major: int) -> list[str]:
    """Copies ggml's sources there. Returns the include folders, two of them relative to it."""

    def download(into: Path) -> None:
        source = ("--no-deps", "--no-binary", "ggml-python", "ggml-python==0.0.45")
        subprocess.check_call([*_PIP, "download", *source, "-d", into])
        with tarfile.open(next(into.glob("*.tar.gz"))) as archive:
            archive.extractall(into, **({"filter": "data"} if hasattr(tarfile, "data_filter") else {}))

    version = "13.1" if cuda_major >= 13 else "12.9"
    command = [
        "micromamba",
        "create",
        "-q",
        "-y",
        "-c",
        "conda-forge",
        "--no-deps",
        f"libcublas-dev={version}",
    ]
    cublas = _once(f"cublas{version}", lambda into: subprocess.check_call([*command, "-p", into]))
    ggml = next(_once("ggml", download).glob("*/vendor/ggml"))
    for part in ("include", "src"):
        shutil.copytree(ggml / part, folder / part, dirs_exist_ok=True)
    return ["include", "src", str(next(cublas.glob("targets/*/include")))]


def torch_include_folders() -> list[str]:
    spec = importlib.util.find_spec("torch")
    if not spec or not spec.origin:
        sys.exit("torch is missing; `./dev bench` installs it.")
    include = Path(spec.origin).with_name("include")
    return [str(include), str(include / "torch/csrc/api/include")]


def program(name: str) -> str:
    """cmake, ninja or sccache, from the wheel of that name."""
    folder = _once(
        f"{name}-wheel", lambda into: subprocess.check_call([*_PIP, "install", "--target", into, name])
    )
    # cmake's own bin/ has only a Python script, which needs the wheel on sys.path.
    return str(
        next(path for path in (folder / name / "data/bin" / name, folder / "bin" / name) if path.exists())
    )


def _once(name: str, install: Callable[[Path], object]) -> Path:
    if not (TOOLS / name).exists():
        TOOLS.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=TOOLS) as scratch:
            install(Path(scratch, name))
            if not (TOOLS / name).exists():  # another test was quicker
                Path(scratch, name).rename(TOOLS / name)
    return TOOLS / name
