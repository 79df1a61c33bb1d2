"""The provider sees a graph before ONNX Runtime's kernels have checked it. `make sanitize` runs
this."""

import warnings
from functools import partial

import numpy as np
import onnx
import pytest
from damaged_onnx import WHOLES, mutants
from hosted import devices, hosted, plain
from hosted_damage import assert_no_worse_with_lamina, kept_by_fuzzer
from onnx.backend.test.loader import load_model_tests


def ones_for(port):
    element = onnx.TensorProto.DataType.Value(port.type.removeprefix("tensor(")[:-1].upper())
    shape = [extent if isinstance(extent, int) else 2 for extent in port.shape]
    return np.ones(shape, onnx.helper.tensor_dtype_to_np_dtype(element))


def run(start, data, feed=None):
    session = start(data)
    session.run(None, feed or {port.name: ones_for(port) for port in session.get_inputs()})


def check(cases):
    devices()
    with_lamina = partial(hosted, explain=1)
    assert_no_worse_with_lamina(partial(run, plain), partial(run, with_lamina), cases)


@pytest.mark.parametrize("whole", WHOLES)
def test_damaged_files(whole):
    proto, feed = whole()
    check((data, feed) for data in mutants(np.random.default_rng(0), proto, 600))


def test_damaged_cases_of_the_node_suite():
    with warnings.catch_warnings(action="ignore"):
        suite = [case for case in load_model_tests(kind="node") if "_expanded" not in case.name]
    rng, cases = np.random.default_rng(0), []
    for case in suite:
        names = [port.name for port in case.model.graph.input]
        feed = dict(zip(names, case.data_sets[0][0], strict=False))
        feed = {name: np.asarray(x) if isinstance(x, np.generic) else x for name, x in feed.items()}
        cases += [(data, feed) for data in mutants(rng, case.model, 8)]
    check(cases)


def test_the_fuzzers_files():
    check(kept_by_fuzzer("onnx"))
