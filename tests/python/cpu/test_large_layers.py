"""Layers large enough to be shared among threads and cut into tiles."""

import numpy as np
import pytest
from one_layer import assert_matches_reference, graph_of, instruction_sets, load

import lamina
from lamina import Activation, ElementwiseBinary, Pooling2d, Quantization, Reduce, Resize

IMAGE = (2, 45, 47, 21)
RGB = (1, 161, 163, 3)
SCALES = [Quantization(0.05, 3), Quantization(0.03, 100)]
OUTPUT = Quantization(0.07, 20)

MOVES = [
    (lamina.Transpose((0, 3, 1, 2)), [IMAGE]),
    (lamina.Transpose((0, 3, 1, 2)), [RGB]),
    (lamina.Transpose((0, 2, 3, 1)), [(1, 3, 161, 163)]),
    (lamina.Transpose((0, 2, 3, 1)), [(3, 4, 90, 91)]),
    (lamina.Transpose((0, 2, 1, 3)), [IMAGE]),
    (lamina.Transpose((1, 0)), [(301, 267)]),
    (lamina.Transpose((1, 0)), [(40001, 2)]),
    (lamina.Transpose((0, 2, 1, 3)), [RGB]),
    (lamina.Transpose((1, 0, 2)), [(151, 149, 2)]),
    (lamina.Transpose((0, 2, 1)), [(2003, 6, 5)]),
    (lamina.ReverseV2((2,)), [RGB]),
    (lamina.ReverseV2((3,)), [RGB]),
    (lamina.StridedSlice((1, 1), (301, 267), (2, 2)), [(301, 267)]),
    (lamina.Tile((3, 2)), [(151, 149)]),
    (lamina.BroadcastTo((30011, 3)), [(1, 3)]),
    (lamina.BroadcastTo((30011, 3)), [(30011, 1)]),
    (lamina.Splitter(3, (1, 2)), [RGB]),
    (lamina.Concat(1), [(30011, 1), (30011, 3), (30011, 1)]),
    (lamina.BatchToSpaceNd((2, 3), (1, 4), (2, 1)), [(6, 71, 73, 3)]),
    (lamina.StridedSlice((0, 1, 46), (2, 45, 0), (1, 1, -1)), [IMAGE]),
    (lamina.Tile((2, 1, 3)), [(2, 9001, 1)]),
    (lamina.BroadcastTo((301, 267)), [(301, 1)]),
    (lamina.ChannelShuffle(3), [IMAGE]),
    (lamina.DepthToSpace(2), [(1, 45, 47, 36)]),
    (lamina.SpaceToBatchNd((2, 2), (1, 0), (0, 1)), [IMAGE]),
    (lamina.Pad((0, 1, 2, 0), (0, 2, 1, 30)), [IMAGE]),
    (lamina.Pad((0, 1, 2, 0), (0, 2, 1, 3), "Reflect"), [IMAGE]),
    (lamina.Splitter(3, (5, -1)), [IMAGE]),
    (lamina.Concat(3), [IMAGE, IMAGE]),
    (Resize((90, 94)), [IMAGE]),
    (Resize((61, 130)), [IMAGE]),
    (Resize((322, 489)), [(2, 161, 163, 1)]),
    (lamina.Resample(2, scale=1.3, coordinates="Crop", crop_end=1.2, outside_value=7), [RGB]),
    (lamina.Resample(-1, scale=4, coordinates="Asymmetric", rounding="Down"), [IMAGE]),
]

