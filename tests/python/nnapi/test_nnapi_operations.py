"""Forms of the operations that Android's conformance cases leave out."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from nnapi_client import (
    BAD_DATA,
    TOO_SMALL,
    ResultError,
    api,
    describe,
    dtype_of,
    operand,
    output_shape,
)

from tools import tflite_builder as tflite

FLOATS, INTEGERS = "TENSOR_FLOAT32", "TENSOR_INT32"
SCALARS = {bool: "BOOL", int: "INT32", float: "FLOAT32"}
TENSORS = {"float32": FLOATS, "int32": INTEGERS, "uint8": "TENSOR_QUANT8_ASYMM"}
# By the bytes in a row: the signs of the weighted sums, from Google's FarmHash library.
SIGNATURES = {
    1: 0x3F9E0648,
    3: 0x9EE7A028,
    4: 0xC94CA880,
    12: 0xE555E6C7,
    13: 0x34E839F5,
    28: 0x7A830AAD,
    29: 0x525B125A,
    60: 0xB97404D7,
    61: 0x4F4FF1EB,
    124: 0xFA46E1E5,
    125: 0xD81C0625,
    300: 0x6AB274EA,
}


def floats(*values):
    return np.array(values, np.float32)


def integers(*values):
    return np.array(values, np.int32)


def operand_for(argument):
    if argument is None:
        return {**operand(FLOATS, data=[]), "lifetime": "no_value"}
    if not isinstance(argument, np.ndarray):
        return operand(SCALARS[type(argument)], data=[argument])
    return operand(TENSORS[argument.dtype.name], argument.shape, scale=argument.dtype == np.uint8)


def fed(arguments):
    return [argument for argument in arguments if isinstance(argument, np.ndarray)]


def compiled(client, name, arguments, kinds, backends=None):
    """One operation, whose arrays are inputs and whose outputs have unknown shapes."""
    operands = [*map(operand_for, arguments), *map(operand, kinds)]
    reads, writes = range(len(arguments)), range(len(arguments), len(operands))
    inputs = [slot for slot in reads if isinstance(arguments[slot], np.ndarray)]
    model = client.model(describe(operands, [(name, reads, writes)], inputs, writes))
    return client.compile(model, backends)


def results(client, compilation, arguments, kinds):
    rooms = [np.zeros(1 << 16, dtype_of(operand(kind))) for kind in kinds]
    shapes = client.run(compilation, fed(arguments), rooms)
    return [room[: np.prod(s)].reshape(s) for room, s in zip(rooms, shapes, strict=True)]


@pytest.fixture(params=[None, ["CpuRef"]], ids=["default", "CpuRef"])
def compute(client, request):
    def run(name, arguments, *kinds):
        compilation = compiled(client, name, arguments, kinds, request.param)
        return results(client, compilation, arguments, kinds)

    return run


def overlap(a, b):
    shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
    return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)


def suppressed(scores, boxes, images, limit, factor):
    """The specification's rows of score, box, class and image, for thresholds of 0.3 and 0.2."""
    rows = []
    for image in dict.fromkeys(images):
        kept = []
        for label in range(1, scores.shape[1]):
            entered = np.flatnonzero((images == image) & (scores[:, label] > 0.3))
            pending = {region: scores[region, label] for region in entered}
            while pending:
                best = max(pending, key=pending.get)
                box = boxes[best, label]
                kept.append((pending.pop(best), *box, label, image))
                lowered = {r: s * factor(overlap(box, boxes[r, label])) for r, s in pending.items()}
                pending = {region: score for region, score in lowered.items() if score >= 0.2}
        rows += sorted(sorted(kept, reverse=True)[:limit], key=lambda row: row[5])
    return np.reshape(rows, (-1, 7))


@pytest.mark.parametrize("limit", [-1, 0, 7])
@pytest.mark.parametrize(
    ("kernel", "factor"),
    [
        (0, lambda iou: iou < 0.25),
        (1, lambda iou: 1 if iou < 0.25 else 1 - iou),
        (2, lambda iou: np.exp(-iou * iou / 0.4)),
    ],
)
def test_one_compilation_keeps_any_number_of_boxes(client, kernel, factor, limit):
    rng, kinds, compilation = np.random.default_rng(0), [FLOATS, FLOATS, INTEGERS, INTEGERS], None
    for highest in 1, 0.2, 0.5, 1, 0.35:
        scores = rng.uniform(0, highest, (30, 4)).astype(np.float32)
        boxes = (rng.uniform(0, 6, (30, 4, 4)) + np.array([0, 0, 6, 6])).astype(np.float32)
        images = np.sort(rng.choice(integers(0, 2, 5), 30))[::-1].copy()
        arguments = [scores, boxes.reshape(30, 16), images, 0.3, limit, kernel, 0.25, 0.4, 0.2]
        compilation = compilation or compiled(client, "BOX_WITH_NMS_LIMIT", arguments, kinds)
        found = np.column_stack(results(client, compilation, arguments, kinds))
        wanted = suppressed(scores, boxes, images, None if limit < 0 else limit, factor)
        np.testing.assert_allclose(found, wanted, rtol=1e-5)


