"""`register_budget=` and `spill_budget=` in real builds."""

import re

import pytest

from support.docs import example

HUNGRY = """
{head} void hungry(float* x) {{
  float a[64];
  _Pragma("unroll") for (int i = 0; i < 64; i++) a[i] = x[i * threadIdx.x];
  __syncthreads();
  _Pragma("unroll") for (int i = 0; i < 64; i++) x[i] = a[i] * a[63 - i] * x[i + 3];
}}
"""
BOUNDED = "__global__ __launch_bounds__(1024, 2)"
OVER = r"Kernel hungry\(float\*\) uses \d\d+ registers on sm_80, over register_budget=16"


@pytest.mark.long
@pytest.mark.core
def test_a_budget_fails_every_run_even_with_a_cache_and_changes_no_code(project, tmp_path):
    project.write("k.cu", HUNGRY.format(head="__global__"))
    project.sconstruct(f"""
        CacheDir({str(tmp_path / "cache")!r})
        if 'budget' in ARGUMENTS:
            env.CudaRule('k.cu', register_budget=int(ARGUMENTS['budget']), spill_budget=0)
        env.Object('k.cu')
    """)
    project.scons()
    unchecked = (project / "k.cu.o").read_bytes()
    for _ in range(2):
        assert re.search(OVER, project.fails("budget=16"))
        assert not (project / "k.cu.o").exists()
    project.scons("budget=255")
    assert (project / "k.cu.o").read_bytes() == unchecked


@pytest.mark.long
def test_the_documented_spill_budget_sees_into_a_function_that_is_not_inlined(project):
    caller = f"{BOUNDED} void caller(float* x) {{ hungry(x); }}"
    project.write("gemm_small.cu", HUNGRY.format(head="__device__ __noinline__") + caller)
    project.sconstruct(example("reports.md", "budgets"))
    assert re.search(
        r"Device function hungry\(float\*\) spills \d+ bytes on sm_80 .* spill_budget=0", project.fails()
    )


@pytest.mark.long
@pytest.mark.parametrize("call", ["PTX('k.cu')", "Object('k.cu', CUDA_RDC=True)"])
def test_other_outputs_are_checked_too(project, call):
    project.write("k.cu", HUNGRY.format(head="__global__"))
    project.sconstruct(f"env.CudaRule('k.cu', register_budget=16)\nenv.{call}")
    assert re.search(OVER, project.fails())


def test_a_budget_that_cannot_be_checked_says_so(project):
    project.write("k.cu", HUNGRY.format(head="__global__"))
    project.sconstruct(
        "env.CudaRule('k.cu', register_budget=16)\nenv.Fatbin('k.cu')", CUDA_ARCHS="compute_80"
    )
    assert "are not checked" in project.scons().output


def test_relocatable_code_is_checked_beside_resource_usage(project):
    project.write("k.cu", HUNGRY.format(head="__global__"))
    project.sconstruct(
        "env.CudaRule('k.cu', register_budget=16); env.Object('k.cu')",
        CUDA_RDC=True,
        NVCCFLAGS="--resource-usage",
    )
    assert re.search(OVER, project.fails())
