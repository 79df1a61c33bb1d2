import os
import subprocess
import sys

import pytest
from pages import PAGES, blocks, c_programs, commands, cpp_programs, shows, transcripts


def pages_with(find):
    return pytest.mark.parametrize("page", [p for p in PAGES if find(p)], ids=lambda p: p.name)


def output(*command):
    return subprocess.check_output(command, text=True)


@pytest.fixture(autouse=True)
def scratch_checkout(root, build, tmp_path, monkeypatch):
    for name in ("examples", "build"):
        (tmp_path / name).symlink_to(root / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(build / "bin"), prepend=os.pathsep)


@pages_with(commands)
def test_commands_succeed_and_print_what_the_page_shows(page):
    printed = {call: output("bash", "-o", "pipefail", "-c", call) for call in commands(page)}
    for call, expected in transcripts(page):
        assert shows(printed[call], expected), printed[call]


@pages_with(lambda page: blocks(page, "python", "text") or cpp_programs(page) or c_programs(page))
def test_code_runs_and_prints_what_the_page_shows(page, root, build):
    printed = output(sys.executable, "-c", "\n".join(blocks(page, "python")))
    flags = [f"-I{root}/include", f"-L{build}/lib", f"-Wl,-rpath,{build}/lib"]
    for program in cpp_programs(page):
        compiler = [
            "c++",
            "-std=c++20",
            "-x",
            "c++",
            "-",
            *flags,
            "-llamina_conformance",
            "-llamina",
        ]
        subprocess.run(compiler, input=program, text=True, check=True)
        printed += output("./a.out")
    for program in c_programs(page):
        compiler = ["cc", "-std=c99", "-pedantic", "-Werror", "-xc", "-", *flags, "-llamina_c"]
        subprocess.run(compiler, input=program, text=True, check=True)
        printed += output("./a.out")
    for expected in blocks(page, "text"):
        assert shows(printed, expected), printed


def test_only_figures_that_depend_on_the_machine_may_differ():
    printed = "ran in 3.1 us on 8 threads\n6 layers\nseven\n"
    assert shows(printed, "ran in 2 ms on 1 thread\n...\nseven\n")
    assert not shows(printed, "5 layers\n")
    assert not shows(printed, "seven\n6 layers\n")
