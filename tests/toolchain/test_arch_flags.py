"""`-arch`, `-code` and `-gencode` give the images that they give with plain nvcc."""

import random
import re
import subprocess

import pytest

from scons_nvcc.cuda.formats.fatbin import members
from scons_nvcc.cuda.formats.host_objects import device_code
from support.project import kernel


def planned_images(nvcc, words, folder):
    """Each image in nvcc's plan, with the PTX that it is made from. None if nvcc refuses the flags."""
    plan = subprocess.run([nvcc, "--dryrun", *words], cwd=folder, capture_output=True, text=True)
    if plan.returncode:
        return None
    source = {}
    for line in plan.stderr.splitlines():
        files = re.findall(r'"([^"]+\.(?:ptx|cubin|ltoir))"', line)
        if arch := re.search(r'cicc"? .* -arch (\w+)', line):
            source.update(dict.fromkeys(files, arch[1]))
        elif line.startswith("#$ ptxas") and files[1:]:
            source[files[1]] = source[files[0]]
    images = re.findall(r'kind=(\w+),sm=(\w+),file=([^"]+)', plan.stderr)
    assert images
    return {(kind, arch, source.get(file)) for kind, arch, file in images}


def random_flags(chance, known):
    def codes(virtual):
        real = [arch for arch in known if int(arch.rstrip("af")) >= int(virtual.rstrip("af"))][:3]
        names = [f"compute_{virtual}", f"lto_{virtual}", *(f"sm_{arch}" for arch in real)]
        return chance.sample(names, chance.randint(1, 2))

    flags, virtual = ["-rdc=true"], chance.choice(known)
    flags += chance.choice(
        [
            [],
            [f"-arch=sm_{virtual}"],
            [f"--gpu-architecture=compute_{virtual}"],
            ["-arch", f"compute_{virtual}", *(f"-code={code}" for code in codes(virtual))],
            [f"-arch=compute_{virtual}", "--gpu-code", ",".join(codes(virtual))],
            ["-arch=all-major"],
        ]
    )
    for virtual in chance.sample(known, chance.randint(len(flags) == 1, 2)):
        keywords = [f"arch=compute_{virtual}", f"code=[{','.join(codes(virtual))}]"]
        flags += ["-gencode", ",".join(chance.sample(keywords, 2))]
    return flags


@pytest.mark.core
def test_random_flags_give_the_images_of_plain_nvcc(project, nvcc):
    known = sorted(set(re.findall(r"'sm_(\d+[af]?)'", project.run(nvcc, "--help").output)))
    known = sorted(known, key=lambda arch: (int(arch.rstrip("af")), arch))
    project.write("k.cu", kernel())
    chance, expected = random.Random(12), {}
    while len(expected) < 30:
        flags = random_flags(chance, known)
        if images := planned_images(nvcc, ["-c", "k.cu", *flags], project.folder):
            expected[tuple(flags)] = images
    calls = (f"env.Object('k{n}', 'k.cu', NVCCFLAGS={list(flags)})\n" for n, flags in enumerate(expected))
    project.sconstruct("".join(calls), CUDA_ARCHS="")
    output = project.scons("-n").output
    printed = {
        int(re.search(r" -o k(\d+)", line)[1]): line.replace("'", "").split()[1:]
        for line in output.splitlines()
        if " -o k" in line
    }
    for index, (flags, images) in enumerate(expected.items()):
        if index in printed:
            assert planned_images(nvcc, printed[index], project.folder) == images, flags
        else:  # nvcc refuses sm_120 beside sm_120f too, but only in some orders
            assert f"k{index}.cu.o cannot be built: nvcc cannot put" in output
            cubins = {arch for kind, arch, _ in images if kind != "ptx"}
            assert any(f"{arch}f" in cubins for arch in cubins), flags


def images_in(path):
    found = members(device_code(path.read_bytes()).fatbin, with_lto=True)
    return sorted("lto" if each.is_lto else each.arch.spelling for each in found)


