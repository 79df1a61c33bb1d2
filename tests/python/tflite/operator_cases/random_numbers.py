"""With a seed, Lamina draws the numbers that LiteRT does."""

import numpy as np
from tflite_oracle import OPTIMIZED

from tools.tflite_builder import fed, result

from .common import F32, I32, I64, case, data, family

SEEDS = {"seed": 87654321, "seed2": -(2**62) - 3}


@family
def random_floats(rng):
    for name in "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL":
        for shape in [3], [2, 5, 7], [1100]:
            yield case(name, [shape], result(F32), SEEDS, runs=3, kernels=OPTIMIZED)


@family
def multinomials(rng):
    for shape, samples, kind in ((3, 5), 7, I64), ((2, 1), 2, I32), ((2, 100), 90, I32):
        logits = data(rng, F32, shape)
        logits.values[:, 1::3] = -np.inf
        yield case("MULTINOMIAL", [logits, samples], result(kind), SEEDS, runs=2, kernels=OPTIMIZED)


@family
def bit_generators(rng):
    for algorithm, length in (0, 2), (1, 3), (2, 2):
        for kind, shape in (np.uint32, (3, 7)), (I64, (37,)):
            state = rng.integers(0, 2**64, length, np.uint64)
            state[1] = 2**32 - 2
            outputs = [result(np.uint64, shape=(length,)), result(kind, shape=shape)]
            options = {"algorithm": algorithm}
            yield case(
                "STABLEHLO_RNG_BIT_GENERATOR", [fed(state)], outputs, options, kernels=OPTIMIZED
            )
