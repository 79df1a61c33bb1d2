"""Images become the tensors that Pillow and NumPy make of them."""

import runpy
import struct
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from command import ROOT, call, echo, error, outputs, saved

PIXELS = np.random.default_rng(1).integers(0, 256, (23, 37, 3), dtype=np.uint8)


def photo(name="photo.png", mode="RGB", **options):
    Image.fromarray(PIXELS).convert(mode).save(name, **options)
    return name


def seen(shape, *flags, dtype=np.float32):
    return outputs(echo(shape, dtype), "-i", photo(), *flags)[0]


@pytest.mark.parametrize(
    ("name", "mode", "options", "tolerance"),
    [
        ("a.png", "RGB", {}, 0),
        ("a.png", "RGBA", {}, 0),
        ("a.png", "L", {}, 0),
        ("a.png", "P", {}, 0),
        ("a.bmp", "RGB", {}, 0),
        ("a.bmp", "L", {}, 0),
        # JPEG leaves decoders some freedom in rounding.
        ("a.jpg", "RGB", {"subsampling": 0}, 3),
        ("a.jpg", "RGB", {"subsampling": 0, "optimize": True}, 3),
        ("a.jpg", "RGB", {"subsampling": 0, "progressive": True}, 3),
    ],
)
def test_each_format_is_decoded(name, mode, options, tolerance):
    (found,) = outputs(echo(PIXELS.shape), "-i", photo(name, mode, **options), "--std", 1)
    assert_allclose(found, np.asarray(Image.open(name).convert("RGB")), rtol=0, atol=tolerance)


@pytest.mark.parametrize("size", [(8, 5), (50, 64), (40, 9), (23, 20), (1, 1), (7, 90)])
def test_resizing_is_pillows_bilinear(size):
    expected = np.asarray(Image.fromarray(PIXELS).resize(size[::-1], Image.Resampling.BILINEAR))
    assert_allclose(seen([1, *size, 3], "--std", 1)[0], expected, rtol=0, atol=1)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (["n", "h", "w", 3], PIXELS[None]),
        (["n", 3, "h", "w"], PIXELS.transpose(2, 0, 1)[None]),
        ([3, 23, 37], PIXELS.transpose(2, 0, 1)),
        ([1, 23, 37, 4], np.dstack([PIXELS, np.full((23, 37), 255)])[None]),
    ],
)
def test_the_layout_follows_the_input_and_free_extents_the_image(shape, expected):
    assert_array_equal(seen(shape), (expected / 255).astype(np.float32), strict=True)


@pytest.mark.parametrize("shape", [[1, 23, 37, 1], [1, 1, 23, 37], [1, 23, 37], ["n", 23, 37]])
def test_a_grey_input_gets_the_luminance(shape):
    found = seen(shape, "--std", 1).reshape(23, 37)
    assert_allclose(found, PIXELS @ [0.299, 0.587, 0.114], rtol=0, atol=2)


@pytest.mark.parametrize(
    ("name", "orientation"), [*(("a.png", n) for n in range(1, 10)), ("a.jpg", 6)]
)
def test_a_photo_is_turned_as_its_exif_says(name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = Path(photo(name, exif=exif, subsampling=0)).read_bytes()
    if name == "a.jpg":
        comment = b"\xff\xfe\0\4hi"
        Path(name).write_bytes(data[:2] + comment + data[2:])
    (found,) = outputs(echo(["h", "w", 3]), "-i", name, "--std", 1)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(name)))
    assert_allclose(found, expected, rtol=0, atol=3 if name == "a.jpg" else 0)


def test_the_examples_see_photos_as_the_command_does():
    open_photo = runpy.run_path(str(ROOT / "examples/photo.py"))["open_photo"]
    exif = Image.Exif()
    exif[0x0112] = 8
    assert_array_equal(open_photo(photo(exif=exif)), np.rot90(PIXELS))
    Image.fromarray(np.full((1, 1), 100 * 257, np.uint16)).save("deep.png")
    Image.new("RGBA", (1, 1), (0, 0, 0, 155)).save("clear.png")
    for name in "deep.png", "clear.png":
        assert open_photo(name).getpixel((0, 0)) == (100, 100, 100)


LEVELS = np.array([[0, 1, 200], [4095, 40000, 65535]], np.uint16)


