"""Draws a box round each face that is near the camera. Run `make models` first."""

import argparse

import numpy as np
from photo import open_photo
from PIL import ImageDraw, ImageOps

import lamina

SIZE = 128

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photo")
parser.add_argument("result")
args = parser.parse_args()
photo = open_photo(args.photo)

session = lamina.load("models/face_detection_short_range.tflite")
outputs = session.run(np.asarray(ImageOps.pad(photo, (SIZE, SIZE)))[None] / 127.5 - 1)
boxes, logits = outputs["regressors"][0], outputs["classificators"].ravel()

# BlazeFace's boxes are offsets from anchors: two in each cell of a 16x16 grid, then six in 8x8.
anchors = [
    ((x + 0.5) / cells, (y + 0.5) / cells)
    for cells, count in ((16, 2), (8, 6))
    for y, x, _ in np.ndindex(cells, cells, count)
]
side = max(photo.size)
centres = (boxes[:, :2] / SIZE + anchors - 0.5) * side + np.divide(photo.size, 2)
radii = boxes[:, 2] / SIZE * side / 2

# Many anchors see each face. Keep the surest, and drop those whose centres lie in its box.
while logits[best := logits.argmax()] > 0:
    (x, y), radius = centres[best], abs(radii[best])
    print(f"face at {x:.0f}, {y:.0f}")
    corners = (x - radius, y - radius, x + radius, y + radius)
    ImageDraw.Draw(photo).rectangle(corners, outline="lime", width=3)
    logits[np.abs(centres - (x, y)).max(axis=1) <= radius] = 0
photo.save(args.result)
