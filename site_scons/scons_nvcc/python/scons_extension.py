"""`CudaExtension`: a Python extension module, or an operator for torch."""

from __future__ import annotations

import atexit
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

from SCons.Script import GetBuildFailures, GetOption
from SCons.Subst import Literal
from SCons.Tool.cc import CSuffixes
from SCons.Tool.cxx import CXXSuffixes

from ..base.errors import CudaError, MissingToolkit
from ..base.values import switch
from ..builders import FunctionStep, read_source
from ..cuda.formats.demangle import demangle
from ..scons.arguments import as_list, is_file_node, nodes_of, path_text, text_of
from ..scons.protocols import Environment, Folder, Node
from ..scons.session import once, session
from ..scons.subst import environ_of
from ..scons.variables import HEADERS_OF_LIBRARIES, SITES, TORCH_RUNTIME
from ..settings.dependencies import local_headers
from ..settings.environment import search_path, toolkit_of, user_flags
from ..settings.keywords import check_keywords
from ..settings.libraries import libpath_of
from .interpreter import Python, other_python, this_python
from .missing_symbols import missing_symbols
from .scons_host_sources import cache_only_if_all_was_scanned, fetch_trees, tree_defines, tree_flags
from .torch import CUDA_PARTS, HALF_DEFINES, Torch, torch_of
from .wheel_contents import OBJECTS_FOLDER, Module

_ALLOWS_UNDEFINED = re.compile(r"unresolved-symbols[=,]ignore|-z[ ,]?undefs")
_OLD_YEARS = {"98": 3, "0x": 11, "1y": 14, "1z": 17, "2a": 20, "2b": 23, "2c": 26}


def cuda_extension(
    env: Environment,
    target: object,
    sources: object,
    torch: object = False,
    abi3: object = None,
    python: object = None,
    **overrides: object,
) -> object:
    env = env.Override(overrides)
    check_keywords(env)
    (folder, name), given, mode = _place(env, target), nodes_of(env, sources), _torch_mode(torch)
    if not given:
        raise CudaError(f"CudaExtension('{name}') has no sources. Give it .cu, C or C++ files.")
    interpreter, abi3 = _python(env, python), abi3 or None
    defines = [] if abi3 is None else [f"Py_LIMITED_API={interpreter.limited_api(abi3)}"]
    if not interpreter.has_abi3:
        abi3, defines = None, []
    suffix = interpreter.suffix if abi3 is None else interpreter.abi3_suffix
    module, found, problem = folder.File(name + suffix), None, ""
    try:
        trees = [local_headers("python", interpreter.header_folders())]
        if mode:
            found = torch_of(interpreter, stable=mode == "stable")
            env = _with_torch(env, found, limited_api=abi3 is not None)
            trees.append(local_headers("torch", found.include_dirs))
            defines += found.defines(name)
    except CudaError as error:
        trees, problem = [], str(error)
    # Apart from the trees, so that all modules share the work of signing those.
    trees.append(local_headers("extension", [], defines))
    env = env.Override({"CUDA_DEPS": [*as_list(env.get("CUDA_DEPS")), *trees], SITES: interpreter.path})
    work = folder.Dir(f"{os.path.splitext(module.name)[0]}{OBJECTS_FOLDER}")
    objects = [each for source in given for each in _objects(env, work, source)]
    flags = " ".join(str(env.get(name)) for name in ("CCFLAGS", "CXXFLAGS", "CPPFLAGS", "CPPDEFINES"))
    requirement = found.requirement("TORCH_TARGET_VERSION" in flags) if found else None
    session().extensions[module] = Module(interpreter.suffix, str(abi3) if abi3 else None, requirement)
    session().expects_cuda_links = True
    link: dict[str, object] = {"LDMODULEPREFIX": "", "LDMODULESUFFIX": suffix, "LDMODULEVERSION": ""}
    if interpreter.library_dirs:
        link["LIBPATH"] = [*as_list(env.get("LIBPATH")), *interpreter.library_dirs]
    built = cast(Any, env).LoadableModule(module, objects, **link)
    cast(Any, env).AddPostAction(
        module, FunctionStep("check the calls", module, lambda: _check_calls(module, found))
    )
    compiled = [node for node in objects if node not in given]
    if GetOption("clean"):
        env.Clean(module, [work])
    if problem:
        _fail_when_built(env, module, compiled, problem)
    elif found:
        env.Depends(module, env.Value(f"torch {found.version} for CUDA {found.cuda}"))
        if not found.cuda:
            atexit.register(_explain_cpu_build, found, compiled)
    return built


