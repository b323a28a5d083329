"""What users' scripts and programs are written against. A line that changes here breaks them."""

import inspect
import re

import scons_nvcc
from scons_nvcc import tool
from support.project import ROOT, kernel

FUNCTIONS = [
    "add_variables(options, prefix='')",
    "checks()",
    "exists(env)",
    "generate(env)",
    "jobs(fraction=1.0, limit=None)",
    "load(*sources, text=None, instantiate=(), **variables)",
    "progress(env)",
    "wheel_toolkit()",
]
METHODS = [
    "Cubin(target=None, source=None, **overrides)",
    "CudaArchs(source=None)",
    "CudaCargo(sources, embed='kernels.rs', library=None, **options)",
    "CudaCompilationDatabase(target='compile_commands.json', **variables)",
    "CudaCutlass(commit=None, url=None, path=None)",
    "CudaDeviceLink(target, objects, **variables)",
    "CudaEmbed(target, inputs, kinds=('ptx',), mode='embed', directory=None, names=None, symbol=None, "
    "getter=None, fallback=None, enabled=True, available_name=None, message_name=None, launch=False, "
    "**overrides)",
    "CudaExtension(target, sources, torch=False, abi3=None, python=None, **overrides)",
    "CudaGitDependency(name, url, commit, include=(), extra=(), submodules=False)",
    "CudaHeaders(*folders)",
    "CudaInstall(prefix, library, headers=(), version='0')",
    "CudaKernelAliases(images)",
    "CudaReport(target, nodes)",
    "CudaRule(patterns, archs=None, supports=None, flags=None, prebuilt=None, threads=None, memory=None, "
    "register_budget=None, spill_budget=None, stack_budget=None)",
    "CudaSources(*places, exclude=(), suffixes=('.cu',), kernels_only=False)",
    "CudaTest(target, programs, args=(), supports=None, sanitizer=None, timeout=600, require_gpu=False)",
    "CudaToolkit()",
    "Fatbin(target=None, source=None, **overrides)",
    "OptixIR(target=None, source=None, **overrides)",
    "PTX(target=None, source=None, **overrides)",
]
CHECKS = ["CheckNVCC(minimum=None)", "CheckCudaHeader(name)", "CheckCudaFlag(nvcc_flag)"]
VARIABLES = """
    NVCC CUDA_HOME NVCCFLAGS SHNVCCFLAGS NVCCDLINKFLAGS NVCCHOSTFLAGS SHNVCCHOSTFLAGS NVCC_CCBIN NVCC_LAUNCHER
    NVCCCOM SHNVCCCOM PTXCOM CUBINCOM FATBINCOM NVCCDLINKCOM CUDAEMBEDCOMSTR NVCCDLINKCOMSTR
    CUDA_ARCHS CUDA_FALLBACK_ARCHS CUDA_DETECT_ARCHS CUDA_ARCH_SPECIFIC CUDA_DEBUG CUDA_LINEINFO CUDA_RDC
    CUDA_LTO CUDA_RUNTIME CUDA_PIC CUDA_DEPS CUDA_WATCH CUDA_INCREMENTAL CUDA_CHECK_PTX CUDA_REUSE CUDA_MEMORY
    OPTIXIRCOM CUDA_LIBS CUDA_RPATH MAX_JOBS
    ZIG ZIGFLAGS ZIG_MODULES SCONS_NVCC_CACHE
""".split()
SYMBOLS = {
    "gpu.h": "gpu_ops_cast_data gpu_ops_cast_size gpu_select gpu_modules gpu_module_count gpu_image "
    "gpu_ops_cast_entry_scale GPU_AVAILABLE GPU_MESSAGE",
    "gpu.rs": "OPS_CAST select MODULES AVAILABLE MESSAGE data_with_nul entries",
    "gpu.zig": "ops_cast select modules available message source_path ptx_path Function load loadFromPtx "
    "getFunction getFunctionByName",
    "gpu.py": "OPS_CAST select MODULES AVAILABLE MESSAGE entries",
    "gpu.json": "version available message toolkit modules libraries files variables images entries sha256 "
    "demangled",
}
REFERENCE = (ROOT / "docs/reference.md").read_text()


def heading(name, function, skip=0):
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    return name + str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def test_functions_and_methods():
    assert [heading(name, getattr(scons_nvcc, name)) for name in scons_nvcc.__all__] == FUNCTIONS
    found = [heading(name, tool.load(place), 1) for name, place in sorted(tool.METHODS.items())]
    assert found == METHODS
    assert [heading(*each, 1) for each in scons_nvcc.checks().items()] == CHECKS


def test_the_reference_has_every_name():
    source = "".join(path.read_text() for path in (ROOT / "site_scons").rglob("*.py"))
    read = set(re.findall(r'(?:env\.get\(|is_on\(env, |env\[)"((?:CUDA|NVCC|SHNVCC|ZIG)[A-Z_]*)"', source))
    assert read <= set(VARIABLES)
    # The action of a command such as NVCCCOM reads NVCCCOMSTR.
    assert [
        name for name in VARIABLES if not re.search(rf"\b{name.removesuffix('STR')}(STR)?\b", source)
    ] == []
    names = [*FUNCTIONS, *METHODS, *CHECKS, *VARIABLES, "CudaObject", "CudaSharedObject"]
    assert [name for name in names if f"`{name}`" not in REFERENCE] == []


def test_output_names_records_and_generated_symbols(graph):
    graph.write("ops-cast.cu", kernel().replace('extern "C" ', ""))
    graph.sconstruct(f"""
        source = 'ops-cast.cu'
        ptx = env.PTX(source)
        objects = env.Object(source) + env.SharedObject(source)
        print(*objects, *ptx, *env.Cubin(source), *env.Fatbin(source))
        Default([env.CudaEmbed(name, ptx) for name in {list(SYMBOLS)}])
        for record in (env.CudaToolkit(), env.CudaArchs()[0]):
            print(*vars(record))
    """)
    assert graph.scons().output.splitlines()[:3] == [
        "ops-cast.cu.o ops-cast.cu.os ops-cast.sm_80.ptx ops-cast.sm_80.cubin ops-cast.fatbin",
        "nvcc root version include_dirs library_dirs archs",
        "major minor suffix real virtual",
    ]
    for name, symbols in SYMBOLS.items():
        assert set(symbols.split()) <= set(re.findall(r"\w+", (graph / name).read_text())), name
