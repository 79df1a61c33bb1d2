"""Runs single layers as they are written: on CpuRef, or on each of CpuAcc's instruction sets."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import lamina


def graph_of(layer, inputs, quantizations=(), output=None, constants_from=None):
    """One layer. An input is an array or None; those from `constants_from` on are constants."""
    graph = lamina.Graph()
    tensors = []
    for slot, value in enumerate(inputs):
        quantization = quantizations[slot] if slot < len(quantizations) else None
        if value is None:
            tensors.append(None)
        elif constants_from is not None and slot >= constants_from:
            tensors.append(graph.add_constant(value, quantization=quantization))
        else:
            info = lamina.TensorInfo(value.shape, value.dtype, quantization)
            tensors.append(graph.add_input(f"x{slot}", info))
    for index, tensor in enumerate(graph.add_multi(layer, tensors, quantization=[output])):
        graph.add_output(f"y{index}", tensor)
    return graph


class Quantized(NamedTuple):
    stored: np.ndarray
    quantization: lamina.Quantization | None


def run_layer(layer, inputs, quantization=None, constant=False):
    """On CpuRef. An input may also be a `Quantized`; `constant` applies to all but the first."""
    pairs = [value if isinstance(value, Quantized) else (value, None) for value in inputs]
    arrays, scales = zip(*pairs, strict=True)
    graph = graph_of(layer, arrays, scales, quantization, 1 if constant else None)
    feeds = [array for array in arrays[: 1 if constant else None] if array is not None]
    return list(lamina.load(graph, "CpuRef", 1, simplify=False).run(feeds))


def load(graph, instruction_set, threads=1):
    options = {"CpuAcc": {"InstructionSet": instruction_set}}
    return lamina.load(graph, "CpuAcc", threads, simplify=False, backend_options=options)


@functools.cache
def instruction_sets():
    graph = graph_of(lamina.Floor(), [np.zeros(1, np.float32)])

    def runs(name):
        try:
            load(graph, name)
        except lamina.InvalidArgument:
            return False
        return True

    return [
        "Baseline",
        *filter(runs, ["DotProd", "I8MM", "AVX2", "AVXVNNI", "AVX512", "AVX512VNNI", "Zen5"]),
    ]


def assert_matches_reference(graph, inputs, tolerance=0.0):
    """`tolerance` is for floats, as a share of the largest output."""
    expected = lamina.load(graph, "CpuRef", 1, simplify=False).run(inputs)
    for instruction_set in instruction_sets():
        for threads in (1, 3):
            results = load(graph, instruction_set, threads).run(inputs)
            for found, wanted in zip(results, expected, strict=True):
                where = f"{instruction_set}, {threads} threads"
                if tolerance and wanted.dtype == np.float32:
                    assert_allclose(found, wanted, 0, tolerance * abs(wanted).max(), err_msg=where)
                else:
                    assert_array_equal(found, wanted, err_msg=where)
