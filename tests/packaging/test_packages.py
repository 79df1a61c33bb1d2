"""What a user installs, tried as a user would: `make test-packages`. Needs root and a network."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MODEL = ROOT / "examples/digits/digits.tflite"

# The command and the module must agree, and CpuAcc must have done the work.
SCRIPT = """
import os, subprocess, sys
import lamina, numpy as np
assert lamina.__file__.startswith(sys.prefix)
session = lamina.load("model.tflite")
(port,) = session.inputs
x = np.random.default_rng(0).random(port.usual_shape, np.float32)
np.save("x.npy", x)
command = os.path.join(sys.prefix, "bin/lamina")
subprocess.run([command, "run", "model.tflite", "-i", "x.npy", "-o", "out"], check=True)
assert np.array_equal(session.run(x)[0], np.load("out/output_0.npy"))
assert np.array_equal(session.run(x)[0], lamina.load("model.tflite", "CpuRef").run(x)[0])
assert "CpuAcc" in {layer.backend for layer in session.explain().layers}
"""


def run(*command, **options):
    environment = {
        k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "LD_LIBRARY_PATH")
    }
    subprocess.run(command, check=True, env=environment, **options)


def built(pattern):
    (package,) = (ROOT / "dist").glob(pattern)
    return package


def install_and_run(requirement, folder):
    python = folder / "venv/bin/python"
    run(sys.executable, "-m", "venv", folder / "venv")
    run(python, "-m", "pip", "install", "--quiet", requirement)
    shutil.copy(MODEL, folder / "model.tflite")
    run(python, "-c", SCRIPT, cwd=folder)
    return python


def test_the_wheel_runs_beside_other_engines(tmp_path):
    python = install_and_run(built("*.whl"), tmp_path)
    engines = ["onnx", "onnxruntime", "ai-edge-litert"]
    run(python, "-m", "pip", "install", "--quiet", "--no-compile", *engines)
    others = "onnx, onnxruntime, ai_edge_litert.interpreter"
    litert = (
        "host = ai_edge_litert.interpreter; "
        "delegates = [host.load_delegate(lamina.tflite_delegate_path(), {'fallback': False})]; "
        "host.Interpreter('model.tflite').allocate_tensors(); "
        "host.Interpreter('model.tflite', experimental_delegates=delegates).allocate_tensors()"
    )
    provider = (
        "onnxruntime.register_execution_provider_library('L', lamina.onnxruntime_provider_path())"
    )
    for modules in (f"lamina, {others}", f"{others}, lamina"):
        run(python, "-c", f"import {modules}; {provider}; {litert}{SCRIPT}", cwd=tmp_path)


def test_pip_builds_the_last_commit(tmp_path):
    install_and_run(f"git+{ROOT.as_uri()}", tmp_path)


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    """A Debian 12 root with Python and nothing of the build. DEBIAN_MIRROR overrides the source."""
    root = tmp_path_factory.mktemp("debian")
    mirror = os.environ.get("DEBIAN_MIRROR", "").split()
    run("debootstrap", "--variant=minbase", "--include=python3-venv", "bookworm", root, *mirror)
    shutil.copy(MODEL, root / "model.tflite")
    yield root
    shutil.rmtree(root)


def test_the_wheel_runs_in_a_bare_debian_root(debian):
    assert not [*debian.glob("usr/lib/*/libfmt*"), *debian.glob("usr/lib/*/libhwy*")]
    run(sys.executable, "-m", "pip", "download", "--dest", debian / "wheels", built("*.whl"))
    run("chroot", debian, "/usr/bin/python3", "-m", "venv", "/venv")
    pip = ["/venv/bin/pip", "install", "--no-index", "--find-links=/wheels", "lamina"]
    run("chroot", debian, *pip)
    run("chroot", debian, "/venv/bin/python", "-c", SCRIPT)


def test_the_deb_brings_what_it_needs(debian):
    shutil.copy(built("*.deb"), debian / "lamina.deb")
    run("chroot", debian, "apt-get", "install", "--yes", "/lamina.deb")
    run("chroot", debian, "/usr/bin/lamina", "explain", "/model.tflite")
