"""Expanding construction variables into the words that a program would get from SCons's shell."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable

from SCons.Subst import SUBST_CMD, escape_list
from SCons.Util import flatten

from ..base.errors import CudaError
from ..base.process import ask
from ..base.system import WINDOWS, words_through_cmd
from ..toolchain.quoting import shell_words
from .protocols import Environment
from .session import once

_FILE_VARIABLE = re.compile(r"(UN)?(CHANGED_)?(TARGET|SOURCE)S?")
_REFERENCE = re.compile(r"\$\$|\$(\w+)|\$\{(\w+)\}|(\$\{)")


def environ_of(env: Environment) -> dict[str, str]:
    """What the project's commands run with."""
    return {name: os.pathsep.join(map(str, flatten(value))) for name, value in env["ENV"].items()}


def shell_line(
    env: Environment,
    value: object,
    target: object = None,
    source: object = None,
    escape: Callable[[str], str] | None = None,
    mode: int = SUBST_CMD,
) -> str:
    lines = env.subst_list(value, mode, target, source)
    escape = escape or env.get("ESCAPE", lambda word: word)
    return " ".join(word for line in lines for word in escape_list(line, escape))


def words_of(
    env: Environment, value: object, target: object = None, source: object = None, mode: int = SUBST_CMD
) -> list[str]:
    """With SUBST_SIG, the words between `$(` and `$)` are left out."""
    line = shell_line(env, value, target, source, mode=mode)
    if WINDOWS:
        return words_through_cmd(line, environ_of(env) if "%" in line else {})
    words = shell_words(line)
    if words is not None:
        return words
    return list(_ask_the_shell(line, tuple(environ_of(env).items()), env.fs.Top.get_abspath()))


def depends_on_files(env: Environment, values: Iterable[object]) -> bool:
    """Whether some values may expand differently for each file. True when in doubt."""
    pending, seen = list(values), set()
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += [*value, *value.values()]
        elif isinstance(value, str):
            for plain, braced, expression in _REFERENCE.findall(value):
                name = plain or braced
                if expression or _FILE_VARIABLE.fullmatch(name):
                    return True
                if name and name not in seen:
                    seen.add(name)
                    pending.append(env.get(name))
        elif callable(value):
            return True
        elif (items := flatten(value)) != [value]:
            pending += items
    return False


@once
def _ask_the_shell(line: str, environ: tuple[tuple[str, str], ...], folder: str) -> list[str]:
    """A flag such as `pkg-config --cflags x` in backticks must mean for a .cu what it means for a .cpp."""
    answer = ask(["/bin/sh", "-c", f"set -- {line}\nprintf '%s\\0' '' \"$@\""], dict(environ), 60, folder)
    if answer.status:
        raise CudaError(
            f"The shell cannot read the flags `{line}`: {answer.text.strip()}. Check their quotes."
        )
    return os.fsdecode(answer.output).split("\0")[1:-1]
