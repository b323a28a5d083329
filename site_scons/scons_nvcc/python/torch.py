"""What building against a torch takes, read from its files. Importing it would take seconds."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from ..base.errors import CudaError
from ..base.files import read_if_there
from ..cuda.formats import elf
from ..toolchain.libraries import mapped
from ..toolchain.toolkit import Toolkit
from .interpreter import Python

# torch's headers define operators for half types that would clash with the toolkit's.
HALF_DEFINES = (
    "-D__CUDA_NO_HALF_OPERATORS__",
    "-D__CUDA_NO_HALF_CONVERSIONS__",
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "-D__CUDA_NO_HALF2_OPERATORS__",
)
CUDA_PARTS = re.compile(rb"ATen/cuda/|c10/cuda/|torch_\w*cuda")
"""What a source mentions if it needs a CUDA build of torch."""
_CUDA_SYMBOL = re.compile(r"(aoti_)?torch_\w*cuda\w*|_ZNK?(3c10|2at)4cuda.*")


@dataclass(frozen=True)
class Torch:
    root: str
    version: str
    cuda: str | None
    """The CUDA release that it was built with, such as `13.0`."""
    standard: int
    abi_defines: tuple[str, ...]
    stable: bool
    """Whether the extension keeps to the stable ABI."""

    @property
    def include_dirs(self) -> list[str]:
        folders = [
            os.path.join(self.root, "include", *parts) for parts in ((), ("torch", "csrc", "api", "include"))
        ]
        return folders[:1] if self.stable else list(filter(os.path.isdir, folders))

    @property
    def library_dir(self) -> str:
        return os.path.join(self.root, "lib")

    @property
    def library_headers(self) -> tuple[str, ...]:
        """The NVIDIA libraries whose headers ATen/cuda includes."""
        return ("cublas", "cusparse", "cusolver") if self.cuda else ()

    def defines(self, module: str) -> list[str]:
        # The stable ABI declares its CUDA functions only under USE_CUDA.
        stable = ["TORCH_STABLE_ONLY", "USE_CUDA"] if self.cuda else ["TORCH_STABLE_ONLY"]
        own = stable if self.stable else ["TORCH_API_INCLUDE_EXTENSION_H"]
        return [f"TORCH_EXTENSION_NAME={module}", *self.abi_defines, *own]

    def libraries(self, limited_api: bool) -> list[str]:
        if self.stable:
            return ["torch", "torch_cpu", "torch_cuda"] if self.cuda else ["torch", "torch_cpu"]
        python = [] if limited_api else ["torch_python"]
        cuda = ["c10_cuda", "torch_cuda"] if self.cuda else []
        return ["c10", "torch", "torch_cpu", *python, *cuda]

    def check_toolkit(self, toolkit: Toolkit) -> None:
        if self.cuda and (major := int(self.cuda.partition(".")[0])) != toolkit.version[0]:
            raise CudaError(
                f"torch {self.version} was built with CUDA {self.cuda}, but the toolkit at {toolkit.root} is "
                f"{toolkit.name}. Set CUDA_HOME to a CUDA {major} toolkit, or install a torch for CUDA "
                f"{toolkit.version[0]}."
            )

    def how_to_get_cuda(self) -> str:
        return (
            f"Install a CUDA build of torch: on Linux, `pip install --force-reinstall torch=="
            f"{self.version.partition('+')[0]}` from PyPI is one."
        )

    def missing_cuda_functions(self, module: bytes) -> list[str]:
        """Those that a linked module calls and this CPU build lacks. The linker lets them pass."""
        names = {elf.string_at(module, each.name_offset) for each in elf.symbols(module) if not each.defined}
        wanted = sorted(filter(_CUDA_SYMBOL.fullmatch, names))
        with mapped(os.path.join(self.library_dir, "libtorch_cpu.so")) as library:
            return [name for name in wanted if library.find(name.encode() + b"\0") < 0]


def torch_of(python: Python, stable: bool) -> Torch:
    if not python.torch:
        raise CudaError(
            f"{python.executable} has no torch. Run `{python.executable} -m pip install torch`, or name a "
            "Python that has it with python=. For a wheel, add torch to the requires of [build-system]."
        )
    root = os.path.dirname(python.torch)
    text, cmake = _text(root, "version.py"), _text(root, "share/cmake/Torch/TorchConfig.cmake")
    values = dict(re.findall(r"""^(\w+)(?: *:[^=\n]+)? *= *['"](.+)['"]""", text, re.MULTILINE))
    if "__version__" not in values or not os.path.isdir(os.path.join(root, "include")):
        raise CudaError(f"The torch in {root} lacks version.py or its headers. Install torch's wheel again.")
    version = values["__version__"]
    if "hip" in values:
        raise CudaError(f"torch {version} is built for ROCm, and nvcc needs a CUDA build. Install one.")
    if stable and not os.path.isfile(os.path.join(root, "include/torch/csrc/stable/tensor.h")):
        raise CudaError(f"torch {version} has no stable ABI for tensors. Upgrade it, or use torch=True.")
    standard = re.search(r"CXX_STANDARD (\d+)", cmake)
    abi = re.findall(r"-D(_GLIBCXX_USE_CXX11_ABI=\d)", cmake)[:1]  # since 2.7 it is the compiler's default
    return Torch(root, version, values.get("cuda"), int(standard[1]) if standard else 17, tuple(abi), stable)


def _text(root: str, name: str) -> str:
    return (read_if_there(os.path.join(root, name)) or b"").decode(errors="replace")
