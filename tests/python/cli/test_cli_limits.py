"""`--limit`, and input files that ask for a lot."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from memory_cap import capped_error
from PIL import Image

from command import MODEL, SEVEN, declare, echo, error, node, saved, text, write_model

ANY_IMAGE = [1, 8, 8, 3]


def png(width, height, deflated, bits=8, interlaced=False):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", width, height, bits, 6, 0, 0, interlaced)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", deflated) + chunk(b"IEND", b"")
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    return "a.png"


def deflated_zeros(mebibytes):
    deflater = zlib.compressobj(wbits=-15)
    block = deflater.compress(bytes(1 << 20)) + deflater.flush(zlib.Z_FULL_FLUSH)
    return b"\x78\x9c" + block * mebibytes + deflater.flush() + bytes(4)


def npy_header(elements, stored):
    """A file that claims so many floats, and has a hole for `stored` of them."""
    with open("x.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (elements,)}
        np.lib.format.write_array_header_1_0(file, header)
        file.truncate(file.tell() + 4 * stored)
    return "x.npy"


@pytest.mark.parametrize(
    ("name", "low", "value", "high"),
    [
        ("tensor_bytes", "0.5KiB", 512, "1MiB"),
        ("memory_bytes", "2kB", 2000, "1GB"),
        ("layers", "2", 2, "1k"),
        ("image_pixels", "1e2", 100, "1M"),
    ],
)
def test_a_limit_can_be_lowered_and_raised(name, low, value, high):
    run = ("run", MODEL, "-i", SEVEN, "--limit", f"{name}={low}")
    assert f"the limit is {value} (to raise it, " in error(*run)
    assert f"--limit {name}=N" in error(*run)
    text(*run, "--limit", f"{name}={high}")


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("memory=1", "NAME is one of tensor_bytes, memory_bytes, layers"),
        ("layers", "expected NAME=N"),
        *(
            (f"layers={amount}", "expected an amount")
            for amount in ("", "-1", "nan", "1e30", "2 GiB", "k")
        ),
    ],
)
def test_a_bad_limit_is_explained(flag, expected):
    assert expected in error("explain", MODEL, "--limit", flag)


def test_the_limit_on_a_tensor_applies_to_an_array_once_converted():
    run = ("run", echo(["n"]), "-i", saved(np.zeros(100, np.int8)), "--limit")
    assert "input 'x' is float32 [100], which takes 400 bytes" in error(*run, "tensor_bytes=399")
    text(*run, "tensor_bytes=400")


@pytest.mark.parametrize("command", ["bench", "profile", "compare", "explain", "run"])
def test_a_shape_too_large_to_plan_is_refused_before_its_input_is_made(command):
    # The input is within the limits but past the cap, so making it would run out of memory.
    twice = node("Concat", ["x", "x"], ["y"], axis=0)
    model = write_model([twice], [declare("x", shape=["n", "h", "w", 3])], [declare("y")])
    flags = ["--shape", "x=?x14000x14000x3"]
    assert "the limit is 4294967296" in capped_error(command, model, *flags, "-i", SEVEN)
    if command != "run":
        assert "the limit is 4294967296" in capped_error(command, model, *flags)


def test_made_up_inputs_count_as_memory():
    message = capped_error("bench", echo([3 << 28]), "--limit", "memory_bytes=1GiB")
    assert "with 'x', the made-up inputs take 3221225472 bytes; the limit is 1073741824" in message


@pytest.mark.parametrize(
    ("elements", "stored", "expected"),
    [
        (1 << 40, 1, "takes 4398046511104 bytes, but 4 follow the header"),
        (5 << 28, 5 << 28, "'x.npy' has 5368709248 bytes; the limit is 4294967296"),
        (3 << 28, 3 << 28, "out of memory"),
    ],
)
def test_a_huge_array_under_the_cap(elements, stored, expected):
    assert expected in capped_error("run", echo(["n"]), "-i", npy_header(elements, stored))


def test_an_image_of_too_many_pixels_is_not_inflated():
    message = capped_error("run", echo(ANY_IMAGE), "-i", png(16000, 16000, deflated_zeros(1000)))
    assert "image 'a.png' has 16000x16000 pixels; the limit is 128000000" in message


def test_a_tiny_image_cannot_hold_gigabytes():
    message = capped_error("run", echo(ANY_IMAGE), "-i", png(1, 1, deflated_zeros(3000)))
    assert "holds more data than pixels" in message


def test_an_image_within_a_raised_limit_but_past_the_cap_is_an_error():
    image = png(16000, 16000, deflated_zeros(1), bits=16)
    assert "out of memory" in capped_error(
        "run", echo(ANY_IMAGE), "-i", image, "--limit", "image_pixels=1G"
    )


@pytest.mark.parametrize("width", [1, 2, 5])
def test_a_narrow_interlaced_image_has_room_for_its_filter_bytes(width):
    height = 100_000
    # Adam7: each pass's first column and row, and its steps.
    passes = [
        (0, 0, 8, 8),
        (4, 0, 8, 8),
        (0, 4, 4, 8),
        (2, 0, 4, 4),
        (0, 2, 2, 4),
        (1, 0, 2, 2),
        (0, 1, 1, 2),
    ]
    sizes = [(len(range(x, width, dx)), len(range(y, height, dy))) for x, y, dx, dy in passes]
    data = bytes(sum((1 + 4 * columns) * rows for columns, rows in sizes if columns))
    image = png(width, height, zlib.compress(data), interlaced=True)
    with Image.open(image) as decoded:
        decoded.load()
    text("run", echo(ANY_IMAGE), "-i", image)
