"""Keywords that people give to a builder call, and that SCons would take for unused variables."""

from __future__ import annotations

import re

from ..base.errors import CudaError
from ..scons import compat
from ..scons.arguments import as_list
from ..scons.protocols import Environment
from ..scons.variables import RULES

_MISSPELT = {
    "CUDA_ARCHS": "CUDA_ARCH CUDAARCH CUDAARCHS CUDA_ARCHITECTURES CUDA_ARCH_LIST CUDA_COMPUTE_CAP NVCC_ARCH "
    "NVCC_ARCHS TORCH_CUDA_ARCH_LIST arch archs cuda_arch cuda_archs",
    "NVCCFLAGS": "NVCC_FLAGS NVCCFLAG CUDA_FLAGS CUDAFLAGS CUFLAGS CUDA_NVCC_FLAGS flags nvcc_flags "
    "nvccflags extra_cuda_cflags",
    "CUDA_LIBS": "CUDA_LIB CUDALIBS CUDA_LIBRARIES cuda_libs",
    "CUDA_RDC": "CUDA_SEPARABLE_COMPILATION rdc dlink",
    "CUDA_RUNTIME": "CUDA_RUNTIME_LIBRARY cudart",
    "NVCC_CCBIN": "CUDA_HOST_COMPILER CUDAHOSTCXX ccbin",
    # setuptools's Extension, and torch's load()
    "CXXFLAGS or NVCCFLAGS": "extra_compile_args",
    "CXXFLAGS": "extra_cflags",
    "LINKFLAGS": "extra_link_args extra_ldflags",
    "LIBS or CUDA_LIBS": "libraries dlink_libraries",
    "LIBS": "extra_objects",
    "LIBPATH": "library_dirs",
    "RPATH": "runtime_library_dirs",
    "CPPPATH": "include_dirs extra_include_paths",
    "CPPDEFINES": "define_macros",
    "CCFLAGS=['-UNAME']": "undef_macros",
    "CudaExtension's abi3=": "py_limited_api",
}
_OF_RULES = ("supports", "prebuilt", "threads", "memory", "register_budget", "spill_budget", "stack_budget")
_RIGHT = {
    **{wrong: right for right, listed in _MISSPELT.items() for wrong in listed.split()},
    **{name: f"env.CudaRule(patterns, {name}=...)" for name in _OF_RULES},
}


def check_keywords(env: Environment) -> None:
    keywords = compat.keywords_of_the_call(env)
    for name in keywords:
        # Beside the right name, it is the project's own, as in the target 'build/$arch/k'.
        if name in _RIGHT and _RIGHT[name] not in keywords and not _is_expanded(env, name):
            raise CudaError(f"{name}= would have no effect on this builder call. Use {_RIGHT[name]}.")


def _is_expanded(env: Environment, name: str) -> bool:
    """Whether the project's own variables use it, as in NVCCFLAGS=['-arch=$CUDA_ARCH']."""
    if any(map(callable, as_list([env.get("NVCCFLAGS"), env.get("SHNVCCFLAGS"), env.get("CUDA_ARCHS")]))):
        return True  # it may read any variable
    values = [*map(env.get, compat.variable_names(env)), *(rule.flags for rule in env.get(RULES, ()))]
    return bool(re.search(rf"\$({name}|\{{[^}}]*\b{name})\b", " ".join(map(str, values))))
