"""Fourier transforms, their windows and filters, and the ways out of complex numbers."""

from typing import Any

import numpy as np
from onnx import helper

from bench.operators.entry import Entries, Entry, noise
from bench.operators.onnx_entry import Input, Stored, onnx, onnx_graph
from bench.operators.tflite_entry import activations, tflite_graph
from tools.tflite_builder import Graph, Op, result

# Shape and attributes.
TRANSFORMS: list[tuple[tuple[int, ...], dict[str, Any]]] = [
    ((1, 64, 1), {}),
    ((32, 512, 1), {"onesided": 1}),
    ((8, 400, 1), {"onesided": 1}),
    ((1, 16384, 1), {"onesided": 1}),
    ((4, 1009, 2), {}),
    ((32, 256, 2), {"inverse": 1}),
    ((200, 20, 2), {"inverse": 1}),
    ((16, 257, 2), {"inverse": 1, "onesided": 1}),
    ((1, 64, 48, 2), {}),
]
# Samples, frame length and step.
FRAMINGS = [(400, 64, 32), (16000, 512, 128), (4000, 400, 160), (2000, 20, 5)]
# Shape and lengths.
SPECTRA = [
    ((1, 1, 256), [1, 256]),
    ((98, 1, 400), [1, 512]),
    ((40, 1, 2048), [1, 2048]),
    ((1, 1, 32768), [1, 32768]),
    ((3, 64, 64), [64, 64]),
]


def onnx_entries() -> Entries:
    for shape, attributes in TRANSFORMS:
        yield onnx("DFT", noise(shape), None, Stored(1), note=" ".join(attributes), **attributes)
    for samples, length, step in FRAMINGS:
        signal, window = noise((1, samples, 1)), Stored(np.hanning(length).astype(np.float32))
        yield onnx("STFT", signal, Stored(step), window, note=f"frames of {length}")
    # Models hold a window's size as a constant, and multiply by the window.
    for operator in "BlackmanWindow", "HammingWindow", "HannWindow":
        for frames, length in (1, 64), (200, 1024):
            nodes = [
                helper.make_node(operator, ["n"], ["w"]),
                helper.make_node("Mul", ["x", "w"], ["y"]),
            ]
            yield onnx_graph(
                operator, nodes, {"x": noise((frames, length)), "n": Stored(length)}, ["y"]
            )
    for frames, bands, length in (1, 8, 64), (200, 80, 512):
        inputs: dict[str, Input] = {"x": noise((frames, length // 2 + 1))}
        numbers: list[Any] = [bands, length, 16000, np.float32(20), np.float32(7600)]
        parameters = {f"p{slot}": Stored(number) for slot, number in enumerate(numbers)}
        nodes = [
            helper.make_node("MelWeightMatrix", list(parameters), ["w"]),
            helper.make_node("MatMul", ["x", "w"], ["y"]),
        ]
        yield onnx_graph("MelWeightMatrix", nodes, inputs | parameters, ["y"])


def spectrum(operator: str, part: str, shape: tuple[int, ...], lengths: list[int]) -> Entry:
    """A model's inputs and outputs cannot be complex, so `part` follows a transform."""
    between = result("COMPLEX64")
    transform = Op("RFFT2D", [activations(shape), lengths], [between])
    graph = Graph([transform, Op(part, [between], [result("FLOAT32")])])
    return tflite_graph(operator, graph, note=f"to {lengths}")


def tflite_entries() -> Entries:
    for shape, lengths in SPECTRA:
        yield spectrum("RFFT2D", "COMPLEX_ABS", shape, lengths)
    for part in "COMPLEX_ABS", "REAL", "IMAG":
        yield spectrum(part, part, (1, 1, 64), [1, 64])
        yield spectrum(part, part, (98, 1, 256), [1, 256])
        yield spectrum(part, part, (3, 32, 32), [32, 32])


def entries() -> Entries:
    yield from onnx_entries()
    yield from tflite_entries()
