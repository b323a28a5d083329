"""`CPPPATH` as flags, and what a whole command says about headers."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from SCons.PathList import PathList

from ..scons import compat, patches
from ..scons.arguments import as_list, path_text
from ..scons.folders import copied_from
from ..scons.protocols import Node
from ..scons.subst import words_of
from ..toolchain.flags import in_variables
from ..toolchain.header_flags import HeaderFlags, read_header_flags
from ..toolchain.host import HostCompiler
from ..toolchain.host.compiler import PATH_VARIABLES
from .option_files import file_text


def cpppath_flags(target: Node, source: Node) -> list[str]:
    env, files = target.env, ([target], [source])
    is_stock = env.get("_CPPINCFLAGS") == compat.stock_variable("_CPPINCFLAGS")
    if not is_stock or env.get("INCPREFIX", "") not in ("", "-I", "/I"):
        return words_of(env, "$_CPPINCFLAGS", *files)
    # Not through the shell, which an apostrophe or a dollar in a folder's name would break.
    value = env.get("CPPPATH")
    entries = PathList(value if value and isinstance(value, str) else as_list(value)).subst_path(env, *files)
    paths = tuple(path_text(entry) or entry for entry in entries if entry)
    folders = patches.script_folder(target).Rfindalldirs(paths)
    return [
        f"-I{each.get_internal_path()}"
        for folder in folders
        for each in (folder, copied_from(folder))
        if each
    ]


def original_folder_flags(source: Node, search: HeaderFlags, host: HostCompiler) -> tuple[str, ...]:
    """Search last beside the original of a copied source, for the headers that were not copied."""
    folder = copied_from(source.dir)
    top = source.fs.Top.get_abspath()
    searched = {os.path.realpath(os.path.join(top, path)) for path in search.folders}
    # gcc would drop an -I of the same folder.
    if not folder or os.path.realpath(folder.get_abspath()) in searched:
        return ()
    return (host.forwarded(host.last_include_flag + folder.get_internal_path()),)


def header_flags_of(flags: Sequence[str], environ: Mapping[str, str]) -> HeaderFlags:
    before, after = in_variables(environ)
    includes = " ".join(environ.get(name, "") for name in ("INCLUDES", "SYSTEM_INCLUDES")).replace('"', "")
    for_ptxas = [f"-Xptxas={word}" for word in environ.get("PTXAS_FLAGS", "").split()]
    paths = [
        [folder or "." for folder in environ[name].split(os.pathsep)] if environ.get(name) else []
        for name in PATH_VARIABLES
    ]
    words = [*before, *flags, *after, *includes.split(), *for_ptxas]
    return read_header_flags(words, paths, file_text)
