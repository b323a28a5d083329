"""What Python's launchers take and refuse. The arrays are made up, and test_on_a_gpu.py has real ones."""

import math
import struct
import sys
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scons_nvcc.embed.launch.runtime.scalars import _small_float
from support.project import Project

KERNELS = """
#include <cuda_bf16.h>
#include <stdint.h>
struct Pair { int a, b; };
extern "C" __global__ void scale(float* x, float factor, int count) {}
__global__ void copy(const float* from, __nv_bfloat16* to) {}
__global__ void wide(float4* x, void* any, Pair* pairs) {}
__global__ void small(Pair pair, unsigned char byte, bool flag, __nv_bfloat16 half) {}
template <class T, unsigned N> __global__ void fill(T* x) {}
template __global__ void fill<uint32_t, 32>(uint32_t*);
template __global__ void fill<const float*, 1>(const float**);
namespace ns { __global__ void twice(int) {} __global__ void twice(float) {} }
template <class T> struct Traits { typedef T Number; };
template <class T> __global__ void dependent(typename Traits<T>::Number* x) {}
template __global__ void dependent<double>(double*);
"""
PRELUDE = """
import ctypes, sys, types
from gpu import kernels
k = kernels.ops

class Array:
    def __init__(self, typestr="<f4", address=256, device=0, readonly=False, **more):
        data = (address + (device << 40), readonly)
        self.__cuda_array_interface__ = {"shape": (2, 3), "typestr": typestr, "data": data, **more}

class OnHost:
    __array_interface__ = {}

class dtype(str):
    is_complex = False

class Tensor:
    __module__ = "torch"
    def __init__(self, name="float32", device=0, contiguous=True):
        self.dtype, self.is_cuda, self.device, self.shape = dtype("torch." + name), device >= 0, "cpu", (2,)
        self.get_device, self.is_contiguous, self.data_ptr = lambda: device, lambda: contiguous, lambda: 512

current_stream = lambda device: types.SimpleNamespace(cuda_stream=70 + device)
sys.modules["torch"] = types.SimpleNamespace(cuda=types.SimpleNamespace(current_stream=current_stream))
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory, user_cache, nvcc):
    project = Project(tmp_path_factory.mktemp("arguments"), user_cache)
    project.environ["NVCC"] = nvcc
    project.write("ops.cu", KERNELS)
    project.sconstruct("env.CudaEmbed('gpu.py', 'ops.cu', launch=True)", CUDA_ARCHS="80 90")
    project.scons("-j2")
    return project


@pytest.fixture
def run(built, driver):
    def run(code, **environ):
        environ = {
            "LD_LIBRARY_PATH": str(driver),
            "STANDIN_VERBOSE": "1",
            "STANDIN_GPUS": "86 90 75",
            **environ,
        }
        return built.run(sys.executable, "-c", PRELUDE + textwrap.dedent(code), **environ).output.splitlines()

    return run


REFUSED = {
    "k.scale[1, 1](Array(), 2.0)": "TypeError: scale(float*, float, int) takes 3 arguments, not 2.",
    "k.scale[1, 1](Array('<f8'), 2, 3)": "TypeError: scale: argument 1 (float*) must have the dtype float32, not float64.",
    "k.scale[1, 1](Array('>f4'), 2, 3)": "not >f4",
    "k.scale[1, 1](Tensor('int32'), 2, 3)": "must have the dtype float32, not int32",
    "k.dependent_double[1, 1](Array())": "must have the dtype float64, not float32",
    "k.scale[1, 1](None, 2, 3.0)": "TypeError: scale: argument 3 (int) must be an integer, not float.",
    "k.scale[1, 1](None, 2, 1 << 31)": "ValueError: scale: argument 3 (int) must be from -2147483648 to 2147483647, not 2147483648.",
    "k.scale[1, 1](None, 1e39, 3)": "ValueError: scale: argument 2 (float) must fit into float32, which 1e+39 does not.",
    "k.scale[1, 1](None, 2j, 3)": "must be a real number, not complex",
    "k.scale[1, 1](None, '2', 3)": "must be a real number, not str",
    "k.scale[1, 1](None, Tensor(), 3)": "must be a real number, not torch.Tensor",
    "k.scale[1, 1](256, 2, 3)": "must be a GPU array, None or a ctypes.c_void_p, not int",
    "k.scale[1, 1](OnHost(), 2, 3)": "ValueError: scale: argument 1 (float*) must be on a GPU, not a __main__.OnHost in host memory.",
    "k.scale[1, 1](Tensor(device=-1), 2, 3)": "not in host memory",
    "k.scale[1, 1](Array(strides=(4, 8)), 2, 3)": "must be contiguous, not have the strides (4, 8)",
    "k.scale[1, 1](Tensor(contiguous=False), 2, 3)": "must be contiguous",
    "k.scale[1, 1](Array(readonly=True), 2, 3)": "must be writable, not a read-only array",
    "k.wide[1, 1](Array(address=8), None, None)": "must be aligned to 16 bytes",
    "k.small[1, 1](b'1234', 1, True, 1)": "ValueError: small: argument 1 (Pair) must be 8 bytes, not 4.",
    "k.small[1, 1](5, 1, True, 1)": "must be 8 bytes, such as a ctypes.Structure, not int",
    "k.small[1, 1](bytes(8), -1, True, 1)": "must be from 0 to 255, not -1",
    "k.small[1, 1](bytes(8), 1, 2, 1)": "must be from 0 to 1, not 2",
    "k.small[1, 1](bytes(8), 1, True, 1e39)": "must fit into bfloat16",
    "k.copy[1, 1](Tensor(), Tensor('bfloat16', device=1))": "ValueError: copy: its arrays must be on one device, not on GPU 0 and GPU 1.",
    "k.scale(None, 2, 3)": "Give scale its grid and block first",
    "k.scale[4]": "takes [grid, block]",
    "k.scale[2.5, 1]": "TypeError: scale: the grid must be an integer, not float.",
    "k.scale[1, (1, 0)]": "ValueError: scale: the block must be from 1",
    "k.scale[1, 1, 0, 'default']": "the stream must be a stream or its handle, not str",
    "k.scal": "AttributeError: There is no kernel scal. There is copy(float const*, __nv_bfloat16*) as .copy;",
    "k['ns::twice']": "names more than one kernel: ns::twice(float) as .ns_twice_float; ns::twice(int) as .ns_twice_int",
}


@pytest.mark.long
def test_wrong_arguments_are_refused_before_the_driver_is_loaded(run):
    printed = run(f"""
        ctypes.CDLL = None
        for call in {list(REFUSED)}:
            try:
                print("taken", eval(call))
            except Exception as error:
                print(f"{{type(error).__name__}}: {{error}}")
    """)
    assert len(printed) == len(REFUSED), printed
    assert [line for line, expected in zip(printed, REFUSED.values()) if expected not in line] == []


def test_names(run):
    assert run("""
        print(k['fill<unsigned int,32>'] is k['fill< uint32_t, 32u >'] is k['fill<unsigned, 32>'] is k.fill_unsigned_int_32)
        print(k['fill<const float *, 1>'] is k.fill_float_const_ptr_1, k['ns :: twice(int)'] is k.ns_twice_int)
        print([name for name in ('numpy', 'cupy', 'numba', 'jax') if name in sys.modules])
    """) == ["True", "True True", "[]"]


def test_devices_and_streams(run):
    assert run(
        """
        k.scale[(2, 3), 4](Tensor(device=1), 2, ctypes.c_int(3))
        k.scale[1, 1, 100000, 9](Tensor(), 2, 3)
        k.copy[1, 1](Array(readonly=True, device=1, stream=5, strides=(12, 4)), None)
        k.copy[1, 1](Array(stream=5), Tensor('bfloat16'))
        k.wide[1, 1](Array(), Array('|u1'), Array('<i8'))
        print(ctypes.CDLL("libcuda.so.1").cuCtxGetDevice(ctypes.byref(ctypes.c_int())))
        """,
        STANDIN_SIZES="scale 8 4 4",
    ) == [
        "load ptx 90",
        "launch scale of 90 on GPU 1: 2 3 1, 4 1 1, 0 bytes, stream 71",
        "scale 0002000000000000 00000040 03000000",
        "load ptx 80",
        "launch scale of 80 on GPU 0: 1 1 1, 1 1 1, 100000 bytes, stream 9",
        "scale 0002000000000000 00000040 03000000",
        "launch _Z4copyPKfP13__nv_bfloat16 of 90 on GPU 1: 1 1 1, 1 1 1, 0 bytes, stream 5",
        "wait for 5",
        "launch _Z4copyPKfP13__nv_bfloat16 of 80 on GPU 0: 1 1 1, 1 1 1, 0 bytes, stream 70",
        "launch _Z4wideP6float4PvP4Pair of 80 on GPU 0: 1 1 1, 1 1 1, 0 bytes, stream 0",
        "201",  # the thread's context is as it was
    ]


@pytest.mark.parametrize(
    ("call", "environ", "message"),
    [
        ("k.copy[1, 1](Array(), Array('<V2', device=1))", {}, "must have the dtype bfloat16, not <V2"),
        ("k.wide[1, 1](Array(), Array(device=1), None)", {}, "on one device, not on GPU 0 and GPU 1"),
        (
            "k.scale[1, 2000](None, 2, 3)",
            {},
            "DriverError: CUDA_ERROR_INVALID_VALUE: scale[(1, 1, 1), (2000, 1, 1), 0] was not",
        ),
        (
            "k.scale[1, 1, 300000](None, 2, 3)",
            {},
            "CUDA_ERROR_INVALID_VALUE: scale cannot have 300000 shared bytes",
        ),
        (
            "k.scale[1, 1](Tensor(device=2), 2, 3)",
            {},
            "CUDA_ERROR_NO_BINARY_FOR_GPU: GPU 2 is sm_75, and ops was built as ptx for sm_80, ptx for sm_90.",
        ),
        ("k.scale[1, 1](None, 2, 3)", {"STANDIN_GPUS": "0"}, "error 100: cuInit failed"),
    ],
)
def test_errors_that_need_the_driver(run, call, environ, message):
    assert message in run(call, **environ)[-1]


def test_a_launch_like_the_last_is_still_checked(run):
    printed = run(
        """
        ctypes.CDLL("libcuda.so.1").cuCtxSetCurrent(1)
        for x, factor, count in (
            (Tensor(), 2.0, 1), (Tensor(), 2.0, 2), (Tensor('int32'), 2.0, 3), (Tensor(contiguous=False), 2.0, 3),
            (Tensor(device=-1), 2.0, 3), (Tensor(), 1e39, 3), (Tensor(), 2.0, 1 << 31), (Tensor(), 2.0, 3.0),
            (Tensor(device=1), 2.0, 4), (Tensor(device=1), 2.0, 5), (Tensor(), 2.0, 6),
        ):
            try:
                k.scale[1, 1](x, factor, count)
            except (TypeError, ValueError):
                print("refused", flush=True)
        """,
        STANDIN_SIZES="scale 8 4 4",
    )
    outcomes = [line.split()[-1] for line in printed if not line.startswith("load")]
    assert (
        outcomes
        == "70 01000000 70 02000000".split() + ["refused"] * 6 + "71 04000000 71 05000000 70 06000000".split()
    )


def test_threads_load_once_and_keep_their_own_arguments(run):
    printed = run(
        """
        import concurrent.futures
        sys.setswitchinterval(1e-6)
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda count: k.scale[1, 1](None, 0, count), range(200)))
        """,
        STANDIN_SIZES="scale 8 4 4",
    )
    assert printed.count("load ptx 80") == 1
    counts = [line.split()[-1] for line in printed if line.startswith("scale")]
    assert sorted(counts) == sorted(struct.pack("<i", count).hex() for count in range(200))


@given(st.floats(allow_nan=False) | st.floats(-70000, 70000) | st.floats(-1e-4, 1e-4))
def test_small_floats_round_as_pythons_half_does(value):
    try:
        expected = struct.pack("<e", value)
    except OverflowError:
        with pytest.raises(OverflowError):
            _small_float(value, 5, 10, True)
    else:
        assert _small_float(value, 5, 10, True) == expected


def test_a_float_without_infinities():
    assert [_small_float(value, 4, 3, False) for value in (448, math.nan)] == [b"\x7e", b"\x7f"]
    for value in (470, math.inf):
        with pytest.raises(OverflowError):
            _small_float(value, 4, 3, False)
