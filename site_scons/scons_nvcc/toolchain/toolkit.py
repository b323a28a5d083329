"""A toolkit's version, folders and architectures, from asking its nvcc. The answers are cached."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..base.cache import recall, remember
from ..base.errors import CudaError
from ..base.fingerprint import files_fingerprint
from ..cuda.archs import Arch
from ..cuda.spellings import parse_arch
from .flags import FLAG_VARIABLES
from .header_tree import HeaderTree, ToolkitTree
from .host import HostCompiler, host_compiler
from .host.compiler import PATH_VARIABLES
from .locate import Found
from .probe import probe, still_holds

OUTPUT_VARIABLES = (
    *FLAG_VARIABLES,
    *PATH_VARIABLES,
    *("INCLUDES", "SYSTEM_INCLUDES", "PTXAS_FLAGS", "CUDAFE_FLAGS", "NVVM_FLAGS", "OCG_FLAGS"),
    *("GCC_EXEC_PREFIX", "COMPILER_PATH", "SOURCE_DATE_EPOCH", "INCLUDE", "CL", "_CL_"),
)
"""The variables with which nvcc or its host compiler writes something else."""


@dataclass(frozen=True, eq=False)
class Toolkit:
    nvcc: str
    found_by: str
    launcher: str
    root: str
    version: tuple[int, ...]
    include_dirs: tuple[str, ...]
    more_include_dirs: tuple[str, ...]
    """Those of them that nvcc does not search by itself."""
    library_dirs: tuple[str, ...]
    stub_dirs: tuple[str, ...]
    """For linking without a driver. Never for the run path."""
    archs: tuple[Arch, ...]
    standards: tuple[str, ...]
    can_seed: bool
    programs: Mapping[str, str]
    """The paths of those of nvcc's parts that exist, by name."""
    part_versions: Mapping[str, str]
    """Of cicc and ptxas, where they tell, such as `13.0`."""
    host: HostCompiler
    ccbin: tuple[str, ...]
    """The flag that selects the host compiler, unless a wrapper or a variable already does."""
    tools_fingerprint: str
    headers: HeaderTree

    @property
    def name(self) -> str:
        return f"CUDA {'.'.join(map(str, self.version))}"

    def include_path(self, dependencies: Sequence[str], libraries: Sequence[str]) -> list[str]:
        """A library's wheel comes last: its folder may hold the runtime's headers of another release."""
        folders = dict.fromkeys([*dependencies, *self.include_dirs, *libraries])
        # Naming a folder of the host compiler again breaks #include_next.
        return [folder for folder in folders if os.path.realpath(folder) not in self.host.include_dirs]

    def include_flags(self, dependencies: Sequence[str], libraries: Sequence[str] = ()) -> list[str]:
        """For the include folders of dependencies and libraries, which are system folders."""
        # nvcc names its own with -I, which would come first. gcc drops an -I that is a system folder too.
        has_others = dependencies or libraries
        folders = self.include_path(dependencies, libraries) if has_others else self.more_include_dirs
        return [self.host.forwarded(self.host.system_include_flag + folder) for folder in folders]

    def quiet_flags(self, host_flags: Sequence[str]) -> list[str]:
        """These keep the warnings that a project has turned on off the toolkit's headers."""
        return list(map(self.host.forwarded, self.host.for_toolkit_headers(host_flags, self.include_dirs)))

    def check_host(self, asked: str, origin: str) -> None:
        if not os.path.samefile(asked, self.host.path):
            raise CudaError(
                f"{origin} asks for the host compiler {asked}, but a -ccbin in a wrapper of nvcc, or in "
                f"{' or '.join(FLAG_VARIABLES)}, makes nvcc use {self.host.path}. Remove that flag, or set "
                "NVCC_CCBIN to its compiler."
            )

    @property
    def version_mismatch(self) -> str | None:
        """What to tell the user when the toolkit's parts are of different releases."""
        release = ".".join(map(str, self.version[:2]))
        others = [
            f"{part} is {version}" for part, version in self.part_versions.items() if version != release
        ]
        if not others:
            return None
        return (
            f"The toolkit at {self.root} mixes versions: nvcc is {release}, but {' and '.join(others)}. "
            "With pip, install them together: "
            f"pip install 'cuda-toolkit[nvcc,nvvm,crt,cudart,cccl]=={release}.*'"
        )


def load_toolkit(
    found: Found,
    host_path: str,
    environ: Mapping[str, str],
    cache_root: str,
    host_is_default: bool = False,
    probe_flags: Sequence[str] = (),
) -> Toolkit:
    """`environ` is what compilers run with. A host compiler that nobody chose yields to the toolkit's own."""
    variables = [environ.get(name) for name in ("PATH", *OUTPUT_VARIABLES)]
    question = ("toolkit 3", found.nvcc, host_path, host_is_default, probe_flags, variables)
    facts = recall(cache_root, question)
    if not facts or not still_holds(facts, found.nvcc, environ):
        facts = probe(found.nvcc, host_path, host_is_default, environ, probe_flags)
        remember(cache_root, question, facts)
    host = host_compiler(*facts["host"])
    folders = (*facts["include_dirs"], *facts["more_include_dirs"])
    include_dirs = tuple(folder for folder in folders if folder not in host.include_dirs)
    return Toolkit(
        nvcc=found.nvcc,
        found_by=found.found_by,
        launcher=found.launcher,
        root=facts["root"],
        version=tuple(facts["version"]),
        include_dirs=include_dirs,
        more_include_dirs=tuple(facts["more_include_dirs"]),
        library_dirs=tuple(folder for folder in facts["library_dirs"] if not _is_stubs(folder)),
        stub_dirs=tuple(filter(_is_stubs, facts["library_dirs"])),
        archs=tuple(sorted(filter(None, map(parse_arch, facts["archs"])))),
        standards=tuple(facts["standards"]),
        can_seed=facts["can_seed"],
        programs=facts["programs"],
        part_versions=facts["part_versions"],
        host=host,
        ccbin=tuple(facts["ccbin"]),
        tools_fingerprint=files_fingerprint(facts["signed"], cache_root) + host.behind_wrapper,
        headers=ToolkitTree(facts["root"], include_dirs, host, cache_root),
    )


def _is_stubs(folder: str) -> bool:
    return os.path.basename(folder) == "stubs"
