"""Reading `ptxas -v`, and the budget check."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scons_nvcc.cuda.measures import KernelResources
from scons_nvcc.cuda.resources import Budgets, budget_faults, is_device_function, split_report

SOURCE = """
__device__ __noinline__ void hungry(float* x) {
  float a[64];
  _Pragma("unroll") for (int i = 0; i < 64; i++) a[i] = x[i * threadIdx.x];
  __syncthreads();
  _Pragma("unroll") for (int i = 0; i < 64; i++) x[i] = a[i] * a[63 - i] * x[i + 3];
}
extern "C" __global__ void __launch_bounds__(1024, 2) tight(float* x) { hungry(x); }
extern "C" __global__ void tiled(float* x, int i) {
  int unused;
  __shared__ float tile[256];
  tile[threadIdx.x] = x[i];
  __syncthreads();
  *x = tile[i];
}
"""
ADVICE = "ptxas info    : (C7510) Potential Performance Loss: wgmma.mma_async instructions are serialized\n"

sizes = st.integers(0, 1 << 20)
symbols = st.text("abcXYZ019_$", min_size=1, max_size=12)
kernels = st.builds(
    KernelResources, symbols, st.sampled_from(["sm_80", "sm_90a"]), st.integers(1, 255), *[sizes] * 5
)
warnings = st.text(max_size=40).map(lambda text: f"k.cu(1): warning: {text.replace(chr(10), ' ')}\n")


def lines_of(kernel):
    return [
        f"ptxas info    : Compiling entry function '{kernel.name}' for '{kernel.arch}'",
        f"ptxas info    : Function properties for {kernel.name}",
        f"    {kernel.stack} bytes stack frame, {kernel.spill_stores} bytes spill stores, "
        f"{kernel.spill_loads} bytes spill loads",
        f"ptxas info    : Used {kernel.registers} registers, used 1 barriers, {kernel.shared} bytes smem, "
        f"{kernel.constant // 2} bytes cmem[0], {kernel.constant - kernel.constant // 2} bytes cmem[2]",
        "ptxas info    : Compile time = 2.017 ms",
    ]


@pytest.mark.long
@pytest.mark.core
@pytest.mark.parametrize("flags", [[], ["-rdc=true"]], ids=["whole", "rdc"])
def test_the_real_report_is_read_for_every_architecture(nvcc, tmp_path, flags):
    (tmp_path / "k.cu").write_text(SOURCE)
    archs = ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90a,code=sm_90a"]

    def printed(*more):
        command = [nvcc, "-fatbin", *archs, *flags, *more, "k.cu"]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stderr

    found, rest = split_report(printed("-Xptxas=-v"))
    assert rest == printed() and '"unused"' in rest
    assert [(k.name, k.arch, k.shared) for k in found if not is_device_function(k)] == [
        ("tight", "sm_80", 0),
        ("tight", "sm_90a", 0),
        ("tiled", "sm_80", 1024),
        ("tiled", "sm_90a", 1024),
    ]
    # The kernel's own line says that it spills nothing.
    spilling = [(k.arch, is_device_function(k)) for k in found if k.spill_stores and "hungry" in k.name]
    assert spilling == [("sm_80", True), ("sm_90a", True)]


@pytest.mark.long
@given(st.lists(kernels, unique_by=lambda k: (k.name, k.arch)), st.sampled_from(["\n", "\r\n"]), st.data())
def test_kernels_and_warnings_are_told_apart(expected, newline, data):
    output, others = "ptxas info    : 0 bytes gmem" + newline, ""
    for kernel in expected:
        for line in lines_of(kernel):
            other = data.draw(st.sampled_from(["", ADVICE]) | warnings)
            output, others = output + line + newline + other, others + other
    assert split_report(output) == (tuple(sorted(expected, key=lambda k: (k.name, k.arch))), others)


FRAGMENTS = [
    *lines_of(KernelResources("k", "sm_80", 8, 4, 4)),
    "ptxas info    : 0 bytes gmem",
    "\n",
    "9" * 5000,
]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=8)).map("".join))
def test_any_text_loses_only_report_lines(output):
    _, rest = split_report(output)

    def foreign(text):
        return [line for line in text.split("\n") if line and not line.startswith(("ptxas info", " "))]

    assert foreign(rest) == foreign(output)


@pytest.mark.parametrize("filler", ["9", " ", " 1 bytes", "'", "\n", "ptxas info"])
def test_long_input_ends(filler):
    """A quadratic case would need hours."""
    lines = lines_of(KernelResources("k", "sm_80", 8))
    output = "".join(f"{line}\n{line[:cut]}{filler * 100_000}\n" for line in lines for cut in (0, 22, 42))
    assert "k" in {kernel.name for kernel in split_report(output)[0]}


def test_many_kernels():
    expected = [KernelResources(f"k{number:05}", "sm_80", 8) for number in range(20_000)]
    output = "".join(f"{line}\n" for kernel in expected for line in lines_of(kernel))
    assert split_report(output) == (tuple(expected), "")


def test_a_budget_is_the_most_that_is_allowed():
    kernel = KernelResources("_Z1kv", "sm_90", 64, spill_stores=8, spill_loads=12)
    assert budget_faults([kernel], Budgets(64, 12), {}) == budget_faults([kernel], Budgets(), {}) == []
    assert budget_faults([kernel], Budgets(63, 0), {"_Z1kv": "k()"}) == [
        "Kernel k() uses 64 registers on sm_90, over register_budget=63.",
        "Kernel k() spills 12 bytes on sm_90 (8 stored, 12 loaded), over spill_budget=0.",
    ]
