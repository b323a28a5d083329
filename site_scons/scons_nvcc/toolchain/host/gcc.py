"""gcc and clang as nvcc's host compiler."""

from __future__ import annotations

import glob
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from typing import ClassVar

from ...base.errors import CudaError
from ...base.files import digest
from ...base.process import ask
from ..quoting import escaped_item
from ..wrappers import programs_behind, script_text
from .compiler import PATH_VARIABLES, PROBE_SECONDS, HostCompiler, Libraries

_TARGET_FLAG = re.compile(
    r"--sysroot.*|--?target(=.*)?|--gcc-(toolchain|install-dir)=.*|-m.*|-B.*|-fcf-protection.*"
)
_CLANG_SETUP = re.compile(r"--sysroot.*|--?target(=.*)?|--gcc-(toolchain|install-dir)=.*|--?stdlib=.*")


class Gcc(HostCompiler):
    command = "g++"
    left_out: ClassVar[tuple[tuple[str, str], ...]] = (
        (r"-flto(=.*)?", 'host link-time optimisation fails with "fatbinData is already defined"'),
        (
            r"-W(error=)?(pedantic|old-style-cast)|--?pedantic(-errors)?",
            "it warns about the code that nvcc generates",
        ),
        (
            r"-W(error=)?(undef|redundant-decls|zero-as-null-pointer-constant|useless-cast|float-equal|effc\+\+)",
            "it warns about the toolkit's headers",
        ),
        (r"-M(M?D|P|[FTQ].*)", "nvcc writes the dependency file itself"),
        (r"-x.*", "nvcc chooses the language of each phase"),
        (r"-std=(c|gnu|iso)[0-9].*", "it is a standard of C"),
    )
    take_a_value = ("-D", "-U", "-include", "-x", "-MF", "-MT", "-MQ")
    object_suffix = ".o"
    system_include_flag = "-isystem"
    last_include_flag = "-idirafter"
    expanded_in_paths = "$`"
    links_elf = True
    _own_folder = r"/(c\+\+|gcc[^/]*)/"

    @classmethod
    def probe(cls, path: str, environ: Mapping[str, str], flags: Sequence[str]) -> HostCompiler:
        plain = {name: value for name, value in environ.items() if name not in PATH_VARIABLES}
        plain["LC_ALL"] = "C"
        answer = ask([path, *flags, "-E", "-v", "-x", "c++", os.devnull], plain, PROBE_SECONDS)
        if answer.status:
            fix = f"Check {' '.join(flags)}" if flags else "Install g++, or set NVCC_CCBIN"
            raise CudaError(f"{path} cannot preprocess C++. {fix}.\n{answer.text[-2000:]}")
        version = re.search(r"^[\w ]{0,40}version \d.*", answer.text, re.MULTILINE)
        target = re.search(r"^Target: (\S+)", answer.text, re.MULTILINE)
        listing = answer.text.partition("<...> search starts here:\n")[2].partition("End of search list")[0]
        parts = (
            ask([path, *flags, f"-print-prog-name={name}"], plain, PROBE_SECONDS)
            for name in ("cc1plus", "as")
        )
        search = environ.get("PATH", os.defpath)
        programs = [path, *(shutil.which(part.text.strip(), path=search) for part in parts)]
        # gcc names its driver in COLLECT_GCC, and clang in the command of its own front end.
        named = re.search(r'^COLLECT_GCC=(.+)|^ "(.+?)" -cc1 ', answer.text, re.MULTILINE)
        driver = (named and shutil.which(named[1] or named[2], path=search)) or path
        is_wrapper = bool(script_text(path)) or not os.path.samefile(driver, path)
        options = re.search(r'^COLLECT_GCC_OPTIONS=.*|(?<=" -cc1 ).*', answer.text, re.MULTILINE)
        without_folder = re.sub(r"\S+-compilation-dir=\S+", "", options[0] if options else "")
        if is_wrapper:
            programs += [driver, *programs_behind(path, search)]
        return cls(
            path=path,
            version=version[0].strip() if version else "",
            target=target[1] if target else "",
            programs=tuple(dict.fromkeys(filter(None, programs))),
            include_dirs=tuple(os.path.realpath(line.strip()) for line in listing.splitlines()),
            behind_wrapper=digest(without_folder.encode())[:16] if is_wrapper else "",
            flags=tuple(flags),
        )

    @property
    def own_include_dirs(self) -> tuple[str, ...]:
        return tuple(folder for folder in self.include_dirs if re.search(self._own_folder, folder))

    def forwarded(self, flag: str) -> str:
        return f"-Xcompiler={escaped_item(shlex.quote(flag))}"

    def macro_value(self, text: str) -> str:
        return escaped_item(self.escaped(text))

    def header_value(self, path: str) -> str:
        return self.macro_value(path)

    def escaped(self, text: str) -> str:
        return re.sub(r"([\\$`])", r"\\\1", text)

    def in_gcc_spelling(self, flag: str) -> str:
        return re.sub(r"^(--include(=|$)|-Wp,-include,)", "-include", flag)

    def default_flags(self, given: Sequence[str], translated: Sequence[str], pic: bool) -> list[str]:
        return ["-Xcompiler=-fPIC"] if pic and "-Xcompiler=-fPIC" not in translated else []

    def target_flags(self, host_flags: Sequence[str]) -> list[str]:
        return _with_values(host_flags, _TARGET_FLAG, ("--sysroot", "-target", "-B", "-mllvm"))

    def device_link_flags(self) -> list[str]:
        return ["-Xcompiler=-fPIC,-g0"]  # debug information would name the temporary files

    def compile_nothing(self, source: str, output: str) -> list[str]:
        return ["-c", "-x", "c++", source, "-o", output]

    def library_paths(self, folder: str, name: str) -> list[str]:
        stem = os.path.join(folder, f"lib{name}")
        return [f"{stem}.so", *sorted(glob.glob(f"{glob.escape(stem)}.so.[0-9]*")), f"{stem}.a"]

    def link_flags(self, libraries: Libraries) -> list[str]:
        flags = [f"-L{folder}" for folder in libraries.folders]
        if stubs := libraries.driver_stubs:
            # -rpath-link only serves the linker, when a shared library needs the driver.
            flags += [f"-L{stubs}", "-Xlinker", "-rpath-link", "-Xlinker", stubs]
        flags += [path or f"-l{name}" for name, path in libraries.files.items()]
        if libraries.static_runtime:
            flags += ["-lrt", "-lpthread", "-ldl"]
        if libraries.cxx_runtime:
            flags.append("-lc++" if "-stdlib=libc++" in self.flags else "-lstdc++")
        for folder in libraries.run_path:
            flags += ["-Xlinker", "-rpath", "-Xlinker", folder]
        return flags


