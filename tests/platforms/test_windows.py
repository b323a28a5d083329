"""Real builds under Wine, with NVIDIA's nvcc.exe. LLVM's programs stand in for Microsoft's."""

import json
import os
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from scons_nvcc.cuda.formats import coff, cubin, fatbin
from support import platforms
from support.linking import TWICE, calls_twice, launched, main_calling
from support.project import ROOT, kernel, need
from support.wine import WindowsProject, start_wine

pytestmark = pytest.mark.windows

NO_GPU = "-1"
"""What a function of `launched` gives once the real runtime has looked for a driver."""
CLI = ("python", "-c", "import sys; from scons_nvcc.cli.main import main; sys.exit(main())")


@pytest.fixture
def windows(tmp_path, user_cache):
    need(platforms.is_ready(platforms.WINDOWS), "Wine's prefix, which `./dev test -m windows` makes,")
    start_wine()
    return WindowsProject(tmp_path / "my project", user_cache)


@pytest.fixture
def example(windows):
    """The checkout's example, less the kernels that need Microsoft's C++ library."""
    for name in ("SConstruct", "SConstruct.example"):
        shutil.copy(ROOT / name, windows.folder)
    needs_library = shutil.ignore_patterns("sort.cu", "reduce.cu", "normalize.cu", "wgmma_sm90.cu")
    shutil.copytree(ROOT / "examples/kernels", windows / "examples/kernels", ignore=needs_library)
    windows.write("examples/kernels/modern.cu", "static_assert(_MSVC_LANG >= 201703);\n" + kernel())
    return windows


def exported(source):
    return source.replace('extern "C" int', 'extern "C" __declspec(dllexport) int')


def linked_kernels(path):
    images = fatbin.members(coff.section(path.read_bytes(), b".nv_fatbin"))
    return {name for image in images for name in cubin.entries(image.payload) if name.endswith("_kernel")}


def test_the_readmes_library(example):
    example.scons("kernels")
    assert b"scale" in (example / "build/kernels.lib").read_bytes()


def test_the_readmes_ptx(example):
    example.scons("ptx", "arch=sm_90a")
    assert ".target sm_90a" in (example / "build/modern.sm_90a.ptx").read_text()
    assert ".entry scale" in (example / "build/kernels_ptx.h").read_text()


def test_installed_files_and_the_manifest_name_no_library_of_unix(windows):
    windows.write("k.cu", kernel())
    windows.sconstruct("""
        library = env.StaticLibrary('fast', 'k.cu')
        env.CudaInstall('stage', library)
        env.CudaEmbed('manifest.json', library)
    """)
    windows.scons()
    (library,) = json.loads((windows / "manifest.json").read_text())["libraries"]
    assert [each["name"] for each in library["needs"]] == ["cudart_static"]
    assert re.findall(r" -l(\S+)", (windows / "stage/lib/pkgconfig/fast.pc").read_text()) == [
        "fast",
        "cudart_static",
    ]
    config = (windows / "stage/lib/cmake/fast/fastConfig.cmake").read_text()
    assert "cudart_static.lib" in config and config.count("INTERFACE_LINK_LIBRARIES") == 1


def test_a_program_starts_and_the_next_build_does_nothing(windows):
    windows.write("src/a.cu", launched("a"))
    windows.write("main.c", main_calling("a"))
    windows.sconstruct("env.Program('app', ['main.c', 'src/a.cu'])")
    assert "scons-nvcc:" not in windows.scons().output  # such as a notice about SCons's own /TP
    assert windows.printed_by("app.exe") == [NO_GPU]
    assert sorted(os.listdir(windows / "src")) == ["a.cu", "a.cu.obj", "a.cu.obj.nvcc"]
    assert "The host compiler is MSVC" in (windows / "src/a.cu.obj.nvcc").read_text()
    assert windows.is_up_to_date()


def test_a_static_library_inside_a_program(windows):
    windows.write("a.cu", launched("a"))
    windows.write("main.c", main_calling("a"))
    windows.sconstruct(
        """
        env.StaticLibrary('lib dir/kernels', 'a.cu')
        env.Program('app', 'main.c', LIBS=['kernels'], LIBPATH=['lib dir'])
        env.Program('long', 'main.obj', LIBS=['kernels'], LIBPATH=['lib dir'], MAXLINELENGTH=20)
        env.Program('shared', 'main.obj', LIBS=['kernels.lib', 'cudart.lib'], LIBPATH=['lib dir'])
        """
    )
    (shared,) = re.findall("/OUT:shared.exe .*", windows.scons().output)
    assert "cudart_static" not in shared
    assert [windows.printed_by(f"{name}.exe") for name in ("app", "long", "shared")] == [[NO_GPU]] * 3


