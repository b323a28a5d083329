"""CudaEmbed in real builds: inputs, rebuilds, fallbacks, disk mode, aliases and the manifest."""

import hashlib
import json
import re
import runpy
import shutil
import struct

import pytest

from support.consumers import succeed, zig_command
from support.docs import example
from support.project import Project, kernel

CHECKED_IN = ".version 8.0\n.target sm_75\n.visible .entry by_hand() { ret; }\n"
NO_TOOLKIT = {"NVCC": "/no/nvcc"}


def generated(project, name="gpu.py"):
    return runpy.run_path(str(project / name))


def images_of(project):
    modules = generated(project)["MODULES"].values()
    return {module.name: [f"{image.arch}.{image.kind}" for image in module.images] for module in modules}


def manifest_of(project, name="gpu.json"):
    return json.loads((project / name).read_text())


@pytest.mark.long
@pytest.mark.core
def test_the_manuals_example(project):
    project.write("kernels/scale.cu", kernel())
    project.write("main.c", example("embedding.md", "main"))
    project.sconstruct(example("embedding.md", "embed"))
    project.scons()
    assert succeed(project, "./app") == "cubin for sm_80\n"
    assert project.is_up_to_date()

    project.write("kernels/scale.cu", kernel(factor=3))
    output = project.scons().output
    assert "-o gpu.o" in output and "-o app" in output and "-o main.o" not in output

    project.scons("-c")
    left = {path.name for path in project.folder.rglob("*") if path.is_file()}
    assert left == {"SConstruct", ".sconsign.dblite", "main.c", "scale.cu"}


@pytest.mark.long
def test_any_mix_of_inputs_under_the_rules(project):
    for name in ("a", "b", "c", "hopper"):
        project.write(f"{name}.cu", kernel(name))
    project.write("vendor/d.ptx", CHECKED_IN)
    project.sconstruct("""
        from pathlib import Path
        env.CudaRule('a.cu', archs='86 90a')
        env.CudaRule('hopper.cu', supports='sm_90a')
        inputs = [[env.Fatbin('a.cu'), env.Cubin('b.cu')], 'b.cu', Path('vendor/d.ptx'), 'hopper.cu']
        inputs += [env.PTX('half', 'c.cu', CPPDEFINES=['HALF']), env.PTX('b.cu')]
        env.CudaEmbed('gpu.py', inputs, names={'hopper.cu': 'h', Path('vendor/d.ptx'): 'theirs'})
        """)
    project.scons()
    assert images_of(project) == {
        "a": ["sm_86,sm_90a.fatbin"],
        "b": ["sm_80.ptx", "sm_80.cubin"],
        "half": ["sm_80.ptx"],
        "theirs": ["sm_75.ptx"],
    }
    gpu = generated(project)
    assert [module.entries for module in gpu["MODULES"].values()] == [("a",), ("b",), ("c",), ("by_hand",)]
    assert gpu["A"] == (project / "a.fatbin").read_bytes()
    kinds = [getattr(gpu["select"]("a", *cc), "kind", None) for cc in [(8, 0), (8, 9), (9, 0), (10, 0)]]
    assert kinds == [None, "fatbin", "fatbin", None]


@pytest.mark.long
def test_each_argument_and_input_is_signed(project):
    for name in ("a/k", "b/k", "c"):
        project.write(f"{name}.ptx", CHECKED_IN)
    contents = set()
    for arguments in [
        "'a/k.ptx'",
        "'a/k.ptx', symbol='{NAME}_PTX'",
        "'a/k.ptx', symbol='{NAME}_PTX', getter='get_{name}'",
        "'a/k.ptx', mode='disk'",
        "'a/k.ptx', mode='disk', directory='#lib'",
        "'c.ptx'",
        "'c.ptx', names={'c.ptx': 'other'}",
        "['a/k.ptx', 'b/k.ptx']",
    ]:
        project.sconstruct(f"env.CudaEmbed('gpu.py', {arguments}, CUDAEMBEDCOMSTR='Embedding $TARGET')")
        output = project.scons().output
        assert "Embedding gpu.py" in output
        contents.add((project / "gpu.py").read_bytes())
    assert len(contents) == 8
    assert "a/k.ptx is a_k, b/k.ptx is b_k" in output
    assert project.is_up_to_date()


