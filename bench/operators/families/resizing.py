"""Resizing lines, images and volumes."""

from typing import Any

import numpy as np

from bench.operators.entry import Entries, codes, noise
from bench.operators.onnx_entry import Stored, onnx
from bench.operators.tflite_entry import activations, tflite

COORDINATES = "coordinate_transformation_mode"
NEAREST: dict[str, Any] = {"mode": "nearest", COORDINATES: "asymmetric", "nearest_mode": "floor"}
LINEAR: dict[str, Any] = {"mode": "linear"}
CUBIC: dict[str, Any] = {"mode": "cubic"}

# Shape, scales and attributes.
ONNX_FORMS: list[tuple[tuple[int, ...], list[float], dict[str, Any]]] = [
    ((1, 8, 8, 8), [1, 1, 2, 2], NEAREST),
    ((1, 128, 20, 20), [1, 1, 2, 2], NEAREST),
    ((1, 3, 160, 160), [1, 1, 2, 2], NEAREST),
    ((1, 1, 300, 300), [1, 1, 1.3, 1.3], {"mode": "nearest"}),
    ((1, 8, 8, 8), [1, 1, 2, 2], LINEAR),
    ((1, 64, 32, 32), [1, 1, 2, 2], LINEAR),
    ((1, 21, 33, 33), [1, 1, 4, 4], LINEAR | {COORDINATES: "align_corners"}),
    ((1, 1, 128, 128), [1, 1, 4, 4], LINEAR),
    ((1, 3, 480, 640), [1, 1, 0.35, 0.35], LINEAR),
    ((1, 120, 160, 3), [1, 1.7, 1.7, 1], LINEAR),
    ((1, 3, 96, 96), [1, 1, 2, 2], CUBIC),
    ((1, 96, 14, 14), [1, 1, 1.5, 1.5], CUBIC),
    ((1, 3, 360, 480), [1, 1, 0.3, 0.3], LINEAR | {"antialias": 1}),
    ((1, 3, 360, 480), [1, 1, 0.5, 0.5], CUBIC | {"antialias": 1}),
    ((1, 128, 400), [1, 1, 2], NEAREST),
    ((1, 128, 400), [1, 1, 1.5], LINEAR),
    ((1, 1, 48000), [1, 1, 0.5], LINEAR),
    ((1, 8, 12, 16, 16), [1, 1, 2, 2, 2], NEAREST),
    ((1, 8, 12, 16, 16), [1, 1, 2, 2, 2], LINEAR),
]
# Shape and size.
TFLITE_FORMS = [
    ((1, 8, 8, 8), [16, 16]),
    ((1, 32, 32, 64), [64, 64]),
    ((1, 33, 33, 21), [129, 129]),
    ((1, 240, 320, 3), [224, 224]),
    ((1, 128, 128, 1), [384, 384]),
]


def onnx_entries() -> Entries:
    for shape, scales, attributes in ONNX_FORMS:
        note = f"{attributes['mode']} by {scales[2]}" + " antialias" * ("antialias" in attributes)
        yield onnx(
            "Resize",
            noise(shape),
            None,
            Stored(np.array(scales, np.float32)),
            note=note,
            **attributes,
        )
    for shape, sizes in ((1, 3, 240, 320), [1, 3, 224, 224]), ((1, 240, 320, 3), [1, 224, 224, 3]):
        for attributes in NEAREST, LINEAR, LINEAR | {"antialias": 1}:
            note = attributes["mode"] + " antialias" * ("antialias" in attributes)
            image = codes(shape, np.uint8)
            yield onnx("Resize", image, None, None, Stored(sizes), note=note, steps=1, **attributes)
    region = Stored(np.array([0, 0, 0.1, -0.1, 1, 1, 0.8, 0.9], np.float32))
    crop: dict[str, Any] = LINEAR | {COORDINATES: "tf_crop_and_resize"}
    yield onnx(
        "Resize",
        noise((1, 3, 200, 200)),
        region,
        None,
        Stored([1, 3, 112, 112]),
        note="crop",
        **crop,
    )
    doubling = Stored(np.array([1, 1, 2, 2], np.float32))
    for shape in (1, 8, 8, 8), (1, 64, 32, 32):
        for mode in "nearest", "linear":
            yield onnx("Upsample", noise(shape), doubling, note=mode, opset=9, mode=mode)


def entries() -> Entries:
    yield from onnx_entries()
    for operator in "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR":
        for shape, size in TFLITE_FORMS:
            for dtype in np.float32, np.int8:
                yield tflite(
                    operator,
                    activations(shape, dtype),
                    size,
                    note=f"to {size}",
                    half_pixel_centers=True,
                )
        for rarer in np.uint8, np.int16:
            yield tflite(
                operator, activations((1, 32, 32, 32), rarer), [64, 64], note="to [64, 64]"
            )
