"""CpuAcc's own approximations and conversions, swept over their whole range."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from one_layer import assert_matches_reference, graph_of, instruction_sets, load

import lamina
from lamina import Activation, ElementwiseUnary, Quantization

TINY = float(np.finfo(np.float32).tiny)
erf = np.vectorize(math.erf)
erfc = np.vectorize(math.erfc)


def sweep():
    """Floats of every exponent, then many where the functions bend, then the special ones."""
    spread = np.arange(1 << 23, 0x7F800000, 40009, dtype=np.uint32).view(np.float32)
    dense = np.concatenate([np.linspace(0, 6, 40001), np.linspace(6, 110, 20001)])
    sizes = np.concatenate([spread, dense, [np.inf]]).astype(np.float32)
    return np.concatenate([sizes, -sizes, np.float32([np.nan])])


def results(layer, x):
    graph = graph_of(layer, [x])
    return [load(graph, instruction_set).run(x)[0] for instruction_set in instruction_sets()]


@pytest.mark.parametrize(
    ("layer", "function"),
    [
        (ElementwiseUnary("Exp"), np.exp),
        (ElementwiseUnary("Log"), np.log),
        (ElementwiseUnary("Erf"), erf),
        (ElementwiseUnary("Sin"), np.sin),
        (ElementwiseUnary("Cos"), np.cos),
        (ElementwiseUnary("Tan"), np.tan),
        (ElementwiseUnary("Asin"), np.arcsin),
        (ElementwiseUnary("Acos"), np.arccos),
        (ElementwiseUnary("Atan"), np.arctan),
        (ElementwiseUnary("Sinh"), np.sinh),
        (ElementwiseUnary("Cosh"), np.cosh),
        (ElementwiseUnary("Asinh"), np.arcsinh),
        (ElementwiseUnary("Acosh"), np.arccosh),
        (ElementwiseUnary("Atanh"), np.arctanh),
        (Activation("Tanh"), np.tanh),
        (Activation("Sigmoid"), lambda x: 1 / (1 + np.exp(-x))),
        (Activation("Softplus"), lambda x: np.logaddexp(x, 0)),
        (Activation("Elu", 1), lambda x: np.where(x > 0, x, np.expm1(x))),
    ],
    ids=lambda value: str(value) if isinstance(value, lamina.Layer) else "",
)
def test_functions_are_within_four_ulp(layer, function):
    x = sweep()
    with np.errstate(all="ignore"):
        exact = function(x.astype(np.float64))
        rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    # A result that is about as small as a denormal may be flushed.
    allowed = np.maximum(4 * np.spacing(abs(rounded[finite])), TINY * (abs(exact[finite]) < TINY))
    for y in results(layer, x):
        assert_array_equal(y[~finite], rounded[~finite])
        excess = abs(y[finite] - exact[finite]) / allowed
        assert excess.max() <= 1, f"at {x[finite][excess.argmax()]}"


@pytest.mark.parametrize("name", ["Sin", "Cos", "Tan"])
def test_circular_functions_stay_accurate_beside_every_right_angle(name):
    x = (np.arange(700_000) * np.pi / 2).astype(np.float32)
    exact = getattr(np, name.lower())(x.astype(np.float64))
    for y in results(ElementwiseUnary(name), x):
        assert (abs(y - exact) <= 4 * np.spacing(abs(exact).astype(np.float32))).all()


@pytest.mark.parametrize(
    ("name", "function"),
    [("Exp", np.exp), ("Log", np.log), ("Sin", np.sin), ("Cos", np.cos), ("Tanh", np.tanh)],
)
def test_float64_functions_are_within_four_ulp(name, function):
    x = np.concatenate([sweep() * np.float64(1 + 2**-30), np.arange(30_000) * np.pi / 2])
    with np.errstate(all="ignore"):
        exact = function(x)
    finite = np.isfinite(exact)
    for y in results(Activation(name) if name == "Tanh" else ElementwiseUnary(name), x):
        assert_array_equal(y[~finite], exact[~finite])
        excess = abs(y[finite] - exact[finite]) / (4 * np.spacing(abs(exact[finite])))
        assert excess.max() <= 1, f"at {x[finite][excess.argmax()]}"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "function", "ulp"),
    [
        ("Power", np.power, 1),
        ("Atan2", np.arctan2, 4),
        ("Mod", np.fmod, 0),
        ("FloorMod", np.mod, 0),
    ],
)
def test_functions_of_two_arguments(name, function, ulp, dtype):
    values = np.concatenate(
        [sweep()[::600], np.arange(-6, 6, 0.25), [-0.0, np.inf, -np.inf, np.nan]]
    )
    a, b = values.astype(dtype)[:, None], values.astype(dtype)
    with np.errstate(all="ignore"):
        exact = function(a.astype(np.float64), b.astype(np.float64)).astype(dtype)
    finite = np.isfinite(exact)
    graph = graph_of(lamina.ElementwiseBinary(name), [a, b])
    for instruction_set in instruction_sets():
        y = load(graph, instruction_set).run([a, b])[0]
        assert_array_equal(y[~finite], exact[~finite])
        assert (abs(y[finite] - exact[finite]) <= ulp * np.spacing(abs(exact[finite]))).all()


@pytest.mark.parametrize("seed", range(8))
def test_quantising_rounds_as_a_division_does_beside_every_tie(seed):
    # A scale whose bits are all ones has the least exact reciprocal.
    fraction = np.random.default_rng(seed).uniform(1, 2) if seed else 2 - 2**-23
    scale = np.float32(fraction * 4.0 ** (seed - 6))
    ties = ((np.arange(-32770, 32770) + 0.5) * scale).astype(np.float32)
    x = (ties.view(np.int32) + np.arange(-2, 3, dtype=np.int32)[:, None]).view(np.float32)
    expected = np.clip(np.rint(x / scale) + 5, -32768, 32767)
    for y in results(lamina.Quantize(np.int16, Quantization(float(scale), 5)), x):
        assert_array_equal(y, expected)


def test_gelu_is_within_two_ulp_of_its_argument():
    x = sweep()
    x = x[np.isfinite(x)]
    exact = x * erfc(x.astype(np.float64) / -math.sqrt(2)) / 2
    allowed = 2 * np.spacing(np.minimum(abs(x), np.maximum(x, 8))) + TINY
    for y in results(Activation("Gelu"), x):
        assert (abs(y - exact) <= allowed).all()


@pytest.mark.parametrize("rows", [1, 40])
def test_log_softmax_keeps_a_clear_winner_below_zero(rows):
    x = np.tile(np.float32([0, -18, -18]), (rows, 1))
    for y in results(lamina.LogSoftmax(), x):
        assert_allclose(y[:, 0], -2 * math.exp(-18), 1e-6)


def test_every_float16_widens_exactly():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    for y in results(lamina.ConvertFp16ToFp32(), halves):
        assert_array_equal(y, halves.astype(np.float32))
        assert_array_equal(np.signbit(y), np.signbit(halves))


def test_floats_narrow_to_the_nearest_even_float16():
    halves = np.append(np.arange(0x7C00, dtype=np.uint16).view(np.float16), np.float32(65536))
    ties = (halves[:-1] + halves[1:]) / 2
    sizes = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    x = np.concatenate([sizes, -sizes, sweep()]).astype(np.float32)
    with np.errstate(over="ignore"):
        expected = x.astype(np.float16)
    for y in results(lamina.ConvertFp32ToFp16(), x):
        assert_array_equal(y, expected)


@pytest.mark.parametrize("cell_exponent", range(-15, -8))
def test_integer_lstm_gates_take_every_value(cell_exponent):
    cells = 16
    high, low = np.divmod(np.arange(-2048, 2048), 16)
    # With these scales a gate's sum is its Q3.12 value: 256 * high + 16 * low + the cell's index.
    x = np.stack([high] * 4 + [low], axis=1).astype(np.int8)
    weights = np.tile(np.int8([64, 64, 64, 64, 16]), (cells, 1))
    cell = np.random.default_rng(1).permutation(1 << 16).astype(np.int16).reshape(-1, cells)
    inputs = [x, np.zeros(cell.shape, np.int8), cell]
    parameters = [weights] * 4 + [np.zeros((cells, cells), np.int8)] * 4
    parameters += [np.arange(cells, dtype=np.int32)] * 4
    unit = Quantization(2**-6)
    scales = [unit, Quantization(2**-7), Quantization(2.0**cell_exponent), *[unit] * 8]
    graph = graph_of(lamina.QLstm(), inputs + parameters, scales, constants_from=3)
    assert_matches_reference(graph, inputs)
