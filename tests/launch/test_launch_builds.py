"""`CudaEmbed(launch=True)` in a build, and its launchers in the compiled languages."""

import json
import sys

import pytest

from support.consumers import STRICT, rustc_command, succeed, zig_command
from support.docs import example
from support.processes import second_checkout

SCALE = 'extern "C" __global__ void scale(float* x, float factor, int count) { x[count] *= factor; }\n'
TEMPLATE = """
namespace ns { extern "C" __global__ void v5scale(int*, int, int) {} }
template <class T, int N> __global__ void fill(T* x, T value) { x[N] = value; }
template __global__ void fill<float, 32>(float*, float);
"""
THREADS = {
    "main.cpp": """
        #include "gpu.h"
        #include <dlfcn.h>
        #include <stdio.h>
        #include <thread>
        #include <vector>
        int main() {
            auto use = (int (*)(long))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxSetCurrent");
            std::vector<std::thread> threads;
            for (int i = 0; i < 9; ++i) threads.emplace_back([=] {
                if (i % 3) use(i % 3 + 1);
                printf("status %d\\n", gpu_ops_launch_scale({{1}, {2, 0, 3}, 60000, (void *)5}, nullptr, 2, i));
            });
            for (auto &each : threads) each.join();
        }
    """,
    "main.rs": """
        include!("gpu.rs");
        unsafe extern "C" { fn cuCtxSetCurrent(context: usize) -> i32; }
        fn main() {
            std::thread::scope(|scope| for i in 0..9 { scope.spawn(move || unsafe {
                if i % 3 > 0 { cuCtxSetCurrent(i % 3 + 1); }
                let on = launch::Launch { grid: [1, 0, 0], block: [2, 0, 3], shared_bytes: 60000, stream: 5 as _ };
                let error = launch::ops::scale(on, std::ptr::null_mut(), 2.0, i as i32).err();
                let no_image = "CUDA_ERROR_NO_BINARY_FOR_GPU: GPU 2 is sm_75, and ops was built as ptx for sm_80";
                assert!(error.iter().all(|error| error.to_string().starts_with(no_image)));
                println!("status {}", error.map_or(0, |error| error.status));
            }); })
        }
    """,
    "main.zig": """
        const std = @import("std");
        const gpu = @import("gpu.zig");
        extern fn cuCtxSetCurrent(context: *anyopaque) c_int;
        fn work(i: usize) void {
            if (i % 3 > 0) _ = cuCtxSetCurrent(@ptrFromInt(i % 3 + 1));
            const on: gpu.Launch = .{ .grid = .{ 1, 0, 0 }, .block = .{ 2, 0, 3 }, .shared_bytes = 60000, .stream = @ptrFromInt(5) };
            gpu.ops.launch(.scale, on, .{ null, 2, @intCast(i) }) catch |failure| {
                _ = std.c.printf(if (failure == error.NoImageForGpu) "status 209\\n" else "other\\n");
                return;
            };
            _ = std.c.printf("status 0\\n");
        }
        pub fn main() !void {
            var threads: [9]std.Thread = undefined;
            for (&threads, 0..) |*each, i| each.* = try std.Thread.spawn(.{}, work, .{i});
            for (threads) |each| each.join();
        }
    """,
}


def parameters(project, manifest="gpu.json"):
    modules = json.loads((project / manifest).read_text())["modules"]
    entries = (entry for module in modules for entry in module["entries"])
    return {each["name"]: [tuple(one.values()) for one in each["parameters"]] for each in entries}


def zig_build(driver):
    return [*zig_command(), "build-exe", "main.zig", "-lc", f"-L{driver}", "-lcuda"]


@pytest.mark.long
@pytest.mark.parametrize("main", THREADS)
def test_threads_on_several_gpus(launching, driver, main):
    launching.write("ops.cu", SCALE)
    launching.write(main, THREADS[main])
    suffix = {"main.cpp": "h", "main.rs": "rs", "main.zig": "zig"}[main]
    launching.sconstruct(f"env.CudaEmbed('gpu.{suffix}', 'ops.cu', launch=True)", CUDA_ARCHS="80 90")
    launching.scons("-j2")
    if suffix == "h":
        succeed(launching, "g++", "-std=c++11", *STRICT, main, "-o", "main", "-pthread", "-ldl")
    else:
        succeed(
            launching,
            *(zig_build(driver) if suffix == "zig" else [*rustc_command(), main, f"-L{driver}", "-lcuda"]),
        )
    printed = succeed(launching, "./main", STANDIN_GPUS="86 90 75", STANDIN_VERBOSE="1").splitlines()
    launched = "launch scale of {} on GPU {}: 1 1 1, 2 1 3, 60000 bytes, stream 5"
    each = [launched.format(80, 0), launched.format(90, 1), "status 0", "status 0", "status 209"]
    assert sorted(printed) == sorted(["load ptx 80", "load ptx 90", *each * 3])


