"""Forms of operators that ONNX's node suite leaves out, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from onnx_models import assert_matches, floats, ints, layer_types, load, model, node

import lamina

IMAGE = floats(2, 4, 5, 6)
BLOCK = floats(3, 4, 5)
EMPTY = np.zeros(0, np.float32)
INT64_MAX = np.iinfo(np.int64).max


def check(op, x, *constants, opset=17, outputs=("y",), **attributes):
    """The first input is fed. The others are initializers, or left out if None."""
    named = {f"c{i}": value for i, value in enumerate(constants)}
    inputs = ["x", *("" if value is None else name for name, value in named.items())]
    present = {name: value for name, value in named.items() if value is not None}
    nodes = [node(op, inputs, outputs, **attributes)]
    return assert_matches(model(nodes, {"x": x}, outputs, present, opset), {"x": x})


def f32(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    ("op", "opset", "attributes"),
    [
        ("Clip", 9, {"min": -0.5, "max": 0.25}),
        ("Clip", 9, {"max": 0.25}),
        ("Dropout", 9, {"ratio": 0.5}),
        ("Flatten", 9, {"axis": 4}),
        ("Hardmax", 11, {"axis": 2}),
        ("LogSoftmax", 11, {"axis": -2}),
        ("Pad", 9, {"pads": [0, 0, 1, -2, 0, 1, 2, 3], "value": 1.5}),
        ("Pad", 9, {"pads": [0, 0, 1, 2, 0, 0, 2, 1], "mode": "reflect"}),
        ("ReduceL2", 11, {"axes": [1, -1], "keepdims": 0}),
        ("ReduceMean", 13, {"axes": [2, 3]}),
        ("ReduceSum", 11, {}),
        ("Slice", 9, {"starts": [1, -3], "ends": [100, -1], "axes": [1, 3]}),
        ("Slice", 9, {"starts": [1], "ends": [2]}),
        ("Softmax", 9, {}),
        ("Softmax", 12, {"axis": 3}),
        ("Unsqueeze", 11, {"axes": [-1, 0]}),
        ("Upsample", 7, {"scales": [1.0, 1.0, 2.0, 3.0]}),
    ],
)
def test_older_opsets(op, opset, attributes):
    check(op, IMAGE, opset=opset, **attributes)


def test_older_opsets_with_other_shapes_and_outputs():
    check("Squeeze", floats(1, 3, 1), opset=11)
    check("Squeeze", floats(1, 3, 1), opset=11, axes=[-1])
    check("Split", IMAGE, opset=11, outputs=["a", "b"], axis=-1, split=[2, 4])
    check("TopK", IMAGE, opset=9, outputs=["a", "b"], k=2, axis=1)
    check("GroupNormalization", IMAGE, floats(4), floats(4, seed=1), opset=21, num_groups=2)


def test_clips_bounds_add_no_axis():
    check("Clip", np.array(7), ints(0), ints(5))
    check("Clip", np.array(-7.0), np.float64([0]))


@pytest.mark.parametrize("step", [1, 2, -1, -3, 100, -100])
def test_slices_clamp_as_python_does(step):
    for start, end in itertools.product([-9, -1, 0, 2, INT64_MAX], [-INT64_MAX, -2, 0, 4, 9]):
        check("Slice", BLOCK, ints(start), ints(end), ints(-1), ints(step))


@pytest.mark.parametrize("end", [2**31 - 1, INT64_MAX])
@pytest.mark.parametrize("step", [-1, -2, 1])
def test_a_slice_to_the_largest_integer_runs_to_the_end_in_either_direction(end, step):
    check("Slice", BLOCK, ints(-2), ints(end), ints(-1), ints(step))


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("groups", [1, 2, 4])
def test_convolutions(rank, groups):
    x = floats(2, 4, *[7, 6, 5][:rank])
    kernel = [3, 2, 2][:rank]
    strides = [2, 1, 3][:rank]
    window = {"dilations": [1, 2, 1][:rank], "pads": [1, 0, 1, 0, 1, 0][: 2 * rank]}
    for padding in window, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}:
        shared = {"group": groups, "strides": strides, **padding}
        check("Conv", x, floats(8, 4 // groups, *kernel), floats(8), **shared)
    for padding in window, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}:
        shared = {"group": groups, "strides": [2, 1, 2][:rank], **padding}
        check("ConvTranspose", x, floats(4, 3, *kernel), floats(3 * groups), **shared)


@pytest.mark.parametrize("ceil_mode", [0, 1])
def test_pooling(ceil_mode):
    window = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 0, 1]}
    window["ceil_mode"] = ceil_mode
    for order in 0, 1:
        check("MaxPool", IMAGE.round(), outputs=["y", "at"], storage_order=order, **window)
    for counted in 0, 1:
        check("AveragePool", IMAGE, opset=19, count_include_pad=counted, **window)
    check("LpPool", IMAGE, opset=18, p=3, **window)


COORDINATES = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(mode, coordinates):
    roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    for rounding in roundings if mode == "nearest" else roundings[:1]:
        shared = {"mode": mode, "nearest_mode": rounding}
        shared["coordinate_transformation_mode"] = coordinates
        check("Resize", IMAGE, None, f32(1, 1, 2, 0.5), **shared)
        check("Resize", IMAGE, None, f32(1, 1, 1.5, 1.25), **shared)
        check("Resize", IMAGE, EMPTY, EMPTY, ints(2, 4, 1, 24), opset=11, **shared)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_before_opset_11(mode):
    check("Upsample", IMAGE, f32(1, 1, 2, 3), opset=9, mode=mode)
    check("Resize", IMAGE, f32(1, 1, 2, 0.75), opset=10, mode=mode)


@pytest.mark.parametrize(
    "attributes",
    [
        {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
        {"mode": "linear"},
        {"mode": "linear", "coordinate_transformation_mode": "align_corners"},
    ],
)
def test_the_resizes_that_pytorch_exports_use_the_resize_layer(attributes):
    assert "Resize" in layer_types(check("Resize", IMAGE, None, f32(1, 1, 2, 2), **attributes))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (2, 5, 4, 2)]),
        ("iji,k->kj", [(3, 2, 3), (4,)]),
        ("ab,cd->a", [(2, 3), (4, 5)]),
        ("ba", [(2, 3)]),
    ],
)
def test_einsum(equation, shapes):
    check("Einsum", *(floats(*shape) for shape in shapes), equation=equation)


GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def check_recurrent(op, direction, lengths=None, **attributes):
    directions = 2 if direction == "bidirectional" else 1
    rows = GATES[op] * 3
    inputs = [floats(directions, rows, 2), floats(directions, rows, 3)]
    inputs += [floats(directions, 2 * rows), lengths, floats(directions, 4, 3, seed=1)]
    outputs = ["y", "h"]
    if op == "LSTM":
        inputs += [floats(directions, 4, 3, seed=2), floats(directions, 9)]
        outputs.append("c")
    attributes |= {"direction": direction, "hidden_size": 3}
    return check(op, floats(5, 4, 2), *inputs, outputs=outputs, **attributes)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("op", GATES)
def test_recurrent_operators(op, direction):
    session = check_recurrent(op, direction)
    assert ("UnidirectionalSequenceLstm" if op == "LSTM" else "Recurrent") in layer_types(session)
    session = check_recurrent(op, direction, np.array([5, 1, 3, 2], np.int32))
    assert "Recurrent" in layer_types(session) and "While" not in layer_types(session)
    check_recurrent(op, direction, np.array([4, 0, 3, 0], np.int32))
    check_recurrent(op, direction, clip=0.7)


@pytest.mark.parametrize(
    "name",
    [
        "relu",
        "TANH",
        "Sigmoid",
        "Affine",
        "LeakyRelu",
        "ThresholdedRelu",
        "ScaledTanh",
        "HardSigmoid",
        "Elu",
        "Softsign",
        "Softplus",
    ],
)
def test_recurrent_activations_in_any_case(name):
    parameters = {"activation_alpha": [0.3], "activation_beta": [0.4]}
    check_recurrent("GRU", "forward", activations=["sigmoid", name], **parameters)


@pytest.mark.parametrize("backends", ["CpuAcc", "CpuRef"])
@pytest.mark.parametrize("length", [-1, 6])
def test_a_recurrent_length_must_fit_the_sequence(length, backends):
    feeds = {"x": floats(5, 1, 2), "lengths": np.array([length], np.int32)}
    nodes = [node("RNN", ["x", "w", "r", "", "lengths"], ["y"], hidden_size=3)]
    proto = model(nodes, feeds, constants={"w": floats(1, 3, 2), "r": floats(1, 3, 3)})
    with pytest.raises(lamina.RunError, match=f"length {length} is out of range for 5 steps"):
        load(proto, backends=backends).run(list(feeds.values()))


def test_recurrent_options():
    check_recurrent("GRU", "forward", linear_before_reset=1)
    check_recurrent("LSTM", "forward", input_forget=1)
    functions = {"activation_alpha": [0.3, 0.1], "activation_beta": [0.4]}
    functions["activations"] = ["HardSigmoid", "LeakyRelu", "Softsign"]
    check_recurrent("LSTM", "forward", **functions)


@pytest.mark.parametrize("outside", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["linear", "nearest"])
@pytest.mark.parametrize("align", [0, 1])
def test_grid_sample(mode, outside, align):
    attributes = {"mode": mode, "padding_mode": outside, "align_corners": align}
    check("GridSample", IMAGE, 2 * floats(2, 3, 7, 2), opset=20, **attributes)


@pytest.mark.parametrize("ratio", [0, 2])
def test_roi_align(ratio):
    regions = f32([0, 0, 11, 9], [3, 1, 4, 8], [-4, 2, 15, 3])
    bins = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    check("RoiAlign", IMAGE, regions, ints(1, 0, 1), sampling_ratio=ratio, **bins)


def test_transforms_of_other_lengths():
    for length in 4, 7:
        check("DFT", floats(2, 5, 2), np.int64(length))
        check("DFT", floats(2, 5, 1), np.int64(length), onesided=1)


def test_a_transposed_convolution_costs_no_more_than_its_multiply_adds():
    # Trying every tap for every output cell would take 2^40 steps.
    x, weights = f32(3).reshape(1, 1, 1, 1), floats(1, 1, 1024, 1024)
    proto = model([node("ConvTranspose", ["x", "w"], ["y"])], {"x": x}, constants={"w": weights})
    np.testing.assert_array_equal(load(proto, backends="CpuRef").run([x])[0], 3 * weights)
