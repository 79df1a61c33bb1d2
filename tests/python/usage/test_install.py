import re
import subprocess

import pytest
from pages import ROOT, blocks, cpp_programs

GUIDE = ROOT / "docs/cpp.md"


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@pytest.mark.parametrize("components", ["", "COMPONENTS static"])
def test_the_guides_project_builds_and_runs_a_model(prefix, components, tmp_path):
    (project,) = blocks(GUIDE, "cmake")
    (tmp_path / "CMakeLists.txt").write_text(project.replace("REQUIRED", f"REQUIRED {components}"))
    (tmp_path / "main.cpp").write_text(cpp_programs(GUIDE)[0])
    output("cmake", "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    output("cmake", "--build", "build", cwd=tmp_path)
    app = tmp_path / "build/app"
    assert "CpuAcc" in output(app, cwd=ROOT)
    assert ("liblamina.so" in output("readelf", "--dynamic", app)) == (not components)


def test_the_installed_command_finds_the_installed_library(prefix):
    assert f"=> {prefix}/" in output("ldd", prefix / "bin/lamina")
    assert "CpuAcc" in output(prefix / "bin/lamina", "backends")


@pytest.mark.parametrize("name", ["tflite_delegate", "onnxruntime_provider"])
def test_the_package_has_plugins_that_find_the_installed_library(prefix, name, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(app CXX)\nfind_package(lamina REQUIRED)\n"
        f'file(GENERATE OUTPUT path CONTENT "$<TARGET_FILE:lamina::{name}>")\n'
    )
    output("cmake", "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    assert f"=> {prefix}/" in output("ldd", (tmp_path / "build/path").read_text())


def test_only_what_the_headers_declare_is_exported(prefix):
    library = next(prefix.rglob("liblamina.so"))
    symbols = output("nm", "--dynamic", "--defined-only", "--demangle", "-j", library).splitlines()
    headers = "".join(path.read_text() for path in (prefix / "include").rglob("*.h"))
    declared = set(re.findall(r"\w+", headers))

    def is_public(symbol):
        name = re.match(r"(?:(?:typeinfo|typeinfo name|vtable) for )?(lamina::[\w:]+)", symbol)
        return name and set(re.findall(r"\w+", name[1])) <= declared

    assert "lamina::backend_ids[abi:cxx11]()" in symbols
    assert [symbol for symbol in symbols if not is_public(symbol)] == []
