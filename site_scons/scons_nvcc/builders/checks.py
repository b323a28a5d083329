"""`scons_nvcc.checks()`: tests for `Configure`. Each is a compile, which SCons caches like its own."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from SCons.Util import CLVar

from ..base.errors import CudaError
from ..base.files import digest
from ..scons import patches
from ..scons.arguments import as_list
from ..scons.protocols import Environment
from ..scons.script_errors import as_script_error
from ..scons.variables import RULES
from ..settings.environment import toolkit_of, user_flags
from ..settings.rules import cuda_archs

_KERNEL = "__global__ void conftest() {}\n"


class _Context(Protocol):
    env: Environment

    def Message(self, text: str) -> None: ...
    def Result(self, result: bool) -> None: ...
    def Log(self, text: str) -> None: ...
    def TryCompile(self, text: str, suffix: str) -> int: ...


def check_nvcc(context: _Context, minimum: object = None) -> bool:
    text = ".".join(map(str, as_list(minimum)))
    with as_script_error():
        if text and not re.fullmatch(r"[0-9]+(\.[0-9]+){0,2}", text):
            raise CudaError(f"CheckNVCC: minimum is {minimum!r}. Write it like '12.4' or (12, 4).")
    version = tuple(map(int, text.split("."))) if text else ()
    return _check(context, f"Checking for nvcc{f' {text} or later' if text else ''}... ", _KERNEL, version)


def check_cuda_header(context: _Context, name: object) -> bool:
    with as_script_error():
        if not isinstance(name, str) or not re.fullmatch(r"[^<>\n\r]+", name):
            raise CudaError(
                f"CheckCudaHeader takes the name of one header, such as 'cuda_fp8.h', not {name!r}."
            )
    return _check(context, f"Checking for CUDA header file {name}... ", f"#include <{name}>\n")


def check_cuda_flag(context: _Context, nvcc_flag: object) -> bool:
    flags = CLVar(nvcc_flag)
    shown = " ".join(map(str, flags))
    source = f"// {digest(ascii(shown).encode())}\n{_KERNEL}"  # SCons names a check's files after this text
    with _setting(context.env, NVCCFLAGS=[context.env.get("NVCCFLAGS", []), *flags]):
        return _check(context, f"Checking whether nvcc takes {shown}... ", source)


CHECKS: dict[str, Callable[..., bool]] = {
    "CheckNVCC": check_nvcc,
    "CheckCudaHeader": check_cuda_header,
    "CheckCudaFlag": check_cuda_flag,
}


def _check(context: _Context, message: str, source: str, minimum: tuple[int, ...] = ()) -> bool:
    env = context.env
    with as_script_error():
        if RULES not in env:
            raise CudaError("The checks for CUDA need the tool. Call env.Tool('nvcc') before Configure.")
    context.Message(message)
    try:
        toolkit = toolkit_of(env)
        if toolkit.version < minimum:
            raise CudaError(f"{toolkit.nvcc} is {toolkit.name}.")
        # A project's rules are for its own files, and might skip this one.
        with _setting(env, **{RULES: ()}), _setting(env, **_architecture(env)):
            result = bool(context.TryCompile(source, ".cu"))
    except CudaError as error:
        context.Log(f"{error}\n")
        patches.mark_check_as_not_cached(context)
        result = False
    context.Result(result)
    return result


def _architecture(env: Environment) -> dict[str, object]:
    """The answer must not be `no` only because no GPU is there, or because a flag names an architecture."""
    if user_flags(env).archs:
        return {"CUDA_ARCHS": ""}
    try:
        cuda_archs(env)
    except CudaError:
        return {"CUDA_ARCHS": toolkit_of(env).archs[0].spelling}
    return {}


@contextmanager
def _setting(env: Environment, **variables: object) -> Iterator[None]:
    before = {name: env.get(name, "") for name in variables}
    for name, value in variables.items():
        env[name] = value
    try:
        yield
    finally:
        for name, value in before.items():
            env[name] = value
