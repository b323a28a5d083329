"""Every reading of SCons's undocumented attributes. Each was checked on SCons 4.4.0 and 4.11.1."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

import SCons.Defaults
import SCons.Node
import SCons.Node.Alias
import SCons.Node.FS
import SCons.Node.Python
import SCons.SConsign
import SCons.Script
from SCons.Builder import ListEmitter

if TYPE_CHECKING:
    from .protocols import Environment, Folder, Node


def is_reading() -> bool:
    """Whether build scripts are being read. Configure checks are built during that time."""
    return bool(SCons.Script.sconscript_reading)


def is_interactive() -> bool:
    return bool(SCons.Node.interactive)


def skips_scanning() -> bool:
    """--implicit-deps-unchanged"""
    return bool(SCons.Node.implicit_deps_unchanged)


def was_interrupted() -> bool:
    """While jobs run, SCons's handler of Ctrl-C only makes a note, on its own `self`."""
    defaults = getattr(signal.getsignal(signal.SIGINT), "__defaults__", None) or ()
    return any(each.job.interrupted() for each in defaults if hasattr(each, "job"))


def signatures_path() -> str:
    """That of .sconsign, without the suffix."""
    return os.path.join(top_folder().get_abspath(), SCons.SConsign.DB_Name or ".sconsign")


def has_read_signatures() -> bool:
    return bool(SCons.SConsign.sig_files)


def build_scripts() -> list[Node]:
    return list(SCons.Node.SConscriptNodes)


def stock_variable(name: str) -> object:
    return SCons.Defaults.ConstructionEnvironment[name]


def keywords_of_the_call(env: Environment) -> list[str]:
    """The variables that a builder call has set for itself."""
    inside = vars(env)
    return [*inside["overrides"], *keywords_of_the_call(inside["__subject"])] if "overrides" in inside else []


def variable_names(env: Environment) -> list[str]:
    return list(cast(Any, env).Dictionary())


def subst_keeping_nodes(env: Environment, text: str) -> object:
    return cast(Any, env).subst(text, conv=lambda each: each)


def base_environment(env: Environment) -> Environment:
    """The one behind a builder call's overrides."""
    return base_environment(vars(env)["__subject"]) if "overrides" in vars(env) else env


def cache_entry(cache: Any, target: Any) -> str | None:
    """The path of a target's entry, if the cache is in use for it."""
    return None if target.nocache else cache.cachepath(target)[1]


def has_post_action(target: Any) -> bool:
    return bool(target.get_executor().post_actions)


def has_changed(target: Any) -> bool:
    """SCons's own answer, without the memo that its files keep."""
    return bool(SCons.Node.Node.changed(target))


def top_folder() -> Folder:
    """The same as env.fs.Top, which is slow on a builder call's overrides."""
    top: Folder = SCons.Node.FS.get_default_fs().Top
    return top


def known_node(path: str) -> Node | None:
    """The node at an absolute path, if SCons has one. This makes none."""
    drive, rest = os.path.splitdrive(path)
    nodes: Mapping[str, Node] = SCons.Node.FS.get_default_fs().get_root(drive)._lookupDict
    return nodes.get(SCons.Node.FS._my_normcase(rest.replace(os.sep, "/").rstrip("/")))


def value_node(text: str) -> Node:
    """As env.Value makes it, or --debug=explain would take the stored one for another node."""
    return cast("Node", SCons.Node.Python.ValueWithMemo(text))


def alias_named(name: str) -> Node | None:
    return cast("Node | None", SCons.Node.Alias.default_ans.lookup(name))


def entries(folder: Node | None) -> Mapping[str, Node]:
    """The nodes that SCons has made in a folder, with `.` and `..`. Nothing for a file."""
    return getattr(folder, "entries", {})


def children_of_folder(folder: Node) -> list[Node]:
    return [node for name, node in entries(folder).items() if name not in (".", "..")]


def all_files() -> Iterator[Node]:
    return (node for node in _all_nodes() if not isinstance(node, SCons.Node.FS.Dir))


def generated_folders() -> Iterator[Node]:
    """Those that a script has made a target."""
    folders = (node for node in _all_nodes() if isinstance(node, SCons.Node.FS.Dir))
    return (node for node in folders if node.has_explicit_builder())


def links_to(library: Node) -> list[Node]:
    """The other names of a shared library with a version."""
    return [link for link, _ in getattr(library.attributes, "shliblinks", None) or ()]


def variant_folders() -> Iterator[Folder]:
    return (cast("Folder", node) for node in _all_nodes() if is_variant_folder(node))


