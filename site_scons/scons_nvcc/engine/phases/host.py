"""gcc, which compiles cudafe++'s C++, the stub and the fatbin into the object.

gcc only copies the fatbin into its assembly. So it compiles with an empty one, while cicc and ptxas still
run, and the real one goes into the assembly afterwards. The key is gcc's own `-E` of what it compiles. An
edit inside a kernel leaves that as it was, since cudafe++ puts device code between `#if 0` and `#endif`.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ...base.files import digest
from ...base.process import Finished, run
from ...base.system import split_command
from ...toolchain.wrappers import behind_exec, script_text
from .options import GCC, without_include_folders
from .plan import FATBINARY, HOST, INPUT, OUTPUT, Phase
from .runner import PhaseResult, Runner, is_quiet_success, timed

_EMBEDDED = "--embedded-fatbin="
_ASSEMBLY = "assembly"


@dataclass(frozen=True)
class _Fatbin:
    """The C file that fatbinary writes."""

    frame: bytes
    """All but the data and its length."""
    data: bytes
    """As gcc copies it into the assembly."""


def plain_gcc(phase: Phase, environ: Mapping[str, str]) -> tuple[str, ...] | None:
    """The flags for its key, if the compiler is gcc itself, and every flag that reaches it is known."""
    program = behind_exec(shutil.which(phase.argv[0], path=environ.get("PATH")) or phase.argv[0])
    if GCC.unknown_in(phase.flags) or script_text(program):
        return None
    # With -###, gcc names itself and prints its commands, with what a specs file or -march=native adds.
    printed = run([phase.argv[0], "-###", *phase.argv[1:]], environ).text
    named = re.search(r"^COLLECT_GCC=(.+)", printed, re.MULTILINE)
    command = re.search(r'^ .*cc1plus"? (.*)', printed, re.MULTILINE)
    driver = named and shutil.which(named[1], path=environ.get("PATH"))
    if not driver or not command or not os.path.samefile(driver, program):
        return None
    words = split_command(command[1])
    if GCC.unknown_in([word for word in words if word.startswith(("-f", "-g"))]):
        return None
    # Include folders only lead to headers, whose text is in the key.
    added = [
        word for word in words if word.startswith(("-f", "-m", "-O")) or "cache" in word.partition("=")[0]
    ]
    return (*without_include_folders(phase.flags), *added)


class Host:
    """`begin` needs only cudafe++'s C++ and the stub. `finish` needs the fatbin."""

    def __init__(self, runner: Runner, phase: Phase) -> None:
        fatbinary = runner.plan.first(FATBINARY)
        assert fatbinary
        self._runner, self._phase, self._fatbinary = runner, phase, fatbinary
        self._compiler = (phase.argv[0], *phase.flags)
        self._fatbin_path = next(word for word in fatbinary.argv if word.startswith(_EMBEDDED))[
            len(_EMBEDDED) :
        ]
        self._assembly_path = runner.private_path("host.s")
        self._compiled: PhaseResult | None = None
        self._empty_fatbin: _Fatbin | None = None

    def begin(self) -> int:
        """Returns 0 unless a signal ended it. An error waits for `finish`, since nvcc runs ptxas first."""
        self._compiled = timed(self._compile)
        return min(self._compiled.finished.status, 0)

    def finish(self) -> PhaseResult:
        assert self._compiled
        compiled = self._compiled
        return timed(
            lambda: self._assemble(compiled) or PhaseResult(self._runner.run(self._phase.argv)),
            compiled.finished.seconds,
        )

    def _compile(self) -> PhaseResult:
        """Leaves the assembly, with an empty fatbin."""
        runner, source, text = self._runner, self._phase.files[INPUT], self._runner.private_path("host.ii")
        without_images = [
            word for word in self._fatbinary.argv if not word.startswith(("--image", "--create"))
        ]
        for command in (without_images, [*self._compiler, "-E", source, "-o", text]):
            if (finished := runner.run(command)).status:
                return PhaseResult(finished)
        self._empty_fatbin = _read_fatbin(self._fatbin_path)
        # The line markers name the private folder, which is another for each compile.
        preprocessed = Path(text).read_bytes().replace(os.fsencode(runner.private_path("")), b"")
        key = runner.key(HOST, runner.plan.plain_gcc, digest(preprocessed))
        if entry := runner.store.get(key):
            Path(self._assembly_path).write_bytes(entry[_ASSEMBLY])
            return PhaseResult(Finished(0, b""), reused=True)
        finished = runner.run([*self._compiler, "-S", source, "-o", self._assembly_path])
        if is_quiet_success(finished):  # A warning quotes the source's own lines, which are not in the key.
            runner.save(key, self._phase, finished, {_ASSEMBLY: Path(self._assembly_path).read_bytes()})
        return PhaseResult(finished)

    def _assemble(self, compiled: PhaseResult) -> PhaseResult | None:
        """None if the host compile must run as nvcc planned it."""
        empty, real = self._empty_fatbin, _read_fatbin(self._fatbin_path)
        is_about_fatbin = os.fsencode(os.path.basename(self._fatbin_path)) in compiled.finished.output
        if not empty or not real or empty.frame != real.frame or is_about_fatbin:
            return None
        if compiled.finished.status:
            return compiled
        parts = Path(self._assembly_path).read_bytes().split(empty.data)
        if len(parts) != 2:
            return None
        Path(self._assembly_path).write_bytes(real.data.join(parts))
        output = self._phase.files[OUTPUT]
        assembled = self._runner.run([*self._compiler, "-x", "assembler", self._assembly_path, "-o", output])
        if not is_quiet_success(assembled):
            return PhaseResult(assembled) if assembled.status < 0 else None
        peak_bytes = max(compiled.finished.peak_bytes, assembled.peak_bytes)
        return replace(compiled, finished=replace(compiled.finished, peak_bytes=peak_bytes))


def _read_fatbin(path: str) -> _Fatbin | None:
    before, _, rest = Path(path).read_bytes().partition(b'\n"fatbinData:\\n"\n"')
    quoted, end, after = rest.partition(b'\\n"\n".text\\n");')
    data = quoted.replace(b'\\n"\n"', b"\n")
    if not end or b'"' in data or b"\\" in data:
        return None
    return _Fatbin(before + re.sub(rb"fatbinData\[\d+\];", b"", after), b"fatbinData:\n%s\n" % data)
