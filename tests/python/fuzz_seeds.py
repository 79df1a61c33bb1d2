"""Writes the fuzzers' seeds: every small model that the importers' tests load, and a few more.

python tests/python/fuzz_seeds.py FOLDER
"""

import hashlib
import io
import os
import struct
import sys
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import pytest

import lamina

TESTS = Path(__file__).parent
FOLDER = Path(sys.argv[1])
SMALL = 16384
# Weights stay compressed only from 65,536 elements, and the weight cache keeps nothing small.
LARGEST = 163840


def save(kind, data):
    is_about_weights = "_compressed.py" in os.environ.get("PYTEST_CURRENT_TEST", "")
    if len(data) <= (LARGEST if is_about_weights else SMALL):
        (FOLDER / kind).mkdir(parents=True, exist_ok=True)
        (FOLDER / kind / hashlib.sha1(data).hexdigest()).write_bytes(data)


def spy_on(owner, name, observer):
    method = getattr(owner, name)

    def observed(*arguments, **options):
        observer(*arguments)
        return method(*arguments, **options)

    setattr(owner, name, observed)


def save_file(_model, source, *_):
    if isinstance(source, bytes):
        save("tflite" if source[4:8] == b"TFL3" else "onnx", source)


def save_with_constant_inputs(model, inputs):
    """The node suite feeds axes and shapes, which a fuzzer's made-up data would seldom fit."""
    frozen = onnx.ModelProto.FromString(model.SerializeToString())
    for port, value in list(zip(frozen.graph.input, inputs, strict=False))[1:]:
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            frozen.graph.initializer.append(onnx.numpy_helper.from_array(value, port.name))
    for output in frozen.graph.output:
        output.ClearField("type")
    save("onnx", frozen.SerializeToString())


def varint(value):
    value %= 1 << 64
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value >> 7)


def message(*fields):
    """Protobuf, from a list of values for each field number in turn."""
    data = b""
    for number, values in enumerate(fields, 1):
        for value in values:
            if isinstance(value, bytes):
                data += varint(number << 3 | 2) + varint(len(value)) + value
            elif isinstance(value, float):
                data += varint(number << 3 | 5) + struct.pack("<f", value)
            else:
                data += varint(number << 3) + varint(int(value))
    return data


def nnapi_message(case):
    """As tests/fuzz/nnapi_fuzzer.cpp reads it."""
    from nnapi_client import CODES, dtype_of

    def operand(described):
        is_model = described["type"] == "MODEL"
        has_value = not is_model and described["lifetime"] in ("constant", "no_value")
        channels = described.get("per_channel")
        return message(
            [CODES[described["type"]]],
            described["dimensions"],
            [float(described.get("scale", 0))],
            [described.get("zero_point", 0)],
            [np.array(described.get("data", []), dtype_of(described)).tobytes()]
            if has_value
            else [],
            [nnapi_message(described["data"])] if is_model else [],
            [channels["channel_dim"]] if channels else [],
            map(float, channels["scales"]) if channels else [],
        )

    steps = [message([CODES[s["op"]]], s["inputs"], s["outputs"]) for s in case["operations"]]
    return message(map(operand, case["operands"]), steps, case["inputs"], case["outputs"])


def save_chains():
    """Runs of layers that CpuAcc fuses, which the operators' own tests never make."""
    from operator_cases.common import F32, Q8, QU8, SAME, bias_for, data, like, out, weights_for
    from operator_cases.images import window_options

    from tools.tflite_builder import Graph, Op, serialize

    rng = np.random.default_rng(0)

    def filtered(name, x, kind, shape):
        weights = weights_for(rng, kind, shape)
        options = window_options(SAME, rng.choice([1, 1, 2], 2), rng.integers(4))
        return Op(name, [x, weights, bias_for(rng, x, weights, 8)], [out(kind)], options)

    pool = window_options(SAME, (2, 2), 0) | {"filter_height": 3, "filter_width": 3}
    makers = [
        lambda x, kind: filtered("CONV_2D", x, kind, (8, 1, 1, 8)),
        lambda x, kind: filtered("CONV_2D", x, kind, (8, 3, 3, 8)),
        lambda x, kind: filtered("DEPTHWISE_CONV_2D", x, kind, (1, 3, 3, 8)),
        lambda x, kind: Op("ADD", [x, x], [out(kind)], {"fused_activation_function": 1}),
        lambda x, kind: Op("HARD_SWISH", [x], [out(kind)]),
        lambda x, _: Op("MAX_POOL_2D", [x], [like(x)], pool),
        lambda x, _: Op("PAD", [x, [[0, 0], [1, 2], [2, 1], [0, 0]]], [like(x)]),
        lambda x, _: Op("RESIZE_BILINEAR", [x, [14, 18]], [like(x)]),
    ]
    for kind, _ in product((F32, Q8, QU8), range(40)):
        x, ops = data(rng, kind, (1, 7, 9, 8)), []
        for maker in rng.choice(makers, 4):
            ops.append(maker(x, kind))
            x = ops[-1].outputs[0]
        save("tflite", serialize(Graph(ops)))


def save_arrays():
    dtypes = ["?", "i1", ">u2", "<f2", ">f4", "<i8", "<f8"]
    for dtype, shape, order, version in product(dtypes, [(), (0, 2), (2, 3, 4)], "CF", (1, 2, 3)):
        file = io.BytesIO()
        np.lib.format.write_array(file, np.ones(shape, dtype, order), (version, 0))
        save("npy", file.getvalue())


class Recorder:
    def pytest_collection_finish(self):
        """By now the tests' own modules can be imported."""
        import nnapi_client
        import test_onnx_node_suite

        spy_on(lamina.Model, "__init__", save_file)
        spy_on(nnapi_client.Client, "model", lambda _, c, *__: save("nnapi", nnapi_message(c)))
        spy_on(
            test_onnx_node_suite,
            "outcome",
            lambda case, _: save_with_constant_inputs(case.model, case.data_sets[0][0]),
        )
        save_chains()
        save_arrays()


if __name__ == "__main__":
    folders = [str(TESTS / name) for name in ("nnapi", "onnx", "tflite")]
    skipped = "not mutated and not damaged and not truncation"
    sys.exit(pytest.main([*folders, "--quiet", "-k", skipped], [Recorder()]))
