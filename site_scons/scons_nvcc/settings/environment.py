"""What an environment's variables select: the toolkit, the host compiler and the architectures."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import InitVar, dataclass

from ..base.errors import CudaError, MissingToolkit
from ..base.values import switch
from ..cuda.archs import Arch, Gpu
from ..cuda.gpus import detect_gpus
from ..cuda.request import ArchSettings, Available, request_variables, resolve
from ..scons import compat
from ..scons.arguments import text_of
from ..scons.protocols import Environment, Node
from ..scons.script_errors import as_script_error
from ..scons.session import once, session
from ..scons.subst import depends_on_files, environ_of, words_of
from ..scons.variables import DISCOVERED_NVCC, OTHER_COMPILERS
from ..toolchain.command import VIRTUAL_KINDS
from ..toolchain.flags import FLAG_VARIABLES, UserFlags
from ..toolchain.host import find_host, host_in, host_words, is_default_host, is_nvcc, without_launcher
from ..toolchain.locate import Search, locate, program_path
from ..toolchain.toolkit import Toolkit, load_toolkit
from .option_files import user_flags_in, user_flags_with

_Variables = tuple[tuple[str, str], ...]
_NVCC_VARIABLES = (*FLAG_VARIABLES, "PTXAS_FLAGS", "CUDAFE_FLAGS")


@dataclass
class CudaToolkit:
    """What build scripts see of a toolkit."""

    nvcc: str
    root: str
    version: tuple[int, ...]
    include_dirs: list[str]
    library_dirs: list[str]
    archs: list[Arch]
    env: InitVar[Environment]

    __slots__ = ("__dict__", "_env")  # so that vars() shows only what is documented

    def __post_init__(self, env: Environment) -> None:
        self._env = env

    def program(self, name: object) -> str:
        with as_script_error():
            return nvidia_program(self._env, name)


def cuda_toolkit(env: Environment) -> CudaToolkit | None:
    try:
        found = toolkit_of(env)
    except MissingToolkit as error:
        if error.was_named:
            session().notice(str(error))
        return None
    folders = list(found.include_dirs), list(found.library_dirs)
    return CudaToolkit(found.nvcc, found.root, found.version, *folders, list(found.archs), env)


def nvidia_program(env: Environment, name: object) -> str:
    from ..toolchain.programs import find_program

    return find_program(name, toolkit_root(env), search_path(env))


def toolkit_root(env: Environment) -> str | None:
    try:
        return toolkit_of(env).root
    except MissingToolkit:
        return None


def nvcc_exists(env: Environment) -> bool:
    try:
        return bool(locate(_search(env)))
    except MissingToolkit:
        return False


def is_on(env: Environment, name: str, default: bool = False) -> bool:
    value = env.get(name)
    return switch(name, env.subst(value) if isinstance(value, str) else value, default)


def toolkit_of(env: Environment) -> Toolkit:
    host, origin = host_command(env)
    request = _search(env), host[0], origin, tuple(compiler_environ(env).items())
    toolkit = _load_toolkit(*request, ())
    if not toolkit.host.chooses_target_by_flags:
        return toolkit
    given = [*host[1:], *_words(env, "NVCCHOSTFLAGS"), *user_flags(env).host_flags]
    return _load_toolkit(*request, toolkit.host.flags_for_probe(given))


@once
def _load_toolkit(
    search: Search, host: str, origin: str, variables: _Variables, probe_flags: tuple[str, ...]
) -> Toolkit:
    """`origin` is the setting that names the host compiler."""
    found, environ, is_default = locate(search), dict(variables), is_default_host(host, origin)
    if user_flags_with(environ, " ".join(environ.get(name, "") for name in FLAG_VARIABLES).split()).archs:
        raise CudaError(
            f"{' or '.join(FLAG_VARIABLES)} in env['ENV'] names architectures, which nvcc would put into "
            "every compile. Move them to CUDA_ARCHS."
        )
    path = _from_top(os.pathsep.join([environ.get("PATH", ""), search.path]))
    compiler = find_host(_from_top(host) if os.path.dirname(host) else host, origin, path)
    toolkit = load_toolkit(found, compiler, environ, session().cache_root, is_default, probe_flags)
    notices = [*found.notices, toolkit.version_mismatch]
    if not is_default:
        toolkit.check_host(compiler, origin)
    notices += [
        f"{name} is set in the shell, but SCons does not pass it on to nvcc. To use it, set "
        f"env['ENV']['{name}']."
        for name in _NVCC_VARIABLES
        if os.environ.get(name, "").strip() and name not in environ
    ]
    for text in filter(None, notices):
        session().notice(text)
    return toolkit


def toolkit_for(env: Environment, source: Node | None) -> Toolkit | None:
    """None for a source that nvcc does not compile, such as Zig's."""
    return None if source and source.suffix in env[OTHER_COMPILERS] else toolkit_of(env)


