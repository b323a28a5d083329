"""A Recipe is an environment's settings turned into an nvcc command, once for all files that share it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace

from SCons.Subst import SUBST_CMD, SUBST_RAW, SUBST_SIG

from ..base.errors import CudaError
from ..cuda.archs import Arch
from ..cuda.request import expand
from ..engine.explain import Signature
from ..toolchain import command
from ..toolchain.command import Switches
from ..toolchain.flags import DEPFILE_FLAGS, UserFlags, without_option
from ..toolchain.host_flags import translate
from ..toolchain.options import options
from ..toolchain.toolkit import OUTPUT_VARIABLES, Toolkit
from . import compat
from .arguments import text_of
from .dependencies import Dependency, dependencies_of, include_dirs_of
from .environment import arch_settings, available_archs, compiler_environ, host_command, is_on, toolkit_of
from .flag_checks import check_flags
from .headers.include_path import copied_from, cpppath_flags, original_folder_flags, search_path_of
from .headers.includes import tokens
from .headers.scanner import read_source
from .headers.search import HeaderSearch
from .libraries import library_headers
from .option_files import user_flags_in
from .protocols import Environment, Node
from .rules import warn_of_unmatched_patterns
from .session import session_of
from .subst import depends_on_files, words_of
from .unit import Unit

_FLAG_VARIABLES = ("NVCCFLAGS", "SHNVCCFLAGS", "NVCCHOSTFLAGS", "SHNVCCHOSTFLAGS")
_INPUTS = (*_FLAG_VARIABLES, "CPPPATH", "CPPDEFINES", "NVCC_LAUNCHER")
_LAUNCHER_VARIABLES = ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME")
_LAUNCHER_PREFIXES = ("SCCACHE_", "CCACHE_")


@dataclass(frozen=True)
class Recipe:
    toolkit: Toolkit
    launcher: tuple[str, ...]
    environ: Mapping[str, str]
    flags: tuple[str, ...]
    """nvcc's flags, from `-c` or `-ptx` to the last that is the same for each file."""
    host_flags: tuple[str, ...]
    """As g++ would get them, with CPPDEFINES and CPPPATH."""
    user: UserFlags
    switches: Switches
    dependencies: tuple[Dependency, ...]
    """Those of CUDA_DEPS, then the headers of CUDA_LIBS."""
    tree_path: tuple[str, ...]
    """Their include folders and the toolkit's, in the order of the search."""
    headers: HeaderSearch
    signature: Signature
    reuse_declined: str
    whole_phases_only: bool
    """Reuse uses no undocumented option of cicc, and no result that one made."""
    unbuilt_inputs: tuple[Node, ...]
    """Generated files of options, which were read before they were built."""

    def file_flags(self, unit: Unit) -> list[str]:
        command.check_paths(unit.kind, *_paths(unit), self.toolkit.host)
        source = unit.source.srcnode().get_internal_path()
        # The same for every output of a source, so that they share compiler phases.
        seed = os.fsencode(source)
        if self.switches.rdc:  # two objects with one module id cannot be linked together
            defines = " ".join(each.value for each in options(self.signature["flags"]) if each.name == "-D")
            seed = os.fsencode(unit.stem + defines) + tokens(read_source(unit.source))
        return command.file_flags(source, seed, self.user, self.switches)

    def options(self, unit: Unit) -> list[str]:
        output = unit.target.get_internal_path()
        temporaries = command.temporary_flags(unit.kind, output, self.user, bool(self.launcher))
        return [*self.flags, *self.file_flags(unit), *temporaries, *command.depfile_flags(output)]

    def argv(self, unit: Unit) -> list[str]:
        """What the stock `$NVCCCOM` expands to, without the cost of expanding it."""
        files = command.file_arguments(*_paths(unit), self.toolkit.host)
        return [*self.launcher, self.toolkit.nvcc, *self.options(unit), *files]


