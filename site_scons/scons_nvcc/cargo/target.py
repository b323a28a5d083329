"""What cargo's variables say of the target and the profile, read as the cc crate reads them."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from ..base.errors import CudaError
from ..cuda.formats.elf import MACHINES

PROGRAMS = {"CC": "gcc", "CXX": "g++", "AR": "ar", "RANLIB": "ranlib"}
FLAGS = ("CFLAGS", "CXXFLAGS")
_SHELL_FLAGS, _NO_DEFAULTS = "CC_SHELL_ESCAPED_FLAGS", "CRATE_CC_NO_DEFAULTS"


@dataclass(frozen=True)
class Target:
    environ: Mapping[str, str]

    @property
    def triple(self) -> str:
        return self.environ.get("TARGET", "")

    @property
    def is_cross(self) -> bool:
        return self.triple != self.environ.get("HOST", self.triple)

    @property
    def needs_another_compiler(self) -> bool:
        """The host's own serves a target that differs only in its C library."""
        host = self.environ.get("HOST", "")
        return self.is_cross and host.rpartition("-")[0] != self.triple.rpartition("-")[0]

    @property
    def is_for_nvcc(self) -> bool:
        """Whether nvcc, on this machine, can take the target's C++ compiler."""
        is_known = self.triple.partition("-")[0] in MACHINES and "-linux-gnu" in self.triple
        return is_known or not self.needs_another_compiler

    @property
    def searches_path(self) -> bool:
        names = (self.setting(name) for name in ("CC", "CXX"))
        return self.is_cross or any(name and not os.path.dirname(name.split()[0]) for name in names)

    def _spellings(self, name: str) -> list[str]:
        """The most specific first."""
        of_triple = [f"{name}_{each}" for each in (self.triple, re.sub(r"[-.]", "_", self.triple)) if each]
        return [*of_triple, f"{'TARGET' if self.is_cross else 'HOST'}_{name}", name]

    def variables(self) -> list[str]:
        """All that are read here, less those that cargo sets itself."""
        names = (*PROGRAMS, *FLAGS, "NVCC", "CXXSTDLIB")
        plain = (_SHELL_FLAGS, _NO_DEFAULTS, "CROSS_COMPILE", "LIBRARY_PATH", "DOCS_RS")
        return [*(each for name in names for each in self._spellings(name)), *plain]

    def setting(self, name: str) -> str | None:
        return next(
            (self.environ[each].strip() for each in self._spellings(name) if each in self.environ), None
        )

    def flags(self, name: str) -> list[str]:
        """Those of every spelling, so that the most specific win."""
        text = " ".join(self.environ.get(each, "") for each in reversed(self._spellings(name)))
        try:
            return shlex.split(text) if self._is_on(_SHELL_FLAGS) else text.split()
        except ValueError as error:
            raise CudaError(f"{name} cannot be read: {error}. Check its quotes.") from None

    def profile_flags(self) -> list[str]:
        if self._is_on(_NO_DEFAULTS):
            return []
        level, has_debug_info = self.environ.get("OPT_LEVEL", ""), self._is_on("DEBUG")
        if "msvc" in self.triple:
            speed = [] if level in ("", "0") else ["/O2" if level in ("2", "3") else "/O1"]
            return [*speed, *(["/Z7"] if has_debug_info else [])]
        return [*([f"-O{level.replace('z', 's')}"] if level else []), *(["-g"] if has_debug_info else [])]

    def cross_prefixes(self) -> list[str]:
        """Such as `aarch64-linux-gnu-`, best first."""
        linker = re.fullmatch(r"(.+-)(gcc|g\+\+|cc)", self.environ.get("RUSTC_LINKER", ""))
        usual = re.sub(r"-(unknown|pc)-", "-", self.triple).replace("windows-gnu", "w64-mingw32")
        given = self.environ.get("CROSS_COMPILE", "").rstrip("-")
        return (
            [f"{given}-"] * bool(given) + ([linker[1]] if linker else []) + [f"{usual}-", f"{self.triple}-"]
        )

    def takes(self, machine: int | None) -> bool:
        """Whether an ELF object for that processor can be linked. None stands for another kind of file."""
        if machine is None or not self.needs_another_compiler:
            return True
        is_elf = not re.search("windows|apple|wasm", self.triple)
        return is_elf and machine == MACHINES.get(self.triple.partition("-")[0])

    def how_to_name_a_compiler(self) -> str:
        cxx, cc = (self._spellings(name)[1] for name in ("CXX", "CC"))
        return f"Install {self.cross_prefixes()[0]}g++, or set {cxx} and {cc}."

    def _is_on(self, name: str) -> bool:
        return self.environ.get(name, "").lower() not in ("", "0", "false", "no", "none")