def compiler_environ(env: Environment) -> dict[str, str]:
    environ = environ_of(env)
    # It becomes -ccbin: CUDA 12.4 ignores it, and later releases fail when it is empty.
    environ.pop("NVCC_CCBIN", None)
    return environ


def host_command(env: Environment) -> tuple[list[str], str]:
    """The host compiler with its own arguments, and what chose it. An empty name leaves it to PATH."""
    in_flags, chosen = user_flags(env).host_compiler, _path_setting(env, "NVCC_CCBIN")
    words, origin = (
        (in_flags and ([in_flags], "NVCCFLAGS"))
        or (chosen and (host_words(chosen), "NVCC_CCBIN"))
        or host_in(env["ENV"])
        or host_in(os.environ)
        or (without_launcher(_words(env, "CXX")) or [""], "CXX")
    )
    if not is_nvcc(words[0]):
        return words, origin
    given = user_flags_in(env, words[1:])
    return [given.host_compiler, *(words[1:] if given.archs else given.words)], "CXX"


def is_found_through_path(env: Environment) -> bool:
    """Whether the process's PATH has chosen nvcc or its host compiler."""
    toolkit, search = toolkit_of(env), _search(env)
    named = search.nvcc or dict(search.variables).get(toolkit.found_by.rpartition(" ")[2], "")
    is_bare_name = toolkit.found_by.endswith(("NVCC", "CUDACXX")) and not os.path.dirname(named.split()[0])
    if toolkit.found_by == "PATH" or is_bare_name:
        return True
    own, project_path = os.environ.get("PATH", ""), environ_of(env).get("PATH", "")
    in_project_path = os.path.dirname(toolkit.host.path) in _from_top(project_path).split(os.pathsep)
    is_copied = bool(own) and own in project_path
    return not os.path.dirname(host_command(env)[0][0]) and (is_copied or not in_project_path)


def user_flags(env: Environment, kind: str = "object", more: Sequence[object] = ()) -> UserFlags:
    """The nvcc flags, as far as they are the same for every file. `more` are those of rules."""
    words = tuple(_words(env, "SHNVCCFLAGS" if kind == "shared" else "NVCCFLAGS"))
    words += tuple(words_of(env, list(more), [env.fs.Top], [env.fs.Top])) if more else ()
    in_environ = tuple((name, str(env["ENV"][name])) for name in FLAG_VARIABLES if name in env["ENV"])
    return _user_flags(words, in_environ)


@once
def _user_flags(words: tuple[str, ...], variables: _Variables) -> UserFlags:
    return user_flags_with(dict(variables), words)


def arch_settings(env: Environment, kind: str = "object", user: UserFlags | None = None) -> ArchSettings:
    user = user or user_flags(env, kind)
    return ArchSettings(
        archs=archs_text(env, env.get("CUDA_ARCHS")),
        in_flags=user.arch_flags.text(for_ptx=kind in VIRTUAL_KINDS),
        variables=request_variables(os.environ),
        fallback=archs_text(env, env.get("CUDA_FALLBACK_ARCHS")),
        detect=is_on(env, "CUDA_DETECT_ARCHS", True),
        specific=is_on(env, "CUDA_ARCH_SPECIFIC"),
        flags_add=user.archs_only_in_files,
    )


