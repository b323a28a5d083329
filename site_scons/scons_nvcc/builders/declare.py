"""What a builder call does for each CUDA source: choose its architectures, and set up the output's node."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from SCons.Script import GetOption

from ..base.errors import CudaError
from ..cuda.archs import Arch
from ..cuda.request import ArchSettings
from ..cuda.rules import RuleSettings
from ..scons.protocols import Environment, Node
from ..scons.session import Skipped, session
from ..settings.environment import arch_settings, is_on, toolkit_for, user_flags
from ..settings.keywords import check_keywords
from ..settings.rules import archs_for, unfiltered_archs
from ..settings.unit import Unit, attach, source_path
from ..toolchain.toolkit import Toolkit
from .cache_dir import check_cache_entries
from .cleaning import clean_with
from .explaining import name_changed_headers
from .outputs import Guarded, ScannedJob, guard
from .scheduling import keep_within_memory


@dataclass(frozen=True)
class ArchChoice:
    """The architectures and the toolkit for one source, or the error that kept us from choosing them."""

    archs: tuple[Arch, ...] = ()
    toolkit: Toolkit | None = None
    requested: tuple[Arch, ...] = ()
    error: CudaError | None = None

    def unit(
        self,
        target: Node,
        source: Node,
        kind: str,
        rules: RuleSettings,
        stem: str,
        tolerates_errors: bool = False,
    ) -> Unit:
        return Unit(target, source, kind, rules, stem=stem, tolerates_errors=tolerates_errors, **vars(self))


def choose_archs(env: Environment, kind: str, source: Node, rules: RuleSettings) -> ArchChoice | None:
    """None for a source that is skipped, because its rule supports none of the requested architectures."""
    check_keywords(env)
    try:
        toolkit, given = _toolkit_and_request(env, kind, source, _options_files_in(rules))
        requested = unfiltered_archs(env, rules, given, toolkit)
        archs = archs_for(env, rules, given, toolkit) if rules.supports else requested
    except CudaError as error:
        return ArchChoice(error=error)
    if archs or not rules.supports:
        return ArchChoice(archs, toolkit, requested)
    session().skipped.append(Skipped(source, rules.supports.text, kind, env, env.fs.getcwd()))
    session().notice(
        f"Skipping {source_path(source)}: it supports {rules.supports.text}, and the build is for "
        f"{', '.join(arch.spelling for arch in requested)}."
    )
    return None


def _toolkit_and_request(
    env: Environment, kind: str, source: Node, flags: tuple[object, ...]
) -> tuple[Toolkit | None, ArchSettings]:
    known, key = session().answers_of_call, (id(env), kind, source.suffix, flags)
    if known is None or key not in known:
        found = toolkit_for(env, source), arch_settings(env, kind, user_flags(env, kind, flags))
        if known is None:
            return found
        known[key] = env, found  # holding the environment keeps its id valid
    return cast("tuple[Toolkit | None, ArchSettings]", known[key][1])


def _options_files_in(rules: RuleSettings) -> tuple[object, ...]:
    """A rule's flags, if they may name architectures through an options file."""
    return rules.flags if re.search("-optf|--options-file", str(rules.flags)) else ()


def guard_output(
    env: Environment,
    target: Node,
    make_job: Callable[[Node], ScannedJob] | None = None,
    has_stock_command: bool = False,
) -> None:
    """Have the tool check a target in the build folder and in the CacheDir. `make_job` is for a JobAction."""
    guard(env, target, Guarded(make_job, has_stock_command))
    check_cache_entries(env)
    if make_job:
        clean_with(env, target)
        obey_cuda_incremental(env, target)
        if "explain" in GetOption("debug"):
            name_changed_headers()


def declare(env: Environment, unit: Unit, make_job: Callable[[Node], ScannedJob]) -> None:
    if not attach(unit):
        return
    session().outputs.append(unit.target)
    guard_output(env, unit.target, make_job)
    if unit.error:
        env.Precious(unit.target)  # SCons would delete the earlier output before the error is shown
    else:
        keep_within_memory(env, unit)


def obey_cuda_incremental(env: Environment, target: Node) -> None:
    if not is_on(env, "CUDA_INCREMENTAL", True):
        target.set_always_build()
        target.set_nocache()
