"""Recurrent layers."""

from typing import Any

import numpy as np

from bench.operators.entry import Array, Entries, Entry, codes, noise
from bench.operators.onnx_entry import Input, Stored, onnx
from bench.operators.tflite_entry import activations, tflite, tflite_graph
from tools.tflite_builder import Graph, Op, Scales, Tensor, constant, result, variable

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
# Steps, samples, inputs and units: a stream's one step, a small and a large layer, and a batch.
Size = tuple[int, int, int, int]
SIZES: list[Size] = [(1, 1, 64, 64), (50, 1, 16, 24), (64, 1, 512, 256), (20, 16, 64, 128)]
MIDDLE: Size = (32, 4, 40, 96)
TANH, RELU = 4, 1


def weights(*shape: int, seed: int = 0) -> Array:
    limit = shape[-1] ** -0.5
    return noise(shape, low=-limit, high=limit, seed=seed)


def lengths_of(size: Size) -> Array:
    return np.linspace(size[0], size[0] // 2, size[1]).astype(np.int32)


def onnx_layer(
    operator: str,
    size: Size,
    note: str = "",
    lengths: Input = None,
    dtype: type = np.float32,
    **attributes: Any,
) -> Entry:
    steps, samples, inputs, units = size
    sides, rows = 1 + (attributes.get("direction") == "bidirectional"), GATES[operator] * units
    shapes = (sides, rows, inputs), (sides, rows, units), (sides, 2 * rows)
    return onnx(
        operator,
        noise((steps, samples, inputs), dtype),
        *(Stored(weights(*shape, seed=seed).astype(dtype)) for seed, shape in enumerate(shapes)),
        lengths,
        note=f"to {units} {note}",
        outputs=2,
        tolerance=1e-3 if dtype == np.float32 else 1e-2,
        hidden_size=units,
        **attributes,
    )


def quantized_lstm(size: Size, note: str = "", lengths: Input = None) -> Entry:
    steps, samples, inputs, units = size
    scale = Stored(np.full(1, 0.01 * units**-0.5, np.float32)), Stored(np.zeros(1, np.int8))
    return onnx(
        "com.microsoft.DynamicQuantizeLSTM",
        noise((steps, samples, inputs)),
        *(Stored(codes((1, depth, 4 * units), np.int8) // 2) for depth in (inputs, units)),
        Stored(weights(1, 8 * units)),
        lengths,
        *[None] * 3,
        *scale * 2,
        note=f"to {units} {note}",
        tolerance=0.03,
        hidden_size=units,
    )


def onnx_entries() -> Entries:
    for operator in GATES:
        for size in SIZES:
            yield onnx_layer(operator, size)
        yield onnx_layer(operator, MIDDLE, "both ways", direction="bidirectional")
        yield onnx_layer(operator, MIDDLE, "lengths", lengths_of(MIDDLE), direction="reverse")
        yield onnx_layer(operator, MIDDLE, "clip", clip=0.9)
        yield onnx_layer(operator, MIDDLE, dtype=np.float16)
    for size in SIZES:
        yield onnx_layer("GRU", size, "linear before reset", linear_before_reset=1)
        yield quantized_lstm(size)
    yield quantized_lstm(MIDDLE, "lengths", lengths_of(MIDDLE))
    yield onnx_layer("LSTM", MIDDLE, "coupled", input_forget=1)
    yield onnx_layer("RNN", MIDDLE, "Relu", activations=["Relu"])
    hard = {"activation_alpha": [0.2], "activation_beta": [0.5]}
    for operator, rest in ("GRU", ["Tanh"]), ("LSTM", ["Tanh", "Tanh"]):
        attributes: dict[str, Any] = {"activations": ["HardSigmoid", *rest], **hard}
        yield onnx_layer(operator, MIDDLE, "HardSigmoid", **attributes)


def matrix(rows: int, depth: int, kind: str, seed: int = 0) -> Tensor:
    if kind == "float":
        return constant(weights(rows, depth, seed=seed))
    return constant(codes((rows, depth), np.int8, seed), Scales(depth**-0.5 / 127))


def rnn_cell(size: Size, kind: str) -> list[Any]:
    _, samples, inputs, units = size
    state = variable(np.float32, (samples, units))
    return [matrix(units, inputs, kind), matrix(units, units, kind, 1), weights(units), state]


def lstm_parameters(size: Size, kind: str) -> list[Any]:
    _, _, inputs, units = size
    matrices = [matrix(units, depth, kind, gate) for depth in (inputs, units) for gate in range(4)]
    bias = constant(np.zeros(units, np.int32), Scales(1e-4)) if kind == "int8" else weights(units)
    return [*matrices, *[None] * 3, *[bias] * 4, None, None]


def lstm_states(size: Size, count: int = 2) -> list[Tensor]:
    return [variable(np.float32, (size[1], size[3])) for _ in range(count)]


def float_layers(size: Size, kind: str) -> Entries:
    steps, samples, inputs, units = size
    x = activations((samples, inputs) if steps == 1 else (samples, steps, inputs))
    options: dict[str, Any] = {
        "note": f"to {units} {kind}",
        "tolerance": 1e-3 if kind == "float" else 0.05,
        "fused_activation_function": TANH,
    }
    prefix = "" if steps == 1 else "UNIDIRECTIONAL_SEQUENCE_"
    rnn, lstm = rnn_cell(size, kind), lstm_parameters(size, kind)
    yield tflite(prefix + "RNN", x, *rnn, **options)
    yield tflite(prefix + "LSTM", x, *lstm, *lstm_states(size), **options)
    if steps > 1 and kind == "float":
        x = activations((steps, samples, inputs))
        options |= {"merge_outputs": True, "time_major": True}
        other = rnn_cell(size, kind)
        yield tflite("BIDIRECTIONAL_SEQUENCE_RNN", x, *rnn, *other, *[None] * 3, **options)
        both = *lstm, *lstm, *lstm_states(size, 4), *[None] * 9
        yield tflite("BIDIRECTIONAL_SEQUENCE_LSTM", x, *both, **options)


def integer_lstm(size: Size) -> Entry:
    steps, samples, inputs, units = size
    scales = Scales(1 / 128)
    op = Op(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        [
            activations((samples, steps, inputs), np.int8),
            *lstm_parameters(size, "int8"),
            variable(np.int8, (samples, units), scales),
            variable(np.int16, (samples, units), Scales(2**-11)),
            *[None] * 4,
        ],
        [result(np.int8, scales)],
        {"fused_activation_function": TANH},
        [
            *(result(np.int16, Scales(2**-12), (0,)) for _ in range(4)),
            result(np.int8, scales, (0,)),
        ],
    )
    return tflite_graph(op.name, Graph([op]), note=f"to {units}")


def svdf(inputs: int, filters: int, memory: int, rank: int, kind: str) -> Entry:
    units = filters // rank
    x, output = activations((1, inputs)), result(np.float32)
    rest: list[Any] = [matrix(filters, memory, kind), weights(units)]
    state = variable(np.float32, (1, filters * memory))
    if kind == "int8":
        x, output = activations((1, inputs), np.int8), result(np.int8, Scales(0.02, -128))
        rest = [constant(codes((filters, memory), np.int16) // 16, Scales(1e-4))]
        rest.append(constant(np.zeros(units, np.int32), Scales(1e-7)))
        state = variable(np.int16, (1, filters * memory), Scales(1e-3))
    return tflite(
        "SVDF",
        x,
        matrix(filters, inputs, kind),
        *rest,
        state,
        outputs=[output],
        note=f"to {units} rank {rank} memory {memory} {kind}",
        tolerance=0.05 if kind == "hybrid" else 1e-3,
        rank=rank,
        fused_activation_function=RELU,
    )


def entries() -> Entries:
    yield from onnx_entries()
    for size in SIZES:
        yield from float_layers(size, "float")
    for size in SIZES[0], SIZES[2]:
        yield from float_layers(size, "hybrid")
    yield from map(integer_lstm, SIZES[1:])
    for kind in "float", "hybrid", "int8":
        yield svdf(40, 64, 8, 1, kind)
        yield svdf(256, 1024, 32, 2, kind)
