import importlib.util
import os
from pathlib import Path

import pytest

from support.project import need
from support.releases import RELEASES, unpack


@pytest.fixture(scope="session", params=RELEASES, ids=lambda commit: commit[:7])
def released(request, tmp_path_factory):
    """A folder with the release's files."""
    return unpack(request.param, tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def zig():
    wheel = need(importlib.util.find_spec("ziglang"), "the ziglang wheel")
    return os.environ.get("ZIG") or str(Path(wheel.origin).with_name("zig"))
