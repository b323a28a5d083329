"""Kernels with seeded random signatures that print their arguments, and a call of each in every language."""

import random
from typing import NamedTuple


class Case(NamedTuple):
    """A type, and one value of it in each language. The host compiler says which bytes that is."""

    type: str
    cpp: str
    python: str
    rust: str
    zig: str
    c: str = ""


def _number(type, text):
    return Case(type, text, text, text, text)


def _pointer(type, c_type):
    address = "0x1230"
    cast = f"({type}){address}"
    return Case(
        type,
        cast,
        f"c_void_p({address})",
        f"{address} as _",
        f"@ptrFromInt({address})",
        f"({c_type}){address}",
    )


def _bytes(type, cpp, c_type, data, python="", rust="", zig=""):
    listed = ", ".join(map(str, bytes.fromhex(data)))
    python = python or f"bytes([{listed}])"
    return Case(
        type, cpp, python, rust or f"[{listed}]", zig or f".{{ {listed} }}", f"(gpu_{c_type}){{{{{listed}}}}}"
    )


CASES = [
    *(_number(type, "-100") for type in ("char", "signed char", "short", "int", "long", "long long")),
    *(_number(type, "200") for type in ("unsigned char", "uint16_t", "unsigned", "size_t")),
    _number("int64_t", "-5000000000"),
    _number("float", "2.5"),
    _number("double", "-0.1"),
    Case("float", "2", "2", "2.0", "2"),
    Case("bool", "true", "True", "true", "true"),
    Case("Colour", "BLUE", "7", "7", "7", "7"),
    _bytes("__half", "__half(0.1f)", "value_half", "662e", "0.1", "Half(0x2e66)", "0.1"),
    _bytes(
        "__nv_bfloat16",
        "__nv_bfloat16(0.1f)",
        "value_nv_bfloat16",
        "cd3d",
        "0.1",
        "BFloat16(0x3dcd)",
        ".{ .bits = 0x3dcd }",
    ),
    _bytes(
        "__nv_fp8_e4m3",
        "__nv_fp8_e4m3(-3.3f)",
        "value_nv_fp8_e4m3",
        "c5",
        "-3.3",
        "F8E4M3(0xc5)",
        ".{ .bits = 0xc5 }",
    ),
    _bytes(
        "__nv_fp8_e5m2",
        "__nv_fp8_e5m2(3.3f)",
        "value_nv_fp8_e5m2",
        "43",
        "3.3",
        "F8E5M2(0x43)",
        ".{ .bits = 0x43 }",
    ),
    _bytes(
        "cuFloatComplex",
        "make_cuFloatComplex(1, 2)",
        "value_float2",
        "0000803f00000040",
        "1+2j",
        "[1.0, 2.0]",
        ".{ 1, 2 }",
    ),
    _bytes(
        "cuda::std::complex<float>",
        "cuda::std::complex<float>(1, 2)",
        "bytes8",
        "0000803f00000040",
        "1+2j",
        "[1.0, 2.0]",
        ".{ 1, 2 }",
    ),
    _bytes(
        "int4",
        "make_int4(1, 2, 3, 4)",
        "value_int4",
        "01000000020000000300000004000000",
        rust="[1, 2, 3, 4]",
        zig=".{ 1, 2, 3, 4 }",
    ),
    _bytes("Three", "Three{{1, 2, 3}}", "bytes3", "010203"),
    _bytes("Wide", "Wide{{1, 2, 3, 4}}", "bytes32", "".join(f"0{n}{'00' * 7}" for n in (1, 2, 3, 4))),
    _pointer("float*", "float *"),
    _pointer("const double* __restrict__", "const double *"),
    _pointer("const __half*", "const struct __half *"),
    _pointer("float4*", "struct float4 *"),
    _pointer("Three*", "void *"),
    _pointer("const void*", "const void *"),
    _pointer("int**", "int **"),
]
TYPES = """
#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda/std/complex>
#include <stdint.h>
#include <stdio.h>
enum Colour { RED, BLUE = 7 };
struct Three { char bytes[3]; };
struct alignas(32) Wide { long long numbers[4]; };
"""
_SHOW = """
template <class T> __host__ __device__ __noinline__ void show(T value) {
    for (unsigned i = 0; i < sizeof value; ++i) printf(i ? "%02x" : " %02x", ((const unsigned char*)&value)[i]);
}
#ifdef ON_THE_HOST
#define KERNEL
#else
#define KERNEL __global__
#endif
"""
_PYTHON = """
from ctypes import CDLL, c_int, c_void_p, byref
from gpu import kernels
driver, context = CDLL("libcuda.so.1"), c_void_p()
driver.cuInit(0), driver.cuDevicePrimaryCtxRetain(byref(context), 0), driver.cuCtxSetCurrent(context)
%s
driver.cuCtxSynchronize()
"""
_C = """
#include "gpu.h"
#include <dlfcn.h>
int main(void) {
    gpu_launch on = {{1, 0, 0}, {1, 0, 0}, 0, NULL};
    int (*wait)(void), status = 0;
    void *found;
%s
    found = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxSynchronize");
    memcpy(&wait, &found, sizeof wait);
    return status || wait();
}
"""
_RUST = """
include!("gpu.rs");
use launch::*;
unsafe extern "C" {
    fn dlopen(name: *const u8, flags: i32) -> usize;
    fn dlsym(library: usize, name: *const u8) -> extern "C" fn() -> i32;
}
fn main() -> Result<(), Error> {
    let on = Launch::new(1, 1);
    unsafe {
%s
        assert_eq!(dlsym(dlopen(b"libcuda.so.1\\0".as_ptr(), 2), b"cuCtxSynchronize\\0".as_ptr())(), 0);
    }
    Ok(())
}
"""
_ZIG = """
const gpu = @import("gpu.zig");
extern fn cuCtxSynchronize() c_int;
pub fn main() !u8 {
    const on: gpu.Launch = .{ .grid = .{ 1, 0, 0 }, .block = .{ 1, 1, 1 } };
%s
    return @intCast(cuCtxSynchronize());
}
"""


