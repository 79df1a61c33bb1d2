"""A model that keeps one token computes only that one, whatever the length."""

import numpy as np
import onnxruntime
import pytest
from onnx import numpy_helper, parser

import lamina

PICKS = {
    "first": "y = Gather<axis = 1>(sum, zero)",
    "last": "y = Gather<axis = 1>(sum, minus_one)",
    "last, as a slice": "y = Slice(sum, minus_ones, far, ones)",
}


def model(pick):
    built = parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        graph (float[batch, length, 8] x) => (y)
        <int64 zero = {{0}}, int64 minus_one = {{-1}}, int64[1] minus_ones = {{-1}},
         int64[1] far = {{9223372036854775807}}, int64[1] ones = {{1}}>
        {{
            hidden = MatMul(x, weights)
            bent = Relu(hidden)
            sum = Add(bent, x)
            {pick}
        }}""")
    weights = np.random.default_rng(0).standard_normal((8, 8), np.float32)
    built.graph.initializer.append(numpy_helper.from_array(weights, "weights"))
    return built.SerializeToString()


@pytest.mark.parametrize("pick", PICKS)
def test_one_token_of_any_length(pick):
    data = model(PICKS[pick])
    session, peer = lamina.load(data), onnxruntime.InferenceSession(data)
    for length in (50, 1, 7):
        x = np.random.default_rng(length).standard_normal((2, length, 8), np.float32)
        np.testing.assert_allclose(session.run(x)[0], peer.run(None, {"x": x})[0], atol=1e-5)
    report = session.explain()
    assert sum(layer.macs for layer in report.layers) == 2 * 8 * 8
