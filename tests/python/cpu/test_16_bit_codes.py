"""Layers on 16-bit quantised data, with every code or with enough data for tiles and threads."""

import numpy as np
import pytest
from one_layer import assert_matches_reference, graph_of

import lamina
from lamina import Activation, ElementwiseBinary, ElementwiseUnary, Quantization, Reduce

IMAGE = (2, 45, 47, 21)
RGB = (1, 261, 263, 3)
TYPES = [np.int16, np.uint16]


def middle(dtype):
    return 0 if dtype == np.int16 else 32000


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    "layer",
    [
        Activation("Relu"),
        Activation("Clamp", -1.3, 2.7),
        Activation("LeakyRelu", 0.1),
        Activation("HardSwish"),
        Activation("Sigmoid"),
        ElementwiseUnary("Sqrt"),
        ElementwiseUnary("Rsqrt"),
        ElementwiseUnary("Square"),
    ],
    ids=str,
)
def test_a_function_of_every_code(layer, dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    own = Quantization(2e-4, middle(dtype))
    for output in own, Quantization(1.3e-4, middle(dtype) + 7):
        assert_matches_reference(graph_of(layer, [x], [own], output), [x])


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("layer", "shapes", "scale"),
    [
        (ElementwiseBinary("Add"), [IMAGE, IMAGE], 3e-4),
        (ElementwiseBinary("Sub"), [(3,), RGB], 3e-4),
        (ElementwiseBinary("Mul"), [IMAGE, (2, 1, 1, 21)], 3e-4),
        (ElementwiseBinary("Mul"), [IMAGE, (2, 45, 47, 1)], 1e-8),
        (ElementwiseBinary("Add"), [IMAGE, ()], 1e-10),
        (lamina.Prelu(), [IMAGE, (21,)], 3e-4),
        (lamina.Prelu(), [IMAGE, (21,)], 1e-8),
        (Reduce("Mean", (1, 2)), [IMAGE], 1e-5),
        (Reduce("Mean", (1, 2)), [RGB], 1e-5),
        (Reduce("Sum", (3,)), [RGB], 3e-4),
        (lamina.Softmax(), [(31, 1001)], 2**-15),
        (lamina.Softmax(), [IMAGE], 2**-15),
    ],
    ids=str,
)
def test_large_layers(layer, shapes, scale, dtype):
    generator = np.random.default_rng(1)
    inputs = [generator.integers(0, 1 << 16, shape, np.uint16).view(dtype) for shape in shapes]
    scales = [Quantization(2e-4, middle(dtype)), Quantization(1e-4, middle(dtype) + 3)]
    graph = graph_of(layer, inputs, scales, Quantization(scale, middle(dtype)))
    assert_matches_reference(graph, inputs)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16])
@pytest.mark.parametrize("axis", range(4))
def test_a_scale_for_each_index_of_an_axis(axis, dtype):
    generator = np.random.default_rng(1)
    x = generator.standard_normal(IMAGE, np.float32)
    scales = generator.uniform(0.01, 0.02, IMAGE[axis]).tolist()
    zero_points = generator.integers(0, 99, IMAGE[axis]).tolist()
    graph = lamina.Graph()
    layer = lamina.Quantize(dtype, Quantization(scales, zero_points, axis))
    codes = graph.add(layer, [graph.add_input("x", lamina.TensorInfo(IMAGE, np.float32))])
    graph.add_output("y", graph.add(lamina.Dequantize(), [codes]))
    assert_matches_reference(graph, [x])


def test_a_sum_of_codes_may_pass_int32():
    x = np.full(100_000, 65535, np.uint16)
    graph = graph_of(Reduce("Mean"), [x], [Quantization(1.0)], Quantization(2.0))
    assert_matches_reference(graph, [x])