@pytest.mark.long
def test_a_wrong_argument_does_not_compile(launching):
    more = "namespace c10 { struct Half { short bits; }; } enum Long : long {}; __global__ void third(c10::Half*, Long) {}"
    pair = "#include <cuda_fp16.h>\nstruct Pair { int a, b; };\n"
    launching.write(
        "ops.cu",
        f"{pair}{SCALE}__global__ void other(Pair pair, __half half, bool flag, __half* x) {{}}{more}",
    )
    launching.sconstruct(
        "for name in ('gpu.cpp', 'gpu.rs', 'gpu.zig'): env.CudaEmbed(name, 'ops.cu', launch=True)"
    )
    launching.scons()
    in_cpp = """extern "C" {
        #include "gpu.h"
        }
        struct Pair { int a, b; } pair; struct Wide { int a[3]; } wide; struct __half { short bits; } half;
        struct Other { short bits; } other; float *x; const float *fixed; int *n; unsigned long size; gpu_launch on;
        int f() { return gpu_ops_launch_%s; }"""
    in_rust = 'include!("gpu.rs"); pub unsafe fn f(on: launch::Launch, x: *mut f32, n: *mut i32) { let _ = (x, n, launch::ops::%s); }'
    in_zig = """const gpu = @import("gpu.zig");
        export fn f(x: [*]f32, n: [*]i32) void { _ = .{ x, n }; gpu.ops.launch(%s) catch {}; }"""
    on = ".{ .grid = .{ 1, 1, 1 }, .block = .{ 1, 1, 1 } }"
    languages = [
        (
            "f.cpp",
            in_cpp,
            ["g++", "-fsyntax-only"],
            ["scale(on, x, 2.0, size)", "other(on, pair, half, true, &half)", "third(on, &other, 1L)"],
            ["scale(on, n, 2, 3)", "scale(on, fixed, 2, 3)", "scale(on, x, 2, 3.5)", "scale(on, x, 2)"]
            + ["other(on, wide, half, 1, 0)", "other(on, 2.0, half, 1, 0)", "other(on, pair, other, 1, 0)"]
            + [
                "other(on, pair, half, x, 0)",
                "other(on, pair, half, 1, x)",
                "third(on, x, 1L)",
                "third(on, 0, 2.5)",
            ],
        ),
        (
            "f.rs",
            in_rust,
            [*rustc_command(), "--crate-type=lib", "--emit=metadata"],
            ["scale(on, x, 2.0, 3)"],
            ["scale(on, n, 2.0, 3)", "scale(on, x, 2.0, 3.5)"],
        ),
        (
            "f.zig",
            in_zig,
            [*zig_command(), "build-obj", "-fno-emit-bin", "-lc"],
            [f".scale, {on}, .{{ x, 2, 3 }}"],
            [
                f".scale, {on}, .{{ n, 2, 3 }}",
                f".scale, {on}, .{{ x, 2, 3.5 }}",
                f".scal, {on}, .{{ x, 2, 3 }}",
            ],
        ),
    ]
    for name, text, compiler, right, wrong in languages:
        for call in (*right, *wrong):
            launching.write(name, text % call)
            run = launching.run(*compiler, name)
            assert (run.status == 0) == (call in right), (call, run.output)


@pytest.mark.long
@pytest.mark.core
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ptx", {}),
        ("ptx", {"CUDA_REUSE": False, "CUDA_RDC": True}),
        pytest.param("cubin", {"CUDA_REUSE": False}, marks=pytest.mark.slow),
        pytest.param("cubin", {"CUDA_LINEINFO": True}, marks=pytest.mark.slow),
        pytest.param("fatbin", {"CUDA_ARCHS": "80 90+PTX"}, marks=pytest.mark.slow),
        pytest.param("fatbin", {"CUDA_ARCHS": "80 90+PTX", "NVCCFLAGS": "--keep"}, marks=pytest.mark.slow),
    ],
)
def test_every_kind_of_image_has_its_types_and_the_same_bytes(project, kind, settings):
    project.write("ops.cu", SCALE + TEMPLATE)
    project.sconstruct(
        f"env.CudaEmbed('gpu.json', 'ops.cu', kinds='{kind}', launch=ARGUMENTS['launch'])", **settings
    )
    project.scons("launch=0")
    before = json.loads((project / "gpu.json").read_text())["modules"][0]
    assert "parameters" not in before["entries"][0]
    project.scons("launch=1")
    assert parameters(project) == {
        "_Z4fillIfLi32EEvPT_S0_": [("float*", 8, 8), ("float", 4, 4)],
        "scale": [("float*", 8, 8), ("float", 4, 4), ("int", 4, 4)],
        "v5scale": [("int*", 8, 8), ("int", 4, 4), ("int", 4, 4)],
    }
    assert json.loads((project / "gpu.json").read_text())["modules"][0]["images"] == before["images"]
    assert project.is_up_to_date("launch=1")


