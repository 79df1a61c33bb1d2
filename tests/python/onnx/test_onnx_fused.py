"""The operators that ONNX Runtime's optimiser makes of a layer and its neighbours."""

import numpy as np
import pytest
from onnx_models import (
    assert_matches,
    assert_outputs,
    floats,
    free_model,
    load,
    microsoft,
    model,
    node,
    oracle,
)

import lamina

SHAPES = [(2, 5), (1, 1), (3, 8)]
TOKEN_AXES = {0: "batch", 1: "tokens"}


def check_on_tokens(nodes, feed_for, outputs=("y",), constants=None):
    feeds = [feed_for(*shape) for shape in SHAPES]
    proto = free_model(nodes, feeds[0], dict.fromkeys(feeds[0], TOKEN_AXES), outputs, constants)
    assert not assert_matches(proto, *feeds).explain().simplified_for_each_shape


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes"),
    [
        ("Gelu", ["x"], {}),
        ("BiasGelu", ["x", "bias"], {}),
        ("FastGelu", ["x"], {}),
        ("FastGelu", ["x", "bias"], {}),
        ("QuickGelu", ["x"], {}),
        ("QuickGelu", ["x"], {"alpha": 1.0}),
    ],
)
def test_gelus(operator, inputs, attributes):
    nodes = [microsoft(operator, inputs, ["y"], **attributes)]
    check_on_tokens(nodes, lambda *shape: {"x": floats(*shape, 9)}, constants={"bias": floats(9)})


PARAMETERS = {name: floats(12, seed=seed) for seed, name in enumerate(["gamma", "beta", "bias"])}


@pytest.mark.parametrize(
    ("operator", "parameters"),
    [
        ("SkipLayerNormalization", ["gamma"]),
        ("SkipLayerNormalization", ["gamma", "beta", "bias"]),
        ("SkipSimplifiedLayerNormalization", ["gamma"]),
        ("SkipSimplifiedLayerNormalization", ["gamma", "bias"]),
    ],
)
def test_normalisations_of_a_residual(operator, parameters):
    def feed_for(*shape):
        return {"x": floats(*shape, 12), "skip": floats(*shape, 12, seed=1)}

    nodes = [microsoft(operator, ["x", "skip", *parameters], ["y", "", "", "sum"], epsilon=0.1)]
    check_on_tokens(nodes, feed_for, ["y", "sum"], PARAMETERS)


@pytest.mark.parametrize("axis", [-1, 1])
def test_simplified_layer_normalisation(axis):
    feed = {"x": floats(2, 5, 12)}
    nodes = [node("SimplifiedLayerNormalization", ["x", "gamma"], ["y", "inverse"], axis=axis)]
    constants = {"gamma": floats(*feed["x"].shape[axis:])}
    assert_matches(model(nodes, feed, ["y", "inverse"], constants), feed)


def word_feed(*shape):
    rng = np.random.default_rng(shape)
    mask = np.arange(shape[1]) <= np.arange(shape[0])[:, None]
    feed = {"words": rng.integers(20, size=shape), "segments": rng.integers(2, size=shape)}
    feed |= {"mask": mask, "positions": rng.integers(8, size=shape)}
    return {name: x.astype(np.int32) for name, x in feed.items()}


EMBEDDINGS = {"word": floats(20, 12), "position": floats(8, 12), "segment": floats(2, 12)}


@pytest.mark.parametrize(
    "inputs",
    [
        ["words", "segments", "word", "position", "segment", "gamma", "beta", "mask"],
        ["words", "", "word", "position", "", "gamma", "beta", "", "positions"],
    ],
)
def test_embeddings(inputs):
    outputs = ["y", "counts", "sum"]
    nodes = [microsoft("EmbedLayerNormalization", inputs, outputs, epsilon=0.01)]
    check_on_tokens(nodes, word_feed, outputs, EMBEDDINGS | PARAMETERS)


def test_quantised_embeddings():
    reals = EMBEDDINGS | {name: PARAMETERS[name] for name in ("gamma", "beta")}
    constants = {name: (x * 30 + 128).clip(0, 255).astype(np.uint8) for name, x in reals.items()}
    scales = {f"{name}_scale": np.float32(0.01 * (i + 1)) for i, name in enumerate(reals)}
    zeros = {f"{name}_zero": np.uint8(120 + 3 * i) for i, name in enumerate(reals)}
    inputs = ["words", "segments", *reals, "mask", *scales, *zeros]
    nodes = [microsoft("QEmbedLayerNormalization", inputs, ["y", "counts"])]
    check_on_tokens(nodes, word_feed, ["y", "counts"], constants | scales | zeros)


@pytest.mark.parametrize(
    ("a", "b", "attributes"),
    [
        ((2, 3, 4), (4, 5), {"alpha": 0.5}),
        ((2, 4, 3), (2, 5, 4), {"transA": 1, "transB": 1}),
        ((3, 2, 6, 4), (4, 2, 6, 5), {"transBatchA": 1, "transBatchB": 1}),
        ((4, 2, 3), (2, 4, 5), {"transBatchA": 1, "transA": 1}),
        ((4,), (5, 4), {"transA": 1, "transB": 1}),
    ],
)
def test_products_of_transposes(a, b, attributes):
    feed = {"a": floats(*a), "b": floats(*b)}
    assert_matches(model([microsoft("FusedMatMul", "ab", ["y"], **attributes)], feed), feed)


@pytest.mark.parametrize("inputs", ["xw", "xwbz"])
@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("LeakyRelu", [0.3]),
        ("Clip", [-0.5, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
def test_convolutions_with_an_activation(inputs, activation, parameters):
    feed = {"x": floats(1, 3, 6, 5), "z": floats(1, 4, 6, 5)}
    attributes = {"activation": activation, "activation_params": parameters, "pads": [1] * 4}
    nodes = [microsoft("FusedConv", inputs, ["y"], **attributes)]
    assert_matches(model(nodes, feed, constants={"w": floats(4, 3, 3, 3), "b": floats(4)}), feed)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", {}),
        ("Softsign", {}),
        ("LeakyRelu", {"alpha": 0.2}),
        ("Selu", {"alpha": 1.5, "gamma": 0.9}),
        ("HardSigmoid", {"alpha": 0.1, "beta": 0.3}),
    ],
)
def test_dense_layers_with_an_activation(activation, parameters):
    feed = {"x": floats(3, 7)}
    attributes = {f"activation_{name}": value for name, value in parameters.items()}
    nodes = [microsoft("FusedGemm", "xwb", ["y"], activation=activation, transB=1, **attributes)]
    assert_matches(model(nodes, feed, constants={"w": floats(5, 7), "b": floats(5)}), feed)


def test_an_unknown_activation_is_refused():
    feed = {"x": floats(3, 3)}
    with pytest.raises(lamina.UnsupportedModel, match="'activation' is 'Softmax'"):
        load(model([microsoft("FusedGemm", "xx", ["y"], activation="Softmax")], feed)).run(feed)


def test_a_residual_in_half_precision_keeps_its_type():
    feed = {name: floats(2, 5, 12, seed=ord(name)).astype(np.float16) for name in "xs"}
    outputs = ["y", "", "", "sum"]
    nodes = [microsoft("SkipSimplifiedLayerNormalization", [*feed, "gamma"], outputs)]
    proto = model(nodes, feed, ["y", "sum"], {"gamma": PARAMETERS["gamma"].astype(np.float16)})
    found, expected = load(proto).run(feed), oracle(proto, feed)
    assert_outputs(found[1:], expected[1:])
    np.testing.assert_allclose(found[0], expected[0], rtol=2**-10, strict=True)
