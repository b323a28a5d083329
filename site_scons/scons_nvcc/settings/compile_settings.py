"""Settings: an environment's variables as nvcc's flags, worked out once for all files that share them."""

from __future__ import annotations

import os
import time
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from SCons.Subst import SUBST_CMD, SUBST_RAW, SUBST_SIG

from ..base.errors import CudaError
from ..base.files import digest
from ..cuda.archs import Arch
from ..cuda.request import expand
from ..engine.explain import Signature
from ..engine.include_path import IncludePath, include_path_of
from ..engine.record import VERSION
from ..scons import compat, patches
from ..scons.arguments import text_of
from ..scons.folders import copied_from
from ..scons.protocols import Environment, Node
from ..scons.session import inputs_are_final, once, once_final, session
from ..scons.subst import depends_on_files, words_of
from ..toolchain import command
from ..toolchain.command import Switches
from ..toolchain.flags import DEPFILE_FLAGS, UserFlags, without_option
from ..toolchain.header_flags import HeaderFlags
from ..toolchain.header_tree import LocalTree
from ..toolchain.host_flags import translate
from ..toolchain.toolkit import OUTPUT_VARIABLES, Toolkit
from .dependencies import Dependency, dependencies_of, include_dirs_of
from .environment import arch_settings, available_archs, compiler_environ, host_command, is_on, toolkit_of
from .flag_checks import check_flags
from .include_flags import cpppath_flags, header_flags_of, original_folder_flags
from .libraries import library_headers
from .option_files import file_nodes, user_flags_in
from .rules import warn_of_unmatched_patterns
from .unit import Unit
from .watch import watched_files

_FLAG_VARIABLES = ("NVCCFLAGS", "SHNVCCFLAGS", "NVCCHOSTFLAGS", "SHNVCCHOSTFLAGS")
_MAY_NAME_THE_FILE = (*_FLAG_VARIABLES, "CPPPATH", "CPPDEFINES", "NVCC_LAUNCHER")


@dataclass(frozen=True, eq=False)
class Settings:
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
    editable_trees: tuple[str, ...]
    """Those of them that are no pinned commit."""
    header_flags: HeaderFlags
    include_path: IncludePath
    option_files: tuple[Node, ...]
    watched: tuple[Node, ...]
    """Those of CUDA_WATCH."""
    signature: Signature
    """It holds no path of the toolkit or of a cache, so that checkouts and machines share a CacheDir."""
    reuse_declined: str
    whole_phases_only: bool
    """Reuse uses no undocumented option of cicc, and no result that one made."""

    def files_behind_flags(self, source: Node) -> tuple[Node, ...]:
        """The files whose contents change the command. Relocatable code gets its seed from the source."""
        return (*self.option_files, source) if self.switches.needs_device_link else self.option_files


def settings_of(unit: Unit) -> Settings:
    """Raises the unit's error, if it has one."""
    if unit.error:
        raise unit.error.with_traceback(None)
    if not inputs_are_final():
        return _settings(unit)
    # The id stays valid, because the environment's outputs keep it alive.
    place = id(unit.env), patches.script_folder(unit.target), copied_from(unit.source.dir)
    request = unit.archs, unit.requested, unit.rules.archs
    first = _first_alike().setdefault((place, unit.kind, request, unit.rules.flags), unit)
    shared = unit if _differs_for_each_file(first) else first
    settings = _settings_before_building(shared)
    has_generated_options = any(node.has_builder() for node in settings.option_files)
    if has_generated_options and not any(map(compat.is_unbuilt, settings.option_files)):
        return _settings_after_building(shared)
    return settings


def toolkit_in_use(unit: Unit) -> Toolkit | None:
    """A script may have changed the toolkit or the host compiler after the builder call."""
    try:
        return settings_of(unit).toolkit if unit.toolkit else None
    except CudaError:  # its compile reports that
        return unit.toolkit


@once_final
def signing_began() -> float:
    """A header tree that changes after this may not be the one that was signed."""
    return time.time()


@once
def _first_alike() -> dict[Hashable, Unit]:
    return {}


@once
def _differs_for_each_file(unit: Unit) -> bool:
    env = unit.env
    replaced = [
        name for name in ("_CPPINCFLAGS", "_CPPDEFFLAGS") if env.get(name) != compat.stock_variable(name)
    ]
    return depends_on_files(env, [*map(env.get, (*_MAY_NAME_THE_FILE, *replaced)), *unit.rules.flags])


@once
def _settings_before_building(unit: Unit) -> Settings:
    return _settings(unit)


@once
def _settings_after_building(unit: Unit) -> Settings:
    """A generated options file was read too early the first time."""
    return _settings(unit)


