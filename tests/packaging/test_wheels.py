"""The portable wheels, each installed where it has never been: `make test-wheels`."""

import shutil
import subprocess
import sys
import zipfile

import pytest
from test_packages import MODEL, ROOT, SCRIPT, run

TOOLS = ROOT / "build/manylinux"
PYTHONS = {"3.10": "cp310", "3.11": "cp311", "3.12": "abi3", "3.14": "abi3"}
HOSTS = """
import onnxruntime
from ai_edge_litert.interpreter import Interpreter, load_delegate
import lamina
onnxruntime.register_execution_provider_library("L", lamina.onnxruntime_provider_path())
delegate = load_delegate(lamina.tflite_delegate_path(), {"fallback": False})
interpreter = Interpreter("model.tflite", experimental_delegates=[delegate])
interpreter.allocate_tensors()
interpreter.invoke()
"""


def wheel(tag, processor):
    (path,) = (ROOT / "dist").glob(f"*-{tag}-*manylinux_2_28_{processor}*.whl")
    return path


@pytest.fixture(autouse=True)
def beside_the_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(MODEL, "model.tflite")


@pytest.mark.parametrize("processor", ["x86_64", "aarch64"])
@pytest.mark.parametrize("tag", sorted(set(PYTHONS.values())))
def test_it_is_small_and_its_command_runs_on_glibc_2_28(tag, processor, tmp_path):
    assert wheel(tag, processor).stat().st_size < 10e6
    zipfile.ZipFile(wheel(tag, processor)).extractall()
    (tmp_path / "lamina/bin/lamina").chmod(0o755)
    system = TOOLS / f"tools/{processor}-conda-linux-gnu"
    (loader,) = system.glob("sysroot/lib64/ld-2.28.so")
    emulator = ["qemu-aarch64"] if processor == "aarch64" else []
    (unwinder,) = TOOLS.glob(f"tools/lib/gcc/{system.name}/*/libgcc_s.so.1")
    libraries = f"{loader.parent}:{unwinder.parent}"
    command = [*emulator, loader, "--library-path", libraries, tmp_path / "lamina/bin/lamina"]
    digits = MODEL.parent
    command += ["run", MODEL, "-i", digits / "seven.png", "--labels", digits / "labels.txt"]
    assert "seven" in subprocess.check_output(command, text=True).split("seven.png")[-1]


@pytest.mark.parametrize(("version", "tag"), PYTHONS.items())
def test_it_installs_into_a_new_python(version, tag, tmp_path):
    create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
    run(*create, "--prefix", tmp_path / "python", f"python={version}", "pip")
    python = tmp_path / "python/bin/python"
    run(python, "-m", "pip", "install", "--quiet", wheel(tag, "x86_64"))
    run(python, "-c", SCRIPT)


def test_it_serves_both_hosts_and_loads_a_plugin_of_another_compiler(tmp_path):
    run(sys.executable, "-m", "venv", "venv")
    packages = ["ai-edge-litert", "onnxruntime", wheel("cp311", "x86_64")]
    run("venv/bin/python", "-m", "pip", "install", "--quiet", "--no-compile", *packages)
    plugin = ROOT / "build/release/lib/liblamina_npu.so"
    on_npu = f"""
import numpy as np
backends = [lamina.load_plugin("{plugin}"), "CpuAcc"]
session = lamina.load("model.tflite", backends, pins={{"Convolution2d": "SimNpu"}})
assert session.run(np.zeros((1, 16, 16, 1), "int8"))[0].shape == (1, 10)
assert "SimNpu" in [layer.backend for layer in session.explain().layers]
"""
    run("venv/bin/python", "-c", HOSTS + on_npu)


def test_the_arm_wheel_runs_a_model_alone_and_in_both_hosts(tmp_path):
    system = ROOT / "build/arm64-peers"
    platform = ["--platform=manylinux_2_28_aarch64", "--python-version=3.11", "--only-binary=:all:"]
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target=site"]
    run(*install, *platform, wheel("cp311", "aarch64"))
    check = """
import numpy as np
x = np.random.default_rng(0).random((1, 16, 16, 1), np.float32)
session = lamina.load("model.tflite", "CpuAcc")
assert np.array_equal(session.run(x)[0], lamina.load("model.tflite", "CpuRef").run(x)[0])
"""
    settings = [f"PYTHONHOME={system}/usr", f"PYTHONPATH=site:{system}/wheels"]
    qemu = ["qemu-aarch64", "-L", system, *(word for text in settings for word in ("-E", text))]
    run(*qemu, system / "usr/bin/python3.11", "-c", HOSTS + check)
