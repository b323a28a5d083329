"""Flags that cannot do what they say in the variable where they stand."""

from __future__ import annotations

from collections.abc import Sequence

from ..base.errors import CudaError
from .flags import DEPFILE_FLAGS, OUTPUT_FLAGS, UserFlags
from .options import LINK_STEPS, OTHER_OUTPUTS, SWITCHES, WITH_VALUE

_NO_OUTPUT = "-E -run -dryrun -clean -code-ls -arch-ls -h -V".split()
_REFUSED = {
    **dict.fromkeys(_NO_OUTPUT, "The builder decides what nvcc does, so remove it."),
    **dict.fromkeys(OUTPUT_FLAGS, "The builder's target names the output, so remove it."),
    **dict.fromkeys(
        ("-hls", "-aug-hls"), "Only nvcc's own link takes it. Name a linker script in LINKFLAGS."
    ),
    **dict.fromkeys(("-prune", "-Xnvprune"), "Only nvcc's own link takes it. Run nvprune on the output."),
    "-Xarchive": "SCons runs the archiver, so use ARFLAGS.",
    "-arbin": "SCons runs the archiver, so use AR.",
    "-noprof": "nvcc would take cicc and ptxas from PATH, where no change to them is noticed. Set CUDA_HOME.",
}
_CAVEATS = {
    **dict.fromkeys(DEPFILE_FLAGS, "is left out: the tool asks for a dependency file of its own."),
    **dict.fromkeys(
        OTHER_OUTPUTS,
        "asks for another kind of output than the builder does, so a file may not hold what its name says. "
        "The builders Object, PTX, Cubin and Fatbin need no such flag.",
    ),
    "-optix-ir": "makes nvcc write OptiX IR, whatever the file's name. Use the builder OptixIR.",
    **dict.fromkeys(
        LINK_STEPS,
        "asks for a link, which is the job of Program, a library builder or CudaDeviceLink. If nvcc links an "
        "image, name the libraries that it reads in CUDA_WATCH.",
    ),
}
# The options of nvcc that neither gcc nor clang has.
_ONLY_NVCC = """
    -arch -code -gencode -rdc -ccbin -Xcompiler -Xptxas -Xnvlink -Xfatbin -Xcudafe -Xcicc -cudart -optf -t
    -maxrregcount -ftz -prec-div -prec-sqrt -fmad -default-stream -diag-error -diag-suppress -diag-warn
    -compress-mode -split-compile -dc -dlto -lineinfo -res-usage -use_fast_math -expt-relaxed-constexpr
    -extended-lambda -expt-extended-lambda -allow-unsupported-compiler -forward-unknown-to-host-compiler
    -extra-device-vectorization -Wno-deprecated-gpu-targets
""".split()


def check_nvcc_flags(user: UserFlags, variable: str, step: str) -> list[str]:
    """Returns notices. `step` is the flag that the command has anyway, such as `-ptx`."""
    for name in user.values:
        if name in _REFUSED:
            raise CudaError(f"The flag {name} cannot be in {variable}. {_REFUSED[name]}")
    return [
        f"{name} in {variable} {_CAVEATS[name]}" for name in user.values if name in _CAVEATS and name != step
    ]


def check_host_flags(words: Sequence[str]) -> list[str]:
    """Returns notices. env.MergeFlags and ParseConfig put the flags that they do not know into CCFLAGS."""
    notices = []
    for before, word in zip(["", *words], words):
        name = word.partition("=")[0]
        if (WITH_VALUE.get(name) or SWITCHES.get(name)) in _ONLY_NVCC and not before.startswith("-X"):
            text = (
                f"{word} is a flag of nvcc, but it is among the host compiler's flags, such as CCFLAGS or "
                "CXXFLAGS. Move it to NVCCFLAGS."
            )
            if not word.startswith("-Wno-"):  # gcc passes over it, and it changes no output
                raise CudaError(text)
            notices.append(text)
    return notices
