"""The pieces that exporters leave of a layer are put together again, with the same results."""

import numpy as np
import pytest
from onnx_models import assert_matches, floats, free_model, ints, layer_types, model, node


def pytorch_attention(feed):
    """As `torch.onnx.export` writes `scaled_dot_product_attention`."""
    nodes = [
        node("Reshape", ["key", "merged"], ["matrices"]),
        node("Transpose", ["matrices"], ["swapped"], perm=[0, 2, 1]),
        node("Reshape", ["swapped", "split"], ["columns"]),
        node("Mul", ["query", "root"], ["a"]),
        node("Mul", ["columns", "root"], ["b"]),
        node("MatMul", ["a", "b"], ["scores"]),
        node("Add", ["scores", "mask"], ["masked"]),
        node("Softmax", ["masked"], ["weights"]),
        node("IsNaN", ["weights"], ["is_nan"]),
        node("Where", ["is_nan", "zero", "weights"], ["guarded"]),
        node("MatMul", ["guarded", "value"], ["y"]),
    ]
    constants = {"merged": ints(-1, 19, 4), "split": ints(2, 3, 4, 19)}
    constants |= {"root": np.float32(0.7), "zero": np.float32(0)}
    return model(nodes, feed, constants=constants)


@pytest.mark.parametrize(
    ("name", "index", "value"),
    [
        ("mask", np.s_[1, :7], -np.inf),
        ("mask", np.s_[2], -np.inf),
        ("query", np.s_[0, 1, 2, 3], np.nan),
        ("value", np.s_[0, 1, 2, 3], np.nan),
    ],
)
def test_pytorchs_attention_is_one_layer_and_keeps_its_guard(name, index, value):
    feed = {"query": floats(2, 3, 5, 4), "key": floats(2, 3, 19, 4), "value": floats(2, 3, 19, 6)}
    feed["mask"] = floats(5, 19)
    feed[name][index] = value
    types = layer_types(assert_matches(pytorch_attention(feed), feed))
    assert "Attention" in types
    assert not {"Softmax", "Transpose"} & set(types)


def repeated_heads(name, length):
    """Each of two heads three times, as `repeat_kv` in Hugging Face's models does it."""
    return [
        node("Unsqueeze", [name, "two"], [f"{name}.split"]),
        node("Concat", ["batch", "two", "three", length, "eight"], [f"{name}.spread"], axis=0),
        node("Expand", [f"{name}.split", f"{name}.spread"], [f"{name}.stretched"]),
        node("Concat", ["batch", "six", length, "eight"], [f"{name}.merged"], axis=0),
        node("Reshape", [f"{name}.stretched", f"{name}.merged"], [f"{name}.repeated"], allowzero=1),
    ]


def grouped_attention(feed):
    """With capped scores, and the number of keys taken from the mask."""
    nodes = [
        node("Shape", ["query"], ["batch"], end=1),
        node("Shape", ["mask"], ["length"], start=-1),
        *repeated_heads("key", "length"),
        *repeated_heads("value", "length"),
        node("Transpose", ["key.repeated"], ["columns"], perm=[0, 1, 3, 2]),
        node("Mul", ["query", "root"], ["a"]),
        node("Mul", ["columns", "root"], ["b"]),
        node("MatMul", ["a", "b"], ["scores"]),
        node("Div", ["scores", "cap"], ["shrunk"]),
        node("Tanh", ["shrunk"], ["bent"]),
        node("Mul", ["bent", "cap"], ["capped"]),
        node("Add", ["capped", "mask"], ["masked"]),
        node("Softmax", ["masked"], ["weights"]),
        node("IsNaN", ["weights"], ["is_nan"]),
        node("Where", ["is_nan", "zero", "weights"], ["guarded"]),
        node("MatMul", ["guarded", "value.repeated"], ["y"]),
    ]
    constants = {"two": ints(2), "three": ints(3), "six": ints(6), "eight": ints(8)}
    constants |= {"root": np.float32(0.6), "cap": np.float32(2), "zero": np.float32(0)}
    axes = {key: {0: "batch", 2: "keys"} for key in ["key", "value"]}
    axes |= {"query": {0: "batch", 2: "queries"}, "mask": {0: "queries", 1: "all"}}
    return free_model(nodes, feed, axes, constants=constants)