@pytest.mark.parametrize(
    ("dtype", "expected"), [("f4", LEVELS / 65535), ("u2", LEVELS), ("u1", np.rint(LEVELS / 257))]
)
def test_a_16_bit_png_keeps_its_levels(dtype, expected):
    Image.fromarray(LEVELS).save("a.png")
    (found,) = outputs(echo([1, 2, 3, 1], dtype), "-i", "a.png")
    assert_allclose(found[0, ..., 0], expected, rtol=1e-6)


@pytest.mark.parametrize(("mode", "channels"), [("RGBA", 3), ("LA", 1), ("P", 3)])
@pytest.mark.parametrize(("ink", "background"), [("black", "white"), ("white", "black")])
def test_a_drawing_in_the_alpha_channel_is_seen(mode, channels, ink, background):
    drawing = Image.new("RGBA", (37, 23), ink)
    drawing.putalpha(Image.fromarray(PIXELS[..., 0]))
    drawing.convert(mode).save("a.png")
    behind = Image.new("RGBA", drawing.size, background)
    expected = np.asarray(Image.alpha_composite(behind, Image.open("a.png").convert("RGBA")))
    (found,) = outputs(echo([23, 37, channels]), "-i", "a.png", "--std", 1)
    assert_array_equal(found, expected[..., :channels])


@pytest.mark.parametrize("quality", [30, 100])
def test_a_motion_jpeg_frame_gets_the_standard_tables(quality):
    frame = Path(photo("a.jpg", subsampling=0, quality=quality)).read_bytes()
    # libjpeg writes its four tables together, just before the scan.
    Path("a.jpg").write_bytes(frame[: frame.index(b"\xff\xc4")] + frame[frame.index(b"\xff\xda") :])
    (found,) = outputs(echo(PIXELS.shape), "-i", "a.jpg", "--std", 1)
    assert_allclose(found, np.asarray(Image.open("a.jpg")), rtol=0, atol=3)


def test_mean_and_std_apply_to_each_channel():
    found = seen([3, 23, 37], "--mean", "-1,2.5,3", "--std", "50")
    assert_allclose(found.transpose(1, 2, 0), (PIXELS - [-1, 2.5, 3]) / 50, rtol=1e-6)


@pytest.mark.parametrize(("dtype", "offset"), [("u1", 0), ("i1", -128), ("i4", 0)])
def test_integer_inputs_get_the_pixels_themselves(dtype, offset):
    assert_array_equal(seen(PIXELS.shape, dtype=dtype), PIXELS.astype(int) + offset)


def test_statistics_meant_for_0_to_1_earn_a_note():
    result = call("run", echo(PIXELS.shape), "-i", photo(), "--mean", 0.485, "--std", 0.229)
    assert result.returncode == 0 and "multiply both by 255" in result.stderr


def test_normalisation_that_cannot_apply_is_refused():
    model = echo(PIXELS.shape)
    assert "has 2 values" in error("run", model, "-i", photo(), "--mean", "1,2")
    assert "--std: cannot divide by 0" in error("run", model, "-i", photo(), "--std", 0)
    assert "no input is one" in error("run", model, "-i", saved(PIXELS), "--mean", 1)


@pytest.mark.parametrize("shape", [[1, 640], [2, 8, 8, 3], [1, 8, 8, 8], [1, 0, 8, 3]])
def test_an_input_that_is_not_one_image_refuses_it(shape):
    message = error("run", echo(shape), "-i", photo())
    assert f"'photo.png' is an image, but input 'x' takes float32 {shape}" in message


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.jpg"])
@pytest.mark.parametrize("kept", [0.005, 0.8])
def test_a_truncated_image_is_not_padded(name, kept):
    whole = Path(photo(name)).read_bytes()
    Path(name).write_bytes(whole[: int(kept * len(whole))])
    assert f"cannot read '{name}': the image" in error("run", echo(PIXELS.shape), "-i", name)


@pytest.mark.parametrize("height", [20000, -20000])
def test_a_huge_image_is_refused_from_its_header(height):
    data = bytearray(Path(photo("a.bmp")).read_bytes())
    data[18:26] = struct.pack("<ii", 20000, height)
    Path("a.bmp").write_bytes(data)
    assert "20000x20000 pixels; the limit" in error("run", echo(PIXELS.shape), "-i", "a.bmp")
