"""The flags of a CUDA compile, translated for clangd, which refuses nvcc's."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence

from ..cuda.archs import Arch
from ..toolchain.options import Option
from ..toolchain.quoting import forwarded_words, list_items

# Only what changes the meaning of the text: clang reports a flag of gcc's that it lacks as an error.
_WITH_A_VALUE = ("-D", "-U", "-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros", "--sysroot")
_ALONE = re.compile(r"-std=(c|gnu)\+\+\w+|-f(no-)?(exceptions|rtti|(un)?signed-char|char8_t)|-pthread")
_LIST_OPTIONS = ("-D", "-U", "-I", "-isystem", "-include")
# Those that clang 22 takes for --cuda-gpu-arch.
_CLANG_ARCHS = (50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121)


def source_flags(host_flags: Sequence[str], nvcc_options: Iterable[Option]) -> list[str]:
    words = list(host_flags)
    for option in nvcc_options:
        if option.name == "-Xcompiler":
            words += forwarded_words(option.value)
        elif option.name in _LIST_OPTIONS:
            words += [option.name + item for item in list_items(option.value)]
        else:
            words += [f"-std={option.value}"] if option.name == "-std" else option.words
    flags = []
    remaining = iter(words)
    for word in remaining:
        if word in _WITH_A_VALUE:
            flags += [word, next(remaining, "")]
        elif word.startswith(_WITH_A_VALUE) or _ALONE.fullmatch(word):
            flags.append(word)
    return flags


def cuda_path(root: str, include_dirs: Sequence[str]) -> str:
    """clang wants bin/ and include/ side by side. conda-forge has them so only below targets/."""
    for folder in (root, *map(os.path.dirname, include_dirs)):
        if os.path.isdir(f"{folder}/bin") and os.path.isfile(f"{folder}/include/cuda.h"):
            return folder
    return root


def cuda_flags(path: str, arch: Arch, rdc: bool) -> list[str]:
    return [
        *("-x", "cuda", f"--cuda-path={path}", f"--cuda-gpu-arch={_known_to_clang(arch)}"),
        *("-nocudalib", "-Wno-unknown-cuda-version", "--no-cuda-version-check"),
        # For a release that it does not know, clang reads <<<...>>> as it was before CUDA 9.2.
        *("-Xclang", "-target-sdk-version=12.0"),
        *(["-fgpu-rdc"] if rdc else []),
    ]


def _known_to_clang(arch: Arch) -> str:
    """With an architecture that it does not know, clang does not read the file as CUDA at all."""
    number = int(arch.number.rstrip("af"))
    if number in _CLANG_ARCHS:
        return str(arch).removesuffix("f")
    return f"sm_{max((known for known in _CLANG_ARCHS if known < number), default=_CLANG_ARCHS[0])}"
