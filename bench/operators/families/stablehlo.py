"""StableHLO's windows, blocks and calls. Its arithmetic is with the other elementwise operators."""

from typing import Any

import numpy as np

from bench.operators.entry import Entries, Entry, noise
from bench.operators.tflite_entry import tflite, tflite_graph
from tools.tflite_builder import Graph, Op, combiner, fed, result

Shape = tuple[int, ...]


def windows(
    shape: Shape, body: str, sizes: list[int], strides: list[int], padding: list[int], dtype: Any
) -> Entry:
    ones = [1] * len(shape)
    options = {
        "window_dimensions": sizes,
        "window_strides": strides,
        "base_dilations": ones,
        "window_dilations": ones,
        "padding": padding,
        "body_subgraph_index": 1,
    }
    initial = np.asarray({"ADD": 0, "MAXIMUM": -np.inf, "MINIMUM": 99}[body], dtype)
    op = Op(
        "STABLEHLO_REDUCE_WINDOW", [fed(noise(shape, dtype)), initial], [result(dtype)], options
    )
    note = f"{body} of {'x'.join(map(str, sizes))}"
    return tflite_graph(op.name, Graph([op]), combiner(body, dtype), note=note)


def window_entries() -> Entries:
    same = [0, 0, 1, 1, 1, 1, 0, 0]
    for shape in (1, 8, 8, 4), (1, 56, 56, 32), (1, 128, 128, 1):
        for body in "ADD", "MAXIMUM", "MINIMUM":
            yield windows(shape, body, [1, 3, 3, 1], [1, 2, 2, 1], same, np.float32)
    yield windows((1, 32, 56, 56), "MAXIMUM", [1, 1, 2, 2], [1, 1, 2, 2], [0] * 8, np.float32)
    yield windows((1, 28, 28, 64), "ADD", [1, 28, 28, 1], [1] * 4, [0] * 8, np.float32)
    for dtype in np.float32, np.int32:
        yield windows((8, 256), "ADD", [1, 256], [1, 1], [0, 0, 255, 0], dtype)
    for shape in (1, 8, 8, 4), (1, 56, 56, 32):
        for function, name in (1, "sum"), (4, "maximum"):
            lists = (np.array(each) for each in ([1, 2, 2, 1], [1, 2, 2, 1], [1] * 4))
            x = fed(noise(shape))
            yield tflite(
                "REDUCE_WINDOW", x, np.float32(0), *lists, note=name, reduce_function=function
            )


def corners(count: int, extents: Shape) -> Any:
    columns = [noise((count,), np.int32, 0, extent, seed) for seed, extent in enumerate(extents)]
    return fed(np.stack(columns, axis=1))


def block_entries() -> Entries:
    # The operand, the number of blocks, and the axes along which they are one element long.
    for shape, count, axes in (
        ((10, 8), 4, [0]),
        ((4000, 256), 64, [0]),
        ((64, 500), 100, [1]),
        ((300, 300), 5000, [0, 1]),
    ):
        x, at = fed(noise(shape)), corners(count, tuple(shape[axis] for axis in axes))
        block = [extent for axis, extent in enumerate(shape) if axis not in axes]
        inner, note = list(range(1, 1 + len(block))), f"along {axes}"
        yield tflite(
            "STABLEHLO_GATHER",
            x,
            at,
            outputs=[result(np.float32, shape=(count, *block))],
            note=note,
            offset_dims=inner,
            collapsed_slice_dims=axes,
            start_index_map=axes,
            index_vector_dim=1,
            slice_sizes=[1 if axis in axes else extent for axis, extent in enumerate(shape)],
        )
        options = {
            "update_window_dims": inner,
            "inserted_window_dims": axes,
            "scatter_dims_to_operand_dims": axes,
            "index_vector_dim": 1,
            "update_computation_subgraph_index": 1,
        }
        updates = fed(noise((count, *block), seed=1))
        op = Op("STABLEHLO_SCATTER", [x, at, updates], [result(np.float32)], options)
        for body in None, "STABLEHLO_ADD":
            graphs = Graph([op]), combiner(body, np.float32)
            yield tflite_graph(op.name, *graphs, note=f"{note} {'adding' if body else 'setting'}")


def pad_entries() -> Entries:
    for shape in (1, 8, 8, 4), (1, 56, 56, 32):
        for edge, gap in (1, 0), (-1, 0), (1, 1):
            yield tflite(
                "STABLEHLO_PAD",
                fed(noise(shape)),
                np.float32(0),
                note=f"by {edge}, with gaps of {gap}",
                edge_padding_low=[0, edge, edge, 0],
                edge_padding_high=[0, 1, 1, 0],
                interior_padding=[0, gap, gap, 0],
            )


def swish(shape: Shape) -> Graph:
    x, gate, y = (result(np.float32, shape=shape) for _ in range(3))
    options = {"fused_activation_function": 0}
    return Graph([Op("LOGISTIC", [x], [gate]), Op("MUL", [x, gate], [y], options)], [x])


def call_entries() -> Entries:
    for shape in (1, 64), (128, 1536):
        x, y = fed(noise(shape)), result(np.float32, shape=shape)
        options = {
            "name": "example.swish",
            "decomposition_subgraph_index": 1,
            "composite_attributes": [0, 0, 1, 0, 0, 36, 1],  # An empty map.
        }
        op = Op("STABLEHLO_COMPOSITE", [x], [y], options)
        yield tflite_graph(op.name, Graph([op]), swish(shape))
        op = Op("STABLEHLO_CASE", [fed(1), x], [y], {"branch_subgraph_indices": [1, 2, 3]})
        note = "x".join(map(str, shape))
        yield tflite_graph(op.name, Graph([op]), *(swish(shape) for _ in range(3)), note=note)


def entries() -> Entries:
    yield from window_entries()
    yield from block_entries()
    yield from pad_entries()
    yield from call_entries()