def _all_nodes() -> Iterator[Node]:
    pending = list(SCons.Node.FS.get_default_fs().Root.values())
    while pending:
        yield (node := pending.pop())
        pending += children_of_folder(node)


def is_variant_folder(node: Node) -> bool:
    return bool(getattr(node, "srcdir", None))


def is_ignored(folder: Any, node: Node) -> bool:
    return node in folder.ignore


def is_unvisited(node: Any) -> bool:
    return bool(node.get_state() == SCons.Node.no_state)


def is_executing(node: Any) -> bool:
    return bool(node.get_state() == SCons.Node.executing)


def is_finished(node: Any) -> bool:
    return node.get_state() in (SCons.Node.up_to_date, SCons.Node.executed)


def has_builder(node: Any) -> bool:
    """As the method, and quick enough to ask of every header of every output."""
    return getattr(node, "builder", None) is not None


def is_unbuilt(node: Node) -> bool:
    """Whether it is generated, and may still be written in this run."""
    return node.has_builder() and not is_finished(node)


def is_derived(node: Any) -> bool:
    """A target, or the side effect of one."""
    return bool(node.is_derived())


def is_plain_source(node: Any) -> bool:
    """It is not generated, is not a variant folder's copy, and waits for nothing."""
    return not (node.is_derived() or node.depends or node.prerequisites or node.srcnode() is not node)


def ignored_by(target: Any) -> list[Node]:
    """env.Ignore"""
    return list(target.ignore or ())


def differs_from_last_build(target: Any) -> bool:
    """Whether an output exists, and is not the one that .sconsign describes. Configure stores nothing."""
    stored: Any = getattr(target.get_stored_info(), "ninfo", None)
    if not target.exists() or not hasattr(stored, "csig"):
        return False
    stamp = getattr(stored, "size", None), getattr(stored, "timestamp", None)
    return stamp != (target.get_size(), target.get_timestamp()) and stored.csig != target.get_content_hash()


def was_built_by_scons(node: Any) -> bool:
    return bool(getattr(node.get_stored_info().binfo, "bactsig", None))


def scan_without_keeping(node: Any, scanner: Any) -> list[Node]:
    executor = node.get_executor()
    return list(scanner(node, executor.get_build_env(), executor.get_build_scanner_path(scanner)))


def included_by(target: Any, scanner: Any) -> list[Node]:
    """What the scanner finds in the target's sources, whatever their suffix."""
    executor = target.get_executor()
    found, path = list(target.sources), executor.get_build_scanner_path(scanner)
    for node in found:  # grows on the way
        if node.rexists() or node.srcnode().rexists():
            found += [each for each in scanner(node, executor.get_build_env(), path) if each not in found]
    return found


def first_node(targets: Any) -> Node | None:
    """Of the `target` argument of a callable construction variable, which holds proxies."""
    node: Any = targets[0] if targets else None
    return cast("Node | None", node.get() if hasattr(node, "get") else node)


def behind_proxy(builder: Any) -> Any:
    """An object builder is a proxy, and what is assigned to that has no effect."""
    return getattr(builder, "builder", builder)


def actions_by_suffix(builder: Any) -> Mapping[str | None, object]:
    return cast("Mapping[str | None, object]", builder.cmdgen)


def emitters_of(builder: Any) -> list[object]:
    return list(builder.emitter) if isinstance(builder.emitter, ListEmitter) else [builder.emitter]


def ninja_module() -> Any:
    """SCons's ninja tool, if a script has loaded it. Older releases have the second name."""
    return sys.modules.get("SCons.Tool.ninja_tool") or sys.modules.get("SCons.Tool.ninja")


def targets_built_with(target: Any) -> list[Node]:
    executor = target.get_executor()  # SCons drops it once the target is built
    return list(executor.get_all_targets()) if executor else [target]


def has_added_actions(target: Any) -> bool:
    """AddPreAction or AddPostAction"""
    return bool(target.get_executor().pre_actions) or has_post_action(target)


def is_always_built(target: Any) -> bool:
    return bool(target.always_build)


def side_effects(target: Any) -> list[Node]:
    return list(target.side_effects)


def action_contents(target: Any) -> list[bytes]:
    """What SCons signs of each action. The ninja tool replaces the executor's method for that by a dummy."""
    executor = target.get_executor()
    files = executor.get_all_targets(), executor.get_all_sources()
    return [bytes(each.get_contents(*files, executor.get_build_env())) for each in executor.get_action_list()]
