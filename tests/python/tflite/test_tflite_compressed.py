"""Large weights of float layers, which stay in the bits that the file has them in."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from tflite_oracle import OPTIMIZED, XNNPACK, assert_close, run_litert

import lamina
from tools.tflite_builder import Graph, Op, Scales, constant, fed, model_table, pack, result, table

DEPTH, WIDTH = 256, 264
RNG = np.random.default_rng(0)
X = RNG.standard_normal((3, DEPTH), np.float32)
CODES = RNG.integers(-7, 8, (WIDTH, DEPTH), np.int8)
SCALES = RNG.uniform(0.01, 0.1, (WIDTH, DEPTH // 32)).astype(np.float16)
BIAS = RNG.standard_normal(WIDTH, np.float32)
DENSE = {"keep_num_dims": False}


def weights(bits, scales=None, codes=CODES):
    if bits == 8:
        return constant(codes, scales, name="w")
    halves = codes.ravel().view(np.uint8) & 15
    stored = constant(halves[::2] | halves[1::2] << 4, scales, name="w")
    return replace(stored, type="INT4", shape=codes.shape)


def file_of(*ops):
    return pack(model_table(Graph(list(ops))))


def with_blocks(op, scales=SCALES, **fields):
    """The operator's second input gets a scale for each block."""
    stored = constant(scales, name="s")
    graph = Graph([op], outputs=[*op.outputs, stored])
    model = model_table(graph)
    model.subgraphs[0].outputs.pop()
    fields = {"scales": graph.tensors().index(stored), "zero_points": -1, "block_size": 32} | fields
    model.subgraphs[0].tensors[graph.tensors().index(op.inputs[1])].quantization = table(
        "QuantizationParameters",
        details_type=schema.QuantizationDetails.BlockwiseQuantization,
        details=table("BlockwiseQuantization", **fields),
    )
    return pack(model)


def by_block(x, length=32):
    """What docs/numerics.md makes of an input."""
    blocks = x.reshape(-1, length)
    steps = np.abs(blocks).max(1, keepdims=True) / 127
    return (np.rint(blocks / steps) * steps).reshape(x.shape)


def check(data, feed, expected, bits, kernels=OPTIMIZED):
    """LiteRT quantises a hybrid layer's input otherwise, so `expected` is the closer test."""
    session = lamina.load(data, backends="CpuRef", threads=1)
    assert_close(session.run([feed])[0], expected.astype(np.float32))
    assert session.explain().diagnose().weight_bytes < DEPTH * WIDTH * (bits / 8 + 0.2)
    ((theirs,),) = run_litert(data, [feed], kernels=kernels)
    assert_close(lamina.load(data, threads=1).run([feed])[0], theirs, relative=0.02)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("scale", [np.float32(0.05), np.float32(SCALES[:, 0])], ids=["one", "each"])
def test_a_hybrid_layer_quantises_its_input(bits, scale):
    inputs = [fed(X), weights(bits, Scales(scale)), BIAS]
    data = file_of(Op("FULLY_CONNECTED", inputs, [result(np.float32)], DENSE))
    check(data, X, by_block(X, DEPTH if bits == 8 else 32) @ (CODES.T * scale) + BIAS, bits)


@pytest.mark.parametrize("adjoint", [False, True])
def test_a_hybrid_batch_matmul(adjoint):
    stored = weights(8, Scales(0.05), CODES if adjoint else CODES.T)
    data = file_of(Op("BATCH_MATMUL", [fed(X), stored], [result(np.float32)], {"adj_y": adjoint}))
    check(data, X, by_block(X, DEPTH) @ CODES.T * 0.05, 8)


def test_a_hybrid_convolution_quantises_each_sample_over_its_own_range():
    images = np.stack([X, 100 * X[::-1]])[:, None]
    filters = weights(8, Scales(np.float32(SCALES[:, 0])), CODES[:, None, None])
    options = {"stride_h": 1, "stride_w": 1}
    data = file_of(Op("CONV_2D", [fed(images), filters, BIAS], [result(np.float32)], options))
    low = images.min((1, 2, 3), keepdims=True)
    step = (images.max((1, 2, 3), keepdims=True) - low) / 255
    zero = np.rint(-low / step)
    rounded = (np.clip(np.rint(images / step) + zero, 0, 255) - zero) * step
    check(data, images, rounded @ (CODES.T * np.float32(SCALES[:, 0])) + BIAS, 8)


@pytest.mark.parametrize("bits", [4, 8, 16])
def test_a_float_layer_reads_through_dequantize(bits):
    stored = constant(CODES.astype(np.float16) / 4) if bits == 16 else weights(bits, Scales(0.25))
    floats = result(np.float32, shape=CODES.shape)
    dense = Op("FULLY_CONNECTED", [fed(X), floats, BIAS], [result(np.float32)], DENSE)
    check(file_of(Op("DEQUANTIZE", [stored], [floats]), dense), X, X @ CODES.T / 4 + BIAS, bits)


def blockwise_dense():
    inputs = [fed(X), weights(4), None]
    return Op("FULLY_CONNECTED", inputs, [result(np.float32, shape=(3, WIDTH))], DENSE)


def test_weights_with_blocks():
    expected = by_block(X) @ (CODES * np.float32(SCALES).repeat(32, 1)).T
    check(with_blocks(blockwise_dense()), X, expected, 4, XNNPACK)


@pytest.mark.parametrize("has_blocks", [False, True])
def test_a_4_bit_table_stays_4_bit(has_blocks):
    rows = np.int32([5, 263, 0])
    stored = weights(4, None if has_blocks else Scales(SCALES[:, 0]))
    op = Op("EMBEDDING_LOOKUP", [fed(rows), stored], [result(np.float32)])
    scales = SCALES.repeat(32, 1) if has_blocks else SCALES[:, :1]
    data = with_blocks(op) if has_blocks else file_of(op)
    check(data, rows, (CODES * np.float32(scales))[rows], 4)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"block_size": 0}, "tensor 'w': its block size is 0"),
        ({"block_size": 64}, r"tensor 'w' has its scales in 's' .* shape \[264, 4\]"),
        ({"zero_points": 99}, "tensor 'w' has its zero points in tensor 99"),
        ({"zero_points": 0}, "tensor 'w' has its zero points in 't0'"),
    ],
)
def test_malformed_blocks_name_their_tensor(fields, message):
    with pytest.raises(lamina.InvalidModel, match=message):
        lamina.load(with_blocks(blockwise_dense(), **fields))
