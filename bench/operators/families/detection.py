"""Non-maximum suppression, and the SSD decoder."""

import numpy as np
from flatbuffers import flexbuffers

from bench.operators.entry import Array, Entries, Entry, noise
from bench.operators.onnx_entry import Stored, onnx
from bench.operators.tflite_entry import activations, tflite, tflite_graph
from tools.tflite_builder import Graph, Op, Scales, constant, fed, result


def centred_boxes(count: int) -> Array:
    """Centres, then sizes."""
    return np.hstack(
        [noise((count, 2), low=0, high=1), noise((count, 2), low=0.05, high=0.3, seed=9)]
    )


def boxes(count: int) -> Array:
    centres, sizes = np.hsplit(centred_boxes(count), 2)
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def scores(*shape: int) -> Array:
    """Most are low, as a detector's are."""
    return noise(shape, low=0, high=1, seed=3) ** 16


def ssd_decoder(count: int, classes: int, dtype: type, regular: bool, threshold: float) -> Entry:
    options = {
        "max_detections": 25,
        "max_classes_per_detection": 1,
        "detections_per_class": 100,
        "use_regular_nms": regular,
        "nms_score_threshold": threshold,
        "nms_iou_threshold": 0.5,
        "num_classes": classes,
        **dict.fromkeys(("y_scale", "x_scale"), 10.0),
        **dict.fromkeys(("h_scale", "w_scale"), 5.0),
    }
    values = scores(1, count, classes + 1)
    given, anchors = fed(values), constant(centred_boxes(count))
    if dtype == np.uint8:
        # The best scores differ, since the two engines may order equal ones differently.
        steps = (200 * values).astype(np.uint8)
        steps[0, :50, 1] = np.arange(205, 255)
        given = fed(steps, Scales(1 / 256))
        anchors = constant((256 * anchors.values).astype(np.uint8), given.scales)
    op = Op(
        "TFLite_Detection_PostProcess",
        [activations((1, count, 4), dtype), given, anchors],
        [result(np.float32) for _ in range(4)],
        bytes(flexbuffers.Dumps(options)),
    )
    note = f"{'regular' if regular else 'fast'}, above {threshold}"
    return tflite_graph(op.name, Graph([op]), note=note)


def entries() -> Entries:
    # Boxes, classes, how many to keep, and the least score.
    for count, classes, most, least in (
        (100, 1, 20, 0.01),
        (8400, 1, 100, 0.25),
        (2000, 1, 2000, 0.0),
        (8400, 80, 100, 0.9),
    ):
        note = f"best {most} above {least}"
        limits = [Stored([most]), Stored(np.float32(0.5)), Stored(np.float32(least))]
        given = scores(1, classes, count)
        yield onnx("NonMaxSuppression", boxes(count)[None], given, *limits, note=note)
        if classes > 1:
            centred = centred_boxes(count)[None]
            note += ", centred"
            yield onnx("NonMaxSuppression", centred, given, *limits, note=note, center_point_box=1)
            continue
        inputs = fed(boxes(count)), fed(scores(count)), most, 0.5, least
        outputs = [result(np.int32), result(np.int32)]
        yield tflite("NON_MAX_SUPPRESSION_V4", *inputs, outputs=outputs, note=note)
        outputs = [result(np.int32), result(np.float32), result(np.int32)]
        for sigma in 0.0, 0.5:
            form = f"{note}, sigma {sigma}"
            yield tflite("NON_MAX_SUPPRESSION_V5", *inputs, sigma, outputs=outputs, note=form)
    for dtype in np.float32, np.uint8:
        for regular in False, True:
            yield ssd_decoder(200, 2, dtype, regular, 0.3)
            yield ssd_decoder(1917, 90, dtype, regular, 0.3)
