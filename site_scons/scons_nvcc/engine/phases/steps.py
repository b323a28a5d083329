"""The tasks of one compile, in two chains: cudafe++ and the host compiler; and cicc and ptxas."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial

from .cicc import Cicc
from .cudafe import last_module_id, reuse_or_run_cudafe
from .host import Host
from .line_markers import files_named
from .plan import CICC, CUDAFE, FATBINARY, HOST, OUTPUT, PREPROCESS, PTXAS, Phase
from .ptxas import reuse_or_run_ptxas
from .runner import PhaseResult, Runner, timed
from .schedule import Task

_BEGIN, _BEGIN_HOST = "begin", "begin the host compile"
_GUESS, _GO_ON = "begin with a guess", "go on with the guess"


class Steps:
    def __init__(self, runner: Runner, may_split_cicc: bool) -> None:
        self.done: dict[int, PhaseResult] = {}
        """By the index of the phase."""
        self.optimised: dict[int, PhaseResult] = {}
        """The second half of each cicc that ran in two."""
        self.files_read: dict[str, list[bytes]] = {}
        """By the path of the preprocessed text."""
        self._runner, self._phases = runner, runner.plan.phases
        self._ciccs = {
            index: Cicc(runner, phase, may_split_cicc)
            for index, phase in enumerate(self._phases)
            if phase.name == CICC
        }
        self._host = Host(runner, self._phases[-1]) if runner.plan.plain_gcc else None

    def tasks(self) -> dict[Hashable, Task]:
        """Each phase ends with the task under its index. Of those that are ready, the first one starts."""
        tasks: dict[Hashable, Task] = {}
        for index, phase in enumerate(self._phases):
            after: set[Hashable] = set(phase.after)
            if phase.name == CICC:
                # Of another cicc, it needs only the module id.
                needed = frozenset((_BEGIN, each) if each in self._ciccs else each for each in phase.after)
                tasks[_BEGIN, index] = Task(index, needed, partial(self._begin_cicc, index))
                after = {(_BEGIN, index)}
            elif phase.name == FATBINARY and self._host:
                sources = {(_BEGIN, each) for each in self._ciccs} | self._among(phase.after, CUDAFE)
                tasks[_BEGIN_HOST] = Task(index, frozenset(sources), self._host.begin)
                after.add(_BEGIN_HOST)  # it has put an empty fatbin where this one goes
            tasks[index] = Task(index, frozenset(after), partial(self._perform, index))
        return {**tasks, **self._guesses()}

    def _guesses(self) -> dict[Hashable, Task]:
        """With a core to spare, cicc need not wait for cudafe++'s module id."""
        cudafe = self._runner.plan.first(CUDAFE)
        module_id = cudafe and last_module_id(self._runner, cudafe)
        tasks: dict[Hashable, Task] = {}
        for index, cicc in self._ciccs.items():
            after = self._phases[index].after
            if module_id and self._among(after, CUDAFE):
                begin = partial(cicc.begin_with_guess, module_id)
                tasks[_GUESS, index] = Task(index, self._among(after, PREPROCESS), begin, cicc.has_not_begun)
                guessed = frozenset([(_GUESS, index)])
                tasks[_GO_ON, index] = Task(index, guessed, cicc.go_on_with_guess, cicc.has_not_begun)
        return tasks

    def _among(self, indexes: frozenset[int], name: str) -> frozenset[int]:
        return frozenset(index for index in indexes if self._phases[index].name == name)

    def _begin_cicc(self, index: int) -> int:
        self.done[index] = self._ciccs[index].begin()
        return self.done[index].finished.status

    def _perform(self, index: int) -> int:
        """Returns the exit status."""
        phase = self._phases[index]
        if phase.name == CICC:
            self.done[index], optimised = self._ciccs[index].finish(self.done[index])
            if optimised:
                self.optimised[index] = optimised
                return optimised.finished.status
        elif phase.name == HOST and self._host:
            self.done[index] = self._host.finish()
        else:
            self.done[index] = timed(lambda: self._whole_phase(phase))
        return self.done[index].finished.status

    def _whole_phase(self, phase: Phase) -> PhaseResult:
        if phase.name == CUDAFE:
            return reuse_or_run_cudafe(self._runner, phase)
        if phase.name == PTXAS:
            return reuse_or_run_ptxas(self._runner, phase)
        finished = self._runner.run(phase.argv)
        if phase.name == PREPROCESS and finished.status == 0:
            self.files_read[phase.files[OUTPUT]] = files_named(phase.read(OUTPUT))
        return PhaseResult(finished)