def grouped_feed(batch, queries, keys, length):
    feed = {name: floats(batch, 2, keys, 8, seed=len(name)) for name in ("key", "value")}
    return feed | {"query": floats(batch, 6, queries, 8), "mask": floats(queries, length)}


def test_repeated_heads_are_read_where_they_lie():
    feeds = [grouped_feed(2, 3, 5, 5), grouped_feed(1, 1, 6, 6), grouped_feed(1, 2, 9, 9)]
    feeds[0]["mask"][1] = -np.inf
    feeds[0]["value"][1, 1, 2, 3] = np.nan
    session = assert_matches(grouped_attention(feeds[0]), *feeds)
    assert "Attention" in layer_types(session)
    assert not {"BroadcastTo", "Transpose", "Activation"} & set(layer_types(session))
    assert not session.explain().simplified_for_each_shape


def test_one_key_that_is_stretched_to_many_is_not_taken_for_a_repeated_head():
    feed = grouped_feed(2, 3, 1, 4)
    session = assert_matches(grouped_attention(feed), grouped_feed(2, 3, 4, 4), feed)
    assert "BroadcastTo" in layer_types(session)


@pytest.mark.parametrize(
    ("bounds", "joining"),
    [
        ([(0, 4, 1), (4, 8, 1)], [node("Concat", ["minus_b", "a"], ["swapped"], axis=-1)]),
        (
            [(0, 8, 2), (1, 8, 2)],
            [
                node("Unsqueeze", ["minus_b", "last"], ["left"]),
                node("Unsqueeze", ["a", "last"], ["right"]),
                node("Concat", ["left", "right"], ["pairs"], axis=-1),
                node("Reshape", ["pairs", "flat"], ["swapped"]),
            ],
        ),
    ],
    ids=["halves", "neighbours"],
)
def test_normalised_and_turned_heads_are_two_layers(bounds, joining):
    constants = {"last": ints(-1), "flat": ints(0, 0, 0, 8), "gamma": floats(8)}
    constants |= {"two": np.float32(2), "epsilon": np.float32(0.1)}
    for name, numbers in zip("ab", bounds, strict=True):
        constants |= {f"{name}{index}": ints(number) for index, number in enumerate(numbers)}
    nodes = [
        node("Pow", ["x", "two"], ["squares"]),
        node("ReduceMean", ["squares"], ["power"], axes=[-1]),
        node("Add", ["power", "epsilon"], ["padded"]),
        node("Sqrt", ["padded"], ["root"]),
        node("Reciprocal", ["root"], ["inverse"]),
        node("Mul", ["x", "inverse"], ["unit"]),
        node("Mul", ["gamma", "unit"], ["heads"]),
        *(node("Slice", ["heads", f"{n}0", f"{n}1", "last", f"{n}2"], [n]) for n in "ab"),
        node("Neg", ["b"], ["minus_b"]),
        *joining,
        node("Mul", ["heads", "cos"], ["straight"]),
        node("Mul", ["swapped", "sin"], ["crossed"]),
        node("Add", ["straight", "crossed"], ["y"]),
    ]
    feeds = [
        {"x": floats(2, 3, n, 8), "cos": floats(1, 1, n, 8), "sin": floats(1, 1, n, 8, seed=1)}
        for n in (5, 1, 7)
    ]
    proto = free_model(
        nodes, feeds[0], {key: {2: "tokens"} for key in feeds[0]}, constants=constants
    )
    assert layer_types(assert_matches(proto, *feeds)) == ["RmsNormalization", "RotaryEmbedding"]
