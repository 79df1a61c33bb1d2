import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build/release"


def pytest_configure(config):
    # ONNX Runtime would otherwise report its use to its makers.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # Tests' child processes import the same package as the tests do.
    paths = [str(config.getini("pythonpath")[0]), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


@pytest.fixture(scope="session")
def root():
    """The checkout."""
    return ROOT


@pytest.fixture(scope="session")
def build():
    """The release preset's build folder."""
    return BUILD


@pytest.fixture(scope="session")
def corpus():
    """The folder that holds `models/` and `cases/`."""
    if not os.environ.get("LAMINA_CORPUS"):
        pytest.skip("LAMINA_CORPUS is not set")
    return Path(os.environ["LAMINA_CORPUS"]).resolve()
