"""The plan of one link: a device link, the CUDA runtime, and the toolkit's libraries."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from SCons.Subst import Literal

from ..base.errors import CudaError
from ..base.system import WINDOWS
from ..builders import guard_output, guarded_outputs
from ..scons import compat, patches
from ..scons.arguments import is_node
from ..scons.protocols import Environment, Node
from ..scons.session import once_final, session
from ..scons.subst import words_of
from ..scons.variables import RULES
from ..settings.environment import compiler_environ, is_on, toolkit_of, user_flags
from ..settings.libraries import env_of, places_of
from ..settings.option_files import user_flags_in
from ..toolchain.host.compiler import Libraries
from ..toolchain.toolkit import Toolkit
from .host_options import HostLink, LinkOption, check_link_has, link_options
from .libraries import LINKED_IN, driver_folder, folder_with
from .needs import LinkNeeds
from .scons_detect import libs_of
from .scons_libraries import LibraryFiles, library_files
from .scons_needs import file_of, is_archive, needs_of_link, newest_toolkit
from .scons_run_path import SYSTEM_FOLDER, run_path

_DEVICE_RUNTIME = ("libcudadevrt.a", "cudadevrt.lib")
_FOR_LAUNCHERS = [] if WINDOWS else ["-ldl"]  # before glibc 2.34, dlopen is not in libc


@dataclass(frozen=True)
class LinkPlan:
    """What one program or shared library gains."""

    target: Node
    toolkit: Toolkit
    cuda_env: Environment
    """An environment with the tool: the link's own, or else that of its CUDA code."""
    libraries: LibraryFiles = LibraryFiles()
    run_path: Sequence[str] = ()
    has_cuda_objects: bool = False
    to_device_link: Sequence[Node] = ()
    """Empty if it needs no device link of its own."""
    has_launchers: bool = False

    @property
    def reaches_cuda(self) -> bool:
        return self.libraries.has_runtime

    @property
    def device_link_name(self) -> str:
        return f"{self.target.name}.dlink{self.cuda_env.subst('$OBJSUFFIX') or '.o'}"

    def add_to_graph(self) -> None:
        from .scons_device_link import declare_device_link

        env, target, paths = self.cuda_env, self.target, filter(None, self.libraries.linked.values())
        if self.to_device_link:
            node = declare_device_link(
                env, target.dir.File(self.device_link_name), [*self.to_device_link], target
            )
            patches.inherit_configure_marks(node, target)
            target.add_dependency([node])
        target.add_dependency([env.fs.File(path) for path in paths if path.endswith(LINKED_IN)])
        if self.has_cuda_objects and target not in guarded_outputs():
            guard_output(env_of(target, env), target, has_stock_command=True)

    def device_link_words(self, for_signature: bool) -> list[object]:
        """The device link pulls its modules out of archives, so those among the sources are named again."""
        if not self.to_device_link:
            return []
        path = os.path.join(os.path.dirname(self.target.get_internal_path()), self.device_link_name)
        node = compat.known_node(os.path.join(self.target.dir.get_abspath(), self.device_link_name))
        if compat.is_executing(self.target) and not for_signature and (not node or compat.is_unvisited(node)):
            raise CudaError(
                f"{self.target} needs a device link, but was never scanned. Load the tool before it is "
                "declared, and leave out --implicit-deps-unchanged and IMPLICIT_COMMAND_DEPENDENCIES=False."
            )
        is_whole = "-whole-archive" in str(self.target.env.get("LINKFLAGS")).replace("-no-whole-archive", "")
        archives = [] if is_whole else list(filter(is_archive, self.target.sources))
        if for_signature:
            return [Literal(name) for name in (self.device_link_name, *(each.name for each in archives))]
        path = file_of(node).get_internal_path() if node else path
        return [Literal(name) for name in (path, *(file_of(each).get_internal_path() for each in archives))]

    def library_words(self, for_signature: bool) -> list[object]:
        files, host = self.libraries.linked, self.toolkit.host
        libraries = Libraries(
            folders=(),
            files=dict.fromkeys(self.libraries.added),
            run_path=self.run_path,
            static_runtime="cudart_static" in files,
            cxx_runtime=self.reaches_cuda and _links_as_c(env_of(self.target, self.cuda_env), self.target),
        )
        if for_signature:
            # A shared library's version is signed. The toolkit's path is not, unless it is in the run path.
            versions = [os.path.basename(os.path.realpath(path)) for path in _shared(files)]
            words = [*versions, *host.link_flags(libraries)]
        elif host.links_elf:
            words = [*host.link_flags(self._with_paths(libraries)), *self._link_path()]
        else:
            named = (os.path.dirname(path) for path in self.libraries.named.values() if path)
            folders = list(dict.fromkeys([*named, *self.toolkit.library_dirs]))
            words = host.link_flags(replace(libraries, folders=folders, files=self.libraries.added))
        if self.has_launchers:
            words += _FOR_LAUNCHERS
        return [Literal(word) for word in words]

    def _with_paths(self, libraries: Libraries) -> Libraries:
        cache_root, toolkit, found = session().cache_root, self.toolkit, self.libraries
        for name in (name for name, path in found.linked.items() if not path and name != "cuda"):
            # No error yet: the linker may know of more folders.
            session().notice(places_of(self.cuda_env, toolkit, self.target).not_found(name))
        folders = dict.fromkeys(
            os.path.dirname(path)
            if path.endswith((".so", ".a"))
            else folder_with(f"lib{name}.so", path, cache_root)
            for name, path in found.named.items()
            if path
        )
        stubs = "cuda" in (*found.linked, *found.of_shared) and driver_folder(
            toolkit, compiler_environ(self.cuda_env), cache_root
        )
        own = [folder for folder in folders if not SYSTEM_FOLDER.fullmatch(folder)]
        return replace(libraries, folders=own, files=found.added, driver_stubs=stubs or "")

    def _link_path(self) -> list[str]:
        """Where the linker finds what shared libraries load, if no run path tells it."""
        paths = _shared({**self.libraries.of_shared, **self.libraries.linked})
        folders = (each for each in dict.fromkeys(map(os.path.dirname, paths)) if each not in self.run_path)
        return [word for folder in folders for word in ("-Xlinker", "-rpath-link", "-Xlinker", folder)]


