"""Operators that read an image at positions that are data."""

from typing import Any

import numpy as np

from bench.operators.entry import Array, Entries, noise
from bench.operators.onnx_entry import Stored, onnx

# Image, points and attributes.
GRIDS: list[tuple[tuple[int, ...], tuple[int, ...], dict[str, Any]]] = [
    ((1, 4, 8, 8), (8, 8), {}),
    ((1, 64, 48, 48), (48, 48), {}),
    ((8, 32, 20, 20), (100, 4), {}),
    ((1, 3, 160, 160), (160, 160), {"padding_mode": "border", "align_corners": 1}),
    ((300, 1, 24, 32), (9, 9), {"align_corners": 1}),
    ((1, 3, 160, 160), (160, 160), {"mode": "nearest"}),
    ((1, 3, 96, 96), (96, 96), {"mode": "cubic", "padding_mode": "reflection"}),
    ((1, 8, 16, 24, 24), (16, 24, 24), {}),
]
# Image, regions and bins along each axis.
REGIONS = [
    ((1, 8, 16, 16), 2, 2),
    ((1, 256, 38, 38), 30, 7),
    ((2, 3, 200, 200), 16, 28),
    ((1, 1, 100, 100), 20, 28),
]


def boxes(count: int, side: int) -> Array:
    corners = noise((count, 2), low=0, high=side / 2, seed=1)
    return np.hstack([corners, corners + noise((count, 2), low=2, high=side / 2, seed=2)])


def region_entries() -> Entries:
    for shape, count, bins in REGIONS:
        image, places = noise(shape), boxes(count, shape[-1])
        images = np.arange(count) % shape[0]
        size: dict[str, Any] = {"output_height": bins, "output_width": bins}
        for mode, ratio in ("avg", 2), ("avg", 0), ("max", 2):
            note = f"{mode} of {ratio or 'all'}"
            yield onnx(
                "RoiAlign",
                image,
                places,
                images,
                note=note,
                opset=16,
                mode=mode,
                sampling_ratio=ratio,
                **size,
            )
        regions = np.hstack([images[:, None].astype(np.float32), places])
        yield onnx("MaxRoiPool", image, regions, opset=16, pooled_shape=[bins, bins])


def entries() -> Entries:
    for shape, points, attributes in GRIDS:
        grid = noise((shape[0], *points, len(points)), low=-1.1, high=1.1, seed=1)
        note = " ".join(value for value in attributes.values() if isinstance(value, str))
        yield onnx("GridSample", noise(shape), grid, note=note, **attributes)
    for size in [1, 3, 8, 8], [2, 3, 224, 224], [1, 1, 24, 48, 48]:
        theta = noise((size[0], len(size) - 2, len(size) - 1))
        yield onnx("AffineGrid", theta, Stored(size), note=f"to {size[2:]}")
    for channels, side, groups in (4, 8, 1), (64, 28, 1), (32, 32, 4):
        weights = Stored(noise((channels, channels, 3, 3), seed=1))
        offsets = noise((1, 18 * groups, side, side), seed=2)
        mask = noise((1, 9 * groups, side, side), low=0, high=1, seed=3)
        image = noise((1, channels, side, side))
        yield onnx(
            "DeformConv", image, weights, offsets, None, mask, pads=[1] * 4, offset_group=groups
        )
    yield from region_entries()