class Clang(Gcc):
    """It takes gcc's flags, and on Linux uses gcc's C++ headers beside its own."""

    command = "clang++"
    left_out = (
        *Gcc.left_out,
        (
            r"-W(error=)?(everything|reserved-.*|c\+\+98-compat.*|extra-semi-stmt|used-but-marked-unused"
            r"|missing-(prototypes|variable-declarations))",
            "it warns about the code that nvcc generates",
        ),
    )
    chooses_target_by_flags = True
    _own_folder = r"/(c\+\+|gcc[^/]*|clang)/"

    def flags_for_probe(self, host_flags: Sequence[str]) -> tuple[str, ...]:
        return tuple(_with_values(host_flags, _CLANG_SETUP, ("--sysroot", "-target")))

    def for_toolkit_headers(self, host_flags: Sequence[str], folders: Sequence[str]) -> list[str]:
        if not any(re.match(r"-W(?!no-|[lpa],)", flag) for flag in host_flags):
            return []
        # From version 15 on, -Wgnu also objects to the line markers in the code that nvcc generates.
        major = re.search(r"version (\d+)", self.version)
        markers = ["-Wno-gnu-line-marker"] if major and int(major[1]) >= 15 else []
        return [*(self.system_include_flag + folder for folder in folders), *markers]


def _with_values(words: Sequence[str], flag: re.Pattern[str], take_a_value: Sequence[str]) -> list[str]:
    return [
        word for before, word in zip(["", *words], words) if flag.fullmatch(word) or before in take_a_value
    ]