def _place(env: Environment, target: object) -> tuple[Folder, str]:
    """Makes no node of it: a package of the same name may be beside it."""
    (first, *others) = as_list(target) or [""]
    text = first.get_abspath() if is_file_node(first) else path_text(first) or env.subst(str(first))
    folder, name = os.path.split(re.sub("^#/?", "#/", text))
    if others or not (name.isidentifier() and name.isascii()):
        raise CudaError(
            f"CudaExtension: the target '{text}' must be one module's path, with slashes and without a "
            "suffix, such as 'pkg/fast'."
        )
    return env.fs.Dir(folder or "."), name


def _torch_mode(value: object) -> str:
    if value == "stable":
        return "stable"
    try:
        return "whole" if switch("torch=", value, False) else ""
    except CudaError:
        raise CudaError(f"CudaExtension: torch= takes True, False or 'stable', not {value!r}.") from None


def _python(env: Environment, python: object) -> Python:
    text = os.path.expanduser(text_of(env, python))
    if not text:
        return this_python()
    if text.startswith("#"):
        text = os.path.join(env.fs.Top.get_abspath(), text[1:].lstrip("/"))
    elif os.path.dirname(text):  # its links are kept, since one may be what makes it a virtual environment
        text = os.path.join(env.fs.getcwd().srcnode().get_abspath(), text)
    if not (path := shutil.which(text, path=search_path(env))):
        raise CudaError(
            f"CudaExtension: there is no program {text}. Give python= the path of an interpreter."
        )
    return _other_python(path)


@once
def _other_python(path: str) -> Python:
    return other_python(path, os.environ)


def _with_torch(env: Environment, torch: Torch, limited_api: bool) -> Environment:
    with suppress(MissingToolkit):  # the compiles report that
        torch.check_toolkit(toolkit_of(env))
    for_nvcc = _year(user_flags(env, "shared").values.get("-std", ""))
    if 0 < for_nvcc < torch.standard:
        raise CudaError(
            f"NVCCFLAGS has -std=c++{for_nvcc}, and torch {torch.version} needs C++{torch.standard}. "
            "Remove that flag."
        )
    own = re.findall(r"-std=(\S+)", env.subst("$SHCXXFLAGS $SHCCFLAGS"))[-1:]
    is_enough = own and _year(own[0]) >= torch.standard
    dialect = "gnu" if own and own[0].startswith("gnu") else "c"
    return env.Override(
        {
            # The last of the flags that all compiles get, and C files do not.
            "_CUDA_CXX_STANDARD": [] if is_enough else [f"-std={dialect}++{torch.standard}"],
            "SHNVCCHOSTFLAGS": [
                *HALF_DEFINES,  # first, so that the project's own -U wins
                env.get("SHNVCCHOSTFLAGS", []),
                [] if for_nvcc else "$_CUDA_CXX_STANDARD",
            ],
            "SHNVCCFLAGS": ["--expt-relaxed-constexpr", env.get("SHNVCCFLAGS", [])],
            HEADERS_OF_LIBRARIES: torch.library_headers,
            **({TORCH_RUNTIME: torch.runtime()} if torch.cuda else {}),
            "LIBS": [*as_list(env.get("LIBS")), *torch.libraries(limited_api)],
            # Not in LIBPATH, where SCons would hash a gigabyte of libraries in every build.
            "LDMODULEFLAGS": [env.get("LDMODULEFLAGS", []), "$(", Literal(f"-L{torch.library_dir}"), "$)"],
        }
    )


