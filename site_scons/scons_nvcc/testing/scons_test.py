"""`CudaTest`. Each test is an alias whose action never fails, and the JUnit file depends on them all."""

from __future__ import annotations

import functools
import os
import shlex
import threading
from collections import Counter
from dataclasses import dataclass, field

from SCons.Node import NodeList
from SCons.Script import GetOption

from ..base.errors import CudaError, did_you_mean
from ..base.files import remove, write_atomically
from ..base.values import switch
from ..builders import FunctionStep, guard_output
from ..cuda.archs import Arch
from ..cuda.gpus import each_gpu, gpus_seen_by_cuda
from ..cuda.rules import Support, narrowed, parse_support
from ..link.scons_needs import file_of
from ..scons import compat, patches
from ..scons.arguments import as_list, is_dir_node, is_file_node, nodes_of, text_of
from ..scons.protocols import Environment, Node
from ..scons.requested import files_to_build
from ..scons.session import once, session
from ..scons.subst import environ_of
from ..settings.environment import archs_text, nvidia_program, search_path, toolkit_root
from .devices import Device, visible_devices
from .results import FAILED, SKIPPED, Result, as_junit, summary
from .running import SANITIZERS, Test, run_test

# What a CUDA program needs of the shell, unless the project's ENV says otherwise.
_FROM_THE_SHELL = ("CUDA_", "LD_LIBRARY_PATH", "HOME", "TMPDIR")


@dataclass(frozen=True, eq=False)
class _Suite:
    env: Environment
    target: Node
    arguments: tuple[object, ...]
    support: Support | None
    timeout: float | None
    requires_gpu: bool
    names: dict[Node, str] = field(default_factory=dict)
    """By the test's alias."""
    places: dict[Node, Device | Result] = field(default_factory=dict)
    """Each test's GPU, or why it cannot run."""
    results: dict[Node, Result] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)


def cuda_test(
    env: Environment,
    target: object,
    programs: object,
    args: object = (),
    supports: object = None,
    sanitizer: object = None,
    timeout: object = 600,
    require_gpu: object = False,
) -> object:
    targets = nodes_of(env, target)
    if len(targets) != 1 or targets[0].has_builder():
        raise CudaError("CudaTest takes one target of its own: the JUnit file, such as 'tests.xml'.")
    given, files = _arguments(args), list(dict.fromkeys(nodes_of(env, programs)))
    if others := [node for node in files if not is_file_node(node) or is_dir_node(node)]:
        raise CudaError(f"CudaTest: {others[0]} is not a program. Pass what env.Program returns.")
    suite = _Suite(
        env,
        targets[0],
        tuple(given),
        None if supports is None else parse_support(archs_text(env, supports)),
        _seconds(timeout),
        switch("require_gpu=", require_gpu, False),
    )
    for program in files:
        for tool in _sanitizers(env, sanitizer) or [""]:
            name = program.get_internal_path() + (f" under {tool}" if tool else "")
            (alias,) = env.Alias(f"{name}, for {suite.target.get_internal_path()}", [])
            step = FunctionStep("test", alias, functools.partial(_run, suite, alias, name, program, tool))
            env.AlwaysBuild(env.Alias(alias, [program, *filter(is_file_node, given)], step))
            suite.names[alias] = name
    finish = FunctionStep("sum up", suite.target, lambda: _finish(suite))
    env.NoCache(env.AlwaysBuild(env.Command(suite.target, [], finish)))
    env.Precious(suite.target)  # its last test has written it
    env.Depends(suite.target, list(suite.names))
    guard_output(env, suite.target)
    patches.when_final(lambda: _prepare(suite))
    return NodeList(targets)


def _arguments(args: object) -> list[object]:
    try:
        return [*shlex.split(args)] if isinstance(args, str) else as_list(args)
    except ValueError as error:
        raise CudaError(
            f"CudaTest: args={args!r} cannot be read: {str(error).lower()}. Give a list."
        ) from None


def _seconds(timeout: object) -> float | None:
    try:
        if timeout is None or float(str(timeout)) > 0:
            return None if timeout is None else float(str(timeout))
    except ValueError:
        pass
    raise CudaError(f"CudaTest: timeout= is {timeout!r}. Give the seconds for each test, or None.")


def _sanitizers(env: Environment, given: object) -> list[str]:
    text = text_of(env, given).lower()
    tools = [] if text in ("false", "0", "no", "off", "none") else text.replace(",", " ").split()
    tools = [SANITIZERS[0] if tool in ("true", "1", "yes", "on") else tool for tool in tools]
    for tool in tools:
        if tool not in SANITIZERS:
            raise CudaError(
                f"CudaTest: sanitizer= takes {', '.join(SANITIZERS)}, not {tool!r}."
                f"{did_you_mean(tool, SANITIZERS)}"
            )
    return list(dict.fromkeys(tools))


