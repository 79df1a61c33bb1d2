"""Entries that are ONNX files."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
from onnx import NodeProto, helper, numpy_helper

from bench.operators.entry import Array, Entry, describe

OPSET = 23


@dataclass(frozen=True)
class Stored:
    """An input that is an initializer."""

    values: npt.ArrayLike


# An array is fed in each run, and None is an input that is left out.
Input = Array | Stored | None


def onnx_graph(
    operator: str,
    nodes: Sequence[NodeProto],
    inputs: dict[str, Input],
    outputs: Sequence[str],
    note: str = "",
    opset: int = OPSET,
    tolerance: float = 1e-3,
    steps: int = 0,
) -> Entry:
    """For an operator that needs others around it."""
    fed = {name: x for name, x in inputs.items() if isinstance(x, np.ndarray)}

    def write() -> bytes:
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in fed.items()
        ]
        stored = [
            numpy_helper.from_array(np.asarray(x.values), name)
            for name, x in inputs.items()
            if isinstance(x, Stored)
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(nodes, operator, ports, results, stored)
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=11)
        return bytes(model.SerializeToString())

    arrays = list(fed.values())
    return Entry("onnx", operator, describe(arrays, note), write, arrays, tolerance, steps)


def onnx(
    operator: str,
    *inputs: Input,
    note: str = "",
    outputs: int = 1,
    opset: int = OPSET,
    tolerance: float = 1e-3,
    steps: int = 0,
    **attributes: Any,
) -> Entry:
    """One node. Give a contributed operator its domain, as in "com.microsoft.BiasGelu"."""
    domain, _, op_type = operator.rpartition(".")
    names = ["" if x is None else f"x{slot}" for slot, x in enumerate(inputs)]
    results = [f"y{slot}" for slot in range(outputs)]
    node = helper.make_node(op_type, names, results, domain=domain, **attributes)
    named = dict(zip(names, inputs, strict=True))
    return onnx_graph(operator, [node], named, results, note, opset, tolerance, steps)
