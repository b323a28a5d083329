"""Putting this tool's targets into the build.ninja that SCons's ninja tool writes."""

from __future__ import annotations

import contextlib
import os
import pickle
import shlex
import sys
from collections.abc import Callable, Sequence
from typing import Any

from SCons.Node.Python import Value
from SCons.Script import GetLaunchDir

from ..base.errors import CudaError
from ..base.files import digest, write_atomically
from ..builders import ScannedJob, guard_value, guarded_outputs, job_of
from ..engine.job import CompileJob
from ..engine.scheduling import LANES
from ..link.device_link import DeviceLink
from ..scons import compat, patches
from ..scons.folders import copied_from, is_configure_check
from ..scons.project import NodeProject
from ..scons.protocols import Environment, Node
from ..scons.script_errors import as_script_error
from ..scons.session import once, session
from ..settings.unit import unit_of
from .depfiles import in_build_file, rules_file, write_depfile
from .order import Build, order_after_headers
from .scons_inputs import files, path_of, values
from .scons_one_target import build_for_ninja
from .scons_watched import read_by_export, tools_of, variables_to_keep
from .steps import FOLDER_VARIABLE, REGENERATE, TARGET_VARIABLE, RunJob, RunSCons, StoredProject, depfile_of

_ALWAYS, _HEADERS, _MEMORY_POOL = "_cuda_always", "_cuda_generated_headers", "cuda_memory"
_NO_EXEC = ("-n", "--no-exec", "--just-print", "--dry-run", "--recon")


@once
def serve_ninja() -> None:
    """Once the scripts are read."""
    state = compat.ninja_module().NINJA_STATE
    for node in session().outputs:
        _leave_out_depfile_flags(node.env)
    if output := os.environ.pop(TARGET_VARIABLE, None):
        build_for_ninja(output, os.environ.pop(FOLDER_VARIABLE))
    elif state and guarded_outputs():
        _Export(state)


def _leave_out_depfile_flags(env: Environment) -> None:
    """The ninja tool puts `$CCDEPFLAGS` into CCFLAGS. A CUDA compile would give a notice for each file."""
    flags = env.get("CCDEPFLAGS")

    def unless_cuda(target: Sequence[Node], source: object, env: Environment, for_signature: bool) -> object:
        node = compat.first_node(target)
        return "" if node and unit_of(node) else flags

    if isinstance(flags, str):
        env["CCDEPFLAGS"] = unless_cuda


