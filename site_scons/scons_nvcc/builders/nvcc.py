"""From a unit to its CompileJob."""

from __future__ import annotations

import functools
import os

from SCons.Subst import SUBST_SIG, Literal

from ..base.system import SHELL_OPTION, shell_quote
from ..engine.includes import tokens
from ..engine.job import CompileJob, JobContext
from ..engine.record import Record
from ..scons import compat
from ..scons.protocols import Environment, Node
from ..scons.session import session
from ..scons.subst import shell_line
from ..scons.variables import COMMAND, COMMAND_NAMES
from ..settings.compile_settings import Settings, settings_of
from ..settings.environment import toolkit_of
from ..settings.unit import Unit, unit_of
from ..toolchain import command
from ..toolchain.options import options
from .outputs import ScannedJob
from .scanner import read_source, scan
from .scheduling import threads_option


def nvcc_job(target: Node) -> ScannedJob:
    unit = unit_of(target)
    assert unit
    settings, env = settings_of(unit), unit.env
    source, output = _paths(unit)
    file_flags, unlisted = _file_flags(unit, settings), (*settings.watched, *settings.option_files)
    signature = {**settings.signature, "file": [unit.source.get_internal_path(), *file_flags]}
    custom_command: tuple[str, ...] = ()
    reuse_declined = settings.reuse_declined
    if env.get(variable := COMMAND_NAMES[unit.kind]) != COMMAND:
        line = shell_line(env, f"${variable}", [target], [unit.source], shell_quote)
        custom_command, reuse_declined = (env["SHELL"], SHELL_OPTION, line), f"The project sets {variable}."
        signature["command"] = [env.subst_target_source(f"${variable}", SUBST_SIG, [target], [unit.source])]
    job = CompileJob(
        output=output,
        signature=signature,
        rules=unit.job_rules,
        include_path=settings.include_path,
        source=source,
        kind=unit.kind,
        archs=unit.archs,
        toolkit=settings.toolkit,
        launcher=() if custom_command else settings.launcher,
        flags=settings.flags,
        file_flags=(
            *file_flags,
            *_output_flags(unit, settings),
            *command.file_arguments(source, output, settings.toolkit.host),
        ),
        custom_command=custom_command,
        environ=settings.environ,
        threads=threads_option(unit, settings.user),
        user=settings.user,
        host_flags=settings.host_flags,
        defines=settings.header_flags.defines,
        unlisted_inputs=tuple(node.get_internal_path() for node in unlisted),
        editable_trees=settings.editable_trees,
        is_rdc=settings.switches.rdc,
        is_lto=settings.switches.lto,
        checks_ptx=settings.switches.check_ptx,
        cache_root=session().cache_root,
        reuse_declined=reuse_declined,
        whole_phases_only=settings.whole_phases_only,
        needs_declarations=target in session().launched_images,
    )
    # ninja cannot store a command that a generated file may change.
    decide_flags = settings.files_behind_flags(unit.source)
    headers = scan(unit.source, settings)
    # While scripts are read, one may yet declare a header as generated.
    left_to_stamp = frozenset[Node]() if compat.is_reading() else headers.plain
    if named := left_to_stamp.intersection([*unlisted, *target.depends]):  # else many files share one set
        left_to_stamp -= named
    return ScannedJob(
        job,
        functools.partial(_run, job),
        dependencies=[*headers.all, *unlisted],
        trees=[each.tree for each in settings.dependencies],
        needs_scons=bool(custom_command or unit.tolerates_errors)
        or any(map(compat.has_builder, decide_flags)),
        left_to_stamp=left_to_stamp,
    )


def _run(job: CompileJob, context: JobContext) -> Record:
    from ..engine.compile_job import run_compile_job  # a build with nothing to do never imports it

    return run_compile_job(job, context)


def nvcc_word(env: Environment) -> object:
    """`$_NVCC`"""
    return Literal(toolkit_of(env).nvcc)


def option_words(target: Node | None, for_signature: bool) -> list[object]:
    """`$_NVCCOPTIONS`"""
    if not (unit := target and unit_of(target)):
        return []
    settings = settings_of(unit)
    words = [*settings.flags, *_file_flags(unit, settings), *_output_flags(unit, settings)]
    if not for_signature and (threads := threads_option(unit, settings.user)) is not None:
        words.append(f"--threads={threads}")
    return [Literal(word) for word in words]


def _paths(unit: Unit) -> tuple[str, str]:
    """The source and the output. Relative, since nvcc fails on some characters in the project's own path."""
    return unit.source.rfile().get_internal_path(), unit.target.get_internal_path()


def _file_flags(unit: Unit, settings: Settings) -> list[str]:
    command.check_paths(unit.kind, *_paths(unit), settings.toolkit.host)
    source = unit.source.srcnode().get_internal_path()
    # The same for every output of a source, so that they share compiler phases.
    seed = os.fsencode(source)
    if settings.switches.needs_device_link:  # two objects with one module id cannot be linked together
        defines = " ".join(each.value for each in options(settings.signature["flags"]) if each.name == "-D")
        seed = os.fsencode(unit.stem + defines) + tokens(read_source(unit.source))
    return command.file_flags(source, seed, settings.user, settings.switches)


def _output_flags(unit: Unit, settings: Settings) -> list[str]:
    output = unit.target.get_internal_path()
    temporaries = command.temporary_flags(unit.kind, output, settings.user, bool(settings.launcher))
    return [*temporaries, *command.depfile_flags(output)]
