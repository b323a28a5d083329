"""The build script of `scons_nvcc.load` and `scons-nvcc run`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import SCons.Script

from ..base.errors import CudaError
from ..base.system import TOOLS_THAT_SET_PATH
from ..scons.arguments import as_list
from ..scons.protocols import Folder, Node
from ..scons.script_errors import as_script_error
from ..settings.environment import is_on
from ..settings.keywords import check_keywords
from .request import Request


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
        if unknown := [name for name in variables if not name.isupper()]:
            raise CudaError(
                f"{unknown[0]}= is no construction variable. Those are in capitals, as CPPPATH is."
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
    images = []
    for number, source in enumerate(sources):
        archs, place = env.CudaArchs(source), folder.Dir(str(number))
        is_zig = source.suffix == ".zig"
        if not is_zig and any(arch.real for arch in archs):
            images += env.Cubin(place, source)
        if is_zig or any(arch.virtual for arch in archs):
            images += env.PTX(place, source)
    return env.CudaEmbed(folder.File("kernels.py"), images, launch=True, symbol="_{NAME}_IMAGE")


def _program(env: Any, folder: Folder, sources: list[Node]) -> object:
    env.SetDefault(CUDA_FALLBACK_ARCHS="sm_80+PTX")
    if not is_on(env, "CUDA_DEBUG"):
        env["CCFLAGS"] = ["-O2", env.get("CCFLAGS", [])]
    # On a call, CUDA_LIBS gives C++ files the toolkit's headers, and the link the runtime. Any name will do.
    libraries = {"CUDA_LIBS": as_list(env.get("CUDA_LIBS")) or ["cudadevrt"]}
    objects = [
        env.Object(folder.File(f"{number}/{source.name}{env.subst('$OBJSUFFIX')}"), source, **libraries)
        for number, source in enumerate(sources)
    ]
    return env.Program(folder.File(f"program{env.subst('$PROGSUFFIX')}"), objects)
