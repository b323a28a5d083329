"""NVIDIA's libraries: their headers, their wheels, and the other libraries that each needs."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    """The libraries that one wheel holds."""

    pattern: str
    header: str
    """A glob."""
    package: str
    """Empty if there is no wheel."""
    folders: tuple[str, ...] = ()
    """Its places in site-packages, newest first, apart from the shared `nvidia/cu13`."""
    is_separate: bool = False
    """It is released apart from the toolkit."""
    in_toolkit: str = ""
    """The folder of a full toolkit that has its own lib64 and include."""

    def own_folders(self, major: int) -> list[str]:
        """From CUDA 13 on, the toolkit's own libraries have none."""
        has_any = self.is_separate or major < 13
        return [folder.format(major=major) for folder in self.folders] if has_any else []

    def wheel_folder(self, major: int) -> str:
        return [*self.own_folders(major), f"nvidia/cu{major}"][0]

    def wheel(self, major: int) -> str:
        has_major = self.package and (self.is_separate or major < 13)
        return f"{self.package}-cu{major}" if has_major else self.package


def _part(pattern: str, header: str, name: str, in_toolkit: str = "") -> Family:
    """A part of the toolkit."""
    return Family(pattern, header, f"nvidia-{name}", (f"nvidia/{name.replace('-', '_')}",), False, in_toolkit)


def _separate(pattern: str, header: str, package: str, *folders: str) -> Family:
    return Family(pattern, header, package, folders, is_separate=True)


# From the file lists of NVIDIA's wheels on PyPI. The first match counts.
_FAMILIES = (
    _separate(r"cublasmp", "cublasmp.h", "nvidia-cublasmp", "nvidia/cublasmp/cu{major}"),
    _separate(r"cudnn.*", "cudnn*.h", "nvidia-cudnn", "nvidia/cudnn"),
    _separate(r"cudss.*", "cudss*.h", "nvidia-cudss"),
    _separate(r"cufftMp", "cufftMp.h", "nvidia-cufftmp", "nvidia/cufftmp/cu{major}", "nvidia/cufftmp"),
    _separate(r"cusolverMp", "cusolverMp.h", "nvidia-cusolvermp"),
    _separate(r"cusparseLt.*", "cusparseLt*.h", "nvidia-cusparselt", "nvidia/cusparselt", "cusparselt"),
    _separate(r"cutensornet", "cutensornet.h", "cutensornet", "cuquantum"),
    _separate(r"cutensor.*", "cutensor*.h", "cutensor", "cutensor"),
    _separate(r"nccl.*", "nccl*.h", "nvidia-nccl", "nvidia/nccl"),
    _separate(r"nvjpeg2k.*", "nvjpeg2k.h", "nvidia-nvjpeg2k", "nvidia/nvjpeg2k"),
    _separate(r"nvshmem.*", "nvshmem*.h", "nvidia-nvshmem", "nvidia/nvshmem"),
    _part(r"cudart.*|cudadevrt|cuda", "cuda_runtime.h", "cuda-runtime"),
    _part(r"culibos", "cuda_runtime.h", "cuda-culibos"),
    _part(r"cublas.*|nvblas", "cublas_*.h", "cublas"),
    _part(r"cudla.*", "cudla*.h", "cudla"),
    _part(r"cufft.*", "cufft*.h", "cufft"),
    _part(r"cufile.*", "cufile*.h", "cufile"),
    _part(r"cupti.*|nvperf.*|checkpoint|pcsamplingutil", "cupti*.h", "cuda-cupti", "extras/CUPTI"),
    _part(r"curand.*", "curand*.h", "curand"),
    _part(r"cusolver.*|metis_static", "cusolver[DS]*.h", "cusolver"),
    _part(r"cusparse.*", "cusparse.h", "cusparse"),
    _part(r"npp.*", "npp*.h", "npp"),
    _part(r"nvfatbin.*", "nvFatbin.h", "nvfatbin"),
    _part(r"nvidia-ml", "nvml.h", "nvml-dev"),
    _part(r"nvJitLink.*", "nvJitLink.h", "nvjitlink"),
    _part(r"nvjpeg.*", "nvjpeg.h", "nvjpeg"),
    _part(r"nvptxcompiler.*", "nvPTXCompiler.h", "nvptxcompiler"),
    _part(r"nvrtc.*", "nvrtc.h", "cuda-nvrtc"),
    _part(r"nvtx3.*", "nvtx3", "nvtx"),
    _part(r"nvvm.*", "nvvm.h", "nvvm", "nvvm"),
    Family(r"cufilt", "nv_decode.h", ""),
    Family(r"nvToolsExt.*", "nvToolsExt.h", ""),  # CUDA 12.9 dropped it
)
# Those that CUDA 12 has in another wheel, or in none.
_IN_CUDA_12 = (
    _part(r"culibos", "cuda_runtime.h", "cuda-runtime"),
    Family(r"cudla.*", "cudla*.h", ""),
    Family(r"nvptxcompiler.*", "nvPTXCompiler.h", ""),
    _part(r"nvToolsExt.*", "nvToolsExt.h", "nvtx"),
    Family(r"nvvm.*", "nvvm.h", "nvidia-cuda-nvcc", ("nvidia/cuda_nvcc/nvvm",), in_toolkit="nvvm"),
)
COMMON_NAMES = """cublas cublasLt cublas_static cuda cudart cudnn cudss cufft cufile cupti curand cusolver
    cusparse cusparseLt cutensor nccl nvfatbin nvidia-ml nvJitLink nvjpeg nvrtc""".split()

# As in CMake's FindCUDAToolkit and NVIDIA's manuals. A `?` marks one that only some releases have.
_COMPANIONS = {
    r"cublas": "cublasLt?",
    r"cublas_static": "cublasLt_static culibos",
    r"cufftw": "cufft",
    r"cufftw_static": "cufft_static",
    r"cusolver": "cublas? cusparse?",
    r"cusolver_static": "cusolver_lapack_static? cusolver_metis_static? metis_static? cublas_static "
    "cusparse_static",
    r"cusparse": "nvJitLink?",
    r"(cufft|cusparse)_static": "nvJitLink_static? culibos",
    r"(cublasLt|cufile|curand|nppc|nvjpeg)_static|cufft_static_nocallback": "culibos",
    r"npp(s|i[a-z]+)": "nppc",
    r"npp(s|i[a-z]+)_static": "nppc_static",
    r"nvrtc_static": "nvrtc-builtins_static nvptxcompiler_static",
    r"nvJitLink_static": "nvptxcompiler_static",
}


def family_of(name: str, major: int = 13) -> Family | None:
    families = (*_IN_CUDA_12, *_FAMILIES) if major < 13 else _FAMILIES
    return next((family for family in families if re.fullmatch(family.pattern, name)), None)


def companions(name: str) -> dict[str, bool]:
    """The libraries that it needs itself, and whether every release does."""
    listed = next((text for pattern, text in _COMPANIONS.items() if re.fullmatch(pattern, name)), "")
    return {each.rstrip("?"): not each.endswith("?") for each in listed.split()}


def with_companions(names: Iterable[str]) -> list[str]:
    """In link order: each before those that it needs."""
    chains = [each for name in names for each in (name, *with_companions(companions(name)))]
    return list(dict.fromkeys(chains[::-1]))[::-1]
