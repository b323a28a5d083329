"""`scons_nvcc.load`, against the stand-in driver."""

import subprocess
import sys
import textwrap

import pytest

from support.docs import example
from support.git import Repository, git_environ

SCALE = '#include "factor.h"\n__global__ void scale(float* x, float factor, int count) { x[count] *= factor * FACTOR; }\n'


@pytest.fixture
def user(launching, tmp_path):
    launching.environ.update(CUDA_ARCHS="80", SCONS_NVCC_CACHE=str(tmp_path / "cache"), STANDIN_VERBOSE="1")
    launching.write("scale.cu", SCALE)
    launching.write("factor.h", "#define FACTOR 2\n")
    return launching


def python(user, code, **environ):
    run = user.run(
        sys.executable, "-B", "-c", "from scons_nvcc import load\n" + textwrap.dedent(code), **environ
    )
    return run.output


def cache(user, *arguments):
    return user.run(sys.executable, "-m", "scons_nvcc.cli.main", "cache", *arguments, cwd="..").output


@pytest.mark.long
@pytest.mark.core
def test_an_edit_gives_new_code_and_the_old_stays(user):
    user.write("random.py", "raise SystemExit('a module of the user is no business of the build')")
    printed = python(
        user,
        """
        import sys; sys.path.remove('')
        first = load('scale.cu')
        print(load('scale.cu') is first, flush=True)
        open('factor.h', 'w').write('#define FACTOR 3')
        second = load('scale.cu')
        for k in (first, second, first):
            k.scale[1, 1](None, 2.0, 3)
        """,
    )
    assert [line.split()[0] for line in printed.splitlines()] == "True load launch load launch launch".split()
    assert sorted(path.name for path in user.folder.iterdir()) == ["factor.h", "random.py", "scale.cu"]
    assert f"load: {user / 'scale.cu'}" in cache(user) and "Removed load: " in cache(user, "--prune")
    assert "load: " not in cache(user)


def test_text_templates_and_variables(user, tmp_path):
    upstream = Repository(tmp_path / "upstream")
    commit = upstream.commit({"include/pinned.h": "#define PINNED 1\n"})
    user.environ = git_environ(tmp_path, user.environ)
    user.write("my include/own.h", "#include <cuda_fp16.h>\n#define OWN 2\n")
    user.write("tree/tree.h", "#define TREE 4\n")
    text = """#include <own.h>
        #include <pinned.h>
        #include <tree.h>
        static_assert(PINNED + OWN + TREE + TILE + CAUSAL == 71, "");
        template <class T, int N, bool B = true> __global__ void fill(T* x) {}"""
    printed = python(
        user,
        f"""
        import pathlib
        pin = dict(name='up', url={upstream.url!r}, commit={commit!r}, include=['include'])
        k = load(pathlib.Path('scale.cu'), text={text!r}, instantiate=['fill<int, 7>', 'fill<half, 3 + 4>'],
                 CPPDEFINES={{'TILE': 63, 'CAUSAL': True}}, CPPPATH=['my include'], CUDA_DEPS=[pin, 'tree'])
        print(k['fill<int,7>'], k['fill<half, 3+4>'], k.fill_int_7_true, k.scale, sep='\\n')
        """,
        GIT_ALLOW_PROTOCOL="file",
    )
    assert printed.splitlines()[-4:] == [
        "<kernel fill<int, 7, true>(int*)>",
        "<kernel fill<__half, 7, true>(__half*)>",
        "<kernel fill<int, 7, true>(int*)>",
        "<kernel scale(float*, float, int)>",
    ], printed
    assert sorted(path.name for path in user.folder.iterdir()) == [
        "factor.h",
        "my include",
        "scale.cu",
        "tree",
    ]


@pytest.mark.long
def test_several_files_and_this_machines_gpu(user):
    user.write("other/scale.cu", "__global__ void shift() {}\n#warning mind this\n")
    user.program("bin/nvidia-smi", "echo 9.0")
    environ = {
        "PATH": f"{user / 'bin'}:{user.environ['PATH']}",
        "CUDA_ARCHS": None,
        "TORCH_CUDA_ARCH_LIST": "7.5",
    }
    printed = python(user, "k = load('scale.cu', 'other/scale.cu'); print(k); k.shift[1, 1]()", **environ)
    assert (
        "mind this" in printed and "GPU 0 is sm_80, and other_scale was built as cubin for sm_90a" in printed
    )
    assert "<kernels shift(), scale(float*, float, int)>" in printed


@pytest.mark.long
def test_mistakes(user):
    user.write("broken.cu", "\n__global__ void k() { nonsense; }\n")
    calls = {
        "load('broken.cu')": f'RuntimeError: {user / "broken.cu"}(2): error: identifier "nonsense" is undefined',
        "load('absent.cu')": "FileNotFoundError: absent.cu does not exist.",
        "load()": "TypeError: load needs the path of a source, or text=.",
        "load('__global__ void k() {}')": "Give CUDA code itself as text=.",
        "load('scale.cu', arch='90')": "arch= would have no effect on this builder call. Use CUDA_ARCHS.",
        "load('scale.cu', TILE=64)": "TILE= is no construction variable that the build reads.",
        "load('scale.cu', CUDA_RDC=True)": "load makes no device link",
        "load('scale.cu', CPPDEFINES=object)": "TypeError: CPPDEFINES holds <class 'object'>.",
        "load('scale.cu', instantiate='fill')": "ValueError: instantiate= takes templates with their arguments",
    }
    code = f"for call in {list(calls)}:\n try: eval(call)\n except Exception as e: print(f'{{type(e).__name__}}: {{e}}', end='\\0')"
    printed = python(user, code)
    assert [text for text, expected in zip(printed.split("\0"), calls.values()) if expected not in text] == []
    assert printed.count("\0") == len(calls) and "Traceback" not in printed


@pytest.mark.long
def test_eight_processes_compile_once(user, nvcc):
    log = user / "log"
    user.environ["NVCC"] = user.program(
        "nvcc", f'case "$*" in *--dryrun*) ;; *-cubin*) echo >> {log};; esac\nexec {nvcc} "$@"'
    )
    code = "import scons_nvcc; scons_nvcc.load('scale.cu').scale"
    processes = [
        subprocess.Popen([sys.executable, "-c", code], cwd=user.folder, env=user.environ) for _ in range(8)
    ]
    assert [process.wait() for process in processes] == [0] * 8 and log.read_text() == "\n"


@pytest.mark.long
def test_the_examples_in_the_manual(user):
    user.write("scale.cu", example("README.md", "scale.cu"))
    user.write("fill.cu", "template <class T, int N> __global__ void fill(T* x, T value) { x[N] = value; }")
    tensor = "import ctypes\nx = type('Array', (ctypes.c_void_p,), {'numel': lambda self: 1000})()\n"
    printed = python(user, tensor + example("README.md", "load") + example("launching.md", "instantiate"))
    assert printed.count("launch ") == 2, printed
    user.write("scale.cu", example("README.md", "scale.cu").replace("blockDim.x", "TILE"))
    torch = "import scons_nvcc\nclass torch:\n class cuda:\n  def synchronize(): pass\n"
    printed = python(user, tensor + torch + example("launching.md", "sweep"))
    assert (
        printed.count("load cubin") == 3
        and printed.count("7 1 1, 128 1 1") == 101
        and "The best TILE is" in printed
    )