def recipe_for(unit: Unit) -> Recipe:
    """Raises the unit's error, if it has one."""
    if unit.error:
        raise unit.error.with_traceback(None)
    session, folder = session_of(unit.env), compat.script_folder(unit.target)
    # The id stays valid, because the environment's outputs keep it alive.
    key: tuple[object, ...] = (id(unit.env), folder, copied_from(unit.source.dir))
    key += (unit.kind, unit.archs, unit.requested, unit.settings.flags)
    if session.cached_for_build(("per file", key), lambda: _differs_for_each_file(unit)):
        key += (unit.target,)
    while True:
        recipe = session.cached_for_build(("recipe", key), lambda: _recipe(unit))
        if not recipe.unbuilt_inputs or not all(map(compat.is_finished, recipe.unbuilt_inputs)):
            return recipe
        key += recipe.unbuilt_inputs  # a generated options file was read too early, and is now built


def _paths(unit: Unit) -> tuple[str, str]:
    """The source and the output. Relative, since nvcc fails on some characters in the project's own path."""
    return unit.source.rfile().get_internal_path(), unit.target.get_internal_path()


def _differs_for_each_file(unit: Unit) -> bool:
    env = unit.env
    replaced = [
        name for name in ("_CPPINCFLAGS", "_CPPDEFFLAGS") if env.get(name) != compat.stock_variable(name)
    ]
    return depends_on_files(env, [*map(env.get, (*_INPUTS, *replaced)), *unit.settings.flags])


def _recipe(unit: Unit) -> Recipe:
    env, files = unit.env, ([unit.target], [unit.source])
    toolkit, environ, dependencies = toolkit_of(env), compiler_environ(env), dependencies_of(env)
    if not compat.is_reading():
        session_of(env).cached("unmatched patterns", lambda: warn_of_unmatched_patterns(env))
    user, switches, host_flags, flags = _expand(unit, toolkit, SUBST_CMD)
    check_flags(unit, user, host_flags)
    # SCons leaves what is between $( and $) out of signatures.
    has_unsigned_part = "$(" in env.subst(
        " ".join(map(str, [*_host_text(unit), *_nvcc_text(unit)])), SUBST_RAW, *files
    )
    signed = _expand(unit, toolkit, SUBST_SIG)[-1] if has_unsigned_part else flags
    flags += original_folder_flags(unit.source, search_path_of(env, flags, environ), toolkit.host)
    search, before = search_path_of(env, flags, environ), include_dirs_of(dependencies)
    libraries = library_headers(unit.target, toolkit, [*search.folders, *before])
    dependencies, after = (*dependencies, *libraries), include_dirs_of(libraries)
    trees = [each.tree for each in dependencies]
    search = replace(search, input_files=(*user.option_files, *search.input_files))
    headers = HeaderSearch(env, compat.script_folder(unit.target), search, toolkit, trees)
    # What was built in a Repository must stay usable here. The headers found there are signed.
    in_repositories = tuple(f"-Xcompiler=-I{top.get_internal_path()}" for top in env.fs.Top.getRepositories())
    contents = f"(programs {toolkit.tools_fingerprint[:16]})", f"(headers {toolkit.headers.signature()[:16]})"
    signature = {
        "toolkit": [toolkit.name, *contents],
        "host compiler": [
            toolkit.host.version,
            toolkit.host.target,
            *filter(None, [toolkit.host.behind_wrapper]),
        ],
        "architectures": [arch.spelling for arch in unit.archs],
        "flags": [flag for flag in signed if not flag.startswith(in_repositories)],
        "variables": [f"{name}={environ[name]}" for name in OUTPUT_VARIABLES if name in environ],
        "dependencies": [f"{each.name}@{each.signature()}" for each in dependencies],
        "checks": ["CUDA_CHECK_PTX"] * (unit.kind == "ptx" and switches.check_ptx),
        "watched files": headers.watched_names,
    }
    flags += (*toolkit.ccbin, *toolkit.include_flags(before, after))
    flags += tuple(toolkit.quiet_flags([*host_flags, *user.host_flags]))
    launcher = tuple(words_of(env, "$NVCC_LAUNCHER", *files) or filter(None, [toolkit.launcher]))
    if launcher:
        environ = {**_launcher_environ(), **environ}
    reuses, whole_phases_only = _reuse(env)
    enabled = {"CUDA_REUSE": reuses, "CUDA_INCREMENTAL": is_on(env, "CUDA_INCREMENTAL", True)}
    turned_off = [f"{name} is off." for name, value in enabled.items() if not value]
    declined = next(iter(turned_off), "NVCC_LAUNCHER is set." if launcher else toolkit.host.reuse_declined)
    return Recipe(
        toolkit,
        launcher,
        without_option(environ, "-keep-dir", "-dlto", *DEPFILE_FLAGS),
        flags,
        host_flags,
        user,
        switches,
        dependencies,
        tuple(toolkit.include_path(before, after)),
        headers,
        signature,
        declined,
        whole_phases_only,
        tuple(node for node in headers.input_files if node.has_builder() and not compat.is_finished(node)),
    )