ARITHMETIC = [
    (Activation("HardSwish"), [IMAGE]),
    (Activation("Relu"), [IMAGE]),
    (ElementwiseBinary("Add"), [IMAGE, IMAGE]),
    (ElementwiseBinary("Sub"), [(3,), RGB]),
    (ElementwiseBinary("Mul"), [IMAGE, (2, 1, 1, 21)]),
    (ElementwiseBinary("Maximum"), [IMAGE, (2, 45, 47, 1)]),
    (ElementwiseBinary("SquaredDifference"), [(3, 1), (3, 30001)]),
    (lamina.Prelu(), [IMAGE, (21,)]),
    (lamina.Comparison("Less"), [IMAGE, (21,)]),
    (Pooling2d("Max", (2, 2), (2, 2), padding="Same"), [IMAGE]),
    (Pooling2d("Average", (3, 3), padding="Same"), [IMAGE]),
    (Pooling2d("Max", (5, 4), (1, 2), (2, 1), padding="Same"), [IMAGE]),
    (Pooling2d("Average", (19, 19)), [(1, 19, 19, 277)]),
    (Pooling2d("Max", (3, 3), (2, 2), padding="Same", layout="ChannelsFirst"), [(2, 9, 61, 45)]),
    (Pooling2d("Average", (2, 2), (2, 2)), [RGB]),
    (Pooling2d("Max", (1, 70), (1, 30)), [(2, 3, 9001, 1)]),
    (lamina.Pooling3d("Average", (2, 3, 3), (2, 1, 2), padding="Same"), [(2, 7, 19, 21, 17)]),
    (Reduce("Mean", (1, 2)), [IMAGE]),
    (Reduce("Mean", (0, 2)), [IMAGE]),
    (Reduce("Max", (0,)), [IMAGE]),
    (Reduce("Mean", (1, 2)), [RGB]),
    (Reduce("Max", (1, 2)), [RGB]),
    (Reduce("Mean", (3,)), [RGB]),
    (Reduce("Mean", (0, 2, 3)), [IMAGE]),
    (Reduce("Mean", (1,)), [(2, 601, 37)]),
    (Reduce("Mean", (0,)), [(301, 2101)]),
    (Reduce("Min", (0,)), [(67, 2101)]),
    (Reduce("Min", (-1,)), [(301, 267)]),
    (lamina.ArgMinMax(axis=1), [IMAGE]),
    (lamina.ArgMinMax("Min", last_index=True), [IMAGE]),
    (lamina.L2Normalization(), [IMAGE]),
    (lamina.Softmax(), [(9001, 2)]),
    (lamina.Softmax(), [IMAGE]),
    (lamina.Softmax(axis=1), [(1, 21, 2001)]),
    (lamina.Softmax(), [(31, 1001)]),
    (Resize((91, 100), "Bilinear", half_pixel_centers=True), [IMAGE]),
    (Resize((120, 100), "Bilinear", align_corners=True), [RGB]),
    (lamina.Concat(1), [IMAGE, IMAGE]),
]

FLOATS_ONLY = [
    (lamina.FourierTransform(400, one_sided=True, frame_step=160), [(2, 9001, 1), (400,)]),
    (lamina.ComplexAbs(), [(40001, 2)]),
    (lamina.Resample(2, scale=1.7, method="Cubic"), [RGB]),
    (lamina.Resample(1, scale=0.3, method="Linear", antialias=True), [RGB]),
    (lamina.GridSample(), [IMAGE, (2, 31, 33, 2), (2, 31, 33)]),
    (lamina.ArgMaxPooling((3, 3), (2, 2), padding="Same"), [IMAGE]),
    (lamina.Col2Im((40, 52), (4, 10), (4, 3)), [(2, 400, 150)]),
    (lamina.LogSoftmax(axis=2), [IMAGE]),
    (lamina.Normalization("Across", 5, 0.1, 0.75, 2), [IMAGE]),
    (lamina.LayerNormalization(), [(67, 389), (389,), (389,)]),
    (lamina.InstanceNormalization(), [(1, 19, 19, 277), (277,), (1,)]),
    (lamina.Attention(0.2), [(2, 2, 131, 24), (2, 2, 97, 24), (2, 2, 97, 19), (2, 1, 1, 97)]),
    (lamina.InstanceNormalization(layout="ChannelsFirst"), [(2, 7, 3001), (7,), (7,)]),
    (lamina.Attention(0.2), [(131, 24), (197, 24), (197, 32), (131, 197)]),
]


def random(shapes, dtype):
    generator = np.random.default_rng(1)
    if dtype == np.float32:
        return [generator.standard_normal(shape, dtype) for shape in shapes]
    limits = np.iinfo(dtype)
    return [generator.integers(limits.min, limits.max, shape, dtype, True) for shape in shapes]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.int64])
