"""Weights that stay in 4, 8 or 16 bits, and products whose input is quantised during the run."""

from itertools import product

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx_models import declare, floats, ints, layer_types, load, model, node, oracle
from onnxruntime import quantization

import lamina

DEPTH, WIDTH = 256, 264  # Enough weights to stay compressed.
X = floats(2, 3, DEPTH)
FREE = [declare("x", shape=["batch", "length", DEPTH])]
FOUR_BITS = {ml_dtypes.int4: (-8, 8), ml_dtypes.uint4: (0, 16)}
# Seven bits, or ONNX Runtime's products saturate on some processors.
RANGES = FOUR_BITS | {np.int8: (-64, 64), np.uint8: (0, 128)}


def codes(dtype, *shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(*RANGES[dtype], shape).astype(dtype)


def packed(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def scales(*shape):
    return np.asarray(np.abs(floats(*shape)) / 50 + np.float32(0.01))


def fused(op, inputs, outputs=("y",), **attributes):
    return node(op, inputs, outputs, domain="com.microsoft", **attributes)


def build(nodes, inputs, constants, outputs=("y",)):
    proto = model(nodes, inputs, outputs, constants, opset=21)
    proto.opset_import.add(domain="com.microsoft", version=1)
    return proto


def assert_close(found, expected, share):
    for ours, theirs in zip(found, expected, strict=True):
        tolerance = share * np.abs(theirs).max()
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, strict=True)


def check(proto, *feeds, share=1e-5):
    """Gives the layers that CpuRef ran. `share` is of the largest output."""
    sessions = [load(proto, backends="CpuRef", simplify=False), load(proto)]
    sessions.append(load(proto, backends="CpuRef"))
    for feed in feeds:
        expected = oracle(proto, feed)
        for session in sessions:
            assert_close(session.run(feed), expected, share)
    assert "simplified again" not in str(sessions[-1].explain())
    return layer_types(sessions[-1])


def weight_bytes(proto):
    return load(proto, backends="CpuRef").explain().diagnose().weight_bytes


def dequantized(dtype, shape, axis, block, zero_points=True):
    """A node that gives "w", and its constants."""
    if block:
        each = [-(-n // block) if i == axis else n for i, n in enumerate(shape)]
    else:
        each = [] if axis is None else [shape[axis]]
    constants = {"q": codes(dtype, *shape), "s": scales(*each)}
    if zero_points:
        constants["z"] = codes(dtype, *each, seed=1)
    attributes = {"axis": axis or 0, "block_size": block}
    return node("DequantizeLinear", list(constants), ["w"], **attributes), constants


@pytest.mark.parametrize("dtype", RANGES)
@pytest.mark.parametrize(("axis", "block"), [(0, 32), (0, 48), (1, 0), (None, 0)])
def test_a_product_keeps_large_codes(dtype, axis, block):
    weights, constants = dequantized(dtype, (DEPTH, WIDTH), axis, block, block != 48)
    nodes = [weights, node("MatMul", ["x", "w"], ["p"]), node("Add", ["p", "b"], ["y"])]
    proto = build(nodes, FREE, constants | {"b": floats(WIDTH)})
    assert check(proto, {"x": X}, {"x": X[:1, :2]}) == ["CompressedFullyConnected"]
    assert weight_bytes(proto) < DEPTH * WIDTH * (0.7 if dtype in FOUR_BITS else 1.2)


@pytest.mark.parametrize(("shape", "axis"), [((DEPTH, 8), 0), ((DEPTH, WIDTH), 1)])
def test_small_weights_and_blocks_across_the_outputs_are_expanded(shape, axis):
    weights, constants = dequantized(ml_dtypes.int4, shape, axis, 32)
    proto = build([weights, node("MatMul", ["x", "w"], ["y"])], FREE, constants)
    assert check(proto, {"x": X}) == ["FullyConnected"]


def test_a_channel_may_have_a_scale_of_zero():
    weights, constants = dequantized(np.int8, (DEPTH, WIDTH), 1, 0)
    constants["s"][3] = 0
    proto = build([weights, node("MatMul", ["x", "w"], ["y"])], FREE, constants)
    assert check(proto, {"x": X}) == ["CompressedFullyConnected"]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_table_of_halves_serves_a_lookup_and_a_product(dtype):
    nodes = [
        node("Cast", ["h"], ["w"], to=onnx.TensorProto.FLOAT),
        node("Gather", ["w", "i"], ["e"]),
        node("Transpose", ["w"], ["t"]),
        node("MatMul", ["e", "t"], ["y"]),
    ]
    feed = {"i": ints(5, -1, 0)}
    proto = build(nodes, feed, {"h": floats(WIDTH, DEPTH).astype(dtype)})
    assert check(proto, feed) == ["Gather", "Cast", "CompressedFullyConnected"]


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, np.uint8])
@pytest.mark.parametrize(("axis", "block"), [(1, 32), (0, 16), (0, 0), (1, 0), (None, 0)])
def test_a_lookup_decompresses_only_its_rows(dtype, axis, block):
    weights, constants = dequantized(dtype, (WIDTH, DEPTH), axis, block)
    inputs = [declare("i", np.int64, [1, "length"])]
    proto = build([weights, node("Gather", ["w", "i"], ["y"])], inputs, constants)
    assert "Decompress" in check(proto, {"i": ints([7, -2, 100])}, {"i": ints([WIDTH - 1])})
    assert weight_bytes(proto) < DEPTH * WIDTH * (0.9 if dtype in FOUR_BITS else 1.4)


def test_a_static_group_with_4_bit_weights_runs_in_8_bits():
    weights, constants = dequantized(ml_dtypes.int4, (DEPTH, WIDTH), 1, 0)
    nodes = [
        weights,
        node("DequantizeLinear", ["x", "xs"], ["a"]),
        node("MatMul", ["a", "w"], ["p"]),
        node("QuantizeLinear", ["p", "ys", "yz"], ["y"]),
    ]
    constants |= {"xs": np.float32(0.01), "ys": np.float32(0.05), "yz": np.int8(3)}
    feed = {"x": codes(np.int8, 3, DEPTH)}
    proto = build(nodes, feed, constants)
    session = load(proto)
    np.testing.assert_allclose(session.run(feed)[0], oracle(proto, feed)[0], rtol=0, atol=1)
    assert set(layer_types(session)) == {"Bitcast", "FullyConnected"}


def test_fast_math_lets_a_product_quantise_its_input():
    weights, constants = dequantized(np.int8, (DEPTH, WIDTH), 0, 32)
    proto = build([weights, node("MatMul", ["x", "w"], ["y"])], FREE, constants)
    options = {"CpuAcc": {"FastMathEnabled": True}}
    (found,) = load(proto, backends=["CpuRef", "CpuAcc"], backend_options=options).run([X])
    blocks = X.reshape(-1, 32)
    steps = np.abs(blocks).max(1, keepdims=True) / 127
    rounded = (np.rint(blocks / steps) * steps).reshape(X.shape)
    assert_close([found], oracle(proto, {"x": rounded}), 1e-5)


def nbits(bits=4, depth=DEPTH, width=WIDTH, block=32, extra=None, dtype=np.float32, **attributes):
    blocks = -(-depth // block)
    constants = {"q": packed(width, blocks, block * bits // 8)}
    constants |= {"s": scales(width, blocks).astype(dtype)} | (extra or {})
    inputs = ["x", "q", "s", *(name if name in constants else "" for name in "zgb")]
    attributes = {"K": depth, "N": width, "bits": bits, "block_size": block} | attributes
    declared = [declare("x", dtype, ["batch", "length", depth])]
    return build([fused("MatMulNBits", inputs, **attributes)], declared, constants)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("depth", "width"), [(DEPTH, WIDTH), (80, 21), (275, 241)])
def test_matmul_nbits(bits, depth, width):
    feed = {"x": floats(2, 3, depth)}
    zero_points = packed(width, -(-(-(-depth // 32) * bits) // 8))
    for extra in ({}, {"z": zero_points, "b": floats(width)}):
        types = check(nbits(bits, depth, width, extra=extra), feed)
        assert ("CompressedFullyConnected" in types) == (width > 100)


def test_matmul_nbits_with_float_zero_points():
    proto = nbits(extra={"z": floats(WIDTH, DEPTH // 32) + 8})
    assert "CompressedFullyConnected" in check(proto, {"x": X})


@pytest.mark.parametrize("shuffled", [False, True])
def test_matmul_nbits_with_group_indices(shuffled):
    groups = np.arange(DEPTH, dtype=np.int32) // 32
    if shuffled:
        np.random.default_rng(0).shuffle(groups)
    assert ("CompressedFullyConnected" in check(nbits(extra={"g": groups}), {"x": X})) != shuffled
    # With g_idx, ONNX Runtime misreads packed zero points, so it is given the same as floats.
    zeros = packed(WIDTH, 4)
    reals = np.float32(np.stack([zeros & 15, zeros >> 4], -1).reshape(WIDTH, 8))
    expected = oracle(nbits(extra={"g": groups, "z": reals}), {"x": X})
    for form in (zeros, reals):
        assert_close(load(nbits(extra={"g": groups, "z": form})).run([X]), expected, 1e-5)


def test_matmul_nbits_in_float16():
    proto = nbits(extra={"b": floats(WIDTH).astype(np.float16)}, dtype=np.float16)
    check(proto, {"x": X.astype(np.float16)}, share=2e-3)


def test_matmul_nbits_quantises_its_input_at_accuracy_level_4():
    proto = nbits(accuracy_level=4)
    (found,) = load(proto, backends="CpuRef").run([X])
    assert_close([found], oracle(proto, {"x": X}), 1e-4)
    assert np.abs(found - oracle(nbits(), {"x": X})[0]).max() > 1e-3 * np.abs(found).max()
    check(nbits(block=16, accuracy_level=4), {"x": X}, share=1e-2)


@pytest.mark.parametrize("kind", [0, 1])
def test_matmul_bnb4(kind):
    def bnb4(feed, **attributes):
        nodes = [
            fused(
                "MatMulBnb4",
                ["x", "q", "s"],
                K=23,
                N=5,
                block_size=16,
                quant_type=kind,
                **attributes,
            )
        ]
        return build(nodes, feed, {"q": packed(58), "s": scales(8)})

    identity = {"x": np.eye(23, dtype=np.float32)}
    check(bnb4(identity), identity)
    # ONNX Runtime's own backward product does not follow its specification.
    feed = {"x": floats(2, 5)}
    expected = feed["x"] @ oracle(bnb4(identity), identity)[0].T
    assert_close(load(bnb4(feed, transB=0)).run(feed), [expected], 1e-5)


def lookup(constants, **attributes):
    inputs = ["q", "i", "s", *(["z"] if "z" in constants else [])]
    nodes = [fused("GatherBlockQuantized", inputs, **{"block_size": 16} | attributes)]
    return build(nodes, [declare("i", np.int64, [1, "length"])], constants)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_gather_block_quantized_from_bytes(bits):
    constants = {"q": packed(9, 48 * bits // 8), "s": scales(9, 3)}
    for extra in ({}, {"z": packed(9, -(-3 * bits // 8))}):
        check(lookup(constants | extra, bits=bits), {"i": ints([8, -9, 3, 9, -10])})


@pytest.mark.parametrize("dtype", FOUR_BITS)
@pytest.mark.parametrize(("gathered", "blocked"), list(product(range(3), range(3))))
def test_gather_block_quantized_along_any_axes(dtype, gathered, blocked):
    shape = [20, 17, 18]
    each = [2 if axis == blocked else n for axis, n in enumerate(shape)]
    constants = {"q": codes(dtype, *shape), "s": scales(*each), "z": codes(dtype, *each)}
    proto = lookup(constants, gather_axis=gathered, quantize_axis=blocked)
    check(proto, {"i": ints([16, -1, 2])})


@pytest.mark.parametrize(
    ("proto", "message"),
    [
        (nbits(block_size=24), "block_size is 24 for 'q'"),
        (nbits(block_size=64), r"scales is 's' .*1056 elements"),
        (nbits(N=WIDTH + 1), "B is 'q'"),
        (nbits(extra={"z": packed(WIDTH, 8)}), r"zero_points is 'z' .*1056 elements"),
        (lookup({"q": packed(9, 16), "s": scales(9, 3)}), r"scales is 's' .*shape \[9, 2\]"),
    ],
    ids=["block", "scales", "codes", "zero points", "table"],
)
def test_malformed_blocks_name_their_tensor(proto, message):
    shapes = {"x": X.shape} if proto.graph.input[0].name == "x" else {"i": (1, 1)}
    with pytest.raises(lamina.InvalidModel, match=message):
        load(proto, shapes=shapes)


@pytest.mark.parametrize(("name", "role"), [("s", "scale"), ("z", "zero point")])
@pytest.mark.parametrize("block", [0, 4])
def test_malformed_dequantisation_names_its_tensor(name, role, block):
    weights, constants = dequantized(ml_dtypes.int4, (12, 6), 0, block)
    constants[name] = constants[name][1:]
    with pytest.raises(lamina.InvalidModel, match=f"the {role} is '{name}'"):
        load(build([weights], [], constants, ["w"]))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("each", [(), (20,)])
def test_fused_dynamic_products(dtype, each):
    constants = {"q": codes(dtype, DEPTH, 20), "s": scales(*each), "z": codes(dtype, *each)}
    constants["b"] = floats(20)
    whole = [fused("DynamicQuantizeMatMul", ["x", "q", "s", "z", "b"])]
    halves = [
        node("DynamicQuantizeLinear", ["x"], ["a", "as", "az"]),
        fused("MatMulIntegerToFloat", ["a", "q", "as", "s", "az", "z", "b"]),
    ]
    for nodes in (whole, halves):
        assert check(build(nodes, FREE, constants), {"x": X}) == ["CompressedFullyConnected"]


def dynamically_quantized(tmp_path, nodes, inputs, constants, outputs=("y",), **options):
    proto = model(nodes, inputs, [declare(name) for name in outputs], constants)
    del proto.opset_import[1]
    onnx.save(proto, tmp_path / "float.onnx")
    paths = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    quantization.quantize_dynamic(*paths, reduce_range=True, **options)
    return onnx.load(paths[1])


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("kind", [quantization.QuantType.QInt8, quantization.QuantType.QUInt8])
def test_products_that_share_a_quantised_input_are_one_layer_each(tmp_path, kind, per_channel):
    nodes = [node("MatMul", ["x", "u"], ["p"]), node("Add", ["b", "p"], ["y"])]
    nodes.append(node("MatMul", ["x", "v"], ["y2"]))
    constants = {"u": floats(DEPTH, 9), "v": floats(DEPTH, 40), "b": floats(9)}
    options = {"weight_type": kind, "per_channel": per_channel}
    proto = dynamically_quantized(tmp_path, nodes, FREE, constants, ["y", "y2"], **options)
    assert check(proto, {"x": X}, {"x": np.abs(X[:1])}) == ["CompressedFullyConnected"] * 2


@pytest.mark.parametrize("kernel", [(3,), (3, 2)])
@pytest.mark.parametrize(
    ("inputs", "layer"), [(16, "Compressed"), (8, "Compressed"), (1, "Depthwise")]
)
def test_a_dynamically_quantised_convolution_is_one_layer(tmp_path, kernel, inputs, layer):
    attributes = {"group": 16 // inputs, "pads": [1] * 2 * len(kernel)}
    nodes = [node("Conv", ["x", "w", "b"], ["y"], **attributes)]
    constants = {"w": floats(16, inputs, *kernel), "b": floats(16)}
    declared = [declare("x", shape=[1, 16, *["height", "width"][: len(kernel)]])]
    options = {"weight_type": quantization.QuantType.QUInt8}
    proto = dynamically_quantized(tmp_path, nodes, declared, constants, **options)
    types = set(check(proto, {"x": floats(1, 16, *[7] * len(kernel))}))
    assert layer + "Convolution2d" in types
    assert layer == "Depthwise" or len(types - {"Transpose", "Reshape"}) == 1


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("extra", ["", "lengths", "peepholes", "clip"])
def test_dynamic_quantize_lstm(per_channel, extra):
    each = (2, 32) if per_channel else (2,)
    constants = {"w": codes(np.int8, 2, 20, 32), "r": codes(np.int8, 2, 8, 32), "b": floats(2, 64)}
    constants |= {"ws": scales(*each) / 4, "rs": scales(*each) / 3, "z": np.zeros(each, np.int8)}
    constants |= {"h": floats(2, 2, 8), "c": floats(2, 2, 8, seed=1)}
    constants |= {"lengths": np.int32([5, 5]), "peepholes": floats(2, 24)}
    lengths, peepholes = (name if name == extra else "" for name in ("lengths", "peepholes"))
    inputs = ["x", "w", "r", "b", lengths, "h", "c", peepholes, "ws", "z", "rs", "z"]
    attributes = {"clip": 1.5} if extra == "clip" else {}
    outputs = ["y", "last", "cell"]
    lstm = fused(
        "DynamicQuantizeLSTM",
        inputs,
        outputs,
        hidden_size=8,
        direction="bidirectional",
        **attributes,
    )
    feed = {"x": floats(5, 2, 20)}
    proto = build([lstm], feed, constants, outputs)
    expected = oracle(proto, feed)
    for backend in ("CpuRef", "CpuAcc"):
        session = load(proto, backends=backend)
        assert_close(session.run(feed), expected, 1e-5)
        assert ("Recurrent" if extra else "CompressedLstm") in layer_types(session)


@pytest.mark.parametrize(("alpha", "output"), [(1.0, []), (0.5, []), (0.5, ["ys", "yz"])])
@pytest.mark.parametrize("transposed", [0, 1])
def test_qgemm(alpha, output, transposed):
    shapes = [(3, 12), (12, 5)]
    a, b = (shape[::-1] if transposed else shape for shape in shapes)
    constants = {"as": np.float32(0.1), "az": np.uint8(60), "q": codes(np.int8, *b)}
    constants |= {
        "s": scales(5),
        "z": codes(np.int8, 5),
        "c": np.arange(15, dtype=np.int32).reshape(3, 5) * 99,
    }
    constants |= {"ys": np.float32(0.25), "yz": np.uint8(128)}
    attributes = {"alpha": alpha, "transA": transposed, "transB": transposed}
    nodes = [fused("QGemm", ["x", "as", "az", "q", "s", "z", "c", *output], **attributes)]
    feed = {"x": codes(np.uint8, *a)}
    check(build(nodes, feed, constants), feed)


def test_qlinear_where():
    feed = {"c": floats(2, 1) > 0, "a": packed(2, 8), "b": packed(8)}
    constants = {"s": np.float32(0.1), "t": np.float32(0.37), "z": np.uint8(9), "w": np.uint8(130)}
    nodes = [fused("QLinearWhere", ["c", "a", "s", "z", "b", "t", "w", "t", "z"])]
    for choice in (feed["c"], ~feed["c"]):
        check(build(nodes, feed, constants), feed | {"c": choice})
