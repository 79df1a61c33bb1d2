"""The little image handling that the examples need."""

import numpy as np
from PIL import Image, ImageOps


def open_photo(path: str) -> Image.Image:
    """The picture as a viewer shows it: upright, in 8-bit RGB, and on white where it is clear."""
    photo = ImageOps.exif_transpose(Image.open(path))
    if photo.mode.startswith("I"):
        # Pillow would clip 16-bit greys to 255, not scale them.
        photo = Image.fromarray(np.rint(np.asarray(photo) / 257).astype(np.uint8))
    white = Image.new("RGBA", photo.size, "white")
    return Image.alpha_composite(white, photo.convert("RGBA")).convert("RGB")