@pytest.mark.long
def test_edits_and_the_cache_dir(launching, tmp_path):
    launching.write("ops.cu", 'extern "C" __global__ void scale(int* x) { *x = 1; }\n')
    launching.write(
        "main.c",
        '#include "gpu.h"\nint main(void) { return gpu_ops_launch_scale((gpu_launch){{1}, {1}}, 0); }',
    )
    launching.sconstruct(f"""
        CacheDir({str(tmp_path / "cache")!r})
        env.Program('app', ['main.c', env.CudaEmbed('gpu.c', 'ops.cu', launch=True)])
    """)
    assert "-ldl" in launching.scons().output and launching.run("./app").status == 0
    assert launching.run("./app", STANDIN_GPUS="75").status == 209
    launching.write("ops.cu", 'extern "C" __global__ void scale(int* x) { *x = 2; }\n')
    assert "main.c" not in launching.scons().output
    image = (launching / "ops.sm_80.ptx").read_bytes()
    launching.write("ops.cu", 'extern "C" __global__ void scale(unsigned* x) { *x = 2; }\n')
    launching.scons()
    assert (launching / "ops.sm_80.ptx").read_bytes() == image
    assert "(gpu_launch on, unsigned int *a1)" in (launching / "gpu.h").read_text()
    other = second_checkout(launching, tmp_path)
    other.write(
        "SConstruct", (other / "SConstruct").read_text() + "env.CudaEmbed('gpu.json', 'ops.cu', launch=True)"
    )
    assert other.scons().compiled == [] and parameters(other) == {"scale": [("unsigned int*", 8, 8)]}


@pytest.mark.long
def test_images_from_elsewhere_are_checked_as_far_as_they_tell(launching, nvcc):
    launching.write("ops.cu", SCALE + TEMPLATE)
    for kind in ("ptx", "cubin"):
        succeed(launching, nvcc, f"-{kind}", "-arch=sm_80", "ops.cu", "-o", f"as_{kind}.{kind}")
    launching.write(
        "k.zig", "export fn k(x: [*]addrspace(.global) f32, a: f32) callconv(.kernel) void { x[0] = a; }"
    )
    launching.sconstruct(f"""
        env['ZIG'] = {zig_command()}
        for name in ('gpu.py', 'gpu.h', 'gpu.rs', 'gpu.zig'):
            env.CudaEmbed(name, ['as_ptx.ptx', 'as_cubin.cubin', 'k.zig'], launch=True)
        env.CudaEmbed('gpu.json', 'as_cubin.cubin', launch=True)
    """)
    assert "parameters of scale in as_cubin are not known" in launching.scons().output
    assert parameters(launching)["scale"] == [(None, 8, None), (None, 4, None), (None, 4, None)]
    launching.write(
        "main.py",
        """
        from ctypes import c_void_p
        from gpu import kernels as k
        k.as_ptx.scale[1, 1](c_void_p(16), 2, 3)
        k.as_cubin.scale[1, 1](None, 2.0, -1)
        for kernel, arguments in (
            (k.as_ptx.scale, (None, 2, 3.0)), (k.as_cubin.fill_float_32, (5, 1)), (k.k.k, (None, None))
        ):
            try:
                kernel[1, 1](*arguments)
            except TypeError as error:
                print(error)
        """,
    )
    assert succeed(launching, sys.executable, "main.py", STANDIN_SIZES="scale 8 4 4").splitlines() == [
        "scale 1000000000000000 00000040 03000000",
        "scale 0000000000000000 00000040 ffffffff",
        "scale: argument 3 (4 bytes) must be an integer, not float.",
        "fill<float, 32>: argument 1 (float*) must be a GPU array, None or a ctypes.c_void_p, not int.",
        "k: argument 2 (4 bytes) must be a real number, not NoneType.",
    ]
    launching.write(
        "f.cpp",
        '#include "gpu.h"\nint f(gpu_launch on, float *x) { return gpu_as_cubin_launch_scale(on, x, 2.f, 3); }',
    )
    succeed(launching, "g++", "-c", *STRICT, "f.cpp")
    succeed(launching, "gcc", "-c", "-std=c99", *STRICT, "-x", "c", "gpu.h", "-o", "unused")
    succeed(launching, *rustc_command(), "--crate-type=lib", "--emit=metadata", "gpu.rs")