def archs_text(env: Environment, value: object) -> str:
    """A pair such as (8, 6) is one compute capability, not a list."""
    if isinstance(value, tuple) and len(value) == 2 and value[1] in range(10):
        return f"{value[0]}.{value[1]}"
    if isinstance(value, (list, tuple, set, frozenset)):
        items = sorted(value, key=str) if isinstance(value, (set, frozenset)) else value
        return " ".join(filter(None, (archs_text(env, item) for item in items)))
    return text_of(env, value)


def available_archs(env: Environment, toolkit: Toolkit | None) -> Available:
    return _available(toolkit, search_path(env))


def requested_archs(env: Environment, given: ArchSettings, toolkit: Toolkit | None) -> tuple[Arch, ...]:
    return _requested(given, toolkit, search_path(env))


def _available(toolkit: Toolkit | None, path: str) -> Available:
    def gpus() -> tuple[Gpu, ...]:
        return _gpus(os.path.join(toolkit.root, "bin") if toolkit else None, path)

    return Available(toolkit.archs, toolkit.name, gpus) if toolkit else Available(None, "", gpus)


@once
def _gpus(tools: str | None, path: str) -> tuple[Gpu, ...]:
    return detect_gpus({**os.environ, "PATH": path}, tools, session().notice)


@once
def _requested(given: ArchSettings, toolkit: Toolkit | None, path: str) -> tuple[Arch, ...]:
    request = resolve(given, _available(toolkit, path))
    spellings = ", ".join(arch.spelling for arch in request.archs)
    if not request.made_by_project:
        is_fallback = request.origin.startswith("CUDA_FALLBACK_ARCHS")
        session().notice(f"Building for {spellings}, from {request.origin}.", is_routine=not is_fallback)
    elif given.archs and given.in_flags:
        session().notice(
            f"Building for {spellings}: CUDA_ARCHS is '{given.archs}', and an options file asks for "
            f"'{given.in_flags}' too."
        )
    return request.archs


def _words(env: Environment, name: str) -> list[str]:
    value = env.get(name)
    if not value:
        return []
    if isinstance(value, str) and value.replace("+", "").isalnum():
        return [value]
    some_file = [env.fs.Top] if depends_on_files(env, [value]) else None
    return words_of(env, f"${name}", some_file, some_file)


def _search(env: Environment) -> Search:
    nvcc = "" if env.get("NVCC") == DISCOVERED_NVCC else _path_setting(env, "NVCC")
    return Search.of(os.environ, nvcc, _path_setting(env, "CUDA_HOME"), search_path(env))


def _path_setting(env: Environment, name: str) -> str:
    """Relative to the top folder, where commands run, whichever SConscript is being read."""
    if not env.get(name):
        return ""
    text = os.path.expanduser(text_of(env, env.get(name)))
    in_project = os.path.join(env.fs.Top.get_abspath(), text.removeprefix("#").lstrip("/"))
    is_relative = text and not os.path.isabs(text) and (name == "CUDA_HOME" or "/" in text or "#" in text)
    return in_project if is_relative and (text.startswith("#") or os.path.exists(in_project)) else text


def search_path(env: Environment) -> str:
    """Where nvcc, git and other programs are looked for."""
    return _search_path(os.environ.get("PATH", ""), environ_of(env).get("PATH", ""))


@once
def _search_path(own: str, of_project: str) -> str:
    return _from_top(program_path({"PATH": own}, of_project))


def _from_top(paths: str) -> str:
    """Commands run in the top folder, but this may run in that of a SConscript."""
    top = compat.top_folder().get_abspath()
    return os.pathsep.join(os.path.join(top, path) for path in paths.split(os.pathsep) if path)