def _prepare(suite: _Suite) -> None:
    """Gives each test a GPU. That is a side effect, so SCons runs other jobs while a test waits for it."""
    is_idle = any(map(GetOption, ("no_exec", "question", "clean", "help")))
    if suite in _prepared() or is_idle or not (compat.is_interactive() or suite.target in _requested()):
        return
    remove(suite.target.get_abspath())  # if a program fails to build, no earlier result may be left
    # SCons stops at the first target that fails, so none may fail before all tests have run.
    for other in () if compat.is_interactive() else _prepared():
        suite.env.Requires(suite.target, list(other.names))
        suite.env.Requires(other.target, list(suite.names))
    _prepared().append(suite)
    for alias, name in suite.names.items():
        place = suite.places[alias] = _place(suite, name)
        if isinstance(place, Device):
            _tests_on()[place] += 1
            suite.env.SideEffect([compat.value_node(f"GPU {place.variables[0][1]}")], alias)


def _place(suite: _Suite, name: str) -> Device | Result:
    env = suite.env
    try:
        devices = _devices(toolkit_root(env), search_path(env), tuple(_environ(env).items()))
    except CudaError as error:
        return Result(name, FAILED, str(error))
    if not devices:
        is_hidden = "CUDA_VISIBLE_DEVICES" in _environ(env)
        reason = "there is no GPU" + (" among CUDA_VISIBLE_DEVICES" if is_hidden else "")
        return (
            Result(name, FAILED, f"{reason}, and require_gpu is set")
            if suite.requires_gpu
            else Result(name, SKIPPED, reason)
        )
    fitting = [each for each in devices if not suite.support or narrowed([Arch(*each.gpu)], suite.support)]
    if not fitting and suite.support:
        here = ", ".join(dict.fromkeys(str(Arch(*each.gpu)) for each in devices))
        return Result(name, SKIPPED, f"it supports {suite.support.text}, and the GPU is {here}")
    return min(fitting, key=_tests_on().__getitem__)


def _environ(env: Environment) -> dict[str, str]:
    shell = {name: value for name, value in os.environ.items() if name.startswith(_FROM_THE_SHELL)}
    return {**shell, **environ_of(env)}


@once
def _devices(root: str | None, path: str, variables: tuple[tuple[str, str], ...]) -> list[Device]:
    environ, tools = {**os.environ, **dict(variables), "PATH": path}, root and os.path.join(root, "bin")
    gpus = each_gpu(environ, tools, session().notice)
    return visible_devices(gpus, environ, lambda more: gpus_seen_by_cuda({**environ, **more}, tools))


@once
def _prepared() -> list[_Suite]:
    return []


@once
def _tests_on() -> Counter[Device]:
    return Counter()


@once
def _requested() -> set[Node]:
    return set(files_to_build())


def _run(suite: _Suite, alias: Node, name: str, program: Node, tool: str) -> None:
    # A target that only a scanner leads to has not been prepared.
    result = place = suite.places.get(alias) or _place(suite, name)
    if isinstance(place, Device):
        try:
            sanitizer = (nvidia_program(suite.env, "compute-sanitizer"), tool) if tool else None
        except CudaError as error:
            result = Result(name, FAILED, str(error))
        else:
            argv = tuple(map(_text, (program, *suite.arguments)))
            environ = {**_environ(suite.env), **dict(place.variables)}
            result = run_test(Test(name, argv, environ, suite.timeout, sanitizer), compat.was_interrupted)
    assert isinstance(result, Result)
    if result.verdict == FAILED:
        session().print(f"FAILED {name}: {result.reason.rstrip('.')}.\n{result.output}".rstrip("\n") + "\n")
    with suite.lock:
        suite.results[alias] = result
        if len(suite.results) == len(suite.names):
            _sum_up(suite)


def _text(argument: object) -> str:
    return file_of(argument).get_abspath() if is_file_node(argument) else str(argument)


def _sum_up(suite: _Suite) -> None:
    results, path = [suite.results[alias] for alias in suite.names], suite.target.get_abspath()
    os.makedirs(os.path.dirname(path), exist_ok=True)
    write_atomically(path, as_junit(os.path.splitext(suite.target.name)[0], results))
    session().print(f"{suite.target.get_internal_path()}: {summary(results)}\n")


def _finish(suite: _Suite) -> None:
    if not suite.names:
        _sum_up(suite)
    has_failed = any(each.verdict == FAILED for each in suite.results.values())
    suite.results.clear()  # --interactive runs them again
    if has_failed:
        raise CudaError("Tests failed.")
    if suite.requires_gpu and not suite.names:
        raise CudaError("require_gpu is set, but there is no program to run.")
