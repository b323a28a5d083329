"""Real arrays, streams and graphs. Each result is compared with the CPU's."""

import ctypes

import pytest

import scons_nvcc

pytestmark = pytest.mark.gpu
TYPES = {
    "bool": "bool",
    "int8": "int8_t",
    "uint8": "uint8_t",
    "int16": "short",
    "int32": "int",
    "int64": "int64_t",
    "float16": "half",
    "bfloat16": "nv_bfloat16",
    "float32": "float",
    "float64": "double",
    "float8_e4m3fn": "__nv_fp8_e4m3",
    "float8_e5m2": "__nv_fp8_e5m2",
    "complex64": "cuFloatComplex",
    "complex128": "cuda::std::complex<double>",
}
TEXT = """
#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp8.h>
#include <cuda/std/complex>
#include <stdint.h>
template <class T> __global__ void copy(const T* from, T* to, T last, int count) {
    to[threadIdx.x] = threadIdx.x + 1 < count ? from[threadIdx.x] : last;
}
__global__ void scale(float* x, float factor) { x[threadIdx.x] *= factor; }
__global__ void sum4(const float4* x, float* sums) { const float4 v = x[threadIdx.x]; sums[threadIdx.x] = v.x + v.y + v.z + v.w; }
struct Line { float slope; double offset; };
__global__ void through_shared(float* x, Line line, int last) {
    __shared__ float fixed[4096];
    extern __shared__ float room[];
    room[last - threadIdx.x] = fixed[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = room[last - (threadIdx.x ^ 1)] * line.slope + line.offset + 0 * fixed[threadIdx.x ^ 1];
}
"""


@pytest.fixture(scope="module")
def k(gpu, user_cache):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCONS_NVCC_CACHE", str(user_cache))
        return scons_nvcc.load(text=TEXT, instantiate=[f"copy<{name}>" for name in TYPES.values()])


@pytest.fixture(scope="module")
def torch(gpu):
    return pytest.importorskip("torch")


def test_every_dtype_of_torch(k, torch):
    for name, cpp in TYPES.items():
        dtype = getattr(torch, name)
        last = 0.3 - 2j if dtype.is_complex else 0.3 if dtype.is_floating_point else 1
        expected = torch.tensor(
            [0, 1, 2, last], dtype=torch.complex128 if dtype.is_complex else torch.float64
        ).to(dtype)
        given, result = torch.arange(4).to(dtype).cuda(), torch.zeros(4).to(dtype).cuda()
        k[f"copy<{cpp}>"][1, 4](given, result, last, 4)
        assert torch.equal(result.cpu().view(torch.uint8), expected.view(torch.uint8)), name


def test_vectors_structs_shared_memory_and_gradients(k, torch):
    class Line(ctypes.Structure):
        _fields_ = [("slope", ctypes.c_float), ("offset", ctypes.c_double)]

    x, sums = torch.nn.Parameter(torch.arange(8.0, device="cuda")), torch.zeros(2, device="cuda")
    k.sum4[1, 2](x, sums)
    assert sums.tolist() == [6, 22]
    for size in (40000, 160000, 4000):
        x = torch.tensor([1.0, 2.0], device="cuda")
        k.through_shared[1, 2, size](x, Line(3, 0.5), size // 4 - 1)
        assert x.tolist() == [6.5, 3.5]


def test_what_torch_can_get_wrong(k, torch):
    x = torch.ones(4, 4, device="cuda")
    for wrong in (x.cpu(), x.cpu().pin_memory(), x.T, x[:, 0], x.to_sparse(), x.to("meta"), x.double()):
        with pytest.raises((TypeError, ValueError), match=r"scale: argument 1 \(float\*\) must"):
            k.scale[1, 1](wrong, 2)
    with pytest.raises(ValueError, match="lazy conjugate"):
        k["copy<cuFloatComplex>"][1, 1](x.to(torch.complex64).conj(), None, 0, 0)
    with pytest.raises(ValueError, match="aligned to 16"):
        k.sum4[1, 1](x.view(-1)[1:], x)
    with pytest.raises(RuntimeError, match="CUDA_ERROR_INVALID_VALUE"):
        k.scale[1, 2048](x, 2)


def test_a_graph_captures_even_the_first_launch(gpu, torch, user_cache, monkeypatch):
    monkeypatch.setenv("SCONS_NVCC_CACHE", str(user_cache))
    add = scons_nvcc.load(text="__global__ void add(float* x) { x[threadIdx.x] += 1; }").add
    x, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        add[1, 4, 60000](x)
    assert x.tolist() == [0] * 4
    graph.replay(), graph.replay()
    add[1, 4, 0, stream := torch.cuda.Stream()](y := torch.zeros(4).cuda())
    stream.synchronize()
    assert (x.tolist(), y.tolist()) == ([2] * 4, [1] * 4)


def test_cupy(k):
    cupy = pytest.importorskip("cupy")
    x = cupy.arange(4, dtype="float32")
    cupy.cuda.runtime.deviceSynchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        k.scale[1, 4](x, 2.0)
        graph = stream.end_capture()
    assert x.tolist() == [0, 1, 2, 3]
    graph.launch()
    assert x.tolist() == [0, 2, 4, 6]
    with pytest.raises(ValueError, match="must be contiguous"):
        k.scale[1, 2](x[::2], 2.0)


def test_jax(k, torch, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    numpy = pytest.importorskip("jax.numpy")
    result = torch.zeros(4, dtype=torch.bfloat16, device="cuda")
    k["copy<nv_bfloat16>"][1, 4](numpy.arange(4, dtype="bfloat16"), result, 7, 4)
    assert result.tolist() == [0, 1, 2, 7]
    with pytest.raises(ValueError, match="read-only"):
        k.scale[1, 4](numpy.ones(4), 2)


def test_numba(k):
    cuda, numpy = pytest.importorskip("numba.cuda"), pytest.importorskip("numpy")
    x = cuda.to_device(numpy.arange(4, dtype="float32"), stream=(stream := cuda.stream()))
    k.scale[1, 4](x, numpy.float32(2))
    k.scale[1, numpy.int64(4), 0, stream](x, 2)
    stream.synchronize()
    assert x.copy_to_host().tolist() == [0, 4, 8, 12]
    with pytest.raises(ValueError, match="in host memory"):
        k.scale[1, 4](numpy.ones(4, dtype="float32"), 2)
