"""The list of operators in docs/tflite.md."""

import re

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from operator_cases import FAMILIES

import lamina
from tools.tflite_builder import Graph, Op, fed, result, serialize

BUILTINS = {name for name in vars(schema.BuiltinOperator) if name.isupper()}


@pytest.fixture(scope="module")
def listed(root):
    page = (root / "docs/tflite.md").read_text()
    section = page.split("## Operators\n")[1].split("\n## ")[0]
    rows = [line for line in section.splitlines() if line.startswith("|")]
    return set(re.findall(r"`(\w+)`", "".join(rows)))


def is_known(name):
    """A known operator objects to its tensors; an unknown one never looks at them."""
    text = result("STRING", shape=(1,), name="text")
    model = serialize(Graph([Op(name, [fed([1.0])], [text])]))
    try:
        report = lamina.Model(model).explain()
    except lamina.InvalidModel as error:
        return "are expected" in str(error)
    return "Lamina has no layer for it" not in str(report)


def test_it_lists_exactly_the_builtins_that_are_imported(listed):
    assert {name for name in BUILTINS if is_known(name)} == listed & BUILTINS


def test_it_states_their_number(root, listed):
    assert f"{len(listed & BUILTINS)} builtin operators" in (root / "docs/tflite.md").read_text()


def test_every_listed_operator_is_checked_against_litert(listed):
    cases = [case for family in FAMILIES for case in family(np.random.default_rng(0))]
    assert {op.name for case in cases for graph in case.graphs for op in graph.ops} == listed
