"""`CudaRule` and `CudaArchs`: the settings and architectures that rules give a source."""

from __future__ import annotations

import os

from ..base.errors import CudaError
from ..base.patterns import Patterns
from ..base.values import count, size_in_bytes, switch
from ..cuda.archs import Arch
from ..cuda.request import ArchSettings, check_known, expand
from ..cuda.rules import RuleSettings, combined, narrowed, parse_support
from ..cuda.spellings import words
from ..scons.arguments import as_list, is_file_node, nodes_of, path_text
from ..scons.folders import is_configure_check
from ..scons.protocols import Environment, Node
from ..scons.session import identity_of, once, session
from ..scons.variables import RULES
from ..toolchain.toolkit import Toolkit
from .environment import arch_settings, archs_text, available_archs, requested_archs, toolkit_for, toolkit_of


class Rule:
    def __init__(self, env: Environment, lines: list[str], settings: RuleSettings) -> None:
        folder = env.fs.getcwd()
        self._env, self._settings, self._patterns = env, settings, Patterns(lines)
        self._folders = paths_of(folder)
        self._at_top = folder.srcnode() is env.fs.Top
        # A SConscript that is read once for each variant declares the same rule again.
        self._identity = (folder.srcnode().get_abspath(), lines)

    @property
    def enabled(self) -> bool:
        """Whether `supports=` leaves any architecture. True on an error, which the build reports."""
        try:
            return bool(archs_for(self._env, self._settings, arch_settings(self._env), toolkit_of(self._env)))
        except CudaError:
            return True

    @property
    def flags(self) -> tuple[object, ...]:
        return self._settings.flags

    def _is_for_another_variant_than(self, source: Node) -> bool:
        in_variants = len(self._folders) > 1 and len(paths_of(source)) > 1
        return in_variants and not source.get_abspath().startswith(os.path.join(self._folders[0], ""))

    def _covers(self, source: Node) -> bool:
        names = relative_names(source, self._folders)
        # No SConscript lies above a file outside the project. The SConstruct's rules take it by its name.
        if not names and self._at_top:
            names = [source.name]
        return self._patterns.match(names)


def cuda_rule(
    env: Environment,
    patterns: object,
    archs: object = None,
    supports: object = None,
    flags: object = None,
    prebuilt: object = None,
    threads: object = None,
    memory: object = None,
    register_budget: object = None,
    spill_budget: object = None,
    stack_budget: object = None,
) -> Rule:
    lines, script = pattern_lines(env, patterns), env.fs.getcwd().srcnode().get_abspath()
    words_given = tuple(env.Split(flags) if isinstance(flags, str) else as_list(flags))
    settings = RuleSettings(
        archs=" ".join(words(archs_text(env, archs))) or None,
        supports=None if supports is None else parse_support(archs_text(env, supports)),
        flags=words_given,
        flags_by_rule=(
            (f"CudaRule({', '.join(map(repr, lines))}) in {script}", " ".join(map(str, words_given))),
        )
        if words_given
        else (),
        prebuilt=None if prebuilt is None else switch("prebuilt=", prebuilt, False),
        threads=None if threads is None else count("threads=", threads),
        memory=None if memory is None else size_in_bytes("memory=", memory),
        register_budget=None if register_budget is None else count("register_budget=", register_budget),
        spill_budget=None if spill_budget is None else count("spill_budget=", spill_budget),
        stack_budget=None if stack_budget is None else count("stack_budget=", stack_budget),
    )
    rule = Rule(env, lines, settings)
    for earlier in _sources_taken(env):
        if not rule._is_for_another_variant_than(earlier) and rule._covers(earlier):
            raise CudaError(
                f"CudaRule({patterns!r}) comes too late for {earlier}, which a builder has already "
                "taken. Move the rule above that call."
            )
    env[RULES] = (*env[RULES], rule)
    _all_rules().append(rule)
    return rule


def cuda_archs(env: Environment, source: object = None) -> list[Arch]:
    nodes = nodes_of(env, source)
    if len(nodes) > 1:
        raise CudaError(f"CudaArchs takes one source, and got {len(nodes)}. Call it for each.")
    settings = _combined(env[RULES], nodes[0]) if nodes else RuleSettings()
    toolkit = toolkit_for(env, nodes[0] if nodes else None)
    return list(archs_for(env, settings, arch_settings(env), toolkit))


