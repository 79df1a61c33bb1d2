"""Writes TFLite files through LiteRT's own schema.

x = fed(np.ones((1, 4), np.float32))
relu = Op("RELU", [x], [result(np.float32)])
data = serialize(Graph([relu]))
"""

from dataclasses import dataclass, field, replace
from typing import Any

import flatbuffers
import numpy as np
import numpy.typing as npt
from ai_edge_litert import schema_py_generated as schema


@dataclass(frozen=True)
class Scales:
    scale: Any
    zero_point: Any = 0
    axis: int = 0


@dataclass(eq=False)
class Tensor:
    """`type` is the schema's name. `role` is "fed", "constant", "variable" or "result"."""

    type: str
    shape: tuple[int, ...] = ()
    role: str = "result"
    values: Any = None
    scales: Scales | None = None
    signature: tuple[int, ...] | None = None
    sparsity: object = None
    name: str | None = None


def type_name(dtype: npt.DTypeLike) -> str:
    return dtype if isinstance(dtype, str) else np.dtype(dtype).name.upper()


def as_array(values: npt.ArrayLike) -> npt.NDArray[Any]:
    """Python's numbers become int32 or float32."""
    if isinstance(values, np.ndarray | np.generic):
        return np.asarray(values)
    array = np.asarray(values)
    if array.dtype == np.bool_:
        return array
    return array.astype(np.float32 if array.dtype.kind == "f" and array.size else np.int32)


def fed(values: npt.ArrayLike, scales: Scales | None = None, **fields: Any) -> Tensor:
    """An input of the graph, with the values to run it on."""
    array = as_array(values)
    return Tensor(type_name(array.dtype), array.shape, "fed", array, scales, **fields)


def constant(values: npt.ArrayLike, scales: Scales | None = None, **fields: Any) -> Tensor:
    return replace(fed(values, scales, **fields), role="constant")


def variable(dtype: npt.DTypeLike, shape: tuple[int, ...], scales: Scales | None = None) -> Tensor:
    return Tensor(type_name(dtype), shape, "variable", scales=scales)


def result(
    dtype: npt.DTypeLike, scales: Scales | None = None, shape: tuple[int, ...] = (), **fields: Any
) -> Tensor:
    """Both engines infer shapes, so by default none is stored."""
    return Tensor(type_name(dtype), shape, scales=scales, **fields)


@dataclass
class Op:
    """An input is a `Tensor`, None if absent, or the values of a constant.

    `options` has the schema's field names. A name outside the schema is a custom operator, whose
    `options` are bytes.
    """

    name: str
    inputs: list[Any]
    outputs: list[Tensor]
    options: dict[str, Any] | bytes = field(default_factory=dict)
    intermediates: list[Tensor] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.inputs = [
            x if x is None or isinstance(x, Tensor) else constant(x) for x in self.inputs
        ]


@dataclass
class Graph:
    """By default the inputs are the fed tensors, and the outputs are the last operator's."""

    ops: list[Op]
    inputs: Any = None
    outputs: Any = None

    def __post_init__(self) -> None:
        if self.inputs is None:
            read = dict.fromkeys(x for op in self.ops for x in op.inputs)
            self.inputs = [x for x in read if x is not None and x.role == "fed"]
        if self.outputs is None:
            self.outputs = self.ops[-1].outputs

    def tensors(self) -> list[Tensor]:
        used = [x for op in self.ops for x in (*op.inputs, *op.outputs, *op.intermediates)]
        return [x for x in dict.fromkeys([*self.inputs, *used, *self.outputs]) if x is not None]


def combiner(name: str | None, dtype: npt.DTypeLike) -> Graph:
    """A StableHLO window's or scatter's subgraph. Without a name, it gives its second input."""
    a, b = result(dtype), result(dtype)
    if name is None:
        return Graph([], [a, b], [b])
    return Graph([Op(name, [a, b], [result(dtype)])], [a, b])


# The operators whose options are not simply named after them.
OPTIONS_OF = {
    "Pool2D": "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
    "Reducer": "MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM",
    "Conv3D": "CONV_3D_TRANSPOSE",
    "Random": "MULTINOMIAL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM",
    "L2Norm": "L2_NORMALIZATION",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
}


def options_table(operator: str) -> str:
    plain = operator.replace("_", "").lower() + "options"
    for table, operators in OPTIONS_OF.items():
        if operator in operators.split():
            return table + "Options"
    names: list[str] = [*vars(schema.BuiltinOptions), *vars(schema.BuiltinOptions2)]
    return next(name for name in names if name.lower() == plain)


def camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


def table(name: str, /, **fields: Any) -> Any:
    made = getattr(schema, name + "T")()
    for key, value in fields.items():
        assert hasattr(made, camel(key)), f"{name} has no field {key}"
        setattr(made, camel(key), value)
    return made


