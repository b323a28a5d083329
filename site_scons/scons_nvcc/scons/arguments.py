"""Reading what build scripts pass: nested lists, paths and nodes, and misspelt keywords."""

from __future__ import annotations

import inspect
import os
from collections import UserString
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import SCons.Node.FS
from SCons.Util import flatten

from ..base.errors import CudaError, did_you_mean
from .protocols import Environment, Folder, Node

if TYPE_CHECKING:
    from typing_extensions import TypeGuard


def is_node(item: object) -> TypeGuard[Node]:
    return hasattr(item, "attributes")


def is_file_node(item: object) -> TypeGuard[Node]:
    """A file or a folder, and no Alias or Value."""
    return hasattr(item, "srcnode")


def is_dir_node(item: object) -> TypeGuard[Folder]:
    return isinstance(item, SCons.Node.FS.Dir)


def as_list(value: object) -> list[Any]:
    """A flat list without None and empty text."""
    if isinstance(value, (set, frozenset)):
        value = sorted(value, key=str)
    elif inspect.isgenerator(value) or isinstance(value, (map, filter)):
        value = list(value)
    return [item for item in flatten(value) if item is not None and not (isinstance(item, str) and not item)]


def path_text(item: object) -> str | None:
    """The text of a `pathlib.Path`, which is taken as it is. None for anything else, nodes too."""
    return os.fspath(item) if isinstance(item, os.PathLike) and not is_node(item) else None


def nodes_of(env: Environment, value: object, factory: Callable[[object], Node] | None = None) -> list[Node]:
    """Strings have their construction variables expanded."""
    factory = factory or env.fs.File
    items = [factory(path) if (path := path_text(item)) else item for item in as_list(value)]
    for item in items:
        if not isinstance(item, (str, UserString)) and not is_node(item):
            raise CudaError(f"{item!r} is not a file. Give names, paths or nodes.")
    return list(env.arg2nodes(items, factory))


def text_of(env: Environment, value: object) -> str:
    """A setting that may be a list, a number, a path or a node, as expanded text."""
    items = [] if value is None else [value] if isinstance(value, str) else as_list(value)
    return " ".join(_text(env, item) for item in items).strip()


def check_call(
    name: str, function: Callable[..., object], arguments: Sequence[object], keywords: Mapping[str, object]
) -> None:
    """Python's own TypeError would come with a traceback."""
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())[1:]
    known = [each.name for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    takes = f"It takes {', '.join(known) or 'none'}."
    takes_variables = any(each.kind is each.VAR_KEYWORD for each in parameters)
    for keyword in keywords:
        # A name that is only a little alike may be a variable of the project's, as `arch` is beside `launch`.
        hint = did_you_mean(keyword, known, 0.7) if keyword not in known and not keyword.isupper() else ""
        if keyword not in known and (hint or not takes_variables):
            raise CudaError(f"{name} has no argument '{keyword}'.{hint} {takes}")
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        raise CudaError(f"{name}: {error}. {takes}") from None


def _text(env: Environment, item: object) -> str:
    if is_node(item):
        return item.get_abspath()
    return str(env.subst(item)) if isinstance(item, str) and "$" in item else str(item)