@pytest.mark.long
def test_a_stub(launching, driver, nvcc):
    launching.write("ops.cu", SCALE)
    succeed(launching, nvcc, "-ptx", "-arch=sm_80", "ops.cu", "-o", "known.ptx")
    launching.sconstruct("""
        for name in ('gpu.py', 'gpu.c', 'gpu.rs', 'gpu.zig'):
            env.CudaEmbed(name, ['ops.cu', 'known.ptx'], launch=True, enabled=False)
        env.Program('app', ['main.c', 'gpu.c'])
    """)
    call = "gpu_known_launch_scale((gpu_launch){{1}, {1}}, (gpu_integer8){.as_pointer = 0}, 2, 3)"
    launching.write("main.c", f'#include "gpu.h"\nint main(void) {{ return {call}; }}')
    launching.scons(NVCC="/no/such/nvcc")
    message = "scale cannot be launched. The kernels are disabled in this build."
    assert (run := launching.run("./app")).status == 209 and message in run.output
    assert (
        message
        in launching.run(sys.executable, "-c", "import gpu; gpu.kernels.ops.scale[1, 1](None, 2, 3)").output
    )
    call = "launch::known::scale(launch::Launch::new(1, 1), 0, 2.0, 3)"
    launching.write(
        "main.rs", f'include!("gpu.rs"); fn main() {{ print!("{{}}", unsafe {{ {call} }}.unwrap_err()) }}'
    )
    succeed(launching, *rustc_command(), "main.rs")
    assert succeed(launching, "./main") == message
    launching.write(
        "main.zig",
        """const gpu = @import("gpu.zig");
        const on: gpu.Launch = .{ .grid = .{ 1, 1, 1 }, .block = .{ 1, 1, 1 } };
        pub fn main() !void {
            gpu.known.launch(.scale, on, .{ 0, 2, 3 }) catch try gpu.ops.launch(.scale, on, .{ null, 2, 3 });
        }""",
    )
    succeed(launching, *zig_command(), "build-exe", "main.zig")
    assert "error: Unavailable" in launching.run("./main").output


def test_a_kernel_whose_parameters_differ_by_architecture(project):
    project.write(
        "ops.cu",
        '#if __CUDA_ARCH__ >= 900\n#define T int\n#else\n#define T float\n#endif\nextern "C" __global__ void k(T*) {}',
    )
    project.sconstruct("env.CudaEmbed('gpu.py', 'ops.cu', launch=True)", CUDA_ARCHS="80 90")
    assert (
        "one launcher cannot serve both k(float*) with 8 bytes in ops.sm_80.ptx and k(int*)"
        in project.fails("-j2")
    )


@pytest.mark.long
def test_the_examples_in_the_manual(launching, driver):
    launching.write("ops.cu", example("launching.md", "ops.cu"))
    launching.sconstruct(
        example("launching.md", "embed")
        + "for each in ('py', 'rs', 'zig'): env.CudaEmbed('gpu.' + each, 'ops.cu', launch=True)"
    )
    launching.write(
        "main.c",
        '#include "gpu.h"\nint main(void) {\nfloat *x = 0; int n = 1000;\n'
        + example("launching.md", "c")
        + "return status; }",
    )
    launching.write(
        "main.rs",
        'include!("gpu.rs");\nfn main() -> Result<(), launch::Error> {\nlet (x, n) = (std::ptr::null_mut(), 1000);\n'
        + example("launching.md", "rust")
        + "Ok(()) }",
    )
    launching.write(
        "main.zig",
        'const gpu = @import("gpu.zig");\npub fn main() !void {\nconst x = null; const n = 1000;\n'
        + example("launching.md", "zig")
        + "const module = try gpu.ops.load();\ntry module.launch(.scale, on, .{ x, 2, n }); }",
    )
    launching.scons()

    def launches(*argv):
        return succeed(launching, *argv, STANDIN_VERBOSE="1").count(
            "launch scale of 80 on GPU 0: 4 1 1, 256 1 1"
        )

    assert (
        launches("./app")
        == launches(sys.executable, "-c", "x, n = None, 1000\n" + example("launching.md", "python"))
        == 1
    )
    succeed(launching, *rustc_command(), "main.rs")
    assert launches("./main") == 1
    succeed(launching, *zig_build(driver))
    assert launches("./main") == 2
