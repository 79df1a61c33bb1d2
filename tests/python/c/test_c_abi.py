"""Programs that were built for an earlier C API must run on today's library.

`abi/1.N.inc` holds the declarations of version 1.N. Never edit a released one: if the check fails,
the fault is in the header. The compiler holds the library's functions to that header.
"""

import re
import subprocess
from pathlib import Path

import pytest
from c_header import HEADER, LIBRARY, ROOT, declarations, functions

RECORDS = sorted(Path(__file__).parent.glob("abi/1.*.inc"), key=lambda p: int(p.stem[2:]))


def output(*command):
    return subprocess.check_output(command, text=True)


def probe(header, path):
    """A library with a variable for each function's type, and one sized by each constant.

    Both sides are built here by one compiler, so no record depends on a compiler or a processor.
    """
    lines = [header, *(f"__typeof__({name})* type_of_{name};" for name in functions(header))]
    for name in re.findall(r"(LAMINA_\w+) =", declarations(header)):
        lines.append(f"char value_of_{name}[100 + {name}];")
    compiler = ["cc", "-g", "-shared", "-fPIC", "-xc", "-", "-o", path]
    subprocess.run(compiler, input="\n".join(lines), text=True, check=True)
    return path


def breaks(old, new, folder):
    """What abidiff finds, apart from additions."""
    probes = [probe(old, folder / "old.so"), probe(new, folder / "new.so")]
    flags = ["--no-added-syms", "--no-default-suppression", "--fail-no-debug-info"]
    result = subprocess.run(["abidiff", *flags, *probes], capture_output=True, text=True)
    assert result.returncode & 3 == 0, result.stderr  # Those bits mean that the tool failed.
    return result.stdout if result.returncode else ""


def misplaced_symbols(library):
    """Each function must be exported under the version that first declared it, and nothing else."""
    expected = {}
    for record in RECORDS:
        for name in functions(record.read_text()):
            expected.setdefault(name, f"{name}@@LAMINA_C_{record.stem}")
    listed = output("nm", "--dynamic", "--defined-only", "-j", library).split()
    return {symbol for symbol in listed if not symbol.startswith("LAMINA_C_")} ^ {
        *expected.values()
    }


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.stem)
def test_the_header_keeps_every_released_declaration(record, tmp_path):
    assert breaks(record.read_text(), HEADER, tmp_path) == ""


def test_the_latest_record_has_every_name_in_the_header():
    def names(header):
        return set(re.findall(r"\b(?:lamina|LAMINA)_\w+", declarations(header)))

    assert names(HEADER) == names(RECORDS[-1].read_text())


def test_the_library_has_its_name_and_its_versioned_symbols():
    assert "soname: [liblamina_c.so.1]" in output("readelf", "--dynamic", LIBRARY)
    assert misplaced_symbols(LIBRARY) == set()


def edited(old, new):
    assert HEADER.count(old) == 1
    return HEADER.replace(old, new)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("void lamina_model_free(lamina_model* model);", "", "lamina_model_free"),
        ("int threads);", "int64_t threads);", "lamina_options_set_threads"),
        ("double seconds);", "double seconds, int flags);", "lamina_session_set_timeout"),
        ("void lamina_file_free(", "int lamina_file_free(", "lamina_file_free"),
        ("LAMINA_CANCELLED = 9", "LAMINA_CANCELLED = 11", "LAMINA_CANCELLED"),
        ("LAMINA_UNKNOWN = -1", "LAMINA_UNKNOWN = -2", "LAMINA_UNKNOWN"),
        ("LAMINA_MAX_RANK = 8", "LAMINA_MAX_RANK = 9", "extents"),
        ("bool constant;", "bool constant; double extra;", "extra"),
        ("double number;", "int64_t number;", "number"),
        ("bool placed;", "bool placed; bool in_the_padding;", "in_the_padding"),
        (
            "size_t weight_bytes;\n  size_t arena_bytes;",
            "size_t arena_bytes; size_t weight_bytes;",
            "arena_bytes",
        ),
        ("double seconds,\n", "float seconds,\n", "lamina_session_set_observer"),
    ],
)
def test_the_check_sees_a_break(old, new, named, tmp_path):
    assert named in breaks(HEADER, edited(old, new), tmp_path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("void lamina_file_free(", "int lamina_later(int number);\nvoid lamina_file_free("),
        ("LAMINA_UINT4 = 15", "LAMINA_UINT4 = 15, LAMINA_FLOAT8 = 16"),
    ],
)
def test_the_check_allows_an_addition(old, new, tmp_path):
    assert breaks(HEADER, edited(old, new), tmp_path) == ""


def test_the_check_sees_a_symbol_that_has_moved_or_gone(tmp_path):
    script = (ROOT / "src/api/c/exports.map").read_text()
    script = script.replace("lamina_version;", "").replace("lamina_file_free;", "")
    (tmp_path / "map").write_text(script + "LAMINA_C_1.99 { lamina_version; };")
    (tmp_path / "stub.c").write_text("".join(f"void {f}(void) {{}}" for f in functions(HEADER)))
    link = f"-Wl,--version-script={tmp_path}/map"
    output("cc", "-shared", "-fPIC", link, tmp_path / "stub.c", "-o", tmp_path / "stub.so")
    assert misplaced_symbols(tmp_path / "stub.so") == {
        "lamina_file_free@@LAMINA_C_1.0",
        "lamina_version@@LAMINA_C_1.0",
        "lamina_version@@LAMINA_C_1.99",
    }


@pytest.mark.parametrize("language", ["c -std=c99", "c -std=c2x", "c++ -std=c++11"])
def test_the_header_compiles_alone_without_a_warning(language):
    flags = ["-Wall", "-Wextra", "-Wundef", "-pedantic", "-Werror", "-fsyntax-only"]
    assert output("cc", "-x", *language.split(), *flags, ROOT / "include/lamina/c.h") == ""