@pytest.mark.long
def test_the_same_bytes_in_every_checkout(project, tmp_path, user_cache):
    project.write("src/a.cu", "namespace { __global__ void hidden() {} }\nvoid* p = (void*)hidden;\n")
    project.write("src/b.ptx", CHECKED_IN)
    project.sconstruct("""
        env.VariantDir('out', 'src', duplicate=False)
        for suffix in ('c', 'rs', 'zig', 'py', 'json'):
            env.CudaEmbed('out/gpu.' + suffix, ['out/a.cu', 'out/b.ptx'])
        """)
    other = Project(shutil.copytree(project.folder, tmp_path / "deeper/elsewhere"), user_cache)
    project.scons(PYTHONHASHSEED="1")
    other.scons(PYTHONHASHSEED="2")
    ours, theirs = (
        {path.name: path.read_bytes() for path in p.folder.glob("out/gpu.*")} for p in (project, other)
    )
    assert len(ours) == 6 and ours == theirs


@pytest.mark.long
@pytest.mark.parametrize("duplicate", [False, True])
def test_the_manifest(project, duplicate):
    source = '#include "made.h"\n#include "a.h"\n__global__ void twice(int* x) { *x *= 2; }\n'
    project.write("src/k.cu", source)
    project.write("src/a.h", "#define TEXT(x) #x\n#define NAME(x) TEXT(x.h)\n#include NAME(hidden)\n")
    project.write("src/hidden.h", "")
    project.write("src/later.h", "")
    project.write("made.in", "")
    project.sconstruct(f"""
        env.VariantDir('out', 'src', duplicate={duplicate})
        env.Command('gen/made.h', 'made.in', Copy('$TARGET', '$SOURCE'))
        env.CudaEmbed('gpu.json', 'out/k.cu', CPPPATH=['gen'])
        """)
    project.scons()
    manifest, ptx = manifest_of(project), (project / "out/k.sm_80.ptx").read_bytes()
    assert (manifest["version"], manifest["available"], manifest["message"]) == (1, True, "")
    assert f"V{manifest['toolkit']['version']}" in succeed(project, manifest["toolkit"]["nvcc"], "--version")
    image = {"path": "out/k.sm_80.ptx", "arch": "sm_80", "kind": "ptx", "size": len(ptx)}
    assert manifest["modules"] == [
        {
            "name": "k",
            "source": "src/k.cu",
            "entries": [{"name": "_Z5twicePi", "demangled": "twice(int*)"}],
            "images": [{**image, "sha256": hashlib.sha256(ptx).hexdigest()}],
        }
    ]
    assert manifest["files"] == ["SConstruct", "made.in", "src/a.h", "src/hidden.h", "src/k.cu"]
    assert {"CUDA_COMPUTE_CAP", "CUDA_HOME", "PATH"} <= set(manifest["variables"])
    assert project.is_up_to_date()

    project.write("src/hidden.h", '#include "later.h"\n')
    project.scons()
    assert (project / "out/k.sm_80.ptx").read_bytes() == ptx
    assert "src/later.h" in manifest_of(project)["files"]


def cached(project):
    return [path.read_bytes() for path in project.folder.glob("cache/*/*")]


@pytest.mark.long
def test_a_missing_toolkit_gives_a_stub_until_it_appears(project):
    project.write("kernels/scale.cu", kernel())
    project.sconstruct("CacheDir('cache')\n" + example("embedding.md", "fallback"))
    for missing in (NO_TOOLKIT, NO_TOOLKIT, {"NVCC": None, "CUDA_HOME": "/no/cuda"}):
        assert "warning: gpu.py is a stub" in project.scons(**missing).output
        gpu = generated(project)
        assert (gpu["AVAILABLE"], gpu["SCALE"]) == (False, b"") and "/no/" in gpu["MESSAGE"]
    assert not cached(project)

    assert "warning" not in project.scons().output
    assert generated(project)["AVAILABLE"] and images_of(project) == {"scale": ["sm_80.ptx"]}
    assert project.is_up_to_date()

    project.write("kernels/scale.cu", "mistake")
    assert "kernels/scale.cu" in project.fails()
    project.scons(**NO_TOOLKIT)
    assert not generated(project)["AVAILABLE"]


