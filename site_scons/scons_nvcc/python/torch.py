"""What building against a torch takes, read from its files. Importing it would take seconds."""

from __future__ import annotations

import glob
import os
import re
from dataclasses import dataclass

from ..base.errors import CudaError
from ..base.files import read_if_there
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
_PYBIND11_ID = re.compile(
    r"__pybind11_internals_v\d+(?P<COMPILER_TYPE>_[a-z]+)(?P<STDLIB>_lib[a-z]+)(?P<BUILD_ABI>_\w+?)__"
)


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
        """conda-forge's torch has its headers, or only those of pybind11, in the prefix."""
        own, prefix = (os.path.join(folder, "include") for folder in (self.root, self._prefix))
        main = _first_with("ATen", [own, prefix]) or own
        folders = [own, main]
        if not self.stable:
            pybind11 = _first_with(
                "pybind11", [own, prefix, os.path.join(self._beside("pybind11"), "include")]
            )
            folders += [os.path.join(main, "torch", "csrc", "api", "include"), pybind11]
        # With -isystem/usr/include, the C++ library's #include_next fails.
        return [each for each in dict.fromkeys(folders) if os.path.isdir(each) and each != "/usr/include"]

    @property
    def _prefix(self) -> str:
        return re.split(r"[/\\](?:lib(?:64)?[/\\]python[^/\\]*|Lib)[/\\]\w+-packages", self.root)[0]

    def _beside(self, name: str) -> str:
        return os.path.join(os.path.dirname(self.root), name)

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.version)[:2]))

    def requirement(self, has_target_version: bool) -> str | None:
        """Of a wheel. With TORCH_TARGET_VERSION, the project says itself which torch is enough."""
        minor = ".".join(map(str, self.release))
        return f"torch=={minor}.*" if not self.stable else None if has_target_version else f"torch>={minor}"

    def runtime(self) -> str:
        """The shared runtime that it loads: its own copy, that of NVIDIA's wheel, or that of the prefix."""
        name = f"libcudart*.so.{str(self.cuda).partition('.')[0]}*"
        patterns = (
            os.path.join(glob.escape(self.library_dir), name),
            os.path.join(glob.escape(self._beside("nvidia")), "*", "lib", name),
            os.path.join(glob.escape(self._prefix), "lib", name),
        )
        return next((min(paths) for paths in map(glob.glob, patterns) if paths), "")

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
        own = stable if self.stable else ["TORCH_API_INCLUDE_EXTENSION_H", *self._pybind11_abi()]
        return [f"TORCH_EXTENSION_NAME={module}", *self.abi_defines, *own]

    def _pybind11_abi(self) -> list[str]:
        """Up to torch 2.8, pybind11 shares classes only among modules that name the same compiler."""
        if self.release > (2, 8):
            return []
        with mapped(os.path.join(self.library_dir, "libtorch_python.so")) as library:
            start = library.find(b"__pybind11_internals_v")
            found = _PYBIND11_ID.match(library[max(start, 0) : start + 100].decode("latin-1"))
        return [f'PYBIND11_{name}="{value}"' for name, value in found.groupdict().items()] if found else []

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

    def lacks_as_a_cpu_build(self, symbol: str) -> bool:
        return not self.cuda and bool(_CUDA_SYMBOL.fullmatch(symbol))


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
    standard = re.search(r"CXX_STANDARD (\d+)", cmake)
    abi = re.findall(r"-D(_GLIBCXX_USE_CXX11_ABI=\d)", cmake)[:1]  # since 2.7 it is the compiler's default
    torch = Torch(root, version, values.get("cuda"), int(standard[1]) if standard else 17, tuple(abi), stable)
    if stable and not _first_with("torch/csrc/stable/tensor.h", torch.include_dirs):
        raise CudaError(f"torch {version} has no stable ABI for tensors. Upgrade it, or use torch=True.")
    return torch


def _first_with(name: str, folders: list[str]) -> str:
    return next((folder for folder in folders if os.path.exists(os.path.join(folder, name))), "")


def _text(root: str, name: str) -> str:
    return (read_if_there(os.path.join(root, name)) or b"").decode(errors="replace")