class Signature(NamedTuple):
    name: str
    cases: list
    style: str
    """`C`, `namespace` or `template`."""

    @property
    def launcher(self):
        return {"C": self.name, "namespace": f"ns_{self.name}", "template": f"{self.name}_short_3"}[
            self.style
        ]

    def values(self, language):
        return ", ".join(getattr(case, language) or case.cpp for case in self.cases)

    def definition(self):
        listed = ", ".join(f"{case.type} a{index}" for index, case in enumerate(self.cases))
        shown = "".join(f"show(a{index}); " for index in range(len(self.cases)))
        kernel = f'KERNEL void {self.name}({listed}) {{ printf("{self.name}"); {shown}printf("\\n"); }}'
        return {
            "C": f'extern "C" {kernel}',
            "namespace": f"namespace ns {{ {kernel} }} using namespace ns;",
            "template": f"template <class T = short, int N = 3> {kernel}\ntemplate KERNEL void {self.name}({listed});",
        }[self.style]


def signatures(seed):
    """The first three have every type between them, twice over."""
    rng, styles = random.Random(seed), ["C", "namespace", "template"]
    lists = [CASES, *(rng.sample(CASES, len(CASES))[start::2] for start in (0, 1)), []]
    lists += [rng.choices(CASES, k=rng.randint(1, 7)) for _ in range(8)]
    return [Signature(f"k{index:02}x", cases, styles[index % 3]) for index, cases in enumerate(lists)]


def kernel_source(listed):
    """With -DON_THE_HOST it is the oracle: a program that prints what each call must print."""
    calls = "".join(f"{each.name}({each.values('cpp')});\n" for each in listed)
    main = f"\n#ifdef ON_THE_HOST\nint main() {{\n{calls}}}\n#endif\n"
    return TYPES + _SHOW + "\n".join(each.definition() for each in listed) + main


def callers(listed):
    """By file name."""

    def lines(pattern, language, before=""):
        return "\n".join(
            pattern % (each.launcher, before * bool(each.cases) + each.values(language)) for each in listed
        )

    in_c = "status |= gpu_ops_launch_%s(on%s);"
    return {
        "main.py": _PYTHON % lines("kernels.ops.%s[1, 1](%s)", "python"),
        "main.c": _C % lines(in_c, "c", ", "),
        "main.cpp": TYPES + _C % lines(in_c, "cpp", ", "),
        "main.rs": _RUST % lines("ops::%s(on%s)?;", "rust", ", "),
        "main.zig": _ZIG % lines("try gpu.ops.launch(.%s, on, .{ %s });", "zig"),
    }