def test_a_dll_starts(windows):
    windows.write("a.cu", exported(launched("a")))
    windows.write("main.c", main_calling("a"))
    windows.sconstruct("env.SharedLibrary('a', 'a.cu'); env.Program('app', 'main.c', LIBS='a', LIBPATH='.')")
    windows.scons()
    assert windows.printed_by("app.exe") == [NO_GPU] and b"a.dll" in (windows / "app.exe").read_bytes()


def test_a_relocatable_static_library_inside_a_dll(windows):
    windows.write("a.cu", calls_twice("a") + TWICE)
    windows.write("door.c", "int a(int);\n__declspec(dllexport) int door(int x) { return a(x); }")
    windows.write("main.c", main_calling("door"))
    windows.sconstruct(
        """
        env.SharedLibrary('door', 'door.c', LIBS=env.StaticLibrary('kernels', 'a.cu'))
        env.Program('app', 'main.c', LIBS='door', LIBPATH='.')
        """,
        CUDA_RDC=True,
    )
    assert windows.scons().compiled == ["a.cu.obj", "door.dll.dlink.obj"]
    assert linked_kernels(windows / "door.dll.dlink.obj") == {"a_kernel"}
    assert windows.printed_by("app.exe") == [NO_GPU]


def test_a_device_link_across_files(windows):
    windows.write("a.cu", calls_twice("a"))
    windows.write("twice.cu", TWICE)
    windows.write("main.c", main_calling("a"))
    windows.sconstruct(
        """
        env.Append(CCFLAGS=['/MD'])
        twice = env.Object('a name that is long.obj', 'twice.cu', CXXFLAGS='/bigobj')
        env.StaticLibrary('built/twice', twice)
        env.Program('app', ['main.c', 'a.cu'], LIBS=['twice'], LIBPATH=['built'])
        Depends(env.Command('copy.lib', [], Copy('$TARGET', 'built/twice.lib')), 'built/twice.lib')
        env.CudaDeviceLink('foreign', ['a.cu.obj', 'copy.lib'])
        """,
        CUDA_RDC=True,
    )
    assert "-Xcompiler=/MD" in windows.scons().commands["app.exe.dlink.obj"]
    assert (
        linked_kernels(windows / "app.exe.dlink.obj")
        == linked_kernels(windows / "foreign.obj")
        == {"a_kernel"}
    )
    assert windows.printed_by("app.exe") == [NO_GPU]
    assert windows.is_up_to_date()


def test_one_source_in_a_static_and_a_shared_library(windows):
    windows.write("a.cu", 'extern "C" __declspec(dllexport) int a(int) { return KIND; }\n' + kernel())
    windows.write("main.c", main_calling("a"))
    windows.sconstruct(
        """
        env.Append(CXXFLAGS=['/DKIND=1'])
        env['SHCXXFLAGS'] = ['/DKIND=2']
        main = env.Object('main.c')
        env.Program('one', main, LIBS=env.StaticLibrary('static', 'a.cu'))
        env.Program('two', main, LIBS=env.SharedLibrary('shared', 'a.cu')[1])
        """
    )
    assert windows.scons().compiled == ["a.cu.obj", "a.shared.cu.obj"]
    assert (windows.printed_by("one.exe"), windows.printed_by("two.exe")) == (["1"], ["2"])


