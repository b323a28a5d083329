"""Teaching the stock builders `.cu`. They are extended, not replaced, so a project's wrappers still work."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import SCons.Tool
from SCons.Action import Action
from SCons.Builder import Builder
from SCons.Errors import UserError

from . import compat, patches
from .script_errors import as_script_error
from .session import session
from .variables import RULES

if TYPE_CHECKING:
    from .protocols import Environment, Node

_OBJECT_BUILDERS = {"object": ("StaticObject", "Object"), "shared": ("SharedObject",)}
_LIBRARIES_AND_PROGRAMS = ("StaticLibrary", "Library", "Program", "SharedLibrary", "LoadableModule")


class Objects(Protocol):
    """builders/objects.py, which is imported only when a script first names a `.cu` file."""

    def object_action(self, kind: str) -> object: ...
    def emit_object(
        self, env: Environment, kind: str, targets: list[Node], sources: list[Node]
    ) -> object: ...
    def adopt_object(self, kind: str, target: Node) -> None: ...
    def add_library_headers(self, env: Environment) -> None: ...
    def emit_library(self, env: Environment, target: Node, objects: list[Node]) -> None: ...
    def refuse_if_all_skipped(self, env: Environment, target: Node, given: object) -> None: ...


def install(env: Environment, objects: Callable[[], Objects]) -> None:
    SCons.Tool.createObjBuilders(env)
    builders = env["BUILDERS"]
    for kind, names in _OBJECT_BUILDERS.items():
        for builder in map(builders.get, names):
            # Clones share their builders, so another environment may have added the hook.
            if hasattr(builder, "add_action") and not isinstance(builder.suffix, _Suffix):
                _add_cu(env, builder, kind, objects)
    for name, kind, affix in (("CudaObject", "object", "OBJ"), ("CudaSharedObject", "shared", "SHOBJ")):
        hook = _ObjectHook(kind, {}, {}, objects)
        builders[name] = Builder(
            action=hook.action,
            emitter=hook.emit,
            prefix=f"${affix}PREFIX",
            suffix=_Suffix(f"${affix}SUFFIX"),
            single_source=True,
        )
    # If the project's linker tools are loaded after this one, they use the builders that are made here.
    SCons.Tool.createStaticLibBuilder(env)
    SCons.Tool.createProgBuilder(env)
    SCons.Tool.createSharedLibBuilder(env)
    SCons.Tool.createLoadableModuleBuilder(env)
    for builder in map(builders.get, _LIBRARIES_AND_PROGRAMS):
        if hasattr(builder, "emitter") and _LibraryHook not in map(type, compat.emitters_of(builder)):
            patches.add_emitter(builder, _LibraryHook(builder, objects))
            # So that Program('main.cu') is called main, not main.cu.
            builder.set_src_suffix([*builder.src_suffix, ".cu$OBJSUFFIX", ".cu$SHOBJSUFFIX"])
            patches.forget_suffixes(builder)


def _add_cu(env: Environment, builder: Any, kind: str, objects: Callable[[], Objects]) -> None:
    actions, emitters = compat.actions_by_suffix(builder), patches.emitters_by_suffix(builder)
    hook = _ObjectHook(kind, actions, emitters, objects)
    if hook.older_action.get(env):
        patches.after_reading(lambda: hook.adopt_earlier_objects(compat.behind_proxy(builder)))
    if not actions:  # a source without a suffix gets the first one, and no C tool has been loaded yet
        builder.add_action(".c", None)
    builder.add_action(".cu", hook.action)
    emitters[".cu"] = hook.emit
    patches.wrap_source_builders(
        compat.behind_proxy(builder), lambda stock: functools.partial(hook.note_call, stock)
    )
    patches.after_reading(lambda: hook.step_aside(builder))
    if isinstance(builder.suffix, str):
        builder.set_suffix(_Suffix(builder.suffix))
    patches.forget_suffixes(builder)


class _Suffix(str):
    """`.cu.o` for a `.cu`. It is still the text that it was, which Configure reads to name its files."""

    def __call__(self, env: Environment, sources: Sequence[Node]) -> str:
        is_cuda = sources and getattr(sources[0], "name", "").endswith(".cu") and RULES in env
        return f".cu{self}" if is_cuda else str(self)


class _OlderEntry:
    """The action or emitter of a CUDA tool that was loaded first, for `.cu` or `$CUDAFILESUFFIX`."""

    def __init__(self, by_suffix: Mapping[str | None, object]) -> None:
        self._by_suffix, self._replaced = by_suffix, by_suffix.get(".cu")

    @property
    def may_exist(self) -> bool:
        return bool(self._replaced) or any("$" in str(key) for key in self._by_suffix)

    def get(self, env: Environment) -> Any:
        named = (
            entry for key, entry in self._by_suffix.items() if "$" in str(key) and env.subst(key) == ".cu"
        )
        return self._replaced or next(named, None)


class _ObjectHook:
    """Hands a `.cu` to this tool or, in an environment without it, to the older tool that had it."""

    def __init__(
        self,
        kind: str,
        actions: Mapping[str | None, object],
        emitters: Mapping[str | None, object],
        objects: Callable[[], Objects],
    ) -> None:
        self.older_action, self._older_emitter = _OlderEntry(actions), _OlderEntry(emitters)
        self.action = Action(self._choose_action, generator=True)
        self._kind, self._objects = kind, objects

    def emit(self, target: list[Node], source: list[Node], env: Environment) -> object:
        if RULES in env:
            with as_script_error():
                return self._objects().emit_object(env, self._kind, target, source)
        if not self.older_action.get(env):
            raise UserError(f"{source[0]} is CUDA, and its environment lacks the tool. Add env.Tool('nvcc').")
        emitter = self._older_emitter.get(env)
        return emitter(target, source, env) if emitter else (target, source)

    def note_call(self, stock: Callable[..., object], env: Environment, *more: object) -> object:
        """For any source, also of a Program or a library."""
        if "CUDA_LIBS" in compat.keywords_of_the_call(env) and env["CUDA_LIBS"] and RULES in env:
            session().expects_cuda_links = True
            self._objects().add_library_headers(env)
        return stock(env, *more)

    def step_aside(self, builder: Any) -> None:
        """Without an older tool there is nothing to choose, and SCons asks six times for each object."""
        if session().outputs and not self.older_action.may_exist:
            builder.add_action(".cu", self._objects().object_action(self._kind))

    def adopt_earlier_objects(self, builder: object) -> None:
        """The older tool's commands no longer work where this tool has replaced their variables."""
        for node in compat.all_files():
            is_older = (
                node.has_builder() and node.builder is builder and not hasattr(node.attributes, "cuda_unit")
            )
            if is_older and RULES in node.env and str(node.sources[0]).endswith(".cu"):
                with as_script_error():
                    self._objects().adopt_object(self._kind, node)

    def _choose_action(
        self, target: Sequence[Node] | None, source: object, env: Environment, for_signature: bool
    ) -> object:
        """The emitter only declares. SCons later calls this action to scan, sign and compile."""
        is_ours = hasattr(target[0].attributes, "cuda_unit") if target else RULES in env
        if not is_ours and (older := self.older_action.get(env)):
            return older
        return self._objects().object_action(self._kind)


class _LibraryHook:
    """The emitter that the builders of libraries and programs gain."""

    def __init__(self, builder: object, objects: Callable[[], Objects]) -> None:
        self._objects = objects
        self._given: object = None
        patches.wrap_source_builders(builder, lambda stock: functools.partial(self._declare_objects, stock))

    def _declare_objects(
        self, stock: Callable[..., object], env: Environment, sources: object, *more: object
    ) -> object:
        run = session()
        run.answers_of_call = {}
        try:
            return stock(env, sources, *more)
        finally:
            run.answers_of_call, self._given = None, sources

    def __call__(self, target: list[Node], source: list[Node], env: Environment) -> object:
        if env.get("CUDA_LIBS"):
            session().expects_cuda_links = True
        if any(hasattr(node.attributes, "cuda_unit") for node in source):
            with as_script_error():
                self._objects().emit_library(env, target[0], source)
        elif target and not source and session().skipped:
            self._objects().refuse_if_all_skipped(env, target[0], self._given)
        return target, source