@pytest.mark.long
def test_any_error_gives_a_stub_until_it_is_fixed(project):
    project.write("good.cu", kernel("good"))
    project.write("bad.cu", '#include "flaw.h"\n' + kernel("bad"))
    project.write("flaw.h", '#error "*/ ??/ \\ quoted"\n')
    project.sconstruct("""
        CacheDir('cache')
        for target in ('gpu.py', 'gpu.c', 'gpu.json'):
            env.CudaEmbed(target, ['good.cu', 'bad.cu'], fallback='any-error')
        """)
    project.scons()
    again = project.scons()
    assert "warning: gpu.py is a stub" in again.output and again.compiled == [".any-error/bad.sm_80.ptx"]
    gpu = generated(project)
    assert not gpu["AVAILABLE"] and '"*/ ??/ \\ quoted"' in gpu["MESSAGE"]
    assert (gpu["GOOD"], gpu["BAD"]) == (b"", b"")
    assert "flaw.h" in manifest_of(project)["files"]
    assert not any(b"quoted" in content or b"GPU_AVAILABLE" in content for content in cached(project))

    project.write("flaw.h", "")
    assert project.scons().compiled == [".any-error/bad.sm_80.ptx"]
    assert generated(project)["AVAILABLE"] and manifest_of(project)["available"]
    assert project.is_up_to_date()

    project.scons("arch=sm_11")
    assert "sm_11" in generated(project)["MESSAGE"]


@pytest.mark.parametrize("fallback", ["missing-toolkit", "any-error"])
def test_zig_kernels_need_no_toolkit_and_fall_back_without_zig(project, fallback):
    zig_command()
    source = "export fn twice(x: *addrspace(.global) f32) callconv(.kernel) void { x.* *= 2; }\n"
    project.write("k.zig", source)
    project.sconstruct(f"env.CudaEmbed('gpu.py', 'k.zig', fallback={fallback!r}, **ARGUMENTS)", **NO_TOOLKIT)
    assert "warning: gpu.py is a stub" in project.scons("ZIG=/no/zig").output
    assert "/no/zig" in generated(project)["MESSAGE"]
    project.scons()
    assert generated(project)["MODULES"]["k"].entries == ("twice",)


def test_without_a_fallback_errors_stay_errors(project):
    project.write("k.cu", kernel())
    project.sconstruct("env.CudaEmbed('gpu.py', 'k.cu')")
    assert "/no/nvcc" in project.fails(**NO_TOOLKIT)
    assert not (project / "gpu.py").exists()
    project.sconstruct("env.CudaEmbed('gpu.py', 'k.cu', fallback='missing-toolkit')")
    assert "sm_11" in project.fails("arch=sm_11")


def test_disabled_starts_no_compiler(project):
    project.write("a/k.cu", "not CUDA")
    project.write("b/k.cu", "")
    project.write("nvcc", f"#!/bin/sh\ntouch {project / 'started'}\n").chmod(0o755)
    project.sconstruct(
        """
        CacheDir('cache')
        env.CudaEmbed('gpu.rs', ['a/k.cu', 'b/k.cu'], kinds='cubin', enabled=ARGUMENTS['cuda'])
        """,
        NVCC="./nvcc",
    )
    assert "warning" not in project.scons("cuda=no").output
    assert project.is_up_to_date("cuda=no") and not cached(project) and not (project / "started").exists()
    assert "pub const A_K: &[u8]" in (project / "gpu.rs").read_text()
    project.fails("cuda=yes")
    assert (project / "started").exists()


@pytest.mark.long
def test_in_disk_mode_an_edit_relinks_nothing(project):
    project.write("kernels/scale.cu", kernel())
    project.write("kernels/other-one.cu", kernel("other"))
    main = 'int main(void) { return puts(gpu_select("scale", 8, 0)->data) < 0; }'
    project.write("main.c", f'#include "gpu.h"\n#include <stdio.h>\n{main}\n')
    project.sconstruct(example("embedding.md", "disk"))
    assert project.scons("kernel-other_one").compiled == ["kernels/other-one.sm_80.ptx"]
    project.scons("app")
    before = succeed(project, project / "app", cwd="kernels")

    project.write("kernels/scale.cu", kernel(factor=3))
    run = project.scons("app")
    assert run.compiled == ["kernels/scale.sm_80.ptx"] and "gcc " not in run.output
    assert before != succeed(project, "./app") == (project / "kernels/scale.sm_80.ptx").read_text() + "\n"
    assert "/no/nvcc" in project.fails("kernel-scale", **NO_TOOLKIT)


@pytest.mark.parametrize(
    "arguments", ["", "mode='disk'", "fallback='missing-toolkit'", "fallback='any-error'"]
)
def test_checked_in_ptx_needs_no_toolkit_and_is_always_embedded(project, arguments):
    project.write("src/k.cu", "not compiled")
    checked_in = project.write("src/k.ptx", CHECKED_IN)
    project.sconstruct(f"""
        env.VariantDir('out', 'src')
        env.CudaRule('k.cu', prebuilt=True)
        env.CudaEmbed('gpu.py', 'out/k.cu', {arguments})
        """)
    project.scons(**NO_TOOLKIT)
    image = generated(project)["select"]("k", 9, 0)
    assert (image.arch, image.data, image.path) == ("sm_75", CHECKED_IN.encode(), None)
    project.scons("-c", **NO_TOOLKIT)
    assert checked_in.exists() and not (project / "gpu.py").exists()


