"""Programs in C and Lua, outside the checkout, on an installation."""

import os
import shlex
import shutil
import subprocess

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from pages import ROOT, blocks, c_programs

GUIDE = ROOT / "docs/c.md"
DIGITS = ROOT / "examples/digits/digits.tflite"
EXAMPLE = ROOT / "examples/read_digit.c"


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def finding(prefix):
    return os.environ | {"PKG_CONFIG_PATH": str(next(prefix.rglob("pkgconfig")))}


@pytest.fixture(scope="module")
def verdict():
    """What LiteRT makes of the examples' picture."""
    rows = [line.split('"')[1] for line in EXAMPLE.read_text().splitlines() if line[:5] == '    "']
    engine = Interpreter(str(DIGITS), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    engine.allocate_tensors()
    image = np.int8([127 if cell == "#" else -128 for cell in "".join(rows)])
    engine.set_tensor(engine.get_input_details()[0]["index"], image.reshape(1, 16, 16, 1))
    engine.invoke()
    (scores,) = (engine.get_tensor(engine.get_output_details()[0]["index"]) + 128.0) / 256
    return f"it is a {scores.argmax()}, with probability {scores.max():.3f}"


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_pkg_config_builds_the_example(prefix, linking, verdict, tmp_path):
    query = ["pkg-config", "--cflags", "--libs", "lamina-c"]
    if linking == "static":
        prefix = shutil.copytree(
            prefix, tmp_path / "prefix", ignore=shutil.ignore_patterns("*.so*")
        )
        query.append("--static")
    flags = shlex.split(output(*query, env=finding(prefix)))
    library = output("pkg-config", "--variable=libdir", "lamina-c", env=finding(prefix)).strip()
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    output("cc", *strict, EXAMPLE, *flags, f"-Wl,-rpath,{library}", cwd=tmp_path)
    app = tmp_path / "a.out"
    assert output(app, DIGITS).splitlines()[:4] == [
        "input image: int8 [1, 16, 16, 1]",
        "output probabilities: int8 [1, 10]",
        verdict,
        "Convolution2d ran on CpuAcc",
    ]
    # A program must not name liblamina, whose name changes with each minor version.
    needed = output("readelf", "--dynamic", "--version-info", app)
    assert "liblamina.so" not in needed
    assert ("liblamina_c.so.1" in needed) == ("LAMINA_C_1.0" in needed) == (linking == "shared")


@pytest.mark.parametrize("components", ["", "COMPONENTS static"])
def test_the_guides_project_needs_only_a_c_compiler(prefix, components, tmp_path):
    (project,) = blocks(GUIDE, "cmake")
    (tmp_path / "CMakeLists.txt").write_text(project.replace("REQUIRED", f"REQUIRED {components}"))
    (tmp_path / "main.c").write_text(c_programs(GUIDE)[0])
    output("cmake", "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    output("cmake", "--build", "build", cwd=tmp_path)
    app = tmp_path / "build/app"
    assert "10 scores" in output(app, cwd=ROOT)
    assert output("ldd", app).count(f" => {prefix}/") == (0 if components else 2)


def test_the_lua_example_reads_the_digit_and_reports_errors(prefix, verdict, tmp_path):
    lua = ["luajit", ROOT / "examples/read_digit.lua"]
    assert output(*lua, DIGITS, cwd=tmp_path, env=finding(prefix)) == f"{verdict}\n"
    failed = subprocess.run([*lua, "absent"], env=finding(prefix), capture_output=True, text=True)
    assert failed.returncode == 1
    assert "'absent'" in failed.stderr
