"""`scons_nvcc.progress(env)`: a short line a step, and on a terminal a line that says what is running."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence

from SCons.Script import GetOption, Progress

from ..scons.protocols import Environment, Node
from ..scons.session import once, session
from .scons_steps import Steps
from .statusline import StatusLine, is_terminal

_VERBS = {
    "Compiling": "NVCC SHNVCC PTX CUBIN FATBIN OPTIXIR CC SHCC CXX SHCXX AS ASPP",
    "Device-linking": "NVCCDLINK",
    "Embedding": "CUDAEMBED",
    "Archiving": "AR",
    "Linking": "LINK SHLINK LDMODULE",
}
# An empty text would bring the whole command back.
_NOT_PRINTED = "(part of the step before)"


def progress(env: Environment) -> None:
    texts = {f"{tool}COMSTR": f"{verb} $TARGET" for verb, tools in _VERBS.items() for tool in tools.split()}
    texts["RANLIBCOMSTR"] = _NOT_PRINTED
    env.Replace(**{name: text for name, text in texts.items() if not env.get(name)})
    display = _display()
    if not isinstance(env.get("PRINT_CMD_LINE_FUNC"), _Printer):
        env["PRINT_CMD_LINE_FUNC"] = _Printer(display, env.get("PRINT_CMD_LINE_FUNC"))


class _Display:
    def __init__(self) -> None:
        self.steps = Steps()
        self.line = StatusLine(sys.stdout, self.steps.status, colour=not os.environ.get("NO_COLOR"))
        if any(map(GetOption, ("silent", "no_progress", "question", "interactive"))):
            return
        Progress(self.steps.reach)
        if is_terminal(sys.stdout, os.environ):
            session().listeners.append(self._listen)
            session().around_printing = self.line.aside

    def _listen(self, node: Node, is_starting: bool) -> None:
        # Only during CUDA compiles, whose end is known: a test run or a prompt has the terminal to itself.
        if is_starting:
            self.steps.mark(node, True)
            self.line.hold()
        else:
            self.line.release()
            self.steps.mark(node, False)


@once
def _display() -> _Display:
    return _Display()


class _Printer:
    """SCons calls it, unless -s is given, with each line that it would print for a command."""

    def __init__(self, display: _Display, earlier: Callable[..., object] | None) -> None:
        self._display, self._earlier = display, earlier

    def __call__(self, text: str, target: Sequence[Node], source: object, env: Environment) -> None:
        if text == _NOT_PRINTED:
            return
        text = self._display.steps.counter(target) + text
        with self._display.line.aside():
            if self._earlier:
                self._earlier(text, target, source, env)
            else:
                sys.stdout.write(text + "\n")