@pytest.mark.parametrize(
    ("call", "said"),
    [
        ("'gpu.txt', 'k.ptx'", "suffix '.txt'. Use one of .h, .c"),
        ("['a.h', 'b.h'], 'k.ptx'", "one target"),
        ("'mine.c', 'k.ptx'", "would overwrite"),
        ("'gpu.h', 'folder'", "CudaSources"),
        ("'gpu.h', env.Object('k.cu')", "neither a kernel source"),
        ("'gpu.h', 'absent.ptx'", "absent.ptx"),
        ("'gpu.h', 'absent.cu', enabled=False", "absent.cu"),
        ("'gpu.h', 'k.cu', kinds=['cubins']", "Did you mean cubin?"),
        ("'gpu.h', 'k.cu', fallback='missing_toolkit'", "Did you mean missing-toolkit?"),
        ("'gpu.h', 'k.cu', simbol='x'", "Did you mean symbol?"),
        ("'gpu.h', 'k.ptx', symbol='{nam}'", "{name} or {NAME}"),
        ("'gpu.h', 'k.ptx', symbol='{name}', getter='{name}'", "both give the name"),
        ("'gpu.h', 'k.ptx', mode='disk', getter='get_{name}'", "has no constants"),
        ("'gpu.h', 'k.ptx', directory='lib'", "mode='disk'"),
        ("'gpu.h', env.PTX('k.cu'), fallback='any-error'", "Pass k.cu instead"),
        ("'gpu.h', 'k.ptx', names={'kk.ptx': 'x'}", "Did you mean k.ptx?"),
        ("'gpu.h', 'k.ptx', names={'folder': 'x'}", "not an input"),
        ("'gpu.h', 'k.ptx', names={'k.ptx': 'a-b'}", "'a-b' for k.ptx is invalid"),
        ("'gpu.h', ['a-b.ptx', 'a_b.ptx']", "a-b.ptx and a_b.ptx would both be named"),
        ("'gpu.h', ['k.ptx', 'k.sm_75.ptx']", "k.ptx and k.sm_75.ptx are both"),
    ],
)
def test_mistakes_are_named(project, call, said):
    for name in ("k.ptx", "k.sm_75.ptx", "a-b.ptx", "a_b.ptx", "k.cu", "mine.h", "folder/x"):
        project.write(name, CHECKED_IN)
    project.sconstruct(f"env.CudaEmbed({call})")
    assert said in project.fails()
    assert not (project / "gpu.h").exists() and (project / "mine.h").read_text() == CHECKED_IN


def test_the_advice_for_a_clash_works_in_any_script(graph):
    call = "Import('env')\nenv.CudaEmbed('gpu.py', 'message.ptx', {})"
    graph.write("sub/message.ptx", CHECKED_IN)
    graph.write("sub/SConscript", call.format(""))
    graph.sconstruct("SConscript('sub/SConscript', exports='env')")
    graph.write("sub/SConscript", call.format(re.search("names={.*}", graph.fails())[0]))
    graph.scons()
    assert list(generated(graph, "sub/gpu.py")["MODULES"]) == ["another_name"]


def test_entries_that_cannot_be_read_here_stay_out_of_a_cache(graph):
    member = struct.pack("<H2xIQI8xI8xQ8xQ", 1, 64, 8, 8, 80, 0x8000, 100) + b"not zstd"
    graph.write("k.fatbin", struct.pack("<I2xHQ", 0xBA55ED50, 16, len(member)) + member)
    graph.sconstruct("CacheDir('cache')\nenv.CudaEmbed('gpu.py', 'k.fatbin')")
    assert "entries may be missing" in graph.scons().output
    assert not cached(graph) and graph.is_up_to_date()


def test_too_much_is_refused_before_it_is_read(project):
    with open(project / "huge.cubin", "wb") as sparse:
        sparse.truncate(1100 << 20)
    project.sconstruct("""
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (600 << 20, 600 << 20))
        env.CudaEmbed('gpu.c', 'huge.cubin')
        """)
    output = project.fails()
    assert "at most 1024 MiB" in output and "huge.cubin alone has 1100" in output