@pytest.mark.long
def test_machine_code_beside_lto_code_and_from_older_ptx(project):
    project.write("k.cu", kernel() + "int main() {}")
    project.sconstruct(
        """
        env.Program('app', 'k.cu', NVCCFLAGS='-rdc=true -gencode=arch=compute_80,code=[sm_80,lto_80]')
        env.Replace(NVCCFLAGS='-arch=compute_80 -code=sm_80 -code=sm_86')
        env.PTX('k.cu'); env.Cubin('k.cu')
        """,
        CUDA_ARCHS="",
    )
    run = project.scons()
    assert images_in(project / "k.cu.o") == ["lto", "sm_80"] and project.run("./app").status == 0
    assert {"k.sm_80.cubin", "k.sm_86.cubin", "k.sm_80.ptx"} <= set(run.compiled)
    assert "k.sm_86.ptx" not in run.compiled and "arch=compute_86" not in run.output


@pytest.mark.long
@pytest.mark.core
def test_arch_with_a_suffix_adds_plain_ptx_as_nvcc_does(project):
    project.write("k.cu", kernel())
    project.sconstruct("env.Object('k.cu'); env.PTX('k.cu')", CUDA_ARCHS="", NVCCFLAGS="-arch=sm_90a")
    assert project.scons().compiled == ["k.cu.o", "k.sm_90a.ptx"]
    project.run(project.environ["NVCC"], "-c", "-arch=sm_90a", "k.cu", "-o", "plain.o")
    assert images_in(project / "k.cu.o") == images_in(project / "plain.o")


@pytest.mark.long
def test_the_failure_of_that_plain_ptx_leads_to_the_fix(project):
    project.write("k.cu", '__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }')
    project.sconstruct("env.Object('k.cu')", CUDA_ARCHS="", NVCCFLAGS="-arch=sm_90a")
    assert "set CUDA_ARCHS='sm_90a' in place of that flag" in project.fails()
    project.sconstruct("env.Object('k.cu')", CUDA_ARCHS="sm_90a")
    project.scons()


def test_architectures_in_an_options_file_are_a_request(graph):
    graph.write("k.cu", "")
    graph.write("flags.txt", '-gencode "arch=compute_86,code=sm_86"\r\n-optf more.txt\n')
    graph.write("more.txt", '"-DKEPT=a b"')
    settings = {"CUDA_ARCHS": "", "CUDA_FALLBACK_ARCHS": "75", "NVCCFLAGS": "--options-file flags.txt"}
    graph.sconstruct("env.Object('k.cu'); env.PTX('k.cu')", **settings)
    run = graph.scons()
    assert run.compiled == ["k.cu.o", "k.sm_86.ptx"] and "sm_75" not in run.output
    assert "-optf more.txt" in run.output
    run = graph.scons("arch=80")
    assert run.compiled == ["k.cu.o", "k.sm_80.ptx"] and "code=sm_80 -gencode=arch=compute_86" in run.output
    assert "Building for sm_80, sm_86: CUDA_ARCHS is '80', and an options file" in run.output


@pytest.mark.parametrize(
    ("archs", "environ", "expected"),
    [
        ("", {"CUDAARCHS": "OFF"}, ["75"]),
        ("", {"CUDAARCHS": "false", "CUDA_COMPUTE_CAP": "9"}, ["90a"]),
        ("", {"CUDA_COMPUTE_CAP": "10"}, ["100a"]),
        ("Ampere;Hopper", {}, ["80", "86", "90"]),
    ],
)
def test_what_other_tools_take_is_taken(graph, archs, environ, expected):
    graph.write("k.cu", "")
    graph.sconstruct("env.PTX('k.cu')", CUDA_ARCHS=archs, CUDA_FALLBACK_ARCHS="75")
    assert graph.scons(**environ).compiled == [f"k.sm_{arch}.ptx" for arch in expected]
