"""Operators before opset 9. ONNX Runtime starts at opset 7, so older results are NumPy's."""

import numpy as np
import pytest
from onnx_models import assert_matches, assert_outputs, floats, ints, load, model, node

import lamina

# With equal extents, lining up the wrong axes gives no error.
X = floats(3, 3, 3, 3)
ROW = floats(3)
STATISTICS = [np.abs(floats(3, seed=seed)) for seed in range(4)]


def single(op, opset, x, *constants, outputs=("y",), **attributes):
    named = {f"c{i}": value for i, value in enumerate(constants)}
    return model([node(op, ["x", *named], outputs, **attributes)], {"x": x}, outputs, named, opset)


def assert_gives(expected, op, opset, x, *constants, **attributes):
    proto = single(op, opset, x, *constants, **attributes)
    for options in {}, {"backends": "CpuRef", "simplify": False}:
        assert_outputs(load(proto, **options).run(x)[:1], [expected])


def channels(vector):
    return vector.reshape(-1, 1, 1)


@pytest.mark.parametrize(
    ("op", "function", "prepare"),
    [
        ("Add", np.add, np.asarray),
        ("Sub", np.subtract, np.asarray),
        ("Mul", np.multiply, np.asarray),
        ("Div", np.divide, np.asarray),
        ("Pow", np.power, np.abs),
        ("Less", np.less, np.asarray),
        ("Greater", np.greater, np.asarray),
        ("Equal", np.equal, np.int32),
        ("And", np.logical_and, np.signbit),
        ("Or", np.logical_or, np.signbit),
        ("Xor", np.logical_xor, np.signbit),
    ],
)
def test_broadcasting_starts_at_an_axis(op, function, prepare):
    a, b = prepare(X), prepare(floats(3, 3))
    assert_gives(function(a, b), op, 6, a, b, broadcast=1)
    for axis in range(3):
        lined_up = b.reshape(3, 3, *[1] * (2 - axis))
        assert_gives(function(a, lined_up), op, 6, a, b, broadcast=1, axis=axis)


def test_prelu_has_a_slope_for_each_channel_until_opset_7():
    assert_gives(np.where(X < 0, X * channels(ROW), X), "PRelu", 6, X, ROW)
    assert_gives(np.where(X < 0, X * ROW[0], X), "PRelu", 6, X, ROW[:1])
    assert_gives(np.where(X < 0, X * ROW, X), "PRelu", 7, X, ROW)


def test_parameters_in_their_first_forms():
    assert_gives(X.astype(np.float64), "Cast", 5, X, to="DOUBLE")
    assert_gives(np.concatenate([X, X], 1), "Concat", 3, X, X)
    assert_gives(X.reshape(3, 27), "Reshape", 4, X, shape=[0, -1], consumed_inputs=[0])
    assert_gives(np.tile(X, (1, 1, 2, 1)), "Tile", 5, X, np.float32(2), np.float32(2))
    assert_gives(X[:, :1], "Split", 1, X, np.float32([1, 2]), axis=1, outputs=["y", "z"])
    larger = X.repeat(2, 2).repeat(3, 3)
    assert_gives(larger, "Upsample", 6, X, height_scale=2.0, width_scale=3.0)
    norms = (np.abs(X) ** 1.5).sum((2, 3), keepdims=True) ** (1 / 1.5)
    assert_gives(norms, "GlobalLpPool", 1, X, p=1.5)
    assert_gives(norms, "LpPool", 1, X, p=1.5, kernel_shape=[3, 3])
    assert_gives(X[0, 0] @ X[1, 1] + ROW, "Gemm", 6, X[0, 0], X[1, 1], ROW, broadcast=1)


def test_selus_first_constants_had_fewer_digits():
    (y,) = load(single("Selu", 5, np.float32([-100]))).run(np.float32([-100]))
    np.testing.assert_allclose(y, [-1.6732 * 1.0507], rtol=1e-6)


def test_test_mode():
    assert_gives(X, "Dropout", 6, X, is_test=1)
    scale, bias, mean, variance = map(channels, STATISTICS)
    normalized = (X - mean) / np.sqrt(variance + 1e-5) * scale + bias
    for spatial in 0, 1:
        assert_gives(
            normalized, "BatchNormalization", 6, X, *STATISTICS, is_test=1, spatial=spatial
        )


@pytest.mark.parametrize(
    ("op", "constants", "attributes"),
    [
        ("Affine", [], {"alpha": 2.0, "beta": 0.5}),
        ("BatchNormalization", [np.abs(X[i % 3]) + i for i in range(4)], {"spatial": 0}),
        ("Crop", [], {"border": [1, 0, 0, 2]}),
        ("Crop", [], {"border": [0, 1, 0, 0], "scale": [1, 2]}),
        ("DynamicSlice", [ints(1), ints(9), ints(2)], {}),
        ("ImageScaler", [], {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        ("MeanVarianceNormalization", [], {}),
        ("MeanVarianceNormalization", [], {"across_channels": 1}),
        ("MeanVarianceNormalization", [], {"normalize_variance": 0}),
        ("ParametricSoftplus", [], {"alpha": 2.0, "beta": 0.5}),
        ("Scale", [], {"scale": 3.0}),
        ("ScaledTanh", [], {"alpha": 2.0, "beta": 0.5}),
    ],
)
def test_forms_that_were_withdrawn_match_onnx_runtime(op, constants, attributes):
    assert_matches(single(op, 8, X, *constants, **attributes), {"x": X})


@pytest.mark.parametrize(
    ("op", "opset", "constants", "attributes", "reason"),
    [
        ("Dropout", 6, [], {}, "'is_test' is 0"),
        ("BatchNormalization", 6, STATISTICS, {}, "'is_test' is 0"),
        ("Pad", 1, [], {"paddings": [1] * 8}, "'paddings'"),
        (
            "Upsample",
            6,
            [],
            {"height_scale": 2.0, "width_scale": 2.0, "mode": "bilinear"},
            "'mode'",
        ),
    ],
)
def test_training_and_unclear_forms_are_refused(op, opset, constants, attributes, reason):
    with pytest.raises(lamina.UnsupportedModel, match=f"{op}: attribute {reason}"):
        load(single(op, opset, X, *constants, **attributes))


def test_operands_that_old_broadcasting_cannot_fit_are_errors():
    with pytest.raises(lamina.InvalidModel, match=r"'y'.*\[3, 3\] does not fit .* from axis 3"):
        load(single("Add", 6, X, floats(3, 3), broadcast=1, axis=3))
    with pytest.raises(lamina.InvalidModel, match=r"'y'.*cannot broadcast \[3, 3\] to \[3\]"):
        load(single("Add", 6, ROW, floats(3, 3), broadcast=1))
