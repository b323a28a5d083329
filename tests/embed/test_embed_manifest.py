"""The manifest names all that another build system must watch."""

import json

import pytest

from support.docs import example
from support.project import kernel


def manifest_of(project):
    return json.loads((project / "gpu.json").read_text())


@pytest.mark.long
def test_it_follows_the_headers_under_implicit_cache(graph):
    graph.write("a.h", "")
    graph.sconstruct("CacheDir('cache')\nenv.CudaEmbed('gpu.json', 'k.cu')")
    for include, headers in [("", []), ('#include "a.h"\n', ["a.h"]), ("", [])]:
        graph.write("k.cu", include + kernel())
        graph.scons("--implicit-cache", "gpu.json")
        assert manifest_of(graph)["files"] == ["SConstruct", *headers, "k.cu"]
        assert graph.is_up_to_date("--implicit-cache", "gpu.json")


def test_it_lists_a_local_dependency_and_the_choice_of_zig(graph):
    graph.write("vendor/include/dep.h", "")
    graph.write("k.cu", "#include <dep.h>\n" + kernel())
    graph.sconstruct("env.CudaEmbed('gpu.json', env.PTX('k.cu', CUDA_DEPS=env.CudaCutlass(path='vendor')))")
    graph.scons()
    assert manifest_of(graph)["files"] == ["SConstruct", "k.cu", "vendor/include/dep.h"]
    assert "ZIG" in manifest_of(graph)["variables"]
    assert graph.is_up_to_date()


def test_it_takes_libraries(graph):
    graph.write("kernels/k.cu", '#include "../k.h"\n' + kernel())
    graph.write("k.h", "")
    graph.sconstruct(example("embedding.md", "manifest").replace("build.json", "gpu.json"))
    graph.scons("gpu.json")
    manifest = manifest_of(graph)
    assert manifest["available"] and manifest["toolkit"]["version"] == "13.0.1"
    assert {"k.h", "kernels/k.cu"} <= set(manifest["files"]) and graph.is_up_to_date("gpu.json")
    (library,) = manifest["libraries"]
    assert (library["path"], library["needs"][0]["name"]) == ("libkernels.a", "cudart_static")
    graph.sconstruct("env.CudaEmbed('gpu.rs', env.StaticLibrary('kernels', 'kernels/k.cu'))")
    assert "only a .json manifest takes" in graph.fails()
