"""Compiling a unit with nvcc: run the command, check what it wrote and read, and make its record."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable
from dataclasses import replace

from SCons.Script import GetOption
from SCons.Subst import SUBST_SIG, Literal

from ..base.errors import CudaError
from ..base.files import digest, file_digest
from ..base.process import Finished
from ..base.system import SHELL_OPTION, join_command, shell_quote
from ..cuda.measures import KernelResources
from ..cuda.resources import split_report
from ..engine import ptxas
from ..engine.compile import Invocation, Result, compile
from ..engine.explain import differences
from ..engine.record import Reads, Record
from ..engine.slots import Spare
from ..toolchain.command import kept_folder
from ..toolchain.diagnosis import explain_failure
from .action import (
    CompileAction,
    CompileFailed,
    advice_on_rules,
    check_budgets,
    rebuild_next_time,
    report_edit,
)
from .environment import toolkit_of
from .headers.audit import Audit, audit, needs_depends
from .headers.variant_copies import renew_copies
from .protocols import Environment, Node
from .recipe import Recipe, recipe_for
from .records import last_record, record_of
from .scheduling import threads_for, threads_option
from .session import session_of
from .side_files import gather_side_files, remove_side_files
from .signature import scanned_names, signature_of
from .subst import shell_line
from .unit import Unit, unit_of
from .variables import COMMAND

_FILE_IN_MESSAGE = re.compile(
    r"^(?:In file included from | +from )?([^\n:]{1,4096}?)(?::\d+[:,]|\(\d+\):)", re.MULTILINE
)

# As gcc, clang and cl say it.
_MISSING_HEADER = r"fatal error(?:: (.+): No such file|: '(.+)' file not found| C1083: [^']*'(.+)':)"


class NvccAction(CompileAction):
    def dependencies(self, unit: Unit) -> list[Node]:
        if "explain" in GetOption("debug"):
            _record_before_build(unit)  # SCons deletes the output before the action runs
        search = recipe_for(unit).headers
        if search.shadows.exist_for_a_dependency():
            unit.target.set_nocache()
        return search.dependencies(unit.source)

    def signature(self, unit: Unit) -> str:
        text = ascii(list(signature_of(unit).values())) + scanned_names(unit.target)
        if self._is_custom(unit):
            text += unit.env.subst_target_source(self.cmd_list, SUBST_SIG, [unit.target], [unit.source])
        return text

    def command_line(self, unit: Unit) -> str:
        argv, threads = recipe_for(unit).argv(unit), threads_option(unit)
        return self._custom_line(unit) or join_command([*argv, *_threads_flag(threads)])

    def reasons_to_rebuild(self, unit: Unit) -> str:
        """SCons names the scanned file that changed. Of anything else it only knows that the action did."""
        before = _record_before_build(unit) if "explain" in GetOption("debug") else None
        changes = differences(before.signature, signature_of(unit)) if before else []
        return "".join(
            f"scons-nvcc: rebuilding `{unit.target}' because of its {change}\n" for change in changes
        )

    def compile(self, unit: Unit) -> Record:
        recipe = recipe_for(unit)
        invocation = self._invocation(recipe, unit)
        for dependency in recipe.dependencies:
            dependency.tree.fetch()
        remove_side_files(unit.target)
        with threads_for(unit, may_borrow=not invocation.behind_launcher) as (threads, spare):
            invocation = replace(invocation, threads=1 if self._is_custom(unit) else threads)
            result, found = _compile_and_audit(recipe, unit, invocation, spare)
        record = _record(recipe, unit, result, found.reads if found else Reads())
        for path in found.edited_since(result.cost.started)[:3] if found else ():
            report_edit(unit.target, path)
        return record

    def _is_custom(self, unit: Unit) -> bool:
        """Whether the project has set its own NVCCCOM, PTXCOM or their kin."""
        return bool(unit.env.get(self.variable) != COMMAND)

    def _custom_line(self, unit: Unit) -> str:
        if not self._is_custom(unit):
            return ""
        return shell_line(unit.env, self.cmd_list, [unit.target], [unit.source], shell_quote)

    def _invocation(self, recipe: Recipe, unit: Unit) -> Invocation:
        argv, line, declined = recipe.argv(unit), self._custom_line(unit), recipe.reuse_declined
        if line:
            argv, declined = [unit.env["SHELL"], SHELL_OPTION, line], f"The project sets {self.variable}."
        elif recipe.launcher:
            path = os.pathsep.join([recipe.environ.get("PATH", ""), os.environ.get("PATH", "")])
            if not (launcher := shutil.which(argv[0], path=path)):
                raise CudaError(f"NVCC_LAUNCHER is '{argv[0]}', which is not on PATH. Install or unset it.")
            argv[0] = launcher
        output = unit.target.get_internal_path()
        inputs = "".join(file_digest(node.rfile().get_abspath()) or "" for node in recipe.headers.watched)
        return Invocation(
            tuple(argv),
            recipe.environ,
            output,
            session_of(unit.env).cache_root,
            recipe.toolkit.tools_fingerprint,
            behind_launcher=bool(line or recipe.launcher),
            reuse_declined=declined,
            whole_phases_only=recipe.whole_phases_only,
            kept_folder=kept_folder(output, recipe.user),
            launcher_keys=(_launcher_key(unit), inputs and digest(inputs.encode())),
        )


def nvcc_word(env: Environment) -> object:
    """`$_NVCC`"""
    return Literal(toolkit_of(env).nvcc)


def option_words(target: Node | None, for_signature: bool) -> list[object]:
    """`$_NVCCOPTIONS`"""
    unit = unit_of(target) if target else None
    if not unit:
        return []
    threads = _threads_flag(None if for_signature else threads_option(unit))
    return [Literal(word) for word in (*recipe_for(unit).options(unit), *threads)]


def _threads_flag(threads: int | None) -> list[str]:
    return [] if threads is None else [f"--threads={threads}"]


def _record_before_build(unit: Unit) -> Record | None:
    return session_of(unit.env).cached(("record before", unit.target), lambda: record_of(unit.target))


def _launcher_key(unit: Unit, reads: Reads | None = None) -> str:
    return digest(f"{signature_of(unit, reads)!a}{scanned_names(unit.target)}".encode())


def _compile_and_audit(
    recipe: Recipe, unit: Unit, invocation: Invocation, spare: Spare
) -> tuple[Result, Audit | None]:
    """Compiles again if nvcc read an outdated copy of a header in a variant folder."""
    env, target, session = unit.env, unit.target, session_of(unit.env)
    tried_keys = {invocation.launcher_keys[0]}
    while True:
        result = compile(invocation, spare)
        if result.declines_every_file:
            session.notice(
                f"Rebuilds are slower here, because phase reuse is off. {result.reuse_declined} "
                "CUDA_REUSE=False hides this notice."
            )
        messages = result.messages if recipe.user.shows_resources else split_report(result.messages)[1]
        with_errors = filter(
            os.path.isfile, set(_FILE_IN_MESSAGE.findall(messages)) if result.status > 0 else ()
        )
        if renew_copies(env, map(os.path.abspath, with_errors)):
            continue
        if result.status or not result.output_digest:
            gather_side_files(recipe, target)
            session.print(messages)
            raise CompileFailed(_failure(recipe, unit, result), messages)
        if result.files_read is None:
            session.notice(
                "The project's own command lacks $_NVCCOPTIONS, so nvcc lists no headers and it "
                "always runs. Add that variable."
            )
            rebuild_next_time(target)
            session.print(messages)
            return result, None
        found = audit(target, recipe.headers, result.files_read)
        # A launcher's result may be older than a shadow of a header that the scanner missed, unless its key
        # names the possible shadows. Without a record, they are only known now.
        if (
            recipe.launcher
            and found.reads.watched
            and (key := _launcher_key(unit, found.reads)) not in tried_keys
        ):
            tried_keys.add(key)
            invocation = replace(invocation, launcher_keys=(key, invocation.launcher_keys[1]))
        elif not found.read_a_stale_copy:
            break
    session.print(messages)
    if found.reads.watched:
        target.set_nocache()  # a build without the record could not know that these headers matter
    return result, found


def _failure(recipe: Recipe, unit: Unit, result: Result) -> str:
    if not result.status:
        return "nvcc reported success but wrote no output. Look for a flag or a launcher that stops it early."
    missing = re.search(_MISSING_HEADER, result.messages)
    candidates = recipe.headers.scanner.find(missing[missing.lastindex or 0], unit.source) if missing else []
    generated = [needs_depends(unit.target, node) for node in candidates if node.has_builder()]
    advice = (
        generated[0] if generated else explain_failure(result.messages, result.status, recipe.toolkit.host)
    )
    advice = advice or recipe.toolkit.version_mismatch or advice_on_rules(unit, result.messages).strip()
    source, archs = unit.source.rfile().get_internal_path(), ", ".join(map(str, unit.archs))
    return f"nvcc failed on {source} for {archs} (exit status {result.status}). {advice}".strip()


def _checked_resources(recipe: Recipe, unit: Unit, result: Result) -> tuple[KernelResources, ...]:
    """Each kernel's registers and spills, after the checks of the PTX and of the budgets."""
    has_budget, switches, output = unit.settings.has_budget, recipe.switches, unit.target.get_internal_path()
    messages = result.messages
    if unit.kind == "ptx":
        if has_budget and "ptxas" in recipe.toolkit.programs:
            messages = _run_ptxas(ptxas.assemble, recipe, unit)
        elif switches.check_ptx and not _was_parsed(recipe, unit, result):
            _run_ptxas(ptxas.parse, recipe, unit)
    elif has_budget and (switches.lto or not any(arch.real for arch in unit.archs)):
        session_of(unit.env).notice(f"The budgets of {output} are not checked: it holds no machine code yet.")
    elif has_budget and result.files_read is None:
        raise CudaError(f"The budgets of {output} cannot be checked. Keep $_NVCCOPTIONS in its command.")
    resources = split_report(messages)[0]
    check_budgets(unit, resources)
    return resources


