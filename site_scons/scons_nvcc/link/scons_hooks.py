"""The hooks in link commands. They expand to nothing, and import nothing, for a link without CUDA."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from SCons.Node.Python import Value

from ..scons import compat, patches
from ..scons.script_errors import as_script_error
from ..scons.session import session
from ..scons.variables import DEFAULT_RUNTIME, DEVICE_LINK_COMMAND, RULES
from .scons_detect import libs_of, may_link_cuda

if TYPE_CHECKING:
    from ..scons.protocols import Environment, Node
    from .scons_link import LinkPlan, PlainPlan


def install(env: Environment) -> None:
    env.SetDefault(CUDA_RUNTIME=DEFAULT_RUNTIME, NVCCDLINKCOM=DEVICE_LINK_COMMAND)
    env["_NVCCDLINKOPTIONS"] = _device_link_options
    _hook_variables(env)
    for builder in map(env["BUILDERS"].get, ("Program", "SharedLibrary", "LoadableModule")):
        scan = getattr(getattr(builder, "target_scanner", None), "function", None)
        if callable(scan) and not _is_ours(scan):
            patches.wrap_target_scanner(builder, _scan_with)
            patches.add_emitter(builder, _emit)


def _is_ours(function: object) -> bool:
    return getattr(function, "__module__", "") == __name__


def _hook_variables(env: Environment) -> None:
    """Put the device link before `$_LIBFLAGS` and the CUDA libraries after it, and link with $CXX.

    `$_LIBFLAGS` then expands to the device link's object, the project's libraries and the CUDA runtime.
    """
    flags, linker = env.get("_LIBFLAGS", ""), env.get("SMARTLINK")
    if "_CUDA_LINK" not in str(flags):
        if not isinstance(flags, str):
            env["_CUDA_LINK_OWN"], flags = flags, "$_CUDA_LINK_OWN"
        # A space at the end would change the signature of a command such as `$_LIBFLAGS; strip`.
        env["_LIBFLAGS"] = hooked = "$_CUDA_LINK_FIRST " + flags + "${_CUDA_LINK_LAST}"
        if re.fullmatch(r"\$\{\w+\([\w, ]*\)\}", flags):
            # Our test goes inside SCons's single ${...} call, so that other links expand no extra variable.
            env["_LIBFLAGS"] = "${_CUDA_LINK(__env__) or " + flags[2:]
            env["_CUDA_LINK"] = lambda env: may_link_cuda(env) and hooked
        env["_CUDA_LINK_FIRST"] = _expanding(
            lambda link, for_signature: link.device_link_words(for_signature)
        )
        env["_CUDA_LINK_LAST"] = _expanding(lambda link, for_signature: " $_CUDA_LINK_RUNTIME")
        env["_CUDA_LINK_RUNTIME"] = _expanding(lambda link, for_signature: link.library_words(for_signature))
    if linker and not _is_ours(linker):
        env["SMARTLINK"] = _smart_link(linker)


def _emit(target: list[Node], source: list[Node], env: Environment) -> object:
    # A linker tool may have been loaded after this one, and a Clone's parent may link the Clone's libraries.
    _hook_variables(env)
    if RULES in env and "cuda" in libs_of(env):
        session().expects_cuda_links = True  # whatever links this needs the driver's stub too
    if compat.skips_scanning() and target:
        env.Requires(target, _InPlaceOfScan(env, target[0]))
    return target, source


class _InPlaceOfScan(Value):  # type: ignore[misc]
    """Under --implicit-deps-unchanged nothing is scanned, but prerequisites are still made ready first."""

    def __init__(self, env: Environment, link: Node) -> None:
        super().__init__("the CUDA parts of a link")
        self._link = env, [link]

    def make_ready(self) -> None:
        _add_to_graph(*self._link)


def _scan_with(original: Callable[..., object]) -> Callable[..., object]:
    def scan(node: Node, env: Environment, *more: object) -> object:
        # A DLL's link has several targets.
        if may_link_cuda(env) and _add_to_graph(env, compat.targets_built_with(node)):
            _hook_variables(env)  # the link may have been declared before the tool was loaded
        return original(node, env, *more)

    return scan


def _smart_link(original: object) -> Callable[..., object]:
    def choose(target: Sequence[Node], source: object, env: Environment, for_signature: bool) -> object:
        chosen = original
        if callable(chosen):
            chosen = chosen(source=source, target=target, env=env, for_signature=for_signature)
        link = _plan_of(env, target) if chosen == "$CC" else None
        return "$CXX" if link and link.reaches_cuda and env.get("CXX") else chosen

    return choose


def _expanding(words: Callable[[LinkPlan | PlainPlan, bool], object]) -> Callable[..., object]:
    """A construction variable that is empty for a link without CUDA."""

    def expand(target: Sequence[Node], source: object, env: Environment, for_signature: bool) -> object:
        if not (link := _plan_of(env, target)):
            return ""
        with as_script_error():
            return words(link, for_signature)

    return expand


def _device_link_options(
    target: Sequence[Node], source: object, env: Environment, for_signature: bool
) -> object:
    from .scons_device_link import option_words

    with as_script_error():
        return option_words(node) if (node := compat.first_node(target)) else ""


def _add_to_graph(env: Environment, targets: Sequence[Node]) -> bool:
    """Only a scan does this. Expanding a variable just reads the plan."""
    if plan := _plan_of(env, targets):
        with as_script_error():
            plan.add_to_graph()
    return bool(plan)


def _plan_of(env: Environment, targets: Sequence[Node]) -> LinkPlan | PlainPlan | None:
    node = compat.first_node(targets) if may_link_cuda(env) else None
    if node is None or not hasattr(node, "sources"):
        return None
    from .scons_link import plan_of

    with as_script_error():
        return plan_of(env, node)
