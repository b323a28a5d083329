"""One checkout, built by scons-nvcc, and by plain nvcc with the command that it printed."""

from __future__ import annotations

import shlex
import shutil
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from scons_nvcc.base.process import Finished
from scons_nvcc.cuda.measures import PhaseCost
from scons_nvcc.toolchain.locate import version_of

from .. import packages
from ..measuring import SCONS, clean_environ, phases_run, succeed
from .cases import Case

_SCONSTRUCT = """\
import scons_nvcc
DefaultEnvironment(tools=[])
env = Environment(tools=['g++', scons_nvcc.generate], CUDA_ARCHS='sm_90a', **{variables!r})
env.Object(ARGUMENTS.get('out', 'debug') + '/k.cu.o', {source!r})
"""


@dataclass(frozen=True)
class Timing:
    ours_seconds: float
    plain_seconds: float
    is_same: bool
    phases_run: list[PhaseCost]

    @property
    def limit_seconds(self) -> float:
        """The phases whose input changed, along the longer chain. Only the device's have an architecture."""
        device = sum(phase.seconds for phase in self.phases_run if phase.arch)
        return max(device, sum(phase.seconds for phase in self.phases_run) - device)


class Checkout:
    def __init__(self, case: Case, nvcc: str, scratch: Path) -> None:
        self._folder, self._environ = scratch / "checkout", clean_environ(scratch)
        self._folder.mkdir()
        self.source, variables = self._prepare(case, nvcc)
        script = _SCONSTRUCT.format(
            variables={"NVCC": nvcc, **variables}, source=str(self.source.relative_to(self._folder))
        )
        (self._folder / "SConstruct").write_text(script)

    def scons(self, *arguments: str) -> Finished:
        return succeed([*SCONS, "-j2", *arguments], self._environ, self._folder)

    def timed(self, *arguments: str) -> Timing:
        ours = self.scons(*arguments)
        argv = shlex.split(next(line for line in ours.text.splitlines() if " -gencode=" in line))
        output = self._folder / argv[argv.index("-o") + 1]
        aside = output.rename(output.with_suffix(".ours"))
        plain = succeed(argv, self._environ, self._folder)
        is_same = output.read_bytes() == aside.read_bytes()
        aside.replace(output)
        return Timing(ours.seconds, plain.seconds, is_same, phases_run(output))

    def _prepare(self, case: Case, nvcc: str) -> tuple[Path, dict[str, object]]:
        source = self._folder / case.name
        if case.package == "ggml":
            folders = packages.copy_ggml(self._folder, (version_of(nvcc, self._environ) or [13])[0])
            return self._folder / "src/ggml-cuda" / case.name, {
                "CPPPATH": folders,
                "NVCCFLAGS": list(packages.GGML_FLAGS),
            }
        if case.package == "torch":
            shutil.copy(Path(__file__).with_name(case.name), source)
            folders = [*packages.torch_include_folders(), sysconfig.get_path("include")]
            flags = ["-std=c++20", "-O3", "--expt-relaxed-constexpr"]
            return source, {"CPPPATH": folders, "NVCCFLAGS": flags}
        source.write_text("__global__ void copy(float* x) {\n    x[0] = x[1];\n}\n")
        return source, {}