def test_a_short_buffer_learns_how_many_boxes_there_are(client):
    boxes = floats([0, 0, 0, 0, 0, 0, 1, 1], [0, 0, 0, 0, 5, 5, 6, 6])
    arguments = [floats([0, 1], [0, 1]), boxes, integers(0, 0), 0.5, -1, 0, 0.5, 1.0, 0.5]
    kinds = [FLOATS, FLOATS, INTEGERS, INTEGERS]
    compilation = compiled(client, "BOX_WITH_NMS_LIMIT", arguments, kinds)
    rooms = [np.zeros(4, dtype_of(operand(kind))) for kind in kinds]
    execution = client.bind(compilation, fed(arguments), rooms)
    assert api().Execution_compute(execution) == TOO_SMALL
    assert output_shape(execution, 1, TOO_SMALL) == [2, 4]


@pytest.mark.parametrize("unlimited", [0, -1])
def test_proposals_take_negative_scores_and_skip_an_empty_image(compute, unlimited):
    # One anchor at three cells, 2 apart. The middle box overlaps each neighbour by a third.
    scores = floats([1, 2, 3], [-3, -2, -1]).reshape(2, 1, 3, 1)
    deltas = np.zeros((2, 1, 3, 4), np.float32)
    sizes = floats([0.5, 9], [3, 7])
    arguments = [scores, deltas, floats([0, 0, 4, 4]), sizes, 9.0, 2.0, unlimited, unlimited]
    found = compute("GENERATE_PROPOSALS", [*arguments, 0.3, 1.0, False], FLOATS, FLOATS, INTEGERS)
    assert [x.tolist() for x in found] == [[-1, -3], [[4, 0, 7, 3], [0, 0, 4, 3]], [1, 1]]


def test_roi_align_samples_each_axis_as_often_as_asked(compute):
    image = floats([0, 0, 0], [0, 8, 0], [0, 0, 0]).reshape(1, 3, 3, 1)
    arguments = [image, floats([0, 0, 2, 1.5]), integers(0), 1, 1, 1.0, 1.0]
    # Down: 3/4, or 3/8 and 9/8. Across: 1, or 1/2 and 3/2.
    for samples, wanted in [((1, 1), 6), ((2, 1), 5), ((1, 2), 3), ((2, 2), 2.5)]:
        assert compute("ROI_ALIGN", [*arguments, *samples, False], FLOATS)[0].item() == wanted


def test_roi_align_repeats_the_border_for_a_region_on_the_edge(compute):
    image = floats([1, 2], [3, 4]).reshape(1, 2, 2, 1)
    boxes = floats([2, 2, 2, 2], [1.75, 0, 2, 1], [0, 1.75, 1, 2])
    arguments = [image, boxes, integers(0, 0, 0), 1, 1, 1.0, 1.0, 2, 2, False]
    assert compute("ROI_ALIGN", arguments, FLOATS)[0].ravel().tolist() == [4, 3, 3.5]


def test_a_keypoint_is_the_top_of_a_quadratic_heatmap(compute):
    y, x = np.mgrid[:5, :5] - np.reshape([2.25, 1.375], (2, 1, 1))
    maps = np.stack([7 - x * x - 2 * y * y + x * y / 2, np.ones((5, 5))])[None].astype(np.float32)
    arguments = [maps, floats([10, 20, 20, 40]), True]
    scores, points = compute("HEATMAP_MAX_KEYPOINT", arguments, FLOATS, FLOATS)
    np.testing.assert_allclose(scores, [[7, 1]], rtol=1e-6)
    np.testing.assert_allclose(points, [[[13.75, 31], [11, 22]]], rtol=1e-6)


@pytest.mark.parametrize(("length", "signature"), SIGNATURES.items())
def test_projections_hash_rows_of_any_length(compute, length, signature):
    rows = (np.arange(3 * length) * 37 % 251).astype(np.uint8).reshape(3, length)
    seeds = np.arange(32, dtype=np.float32) / 8 - 2

    def project(functions, kind):
        arguments = [seeds.reshape(functions, -1), rows, floats(1, -2, 0.5), kind]
        return compute("LSH_PROJECTION", arguments, INTEGERS)[0].view(np.uint32).tolist()

    assert project(1, 1) == [signature]
    assert project(4, 2) == [int(bit) for bit in f"{signature:032b}"]
    assert project(2, 3) == [signature >> 16, 0x10000 + (signature & 0xFFFF)]


