import ml_dtypes
import numpy as np
import pytest
from api_models import floats, identity, sum_and_difference
from numpy.testing import assert_array_equal

import lamina
from lamina import DataType, InvalidArgument, Quantization, TensorInfo

INT8 = TensorInfo([4], "int8", Quantization(0.5, 3))


def echo(info, value):
    return lamina.load(identity(info)).run(value)[0]


class DLPackOnly:
    """Stands for another framework's tensor."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


@pytest.mark.parametrize(
    "arrange", [lambda a, b: [a, b], lambda a, b: (a, b), lambda a, b: {"b": b, "a": a}]
)
def test_inputs_go_by_position_or_name(arrange):
    outputs = lamina.load(sum_and_difference()).run(arrange(floats(5, 7), floats(1, 2)))
    assert_array_equal(outputs["difference"], [4, 5])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (floats(1, 2), r"each input of \['a', 'b'\], but got 1"),
        ({"a": floats(1, 2)}, r"input 'b' is missing; it takes float32 \[2\]"),
        ({"a": 1, "c": 2}, r"no input 'c'; the inputs are \['a', 'b'\]"),
        ([floats(1, 2), floats(1, 2, 3)], r"b.*\[3\].*\[2\]"),
        ([floats(1, 2), "text"], "input 'b' is <U4"),
        ([floats(1, 2), [[1], [2, 3]]], "input 'b' is not an array"),
        ([floats(1, 2), np.zeros([1] * 9, np.float32)], "9 axes"),
    ],
)
def test_a_wrong_input_is_named(inputs, message):
    with pytest.raises(InvalidArgument, match=message):
        lamina.load(sum_and_difference()).run(inputs)


@pytest.mark.parametrize("type", [type for type in DataType if not type.name.endswith("Int4")])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_every_type_goes_in_and_comes_out(type, shape):
    array = (np.arange(np.prod(shape)) + 1).reshape(shape).astype(type.dtype)
    assert_array_equal(echo(TensorInfo(shape, type), array), array, strict=True)


def misaligned(array):
    return np.frombuffer(b"?" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize("wrap", [lambda array: array, DLPackOnly])
@pytest.mark.parametrize(
    "view", [np.transpose, lambda a: a[::-1], lambda a: a[:, ::2], lambda a: a[1:, 1:]]
)
def test_strided_arrays_give_the_right_answer(view, wrap):
    array = view(np.arange(12, dtype=np.float32).reshape(3, 4))
    assert echo(TensorInfo([None, None]), wrap(array)).tolist() == array.tolist()


@pytest.mark.parametrize(
    "value",
    [
        misaligned(floats(2, 2)),
        floats(2, 2).astype(">f4"),
        np.broadcast_to(np.float32(2), [2]),
        np.array([2, 2], np.float64),
        np.array([2, 2], np.float16),
        np.array([2, 2], ml_dtypes.bfloat16),
        memoryview(floats(2, 2)),
        [2.0, 2.0],
        [2, 2],
        [[2, 2]],
    ],
)
def test_the_same_numbers_in_another_form_are_converted(value):
    assert_array_equal(echo(TensorInfo([2]), value), floats(2, 2), strict=True)


@pytest.mark.parametrize("wrap", [lambda array: array, DLPackOnly])
def test_a_contiguous_input_is_not_copied(wrap):
    a = floats(1, 1)
    session = lamina.load(sum_and_difference(), "CpuRef")
    # Only a run that reads the caller's memory can see a change made after its first workload.
    outputs = session.run([wrap(a), floats(0, 0)], observer=lambda _: a.fill(9))
    assert sorted(output[0] for output in outputs) == [1, 9]


def test_a_list_of_numbers_is_told_from_a_list_of_inputs_by_rank():
    assert echo(TensorInfo([1, 2]), [[1, 2]]).shape == (1, 2)
    assert echo(TensorInfo([1, 2]), [[[1, 2]]]).shape == (1, 2)
    assert echo(TensorInfo([]), [3.0]).shape == ()
    assert echo(TensorInfo([None], "int32"), []).shape == (0,)


def test_floats_for_a_quantised_input_are_quantised():
    # 0.25 / 0.5 is a tie, which goes to even.
    assert_array_equal(echo(INT8, [1.0, 0.25, -1000.0, 1000.0]), [5, 3, -128, 127])
    assert_array_equal(echo(INT8, np.array([1, 2, 3, 4], np.int8)), [1, 2, 3, 4])
    assert_array_equal(INT8.dequantize(np.array([5, 3, -128], np.int8)), [1, 0, -65.5])


UNIT = TensorInfo([400], "uint8", Quantization(1 / 255))
RAMP = np.linspace(0, 1, 400)


def spiked(background, count, value):
    return np.concatenate([np.full(count, value), background[count:]])


@pytest.mark.parametrize(
    ("info", "reals", "message"),
    [
        (UNIT, RAMP * 255, "'x' holds values from 0 to 255, but .* quantised for 0 to 1"),
        (UNIT, RAMP * 8, "from 0 to 8"),
        (UNIT, spiked(np.zeros(400), 8, 255), "from 0 to 255"),
        (UNIT, spiked(np.ones(400), 40, 255), "from 1 to 255"),
        (UNIT, np.full(400, np.inf), "from inf to inf"),
        (UNIT, spiked(RAMP, 1, np.nan).astype(np.float16), "nan at element 0"),
        (TensorInfo([400], "int8", Quantization(1, -128)), RAMP, "quantised for 0 to 255"),
        (
            TensorInfo([2, 2], "uint8", Quantization([1, 1 / 255], axis=1)),
            np.full((2, 2), 200.0),
            "quantised for 0 to 1",
        ),
    ],
)
def test_floats_on_another_scale_are_refused(info, reals, message):
    session = lamina.load(identity(info))
    for use in session.run, session.inputs[0].quantize:
        with pytest.raises(InvalidArgument, match=message):
            use(reals)


@pytest.mark.parametrize(
    "reals",
    [
        RAMP * 1.5 - 0.2,
        (RAMP - 0.485) / 0.229,
        np.full(400, -0.7),
        RAMP / 1000,
        spiked(RAMP, 8, 100),
        spiked(np.zeros(400), 2, -np.inf),
    ],
)
def test_floats_that_pass_the_range_slightly_or_rarely_are_clamped(reals):
    steps = np.rint(reals.astype(np.float32) / np.float32(1 / 255))
    assert_array_equal(echo(UNIT, reals), np.clip(steps, 0, 255))


def test_nan_has_no_stored_value():
    with pytest.raises(InvalidArgument, match="holds nan"):
        INT8.quantize([np.nan])


def test_per_axis_quantisation_follows_its_axis():
    info = TensorInfo([2, 2], "uint8", Quantization([1, 0.5], [0, 10], axis=1))
    assert_array_equal(info.quantize([[1, 1], [2, 2]]), [[1, 12], [2, 14]])
    with pytest.raises(InvalidArgument, match="2 scales along axis 1"):
        _ = info.quantization.scale


def test_integers_are_converted_when_they_fit():
    assert_array_equal(echo(TensorInfo([2], "int32"), np.array([-1, 2**31 - 1])), [-1, 2**31 - 1])


@pytest.mark.parametrize(
    ("info", "value", "message"),
    [
        (INT8, np.zeros(4, np.uint8), "is uint8.*real values as floats, or stored ones as int8"),
        (INT8, [1, 2, 3, 4], "real values as floats"),
        (TensorInfo([1]), np.zeros(1, np.uint8), r"is uint8, but the model takes float32 \[1\]"),
        (TensorInfo([1]), np.zeros(1, complex), "is complex128"),
        (TensorInfo([1]), [1e300], r"1e\+300, which does not fit float32"),
        (TensorInfo([1], "int32"), [1.5], "is float64"),
        (TensorInfo([1], "int32"), [2**31], "2147483648, which does not fit int32"),
        (TensorInfo([1], "uint64"), [-1], "-1, which does not fit uint64"),
        (TensorInfo([1], "bool"), [2], "is int64"),
    ],
)
def test_a_conversion_that_could_change_the_meaning_is_refused(info, value, message):
    with pytest.raises(InvalidArgument, match=message):
        echo(info, value)