@dataclass(frozen=True)
class PlainPlan:
    """For a link that needs no toolkit, or cannot have one."""

    error: CudaError | None = None
    """It is raised when the link runs, so that `-c` and other targets still work."""
    words: Sequence[str] = ()
    reaches_cuda: bool = False

    def add_to_graph(self) -> None:
        pass

    def device_link_words(self, for_signature: bool) -> list[object]:
        return []

    def library_words(self, for_signature: bool) -> list[object]:
        if self.error and not for_signature:
            raise self.error
        return [Literal(ascii(self.error))] if self.error else list(self.words)


def _shared(files: dict[str, str | None]) -> list[str]:
    return [path for path in files.values() if path and not path.endswith(LINKED_IN)]


def plan_of(env: Environment, target: Node) -> LinkPlan | PlainPlan | None:
    """None for a link without CUDA. It changes no node."""
    if target in (plans := _final_plans()):
        return plans[target]
    needs = needs_of_link(env, target)
    plan = _plan(env, target, needs) or (PlainPlan(words=_FOR_LAUNCHERS) if needs.launchers else None)
    # Only once a library is built can we read whether it holds device code. SCons then scans the link again.
    if not needs.undecided and not any(map(compat.is_unbuilt, needs.foreign)):
        plans[target] = plan
    return plan


@once_final
def _final_plans() -> dict[Node, LinkPlan | PlainPlan | None]:
    return {}