@pytest.mark.parametrize(("layer", "shapes"), MOVES, ids=str)
def test_moves(layer, shapes, dtype):
    inputs = random(shapes, dtype)
    assert_matches_reference(graph_of(layer, inputs), inputs)


@pytest.mark.parametrize(("layer", "shapes"), ARITHMETIC + FLOATS_ONLY, ids=str)
def test_floats(layer, shapes):
    inputs = random(shapes, np.float32)
    assert_matches_reference(graph_of(layer, inputs), inputs, 2e-6)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(("layer", "shapes"), ARITHMETIC, ids=str)
def test_bytes(layer, shapes, dtype):
    inputs = random(shapes, dtype)
    is_quantized = not isinstance(layer, lamina.Comparison | lamina.ArgMinMax)
    output = Quantization(1 / 256) if isinstance(layer, lamina.Softmax) else OUTPUT
    graph = graph_of(layer, inputs, SCALES, output if is_quantized else None)
    assert_matches_reference(graph, inputs)


@pytest.mark.parametrize(
    "layer",
    [
        Resize((1, 1 << 30)),
        Pooling2d(pad_after=(0, 1 << 30)),
        lamina.Pad((0, 0, 0, 0), (0, 0, 1 << 30, 0), "Edge"),
    ],
    ids=str,
)
def test_a_layer_whose_tables_would_fill_memory_is_refused(layer):
    graph = graph_of(layer, [np.zeros((1, 1, 1, 1), np.uint8)])
    with pytest.raises(lamina.UnsupportedModel, match="1073741824 elements"):
        load(graph, "Baseline")


def test_a_long_sum_stays_accurate():
    x = np.full(1 << 20, 0.1, np.float32)
    assert_matches_reference(graph_of(Reduce("Sum"), [x]), [x], 1e-5)


def test_gather_checks_the_indices_of_every_thread():
    table, indices = random([(50, 600)], np.float32)[0], np.arange(-50, 50).repeat(2)
    graph = graph_of(lamina.Gather(), [table, indices])
    assert_matches_reference(graph, [table, indices])
    indices[-1] = 50
    with pytest.raises(lamina.RunError, match="index 50"):
        load(graph, instruction_sets()[-1], 3).run([table, indices])


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_wide_lstm(dtype):
    samples, steps, depth, cells = 3, 5, 70, 150
    states = random([(samples, steps, depth), (samples, cells)], dtype)
    states += random([(samples, cells)], np.int16 if dtype == np.int8 else dtype)
    matrices = [m[:, :depth] for m in random([(cells, cells)] * 4, dtype)]
    matrices += random([(cells, cells)] * 4, dtype)[::-1]
    if dtype == np.int8:
        biases = [bias.astype(np.int32) for bias in random([cells] * 4, np.int16)]
        scales = [Quantization(0.01, 5), Quantization(2**-7, -3), Quantization(2**-13)]
        scales += [Quantization(0.001 + gate / 5000) for gate in range(8)]
    else:
        matrices, biases, scales = [m / 10 for m in matrices], random([cells] * 4, dtype), []
    layer = lamina.UnidirectionalSequenceLstm()
    graph = graph_of(layer, states + matrices + biases, scales, constants_from=3)
    assert_matches_reference(graph, states, 2e-6)


def chain(dtype, layers, expose_first=False):
    """Each layer reads the one before; a binary one reads the input too."""
    graph = lamina.Graph()
    quantization = None if dtype == np.float32 else SCALES[0]
    tensors = [graph.add_input("x", lamina.TensorInfo((5, 67), dtype, quantization))]
    for layer in layers:
        operands = [tensors[-1], tensors[0]][: 2 if isinstance(layer, ElementwiseBinary) else 1]
        tensors.append(graph.add(layer, operands))
    graph.add_output("y", tensors[-1])
    if expose_first:
        graph.add_output("first", tensors[1])
    return graph


