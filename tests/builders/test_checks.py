"""scons_nvcc.checks(), in Configure."""

import pytest

from support.docs import example
from support.project import scons_command

ASK = """
configure = Configure(env, custom_tests=scons_nvcc.checks())
print([{}])
configure.Finish()
"""


@pytest.mark.slow
def test_answers_are_right_and_cached(project):
    more = "configure.CheckNVCC((99, 0)), configure.CheckCudaHeader('later.h'), "
    more += "configure.CheckCudaFlag('--no-such-flag'), configure.CheckCudaFlag('-arch=sm_86')"
    project.sconstruct(
        "env.CudaRule('*.cu', supports='sm_90a')\n"
        + example("building.md", "checks")
        + ASK.format(more)
        + "print(env['NVCCFLAGS'], *env['CPPDEFINES'], env.CudaArchs()[0])",
        CPPPATH=["include"],
    )
    output = project.scons().output
    assert "[False, False, False, True]\n--extended-lambda HAVE_FP8 sm_80\n" in output
    assert "no-such-flag" in (project / "config.log").read_text()
    again = project.run(*scons_command(), ".").output
    assert again.count("(cached) yes") == 4 and again.count("(cached) no") == 2, again
    project.write("include/later.h", "")
    assert "[False, True, False, True]" in project.scons().output


def test_they_need_no_gpu_and_say_no_without_a_toolkit(graph):
    asked = "configure.CheckNVCC(), configure.CheckNVCC('13.0.2'), configure.CheckCudaHeader('cuda_types.h')"
    graph.sconstruct(ASK.format(asked), CUDA_ARCHS="")
    assert "[True, False, True]" in graph.scons().output
    assert "[False, False, False]" in graph.scons(NVCC="/no/nvcc").output
    assert "/no/nvcc" in (graph / "config.log").read_text()
    graph.sconstruct(ASK.format("configure.CheckNVCC('twelve')"))
    assert "Write it like '12.4'" in graph.fails()
