"""Seeded random edits, each held against plain nvcc: bytes, messages, status and the list of headers.

SCONS_NVCC_TEST_SEEDS asks for more seeds on the small file, and SCONS_NVCC_TEST_GGML for more ggml files.
"""

import os
import random
import shutil
import sys
from pathlib import Path

import pytest

from scons_nvcc.toolchain.locate import version_of
from support.edits import KINDS, check_edits, with_prelude
from support.phases import Compiler
from support.project import ROOT, need

SMALL = """\
#include <cstdio>

__global__ void direct(float* x) {
    x[0] = EditPair{x[1], x[2]}.get();
}

__global__ void indirect(float* x, int n) {
    float (EditPair::*get)() const = &EditPair::get;
    for (int i = 0; i < n; ++i) { if (x[i] < 0) break; x[i] += (EditPair{x[1], x[2]}.*get)(); }
}

void launch(float* x, int n) {
    for (int i = 0; i < n; ++i) { if (edit_count) break; direct<<<1, 32>>>(x); }
    edit_count = edit_line(n);

    edit_apply<<<1, 1>>>([=] __device__(float v) { return v * 2; }, 0);
    indirect<<<1, 32>>>(x, n);
}
"""
SETTINGS = [
    ((), {}),
    (("-O3", "-rdc=true"), {"archs": ("90a",)}),
    (("-rdc=true",), {"kind": "ptx"}),
    (("-Xcompiler=-Wall", "--use_fast_math"), {}),
    (("-O2",), {"archs": ("80", "90a")}),
    (("-g",), {}),
    (("-fmad=false",), {"kind": "cubin", "archs": ("90a",)}),
    (("-lineinfo",), {}),
]
EDITS_OF_A_SEED = 13
SEEDS = [
    pytest.param(seed, marks=[pytest.mark.core] if seed == 0 else [])
    for seed in range(int(os.environ.get("SCONS_NVCC_TEST_SEEDS", len(SETTINGS))))
]
GGML = """
    diagmask norm scale softcap clamp arange fill tsembd acc pad roll diag argmax pool2d gla wkv opt-step-sgd
    opt-step-adamw conv-transpose-1d add-id count-equal pad_reflect_1d conv2d-dw conv2d-transpose upscale
    cross-entropy-loss im2col sumrows snake col2im-1d rope softmax unary cpy getrows concat
""".split()


@pytest.fixture
def cc(nvcc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Compiler(nvcc, tmp_path)


def kinds_of(seed):
    """The seeds take turns at one shuffled list, so that together they make every kind."""
    kinds = random.Random(seed // len(SETTINGS)).sample(KINDS, len(KINDS))
    return [kinds[(seed * EDITS_OF_A_SEED + step) % len(kinds)] for step in range(EDITS_OF_A_SEED)]


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_edits_to_a_small_file(cc, seed):
    flags, shape = SETTINGS[seed % len(SETTINGS)]
    text, chance = with_prelude(SMALL), random.Random(seed)
    compiles = check_edits(cc, text, kinds_of(seed), chance, "--extended-lambda", *flags, **shape)
    if "-lineinfo" in flags:  # cicc runs whole, so it is reused only for the same text
        cc.write(cc.source, text)
        assert "cicc" in cc.check("--extended-lambda", *flags).reused
    else:
        assert any("cicc's optimiser" in each.reused for each in compiles)


@pytest.mark.slow
@pytest.mark.parametrize("name", GGML[: int(os.environ.get("SCONS_NVCC_TEST_GGML", "1"))])
def test_edits_to_ggml(cc, nvcc, tmp_path, monkeypatch, name):
    need(shutil.which("micromamba"), "micromamba")
    monkeypatch.setattr(sys, "path", [str(ROOT), *sys.path])
    from benchmarks.packages import GGML_FLAGS, copy_ggml

    cc.source, chance = f"src/ggml-cuda/{name}.cu", random.Random(name)
    flags = [*GGML_FLAGS[1:], *(f"-I{path}" for path in copy_ggml(tmp_path, version_of(nvcc, os.environ)[0]))]
    flags += chance.choice([[], [], ["-rdc=true"], ["-Xcompiler=-Wall"]])
    text, kinds = with_prelude(Path(cc.source).read_text()), [*chance.sample(KINDS, 3), "host code"]
    compiles = check_edits(
        cc, text, kinds, chance, *flags, archs=(chance.choice(["80", "90a", "100", "120"]),)
    )
    assert "cicc's optimiser" in compiles[-1].reused
