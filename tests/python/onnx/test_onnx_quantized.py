"""Models that ONNX Runtime's quantiser wrote."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx_models import (
    assert_matches,
    declare,
    floats,
    ints,
    layer_types,
    load,
    model,
    node,
    oracle,
)
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

FEEDS = [{"x": floats(2, 3, 12, 12, seed=seed)} for seed in range(4)]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter(FEEDS)

    def get_next(self):
        return next(self.feeds, None)


def small_network():
    pads = [1, 1, 1, 1]
    nodes = [
        node("Conv", ["x", "w1", "b1"], ["a"], pads=pads),
        node("Relu", ["a"], ["b"]),
        node("Conv", ["b", "w2", "b2"], ["c"], pads=pads, group=8),
        node("Add", ["b", "c"], ["d"]),
        node("MaxPool", ["d"], ["e"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Sigmoid", ["e"], ["f"]),
        node("Mul", ["e", "f"], ["g"]),
        node("Concat", ["g", "e"], ["h"], axis=1),
        node("GlobalAveragePool", ["h"], ["i"]),
        node("Reshape", ["i", "rows"], ["j"]),
        node("Gemm", ["j", "w3", "b3"], ["k"], transB=1),
        node("MatMul", ["k", "w4"], ["y"]),
    ]
    shapes = {"w1": (8, 3, 3, 3), "w2": (8, 1, 3, 3), "w3": (12, 16), "w4": (12, 5)}
    shapes |= {"b1": (8,), "b2": (8,), "b3": (12,)}
    constants = {name: floats(*shape) / 3 for name, shape in shapes.items()}
    proto = model(nodes, FEEDS[0], [declare("y", shape=[2, 5])], {**constants, "rows": ints(0, -1)})
    del proto.opset_import[1]
    return proto


def quantized(tmp_path, quantize, **options):
    onnx.save(small_network(), tmp_path / "float.onnx")
    # Full-range weights would saturate ONNX Runtime's own products on some processors.
    quantize(tmp_path / "float.onnx", tmp_path / "int8.onnx", reduce_range=True, **options)
    return onnx.load(tmp_path / "int8.onnx")


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("form", "activations"),
    [
        (QuantFormat.QDQ, QuantType.QInt8),
        (QuantFormat.QDQ, QuantType.QUInt8),
        (QuantFormat.QOperator, QuantType.QUInt8),
    ],
)
def test_static_quantization_runs_in_integers(tmp_path, form, activations, per_channel):
    options = {"quant_format": form, "activation_type": activations, "per_channel": per_channel}
    proto = quantized(
        tmp_path, quantization.quantize_static, calibration_data_reader=Calibration(), **options
    )
    last = next(n for n in proto.graph.node if n.output[0] == "y")
    step = next(t for t in proto.graph.initializer if t.name == last.input[1])
    session = load(proto)
    for feed in FEEDS:
        (found,) = session.run(feed)
        steps = np.abs(found - oracle(proto, feed)[0]) / onnx.numpy_helper.to_array(step)
        assert steps.round().max() <= 1
        np.testing.assert_array_equal(found, load(proto, backends="CpuRef").run(feed)[0])
    types = layer_types(session)
    assert types.count("Dequantize") == 1
    assert types.count("FullyConnected") == 2


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic_quantization_of_products(tmp_path, per_channel):
    options = {"op_types_to_quantize": ["MatMul"], "per_channel": per_channel}
    proto = quantized(tmp_path, quantization.quantize_dynamic, **options)
    assert "MatMulInteger" not in layer_types(assert_matches(proto, *FEEDS))


def test_dynamic_quantization_of_convolutions(tmp_path):
    options = {"op_types_to_quantize": ["Conv"], "weight_type": QuantType.QUInt8}
    proto = quantized(tmp_path, quantization.quantize_dynamic, nodes_to_exclude=[], **options)
    assert_matches(proto, FEEDS[0])


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_four_bit_weights_in_blocks(dtype):
    nodes = [
        node("DequantizeLinear", ["q", "scales", "zeros"], ["w"], axis=0, block_size=4),
        node("MatMul", ["x", "w"], ["y"]),
    ]
    codes = np.arange(21).reshape(7, 3).astype(dtype)
    constants = {"q": codes, "scales": floats(2, 3), "zeros": codes[2:4]}
    feed = {"x": floats(2, 7)}
    assert_matches(model(nodes, feed, constants=constants, opset=21), feed)


def test_a_quantised_product_may_change_signedness():
    """Hand calculation: (1, 2) . (3, -4) is -5, or -10 steps of a half from the zero point."""
    one = np.float32(1)
    constants = {"one": one, "half": one / 2, "b": np.array([[3], [-4]], np.int8)}
    constants |= {"a_zero": np.uint8(200), "b_zero": np.int8(0), "y_zero": np.int8(-100)}
    inputs = ["a", "one", "a_zero", "b", "one", "b_zero", "half", "y_zero"]
    a = np.array([[201, 202]], np.uint8)
    (y,) = load(model([node("QLinearMatMul", inputs, ["y"])], {"a": a}, ["y"], constants)).run(a)
    np.testing.assert_array_equal(y, np.array([[-110]], np.int8), strict=True)