def _settings(unit: Unit) -> Settings:
    env, top = unit.env, compat.top_folder()
    toolkit, environ, dependencies = toolkit_of(env), compiler_environ(env), dependencies_of(env)
    signing_began()
    if not compat.is_reading():
        warn_of_unmatched_patterns()
    user, switches, host_flags, flags = _expand(unit, toolkit, SUBST_CMD)
    check_flags(unit, toolkit, user, host_flags)
    signed_flags = _expand(unit, toolkit, SUBST_SIG)[-1] if _has_unsigned_flags(unit) else flags
    flags += original_folder_flags(unit.source, header_flags_of(flags, environ), toolkit.host)
    header_flags, before = header_flags_of(flags, environ), include_dirs_of(dependencies)
    libraries = library_headers(unit.target, toolkit, [*header_flags.folders, *before])
    dependencies, after = (*dependencies, *libraries), include_dirs_of(libraries)
    flags += (*toolkit.ccbin, *toolkit.include_flags(before, after))
    flags += tuple(toolkit.quiet_flags([*host_flags, *user.host_flags]))
    trees = [each.tree for each in dependencies]
    editable = [*(tree for tree in trees if isinstance(tree, LocalTree)), toolkit.headers]
    option_files = tuple(file_nodes([*user.option_files, *header_flags.input_files]))
    watched = tuple(watched_files(env, patches.script_folder(unit.target)))
    unlisted = "\0".join(node.get_internal_path() for node in (*watched, *option_files))
    # What was built in a Repository must stay usable here.
    in_repositories = tuple(f"-Xcompiler=-I{each.get_internal_path()}" for each in top.getRepositories())
    launcher = tuple(words_of(env, "$NVCC_LAUNCHER", [unit.target], [unit.source]))
    launcher = launcher or tuple(filter(None, [toolkit.launcher]))
    return Settings(
        toolkit=toolkit,
        launcher=launcher,
        environ=without_option(environ, "-keep-dir", "-dlto", *DEPFILE_FLAGS),
        flags=flags,
        host_flags=host_flags,
        user=user,
        switches=switches,
        dependencies=dependencies,
        tree_path=tuple(toolkit.include_path(before, after)),
        editable_trees=tuple(folder for tree in editable for folder in tree.include_dirs),
        header_flags=header_flags,
        include_path=include_path_of(top.get_abspath(), header_flags, toolkit, trees),
        option_files=option_files,
        watched=watched,
        signature={
            **_compilers_signature(toolkit),
            "architectures": [arch.spelling for arch in unit.archs],
            "flags": [flag for flag in signed_flags if not flag.startswith(in_repositories)],
            "variables": [f"{name}={environ[name]}" for name in OUTPUT_VARIABLES if name in environ],
            "dependencies": [f"{each.name}@{each.signature()}" for each in dependencies],
            "checks": ["CUDA_CHECK_PTX"] if unit.kind == "ptx" and switches.check_ptx else [],
            "watched files": [f"list {digest(os.fsencode(unlisted))[:16]}"] if unlisted else [],
        },
        reuse_declined=_why_no_reuse(env, launcher, toolkit),
        whole_phases_only=_reuses_whole_phases_only(env),
    )


def _compilers_signature(toolkit: Toolkit) -> Signature:
    contents = f"(programs {toolkit.tools_fingerprint[:16]})", f"(headers {toolkit.headers.signature()[:16]})"
    host = toolkit.host
    return {
        "format of the record": [str(VERSION)],
        "toolkit": [toolkit.name, *contents],
        "host compiler": [host.version, host.target, *filter(None, [host.behind_wrapper])],
    }


def _has_unsigned_flags(unit: Unit) -> bool:
    """SCons leaves what is between $( and $) out of signatures."""
    text = " ".join(map(str, [*_host_text(unit), *_nvcc_text(unit)]))
    return "$(" in unit.env.subst(text, SUBST_RAW, [unit.target], [unit.source])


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
        session().notice(text)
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
    return ["$SHNVCCFLAGS" if unit.kind == "shared" else "$NVCCFLAGS", *unit.rules.flags]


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
        session().notice(f"PTX is not checked: the toolkit at {toolkit.root} has no ptxas.")
    refuses_rdc = user.values.get("-rdc") == "false"
    if refuses_rdc and (lto or user.rdc):
        raise CudaError(
            "The flags hold -rdc=false, but CUDA_LTO or another flag asks for relocatable code. Remove one."
        )
    return Switches(
        debug=is_on(env, "CUDA_DEBUG"),
        lineinfo=is_on(env, "CUDA_LINEINFO"),
        rdc=(is_on(env, "CUDA_RDC") and not refuses_rdc) or user.rdc or lto,
        ewp="-ewp" in user.values,
        lto=lto,
        only_lto=is_on(env, "CUDA_LTO") or "-dlto" in user.values,
        pic=is_on(env, "CUDA_PIC", True),
        check_ptx=check_ptx and "ptxas" in toolkit.programs,
        can_seed=toolkit.can_seed,
    )


def _reuses_whole_phases_only(env: Environment) -> bool:
    return text_of(env, env.get("CUDA_REUSE")).lower() == "whole-phases"


def _why_no_reuse(env: Environment, launcher: tuple[str, ...], toolkit: Toolkit) -> str:
    try:
        if not _reuses_whole_phases_only(env) and not is_on(env, "CUDA_REUSE", True):
            return "CUDA_REUSE is off."
    except CudaError:
        raise CudaError(
            f"CUDA_REUSE is {text_of(env, env.get('CUDA_REUSE'))!r}, which is neither true nor false. "
            "Use 1, 0 or 'whole-phases'."
        ) from None
    if not is_on(env, "CUDA_INCREMENTAL", True):
        return "CUDA_INCREMENTAL is off."
    return "NVCC_LAUNCHER is set." if launcher else toolkit.host.reuse_declined
