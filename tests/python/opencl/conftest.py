import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def mock_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("opencl") / "libmock.so"
    source = Path(__file__).with_name("mock_opencl.c")
    link = ["-Wl,--no-as-needed", "-l:libOpenCL.so.1"]
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library, *link], check=True)
    return library


@pytest.fixture(autouse=True)
def private_caches(build, tmp_path, monkeypatch):
    """Lamina's cache starts empty. PoCL's lasts, since compiling is what takes the time."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("POCL_CACHE_DIR", str(build / "pocl-cache"))


@pytest.fixture
def mock(mock_library, monkeypatch):
    """Processes that the test starts reach OpenCL through `mock_opencl.c`."""
    monkeypatch.setenv("LAMINA_OPENCL_LIBRARY", str(mock_library))
