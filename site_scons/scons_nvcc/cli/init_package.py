"""The texts of `scons-nvcc init --python`."""

from __future__ import annotations

import importlib.metadata
import json
import re
import unicodedata
from pathlib import Path

from ..base.errors import CudaError

TOOLKIT = "cuda-toolkit[nvcc,nvvm,crt,cudart,cccl]==13.*"
HOOK = "[tool.hatch.build.hooks.scons-nvcc]\n"
KERNEL = """\
__global__ void scale(float* x, float factor, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) x[i] *= factor;
}
"""
_ENVIRONMENT = """\
import os

import scons_nvcc

env = Environment(tools=["default", scons_nvcc.generate], ENV=dict(os.environ), CUDA_FALLBACK_ARCHS="80+PTX")
env.Replace(CUDA_HOME=scons_nvcc.wheel_toolkit(), CUDA_DETECT_ARCHS=False, CCFLAGS=["-O2"])
env.Replace(**{name: os.environ[name] for name in ("CC", "CXX") if os.environ.get(name)})
"""
_PINNED_TOOLKIT = "CUDA_HOME=scons_nvcc.wheel_toolkit(), "
_SUFFIXES = (".cu", ".c", ".cc", ".cpp", ".cxx")
_NOT_OF_THE_PACKAGE = re.compile(
    r"(^|/)(\.|(build|tests?|bench\w*|examples?|samples?|docs?|third_party|site-packages)/)"
)
_MODULE = re.compile(r"\bPyInit_(\w+)|\b(?:PYBIND11|NB)_MODULE\s*\(\s*(\w+)|\b(?:STABLE_)?TORCH_LIBRARY\s*\(")


class NewPackage:
    """A folder of kernels gets launchers. One whose sources define a module gets that."""

    def __init__(self, top: Path) -> None:
        pyproject = top / "pyproject.toml"
        text = pyproject.read_text("utf-8-sig", "replace") if pyproject.exists() else ""
        named = re.search(r"""(?ms)^\[project\](?:(?!^\[).)*?^name\s*=\s*["']([^"']+)""", text)
        given = named[1] if named else top.resolve().name
        plain = unicodedata.normalize("NFKD", given).encode("ascii", "ignore").decode()
        self.name = re.sub(r"[^a-z0-9]+", "_", plain.lower()).strip("_")
        if not self.name.isidentifier():
            raise CudaError(
                f"A package cannot be called '{given}'. Start its name with a letter from a to z."
            )
        self.folder = self.name if (top / self.name).is_dir() else f"src/{self.name}"
        found = (path for path in sorted(top.rglob("*")) if path.suffix in _SUFFIXES)
        names = (path.relative_to(top).as_posix() for path in found)
        self.sources = [name for name in names if not _NOT_OF_THE_PACKAGE.search(name)]
        self._text = "\n".join((top / name).read_text("utf-8", "replace") for name in self.sources)
        self._module = _MODULE.search(self._text)
        self._has_torch = bool(self._module and re.search(r'[<"](torch|ATen)/', self._text))

    @property
    def requires(self) -> list[str]:
        """torch pins the toolkit's release, so this leaves that open."""
        return ["hatchling", _this_tool(), TOOLKIT, *(["torch"] if self._has_torch else [])]

    @property
    def build_system(self) -> str:
        return f'[build-system]\nrequires = {json.dumps(self.requires)}\nbuild-backend = "hatchling.build"\n'

    @property
    def pyproject(self) -> str:
        # uv resolves from this table alone, without the exact requirement that the hook gives the wheel.
        needs = 'dependencies = ["torch"]\n' if self._has_torch else ""
        return f'{self.build_system}\n[project]\nname = "{self.name}"\nversion = "0.1.0"\n{needs}\n{HOOK}'

    @property
    def call(self) -> str:
        folders = sorted({name.partition("/")[0] if "/" in name else "*" for name in self.sources})
        folders = folders or [self.folder.partition("/")[0]]
        if not self._module:
            places = ", ".join(
                json.dumps("build/*.cu" if each == "*" else f"build/{each}") for each in folders
            )
            arguments = f'"{self.folder}/kernels.py", env.CudaSources({places}), "fatbin", launch=True'
            return f'env.VariantDir("build", ".", duplicate=False)\nenv.CudaEmbed({arguments})\n'
        name = self._module[1] or self._module[2]
        target = f"{self.folder}/{'_C' if name in (None, 'TORCH_EXTENSION_NAME') else name}"
        torch = (
            ', torch="stable"' if "STABLE_TORCH_LIBRARY" in self._text else ", torch=True" * self._has_torch
        )
        return f'env.CudaExtension("{target}", {json.dumps(self.sources)}{torch})\n'

    @property
    def sconstruct(self) -> str:
        # A torch for CUDA 12 needs a toolkit of the machine's, since those wheels have no nvcc.
        lines = _ENVIRONMENT.replace(_PINNED_TOOLKIT, "") if self._has_torch else _ENVIRONMENT
        return f"# pip runs this. After an edit in an editable install, run `scons`.\n{lines}{self.call}"


def _this_tool() -> str:
    """It is not on PyPI, so the requirement names where it was installed from."""
    for found in importlib.metadata.distributions(name="scons-nvcc"):
        if origin := json.loads(found.read_text("direct_url.json") or "{}"):
            git = origin.get("vcs_info")
            return (
                f"scons-nvcc @ {git['vcs']}+{origin['url']}@{git['commit_id']}"
                if git
                else f"scons-nvcc @ {origin['url']}"
            )
    checkout = Path(__file__).resolve().parents[3]
    is_checkout = (checkout / "site_scons/scons_nvcc").is_dir() and (
        checkout / "tests/test_layout.py"
    ).exists()
    return f"scons-nvcc @ {checkout.as_uri()}" if is_checkout else "scons-nvcc"