def test_multinomial_draws_by_softmax_and_never_an_infinite_logit(compute):
    shares = floats([0, 0.1, 0.2, 0, 0.7, 0], [0.5, 0, 0, 0, 0, 0.5])
    with np.errstate(divide="ignore"):
        logits = np.log(shares) + 100
    logits[1, 1:3] = np.nan, np.inf
    first, again, other = (
        compute("RANDOM_MULTINOMIAL", [logits, 20_000, integers(1, seed)], INTEGERS)[0]
        for seed in (2, 2, -2)
    )
    found = np.array([np.bincount(row, minlength=6) for row in first]) / 20_000
    # Five standard deviations.
    assert np.all(np.abs(found - shares) <= 5 * np.sqrt(shares * (1 - shares) / 20_000))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_multinomial_draws_what_litert_first_does(compute):
    logits = np.random.default_rng(0).normal(size=(3, 100)).astype(np.float32)
    seeds = {"seed": 37, "seed2": -42}
    draw = tflite.Op("MULTINOMIAL", [tflite.fed(logits), 9], [tflite.result(np.int32)], seeds)
    litert = Interpreter(model_content=tflite.pack(tflite.model_table(tflite.Graph([draw]))))
    litert.allocate_tensors()
    litert.set_tensor(litert.get_input_details()[0]["index"], logits)
    litert.invoke()
    (found,) = compute("RANDOM_MULTINOMIAL", [logits, 9, integers(*seeds.values())], INTEGERS)
    assert found.tolist() == litert.get_tensor(litert.get_output_details()[0]["index"]).tolist()


@pytest.mark.parametrize(
    ("code", "function"),
    {
        0: lambda x: x,
        1: lambda x: max(x, 0),
        2: lambda x: min(max(x, -1), 1),
        3: lambda x: min(max(x, 0), 6),
        4: np.tanh,
        6: lambda x: 1 / (1 + np.exp(-x)),
    }.items(),
)
def test_a_sequence_rnn_takes_any_length_and_activation(compute, code, function):
    sequence = np.random.default_rng(0).normal(0, 2, (1, 12_000, 1)).astype(np.float32)
    arguments = [sequence, floats([2]), floats([-0.5]), floats(0.25), floats([3]), code, 0]
    outputs, state = compute("UNIDIRECTIONAL_SEQUENCE_RNN", arguments, FLOATS, FLOATS)
    wanted = [3]
    for value in sequence.ravel().tolist():
        wanted.append(function(2 * value - 0.5 * wanted[-1] + 0.25))
    np.testing.assert_allclose(outputs.ravel(), wanted[1:], atol=1e-5)
    assert state.item() == outputs[0, -1, 0]


def ones(*shape):
    return np.ones(shape, np.float32)


IMAGE, BOX, FIRST = ones(1, 2, 2, 1), ones(1, 4), integers(0)
OUTPUTS = {
    "BOX_WITH_NMS_LIMIT": [FLOATS, FLOATS, INTEGERS, INTEGERS],
    "GENERATE_PROPOSALS": [FLOATS, FLOATS, INTEGERS],
    "HEATMAP_MAX_KEYPOINT": [FLOATS, FLOATS],
    "LSH_PROJECTION": [INTEGERS],
    "RANDOM_MULTINOMIAL": [INTEGERS],
}


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        ("ROI_POOLING", [IMAGE, BOX, FIRST, 1, 1, 0.0, 1.0, False], "input 5 is 0; a positive"),
        ("ROI_POOLING", [IMAGE, ones(1, 1), FIRST, 1, 1, 1.0, 1.0, False], "input 1 has shape"),
        ("ROI_ALIGN", [IMAGE, BOX, FIRST, 1, 1, 1.0, 1.0, 0, -2, False], "samples is -2"),
        ("HEATMAP_MAX_KEYPOINT", [ones(1, 2, 3, 1), BOX, False], "heatmaps of 2 x 3"),
        ("AXIS_ALIGNED_BBOX_TRANSFORM", [BOX, ones(1, 6), FIRST, ones(1, 2)], "shape [1, 6]"),
        ("BOX_WITH_NMS_LIMIT", [ones(1, 1), BOX, FIRST, 0.0, 1, 0, 0.5, 1.0, 0.0], "background"),
        (
            "BOX_WITH_NMS_LIMIT",
            [ones(1, 2), ones(1, 8), FIRST, 0.0, 1, 3, 0.5, 1.0, 0.0],
            "no NMS kernel 3",
        ),
        (
            "GENERATE_PROPOSALS",
            [IMAGE, ones(1, 1, 4, 4), BOX, ones(1, 2), 1.0, 1.0, 1, 1, 0.5, 1.0, False],
            "input 1 has shape [1, 1, 4, 4]; [1, 2, 2, 4] is expected",
        ),
        ("LSH_PROJECTION", [ones(1, 33), FIRST, None, 1], "33 seeds"),
        ("LSH_PROJECTION", [BOX, FIRST, None, 4], "no projection 4"),
        ("RANDOM_MULTINOMIAL", [BOX, -1, integers(1, 2)], "-1 samples"),
    ],
)
def test_a_bad_operand_is_named(client, monkeypatch, capfd, name, arguments, reason):
    monkeypatch.setenv("LAMINA_NNAPI_LOG", "1")
    with pytest.raises(ResultError, match=f"^{BAD_DATA}$"):
        compiled(client, name, arguments, OUTPUTS.get(name, [FLOATS]))
    assert reason in capfd.readouterr().err
