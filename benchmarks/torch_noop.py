"""How long a build with nothing to do takes with torch's headers. It needs torch."""

from __future__ import annotations

import argparse
import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "torch"
SCONS = [sys.executable, "-m", "SCons", "-Q"]
# The preprocessor skips the include, which saves a minute of compiling. A scanner does not.
SOURCE = "#if 0\n#include <torch/extension.h>\n#endif\n__global__ void k() {}\n"
SCONSTRUCT = """
import scons_nvcc
env = Environment(tools=['default', scons_nvcc.generate], CUDA_ARCHS='sm_80')
env.Object('k.cu', {})
"""


def cpu_seconds(command: Sequence[str], folder: Path, environ: dict[str, str]) -> float:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, cwd=folder, env=environ, stdout=quiet, stderr=quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed in {folder.name}.")
    return usage.ru_utime + usage.ru_stime


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.torch_noop", description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats, torch = parser.parse_args(argv).repeats, importlib.util.find_spec("torch")
    if not torch or not torch.origin:
        sys.exit("Install torch first: pip install torch==2.13.0")
    include = Path(torch.origin).with_name("include")
    folders = [str(include), str(include / "torch/csrc/api/include")]
    with tempfile.TemporaryDirectory(prefix="scons-nvcc-bench-") as name:
        root = Path(name)
        environ = {**os.environ, "SCONS_NVCC_CACHE": str(root / "cache"), "CUDAARCHS": "80"}
        environ.pop("PYTHONDONTWRITEBYTECODE", None)
        settings = {
            "plain": "",
            "scanned": f"CPPPATH={folders}",
            "tree": f"CUDA_DEPS=env.CudaHeaders({folders})",
        }
        for folder, text in settings.items():
            (root / folder).mkdir()
            (root / folder / "k.cu").write_text(SOURCE)
            (root / folder / "SConstruct").write_text(SCONSTRUCT.format(text))
        shutil.copytree(
            EXAMPLE, root / "example", ignore=shutil.ignore_patterns("*.so", "*.objects", ".sconsign*")
        )
        for folder in (*settings, "example"):
            cpu_seconds(SCONS, root / folder, environ)
        # -q fails unless everything is up to date.
        commands = dict.fromkeys((*settings, "example"), [*SCONS, "-q"])
        commands["."] = [sys.executable, "-c", "import torch"]
        runs = [
            {folder: cpu_seconds(command, root / folder, environ) for folder, command in commands.items()}
            for _ in range(repeats)
        ]
    took = {folder: statistics.median(run[folder] for run in runs) for folder in commands}
    print("| No-op | CPU time | Against | Ratio | Target |\n|---|---|---|---|---|")
    for row, ours, theirs, against, target in (
        ("One kernel, with torch's headers on `CPPPATH`", "scanned", "plain", "without them", None),
        ("The same, with them in `CudaHeaders`", "tree", "plain", "without them", 1.5),
        ("examples/torch", "example", ".", "for `import torch`", 1.0),
    ):
        ratio = took[ours] / took[theirs]
        verdict = f"{target:g}, {'met' if ratio <= target else '**missed**'}" if target else ""
        print(f"| {row} | {took[ours]:.2f} s | {took[theirs]:.2f} s {against} | {ratio:.2f} | {verdict} |")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