@pytest.mark.parametrize(
    ("dtype", "layers"),
    [
        (np.float32, [ElementwiseBinary("Mul"), Activation("Clamp", 0.5, 2)]),
        (np.int8, [ElementwiseBinary("Mul"), Activation("Clamp", 0.5, 2)]),
        (np.uint8, [ElementwiseBinary("Mul"), Activation("Tanh")]),
        (np.float32, [ElementwiseBinary("Mul"), Activation("Relu"), ElementwiseBinary("Sub")]),
        (np.uint8, [ElementwiseBinary("Add"), ElementwiseBinary("Mul"), Activation("Relu")]),
        (np.int8, [Activation("Sigmoid"), ElementwiseBinary("Mul")]),
        (np.int16, [Activation("Sigmoid"), ElementwiseBinary("Mul"), Activation("Relu")]),
        (
            np.float32,
            [ElementwiseBinary("Maximum"), lamina.Quantize(np.uint16, OUTPUT), lamina.Dequantize()],
        ),
        (np.int8, [Activation("Tanh"), lamina.Quantize(np.uint8, OUTPUT), lamina.Floor()]),
    ],
)
def test_elementwise_layers_fuse_unless_their_results_are_wanted(dtype, layers):
    inputs = random([(5, 67)], dtype)
    assert_matches_reference(chain(dtype, layers), inputs)
    assert len(load(chain(dtype, layers), "Baseline").explain().workloads) == 1
    assert_matches_reference(chain(dtype, layers, expose_first=True), inputs)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize("shapes", [[IMAGE, (21,), IMAGE], [(1,), (3, 30001), (3, 1)]], ids=str)
def test_a_product_and_a_sum_run_in_one_pass(shapes, dtype):
    inputs = random(shapes, dtype)
    quantization = None if dtype == np.float32 else SCALES[0]
    graph = lamina.Graph()
    a, b, c = (
        graph.add_input(f"x{i}", lamina.TensorInfo(shape, dtype, quantization))
        for i, shape in enumerate(shapes)
    )
    product = graph.add(ElementwiseBinary("Mul"), [a, b])
    graph.add_output("y", graph.add(ElementwiseBinary("Sub"), [c, product]))
    assert_matches_reference(graph, inputs)
    assert len(load(graph, "Baseline").explain().workloads) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8])
def test_detection_among_many_boxes(dtype):
    inputs = random([(1, 601, 4), (1, 601, 38), (601, 4)], dtype)
    layer = lamina.DetectionPostProcess(max_detections=40, classes=37)
    scales = [] if dtype == np.float32 else [SCALES[0]] * 3
    assert_matches_reference(graph_of(layer, inputs, scales), inputs)


@pytest.mark.parametrize("transposed", [(0, 1, 2, 3), (0,), (1, 3), (2,)], ids=str)
def test_attention_reads_and_writes_interleaved_heads(transposed):
    shapes = [(2, 3, 61, 24), (2, 3, 70, 24), (2, 3, 70, 19)]
    inputs = random(shapes, np.float32)
    graph = lamina.Graph()

    def exchanged(slot, tensor):
        return graph.add(lamina.Transpose((0, 2, 1, 3)), [tensor]) if slot in transposed else tensor

    inputs = [x.swapaxes(1, 2) if slot in transposed else x for slot, x in enumerate(inputs)]
    operands = [
        exchanged(slot, graph.add_input(f"x{slot}", lamina.TensorInfo(x.shape, x.dtype)))
        for slot, x in enumerate(inputs)
    ]
    graph.add_output("y", exchanged(3, graph.add(lamina.Attention(0.2), operands)))
    assert_matches_reference(graph, inputs, 2e-6)
    assert len(load(graph, "Baseline").explain().workloads) == 1


@pytest.mark.parametrize("depth", [255, 257, 4001])
def test_sums_of_16_bit_data_outgrow_32_bits_exactly(depth):
    x = np.full((3, depth), -32768, np.int16)
    weights = np.full((20, depth), -128, np.int8)
    graph = lamina.Graph()
    data = graph.add_input("x", lamina.TensorInfo(x.shape, "int16", lamina.Quantization(1.0, 0)))
    stored = graph.add_constant(weights, quantization=lamina.Quantization(1.0, 127))
    steps = lamina.Quantization(2.0**20, 0)
    graph.add_output("y", graph.add(lamina.FullyConnected(), [data, stored], quantization=steps))
    (y,) = lamina.load(graph, backends="CpuAcc").run([x])
    assert y.tolist() == [[round(depth * 32768 * 255 / 2**20)] * 20] * 3
