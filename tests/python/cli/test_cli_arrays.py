"""Whatever NumPy saves gives the plain array's result, or a message that names the cause."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from command import MODEL, echo, error, outputs, parsed, saved

PLAIN = np.arange(24, dtype=np.float32).reshape(1, 2, 3, 4)
TYPES = ["f2", "f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "?"]


def echoed(array, shape, dtype=np.float32):
    return outputs(echo(shape, dtype), "-i", saved(array))[0]


@pytest.mark.parametrize("code", TYPES)
def test_every_type_survives_in_fortran_order_and_big_endian(code):
    plain = PLAIN.astype(code)
    awkward = np.asfortranarray(plain.astype(">" + code))
    assert_array_equal(echoed(awkward, plain.shape, code), plain, strict=True)


@pytest.mark.parametrize(
    "array",
    [PLAIN[0], PLAIN.astype("f8"), PLAIN.astype("i8"), np.asfortranarray(PLAIN[0].astype(">f2"))],
    ids=["no batch axis", "float64", "int64", "all at once"],
)
def test_other_forms_give_the_plain_result(array):
    assert_array_equal(echoed(array, PLAIN.shape), PLAIN, strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_version_is_read(version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, PLAIN, version)
    assert_array_equal(outputs(echo(PLAIN.shape), "-i", "x.npy")[0], PLAIN)


@pytest.mark.parametrize("shape", [(), (5,), (0,), (2, 0, 3), (1,) * 8])
def test_scalars_vectors_and_empty_arrays_keep_their_shape(shape):
    array = np.full(shape, 2.5, np.float32)
    assert_array_equal(echoed(array, shape), array, strict=True)
    assert (Path("out/output_0.npy").stat().st_size - array.nbytes) % 64 == 0


@pytest.mark.parametrize(
    ("values", "dtype"),
    [([-3.0, 2.0**40], "i8"), ([2**63 - 1], "u8"), ([0, 1], "?"), ([np.inf, np.nan, 0.1], "f4")],
)
def test_values_that_fit_are_converted(values, dtype):
    assert_array_equal(echoed(values, [len(values)], dtype), np.array(values, dtype), strict=True)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1.5, "i4"),
        (np.nan, "i4"),
        (2.0**63, "i8"),
        (256, "u1"),
        (-1, "u8"),
        (2**63, "i8"),
        (2**53 + 1, "f8"),
        (2, "?"),
        (1e300, "f4"),
        (70000.0, "f2"),
    ],
)
def test_nothing_wraps_or_is_truncated(value, dtype):
    array = np.array([value, value])
    array[0] = 0
    message = error("run", echo([2], dtype), "-i", saved(array))
    assert f"at element 1, but input 'x' takes {np.dtype(dtype).name} [2]" in message
    assert message.split()[3] in (str(value), f"{value:g}")


def test_floats_are_quantised():
    stored = np.random.default_rng(1).integers(-128, 128, (1, 16, 16, 1), dtype=np.int8)
    (port,) = parsed("explain", MODEL)["inputs"]
    real = (stored.astype(np.float64) - port["zero_point"] - 0.3) * port["scale"]
    assert_array_equal(outputs(MODEL, "-i", saved(real)), outputs(MODEL, "-i", saved(stored)))


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.uint8(1), "or stored ones as int8"),
        (np.nan, "nan at element 0"),
        (200.0, "values from 200 to 200, but the model is quantised for 0 to 1"),
    ],
)
def test_a_quantised_input_refuses_what_is_ambiguous(value, cause):
    assert cause in error("run", MODEL, "-i", saved(np.full((16, 16, 1), value)))


def test_a_wrong_shape_names_file_tensor_found_and_expected():
    assert error("run", echo([1, "n", 4]), "-i", saved(np.zeros((1, 2, 5)))) == (
        "lamina: 'x.npy' holds float64 [1, 2, 5], but input 'x' takes float32 [1, ?, 4]\n"
    )


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{}, []], object), "pickled Python objects"),
        (np.zeros(2, [("a", "f4"), ("b", "i4")]), "structured array"),
        (np.zeros(2, "c8"), "complex numbers"),
        (np.array(["a", "b"]), "strings"),
        (np.zeros(2, "M8[s]"), "dates or times"),
        (np.zeros(2, "V2"), "dtype 'V2'"),
        (np.zeros((1,) * 9, "f4"), "8"),
    ],
)
def test_arrays_of_other_things_are_named(array, cause):
    message = error("run", echo([2]), "-i", saved(array))
    assert "'x.npy'" in message and cause in message


def test_other_containers_are_named():
    model = echo([2])
    np.savez("x.npz", x=PLAIN)
    Path("x.pkl").write_bytes(pickle.dumps(PLAIN))
    Path("x.csv").write_text("1,2\n")
    assert ".npz or zip archive" in error("run", model, "-i", "x.npz")
    assert "Python pickle" in error("run", model, "-i", "x.pkl")
    assert "none of them" in error("run", model, "-i", "x.csv")


@pytest.mark.parametrize("size", [1, 6, 9, 10, 50, 128, 223])
def test_a_truncated_file_says_so(size):
    Path("cut.npy").write_bytes(Path(saved(PLAIN)).read_bytes()[:size])
    assert "'cut.npy': it is truncated" in error("run", echo(PLAIN.shape), "-i", "cut.npy")


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("'shape': (1099511627776,)}", "truncated"),
        ("'shape': (4294967296, 4294967296)}", "4294967296"),
        ("'shape': (99999999999999999999,)}", "an extent"),
        ("'shape': (-1,)}", "an extent"),
        ("'shape': (1,)}", "more than one array's data"),
        ("'shape': (2,", "damaged"),
        ("'shape", "damaged"),
        ("'strides': 1}", "unknown key 'strides'"),
        ("}", "lacks"),
    ],
)
def test_absurd_headers_are_refused(rest, cause):
    header = f"{{'descr': '<f4', 'fortran_order': False, {rest}".encode()
    Path("x.npy").write_bytes(b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header + bytes(8))
    assert cause in error("run", echo([2]), "-i", "x.npy")
