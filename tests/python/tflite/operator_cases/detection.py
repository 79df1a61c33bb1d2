from itertools import product

import numpy as np
from flatbuffers import flexbuffers

from tools.tflite_builder import constant, fed

from .common import F32, I32, QU8, case, data, family, fixed, out


@family
def detection_post_process(rng):
    for kind, regular, background in product((F32, QU8), (False, True), (0, 1)):
        options = {
            "max_detections": 6,
            # With more than one, LiteRT's regular suppression leaves rows unwritten.
            "max_classes_per_detection": 1 if regular else 1 + background,
            "detections_per_class": 3,
            "use_regular_nms": regular,
            "nms_score_threshold": 0.2,
            "nms_iou_threshold": 0.3,
            "num_classes": 3,
            "y_scale": 10.0,
            "x_scale": 8.0,
            "h_scale": 5.0,
            "w_scale": 4.0,
        }
        inputs = [
            data(rng, kind, (1, 40, 4), -2, 2),
            data(rng, kind, (1, 40, 3 + background), 0, 1),
            fixed(data(rng, kind, (40, 4), 0.2, 0.9)),
        ]
        outputs = [out(F32) for _ in range(4)]
        yield case("TFLite_Detection_PostProcess", inputs, outputs, flexbuffers.Dumps(options))


@family
def non_max_suppression(rng):
    boxes, scores = data(rng, F32, (20, 4), 0, 1), data(rng, F32, (20,), 0, 1)
    # The second of these covers exactly half of the first.
    halves = fed(np.array([[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 6, 6]], F32)), fed([0.9, 0.8, 0.7])
    for data_in, limits in (
        ((boxes, scores), (4, 0.3, 0.1)),
        ((boxes, scores), (30, 0.2, 0.5)),
        ((boxes, scores), (3, 0.0, 0.5)),
        ((boxes, scores), (20, 1.0, 0.2)),
        (halves, (3, 0.5, 0.0)),
    ):
        inputs = [*data_in, *map(constant, limits)]
        yield case("NON_MAX_SUPPRESSION_V4", inputs, [out(I32), out(I32)])
        for sigma in (0.0, 0.05, 0.5):
            yield case("NON_MAX_SUPPRESSION_V5", [*inputs, sigma], [out(I32), out(F32), out(I32)])