def test_embedded_images_are_read_back(windows):
    windows.write("k.cu", kernel())
    big = b".version 8.0\r\n.target sm_80\r\n" + '// "é" \\ ??/\r\n'.encode() * 6000
    windows.write("big.ptx", big)
    windows.write(
        "main.c",
        """
        #include "gpu.h"
        #include "old.h"
        #include <stdio.h>
        #define SAVE(image, name) fwrite(image->data, 1, image->size, fopen(name, "wb"))
        int main(void) {
            SAVE(gpu_select("k", 8, 0), "k.read");
            SAVE(gpu_select("big", 8, 0), "big.read");
            SAVE(old_select("big", 8, 0), "old.read");
        }
        """,
    )
    windows.sconstruct(
        """
        old = env.Clone(MSVC_VERSION='14.2').CudaEmbed('old.c', 'big.ptx')
        env.Program('app', ['main.c', env.CudaEmbed('gpu.c', [env.Cubin('k.cu'), 'big.ptx']), old])
        """
    )
    windows.scons()
    windows.printed_by("app.exe")
    assert (windows / "k.read").read_bytes() == (windows / "k.sm_80.cubin").read_bytes()
    assert (windows / "big.read").read_bytes() == (windows / "old.read").read_bytes() == big
    # Microsoft's limits, which the stand-in lacks: 16,380 for a piece, and before 2022 65,535 for them all.
    assert max(map(len, (windows / "gpu.c").read_text().splitlines())) < 16380
    assert sum(map(len, re.findall(r'"(?:\\.|[^"\\])*"', (windows / "old.c").read_text()))) < 65535


def test_header_edits_rebuild(windows):
    windows.write(
        "k.cu", b'#include "plain.h"\r\n#include NAME(hidden)\r\n' + kernel(factor="A * B").encode()
    )
    windows.write("names.h", "#define TEXT(x) #x\n#define NAME(x) TEXT(é/x.h)\n")
    windows.sconstruct("env.PTX('k.cu', CPPPATH=['my headers'], CCFLAGS=['/FI', File('names.h').abspath])")
    for plain, hidden, product in ((2, 3, "0f40C00000"), (4, 3, "0f41400000"), (4, 5, "0f41A00000")):
        windows.write("plain.h", f"#define A {plain}\r\n".encode())
        windows.write("my headers/é/hidden.h", f"#define B {hidden}\r\n".encode())
        assert windows.scons().compiled == ["k.sm_80.ptx"]
        assert product in (windows / "k.sm_80.ptx").read_text()
    assert windows.is_up_to_date()


def test_a_cachedir_serves_another_checkout(windows, tmp_path, user_cache):
    other = WindowsProject(tmp_path / "other", user_cache)
    for project in (windows, other):
        project.write("k.cu", kernel())
        project.sconstruct("env.CacheDir('../cache'); env.Object('k.cu')")
    assert windows.scons().compiled == ["k.cu.obj"]
    assert "Retrieved `k.cu.obj' from cache" in other.scons().output
    assert (other / "k.cu.obj").read_bytes() == (windows / "k.cu.obj").read_bytes()
    assert other.is_up_to_date()


def test_a_cu_sees_what_a_cpp_sees(windows):
    values = [
        r"\"text\"",
        r"\"two words\"",
        "a,b",
        "%OS%",
        "50%",
        r"\"C:\\dir\\\\\"",
        r"\"a\\\"b\"",
        "f(1,2)",
        "x^^y",
    ]
    folders = ["with space", "100%", "a,b", "a (x86)", "it's"]
    for number, folder in enumerate(folders):
        windows.write(f"{folder}/h{number}.h", f'puts("{number}");\n')
    body = "".join(f'#include "h{number}.h"\n' for number in range(len(folders)))
    body += "".join(f"puts(TEXT(V{number}));\n" for number in range(len(values) + 2))
    text = "#include <stdio.h>\n#define T(...) #__VA_ARGS__\n#define TEXT(...) T(__VA_ARGS__)\n"
    for name in ("cpp.cpp", "sub dir/50% cu.cu"):
        windows.write(name, f"{text}int main() {{\n{body}}}\n")
    windows.sconstruct(
        f"""
        env['ENV']['OS'] = 'expanded'
        env.Append(CPPPATH={folders!r}, CPPDEFINES={[(f"V{n}", value) for n, value in enumerate(values)]!r})
        env.Append(CCFLAGS=['/D', 'V{len(values)}=apart', '-DV{len(values) + 1}#sign'])
        env.Program('cpp', 'cpp.cpp')
        env.Program('cu', 'sub dir/50% cu.cu')
        """
    )
    windows.scons()
    seen = windows.printed_by("cpp.exe")
    assert windows.printed_by("cu.exe") == seen and '"two words"' in seen and "sign" in seen


def test_the_c_runtime_may_be_spelt_with_a_dash(windows):
    windows.write("k.cu", "#if defined(_DLL) != DLL || !defined(NEXT)\n#error\n#endif\n" + kernel())
    windows.sconstruct(
        """
        env.PTX('md.ptx', 'k.cu', CCFLAGS=['-MD', '-DNEXT', '-DDLL=1'])
        env.PTX('mt.ptx', 'k.cu', CCFLAGS=['-MT', '-DNEXT', '-DDLL=0', '-MP'])
        """
    )
    run = windows.scons()
    runtimes = [[word for word in words if re.search("=.M[DT]", word)] for words in run.commands.values()]
    assert runtimes == [["-Xcompiler=-MD"], ["-Xcompiler=-MT"]] and "scons-nvcc:" not in run.output


