"""Denormals, NaN, infinities and huge values, against ONNX Runtime."""

import numpy as np
import pytest
from one_layer import instruction_sets
from onnx_models import assert_matches, floats, ints, layer_types, load, model, node, oracle

LARGEST = np.finfo(np.float32).max
EPSILON = np.float32(1e-38)


def with_zeros(*shape):
    return np.maximum(floats(*shape), 0)


@pytest.mark.parametrize("epsilon", [1e-38, 1e-45])
@pytest.mark.parametrize("is_constant", [False, True])
def test_an_epsilon_guards_a_logarithm_and_a_quotient(epsilon, is_constant):
    nodes = [
        node("Add", ["x", "epsilon"], ["guarded"]),
        node("Log", ["guarded"], ["log"]),
        node("Div", ["x", "guarded"], ["quotient"]),
    ]
    constants = {"epsilon": np.float32(epsilon)}
    feeds = {"x": with_zeros(3, 20)}
    if is_constant:
        constants, feeds = constants | feeds, {}
    assert_matches(model(nodes, feeds, ["log", "quotient"], constants), feeds)


GUARDS = {
    "added": [node("MatMul", ["x", "w"], ["sum"]), node("Add", ["sum", "epsilon"], ["guarded"])],
    "as the bias": [node("Gemm", ["x", "w", "epsilons"], ["guarded"])],
    "after a ReLU": [
        node("Gemm", ["x", "w", "negative"], ["sum"]),
        node("Relu", ["sum"], ["positive"]),
        node("Add", ["positive", "epsilon"], ["guarded"]),
    ],
    "as a bound": [
        node("MatMul", ["x", "w"], ["sum"]),
        node("Clip", ["sum", "epsilon"], ["guarded"]),
    ],
}


@pytest.mark.parametrize("guard", GUARDS)
def test_an_epsilon_survives_fusion_with_a_product(guard):
    # A filter bank meets a frame of silence.
    feeds = {"x": with_zeros(4, 32) * np.float32([[1], [0], [1], [0]])}
    constants = {
        "w": abs(floats(32, 16)),
        "epsilon": EPSILON,
        "epsilons": np.full(16, EPSILON),
        "negative": np.full(16, -1, np.float32),
    }
    nodes = [*GUARDS[guard], node("Log", ["guarded"], ["y"])]
    assert_matches(model(nodes, feeds, constants=constants), feeds)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("outlier", [np.nan, np.inf, -LARGEST, 1e20, -9999])
@pytest.mark.parametrize(("channels", "side"), [(16, 33), (40, 12), (128, 7)])
def test_an_outlier_reaches_only_the_windows_that_hold_it(channels, side, outlier, threads):
    x = floats(1, channels, side, side)
    x[0, 3, 5, 2] = outlier
    weights = floats(channels, channels, 3, 3) / np.float32(3 * channels**0.5)
    nodes = [node("Conv", ["x", "w", "b"], ["y"], pads=[1] * 4)]
    proto = model(nodes, {"x": x}, constants={"w": weights, "b": floats(channels)})
    (expected,) = oracle(proto, {"x": x})
    is_touched = np.zeros(expected.shape, bool)
    is_touched[:, :, 4:7, 1:4] = True
    for name in instruction_sets():
        options = {"CpuAcc": {"InstructionSet": name}}
        session = load(proto, threads=threads, backend_options=options)
        (found,) = session.run([x])
        assert "winograd" in [workload.kernel for workload in session.explain().workloads]
        np.testing.assert_allclose(found[~is_touched], expected[~is_touched], rtol=0, atol=5e-5)
        scale = abs(outlier) if np.isfinite(outlier) else 1
        np.testing.assert_allclose(found[is_touched], expected[is_touched], 0, 1e-6 * scale)


@pytest.mark.parametrize("operator", ["Max", "Min"])
def test_an_extreme_of_two_keeps_a_nan_from_either(operator):
    feeds = {"a": floats(37), "b": floats(37, seed=1)}
    feeds["a"][[0, 20, 36]] = feeds["b"][[1, 20, 35]] = np.nan
    assert_matches(model([node(operator, ["a", "b"], ["y"])], feeds), feeds)