def index_vector(values: Any, width: int) -> tuple[int, Any]:
    name = {8: "Uint8Vector", 16: "Uint16Vector", 32: "Int32Vector"}[width]
    return getattr(schema.SparseIndexVector, name), table(name, values=[int(v) for v in values])


def sparse(
    dense: Tensor, order: list[int], compressed: set[int], blocks: dict[int, int], width: int
) -> Tensor:
    """`dense` with the levels in `compressed` stored by index. `blocks` maps axes to sizes."""
    array = dense.values
    for axis, size in blocks.items():
        divided = (*array.shape[:axis], -1, size, *array.shape[axis + 1 :])
        array = np.moveaxis(array.reshape(divided), axis + 1, -1)
    entries, levels = [array.transpose(order)], []
    for level, extent in enumerate(entries[0].shape):
        if level not in compressed:
            levels.append(table("DimensionMetadata", dense_size=extent))
            entries = [part for entry in entries for part in entry]
            continue
        kept = [[i for i in range(extent) if entry[i].any()] for entry in entries]
        made = table("DimensionMetadata", format=schema.DimensionType.SPARSE_CSR)
        bounds = np.cumsum([0, *map(len, kept)])
        made.arraySegmentsType, made.arraySegments = index_vector(bounds, width)
        made.arrayIndicesType, made.arrayIndices = index_vector(np.concatenate(kept), width)
        levels.append(made)
        entries = [entry[i] for entry, row in zip(entries, kept, strict=True) for i in row]
    sparsity = table(
        "SparsityParameters", traversal_order=order, block_map=list(blocks), dim_metadata=levels
    )
    return replace(dense, values=np.array(entries, array.dtype), sparsity=sparsity)


def tensor_table(model: Any, tensor: Tensor, index: int) -> Any:
    made = table(
        "Tensor",
        name=tensor.name or f"t{index}",
        type=getattr(schema.TensorType, tensor.type),
        shape=list(tensor.shape),
        shape_signature=tensor.signature and list(tensor.signature),
        is_variable=tensor.role == "variable",
        sparsity=tensor.sparsity,
    )
    if tensor.scales:
        scale = np.atleast_1d(np.asarray(tensor.scales.scale, np.float32))
        made.quantization = table(
            "QuantizationParameters",
            scale=scale,
            zero_point=np.broadcast_to(tensor.scales.zero_point, scale.shape).astype(np.int64),
            quantized_dimension=tensor.scales.axis,
        )
    if tensor.role == "constant":
        made.buffer = len(model.buffers)
        model.buffers.append(table("Buffer", data=np.frombuffer(tensor.values.tobytes(), np.uint8)))
    return made


def operator_table(model: Any, op: Op, index_of: dict[Tensor, int]) -> Any:
    code = getattr(schema.BuiltinOperator, op.name, schema.BuiltinOperator.CUSTOM)
    is_custom = code == schema.BuiltinOperator.CUSTOM
    model.operatorCodes.append(
        table(
            "OperatorCode",
            builtin_code=code,
            deprecated_builtin_code=min(code, 127),
            custom_code=op.name if is_custom else None,
            version=2 if op.name == "BROADCAST_TO" else 1,  # It has no version 1.
        )
    )
    made = table(
        "Operator",
        opcode_index=len(model.operatorCodes) - 1,
        inputs=[-1 if x is None else index_of[x] for x in op.inputs],
        outputs=[index_of[x] for x in op.outputs],
        intermediates=[index_of[x] for x in op.intermediates] or None,
    )
    if is_custom:
        made.customOptions = list(op.options or b"")
    elif isinstance(op.options, dict) and op.options:
        name = options_table(op.name)
        if hasattr(schema.BuiltinOptions, name):
            made.builtinOptionsType = getattr(schema.BuiltinOptions, name)
            made.builtinOptions = table(name, **op.options)
        else:
            made.builtinOptions2Type = getattr(schema.BuiltinOptions2, name)
            made.builtinOptions2 = table(name, **op.options)
    return made


def model_table(*graphs: Graph) -> Any:
    """The file as LiteRT's objects, for a test to alter before `pack`."""
    model = table("Model", version=3, operator_codes=[], subgraphs=[], buffers=[table("Buffer")])
    for graph in graphs:
        index_of = {tensor: index for index, tensor in enumerate(graph.tensors())}
        model.subgraphs.append(
            table(
                "SubGraph",
                tensors=[tensor_table(model, x, index) for x, index in index_of.items()],
                inputs=[index_of[x] for x in graph.inputs],
                outputs=[index_of[x] for x in graph.outputs],
                operators=[operator_table(model, op, index_of) for op in graph.ops],
            )
        )
    return model


def pack(model: Any) -> bytes:
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def serialize(*graphs: Graph) -> bytes:
    """The bytes of a file whose first graph is the main one."""
    return pack(model_table(*graphs))
