"""Loading the tool: its variables, hooks and methods. Each feature is imported when a build first uses it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from SCons.Util import CLVar

from .link import scons_hooks
from .scons import compat, patches, stock_builders
from .scons.script_errors import as_script_error
from .scons.session import session
from .scons.variables import COMMAND, COMMAND_NAMES, DISCOVERED_NVCC, OTHER_COMPILERS, RULES

if TYPE_CHECKING:
    from .scons.protocols import Environment, Node

METHODS = {
    "PTX": "builders.images:ptx",
    "Cubin": "builders.images:cubin",
    "Fatbin": "builders.images:fatbin",
    "OptixIR": "builders.images:optix_ir",
    "CudaSources": "builders.sources:cuda_sources",
    "CudaRule": "settings.rules:cuda_rule",
    "CudaArchs": "settings.rules:cuda_archs",
    "CudaToolkit": "settings.environment:cuda_toolkit",
    "CudaEmbed": "embed.scons_embed:cuda_embed",
    "CudaKernelAliases": "embed.scons_embed:cuda_kernel_aliases",
    "CudaDeviceLink": "link.scons_device_link:cuda_device_link",
    "CudaExtension": "python.scons_extension:cuda_extension",
    "CudaCargo": "cargo.scons_cargo:cuda_cargo",
    "CudaInstall": "install.scons_install:cuda_install",
    "CudaHeaders": "deps.scons_dependencies:cuda_headers",
    "CudaGitDependency": "deps.scons_dependencies:cuda_git_dependency",
    "CudaCutlass": "deps.scons_dependencies:cuda_cutlass",
    "CudaCompilationDatabase": "compdb.scons_database:cuda_compilation_database",
    "CudaTest": "testing.scons_test:cuda_test",
    "CudaReport": "report.scons_report:cuda_report",
}
_PASSES_OPTIONS_TO = {"CudaCargo": "CudaEmbed"}


def install(env: Environment) -> None:
    if RULES in env:
        return
    patches.check_version()
    env[RULES] = ()
    env[OTHER_COMPILERS] = {".zig": lambda: load("zig.scons_zig:ZIG")}
    if "STATICNVCCCMD" in env or "_NVCCCOMCOM" in env:
        # An older CUDA tool's defaults. Its SHNVCCFLAGS of -shared would hide NVCCFLAGS.
        env["SHNVCCFLAGS"] = CLVar("$NVCCFLAGS")
        if env.get("NVCC") == "nvcc":
            env["NVCC"] = DISCOVERED_NVCC
    env.Replace(**dict.fromkeys(COMMAND_NAMES.values(), COMMAND), _NVCC=_nvcc, _NVCCOPTIONS=_nvcc_options)
    env.SetDefault(
        NVCC=DISCOVERED_NVCC,
        CUDA_DEPS=[],
        CUDA_WATCH=[],
        NVCCFLAGS=CLVar(),
        SHNVCCFLAGS=CLVar("$NVCCFLAGS"),
        NVCCDLINKFLAGS=CLVar(),
        NVCCHOSTFLAGS=CLVar("$CXXFLAGS $CCFLAGS $CPPFLAGS"),
        SHNVCCHOSTFLAGS=CLVar("$SHCXXFLAGS $SHCCFLAGS $CPPFLAGS"),
    )
    for name in METHODS:
        env.AddMethod(_method(name), name)
    # From here, a .cu among the sources of a Program goes to `emit_object` in builders/objects.py.
    stock_builders.install(env, _objects_module)
    scons_hooks.install(env)
    patches.after_reading(_serve_ninja)  # SCons's ninja tool may be loaded after this one
    if compat.is_interactive():
        patches.after_writing_signatures(session().forget_growth)


def load(place: str) -> Any:
    """From `module:name`."""
    module, _, name = place.partition(":")
    return getattr(import_module(f".{module}", __package__), name)


def _method(name: str) -> Callable[..., object]:
    def method(*arguments: object, **keywords: object) -> object:
        from inspect import signature

        from .scons.arguments import check_call

        function, other = load(METHODS[name]), _PASSES_OPTIONS_TO.get(name)
        passed_on = signature(load(METHODS[other])).parameters if other else {}
        with as_script_error():
            check_call(
                name, function, arguments, {key: keywords[key] for key in keywords if key not in passed_on}
            )
            return function(*arguments, **keywords)

    return method


@functools.cache
def _objects_module() -> stock_builders.Objects:
    from .builders import objects

    return objects


def _serve_ninja() -> None:
    if compat.ninja_module():
        from .ninja.scons_export import serve_ninja

        serve_ninja()


def _nvcc(target: Sequence[Node], source: object, env: Environment, for_signature: bool) -> object:
    from .builders.nvcc import nvcc_word

    with as_script_error():
        return nvcc_word(env)


def _nvcc_options(target: Sequence[Node], source: object, env: Environment, for_signature: bool) -> object:
    from .builders.nvcc import option_words

    with as_script_error():
        return option_words(compat.first_node(target), for_signature)
