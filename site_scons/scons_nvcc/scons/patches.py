"""Every change that the tool makes to SCons's objects, where SCons has no public hook for it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, cast

import SCons
import SCons.Node
import SCons.Node.FS
import SCons.SConsign
import SCons.Script
import SCons.Script.Main
from SCons.Builder import DictEmitter, ListEmitter
from SCons.Errors import UserError

from ..base.version import VERSION
from . import compat

if TYPE_CHECKING:
    from .protocols import Folder, Node

_OLDEST_SCONS, _NEWEST_TESTED_SCONS = (4, 4), "4.11"
Wrap = Callable[[Any], object]
"""From what SCons has to what takes its place."""


def check_version() -> None:
    if tuple(map(int, SCons.__version__.split(".")[:2])) < _OLDEST_SCONS:
        raise UserError(
            f"scons-nvcc {VERSION} needs SCons {_OLDEST_SCONS[0]}.{_OLDEST_SCONS[1]} or later, and this is "
            f"SCons {SCons.__version__}. Run `pip install --upgrade scons`."
        )


def _patch(owner: object, name: str, wrap: Wrap) -> None:
    if not hasattr(owner, name):
        raise UserError(
            f"scons-nvcc {VERSION} does not work with SCons {SCons.__version__}, where {owner!r:.80} has no "
            f"'{name}'. Upgrade scons-nvcc, or use SCons {_NEWEST_TESTED_SCONS}."
        )
    setattr(owner, name, wrap(getattr(owner, name)))


def _set(owner: object, name: str, value: object) -> None:
    _patch(owner, name, lambda _: value)


def after_reading(callback: Callable[[], None]) -> None:
    """SCons has no hook between reading and building, but there it sets max_drift. So does Configure."""
    top = compat.top_folder()

    def wrap(original: Callable[[int], None]) -> object:
        def set_max_drift(seconds: int) -> None:
            original(seconds)
            for each in () if compat.is_reading() else top.attributes.cuda_after_reading:
                each()

        return set_max_drift

    if not hasattr(top.attributes, "cuda_after_reading"):
        top.attributes.cuda_after_reading = []
        _patch(top.fs, "set_max_drift", wrap)
    top.attributes.cuda_after_reading.append(callback)


def when_final(callback: Callable[[], None]) -> None:
    """Now, or once the build scripts have been read."""
    if compat.is_reading():
        after_reading(callback)
    else:
        callback()


def after_writing_signatures(callback: Callable[[], None]) -> None:
    """That is the end of a build, of which --interactive has many."""

    def wrap(original: Callable[[], None]) -> object:
        def write() -> None:
            original()
            callback()

        return write

    _patch(SCons.SConsign, "write", wrap)


def reread_signatures() -> None:
    """Take in what another build has done since this one read .sconsign and first looked at files."""
    _patch(SCons.SConsign, "DataBase", lambda _: {})
    _patch(SCons.SConsign, "DB_sync_list", lambda _: [])
    folders = list(SCons.SConsign.sig_files)
    for signatures in folders:
        _set(signatures, "entries", type(signatures)(signatures.dir).entries)
    _set(SCons.SConsign, "sig_files", folders)
    for node in compat.all_files():
        if node.has_builder() and not compat.is_finished(node):
            cast(Any, node).clear_memoized_values()


def script_folder(target: Any) -> Folder:
    """The folder of the SConscript that declared a target, where its CPPPATH and LIBPATH start.

    SCons forgets it once the target is built. The first call saves it, and later ones restore it.
    """
    target.cwd = vars(target.attributes).setdefault("cuda_script_folder", target.cwd)
    return cast("Folder", target.cwd or target.fs.Top)


def give_a_path(value: Node, path: str) -> None:
    """Scripts that list an object's children expect each to be a file, and a Value has no path."""
    vars(value).update(abspath=path, path=path, relpath=path, suffix=".py")
    vars(value).update(get_abspath=lambda: path, get_path=lambda folder=None: path)


