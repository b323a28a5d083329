"""cudafe++, which turns the host pass into plain C++, and makes the module id that cicc reads."""

from __future__ import annotations

from .plan import MODULE_ID, STUB, Phase
from .runner import PhaseResult, Runner


def reuse_or_run_cudafe(runner: Runner, phase: Phase) -> PhaseResult:
    # It does not write the stub, but its C++ includes a file of that name.
    step = runner.reuse_or_run(runner.phase_key(phase, phase.files[STUB]), phase)
    if step.finished.status == 0 and (module_id := phase.read(MODULE_ID)) != last_module_id(runner, phase):
        runner.store.put(_id_key(runner, phase), {MODULE_ID: module_id})
    return step


def last_module_id(runner: Runner, phase: Phase) -> bytes:
    """The id of this source's last compile, or nothing. It rarely changes, so cicc can start with it."""
    return (runner.store.get(_id_key(runner, phase)) or {}).get(MODULE_ID, b"")


def _id_key(runner: Runner, phase: Phase) -> str:
    return runner.key("last module id", phase.value_of("--orig_src_path_name"), phase.files[STUB])
