"""Lamina's schema against the one in LiteRT's Python package."""

import inspect
import re

import pytest
from ai_edge_litert import schema_py_generated as litert

from tools.tflite_builder import camel

SCALARS = {
    "bool": "Bool",
    "byte": "Int8",
    "ubyte": "Uint8",
    "ushort": "Uint16",
    "int": "Int32",
    "uint": "Uint32",
    "long": "Int64",
    "ulong": "Uint64",
    "float": "Float32",
}


@pytest.fixture(scope="module")
def declarations(root):
    """For each of "table", "enum" and "union": from a name to its underlying type and body."""
    text = re.sub(r"//.*", "", (root / "src/formats/tflite/schema.fbs").read_text())
    found = {"table": {}, "enum": {}, "union": {}}
    for kind, name, base, body in re.findall(
        r"(table|enum|union) (\w+)(?: : (\w+))? {(.*?)}", text, re.S
    ):
        found[kind][name] = base, body
    return found


def test_enumerations_and_unions_have_litert_s_values(declarations):
    assert "BuiltinOperator" in declarations["enum"] and "BuiltinOptions" in declarations["union"]
    for kind, first in (("enum", 0), ("union", 1)):
        for name, (_, body) in declarations[kind].items():
            value = first - 1
            for member, stated in re.findall(r"(\w+)(?: = (\d+))?", body):
                value = int(stated) if stated else value + 1
                assert getattr(getattr(litert, name), member) == value, f"{name}.{member}"


def fields(body, declarations):
    """Each field's name, type and default. A union takes two, the first for its type."""
    for name, type_name, default in re.findall(r"(\w+): (\S+?)(?: = (\w+))?;", body):
        if type_name in declarations["union"]:
            yield name + "_type", "ubyte", 0
        base = declarations["enum"].get(type_name, (type_name,))[0]
        yield name, base, 1 if default == "true" else int(default or 0)


def test_fields_have_litert_s_numbers_types_and_defaults(declarations):
    assert len(declarations["table"]) > 60
    for table, (_, body) in declarations["table"].items():
        for number, (name, type_name, default) in enumerate(fields(body, declarations)):
            if name == f"retired_{number}":
                continue
            title = camel("_" + name)
            writer = inspect.getsource(getattr(litert, f"{table}Add{title}"))
            kind, slot, theirs = re.search(r"Prepend(\w+)Slot\((\d+), .*, (\S+)\)", writer).groups()
            ours = (SCALARS.get(type_name, "UOffsetTRelative"), number, default)
            assert (kind, int(slot), float(theirs)) == ours, f"{table}.{name}"
            if element := SCALARS.get(type_name[1:-1]):
                reader = inspect.getsource(getattr(getattr(litert, table), title))
                assert f".{element}Flags" in reader, f"{table}.{name}"
