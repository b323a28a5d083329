"""PTX from .zig sources, through real builds."""

import importlib.util
import os
import re
import runpy
import sys
from pathlib import Path

import pytest

from support.docs import example
from support.project import Project, need

NO_TOOLKIT = {"NVCC": "/no/such/nvcc"}


def kernel(value, name="answer"):
    return f"export fn {name}(x: [*]addrspace(.global) u32) callconv(.kernel) void {{ x[0] = {value}; }}\n"


@pytest.fixture(scope="session")
def zig():
    wheel = need(importlib.util.find_spec("ziglang"), "the ziglang wheel")
    return os.environ.get("ZIG") or str(Path(wheel.origin).with_name("zig"))


@pytest.fixture
def plain(tmp_path, user_cache):
    project = Project(tmp_path / "project", user_cache)
    project.environ.update(NO_TOOLKIT)
    project.environ.pop("ZIG", None)
    return project


@pytest.fixture
def build(plain, zig):
    plain.environ["ZIG"] = zig
    return plain


def compiled(run):
    return sorted(re.findall(r"-femit-asm=([\w/.]+)", run.output))


def stored(build, name="k.sm_80.ptx"):
    """The number that the kernel writes."""
    return int(
        re.search(r"(?:mov\.[ub]32\s+%r\d+|st\.global\S+\s+\S+), (\d+);", (build / name).read_text())[1]
    )


def fake_zig(project, name, version, compile_with="exit 1"):
    path = project.write(name, f'#!/bin/sh\n[ "$1" = version ] && echo {version} && exit\n{compile_with}\n')
    path.chmod(0o755)
    return str(path)


def test_architectures_rules_and_modules_without_a_toolkit(build):
    build.write("src/k.zig", kernel('@import("outer").value + @import("build_options").sm_version'))
    build.write("src/hopper.zig", kernel(1))
    build.write("src/helper.zig", "// export fn no() void {}\npub fn help() void {}\n")
    build.write("lib/outer.zig", 'pub const value = @import("inner").value * 1000;\n')
    build.write("lib/inner.zig", 'pub const value = @import("build_options").sm_version;\n')
    build.sconstruct(
        """
        from pathlib import Path
        env['ZIG_MODULES'] = {'outer': Path('lib/outer.zig'), 'inner': File('lib/inner.zig')}
        env.VariantDir('build', 'src', duplicate=False)
        env.CudaRule('hopper.zig', supports='sm_90a')
        env.CudaKernelAliases(env.PTX(env.CudaSources('build', suffixes=['.zig'], kernels_only=True)))
        """,
        CUDA_ARCHS="sm_80 sm_90",
    )
    assert compiled(build.scons("kernel-hopper")) == ["build/hopper.sm_90a.ptx"]
    assert compiled(build.scons()) == ["build/k.sm_80.ptx", "build/k.sm_90.ptx"]
    assert [stored(build, f"build/k.sm_{number}.ptx") for number in (80, 90)] == [80080, 90090]
    assert ".target sm_90a" in (build / "build/hopper.sm_90a.ptx").read_text()
    assert build.is_up_to_date()
    build.scons("-c")
    assert not [path for path in (build / "build").rglob("*") if path.is_file()]


