"""ONNX's own node tests. Each must pass, or be refused for the reason in unsupported.txt."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import lamina
from lamina import onnx_backend

PASSES = "passes"
DIFFERS = "differs"
RANDOM = "random"
PLAIN_NAMES = "FLOAT16 FLOAT DOUBLE INT8 INT16 INT32 INT64 UINT8 UINT16 BOOL"
PLAIN_TYPES = {getattr(onnx.TensorProto, name) for name in PLAIN_NAMES.split()}


def read_list(backends):
    """Each case's name, and the operator that it is refused for or else DIFFERS or RANDOM."""
    lines = Path(__file__).with_name("unsupported.txt").read_text().splitlines()
    entries = [line.split() for line in lines if line and not line.startswith("#")]
    return {name: verdict for name, verdict, *only in entries if only in ([], [backends])}


def is_in_scope(case):
    graph = case.model.graph
    values = [*graph.input, *graph.output]
    return all(value.type.tensor_type.elem_type in PLAIN_TYPES for value in values) and all(
        node.domain in ("", "ai.onnx") for node in graph.node
    )


def as_arrays(values):
    return [
        onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
        for value in values
    ]


def outcome(case, backends):
    try:
        prepared = onnx_backend.prepare(case.model, backends=backends, threads=1)
        for inputs, expected in case.data_sets:
            outputs = prepared.run(as_arrays(inputs))
            expected = [np.asarray(array) for array in as_arrays(expected)]
            Runner.assert_similar_outputs(expected, outputs, case.rtol, case.atol)
    except lamina.UnsupportedModel as refusal:
        return f"refused: {refusal}"
    except AssertionError as difference:
        return f"{DIFFERS}: {difference}"
    except lamina.Error as error:
        return f"fails: {error}"
    return PASSES


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        return load_model_tests(kind="node")


@pytest.mark.parametrize("backends", ["CpuAcc,CpuRef", "CpuRef"])
def test_the_list_of_unsupported_cases_is_exact(cases, backends):
    listed = read_list(backends)
    surprises = []
    for case in filter(is_in_scope, cases):
        found = outcome(case, backends)
        expected = listed.pop(case.name, PASSES)
        if expected == RANDOM:
            agrees = found.startswith((PASSES, DIFFERS))
        elif expected in (PASSES, DIFFERS):
            agrees = found.startswith(expected)
        else:
            agrees = found.startswith("refused") and expected in found
        if not agrees:
            surprises.append(f"{case.name} {found}")
    assert not surprises, "\n".join(surprises)
    assert not listed, "the suite has no such cases"


def test_nineteen_cases_in_twenty_pass(cases):
    assert len(read_list("CpuRef")) <= sum(map(is_in_scope, cases)) / 20


def test_cases_of_other_types_and_domains_pass_or_are_refused(cases):
    outcomes = {case.name: outcome(case, None) for case in cases if not is_in_scope(case)}
    wrong = [f"{k} {v}" for k, v in outcomes.items() if not v.startswith((PASSES, "refused"))]
    assert not wrong, "\n".join(wrong)