@pytest.mark.parametrize(("operator", "reduce"), [("ReduceMax", np.max), ("ReduceMin", np.min)])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_reduction_keeps_a_nan_wherever_it_lies(operator, reduce, axis):
    # ONNX Runtime's answer depends on the NaN's place, so the standard's own, NumPy's, decides.
    x = floats(40, 37)
    x[range(0, 37, 2), range(0, 37, 2)] = np.nan
    nodes = [node(operator, ["x"], ["y"], axes=[axis], keepdims=0)]
    np.testing.assert_array_equal(load(model(nodes, {"x": x})).run([x])[0], reduce(x, axis))


@pytest.mark.parametrize("backends", ["CpuRef", "CpuAcc"])
def test_attention_is_uniform_where_a_large_mask_covers_a_whole_row(backends):
    feeds = {name: floats(2, 4, 8, seed=seed) for seed, name in enumerate("qkv")}
    feeds["mask"] = np.float32([[-1e9], [0], [0], [0]]) * np.ones(4, np.float32)
    nodes = [
        node("Transpose", ["k"], ["keys"], perm=[0, 2, 1]),
        node("MatMul", ["q", "keys"], ["scores"]),
        node("Add", ["scores", "mask"], ["masked"]),
        node("Softmax", ["masked"], ["weights"]),
        node("MatMul", ["weights", "v"], ["y"]),
    ]
    session = load(model(nodes, feeds), backends=backends)
    assert "Attention" in layer_types(session)
    np.testing.assert_allclose(session.run(feeds)[0][:, 0], feeds["v"].mean(1), atol=1e-6)


@pytest.mark.parametrize(("bias", "fuses"), [(2**31 - 9, False), (-(2**31), False), (2**30, True)])
def test_a_qdq_product_is_fused_only_if_its_sum_cannot_wrap(bias, fuses):
    x = np.int8([[127] * 8, [-128] * 8])
    constants = {
        "w": np.full((8, 2), 127, np.int8),
        "b": ints(bias, 0).astype(np.int32),
        "one": np.float32(1),
        "small": np.float32(2**-25),
        "zero": np.int8(0),
    }
    nodes = [
        node("DequantizeLinear", ["x", "one"], ["real_x"]),
        node("DequantizeLinear", ["w", "small"], ["real_w"]),
        node("DequantizeLinear", ["b", "small"], ["real_b"]),
        node("Gemm", ["real_x", "real_w", "real_b"], ["sum"]),
        node("QuantizeLinear", ["sum", "one", "zero"], ["y"]),
    ]
    session = assert_matches(model(nodes, {"x": x}, constants=constants), {"x": x})
    assert ("Quantize" not in layer_types(session)) == fuses


def test_a_dead_channel_whose_bias_fills_int32_does_not_keep_its_layer_in_floats():
    x = np.int8([[127] * 8, [-128] * 8])
    constants = {
        "w": np.int8([[127, 3]] * 8),
        "b": np.int32([2**31 - 9, 5]),
        "one": np.float32(1),
        "scales": np.float32([2**-25, 2**-6]),
        "zero": np.int8(0),
    }
    nodes = [
        node("DequantizeLinear", ["x", "one"], ["real_x"]),
        node("DequantizeLinear", ["w", "scales"], ["real_w"], axis=1),
        node("DequantizeLinear", ["b", "scales"], ["real_b"], axis=0),
        node("Gemm", ["real_x", "real_w", "real_b"], ["sum"]),
        node("QuantizeLinear", ["sum", "one", "zero"], ["y"]),
    ]
    session = load(model(nodes, {"x": x}, constants=constants))
    # The first channel is 64 give or take 0.004, and the second (24 x + 5) / 64.
    assert session.run({"x": x})[0].tolist() == [[64, 48], [64, -48]]
    assert "Quantize" not in layer_types(session)


@pytest.mark.parametrize("is_linear", [0, 1])
@pytest.mark.parametrize("backend", ["CpuAcc", "CpuRef"])
def test_a_gru_keeps_its_state_beside_a_large_candidate(is_linear, backend):
    """The update gate is 1, so the new state is the old one."""
    attributes = {"activations": ["Sigmoid", "Relu"], "linear_before_reset": is_linear}
    gru = node("GRU", ["x", "w", "r", "", "", "h"], ["y"], hidden_size=1, **attributes)
    feed = {"x": np.float32([[[1e18]]]), "h": np.float32([[[0.25]]])}
    constants = {"w": np.ones((1, 3, 1), np.float32), "r": np.zeros((1, 3, 1), np.float32)}
    session = load(model([gru], feed, ["y"], constants), backends=backend)
    assert session.run(feed)[0].item() == 0.25
