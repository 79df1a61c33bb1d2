"""Loading plug-ins. A process keeps them for good, so each scenario has a process of its own."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

BUILT_IN = ["CpuAcc", "CpuRef", "GpuAcc"]
FAULTS = {
    "absent.so": "No such file",
    "text.so": "invalid ELF header",
    "plain.so": "lacks the symbol lamina_plugin",
    "future.so": "built for API version 999",
    "throws.so": "no licence",
    "CpuRef.so": "'CpuRef' is already registered",
}


@pytest.fixture(scope="module")
def folder(root, build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    source = Path(__file__).with_name("tiny_plugin.cpp")
    flags = ["-std=c++20", "-fPIC", f"-I{root}/include", f"-L{build}/lib", "-llamina"]
    subprocess.run(["c++", "-shared", source, "-o", folder / "Tiny.so", *flags], check=True)
    for name in ["future", "throws", "CpuRef"]:
        shutil.copy(folder / "Tiny.so", folder / f"{name}.so")
    subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-o", folder / "plain.so"], check=True)
    (folder / "text.so").write_text("not a library " * 9)
    (folder / "notes.txt").write_text("not a plug-in")
    return folder


@pytest.fixture(autouse=True)
def among_the_plugins(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.delenv("LAMINA_BACKEND_PATH", raising=False)
    # Starting a device would only slow each listing down.
    monkeypatch.setenv("LAMINA_OPENCL_LIBRARY", str(folder / "absent.so"))


@pytest.fixture
def command(build):
    def run(*arguments, status=0):
        result = subprocess.run([build / "bin/lamina", *arguments], capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result.stderr if status else result.stdout

    return run


def listed(command, *arguments):
    return {item["id"]: item for item in json.loads(command("backends", "--json", *arguments))}


def python(script):
    return subprocess.check_output([sys.executable, "-c", f"import lamina\n{script}"], text=True)


def test_the_flag_takes_effect_before_those_that_name_its_backend(command):
    flags = ["--backends=Tiny", "--option=Tiny.Level=3", "--plugin=Tiny.so", "--plugin=./Tiny.so"]
    assert listed(command, *flags)["Tiny"]["options"] == {"Level": 3}


@pytest.mark.parametrize("name", ["run", "explain", "bench", "profile"])
def test_commands_for_models_take_the_flag(command, root, name):
    digits = root / "examples/digits"
    model = [digits / "digits.tflite", "-i", digits / "seven.png", "--backends=Tiny,CpuAcc"]
    runs = ["--runs=1"] if name in ("bench", "profile") else []
    command(name, "--plugin", "Tiny.so", *model, *runs)


@pytest.mark.parametrize(("file", "cause"), [*FAULTS.items(), (".", "not a file")])
def test_a_bad_plugin_is_refused_with_its_cause(command, file, cause):
    message = command("backends", "--plugin", file, status=2)
    assert f"plug-in '{file}'" in message and cause in message


def test_a_taken_id_names_the_plugin_that_has_it(command, folder, tmp_path):
    twin = shutil.copy("Tiny.so", tmp_path)
    message = command("backends", "--plugin=Tiny.so", "--plugin", twin, status=2)
    assert f"already registered, from {folder}/Tiny.so" in message


def test_a_bare_name_is_not_searched_for(command, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    assert "No such file" in command("backends", "--plugin=Tiny.so", status=2)


@pytest.mark.parametrize("path", ["", ":", "::.", "Tiny.so", "./Tiny.so"])
def test_the_variable_never_means_the_working_folder(command, monkeypatch, path):
    monkeypatch.setenv("LAMINA_BACKEND_PATH", path)
    found = listed(command)
    assert list(found) == BUILT_IN + [entry for entry in path.split(":") if entry]
    assert all("only absolute paths" in item["reason"] for item in list(found.values())[3:])


def test_bad_plugins_in_the_variable_are_reported_and_break_nothing(command, folder, monkeypatch):
    monkeypatch.setenv("LAMINA_BACKEND_PATH", f"{folder}/absent.so:{folder}:{folder}/Tiny.so")
    found = listed(command, "--plugin=Tiny.so")
    assert found["Tiny"]["available"] and found["CpuRef"]["available"]
    assert set(found) == {*BUILT_IN, "Tiny", *(str(folder / file) for file in FAULTS)}
    messages = [
        command("backends"),
        command("backends", "--backends=future", status=2),
        command("conform", "future", status=2),
        python("print(lamina.layer_support('future').reason)"),
        python("print(lamina.plugin_failures())"),
    ]
    for file, cause in FAULTS.items():
        assert cause in found[str(folder / file)]["reason"]
        assert all(cause in message for message in messages)


def test_python_raises_the_error_that_fits():
    script = """
for path in ["absent.so", "Tiny.so\\0", "future.so"]:
    try:
        lamina.load_plugin(path)
    except lamina.Error as error:
        print(type(error).__name__)
"""
    assert python(script).split() == ["FileError", "FileError", "InvalidArgument"]


def test_a_pickled_session_brings_its_plugin(tmp_path, monkeypatch):
    python(f"""
import pathlib, pickle
graph = lamina.Graph()
graph.add_output("y", graph.add(lamina.Floor(), [graph.add_input("x", lamina.TensorInfo([2]))]))
session = lamina.load(graph, lamina.load_plugin(pathlib.Path("Tiny.so")))
pathlib.Path("{tmp_path}/session").write_bytes(pickle.dumps(session))
""")
    shutil.copy("Tiny.so", tmp_path)
    monkeypatch.chdir(tmp_path)
    run = "import pickle; print(pickle.load(open('session', 'rb')).run([[1.5, -1.5]])[0].tolist())"
    assert python(run) == "[1.0, -2.0]\n"
    # A process that has its own copy of the backend keeps that one.
    assert python(f"lamina.load_plugin('Tiny.so'); {run}") == "[1.0, -2.0]\n"
