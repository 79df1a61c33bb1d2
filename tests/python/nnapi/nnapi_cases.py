"""Runs Android's conformance cases, and judges them as its own suite does."""

import collections
import functools
import gzip
import json
import math

import numpy as np
import pytest
from nnapi_client import Client, ResultError, dtype_of, supported

DEFAULT_BACKENDS = ("CpuAcc", "CpuRef")


@functools.cache
def load(corpus):
    files = sorted(corpus.glob("nnapi/cases/*.jsonl.gz"))
    if not files:
        pytest.skip("the corpus has no NNAPI cases")
    return [
        (file.name.split(".")[0], json.loads(line))
        for file in files
        for line in gzip.decompress(file.read_bytes()).splitlines()
    ]


def tolerance(case, kind):
    """Android's (atol, rtol), except that int32 must be exact."""
    if "FLOAT" not in kind:
        return int("QUANT" in kind), 0
    if case.get("relaxed") or any(o["type"] == "TENSOR_FLOAT16" for o in case["operands"]):
        return 5 * 2**-10, 5 * 2**-10
    return 1e-5, 5 * 2**-23


def without_output_shapes(case):
    operands = [
        {**o, "dimensions": [0] * len(o["dimensions"])} if o["lifetime"] == "output" else o
        for o in case["operands"]
    ]
    return {**case, "operands": operands}


def distribution_error(logits, samples):
    """How far any class's share of all the samples is from its probability."""
    weights = np.exp(logits.astype(np.float64) - logits.max())
    shares = np.bincount(samples, minlength=len(logits)) / len(samples)
    return np.abs(shares - weights / weights.sum()).max()


def compute_and_compare(client, compilation, case):
    given, wanted = ([case["operands"][i] for i in case[side]] for side in ("inputs", "outputs"))
    inputs = [np.array(o["data"], dtype_of(o)) for o in given]
    outputs = [np.full(max(math.prod(o["dimensions"]), 1), 99, dtype_of(o)) for o in wanted]
    shapes = client.run(compilation, inputs, outputs)
    if case["expected_failure"]:
        return "ran, but must fail"
    for index, expected in enumerate(case["expected"]):
        if expected is None:
            continue
        if shapes[index] != wanted[index]["dimensions"]:
            return f"output {index} has shape {shapes[index]}"
        if "multinomial_tolerance" in case:
            error = distribution_error(inputs[0], outputs[index])
            return "passed" if error <= case["multinomial_tolerance"] else f"a share is {error} off"
        actual = outputs[index][: len(expected)].astype(np.float64)
        exact = np.array(expected, outputs[index].dtype).astype(np.float64)
        atol, rtol = tolerance(case, wanted[index]["type"])
        if not np.all(np.abs(actual - exact) <= atol + rtol * np.abs(exact)):
            return f"output {index} is off by {np.abs(actual - exact).max()}"
    return "passed"


def outcome(case, backends, hide_shapes):
    """`passed`, `unsupported`, or what went wrong."""
    with Client() as client:
        try:
            hide = hide_shapes and not case["expected_failure"]
            model = client.model(without_output_shapes(case) if hide else case)
            answers = supported(model, len(case["operations"]), backends or DEFAULT_BACKENDS)
            if not all(answers) and not case["expected_failure"]:
                return "unsupported"
            return compute_and_compare(client, client.compile(model, backends), case)
        except ResultError as error:
            return "passed" if case["expected_failure"] else f"failed with {error}"


def run_all(corpus, backends=None, hide_shapes=False):
    """Asserts that whatever is reported supported passes. Returns the cases that are not."""
    results = [(hal, case, outcome(case, backends, hide_shapes)) for hal, case in load(corpus)]
    passes = collections.Counter(hal for hal, _, result in results if result == "passed")
    print(backends or "default", dict(passes), passes.total())
    wrong = [f"{case['name']}: {r}" for _, case, r in results if r not in ("passed", "unsupported")]
    assert not wrong, "\n".join(wrong)
    return [case for _, case, result in results if result == "unsupported"]
