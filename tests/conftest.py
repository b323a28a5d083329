import os
import re

import pytest
from hypothesis import HealthCheck, settings

from scons_nvcc.base.errors import MissingToolkit
from scons_nvcc.cuda.gpus import detect_gpus
from scons_nvcc.toolchain.locate import Search, locate
from support.project import Project, need
from support.standin import make_toolkit

NOT_QUICK = {"nvcc", "zig", "rustc", "browser", "windows"}
BUILDS = {"graph", "nvcc", "zig"}
PLATFORMS = {"windows", "aarch64"}

# A busy machine must not fail a test.
settings.register_profile("untimed", deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("untimed")


def pytest_collection_modifyitems(config, items):
    # Another platform's tests run only where -m names it. They are deselected, since CI lets none be skipped.
    unasked = PLATFORMS - set(re.findall(r"\w+", config.option.markexpr))
    left_out = [item for item in items if any(map(item.get_closest_marker, unasked))]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]
    seen = set()
    for item in items:
        is_slow = item.get_closest_marker("slow")
        if not is_slow and not BUILDS.isdisjoint(item.fixturenames):
            if item.function in seen:
                item.add_marker(pytest.mark.repeat)
            seen.add(item.function)
        if NOT_QUICK.isdisjoint(item.fixturenames) and not is_slow:
            item.add_marker(pytest.mark.quick)
        if "graph" in item.fixturenames:
            item.add_marker(pytest.mark.graph)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"CI skips only for want of a GPU: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def user_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("user-cache")


@pytest.fixture(scope="session")
def nvcc():
    """The path of the real compiler."""
    try:
        return locate(Search.of(os.environ)).nvcc
    except MissingToolkit:
        return need(None, "nvcc")


@pytest.fixture(scope="session")
def gpu(nvcc):
    """The architecture of this machine's GPU, such as sm_90."""
    gpus = detect_gpus(os.environ)
    if not gpus:
        pytest.skip("there is no GPU")
    return "sm_{}{}".format(*gpus[0])


@pytest.fixture
def project(tmp_path, user_cache, nvcc):
    """An empty project that builds with the real nvcc."""
    project = Project(tmp_path / "project", user_cache)
    project.environ["NVCC"] = nvcc
    return project


@pytest.fixture(scope="session")
def standin_toolkit(tmp_path_factory):
    return make_toolkit(tmp_path_factory.mktemp("standin"))


@pytest.fixture
def graph(tmp_path, user_cache, standin_toolkit):
    """An empty project that builds with the stand-in compiler, for tests of the graph alone."""
    project = Project(tmp_path / "project", user_cache)
    project.environ["NVCC"] = str(standin_toolkit / "bin" / "nvcc")
    return project