@pytest.mark.parametrize("duplicate", [False, True])
def test_an_edit_to_anything_reached_rebuilds_its_users(build, duplicate):
    files = {
        "src/k.zig": kernel('@import("sub/a.zig").value + @import("device").value'),
        "src/sub/a.zig": 'pub const value = @import("../b.zig").value + @embedFile("data").len;\n',
        "src/b.zig": 'pub const cycle = @import("sub/a.zig");\npub const value = 1000;\n',
        "src/sub/data": "1",
        "lib/device.zig": 'pub const value = @import("part.zig").value;\n',
        "lib/part.zig": "pub const value = 10;\n",
        "src/other.zig": kernel(1),
        "src/SConscript": "Import('env')\nenv.PTX(['k.zig', 'other.zig'])\n",
    }
    for name, text in files.items():
        build.write(name, text)
    build.sconstruct(
        f"SConscript('src/SConscript', exports='env', variant_dir='build', duplicate={duplicate})",
        ZIG_MODULES={"device": "#lib/device.zig"},
    )
    build.scons()
    for name, old, new, expected in [
        ("src/b.zig", "1000", "2000", 2011),
        ("src/sub/data", "1", "123", 2013),
        ("lib/part.zig", "10", "20", 2023),
    ]:
        before = (build / name).stat()
        # An old time would fool Zig's own cache.
        os.utime(
            build.write(name, files[name].replace(old, new)), ns=(before.st_atime_ns, before.st_mtime_ns)
        )
        assert compiled(build.scons()) == ["build/k.sm_80.ptx"]
        assert stored(build, "build/k.sm_80.ptx") == expected
    (build / "src/sub/data").unlink()
    assert "data" in build.fails()


@pytest.mark.long
def test_generated_imports_and_modules_are_built_first(build):
    build.write("k.zig", kernel('@import("made.zig").value + @import("made").value'))
    build.write("leaf.zig", "pub const value = 1000;\n")
    build.sconstruct(
        """
        env.Textfile('made.zig', ['pub const value = @import("leaf.zig").value;'])
        module = env.Textfile('gen/module.zig', ['pub const value = %s;' % ARGUMENTS.get('value', 1)])
        Default(env.PTX('k.zig', ZIG_MODULES={'made': module}))
        """
    )
    build.scons("-n")
    build.scons("-j2")
    assert stored(build) == 1001 and build.is_up_to_date()
    build.write("leaf.zig", "pub const value = 2000;\n")
    build.scons()
    assert stored(build) == 2001
    build.scons("value=2")
    assert stored(build) == 2002 and build.is_up_to_date("value=2")


def test_a_computed_embed_is_never_stale(build):
    build.write("k.zig", 'const name = "data";\n' + kernel('@embedFile(name ++ ".bin").len'))
    build.sconstruct("CacheDir('cache')\nenv.PTX('k.zig')")
    for size in (111, 222):
        build.write("data.bin", bytes(size))
        assert "compiled in every build" in build.scons().output
        assert stored(build) == size


def test_a_variant_folder_s_old_copy_is_never_used(build):
    build.sconstruct("env.VariantDir('out', 'src')\nenv.PTX('out/k.zig')")
    build.write(
        "src/k.zig", kernel(1) + 'const unused = @embedFile("gone");\nconst too = @embedFile("data");'
    )
    build.write("src/data", "")
    gone = build.write("src/gone", "")
    build.scons()
    gone.unlink()
    build.scons()
    build.write("src/k.zig", kernel('@embedFile("da" ++ "ta").len'))
    assert "duplicate=False" in build.fails()


def test_incremental_can_be_turned_off_after_the_call(build):
    build.write("k.zig", kernel(1))
    build.sconstruct("CacheDir('cache')\nenv.PTX('k.zig')\nenv['CUDA_INCREMENTAL'] = False")
    assert compiled(build.scons()) == compiled(build.scons()) == ["k.sm_80.ptx"]


@pytest.mark.long
def test_flags_and_the_version_are_signed_but_not_the_compiler_s_place(build, zig):
    build.write("k.zig", kernel('if (@import("builtin").omit_frame_pointer) 111 else 222'))
    build.sconstruct(
        """
        env.CudaRule('k.zig', flags=ARGUMENTS.get('rule', ''))
        env.PTX('k.zig', ZIGFLAGS=ARGUMENTS.get('flags', ''))
        """
    )
    for arguments, expected in [
        (["flags=-fomit-frame-pointer"], 111),
        (["rule=-fomit-frame-pointer"], 111),
        (["flags=-fno-omit-frame-pointer"], 222),
    ]:
        build.scons(*arguments)
        assert stored(build) == expected
    version = build.run(zig, "version").output.strip()
    assert build.is_up_to_date(*arguments, ZIG=fake_zig(build, "same", version))
    assert not build.is_up_to_date(*arguments, ZIG=fake_zig(build, "newer", "0.99.0"))


