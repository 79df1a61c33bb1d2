from itertools import product

import numpy as np

from tools.tflite_builder import Scales, constant, result, variable

from .common import (
    F32,
    I32,
    NONE,
    Q8,
    Q16,
    RELU,
    RELU6,
    TANH,
    case,
    data,
    family,
    fixed,
    like,
    out,
    symmetric,
)

SAMPLES, STEPS, INPUTS, CELLS = 2, 4, 5, 6
FLAGS = (False, True)
# An error of 8-bit data feeds back through the state.
HYBRID = {"relative": 0.05}


def floats(rng, *shape):
    return fixed(data(rng, F32, shape, -0.7, 0.7))


def int8_matrix(rng, *shape):
    return symmetric(rng, shape, magnitude=0.7)


def lstm_parameters(rng, matrix, vector, bias, coupled, peephole, projected):
    """An LSTM's inputs 1 to 17. `projected` is the size of the projection, if there is one."""

    def gates(make, *shape, count=4):
        return [None if coupled and gate == 0 else make(rng, *shape) for gate in range(count)]

    outputs = projected or CELLS
    projection = [matrix(rng, outputs, CELLS), bias(rng, outputs)]
    return [
        *gates(matrix, CELLS, INPUTS),
        *gates(matrix, CELLS, outputs),
        *(gates(vector, CELLS, count=3) if peephole else [None] * 3),
        *gates(bias, CELLS),
        *(projection if projected else [None] * 2),
    ]


def norm_weights(rng, vector, coupled):
    return [None if coupled and gate == 0 else vector(rng, CELLS) for gate in range(4)]


def float_states(projected):
    return [variable(F32, (SAMPLES, projected or CELLS)), variable(F32, (SAMPLES, CELLS))]


def sequence_shape(time_major):
    return (STEPS, SAMPLES, INPUTS) if time_major else (SAMPLES, STEPS, INPUTS)


def lstm_operators(options):
    """Each operator's name, input shape and options."""
    yield "LSTM", (SAMPLES, INPUTS), options
    for major in FLAGS:
        yield "UNIDIRECTIONAL_SEQUENCE_LSTM", sequence_shape(major), options | {"time_major": major}


@family
def float_lstms(rng):
    for coupled, peephole, projected, norm in product(FLAGS, FLAGS, (None, 3), FLAGS):
        inputs = lstm_parameters(rng, floats, floats, floats, coupled, peephole, projected)
        inputs += float_states(projected) + (norm_weights(rng, floats, coupled) if norm else [])
        options = {
            # Without an activation, LiteRT reads a buffer that it has not written.
            "fused_activation_function": rng.choice([TANH, TANH, RELU, RELU6]),
            "cell_clip": rng.choice([0, 0.8]),
            "proj_clip": rng.choice([0, 0.4]),
        }
        for name, shape, stated in lstm_operators(options):
            yield case(name, [data(rng, F32, shape, -2, 2), *inputs], out(F32), stated, runs=3)


@family
def hybrid_lstms(rng):
    inputs = lstm_parameters(rng, int8_matrix, int8_matrix, floats, False, True, 3)
    for name, shape, options in lstm_operators({"fused_activation_function": TANH}):
        x = data(rng, F32, shape, -2, 2)
        yield case(name, [x, *inputs, *float_states(3)], out(F32), options, runs=2, **HYBRID)


def int16_vector(rng, count):
    return symmetric(rng, (count,), kind=Q16)


def int32_bias(rng, count):
    return constant(rng.integers(-3000, 3000, count).astype(I32), Scales(1e-4))


