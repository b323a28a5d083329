"""The compilers and flags of a crate: those that cargo's environment names, as for the cc crate."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import nullcontext

from SCons.Subst import Literal

from ..base.errors import CudaError
from ..scons.protocols import Environment
from ..scons.session import session
from ..scons.subst import environ_of
from ..settings.environment import search_path
from ..toolchain.toolkit import OUTPUT_VARIABLES
from .lines import without_cargo
from .target import FLAGS, PROGRAMS, Target

_CHOSEN_BY_SCONS = ("", "cc", "c++", "cl", "$CC", "lib", *PROGRAMS.values())


def with_cargos_settings(env: Environment, target: Target, out: str, has_library: bool) -> Environment:
    """Whoever depends on a crate can change nothing but the environment, so that counts whatever ENV is."""
    passed_on = {name: os.environ[name] for name in (*OUTPUT_VARIABLES, "LIBRARY_PATH") if name in os.environ}
    settings: dict[str, object] = {"ENV": without_cargo({**passed_on, **environ_of(env)}, out)}
    if not has_library and not target.is_for_nvcc:  # images are the same with this machine's compiler
        return env.Override(settings)
    for name, usual in PROGRAMS.items():
        is_scripts_own = str(env.get(name, "")) not in (*_CHOSEN_BY_SCONS, os.environ.get(name))
        text = "" if is_scripts_own else target.setting(name) or _cross_program(env, target, usual)
        if text:
            words = [text] if os.path.isfile(text) else text.split()
            words[0] = shutil.which(words[0], path=search_path(env)) or words[0]
            if target.is_cross and "clang" in os.path.basename(words[0]) and "--target" not in text:
                words.append(f"--target={target.triple}")
            settings[name] = [Literal(word) if " " in word or "$" in word else word for word in words]
    if (nvcc := target.setting("NVCC")) and nvcc != os.environ.get("NVCC", "").strip():
        settings["NVCC"] = nvcc
    for name in FLAGS:
        if flags := target.flags(name):
            settings[name] = [env.get(name, []), *map(Literal, flags)]
    return env.Override(settings)


def for_the_library(env: Environment, target: Target) -> Environment:
    if target.needs_another_compiler and str(env.get("CXX")) in _CHOSEN_BY_SCONS:
        raise CudaError(f"There is no C++ compiler for {target.triple}. {target.how_to_name_a_compiler()}")
    flags = target.profile_flags()
    # First, so that the script's and the user's own win.
    settings: dict[str, object] = {name: [flags, env.get(name, [])] for name in FLAGS}
    return env.Override({**settings, "SPAWN": _spawn_of(env)})


def _spawn_of(env: Environment) -> Callable[..., int]:
    """For C and C++ files: within cargo's job slots, and with their warnings kept for cargo."""

    def spawn(*arguments: object) -> int:
        server = session().jobserver
        with (
            server.slot() if server else nullcontext(),
            tempfile.TemporaryFile("w+", errors="replace") as file,
        ):
            status: int = env["PSPAWN"](*arguments, file, file)
            file.seek(0)
            if text := file.read():
                session().print(text)
        return status

    return spawn


def _cross_program(env: Environment, target: Target, name: str) -> str:
    names = (prefix + name for prefix in target.cross_prefixes()) if target.is_cross else ()
    return next((each for each in names if shutil.which(each, path=search_path(env))), "")
