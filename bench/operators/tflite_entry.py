"""Entries that are TFLite files."""

from typing import Any

import numpy as np
import numpy.typing as npt
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from bench.engines import bind_litert
from bench.operators.entry import Entry, codes, describe, noise
from tools.tflite_builder import Graph, Op, Scales, Tensor, fed, model_table, pack, result


def activations(shape: tuple[int, ...], dtype: npt.DTypeLike = np.float32, seed: int = 0) -> Tensor:
    """An input within -2 and 2, which is quantised if its type is an integer of 8 or 16 bits."""
    kind = np.dtype(dtype)
    if kind.kind not in "iu" or kind.itemsize > 2:
        return fed(noise(shape, dtype, seed=seed))
    zero_point = {"int8": -3, "uint8": 125}.get(kind.name, 0)
    return fed(codes(shape, dtype, seed), Scales(4 / 256**kind.itemsize, zero_point))


def tflite_graph(
    operator: str, *graphs: Graph, note: str = "", tolerance: float = 1e-3, steps: int = 1
) -> Entry:
    """For an operator that needs others around it, or subgraphs."""
    arrays = [x.values for x in graphs[0].inputs]

    def write() -> bytes:
        # Converters store every tensor's shape, and XNNPACK goes by them.
        model = model_table(*graphs)
        if graphs[0].outputs and all(x.shape for op in graphs[0].ops for x in op.outputs):
            return pack(model)
        plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        interpreter = Interpreter(model_content=pack(model), experimental_op_resolver_type=plain)
        bind_litert(interpreter, arrays)()
        tensors = model.subgraphs[0].tensors
        for found in interpreter.get_tensor_details():
            if found["index"] < len(tensors):
                tensors[found["index"]].shape = found["shape"].tolist()
        return pack(model)

    is_quantized = any(x.scales for x in graphs[0].outputs)
    return Entry(
        "tflite", operator, describe(arrays, note), write, arrays, tolerance, steps * is_quantized
    )


def tflite(
    operator: str,
    *inputs: Any,
    outputs: list[Tensor] | None = None,
    note: str = "",
    tolerance: float = 1e-3,
    steps: int = 1,
    **options: Any,
) -> Entry:
    """One operator, with inputs as `Op` takes them. Its usual output is like its first input."""
    if outputs is None:
        first = next(x for x in inputs if isinstance(x, Tensor) and x.role == "fed")
        outputs = [result(first.type, first.scales)]
    graph = Graph([Op(operator, list(inputs), outputs, options)])
    return tflite_graph(operator, graph, note=note, tolerance=tolerance, steps=steps)