def _expand(
    unit: Unit, toolkit: Toolkit, mode: int
) -> tuple[UserFlags, Switches, tuple[str, ...], tuple[str, ...]]:
    """The project's nvcc flags, its switches, its host flags, and the flags that nvcc gets for all three."""
    env, files, host = unit.env, ([unit.target], [unit.source]), toolkit.host
    user = user_flags_in(env, words_of(env, _nvcc_text(unit), *files, mode))
    switches = _switches(unit, toolkit, user)
    host_flags = (
        *host_command(env)[0][1:],
        *words_of(env.Override({"CPPDEFPREFIX": "-D", "CPPDEFSUFFIX": ""}), _host_text(unit), *files, mode),
        *cpppath_flags(unit.target, unit.source),
    )
    translated = translate(host_flags, () if "-std" in user.values else toolkit.standards, host)
    for text in translated.notices:
        session_of(env).notice(text)
    defines = [f"-D{host.macro_value(name)}" for each in dependencies_of(env) for name in each.defines]
    flags = command.shared_flags(
        unit.kind,
        unit.archs,
        host,
        (*defines, *translated.flags),
        user,
        switches,
        _requested_outside_gencode(unit, user),
    )
    return user, switches, host_flags, (command.MODES[unit.kind], *flags)


def _nvcc_text(unit: Unit) -> list[object]:
    return ["$SHNVCCFLAGS" if unit.kind == "shared" else "$NVCCFLAGS", *unit.settings.flags]


def _host_text(unit: Unit) -> list[object]:
    return ["$SHNVCCHOSTFLAGS" if unit.kind == "shared" else "$NVCCHOSTFLAGS", "$_CPPDEFFLAGS"]


def _requested_outside_gencode(unit: Unit, user: UserFlags) -> list[Arch]:
    """The images that CUDA_ARCHS or `-arch=all` asks for, where -gencode flags ask for more."""
    if not user.arch_flags.gencodes:
        return []
    given, available = arch_settings(unit.env, unit.kind), available_archs(unit.env, unit.toolkit)
    archs = expand(f"{given.archs} {user.arch_flags.keyword}", "CUDA_ARCHS", given, available)
    return [image for arch in archs for image in arch.images()]


def _switches(unit: Unit, toolkit: Toolkit, user: UserFlags) -> Switches:
    env = unit.env
    lto, check_ptx = is_on(env, "CUDA_LTO") or user.lto, is_on(env, "CUDA_CHECK_PTX", True)
    if check_ptx and "ptxas" not in toolkit.programs:
        session_of(env).notice(f"PTX is not checked: the toolkit at {toolkit.root} has no ptxas.")
    return Switches(
        debug=is_on(env, "CUDA_DEBUG"),
        lineinfo=is_on(env, "CUDA_LINEINFO"),
        rdc=is_on(env, "CUDA_RDC") or user.rdc or lto,
        lto=lto,
        only_lto=is_on(env, "CUDA_LTO") or "-dlto" in user.values,
        pic=is_on(env, "CUDA_PIC", True),
        check_ptx=check_ptx and "ptxas" in toolkit.programs,
        can_seed=toolkit.can_seed,
    )


def _reuse(env: Environment) -> tuple[bool, bool]:
    """Whether phases are reused, and whether only whole ones are."""
    text = text_of(env, env.get("CUDA_REUSE"))
    if text.lower() == "whole-phases":
        return True, True
    try:
        return is_on(env, "CUDA_REUSE", True), False
    except CudaError:
        raise CudaError(
            f"CUDA_REUSE is {text!r}, which is neither true nor false. Use 1, 0 or 'whole-phases'."
        ) from None


def _launcher_environ() -> dict[str, str]:
    """The process's variables with which a launcher finds its settings."""
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_LAUNCHER_PREFIXES) or name in _LAUNCHER_VARIABLES
    }
