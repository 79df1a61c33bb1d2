"""A network as the bytes of an ONNX or a TFLite file."""

from collections.abc import Callable, Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx import TensorProto, helper, numpy_helper

from bench.growth.networks import IMAGE, Network

PERMUTATION = [0, 2, 3, 1]
ONNX_ATTRIBUTES: dict[str, dict[str, Any]] = {
    "Cast": {"to": TensorProto.INT64},
    "Concat": {"axis": 0},
    "MaxPool": {"kernel_shape": [3, 3], "pads": [1] * 4},
    "ReduceMax": {"keepdims": 0},
    "Transpose": {"perm": PERMUTATION},
}
# Each operator's name, and the name and the fields of its options.
STRIDES = {"strideW": 1, "strideH": 1}
TFLITE_OPERATORS: dict[str, tuple[str, str, dict[str, int]]] = {
    "Add": ("ADD", "Add", {}),
    "Cast": ("CAST", "", {}),
    "Concat": ("CONCATENATION", "Concatenation", {}),
    "Conv": ("CONV_2D", "Conv2D", STRIDES),
    "MaxPool": ("MAX_POOL_2D", "Pool2D", {**STRIDES, "filterWidth": 3, "filterHeight": 3}),
    "Mul": ("MUL", "Mul", {}),
    "ReduceMax": ("REDUCE_MAX", "Reducer", {}),
    "Relu": ("RELU", "", {}),
    "Reshape": ("RESHAPE", "", {}),
    "Tanh": ("TANH", "", {}),
    "Transpose": ("TRANSPOSE", "", {}),
}
# What ONNX holds in an attribute, and TFLite in a further input.
TFLITE_OPERANDS = {"ReduceMax": [0, 1, 2, 3], "Transpose": PERMUTATION}


def to_onnx(net: Network) -> bytes:
    def ports(tensors: list[int], shape: Sequence[int] | None) -> list[Any]:
        return [helper.make_tensor_value_info(f"t{t}", TensorProto.FLOAT, shape) for t in tensors]

    nodes = [
        helper.make_node(
            op, [f"t{t}" for t in inputs], [f"t{output}"], **ONNX_ATTRIBUTES.get(op, {})
        )
        for op, inputs, output in net.layers
    ]
    weights = {inputs[1] for op, inputs, _ in net.layers if op == "Conv"}
    constants = [
        numpy_helper.from_array(values.transpose(0, 3, 1, 2) if t in weights else values, f"t{t}")
        for t, values in net.constants.items()
    ]
    graph = helper.make_graph(
        nodes, "g", ports(net.inputs, IMAGE), ports(net.outputs, None), constants
    )
    return bytes(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
    )


def table(kind: str, **fields: Any) -> Any:
    made = getattr(schema, kind + "T")()
    vars(made).update(fields)
    return made


def tflite_operator(op: str, inputs: Sequence[int], output: int) -> Any:
    made = table(
        "Operator", opcodeIndex=list(TFLITE_OPERATORS).index(op), inputs=inputs, outputs=[output]
    )
    _, options, fields = TFLITE_OPERATORS[op]
    if options:
        made.builtinOptionsType = getattr(schema.BuiltinOptions, options + "Options")
        made.builtinOptions = table(options + "Options", **fields)
    return made


def to_tflite(net: Network) -> bytes:
    operands = {op: [net.constant(np.array(values))] for op, values in TFLITE_OPERANDS.items()}
    tensors = [table("Tensor", name=f"t{t}") for t in range(net.tensors)]
    buffers = [table("Buffer")]
    for t in net.integers:
        tensors[t].type = schema.TensorType.INT64
    for t in net.inputs:
        tensors[t].shape = IMAGE
    for t, values in net.constants.items():
        tensors[t].shape, tensors[t].buffer = values.shape, len(buffers)
        buffers.append(table("Buffer", data=np.frombuffer(values.tobytes(), np.uint8)))
    operators = [
        tflite_operator(op, [*ins, *operands.get(op, ())], out) for op, ins, out in net.layers
    ]
    graph = table(
        "SubGraph", tensors=tensors, operators=operators, inputs=net.inputs, outputs=net.outputs
    )
    codes = [
        table("OperatorCode", builtinCode=getattr(schema.BuiltinOperator, name))
        for name, _, _ in TFLITE_OPERATORS.values()
    ]
    model = table("Model", version=3, operatorCodes=codes, subgraphs=[graph], buffers=buffers)
    builder = flatbuffers.Builder(1 << 20)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


WRITERS: dict[str, Callable[[Network], bytes]] = {"tflite": to_tflite, "onnx": to_onnx}
