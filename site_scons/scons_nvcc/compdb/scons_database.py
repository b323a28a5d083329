"""`CudaCompilationDatabase`. It lists the finished graph, so the call may be anywhere in the scripts."""

from __future__ import annotations

import fnmatch
import json
import os
import shlex
from collections.abc import Iterator, Sequence
from typing import cast

from SCons.Action import Action
from SCons.Builder import Builder
from SCons.Tool.cc import CSuffixes
from SCons.Tool.cxx import CXXSuffixes

from ..base.errors import CudaError
from ..base.files import digest, write_atomically
from ..builders import guard_output
from ..scons import compat, patches
from ..scons.arguments import nodes_of
from ..scons.folders import is_configure_check
from ..scons.protocols import Environment, Node
from ..scons.session import once, once_final, session
from ..scons.subst import shell_line
from ..scons.variables import OTHER_COMPILERS
from ..settings.compile_settings import settings_of
from ..settings.environment import is_on
from ..settings.unit import Unit, unit_of
from .clang import cuda_flags, cuda_path, source_flags

_STAND_IN_HEADERS = os.path.join(os.path.dirname(os.path.abspath(__file__)), "include")
_cuda_path = once(cuda_path)


def cuda_compilation_database(
    env: Environment, target: object = "compile_commands.json", **variables: object
) -> object:
    targets = nodes_of(env, target)
    if len(targets) != 1:
        raise CudaError("CudaCompilationDatabase takes one target, such as 'compile_commands.json'.")
    action = Action(_write, env.get("COMPILATIONDB_COMSTR") or "Writing $TARGET", varlist=["_CUDA_DATABASE"])
    database = Builder(action=action)(env.Override({**variables, "_CUDA_DATABASE": _signature}), targets, [])
    env.NoCache(database)
    guard_output(env, database[0])
    patches.after_reading(_save_script_folders)
    return database


def _save_script_folders() -> None:
    """The database may be written after the objects, when SCons no longer knows where CPPPATH starts."""
    for node in _compiled():
        patches.script_folder(node)


def _compiled() -> list[Node]:
    return [*session().outputs, *filter(_is_host_object, compat.all_files())]


def _signature(target: Sequence[Node], source: object, env: Environment, for_signature: bool) -> str:
    """An unchanged database is not written, so editors do not read it again."""
    return digest(_text(cast(Node, compat.first_node(target))))


def _write(target: Sequence[Node], source: object, env: Environment) -> None:
    write_atomically(target[0].get_abspath(), _text(target[0]))


@once_final
def _text(target: Node) -> bytes:
    entries = sorted(_entries(target.env), key=lambda entry: (entry["file"], entry["output"]))
    return os.fsencode(json.dumps(entries, indent=2, ensure_ascii=False) + "\n")


def _entries(env: Environment) -> Iterator[dict[str, str]]:
    pattern, is_absolute = env.subst("$COMPILATIONDB_PATH_FILTER"), is_on(env, "COMPILATIONDB_USE_ABSPATH")
    listed_already = set()
    for node in _compiled():
        unit = unit_of(node)
        source = node.sources[0] if unit is None else unit.source
        source = source if source.has_builder() else source.srcnode().rfile()
        file, output = (
            each.get_abspath() if is_absolute else each.get_internal_path() for each in (source, node)
        )
        key = (source, unit.stem if unit else output)  # one entry serves a source's object and its images
        if (
            key in listed_already
            or is_configure_check(source.name)
            or not fnmatch.fnmatch(output, pattern or "*")
        ):
            continue
        command = _cuda_command(unit, file) if unit else _host_command(node, source)
        if command:
            listed_already.add(key)
            yield {"directory": env.fs.Top.get_abspath(), "file": file, "output": output, "command": command}


def _is_host_object(node: Node) -> bool:
    """Whether a stock object builder makes it from C or C++. Their emitters set `shared`."""
    if not hasattr(node.attributes, "shared") or len(node.sources) != 1 or unit_of(node):
        return False
    return os.path.splitext(getattr(node.sources[0], "name", ""))[1] in (*CSuffixes, *CXXSuffixes)


def _host_command(node: Node, source: Node) -> str:
    patches.script_folder(node)
    env = node.env.Override({"TEMPFILE": lambda command, *_: command})
    return shell_line(env, node.builder.action.genstring([node], node.sources, env), [node], [source])


def _cuda_command(unit: Unit, file: str) -> str | None:
    if unit.prebuilt or unit.source.suffix in unit.env[OTHER_COMPILERS]:
        return None
    try:
        settings = settings_of(unit)
    except CudaError as error:
        session().notice(f"CUDA files are left out of the compilation database: {error}")
        return None
    toolkit, dependencies = settings.toolkit, settings.dependencies
    path = _cuda_path(toolkit.root, toolkit.include_dirs)
    return shlex.join(
        [
            "clang++",
            *cuda_flags(path, unit.archs[0], settings.switches.rdc),
            *([f"--target={toolkit.host.target}"] if "-" in toolkit.host.target else []),
            *(f"-D{name}" for each in dependencies for name in each.defines),
            *source_flags(settings.host_flags, settings.user.options),
            *(f"-isystem{folder}" for folder in settings.tree_path),
            f"-idirafter{_STAND_IN_HEADERS}",
            *("-c", file),
        ]
    )
