"""The build script of `scons_nvcc.load` and `scons-nvcc run`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

import SCons.Script
from SCons.Util import CLVar

from ..base.errors import CudaError
from ..base.system import TOOLS_THAT_SET_PATH
from ..scons.protocols import Folder, Node
from ..scons.script_errors import as_script_error
from ..scons.session import session
from ..settings.environment import is_on, user_flags
from ..settings.keywords import check_keywords
from .request import Request

_VARIABLE = re.compile(
    r"(CUDA_|NVCC|ZIG)[A-Z_]*|(C|CC|CXX|CPP|LINK)FLAGS|(CPP|LIB|R)PATH|CPPDEFINES|LIBS|CC|CXX"
)
_LANGUAGES = {".c": "c", ".cc": "c++", ".cpp": "c++", ".cxx": "c++"}


def declare(request: Request, path: str, generate: object) -> None:
    SCons.Script.DefaultEnvironment(tools=[])
    is_program, variables = request.kind == "run", dict(request.variables)
    tools = ["default"] if is_program else TOOLS_THAT_SET_PATH  # each tool that is loaded takes time
    env = SCons.Script.Environment(tools=[*tools, generate], ENV=dict(os.environ))
    env.Replace(**{name: os.environ[name] for name in ("CC", "CXX") if os.environ.get(name)})
    env.SConsignFile(os.path.join(path, "signatures").replace("$", "$$"))
    folder = env.fs.Dir(path)
    sources = [folder.File(name) for name in request.sources]
    with as_script_error():
        dependencies = _dependencies(env, variables.pop("CUDA_DEPS", ()), variables.pop("cutlass", False))
        check_keywords(env.Override(variables))
        for name in variables:
            if not (
                _VARIABLE.fullmatch(name) or name in env or re.search(rf"\$\{{?{name}\b", str(variables))
            ):
                raise CudaError(
                    f"{name}= is no construction variable that the build reads. A macro goes into CPPDEFINES."
                )
        env.Replace(**variables, CUDA_DEPS=dependencies)
        SCons.Script.Default((_program if is_program else _launchers)(env, folder, sources))


def _dependencies(env: Any, given: object, cutlass: object) -> list[object]:
    """A folder stands for CudaHeaders, and a dictionary for the arguments of CudaGitDependency."""
    items = given if isinstance(given, (list, tuple)) else [given]
    found = [
        env.CudaGitDependency(**each) if isinstance(each, Mapping) else env.CudaHeaders(each)
        for each in items
        if each
    ]
    if isinstance(cutlass, Mapping):
        return [*found, env.CudaCutlass(**cutlass)]
    if str(cutlass).lower() in ("true", "1"):
        return [*found, env.CudaCutlass()]
    return (
        found
        if str(cutlass).lower() in ("false", "0", "none", "")
        else [*found, env.CudaCutlass(path=cutlass)]
    )


def _launchers(env: Any, folder: Folder, sources: list[Node]) -> object:
    """The compile of a cubin gives the kernels' signatures too. PTX is built only where it is asked for."""
    if is_on(env, "CUDA_RDC") or is_on(env, "CUDA_LTO") or user_flags(env).rdc:
        raise CudaError(
            "load makes no device link, so it takes no relocatable code. #include one file in the other."
        )
    images = []
    for number, source in enumerate(sources):
        archs, place = env.CudaArchs(source), folder.Dir(str(number))
        is_zig = source.suffix == ".zig"
        if not is_zig and any(arch.real for arch in archs):
            images += env.Cubin(place, source)
        if is_zig or any(arch.virtual for arch in archs):
            images += env.PTX(place, source)
    session().has_one_job = len(images) == 1
    return env.CudaEmbed(folder.File("kernels.py"), images, launch=True, symbol="_IMAGE_OF_{NAME}")


def _program(env: Any, folder: Folder, sources: list[Node]) -> object:
    from ..link.scons_needs import is_binary  # `load` is in a hurry

    env.SetDefault(CUDA_FALLBACK_ARCHS="sm_80+PTX")
    if not is_on(env, "CUDA_DEBUG"):
        env["CCFLAGS"] = ["-O2", env.get("CCFLAGS", [])]
    objects = [source for source in sources if is_binary(source)]
    for number, source in enumerate(source for source in sources if not is_binary(source)):
        # nvcc takes C and C++ files too, so that every header that they read is tracked.
        language = _LANGUAGES.get(source.suffix)
        settings = (
            {"NVCCFLAGS": CLVar(env["NVCCFLAGS"]) + ["-x", language], "CUDA_REUSE": False} if language else {}
        )
        if language == "c":
            settings["NVCCHOSTFLAGS"] = CLVar("$CFLAGS $CCFLAGS $CPPFLAGS")
        target = folder.File(f"{number}/{source.name}{env.subst('$OBJSUFFIX')}")
        objects[:0] = env.CudaObject(target, source, **settings)
    return env.Program(folder.File(f"program{env.subst('$PROGSUFFIX')}"), objects)