def rules_for(env: Environment, source: Node) -> RuleSettings:
    """For a file that a builder is taking. From now on a rule for it comes too late."""
    if is_configure_check(source.name):
        return RuleSettings()
    _sources_taken(env).append(source)
    return _combined(env[RULES], source)


def unfiltered_archs(
    env: Environment, settings: RuleSettings, given: ArchSettings, toolkit: Toolkit | None
) -> tuple[Arch, ...]:
    """Those of a rule's `archs=`, or else of the environment, before `supports=` narrows them."""
    if settings.archs:
        return expand(settings.archs, "a rule's archs=", given, available_archs(env, toolkit))
    return requested_archs(env, given, toolkit)


def archs_for(
    env: Environment, settings: RuleSettings, given: ArchSettings, toolkit: Toolkit | None
) -> tuple[Arch, ...]:
    archs = unfiltered_archs(env, settings, given, toolkit)
    if settings.supports:
        archs = narrowed(archs, settings.supports)
        check_known(archs, "a rule's supports=", available_archs(env, toolkit))
    return archs


@once
def warn_of_unmatched_patterns() -> None:
    for rule in _all_rules():
        for line in sorted(rule._patterns.unmatched):
            session().notice(f"warning: CudaRule('{line}') in {rule._folders[-1]} matches no CUDA source.")


def pattern_lines(env: Environment, patterns: object) -> list[str]:
    """Gitignore patterns. A node or an absolute path matches exactly that file."""
    folders = paths_of(env.fs.getcwd())

    def line(item: object) -> str:
        if (path := path_text(item)) and not os.path.isabs(path):
            return path
        if not path and not is_file_node(item):
            return _relative_pattern(env, str(item), folders)
        node = nodes_of(env, item, env.fs.Entry)[0]
        name = next((f"/{name}" for name in relative_names(node, folders)), node.name)
        return "".join(f"\\{character}" if character in "*?[]!#\\" else character for character in name)

    return [line(item) for item in as_list(patterns)]


def _relative_pattern(env: Environment, pattern: str, folders: list[str]) -> str:
    """To SCons `#` is the top folder. To git it starts a comment, which would match nothing in silence."""
    pattern = env.subst(pattern) if "$" in pattern else pattern
    negation, path = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
    if path.startswith("#"):
        path = os.path.join(env.fs.Top.get_abspath(), path.lstrip("#/"))
    for prefix in (os.path.join(folder, "") for folder in folders):
        if path.startswith(prefix):
            return f"{negation}/{path[len(prefix) :]}"
    if "#" in pattern[:2] or path.startswith("../"):
        raise CudaError(f"The pattern '{pattern}' leads out of {folders[-1]}, the folder that it covers.")
    return pattern


def paths_of(folder: Node) -> list[str]:
    """Its path and, in a variant folder, that of its original."""
    return list(dict.fromkeys([folder.get_abspath(), folder.srcnode().get_abspath()]))


def relative_names(source: Node, folders: list[str]) -> list[str]:
    """A file's variant path and source path, from each of the folders that they lie below."""
    prefixes = [os.path.join(folder, "") for folder in folders]
    paths = paths_of(source)
    return [path[len(prefix) :] for path in paths for prefix in prefixes if path.startswith(prefix)]


def _combined(rules: tuple[Rule, ...], source: Node) -> RuleSettings:
    covering = [rule for rule in rules if rule._covers(source)]
    # Of a rule that one SConscript declared for several variants, the last counts.
    without_repeats = [
        rule
        for index, rule in enumerate(covering)
        if all(
            rule._identity != later._identity or rule._folders == later._folders
            for later in covering[index + 1 :]
        )
    ]
    return combined(rule._settings for rule in without_repeats)


def _sources_taken(env: Environment) -> list[Node]:
    return session().sources_taken.setdefault(identity_of(env), (env, []))[1]


@once
def _all_rules() -> list[Rule]:
    return []
