"""Products whose output has another type than their input.

LiteRT reads such an operator's input as if it had the output's type, so the formula is the oracle.
"""

import numpy as np
import pytest
from operator_cases.common import Q8, Q16, QU8, bias_for, data, out, weights_for

import lamina
from tools.tflite_builder import Graph, Op, serialize


def real(tensor):
    return (tensor.values.astype(float) - tensor.scales.zero_point) * tensor.scales.scale


@pytest.mark.parametrize("backends", [None, "CpuRef"])
@pytest.mark.parametrize("name", ["FULLY_CONNECTED", "BATCH_MATMUL"])
@pytest.mark.parametrize(("kind", "output"), [(Q8, Q16), (Q8, QU8), (Q16, Q8), (Q16, QU8)])
def test_the_output_is_the_real_product_rounded_once(kind, output, name, backends):
    rng = np.random.default_rng(0)
    x, weights, y = data(rng, kind, (3, 16)), weights_for(rng, kind, (5, 16)), out(output, -6, 7)
    sums, op = real(x) @ real(weights).T, Op(name, [x, weights], [y], {"adj_y": True})
    if name == "FULLY_CONNECTED":
        bias = bias_for(rng, x, weights, 5)
        sums, op = sums + real(bias), Op(name, [x, weights, bias], [y])
    limits = np.iinfo(output)
    wanted = np.clip(sums / y.scales.scale + y.scales.zero_point, limits.min, limits.max)
    (found,) = lamina.load(serialize(Graph([op])), backends).run([x.values])
    assert found.dtype == output
    np.testing.assert_allclose(found, wanted, rtol=0, atol=0.51)
