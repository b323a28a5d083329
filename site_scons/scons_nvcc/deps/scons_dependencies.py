"""`CudaHeaders`, `CudaGitDependency` and `CudaCutlass`."""

from __future__ import annotations

import os

from ..base.errors import CudaError
from ..base.values import switch
from ..scons.arguments import as_list, is_file_node
from ..scons.protocols import Environment
from ..scons.session import session
from ..scons.subst import environ_of
from ..settings.dependencies import Dependency, local_headers
from ..settings.environment import search_path
from ..toolchain.header_tree import LocalTree
from .git_url import is_path as url_is_path
from .pin import Pin, checked_pin
from .pinned_tree import PinnedTree
from .store import Slot, can_hold

_CUTLASS_URL = "https://github.com/NVIDIA/cutlass.git"
_CUTLASS_COMMIT = "7127592069c2fe01b041e174ba4345ef9b279671"
_CUTLASS_INCLUDE = ("include", "tools/util/include")
_CUTLASS_DEFINES = ("USE_CUTLASS",)
_PROJECT_CACHE = ".scons-nvcc"


def cuda_headers(env: Environment, *folders: object) -> Dependency:
    given = as_list([env.subst(each) if isinstance(each, str) else each for each in as_list(folders)])
    if not given:
        raise CudaError("CudaHeaders needs a folder, such as env.CudaHeaders('third_party/include').")
    return local_headers("headers", list(dict.fromkeys(_local_path(env, each) for each in given)))


def cuda_git_dependency(
    env: Environment,
    name: object,
    url: object,
    commit: object,
    include: object = (),
    extra: object = (),
    submodules: object = False,
) -> Dependency:
    folders, others = map(str, as_list(include)), map(str, as_list(extra))
    recursive = switch("submodules=", submodules, False)
    pin = checked_pin(str(name), _url(env, url), str(commit or ""), folders, others, recursive)
    return _pinned(env, pin, ())


def cuda_cutlass(
    env: Environment, commit: object = None, url: object = None, path: object = None
) -> Dependency:
    paths = as_list(env.subst(path) if isinstance(path, str) else path or None)
    if not paths:
        address = _url(env, url or _CUTLASS_URL)
        pin = checked_pin("cutlass", address, str(commit or _CUTLASS_COMMIT), _CUTLASS_INCLUDE, (), False)
        return _pinned(env, pin, _CUTLASS_DEFINES)
    if commit or url:
        raise CudaError("CudaCutlass takes either path=, for a local tree, or commit= and url=. Drop one.")
    root = _local_path(env, paths)
    # An installed CUTLASS has no tools folder.
    include = [each for each in _CUTLASS_INCLUDE if each == "include" or os.path.isdir(f"{root}/{each}")]
    advice = "path= must be the root of a cutlass tree."
    tree = LocalTree("cutlass", root, include, _CUTLASS_DEFINES, session().cache_root, advice)
    return Dependency(tree)


def _pinned(env: Environment, pin: Pin, defines: tuple[str, ...]) -> Dependency:
    cache_root = session().cache_root
    slot, notice = Slot.of(pin, cache_root), ""
    if not can_hold(slot):
        slot = Slot.of(pin, os.path.join(env.fs.Top.get_abspath(), _PROJECT_CACHE))
        notice = f"{cache_root} cannot be written, so dependencies go into {_PROJECT_CACHE}."

    def tell(line: str) -> None:
        if notice:
            session().notice(notice)
        session().print(f"scons-nvcc: {line}\n")

    def environ() -> dict[str, str]:
        return {**os.environ, **environ_of(env), "PATH": search_path(env)}

    return Dependency(PinnedTree(pin, defines, slot, environ, tell))


def _url(env: Environment, url: object) -> str:
    """A URL is not expanded: a password may hold a dollar."""
    text = str(url or "")
    is_address = isinstance(url, str) and (not url_is_path(text) or text.startswith("-"))
    return text if is_address or not text else _local_path(env, url)


def _local_path(env: Environment, path: object) -> str:
    """From the folder that the script lies in. It makes no node, which `scons .` would then walk."""
    (path, *others) = as_list(path)
    if others:
        raise CudaError(f"A dependency has one path, not {1 + len(others)}.")
    if is_file_node(path):
        return str(path.srcnode().get_abspath())
    text, folder = os.path.expanduser(str(path)), env.fs.getcwd().srcnode()
    if text.startswith("#"):
        text, folder = text[1:].lstrip("/"), env.fs.Top
    return os.path.normpath(os.path.join(folder.get_abspath(), text))