def _plan(env: Environment, target: Node, needs: LinkNeeds[Node]) -> LinkPlan | PlainPlan | None:
    cuda_env = (
        env
        if RULES in env
        else next((node.env for node in (*needs.cuda_code, *needs.with_cuda_libs_in_shared)), None)
    )
    if cuda_env is None:
        return None
    toolkit = newest_toolkit(env, needs.objects) or newest_toolkit(env, needs.objects_in_shared)
    try:
        unlinked = _device_link_sources(cuda_env, needs)
        if not (needs.cuda_code or unlinked or needs.has_libraries):
            return None
        toolkit = toolkit or toolkit_of(cuda_env)
        if needs.objects or needs.device_link_outputs or unlinked:
            needs = replace(needs, link_options=(*needs.link_options, *_own_options(cuda_env, target)))
        found = library_files(cuda_env, target, toolkit, needs, bool(unlinked or needs.device_link_outputs))
        if needs.link_options:
            check_link_has(needs.link_options, _host_link(env, target, toolkit, found))
        if unlinked and (with_callbacks := found.linked.get("cufft_static")):  # it holds relocatable code
            unlinked.append(env.fs.File(with_callbacks))
        folders = run_path(cuda_env, target, toolkit, found.linked)
        return LinkPlan(
            target, toolkit, cuda_env, found, folders, bool(needs.objects), unlinked, bool(needs.launchers)
        )
    except CudaError as error:
        has_cuda_libs = any(node.env.get("CUDA_LIBS") for node in needs.with_cuda_libs)
        # Otherwise the compiles say that there is no toolkit, or the linker names what it cannot find.
        return PlainPlan(error) if toolkit or has_cuda_libs else None


def _own_options(env: Environment, target: Node) -> list[LinkOption]:
    """Those in the link's own nvcc flags. The device link obeys -l and -L."""
    for_device_link = user_flags_in(env, words_of(env, "$NVCCDLINKFLAGS", [target], target.sources))
    kind = "shared" if getattr(target.attributes, "shared", None) else "object"
    own = link_options((*user_flags(env, kind).options, *for_device_link.options))
    return [option for option in own if option.name not in ("-l", "-L")]


def _host_link(env: Environment, target: Node, toolkit: Toolkit, found: LibraryFiles) -> HostLink:
    is_shared = getattr(target.attributes, "shared", None)
    variables = "$SHLINKFLAGS $LDMODULEFLAGS $_RPATH" if is_shared else "$LINKFLAGS $_RPATH"
    flags = words_of(env, variables, [target], target.sources)
    folders = (*places_of(env, toolkit, target).own, *toolkit.library_dirs, *toolkit.stub_dirs)
    # A node such as libfoo.a stands for foo.
    names = (
        each.name.removeprefix("lib").partition(".")[0] if is_node(each) else str(each)
        for each in libs_of(env)
    )
    return HostLink(
        target=target.get_internal_path(),
        libraries=[*names, *found.linked],
        folders=[os.path.realpath(folder) for folder in folders],
        flags=flags,
        top=target.fs.Top.get_abspath(),
    )


def _device_link_sources(env: Environment, needs: LinkNeeds[Node]) -> list[Node]:
    """Empty if no device link is needed, or CudaDeviceLink has made it."""
    own = needs.not_device_linked(needs.relocatable)
    # nvcc adds the device runtime by itself.
    foreign = [node for node in needs.not_device_linked(needs.foreign) if node.name not in _DEVICE_RUNTIME]
    if own or not foreign or not (is_on(env, "CUDA_RDC") or is_on(env, "CUDA_LTO")):
        return own + foreign if own else []
    from .nvlink import unlinked_objects

    try:
        return foreign if unlinked_objects(file_of(node).get_abspath() for node in foreign) else []
    except (CudaError, OSError):
        return foreign  # the device link reports it


def _links_as_c(env: Environment, target: Node) -> bool:
    """A project may have fixed its linker, and Fortran and D keep theirs."""
    variable = "$SHLINK" if getattr(target.attributes, "shared", None) else "$LINK"
    return not re.search(r"\+\+|nvcc|cxx|icp[cx]", env.subst(variable, 0, [target], target.sources))
