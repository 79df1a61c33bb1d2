"""Forms that ONNX Runtime runs, though few files have them."""

import numpy as np
import onnx.reference
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_models import (
    assert_matches,
    declare,
    floats,
    graph,
    ints,
    load,
    microsoft,
    model,
    node,
    oracle,
)

import lamina


@pytest.mark.parametrize("opset", [7, 9, 13])
@pytest.mark.parametrize("shape", [(4, 3), (2, 3, 4, 5)])
def test_batch_normalization_with_five_outputs_uses_the_batch(opset, shape):
    stored = {name: np.abs(floats(3, seed=seed)) for seed, name in enumerate("sbmv")}
    outputs = ["y", "mean", "variance", "saved_mean", "saved_variance"]
    nodes = [node("BatchNormalization", ["x", *stored], outputs, momentum=0.7)]
    feed = {"x": floats(*shape)}
    source = model(nodes, feed, outputs, stored, opset)
    for ours, theirs in zip(load(source).run(feed), oracle(source, feed), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize("after", ["Relu", "NonZero"])
def test_an_empty_part_of_a_concatenation_may_have_any_shape(after):
    nodes = [node("Concat", ["past", "new"], ["all"], axis=2), node(after, ["all"], ["y"])]
    inputs = [declare("past", shape=["b", "h", "p", 8]), declare("new", shape=["b", "g", "t", 8])]
    pasts = (1, 0, 0, 8), (1, 2, 3, 8), (1, 5, 0, 8), (1, 2, 0, 8)
    feeds = [{"past": floats(*past), "new": floats(1, 2, 4, 8)} for past in pasts]
    session = assert_matches(model(nodes, inputs), *feeds)
    with pytest.raises(lamina.Error, match="Concat"):
        session.run([floats(1, 3, 1, 8), floats(1, 2, 4, 8)])


def test_an_empty_part_may_have_another_rank():
    feed = {"x": floats(2, 3)}
    source = model(
        [node("Concat", ["none", "x", "x"], ["y"], axis=1)], feed, ["y"], {"none": floats(0)}
    )
    np.testing.assert_array_equal(load(source).run(feed)[0], np.tile(feed["x"], 2))


@pytest.mark.parametrize("directions", [[0], [1]])
def test_opset_8s_scan_takes_a_length_for_each_sample(directions):
    nodes = [node("Add", ["sum", "row"], ["next"]), node("Neg", ["next"], ["shown"])]
    ports = [declare(name, shape=[2]) for name in ("sum", "row", "next", "shown")]
    body = graph(nodes, ports[:2], ports[2:])
    scan = node(
        "Scan", ["n", "s", "x"], ["last", "y"], body=body, num_scan_inputs=1, directions=directions
    )
    feeds = [
        {"n": n, "s": floats(3, 2), "x": floats(3, 4, 2)} for n in (ints(4, 1, 3), ints(2, 2, 4))
    ]
    assert_matches(model([scan], feeds[0], ["last", "y"], opset=8), *feeds)


def sparse(indices, dims=(4, 3), values=(1.5, -2, 3)):
    listed = numpy_helper.from_array(np.float32(values), "w")
    return helper.make_sparse_tensor(listed, numpy_helper.from_array(np.int64(indices)), dims)


def with_sparse_weights(weights, is_node=False):
    nodes = [node("Constant", [], ["w"], sparse_value=weights)] * is_node
    source = model([*nodes, node("MatMul", ["x", "w"], ["y"])], {"x": floats(2, 4)})
    source.graph.sparse_initializer.extend([weights] * (not is_node))
    return source


@pytest.mark.parametrize("is_node", [False, True])
@pytest.mark.parametrize("indices", [[1, 5, 11], [[0, 1], [1, 2], [3, 0]]])
def test_sparse_weights(indices, is_node):
    assert_matches(with_sparse_weights(sparse(indices), is_node), {"x": floats(2, 4)})


@pytest.mark.parametrize(
    ("weights", "error", "message"),
    [
        (sparse([1, 5, 12]), lamina.InvalidModel, "'w': index 12"),
        (sparse([[0, 1], [1, 3], [3, 0]]), lamina.InvalidModel, "index 3"),
        (sparse([-1, 1, 2]), lamina.InvalidModel, "index -1"),
        (sparse([1, 5]), lamina.InvalidModel, "for 3 values"),
        (sparse([1, 2, 3], (4, 1 << 40)), lamina.LimitExceeded, "tensor_bytes"),
    ],
    ids=range(5),
)
def test_bad_sparse_weights(weights, error, message):
    with pytest.raises(error, match=message):
        load(with_sparse_weights(weights))


@pytest.mark.parametrize("scales", [[0.004, 0, -0.003, 0.002], [-0.004], [0]])
@pytest.mark.parametrize(("kind", "zero"), [(np.int8, 0), (np.uint8, 120)])
@pytest.mark.parametrize("operator", ["QLinearConv", "QLinearMatMul", "QGemm"])
def test_weights_may_have_scales_that_are_not_positive(operator, kind, zero, scales):
    rng = np.random.default_rng(0)
    is_image = operator == "QLinearConv"
    x = rng.integers(0, 120, (1, 6, 5, 5) if is_image else (3, 6), np.uint8)
    limits = np.iinfo(kind)
    weights = rng.integers(limits.min, limits.max, (4, 6, 3, 3) if is_image else (6, 4), kind)
    weights.flat[:4] = limits.min
    stored = {
        "xs": np.float32(0.03),
        "xz": np.uint8(60),
        "w": weights,
        "ws": np.float32(scales),
        "wz": np.full(len(scales), zero, kind),
        "ys": np.float32(0.05),
        "yz": np.uint8(125),
        "bias": rng.integers(-9000, 9000, 4, np.int32),
    }
    names = ["x", *stored]
    if operator == "QGemm":
        product = microsoft(operator, [*names[:6], "bias", "ys", "yz"], ["y"])
    else:
        product = node(operator, names if is_image else names[:-1], ["y"])
    source = model([product], {"x": x}, constants=stored)
    expected = oracle(source, {"x": x})[0].astype(int)
    for backends in None, "CpuRef":
        np.testing.assert_allclose(load(source, backends=backends).run(x)[0], expected, atol=1)


NARROW = "INT4 UINT4 INT2 UINT2 FLOAT8E4M3FN FLOAT8E4M3FNUZ FLOAT8E5M2 FLOAT8E5M2FNUZ"


def narrow(name, kind, values):
    number = getattr(TensorProto, kind)
    typed = np.asarray(values).astype(helper.tensor_dtype_to_np_dtype(number))
    return numpy_helper.from_array(typed, name)


@pytest.mark.parametrize("kind", NARROW.split())
@pytest.mark.parametrize(("shape", "block"), [((), 0), ((6,), 0), ((50, 3), 2)])
@pytest.mark.parametrize("is_constant", [False, True])
def test_quantising_to_a_narrow_type_and_back(kind, shape, block, is_constant):
    x = floats(50, 6) * np.float32(10) ** np.linspace(-4, 4, 50, dtype=np.float32)[:, None]
    nodes = [
        node("QuantizeLinear", ["x", "scale", "zero"], ["codes"], block_size=block),
        node("DequantizeLinear", ["codes", "scale", "zero"], ["y"], block_size=block),
    ]
    feed, stored = ({}, {"x": x}) if is_constant else ({"x": x}, {})
    source = model(nodes, feed, ["y"], stored | {"scale": 0.1 + np.abs(floats(*shape))}, opset=25)
    source.graph.initializer.append(narrow("zero", kind, np.full(shape, int("INT" in kind))))
    assert_matches(source, feed)


@pytest.mark.parametrize("kind", [*NARROW.split(), "FLOAT4E2M1"])
def test_every_code_of_a_narrow_type_is_read(kind):
    stored = narrow("w", kind, np.zeros((16, 16)))
    stored.raw_data = bytes(range(len(stored.raw_data)))
    nodes = [node("Transpose", ["w"], ["t"]), node("Cast", ["t"], ["y"], to=TensorProto.FLOAT)]
    source = model(nodes, {}, opset=25)
    source.graph.initializer.append(stored)
    expected = numpy_helper.to_array(stored).astype(np.float32).T
    np.testing.assert_array_equal(load(source).run([])[0], expected)


@pytest.mark.parametrize("kind", NARROW.split()[4:])
@pytest.mark.parametrize("saturate", [0, 1])
def test_casting_through_an_8_bit_float(kind, saturate):
    x = np.float32([0, 1e-9, 0.0019, 1.0625, 1.1875, -3.3, 239, 250, 460, 470, -6e4, 7e4, np.nan])
    nodes = [
        node("Cast", ["x"], ["narrow"], to=getattr(TensorProto, kind), saturate=saturate),
        node("Cast", ["narrow"], ["y"], to=TensorProto.FLOAT),
    ]
    source = model(nodes, {"x": x}, opset=21)
    expected = onnx.reference.ReferenceEvaluator(source).run(None, {"x": x})[0]
    np.testing.assert_array_equal(load(source).run(x)[0], expected)


def test_a_narrow_value_is_no_output():
    quantize = node("QuantizeLinear", ["x", "scale"], ["y"], output_dtype=TensorProto.INT4)
    source = model([quantize], {"x": floats(4)}, constants={"scale": np.float32(1)}, opset=21)
    with pytest.raises(lamina.UnsupportedModel, match="its value is int4"):
        load(source).run(floats(4))


def test_an_old_quantised_softmax_spans_the_later_axes():
    x = np.random.default_rng(0).integers(0, 255, (2, 3, 4), np.uint8)
    stored = {
        "xs": np.float32(0.02),
        "xz": np.uint8(9),
        "ys": np.float32(1 / 256),
        "yz": np.uint8(0),
    }
    softmax = microsoft("QLinearSoftmax", ["x", *stored], ["y"], axis=1, opset=11)
    source = model([softmax], {"x": x}, constants=stored)
    expected = oracle(source, {"x": x})[0].astype(int)
    np.testing.assert_allclose(load(source).run(x)[0], expected, atol=1)


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes"),
    [
        ("ExpandDims", [floats(2, 3), np.array(-2, np.int32)], {}),
        ("GatherND", [floats(4, 3, 2), np.int32([[3, 1], [0, 2]])], {}),
        ("Range", [np.int32([2]), np.int32([7])], {}),
        ("Range", [np.float32([2]), np.float32([0]), np.float32([-0.5])], {}),
        ("TransposeMatMul", [floats(2, 4, 3), floats(4, 5)], {"transA": 1, "alpha": 0.5}),
        ("Trilu", [floats(2, 4, 3), np.array(-1)], {"upper": 0}),
    ],
)
def test_forerunners_of_standard_operators(operator, inputs, attributes):
    feed = {f"x{slot}": x for slot, x in enumerate(inputs)}
    assert_matches(model([microsoft(operator, list(feed), ["y"], **attributes)], feed), feed)