def test_odd_names_stay_text_and_give_the_same_bytes_anywhere(build):
    folders = ["plain", "-o d,d'é $x=`y`"]
    for folder in folders:
        build.write(f"{folder}/k.zig", kernel('@import("m").value'))
        build.write(f"{folder}/lib/m.zig", "pub const value = 111;\r\n")
    build.sconstruct(
        f"""
        for folder in map(Dir('.').Dir, {folders!r}):
            env.PTX(folder.File('k.zig'), ZIG_MODULES={{'m': folder.File('lib/m.zig')}})
        """
    )
    build.scons()
    assert len({(build / folder / "k.sm_80.ptx").read_bytes() for folder in folders}) == 1


def test_mistakes_are_named_and_leave_no_output(build):
    build.write("k.zig", kernel("missing"))
    build.sconstruct("env.PTX('k.zig')")
    assert "k.zig:1:" in build.fails()
    assert not (build / "k.sm_80.ptx").exists()
    build.write("k.zig", kernel(1))
    assert "does not know sm_99" in build.fails("arch=sm_99")
    build.sconstruct("env.PTX('k.zig', ZIG_MODULES={'m': 'absent.zig'})")
    build.write("k.zig", kernel('@import("m").value'))
    assert "absent.zig" in build.fails()


def test_ptxas_checks_the_result(build, nvcc):
    build.write("k.zig", 'export fn k() callconv(.kernel) void { asm volatile ("not_an_instruction;"); }\n')
    build.sconstruct("env.PTX('k.zig')", NVCC=nvcc)
    assert "not_an_instruction" in build.fails()
    assert not (build / "k.sm_80.ptx").exists()


def test_budgets_apply(build, nvcc):
    build.write("k.zig", kernel(1))
    build.sconstruct("env.CudaRule('k.zig', register_budget=ARGUMENTS['most'])\nenv.PTX('k.zig')", NVCC=nvcc)
    build.scons("most=64")
    assert "Kernel answer" in build.fails("most=1")


@pytest.mark.slow
def test_a_damaged_or_unusable_cache_costs_only_time(build, tmp_path):
    build.environ["SCONS_NVCC_CACHE"] = str(tmp_path / "cache")
    build.sconstruct("env.PTX('k.zig')")
    build.write("k.zig", kernel(111))
    build.scons()
    for path in (tmp_path / "cache").glob("zig-1/z/*"):
        with open(path, "r+b") as file:
            file.seek(100)
            file.write(b"\xfe" * 500)
    build.write("k.zig", kernel(222))
    build.scons()
    assert stored(build) == 222
    build.write("k.zig", kernel(333))
    build.scons(SCONS_NVCC_CACHE=None, XDG_CACHE_HOME=None, HOME=str(build / "k.zig/home"))
    assert stored(build) == 333


def test_the_wheel_is_the_last_resort(plain, zig):
    plain.write("k.zig", kernel(111))
    plain.sconstruct("env['ENV']['PATH'] = ''\nenv.PTX('k.zig')")
    plain.environ["SCONS_NVCC_TEST_PYTHON"] = sys.executable
    assert plain.run(sys.executable, "-m", "SCons", PATH="").status == 0
    assert stored(plain) == 111


@pytest.mark.long
def test_zig_beats_path_and_a_broken_version_is_named(plain):
    plain.write("k.zig", kernel(1))
    fake_zig(plain, "bin/zig", "0.16.0")
    path = f"{plain / 'bin'}{os.pathsep}{os.environ['PATH']}"
    plain.sconstruct("env.Textfile('other', ['a'])\nenv.PTX('k.zig', ZIG=ARGUMENTS.get('zig'))")
    assert re.search(r"Zig 0\.16\.0 .* is broken", plain.fails(PATH=path))
    assert "too old" in plain.fails(f"zig={fake_zig(plain, 'old zig', '0.13.0')}", PATH=path)
    assert "not a Zig compiler" in plain.fails(f"zig={fake_zig(plain, 'odd', 'hello')}", PATH=path)
    assert "ZIG is /no/zig" in plain.fails("zig=/no/zig", PATH=path)
    for harmless in ("-h", "-c", "other.txt"):
        plain.scons(harmless, "zig=/no/zig")