def _was_parsed(recipe: Recipe, unit: Unit, result: Result) -> bool:
    """Whether nvcc has run ptxas itself, or the same PTX has passed with the same settings before."""
    if any(phase.name == "ptxas" for phase in result.cost.phases):
        return True
    earlier = last_record(unit.env, unit.target)
    return bool(
        earlier
        and all(list(earlier.signature.get(name, ())) == list(now) for name, now in recipe.signature.items())
        and earlier.output_digest == result.output_digest
    )


def _run_ptxas(check: Callable[..., Finished], recipe: Recipe, unit: Unit) -> str:
    arch, flags = unit.archs[0], [*["-c"] * recipe.switches.rdc, *recipe.user.ptxas_flags]
    finished = check(
        recipe.toolkit.programs["ptxas"], unit.target.get_internal_path(), arch, flags, recipe.environ
    )
    if finished.status:
        session_of(unit.env).print(finished.text)
        advice = (
            "OptiX code can have no budget."
            if "'_optix_" in finished.text and unit.settings.has_budget
            else ""
        )
        raise CompileFailed(f"ptxas rejects the PTX for {arch}. {advice}".strip(), finished.text)
    return finished.text


def _record(recipe: Recipe, unit: Unit, result: Result, reads: Reads) -> Record:
    cost, earlier = result.cost, last_record(unit.env, unit.target)
    seconds, peak_bytes = cost.seconds, cost.peak_bytes
    if earlier and any(phase.reused for phase in cost.phases):
        seconds, peak_bytes = max(seconds, earlier.full_seconds), max(peak_bytes, earlier.full_peak_bytes)
    return Record(
        result.output_digest or "",
        cost,
        _checked_resources(recipe, unit, result),
        reads,
        signature_of(unit, reads),
        seconds,
        peak_bytes,
        result.reuse_declined,
        gather_side_files(recipe, unit.target),
    )
