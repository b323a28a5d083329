"""Spellings, requests and `supports=`."""

import pytest

from scons_nvcc.base.errors import CudaError
from scons_nvcc.cuda.archs import runs_on
from scons_nvcc.cuda.request import ArchSettings, Available, resolve
from scons_nvcc.cuda.rules import narrowed, parse_support
from scons_nvcc.cuda.spellings import parse_arch

KNOWN = tuple(sorted(map(parse_arch, "75 80 86 89 90 90a 100 100a 100f 103 120 120a 121".split())))


def requested(archs="", gpus=(), **given):
    return resolve(ArchSettings(archs, **given), Available(KNOWN, "CUDA 13", lambda: gpus)).archs


def spelt(archs):
    return " ".join(arch.spelling for arch in archs)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("90 9.0 sm_90 SM90 90-real", "sm_90"),
        ("9.0A;sm_100f,", "sm_90a sm_100f"),
        (" '120' , \"8.0+PTX\" ;80", "sm_80+PTX sm_120"),
        ("compute_90 90-virtual", "compute_90"),
        ("compute_90 sm_90", "sm_90+PTX"),
        ("H100", "sm_90"),
        ("a100,A10", "sm_80 sm_86"),
        ("RTX 4090", "sm_89"),
        ("rtx3060ti; L4+PTX", "sm_86 sm_89+PTX"),
        ("NVIDIA GeForce RTX 5070 Ti, NVIDIA H100 80GB HBM3, NVIDIA A100-SXM4-40GB", "sm_80 sm_90 sm_120"),
        ("Tesla T4 RTX 6000 Ada Generation", "sm_75 sm_89"),
        ("Ada Lovelace", "sm_89+PTX"),
        ("8.6 +PTX 9.0 + ptx", "sm_86+PTX sm_90+PTX"),
        ("(8, 6)", "sm_86"),
        ("native 75", "sm_75 sm_86"),
        ("all-major", "sm_75 sm_80 sm_90 sm_100 sm_120+PTX"),
        ("ALL", "sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_103 sm_120+PTX sm_121"),
    ],
)
def test_spellings(text, expected):
    assert spelt(requested(text, gpus=[(8, 6)])) == expected


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("CUDA_COMPUTE_CAP", "90", "sm_90a"),
        ("CUDA_COMPUTE_CAP", "8.6", "sm_86"),
        ("CUDA_COMPUTE_CAP", "80,90", "sm_80 sm_90a"),
        ("CUDA_ARCHS", "86 90", "sm_86 sm_90"),
        ("CUDAARCHS", "80;86-real;90-virtual", "sm_80+PTX sm_86 compute_90"),
        ("TORCH_CUDA_ARCH_LIST", "Ampere;9.0a 12.0+PTX", "sm_80 sm_86+PTX sm_90a sm_120+PTX"),
    ],
)
def test_variables_are_read_as_their_owners_do(name, value, expected):
    assert spelt(requested(variables=((name, value),), gpus=[(7, 5)])) == expected


def test_arch_specific():
    assert spelt(requested("89 90 100f 120", specific=True)) == "sm_89 sm_90a sm_100f sm_120a"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"archs": "sm_80a"}, "Did you mean sm_80?"),
        ({"archs": "sm-90"}, "Did you mean sm_90?"),
        ({"variables": (("CUDA_COMPUTE_CAP", "8,9"),)}, "Write 8.9 for one GPU, or 80,90 for two."),
        ({"variables": (("CUDA_COMPUTE_CAP", "12,0"),)}, "Write 12.0 for one GPU"),
        ({"archs": "61"}, "has dropped that GPU"),
        ({"gpus": [(13, 0)]}, "use a newer toolkit, or the PTX of compute_120"),
        ({"archs": "native"}, "asks for 'native', but no GPU was found"),
        ({"gpus": [(8, 0)], "detect": False}, "Set CUDA_ARCHS"),
    ],
)
def test_mistakes(given, message):
    with pytest.raises(CudaError) as error:
        requested(**given)
    assert message in str(error.value)


@pytest.mark.parametrize("text", ["7.0", "10.1", "88", "H101", "B90", "sm_9", "RTX 4000", "A1000"])
def test_no_other_gpu_is_suggested(text):
    with pytest.raises(CudaError) as error:
        requested(text)
    assert "Did you mean" not in str(error.value)


@pytest.mark.parametrize(("known", "other"), [("sm_110", "sm_101"), ("sm_101", "sm_110")])
def test_thor_has_the_number_of_the_toolkit(known, other):
    available = Available((parse_arch("80"), parse_arch(known), parse_arch("121")), "CUDA", tuple)
    assert spelt(resolve(ArchSettings("Jetson Thor"), available).archs) == known
    with pytest.raises(CudaError, match=f"calls that GPU {known}"):
        resolve(ArchSettings(other), available)


@pytest.mark.parametrize(
    ("supports", "request_", "expected"),
    [
        ("sm_90a", "90", "sm_90a"),
        ("sm_90a", "90+PTX", "sm_90a"),
        ("sm_90a", "80 100", ""),
        ("sm_80", "86 90", "sm_80"),
        ("sm_80", "86+PTX", "sm_80+PTX"),
        ("8.0+PTX", "90", "compute_80"),
        ("8.0+PTX", "86", "sm_80"),
        ("sm_100f", "103 120", "sm_100f"),
        (">=A100", "75 86", "sm_86"),
        (">= sm_80", "75 86 90a 120+PTX", "sm_86 sm_90a sm_120+PTX"),
        (">=80 90a", "86 90", "sm_86 sm_90a"),
        ("80 86 90 90a", "89 90", "sm_86 sm_90a"),
    ],
)
def test_supports(supports, request_, expected):
    assert spelt(narrowed(requested(request_), parse_support(supports))) == expected


@pytest.mark.parametrize(
    ("image", "gpus"),
    [
        ("sm_86", "86 89"),
        ("compute_89", "89 90 100 103 120"),
        ("compute_90a", "90"),
        ("compute_100f", "100 103"),
    ],
)
def test_where_an_image_runs(image, gpus):
    every = "80 86 89 90 100 103 120".split()
    assert [gpu for gpu in every if runs_on(parse_arch(image), parse_arch(gpu).gpu)] == gpus.split()