def test_a_compiler_that_writes_nothing_is_an_error(plain):
    plain.write("k.zig", kernel(1))
    plain.sconstruct("env.PTX('k.zig')", ZIG=fake_zig(plain, "idle", "0.15.2", "exit 0"))
    assert "k.sm_80.ptx" in plain.fails()


def test_without_zig_an_embed_can_fall_back(build, zig):
    build.write("k.zig", kernel(1))
    build.sconstruct("env.CudaEmbed('gpu.py', 'k.zig', fallback='missing-toolkit')")
    for named, available in [("/no/zig", False), (zig, True)]:
        build.scons(ZIG=named)
        assert runpy.run_path(build / "gpu.py")["AVAILABLE"] is available


@pytest.mark.parametrize("named", ["/no/zig", "/bin/true"])
def test_a_wrong_zig_gives_a_stub_where_no_architecture_is_known(plain, named):
    plain.write("k.zig", kernel(1))
    plain.sconstruct("env.CudaEmbed('gpu.py', 'k.zig', fallback='missing-toolkit')", CUDA_ARCHS="")
    plain.scons(ZIG=named)
    assert named in runpy.run_path(plain / "gpu.py")["MESSAGE"]


def test_an_embed_that_may_fall_back_shares_the_ptx(build, zig):
    build.write("src/k.zig", kernel(1))
    build.write("tools/zig", f'#!/bin/sh\nexec {zig} "$@"\n').chmod(0o755)
    embed = "env.CudaEmbed('gpu.py', 'k.zig', fallback='missing-toolkit')"
    build.write("src/SConscript", f"Import('env')\nenv.PTX('k.zig')\n{embed}")
    build.sconstruct("SConscript('src/SConscript', exports='env')", ZIG="tools/zig")
    assert compiled(build.scons()) == ["src/k.sm_80.ptx"]
    assert runpy.run_path(build / "src/gpu.py")["AVAILABLE"]


def test_a_kernel_s_own_error_is_not_taken_for_zig_s(build):
    build.write("k.zig", kernel('@compileError("unknown CPU")'))
    build.sconstruct("env.PTX('k.zig')")
    assert "k.zig:1:" in build.fails()


def test_the_examples_in_the_manual(build):
    build.write("src/scale.zig", kernel('@import("device").factor', "scale"))
    build.write("lib/device.zig", "pub const factor = 111;\n")
    build.sconstruct(example("building.md", "kernels"))
    build.scons()
    assert "Function = enum { scale }" in (build / "build/kernels.zig").read_text()

    build.write("src/scale.ptx", (build / "src/scale.sm_80.ptx").read_text().replace("111;", "222;"))
    build.sconstruct(example("building.md", "prebuilt") + example("building.md", "kernels"))
    assert compiled(build.scons(ZIG="/no/zig")) == []
    assert "222;" in (build / "build/kernels.zig").read_text()


@pytest.mark.parametrize(
    ("flag", "target"), [("--use_fast_math", "k.sm_80.ptx"), ("-fno-builtin", "c.sm_80.ptx")]
)
def test_a_flag_for_the_other_compiler_names_its_rule(build, nvcc, flag, target):
    build.write("k.zig", kernel(1))
    build.write("c.cu", "")
    build.sconstruct(f"env.CudaRule('*', flags=['{flag}']); env.PTX(['k.zig', 'c.cu'])")
    output = build.fails(target, NVCC=nvcc)
    assert f"CudaRule('*') in {build.folder} gives this file the flags {flag}" in output
    assert "narrow that rule's pattern" in output