def inherit_configure_marks(node: Node, parent: Any) -> None:
    """Configure marks the nodes that it knows of, so that SCons stores no signatures for them."""
    if hasattr(parent.attributes, "keep_targetinfo"):
        node.attributes.keep_targetinfo = 1
        _set(node, "store_info", parent.store_info)


def mark_check_as_not_cached(context: Any) -> None:
    _set(context.sconf, "cached", 0)


def emitters_by_suffix(builder: Any) -> dict[str | None, object]:
    """Of an object builder, which is a proxy. A project may have wrapped the stock ones."""
    real = compat.behind_proxy(builder)
    emitters: dict[str | None, object] = real.emitter
    if not isinstance(emitters, DictEmitter):
        emitters = DictEmitter()
        add_emitter(real, emitters)
    return emitters


def add_emitter(builder: object, emitter: object) -> None:
    def wrap(earlier: object) -> object:
        emitters = earlier if isinstance(earlier, ListEmitter) else [earlier]
        return ListEmitter([*filter(callable, cast("list[object]", emitters)), emitter])

    _patch(builder, "emitter", wrap)


def forget_suffixes(builder: Any) -> None:
    """add_src_builder clears the builder's memo of suffixes, and SCons ignores an unknown builder's name."""
    builder.add_src_builder("_CudaSuffixAdded")


def forget_action_signature(target: Any) -> None:
    target.get_executor().cleanup()


def ignore(target: Any, dependency: Node) -> None:
    target.add_ignore([dependency])


def list_without_comparing(target: Any, dependencies: Collection[Node]) -> None:
    """--tree and all_children() show them, but SCons neither signs nor stores them."""
    target.ignore_set.update(dependencies)  # `ignore` stays the list of the script's own env.Ignore


def add_to_explanations(rewrite: Callable[[Node, str], str]) -> None:
    """What --debug=explain says of a file."""
    _patch(SCons.Node.FS.File, "explain", lambda explain: lambda node: rewrite(node, explain(node) or ""))


def wrap_source_builders(builder: object, wrap: Wrap) -> None:
    """That method gets the sources of a call as the script gave them. An emitter only sees the objects."""
    _patch(builder, "src_builder_sources", wrap)


def wrap_target_scanner(builder: Any, wrap: Wrap) -> None:
    _patch(builder, "target_scanner", copy.copy)  # SCons's own is global
    _patch(builder.target_scanner, "function", wrap)


def wrap_ninja_export(state: object, add_build: Wrap, generate: Wrap) -> None:
    """The ninja tool has no hook for an action class."""
    _patch(state, "add_build", add_build)
    _patch(state, "generate", generate)
    # SCons would forget the executor of a target that it finds up to date, before that is exported.
    _set(SCons.Node.FS.File, "release_target_info", lambda node: None)


def take_generated_suffixes(ninja_state: Any) -> list[str]:
    """The ninja tool then orders nothing after generated headers."""
    suffixes = list(ninja_state.generated_suffixes)
    _set(ninja_state, "generated_suffixes", [])
    return suffixes


def build_only(target: Node, when_built: Callable[[], None]) -> None:
    """Have this run build one target, whatever its state, and take all other files as they are."""

    def skip_others(make_ready: Callable[[Any], None]) -> object:
        def make_ready_or_skip(task: Any) -> None:
            if target in task.targets or not isinstance(task.node.disambiguate(), SCons.Node.FS.File):
                make_ready(task)
                return
            task.out_of_date = []
            for node in task.targets:
                _set(node, "store_info", 0)  # SCons cannot vouch for it
                node.set_state(SCons.Node.up_to_date)

        return make_ready_or_skip

    def tell(executed: Callable[[Any], None]) -> object:
        def tell_and_finish(task: Any) -> None:
            if target in task.targets:
                when_built()  # before SCons forgets what it scanned
            executed(task)

        return tell_and_finish

    _patch(SCons.Script.Main.BuildTask, "make_ready", skip_others)
    _patch(SCons.Script.Main.BuildTask, "executed", tell)
    _set(SCons.Script, "BUILD_TARGETS", SCons.Script.TargetList([target]))
    target.set_always_build()
    target.set_nocache()
