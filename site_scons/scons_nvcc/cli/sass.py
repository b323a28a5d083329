"""`scons-nvcc sass`: print the machine code of kernels, through nvdisasm."""

from __future__ import annotations

import argparse
import contextlib
import functools
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..base import process
from ..base.errors import CudaError
from ..base.files import read_if_there
from ..cuda.archs import Arch
from ..cuda.formats import cubin
from ..cuda.formats.containers import cubins_in
from ..cuda.formats.demangle import demangle
from ..cuda.spellings import arch_words, parse_arch, unreadable
from ..toolchain.locate import Search, locate
from ..toolchain.programs import find_program

_SECTION = re.compile(r"^//-+ (\S+) +-+$", re.MULTILINE)
_LINE = re.compile(r'\s*//## File "(.*?)", line (\d+).*')
_CODE = re.compile(r"\s+/\*[0-9a-f]+\*/|[.$]\S+:$")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="an object, a library, a program, a cubin or a fatbin")
    parser.add_argument(
        "kernel", metavar="KERNEL", nargs="?", default="", help="a part of the demangled name"
    )
    parser.add_argument("--arch", default="", help="only the code for these architectures")


def run(arguments: argparse.Namespace) -> int:
    path = arguments.file
    cubins = [(name, cubin.target(data), data) for name, data in cubins_in(path, Path(path).read_bytes())]
    cubins = [each for each in cubins if cubin.entries(each[2])]
    if not cubins:
        raise CudaError(
            f"{path} holds no kernel as machine code: it has only PTX, is damaged, or is not built from CUDA."
        )
    archs = _archs(arguments.arch)
    chosen = [each for each in cubins if not archs or any(_is(each[1], arch) for arch in archs)]
    if not chosen:
        there = ", ".join(dict.fromkeys(str(arch) for _, arch, _ in cubins))
        raise CudaError(f"{path} has no machine code for {arguments.arch}. It has {there}.")
    names = demangle([entry for _, _, data in chosen for entry in cubin.entries(data)])
    part = "".join(arguments.kernel.split())
    wanted = {entry: name for entry, name in names.items() if part in "".join(name.split()) or part == entry}
    if not wanted:
        listed = "".join(f"\n  {name[:200]}" for name in sorted(set(names.values()))[:20])
        raise CudaError(f"No kernel of {path} has {arguments.kernel!r} in its name. Among them are:{listed}")
    nvdisasm = _nvdisasm()
    for file, arch, data in chosen:
        for entry, code in _disassembled(nvdisasm, data, wanted):
            print(f"{wanted[entry]} for {arch}, in {file}", *_with_source(code), "", sep="\n")
    return 0


def _archs(text: str) -> list[Arch]:
    archs = []
    for word in arch_words(text):
        if not (arch := parse_arch(word)):
            raise unreadable(word, "--arch", None)
        archs.append(arch)
    return archs


def _is(found: Arch | None, wanted: Arch) -> bool:
    return bool(found and found.gpu == wanted.gpu and wanted.suffix in ("", found.suffix))


def _nvdisasm() -> str:
    search, root = Search.of(os.environ), None
    with contextlib.suppress(CudaError):  # NVIDIA's wheel of nvdisasm is enough
        root = os.path.dirname(os.path.dirname(locate(search).nvcc))
    return find_program("nvdisasm", root, search.path)


def _disassembled(nvdisasm: str, data: bytes, wanted: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    indexes = [str(index) for entry, index in cubin.symbol_indexes(data).items() if entry in wanted]
    if not indexes:
        return
    with tempfile.TemporaryDirectory(prefix="scons-nvcc-") as folder:
        Path(folder, "code.cubin").write_bytes(data)
        argv = [nvdisasm, "--print-code", "--print-line-info", "-fun", ",".join(indexes), "code.cubin"]
        finished = process.run(argv, os.environ, folder)
    if finished.status:
        raise CudaError(f"{nvdisasm} failed. Use one of the code's own CUDA release.\n{finished.text}")
    _, *parts = _SECTION.split(finished.text)
    for section, code in zip(parts[::2], parts[1::2]):
        if (entry := section.removeprefix(".text.")) in wanted:
            yield entry, code


def _with_source(code: str) -> Iterator[str]:
    for line in code.splitlines():
        if found := _LINE.fullmatch(line):
            text = "".join(_lines_of(found[1])[int(found[2]) - 1 :][:1]).strip()
            yield f"// {os.path.basename(found[1])}:{found[2]}  {text}".rstrip()
        elif _CODE.match(line) and not line.startswith(".text."):
            yield re.sub(r"\*/ +", "*/  ", line.replace(" " * 8, " " * 4, 1), count=1)


@functools.cache
def _lines_of(path: str) -> list[str]:
    return (read_if_there(path) or b"").decode("utf-8-sig", errors="replace").split("\n")