def _year(standard: str) -> int:
    text = standard.rpartition("+")[2]
    return _OLD_YEARS.get(text) or (int(text) if text.isdigit() else 0)


def _objects(env: Environment, work: Folder, source: Node) -> list[Node]:
    """Each module has its own: a source may also go into another one, or be built for another Python."""
    if source.suffix not in (".cu", *CSuffixes, *CXXSuffixes):
        return [source]
    path = os.path.relpath(source.srcnode().get_abspath(), env.fs.Top.get_abspath())
    parts = ["__" if part == os.pardir else part for part in path.split(os.sep)]
    target = work.File(os.path.join(".", *parts) + env.subst("$SHOBJSUFFIX"))
    if source.suffix == ".cu":
        return list(cast(Any, env).SharedObject(target, source))
    is_c = source.suffix in CSuffixes
    first = "SHCFLAGS" if is_c else "SHCXXFLAGS"
    flags = {
        # So that the project's own -D, -U and -MMD win.
        first: ["-MD", "$_CUDA_TREE_DEFINES", env.get(first, [])],
        "SHCCFLAGS": [env.get("SHCCFLAGS", []), [] if is_c else "$_CUDA_CXX_STANDARD", "$_CUDA_TREE_FLAGS"],
        "_CUDA_TREE_DEFINES": tree_defines,
        "_CUDA_TREE_FLAGS": tree_flags,
    }
    built = cast(Any, env).SharedObject(target, source, **flags)
    cast(Any, env).AddPreAction(built, FunctionStep("fetch the headers", target, lambda: fetch_trees(target)))
    check = FunctionStep("check the headers", target, lambda: cache_only_if_all_was_scanned(target))
    cast(Any, env).AddPostAction(built, check)
    return list(built)


def _fail_when_built(env: Environment, module: Node, objects: Sequence[Node], message: str) -> None:
    """So that `-c`, `-h` and other targets still work."""

    def refuse() -> None:
        raise CudaError(message)

    alias = env.Alias(
        f"{module.get_internal_path()} (cannot be built)", [], FunctionStep("refuse", module, refuse)
    )
    env.Depends([module, *objects], env.AlwaysBuild(alias))


def _check_calls(module: Node, torch: Torch | None) -> None:
    env, path = module.env, module.get_abspath()
    if _ALLOWS_UNDEFINED.search(env.subst("$LDMODULEFLAGS", 0, [module], module.sources)):
        return
    folders = [folder.get_abspath() for folder in libpath_of(env, module)]
    environ = {**os.environ, **environ_of(env)}
    if missing := missing_symbols(path, [*folders, *([torch.library_dir] if torch else [])], environ):
        os.remove(path)
        if torch and (of_cuda := list(filter(torch.lacks_as_a_cpu_build, missing))):
            name = demangle(of_cuda)[of_cuda[0]]
            raise CudaError(f"It calls {name}, which torch {torch.version} lacks. {torch.how_to_get_cuda()}")
        listed = "".join(f"\n  {name}" for name in demangle(missing[:20]).values())
        raise CudaError(
            f"Python could not import it, because nothing defines:{listed}\nAdd the source, the template's "
            "instantiation or the library. If another module defines it at run time, add "
            "-Wl,--unresolved-symbols=ignore-all to LINKFLAGS."
        )


def _explain_cpu_build(torch: Torch, objects: Sequence[Node]) -> None:
    failed = [failure.node for failure in GetBuildFailures() if failure.node in objects]
    texts = (read_source(file) for node in failed for file in node.all_children() if _is_source(file))
    if any(map(CUDA_PARTS.search, texts)):
        session().notice(
            f"torch {torch.version} is a CPU build, so code that uses its CUDA parts, such as "
            f"ATen/cuda or c10/cuda, does not compile. {torch.how_to_get_cuda()}"
        )


def _is_source(node: Node) -> bool:
    """The compiler is among an object's children too."""
    return is_file_node(node) and bool(re.fullmatch(r"\.(c|h|in[cl]).*", node.suffix, re.IGNORECASE))