class _Export:
    """`state` is the ninja tool's NinjaState."""

    def __init__(self, state: Any) -> None:
        self._state = state
        self._folder = os.path.join(state.env["NINJA_DIR"].get_internal_path(), "cuda")
        self._steps: dict[str, RunJob | RunSCons] = {}
        self._watched = [node.srcnode().get_internal_path() for node in compat.build_scripts()]
        self._most_lanes = 1
        patches.wrap_ninja_export(
            state,
            lambda stock: lambda node: self._add_build(node) or stock(node),
            lambda stock: lambda: self._generate(stock),
        )
        session().exports_to_ninja = True
        for node in guarded_outputs():
            patches.ignore(node, guard_value())  # the ninja tool leaves a target with a Value to its daemon
            if node.has_builder() and not is_configure_check(node.name):
                state.env.Depends(state.ninja_file, node)  # it only knows targets that came after it

    def _add_build(self, node: Node) -> bool:
        """False if the ninja tool's own rules serve it."""
        targets = compat.targets_built_with(node) if node.has_builder() else []
        if all(guarded.has_stock_command for guarded in filter(None, map(guarded_outputs().get, targets))):
            return False
        with as_script_error():
            self._state.builds[str(node)] = self._build(node, targets)
        return True

    def _build(self, node: Node, targets: list[Node]) -> Build:
        output, children = node.get_internal_path(), node.children()
        scanned = set(node.implicit or ()) - {*node.sources, *node.depends} if unit_of(node) else set()
        build = Build(
            outputs=[each.get_internal_path() for each in targets],
            inputs=[path_of(each) for each in files(node.sources)],
            # A scanned header is in the dependency file, where ninja does not mind if it is deleted.
            implicit=[
                path_of(each)
                for each in files(child for child in children if child not in node.sources)
                if each.has_builder() or each not in scanned
            ],
            order_only=[path_of(each) for each in files(node.prerequisites or ())],
        )
        if compat.is_always_built(node):
            build["implicit"].append(_ALWAYS)
        job, signature = None, ascii(compat.action_contents(node))
        with contextlib.suppress(CudaError):  # SCons reports it, if the target is ever built
            job = job_of(node)
            if (unit := unit_of(node)) and unit.toolkit:
                self._watched += read_by_export(unit)
        if job and not job.needs_scons and not compat.has_added_actions(node):
            command, description = self._add_job(node, job, build)
        else:
            self._steps[output] = _run_scons("--disable-ninja")
            build.update({"rule": "CUDA_SCONS", "pool": "scons_pool"})
            command, description = [], f"Building {output} with SCons"
        key = digest(ascii([signature, values(children)]).encode())[:16]
        build["variables"] = {
            "step": _value(shlex.join([output, key, *command])),
            "step_depfile": _value(depfile_of(self._folder, output)),
            "step_description": _value(description),
        }
        return build

    def _add_job(self, node: Node, scanned: ScannedJob, build: Build) -> tuple[list[str], str]:
        """Returns the nvcc command, which `ninja -v` then shows, and what ninja prints."""
        job = scanned.job
        assert isinstance(job, (CompileJob, DeviceLink))
        for tree in scanned.trees:
            tree.fetch()
        build["rule"] = "NVCC"
        if lanes := sum(isinstance(each, Value) for each in compat.side_effects(node)):
            build["pool"], self._most_lanes = _MEMORY_POOL, max(self._most_lanes, lanes)
        inputs = [each for each in files([*node.sources, *scanned.dependencies]) if not each.has_builder()]
        names = tuple(each.get_internal_path() for each in inputs)
        if isinstance(job, CompileJob):
            unlisted = (path_of(each) for each, name in zip(inputs, names) if name in job.unlisted_inputs)
            self._steps[job.output] = RunJob.of(job, names, (*tools_of(job.toolkit), *unlisted))
            return job.argv, f"Compiling {job.output}"
        self._steps[job.output] = RunJob.of(job, names, tools_of(job.toolkit))
        self._watched += [*map(path_of, inputs), *tools_of(job.toolkit)]
        line = job.line_for([], session())
        return shlex.split(line), line

    def _generate(self, write_build_file: Callable[[], None]) -> None:
        state, steps = self._state, os.path.join(self._folder, "steps.pickle")
        package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
        script = f"import sys; sys.path[0] = {os.path.dirname(package)!r}; "
        script += f"from {__package__}.steps import main; main()"
        state.variables["CUDA_STEP"] = _value(shlex.join([sys.executable, "-c", script, steps]))
        rule = {"command": "$CUDA_STEP $step", "description": "$step_description", "depfile": "$step_depfile"}
        state.rules["NVCC"] = {**rule, "deps": "gcc"}
        state.rules["CUDA_SCONS"] = {**rule, "restat": 1}
        state.pools[_MEMORY_POOL] = LANES // self._most_lanes
        if not state.env.get("NINJA_GENERATED_SOURCE_ALIAS_NAME"):
            suffixes = [*patches.take_generated_suffixes(state), ".cuh"]
            state.builds[_HEADERS] = order_after_headers(list(state.builds.values()), suffixes, _HEADERS)
        state.builds[_ALWAYS] = Build(outputs=[_ALWAYS], rule="phony")
        self._steps[REGENERATE] = _run_scons("--disable-execute-ninja")
        depfile = os.path.join(self._folder, "export.d")
        state.rules["REGENERATE"].update(command="$CUDA_STEP ''", depfile=_value(depfile))
        os.makedirs(self._folder, mode=0o700, exist_ok=True)  # the steps hold the project's ENV
        write_atomically(steps, pickle.dumps((self._steps, _stored_project())))
        build_file = state.ninja_file.get_internal_path()
        write_depfile(self._folder, depfile, build_file, filter(os.path.exists, [*self._watched, __file__]))
        write_build_file()
        with open(build_file, "ab") as file:
            file.write(os.fsencode(f"\ninclude {in_build_file(rules_file(self._folder))}\n"))


@once
def _run_scons(option: str) -> RunSCons:
    is_module = os.path.basename(sys.argv[0]) == "__main__.py"
    program = ["-m", "SCons"] if is_module else sys.argv[:1]
    given = [word for word in sys.argv[1:] if word not in (option, *_NO_EXEC)]
    return RunSCons((sys.executable, *program, option, *given), GetLaunchDir(), variables_to_keep())


def _stored_project() -> StoredProject:
    project, nodes = NodeProject(), list(compat.all_files())
    return StoredProject(
        project.top,
        project.repositories,
        generated={node.get_abspath() for node in nodes if compat.is_derived(node)},
        checked_in={node.get_abspath() for node in nodes if unit_of(node)},
        variant_folders={
            os.path.join(folder.get_abspath(), ""): os.path.join(original.get_abspath(), "")
            for folder in compat.variant_folders()
            if (original := copied_from(folder))
        },
    )


def _value(text: str) -> str:
    if "\n" in text:
        raise CudaError(f"ninja cannot take the line break in {text!r}.")
    return text.replace("$", "$$")
