import subprocess

import pytest

from support.project import ROOT


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    """The folder of the stand-in libcuda.so.1."""
    folder = tmp_path_factory.mktemp("driver")
    flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1"]
    subprocess.run(["gcc", *flags, ROOT / "tests/support/standin_driver.c"], check=True)
    (folder / "libcuda.so").symlink_to("libcuda.so.1")
    return folder


@pytest.fixture
def launching(project, driver):
    """A project whose programs find the stand-in driver."""
    project.environ["LD_LIBRARY_PATH"] = str(driver)
    return project