def test_a_projects_own_command_gets_its_words_and_both_temporary_variables(windows):
    windows.write(
        "my k.cu", '#include "h.h"\nconst char text[] = TEXT;\nstatic_assert(sizeof text == 6, "");\n'
    )
    windows.write("my include/h.h", kernel())
    windows.sconstruct(
        r"""
        env['NVCCCOM'] += ' && echo done> "my log.txt"'
        env.Object('my k.cu', CPPPATH=['my include'], CPPDEFINES={'TEXT': r'\"a, %.\"'})
        """
    )
    windows.scons()
    assert b"scale" in (windows / "my k.cu.obj").read_bytes() and (windows / "my log.txt").exists()


def test_nvcc_works_where_tmp_and_temp_are_unusable(windows):
    windows.write("k.cu", kernel())
    (windows / "a,b").mkdir()
    windows.sconstruct("env['ENV'].update(TMP=Dir('a,b').abspath, TEMP='Q:\\\\none'); env.Object('k.cu')")
    assert windows.scons().compiled == ["k.cu.obj"] and not os.listdir(windows / "a,b")


def test_an_edit_that_keeps_size_and_time_is_noticed_in_a_tree(windows):
    header = windows.write("tree/factor.h", "#define FACTOR 3\n")
    windows.write("k.cu", "#include <factor.h>\n" + kernel(factor="FACTOR"))
    windows.sconstruct("env.PTX('k.cu', CUDA_DEPS=[env.CudaHeaders('tree')])")
    windows.scons()
    before = header.stat()
    header.write_text("#define FACTOR 5\n")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    windows.scons()
    assert "0f40A00000" in (windows / "k.sm_80.ptx").read_text()


def test_the_doctor_finds_the_compiler_that_a_build_finds(windows):
    run = windows.run(*CLI, "doctor", "--json", "--arch", "sm_80")
    assert run.status == 0, run.output
    found = json.loads(run.output)
    windows.write("k.cu", "")
    windows.sconstruct("env.Object('k.cu')")
    command = windows.scons("-n").commands["k.cu.obj"]
    assert found["trial"]["passed"] and found["toolkit"]["nvcc"] == command[0]
    assert "The host compiler is MSVC" in run.output
    assert f"-ccbin={found['host_compiler']['path']}" in command


def test_init_gives_a_project_that_builds(windows):
    windows.write("k.cu", kernel())
    assert windows.run(*CLI, "init").status == 0
    windows.scons("kernels", "ptx")
    assert (windows / "build/kernels.lib").exists()
    assert ".entry scale" in (windows / "build/kernels_ptx.h").read_text()
    windows.scons("-c", "kernels", "ptx")
    assert not os.listdir(windows / "build")


def test_a_second_build_waits_and_a_nested_one_does_not(windows):
    windows.write("k.cu", kernel())
    windows.sconstruct(
        """
        import subprocess, sys, time
        SCONS = [sys.executable, '-m', 'SCons', '-Q']
        def nested(target, source, env):
            return subprocess.call([*SCONS, 'k.sm_80.ptx'])
        def hold(target, source, env):
            open('holding', 'w').close()
            while not os.path.exists('go'):
                time.sleep(0.1)
        env.PTX('k.cu')
        env.Alias('outer', env.Cubin('k.cu'), [nested, hold])
        """
    )
    with ThreadPoolExecutor() as pool:
        first = pool.submit(windows.scons, "outer")
        while not (windows / "holding").exists() and not first.done():
            time.sleep(0.1)
        command = ["wine", platforms.PYTHON, "-u", "-m", "SCons", "-Q", "k.sm_80.ptx"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, cwd=windows.folder, env=windows.environ, **pipes) as second:
            has_waited = any(b"waiting for another build" in line for line in second.stdout)
            windows.write("go", "")
            second.communicate()
        assert first.result().compiled == ["k.sm_80.cubin", "k.sm_80.ptx"]
    assert has_waited and second.returncode == 0 and not list(windows.folder.glob(".sconsign*lock*"))
