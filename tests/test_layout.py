"""The folders import in one direction, no imports form a cycle, and SCons stays at the edge."""

import ast
import graphlib
import re

import pytest

from scons_nvcc.base.version import VERSION
from support.project import ROOT

PACKAGE = ROOT / "site_scons" / "scons_nvcc"
FEATURES = {
    "link",
    "embed",
    "deps",
    "report",
    "zig",
    "progress",
    "compdb",
    "ninja",
    "python",
    "cargo",
    "install",
    "standalone",
    "testing",
}
LAYERS = [
    {"base"},
    {"cuda"},
    {"toolchain"},
    {"engine"},
    {"scons"},
    {"settings"},
    {"builders"},
    FEATURES,
    {"tool"},
    {"cli", ""},
]
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix("__init__").rstrip("."): path
    for path in PACKAGE.rglob("*.py")
}


def nodes_of(module):
    """All of them, so also those inside functions and under TYPE_CHECKING."""
    return ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8")))


def imports_of(module):
    """Our own modules by their names in MODULES, and others by their package."""
    here = MODULES[module].relative_to(PACKAGE).parts[:-1]
    for node in nodes_of(module):
        if isinstance(node, ast.Import):
            yield from (f"/{alias.name.partition('.')[0]}" for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield f"/{node.module.partition('.')[0]}"
        elif isinstance(node, ast.ImportFrom):
            parent = [*here[: len(here) + 1 - node.level], *filter(None, [node.module])]
            for alias in node.names:
                whole = ".".join([*parent, alias.name])
                yield whole if whole in MODULES else ".".join(parent)


def modules_with(pattern):
    return [
        module for module, path in MODULES.items() if re.search(pattern, path.read_text(encoding="utf-8"))
    ]


def layer_of(module):
    return next(index for index, names in enumerate(LAYERS) if module.partition(".")[0] in names)


def is_adapter(module):
    return module.partition(".")[0] in ("scons", "settings", "builders", "tool", "") or ".scons_" in module


def test_scons_is_imported_only_by_the_adapters():
    for module in MODULES:
        imported = set(imports_of(module))
        reaches_scons = "/SCons" in imported or any(map(is_adapter, imported & MODULES.keys()))
        assert "/scons_nvcc" not in imported and (is_adapter(module) or not reaches_scons), module


def test_a_folder_imports_only_from_those_before_it():
    pairs = [(module, name) for module in MODULES for name in imports_of(module) if name in MODULES]
    assert [(module, name) for module, name in pairs if layer_of(name) > layer_of(module)] == []


def test_no_imports_form_a_cycle():
    graph = {module: set(imports_of(module)) & MODULES.keys() for module in MODULES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == MODULES.keys()


def test_features_import_one_interface_of_the_builders():
    pairs = [
        (module, name) for module in MODULES for name in imports_of(module) if name.startswith("builders.")
    ]
    assert [pair for pair in pairs if pair[0].partition(".")[0] in FEATURES] == []


def test_only_the_top_imports_by_a_computed_name():
    assert sorted(modules_with(r"import_module\(|__import__")) == ["", "tool"]


def test_one_file_knows_the_operating_system():
    assert modules_with(r"os\.name\b|sys\.platform|platform\.machine|\bfcntl\b|preexec_fn") == ["base.system"]


def changes_to_other_objects(module):
    """Assignments to an attribute that is not the tool's own, however they are written."""
    for node in nodes_of(module):
        text = ast.unparse(node) if isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)) else ""
        is_assigned = isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del))
        # `attributes` is SCons's place for a tool's data.
        is_own = re.match(r"(self|session\(\)|run)\.\w+$|(.*\.)?attributes\.\w+$", text)
        if is_assigned and isinstance(node, ast.Attribute) and not is_own:
            yield text
        if re.match(r"(setattr|delattr)\(|vars\(.*\)\.(update|setdefault|pop)\(", text):
            yield text
        if is_assigned and re.match(r"vars\(|.*__dict__\[", text):
            yield text


def test_one_file_patches_scons():
    found = {module: list(changes_to_other_objects(module)) for module in MODULES if is_adapter(module)}
    assert [module for module, changes in found.items() if changes] == ["scons.patches"], found


def test_two_files_know_the_insides_of_scons():
    names = "sconscript_reading|get_(state|ninfo|stored_info|executor)|cmdgen|keep_targetinfo"
    assert sorted(modules_with(rf"\b({names})\b|\.(cwd|srcdir|nocache)\b(?!\()")) == [
        "scons.compat",
        "scons.patches",
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("del SCons.Node.FS.FS.set_max_drift", "does not work with SCons {scons}, where"),
        ("SCons.__version__ = '4.3.0'", "needs SCons 4.4 or later, and this is SCons 4.3.0"),
    ],
)
def test_another_scons_gives_an_error_with_both_versions(graph, change, message):
    load = "scons_nvcc.generate(Environment(tools=[]))"
    graph.write("SConstruct", f"import SCons, scons_nvcc\nprint(SCons.__version__)\n{change}\n{load}")
    output = graph.fails()
    scons = re.search(r"^4\.[\d.]+", output, re.MULTILINE)[0]
    assert f"scons-nvcc {VERSION} {message.format(scons=scons)}" in output


def test_few_parameters_are_any():
    parameters = [node for module in MODULES for node in nodes_of(module) if isinstance(node, ast.arg)]
    types = [ast.unparse(each.annotation) for each in parameters if each.annotation]
    assert sum(bool(re.search(r"\bAny\b", text)) for text in types) <= 0.08 * len(types)


def test_a_subpackage_does_not_replace_the_function_of_its_name(graph):
    graph.sconstruct("scons_nvcc.progress(env); scons_nvcc.progress(env.Clone()); env.PTX('k.cu')")
    graph.write("k.cu", "")
    assert "Compiling k.sm_80.ptx" in graph.scons().output
