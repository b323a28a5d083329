"""The nvcc command for one output."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ..base.errors import CudaError
from ..base.system import ESCAPE_IN_NAMES
from ..cuda.archs import Arch, check_one_binary_can_hold, gencode_flags
from .flags import UserFlags
from .gencodes import gencodes_for
from .host import HostCompiler

DEPFILE_SUFFIX = ".nvcc.d"
KEPT_SUFFIX = ".keep"
OBJECT_KINDS = ("object", "shared")
MODES = {
    "object": "-c",
    "shared": "-c",
    "ptx": "-ptx",
    "cubin": "-cubin",
    "fatbin": "-fatbin",
    "optixir": "-optix-ir",
}
VIRTUAL_KINDS = ("ptx", "optixir")
"""They hold no machine code, and one architecture each."""
# nvcc hands each phase to `sh -c` as one argument, which Linux caps at 128 KiB; then it exits 127 in silence.
COMMAND_LIMIT = 120 * 1024
_SIDE_FILES = {
    "--coverage": (".gcno", ".gcda"),
    "-coverage": (".gcno", ".gcda"),
    "-ftest-coverage": (".gcno",),
    "-fprofile-arcs": (".gcda",),
    "-gsplit-dwarf": (".dwo",),
    "-fstack-usage": (".su",),
    "-fcallgraph-info": (".ci",),
    "-ftime-trace": (".json",),
}


@dataclass(frozen=True)
class Switches:
    """CUDA_DEBUG, CUDA_RDC and the other on/off settings of a compile."""

    debug: bool = False
    lineinfo: bool = False
    rdc: bool = False
    lto: bool = False
    only_lto: bool = False
    """No machine code beside it. Flags such as `code=[sm_80,lto_80]` ask for both."""
    pic: bool = True
    check_ptx: bool = True
    can_seed: bool = True
    ewp: bool = False
    """-ewp, nvcc's extensible whole program."""

    @property
    def needs_device_link(self) -> bool:
        return self.rdc or self.ewp


def shared_flags(
    kind: str,
    archs: tuple[Arch, ...],
    host: HostCompiler,
    host_flags: tuple[str, ...],
    user: UserFlags,
    switches: Switches,
    outside_gencode: Collection[Arch] = (),
) -> tuple[str, ...]:
    """The flags that do not depend on a file's name. `host_flags` have been translated for nvcc."""
    check_one_binary_can_hold(archs)
    defaults = host.default_flags(user.host_flags, host_flags, pic=switches.pic or kind == "shared")
    flags = [*_gencodes(kind, archs, user, switches, outside_gencode), *defaults, *host_flags]
    if switches.debug:
        flags += ["-g", "-G"]
    elif switches.lineinfo:  # with -G, nvcc warns that it overrides -lineinfo
        flags.append("-lineinfo")
    if switches.rdc:
        flags.append("-rdc=true")
    flags += user.words
    has_figures = user.shows_resources and not switches.needs_device_link
    if kind not in VIRTUAL_KINDS and not has_figures and not (switches.lto and kind in OBJECT_KINDS):
        # With -rdc, --resource-usage prints a warning and no figures.
        flags.append("-Xptxas=-v" if switches.needs_device_link else "--resource-usage")
    length = sum(len(flag) + 3 for flag in flags)
    if length > COMMAND_LIMIT:
        raise CudaError(
            f"The nvcc command has {length // 1024} KiB of flags, and nvcc fails past "
            f"{COMMAND_LIMIT // 1024} KiB. Move defines into a header, or shorten CPPPATH."
        )
    return tuple(flags)


def file_flags(source: str, seed: bytes, user: UserFlags, switches: Switches) -> list[str]:
    """The flags that give the same bytes on every build and in every checkout."""
    flags = [] if source.endswith(".cu") or "-x" in user.values else ["-x", "cu"]
    if switches.can_seed and "-frandom-seed" not in user.values:
        flags.append(f"--frandom-seed={zlib.crc32(seed)}")
    # Otherwise anonymous namespaces are named after a hash of the absolute path.
    name = os.fsencode(source.replace(os.sep, "/"))
    plain = re.sub(rb"[^\w./+-]", lambda match: ESCAPE_IN_NAMES + b"%02X" % match[0][0], name).decode()
    flags.append(f"-Xcudafe=--orig_src_path_name={plain}")
    return flags


def file_arguments(source: str, target: str, host: HostCompiler) -> list[str]:
    return ["-o", _not_an_option(target), _not_an_option(host.escaped(source))]


def depfile_flags(target: str) -> list[str]:
    return ["-MD", "-MF", _not_an_option(target + DEPFILE_SUFFIX)]


def temporary_flags(kind: str, target: str, user: UserFlags, behind_launcher: bool) -> list[str]:
    """Where nvcc puts its intermediate files."""
    if folder := kept_folder(target, user):
        return [f"--keep-dir={folder}"]
    # Without -objtemp, random names end up in the output. Behind sccache it gives no object, and status 0.
    return [] if kind in VIRTUAL_KINDS or "," in target or behind_launcher else ["-objtemp"]


def kept_folder(target: str, user: UserFlags) -> str:
    """nvcc names kept files after the source alone, so each output gets a folder of its own for them."""
    if user.keep_dir is None:
        return ""
    parts = [re.sub(r"[^\w.+-]|^\.\.$", "_", part) for part in target.split(os.sep) if part]
    return os.path.normpath(os.path.join(user.keep_dir, *parts)) + KEPT_SUFFIX


def side_files(target: str, user: UserFlags, host_flags: Sequence[str], is_object: bool) -> list[str]:
    """The files that these flags make the compilers write beside the output."""
    given = {flag.partition("=")[0] for flag in (*host_flags, *user.host_flags) if is_object}
    suffixes = [suffix for flag, suffixes in _SIDE_FILES.items() if flag in given for suffix in suffixes]
    trace = user.values.get("-fdevice-time-trace")
    traces = [f"{target if trace == '-' else trace.removesuffix('.json')}.json"] if trace else []
    return [*(os.path.splitext(target)[0] + suffix for suffix in dict.fromkeys(suffixes)), *traces]


def _gencodes(
    kind: str, archs: tuple[Arch, ...], user: UserFlags, switches: Switches, outside_gencode: Collection[Arch]
) -> list[str]:
    if kind in VIRTUAL_KINDS:
        return gencode_flags(arch.as_ptx() for arch in archs)
    gencodes = gencodes_for(archs, user.arch_flags.gencodes, outside_gencode)
    if kind not in OBJECT_KINDS:
        gencodes = [each.with_form("lto", "sm") for each in gencodes]
    elif switches.only_lto:
        gencodes = [each.with_form("sm", "lto") for each in gencodes]
    return [each.flag for each in dict.fromkeys(gencodes[:1] if kind == "cubin" else gencodes)]


def check_paths(kind: str, source: str, target: str, host: HostCompiler) -> None:
    in_a_list = "" if kind in (*VIRTUAL_KINDS, "cubin") else ","
    expanded = host.expanded_in_paths
    for path, part, refused in (
        (source, os.path.basename(source), f'"\n{expanded}{in_a_list}'),
        (source, source, '"\n'),
        (target, target, f'"\n{expanded}'),
    ):
        for character in refused:
            if character in part:
                raise CudaError(
                    f"nvcc cannot take the {character!r} in {path}: it passes file names through a shell and "
                    "through lists. Rename it."
                )


def _not_an_option(path: str) -> str:
    return f"./{path}" if path.startswith(("-", "@")) else path
