"""From an edit of a kernel to its result, and the cost of one launch, beside torch, tvm-ffi and CuPy."""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import scons_nvcc
from scons_nvcc.cuda.gpus import detect_gpus

from .measuring import SCONS, find_nvcc, setting, verdict

KERNEL = """extern "C" __global__ void scale(float* x, float factor, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) x[i] = x[i] * factor + %d.0f;
}
"""
FOR_TORCH = """#include <c10/cuda/CUDAStream.h>
void run(torch::Tensor x, double factor, int64_t count) {
  TORCH_CHECK(x.is_cuda() && x.is_contiguous());
  scale<<<4, 256, 0, c10::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>(), factor, count);
}
"""
FOR_TVM = """void run(tvm::ffi::TensorView x, double factor, int64_t count) {
  TVM_FFI_ICHECK(x.dtype() == (DLDataType{kDLFloat, 32, 1}) && x.IsContiguous());
  auto stream = static_cast<cudaStream_t>(TVMFFIEnvGetStream(x.device().device_type, x.device().device_id));
  scale<<<4, 256, 0, stream>>>(static_cast<float*>(x.data_ptr()), factor, count);
}
"""
SCONSTRUCT = """import scons_nvcc
DefaultEnvironment(tools=[])
env = Environment(tools=[scons_nvcc.generate], CUDA_ARCHS={arch!r})
env.Cubin('scale.cu')
"""
COUNT, LAUNCHES = 1024, 5000
Build = Callable[[str], Callable[[], object]]
"""From the text of the kernel to a function that launches it once."""


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def routes(folder: Path) -> dict[str, tuple[Build, Any]]:
    """Each with the array that it launches on."""
    import cupy
    import torch
    import torch.utils.cpp_extension
    import tvm_ffi.cpp

    x, y, numbers = torch.zeros(COUNT, device="cuda"), cupy.zeros(COUNT, "float32"), itertools.count()

    def ours(text: str, array: Any) -> Callable[[], object]:
        (folder / "scale.cu").write_text(text)
        k = scons_nvcc.load(folder / "scale.cu")
        return lambda: k.scale[4, 256](array, 0.0, COUNT)

    def with_torch(text: str) -> Callable[[], object]:
        declared = "void run(torch::Tensor x, double factor, int64_t count);"
        module = torch.utils.cpp_extension.load_inline("scale", declared, text + FOR_TORCH, functions=["run"])
        return lambda: module.run(x, 0.0, COUNT)

    def with_tvm(text: str) -> Callable[[], object]:
        module = tvm_ffi.cpp.load_inline(f"k{next(numbers)}", cuda_sources=text + FOR_TVM, functions=["run"])
        return lambda: module.run(x, 0.0, COUNT)

    def with_cupy(text: str) -> Callable[[], object]:
        kernel, factor, count = cupy.RawKernel(text, "scale"), cupy.float32(0), cupy.int32(COUNT)
        return lambda: kernel((4,), (256,), (y, factor, count))

    return {
        "scons-nvcc": (lambda text: ours(text, x), x),
        "scons-nvcc, on CuPy's array": (lambda text: ours(text, y), y),
        "torch": (with_torch, x),
        "tvm-ffi": (with_tvm, x),
        "CuPy": (with_cupy, y),
    }


def measure(folder: Path, arch: str, edits: int) -> None:
    edited: dict[str, float] = {}
    launchers, numbers = {}, itertools.count(1)
    for name, (build, array) in routes(folder).items():

        def edit(name: str = name, build: Build = build, array: Any = array) -> None:
            number = next(numbers)
            launchers[name] = build(KERNEL % number)
            launchers[name]()
            assert float(array[0]) == number, name

        edit()  # the first build fills caches and loads libraries
        edited[name] = statistics.median(seconds(edit) for _ in range(2 if name == "torch" else edits))
    nvcc = [find_nvcc(), "-cubin", f"-arch={arch}", "scale.cu"]
    (folder / "SConstruct").write_text(SCONSTRUCT.format(arch=arch))
    environ = {
        **os.environ,
        "PYTHONPATH": f"{Path(scons_nvcc.__file__).parents[1]}{os.pathsep}{os.environ.get('PYTHONPATH', '')}",
    }
    works = {
        "nvcc": lambda: subprocess.run([*nvcc, "-o", "plain.cubin"], cwd=folder, check=True),
        "scons": lambda: subprocess.run([*SCONS, "-s"], cwd=folder, env=environ, check=True),
        "load": lambda: scons_nvcc.load(folder / "scale.cu"),
    }
    rounds = [{name: seconds(work) for name, work in works.items()} for _ in range(2 * edits)][1:]
    other = {name: statistics.median(each[name] for each in rounds) for name in works}

    def microseconds(name: str) -> float:
        launch = launchers[name]
        elapsed = seconds(lambda: [launch() for _ in range(LAUNCHES)])
        launch_done()
        return elapsed / LAUNCHES * 1e6

    import torch

    launch_done = torch.cuda.synchronize
    rounds = [{name: microseconds(name) for name in launchers} for _ in range(15)]
    launch = {name: statistics.median(each[name] for each in rounds) for name in launchers}
    print(setting({"nvcc": nvcc[0]}), torch.cuda.get_device_name(), f"torch {torch.__version__}\n")
    print("| Route | From an edit to the result | One launch |\n|---|--:|--:|")
    for name in edited:
        print(f"| {name} | {edited[name]:.2f} s | {launch[name]:.1f} µs |")
    ours = edited["scons-nvcc"]
    print("\n| scons-nvcc | As a share of | Share |\n|---|---|---|")
    for work, peer, share, target in (
        ("An edit", "torch", ours / edited["torch"], 0.04),
        ("An edit", "tvm-ffi", ours / edited["tvm-ffi"], 0.2),
        ("An edit", f"nvcc -cubin, {other['nvcc']:.2f} s", ours / other["nvcc"], 2),
        ("Nothing to do", f"SCons, {other['scons']:.2f} s", other["load"] / other["scons"], 1.2),
        ("A launch", "CuPy", launch["scons-nvcc"] / launch["CuPy"], 1),
    ):
        print(f"| {work} | {peer} | {verdict(share, target)} |")


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench launch", description=__doc__)
    parser.add_argument("--edits", type=int, default=7)
    edits = parser.parse_args(argv).edits
    gpus = detect_gpus(os.environ)
    if not gpus or not all(map(importlib.util.find_spec, ("torch", "cupy", "tvm_ffi"))):
        print("Not run: the benchmark of launches needs a GPU, torch, CuPy and apache-tvm-ffi.")
        return 0
    with tempfile.TemporaryDirectory(prefix="scons-nvcc-bench-") as folder:
        for name in ("SCONS_NVCC_CACHE", "TORCH_EXTENSIONS_DIR", "TVM_FFI_CACHE_DIR", "CUPY_CACHE_DIR"):
            os.environ[name] = os.path.join(folder, name.lower())
        os.environ["TORCH_CUDA_ARCH_LIST"] = "{}.{}".format(*gpus[0])
        measure(Path(folder), "sm_{}{}".format(*gpus[0]), edits)
    return 0
