import os
import subprocess
import sys

import pytest
from pages import PAGES, blocks, commands, cpp_programs


def pages_with(find):
    return pytest.mark.parametrize("page", [p for p in PAGES if find(p)], ids=lambda p: p.name)


@pytest.fixture(autouse=True)
def scratch_checkout(root, build, tmp_path, monkeypatch):
    for name in ("examples", "build"):
        (tmp_path / name).symlink_to(root / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(build / "bin"), prepend=os.pathsep)


@pages_with(lambda page: blocks(page, "python"))
def test_python_runs(page):
    subprocess.run([sys.executable, "-c", "\n".join(blocks(page, "python"))], check=True)


@pages_with(commands)
def test_commands_succeed(page):
    for command in commands(page):
        subprocess.run(["bash", "-o", "pipefail", "-c", command], check=True)


@pages_with(cpp_programs)
def test_cpp_runs(page, root, build):
    flags = [
        f"-I{root}/include",
        f"-L{build}/lib",
        f"-Wl,-rpath,{build}/lib",
        "-llamina_conformance",
        "-llamina",
    ]
    for program in cpp_programs(page):
        compiler = ["c++", "-std=c++20", "-x", "c++", "-", *flags]
        subprocess.run(compiler, input=program, text=True, check=True)
        subprocess.run(["./a.out"], check=True)
