"""The NVIDIA libraries that a link needs, as files: those of LIBS and CUDA_LIBS, and the runtime."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ..base.errors import CudaError, did_you_mean
from ..scons import patches
from ..scons.arguments import text_of
from ..scons.protocols import Environment, Node
from ..scons.session import once, session
from ..scons.variables import DEFAULT_RUNTIME, TORCH_RUNTIME
from ..settings.environment import compiler_environ
from ..settings.libraries import env_of, libpath_of, library_names, places_of
from ..toolchain.libraries import Places, find_library
from ..toolchain.library_table import with_companions
from ..toolchain.toolkit import Toolkit
from .host_options import one_value
from .libraries import files_with_companions, nvml_stub
from .needs import LinkNeeds
from .scons_detect import libs_of

Files = Mapping[str, "str | None"]
"""By name. Without a file, the linker searches."""

_RUNTIMES = {"static": ["cudart_static"], "shared": ["cudart"], "none": []}
_RUNTIME_NAMES = ("cudart", "cudart_static")


@dataclass(frozen=True)
class LibraryFiles:
    named: Files = field(default_factory=dict)
    """Those that are in LIBS already."""
    added: Files = field(default_factory=dict)
    """Those that go after LIBS, in link order."""
    of_shared: Files = field(default_factory=dict)
    """Those that the link's shared libraries load. The linker only has to find them."""
    has_runtime: bool = False

    @property
    def linked(self) -> dict[str, str | None]:
        return {**self.named, **self.added}


def library_files(
    cuda_env: Environment, target: Node, toolkit: Toolkit, needs: LinkNeeds[Node], is_relocatable: bool
) -> LibraryFiles:
    """`cuda_env` is an environment with the tool: the target's own, or else that of its CUDA code."""
    requested: dict[str, str | None] = {}
    for node in _one_of_each_env(needs.with_cuda_libs):
        places = places_of(cuda_env, toolkit, target, node)
        for name, path in _files(cuda_env, places, library_names(node.env), True).items():
            if not path and name != "cuda" and toolkit.host.links_elf:
                raise CudaError(places.not_found(name))
            requested.setdefault(name, path)
    in_libs = (
        _files(cuda_env, places_of(cuda_env, toolkit, target), needs.libraries, False)
        if needs.libraries
        else {}
    )
    files = {**in_libs, **requested}
    named = {name: files[name] for name in needs.libraries}
    for name in files.keys() - named.keys() - requested.keys():
        if not files[name]:  # no error: the project may pass it to the linker in its own way
            session().notice(places_of(cuda_env, toolkit, target).not_found(name))
    after_libs = [name for name, path in files.items() if name in requested or path and name not in named]
    added = {
        name: files[name] for name in with_companions(after_libs) if files.get(name) or name in requested
    }
    # NVIDIA's static libraries are C++, and call the runtime.
    has_static = any("_static" in name and name not in _RUNTIME_NAMES for name in files)
    has_runtime = bool(needs.cuda_code or is_relocatable or has_static)
    if has_runtime:
        chosen = {name: added.pop(name) for name in _RUNTIME_NAMES if name in added}
        added.update(_runtime(cuda_env, target, toolkit, needs, is_relocatable, chosen))
    return LibraryFiles(named, added, _of_shared(cuda_env, target, toolkit, needs), has_runtime)


def _one_of_each_env(nodes: Sequence[Node]) -> Iterator[Node]:
    return iter({(id(node.env), patches.script_folder(node)): node for node in nodes}.values())


def _files(env: Environment, places: Places, names: Iterable[str], has_our_headers: bool) -> Files:
    environ = tuple(compiler_environ(env).items())
    return files_with_companions(names, lambda name: _file(places, name, has_our_headers, environ))


@once
def _file(places: Places, name: str, has_our_headers: bool, environ: Sequence[tuple[str, str]]) -> str | None:
    if name == "cuda":  # its stub is made when the link runs
        return None
    if name == "nvidia-ml" and places.toolkit.host.links_elf:
        return nvml_stub(places, dict(environ), session().cache_root)
    return places.library(name, has_our_headers)


def _of_shared(cuda_env: Environment, target: Node, toolkit: Toolkit, needs: LinkNeeds[Node]) -> Files:
    files: dict[str, str | None] = {}
    if needs.libraries_of_shared:
        files.update(_files(cuda_env, places_of(cuda_env, toolkit, target), needs.libraries_of_shared, False))
    for node in _one_of_each_env(needs.with_cuda_libs_in_shared):
        with suppress(CudaError):  # the shared library's own link reports it
            files.update(_files(cuda_env, places_of(cuda_env, toolkit, node), library_names(node.env), True))
    return files


def _runtime(
    cuda_env: Environment,
    target: Node,
    toolkit: Toolkit,
    needs: LinkNeeds[Node],
    is_relocatable: bool,
    chosen: Files,
) -> Files:
    """`chosen` is the runtime that CUDA_LIBS names, if it does."""
    env = env_of(target, cuda_env)
    kind = _runtime_kind(cuda_env, one_value(needs.link_options, "-cudart", str(target)))
    in_libs = [str(name) for name in libs_of(env) if name in _RUNTIME_NAMES]
    libpath = [folder.get_abspath() for folder in libpath_of(env, target)] if in_libs else []
    # A name in LIBS means the file that the linker finds for it.
    folders = (*libpath, *toolkit.library_dirs, *places_of(cuda_env, toolkit, target).own)
    # With a runtime of its own, a module would keep the error of a failed launch from torch.
    names = in_libs or list(chosen) or _RUNTIMES[kind or ("shared" if TORCH_RUNTIME in env else "static")]
    if env.get(TORCH_RUNTIME):
        chosen = {**chosen, "cudart": env[TORCH_RUNTIME]}
    if kind and kind != "none" and _RUNTIMES[kind][0] not in names:
        raise CudaError(
            f"CUDA_RUNTIME or nvcc's -cudart asks for the {kind} runtime, but LIBS or CUDA_LIBS has "
            f"{names[0]}. Name {_RUNTIMES[kind][0]} there, or remove one of the two."
        )
    if is_relocatable and one_value(needs.link_options, "-cudadevrt", str(target)) != "none":
        names = ["cudadevrt", *names]
    return {name: chosen.get(name) or _find_library(name, folders, toolkit.host) for name in names}


def _runtime_kind(env: Environment, in_flags: str | None) -> str | None:
    """None if nothing asks for one."""
    setting = env.get("CUDA_RUNTIME", DEFAULT_RUNTIME)
    kind = text_of(env, setting).lower() or "none"
    for name, value in (("CUDA_RUNTIME", kind), ("nvcc's -cudart", in_flags or kind)):
        if value not in _RUNTIMES:
            raise CudaError(
                f"{name} is '{value}'.{did_you_mean(value, _RUNTIMES)} Use static, shared or none."
            )
    if in_flags not in (None, kind) and setting is not DEFAULT_RUNTIME:
        raise CudaError(f"CUDA_RUNTIME is '{kind}', but the nvcc flags hold -cudart={in_flags}. Remove one.")
    return in_flags if setting is DEFAULT_RUNTIME else kind


_find_library = once(find_library)
