"""Microsoft's cl as nvcc's host compiler."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping, Sequence

from ...base.process import ask
from ..quoting import escaped_item, quoted_item
from .compiler import PROBE_SECONDS, HostCompiler, Libraries

_C_RUNTIME = r"[/-]M[DT]d?"
_PASSES = ("c1xx.dll", "c2.dll")


class Msvc(HostCompiler):
    """cl takes every option with a slash or a dash, so its -MD, -MT and -MP are not gcc's."""

    command = "cl"
    left_out = (
        (r"[/-]TP|[/-]MP\d*", ""),  # a .cu is C++ anyway, and cl gets one file at a time
        (r"[/-]GL", "whole-program optimisation hides the device code from the device link"),
        (r"[/-]showIncludes.*", "nvcc writes the dependency file itself"),
        (r"[/-]TC", "nvcc chooses the language of each phase"),
        (r"[/-]std:c(\d+|latest)", "it is a standard of C"),
        (r"[/-](Y[uc]|Fp).*", "nvcc cannot use precompiled headers"),
    )
    take_a_value = ("-D", "-U", "-include")
    object_suffix = ".obj"
    wheel_libraries = "lib\\x64"
    reuse_declined = "The host compiler is MSVC, whose phases nvcc runs through cmd.exe and response files."
    system_include_flag = "/I"
    last_include_flag = "-I"
    expanded_in_paths = ""
    links_elf = False

    @classmethod
    def probe(cls, path: str, environ: Mapping[str, str], flags: Sequence[str]) -> HostCompiler:
        # Its banner and its usage go to different streams, in any order and in the user's language.
        banner = re.search(r".*\d+\.\d+\.\d+.*", ask([path], environ, PROBE_SECONDS).text)
        folders = filter(None, environ.get("INCLUDE", "").split(os.pathsep))
        passes = filter(os.path.isfile, (os.path.join(os.path.dirname(path), name) for name in _PASSES))
        version = banner[0].strip() if banner else ""
        return cls(path, version, "windows", (path, *passes), tuple(map(os.path.realpath, folders)))

    @classmethod
    def selecting(cls, path: str, environ: Mapping[str, str]) -> list[str]:
        # Otherwise nvcc runs vcvars64.bat for each compile, which may choose other headers than a .cpp gets.
        on_path = shutil.which("cl", path=environ.get("PATH", ""))
        is_set_up = environ.get("INCLUDE") and on_path and os.path.samefile(on_path, path)
        return [f"-ccbin={path}", "--use-local-env"] if is_set_up else [f"-ccbin={path}"]

    def forwarded(self, flag: str) -> str:
        """nvcc.exe copies it into a response file. It splits at commas, and refuses \\ before a quote."""
        if not re.search(r'[\s,"]', flag):
            return f"-Xcompiler={flag}"
        inside = flag.rstrip("\\")
        return '-Xcompiler="' + inside.replace('"', '""') + '"' + flag[len(inside) :]

    def macro_value(self, text: str) -> str:
        """nvcc.exe puts it between quotes and escapes those in it, but not the backslashes before them."""
        return escaped_item(re.sub(r'(\\+)(?="|$)', r"\1\1", text))

    def header_value(self, path: str) -> str:
        return quoted_item(path)

    def escaped(self, text: str) -> str:
        return text

    def in_gcc_spelling(self, flag: str) -> str:
        flag = re.sub(r"^/([DU])", r"-\1", re.sub(r"^[/-]FI", "-include", flag))
        return re.sub(r"^(-D\w+)#", r"\1=", flag)

    def default_flags(self, given: Sequence[str], translated: Sequence[str], pic: bool) -> list[str]:
        # nvcc's default is the static C runtime. Say so, unless the project has chosen one.
        chosen = self.target_flags([*given, *(flag.removeprefix("-Xcompiler=") for flag in translated)])
        # Without /FS, compiles that run side by side with -g or /Zi fail on their shared .pdb file.
        # Empty, as a source defines it: another value would give warning C4005.
        is_defined = any(
            re.fullmatch(r"(-Xcompiler=)?[-/]D_USE_MATH_DEFINES\b.*", flag) for flag in translated
        )
        math = [] if is_defined else ["-D_USE_MATH_DEFINES="]
        return [*math, "-Xcompiler=/FS", *([] if chosen else ["-Xcompiler=/MT"])]

    def target_flags(self, host_flags: Sequence[str]) -> list[str]:
        return [flag for flag in host_flags if re.fullmatch(_C_RUNTIME, flag)]

    def device_link_flags(self) -> list[str]:
        return ["-Xcompiler=/FS"]

    def compile_nothing(self, source: str, output: str) -> list[str]:
        return ["/nologo", "/c", "/Zl", f"/Fo{output}", source]

    def library_paths(self, folder: str, name: str) -> list[str]:
        return [os.path.join(folder, _file_name(name))]

    def link_flags(self, libraries: Libraries) -> list[str]:
        folders = [f"/LIBPATH:{folder}" for folder in libraries.folders]
        return [*folders, *(path or _file_name(name) for name, path in libraries.files.items())]


def _file_name(library: str) -> str:
    return "nvml.lib" if library == "nvidia-ml" else f"{library}.lib"