@family
def integer_lstms(rng):
    for coupled, peephole, projected, norm in product(FLAGS, FLAGS, (None, 3), FLAGS):
        # LiteRT's integer peephole runs over as many cells as there are outputs.
        size = CELLS if projected and peephole else projected
        state = variable(Q8, (SAMPLES, size or CELLS), Scales(0.007, 3))
        inputs = lstm_parameters(
            rng, int8_matrix, int16_vector, int32_bias, coupled, peephole, size
        )
        inputs += [state, variable(Q16, (SAMPLES, CELLS), Scales(2.0 ** rng.integers(-14, -9)))]
        inputs += norm_weights(rng, int16_vector, coupled) if norm else [None] * 4
        hidden = Scales(0.008, -5) if projected else state.scales
        options = {
            "fused_activation_function": TANH,
            "cell_clip": rng.choice([0, 0.8]),
            "proj_clip": rng.choice([0, 0.4]),
        }
        for name, shape, stated in lstm_operators(options):
            between = [result(Q16, Scales(rng.uniform(2e-4, 4e-4)), (0,)) for _ in range(4)]
            between.append(result(Q8, hidden, (0,)))
            x = data(rng, Q8, shape, -2, 3)
            yield case(name, [x, *inputs], like(state), stated, between, runs=3, steps=0)


@family
def bidirectional_lstms(rng):
    # LiteRT overruns the states when it merges outputs that are not time-major.
    layouts = [(False, False), (True, False), (True, True)]
    for (time_major, merge), variant in product(layouts, FLAGS):
        projected = 3 if variant else None
        inputs = [data(rng, F32, sequence_shape(time_major), -2, 2)]
        for _ in range(2):
            inputs += lstm_parameters(rng, floats, floats, floats, variant, variant, projected)
        inputs += float_states(projected) + float_states(projected) + [None] * 9
        options = {
            "fused_activation_function": TANH,
            "time_major": time_major,
            "merge_outputs": merge,
        }
        results = [out(F32) for _ in range(1 if merge else 2)]
        yield case("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, results, options, runs=2)


def rnn_cell(rng, matrix=floats):
    weights = [matrix(rng, CELLS, INPUTS), matrix(rng, CELLS, CELLS), floats(rng, CELLS)]
    return [*weights, variable(F32, (SAMPLES, CELLS))]


@family
def rnns(rng):
    for activation in (NONE, RELU, RELU6, TANH):
        options = {"fused_activation_function": activation}
        x = data(rng, F32, (SAMPLES, INPUTS), -1, 1)
        yield case("RNN", [x, *rnn_cell(rng)], out(F32), options, runs=3)
        yield case("RNN", [x, *rnn_cell(rng, int8_matrix)], out(F32), options, runs=2, **HYBRID)
        for time_major, merge in product(FLAGS, FLAGS):
            inputs = [data(rng, F32, sequence_shape(time_major), -1, 1), *rnn_cell(rng)]
            stated = options | {"time_major": time_major}
            yield case("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, out(F32), stated, runs=2)
            inputs = [*inputs, *rnn_cell(rng), None, None, None]
            results = [out(F32) for _ in range(1 if merge else 2)]
            stated = stated | {"merge_outputs": merge}
            yield case("BIDIRECTIONAL_SEQUENCE_RNN", inputs, results, stated, runs=2)


@family
def svdf(rng):
    memory = 3
    for rank, activation in ((1, NONE), (2, RELU)):
        filters, options = CELLS * rank, {"rank": rank, "fused_activation_function": activation}
        x, state = data(rng, F32, (SAMPLES, INPUTS)), variable(F32, (SAMPLES, filters * memory))
        for matrix, bias, tolerance in (
            (floats, None, {}),
            (int8_matrix, floats(rng, CELLS), HYBRID),
        ):
            inputs = [x, matrix(rng, filters, INPUTS), matrix(rng, filters, memory), bias, state]
            yield case("SVDF", inputs, out(F32), options, runs=5, **tolerance)

    history, state = symmetric(rng, (filters, memory), kind=Q16), Scales(1e-3)
    bias = Scales(F32(state.scale) * np.asarray(history.scales.scale, F32))
    inputs = [
        data(rng, Q8, (SAMPLES, INPUTS), -1, 2),
        int8_matrix(rng, filters, INPUTS),
        history,
        constant(np.rint(rng.uniform(-1, 1, CELLS) / bias.scale).astype(I32), bias),
        variable(Q16, (SAMPLES, filters * memory), state),
    ]
    yield case("SVDF", inputs, out(Q8, -2, 3), options, runs=5)
