"""Attention, and rotary embeddings."""

from typing import Any

import numpy as np
from onnx import helper

from bench.operators.entry import Array, Entries, Entry, codes, noise
from bench.operators.onnx_entry import Input, Stored, onnx, onnx_graph

# Samples, heads, tokens and depth.
Size = tuple[int, int, int, int]
SHORT: Size = (1, 4, 16, 32)
MIDDLE: Size = (2, 6, 128, 64)
LONG: Size = (1, 4, 512, 64)
PAST = 511


def operands(size: Size, groups: int = 0, dtype: type = np.float32, keys: int = 0) -> list[Array]:
    samples, heads, tokens, depth = size
    shared = (samples, groups or heads, keys or tokens, depth)
    return [noise(size, dtype), noise(shared, dtype, seed=1), noise(shared, dtype, seed=2)]


def packed(arrays: list[Array]) -> list[Array]:
    return [x.swapaxes(1, 2).reshape(x.shape[0], x.shape[2], -1) for x in arrays]


def padding(size: Size) -> Array:
    """Whether each sample's keys are in use."""
    return np.asarray(np.arange(size[2]) < np.linspace(0.8, 1, size[0])[:, None] * size[2])


def attention(note: str, *inputs: Input, **attributes: Any) -> Entry:
    return onnx("Attention", *inputs, note=note, opset=24, tolerance=1e-2, **attributes)


def standard_entries() -> Entries:
    for size in SHORT, MIDDLE, LONG:
        samples, heads, tokens, _ = size
        qkv = operands(size)
        visible = np.tri(tokens, dtype=bool) & padding(size)[:, None, None]
        yield attention("", *qkv)
        yield attention("causal", *qkv, is_causal=1)
        yield attention("bool mask", *qkv, visible)
        yield attention("float mask", *qkv, np.where(visible, 0, -np.inf).astype(np.float32))
        yield attention("bias", *qkv, noise((samples, heads, tokens, tokens)))
        yield attention("causal, mask", *qkv, visible, is_causal=1)
        yield attention("", *packed(qkv), q_num_heads=heads, kv_num_heads=heads)
        yield attention("", *operands(size, dtype=np.float16))
    yield attention("", *operands((64, 3, 49, 32)))
    yield attention("", *operands((256, 2, 4, 8)))
    yield attention("softcap", *operands(MIDDLE), softcap=30.0)
    yield attention("lengths", *operands(MIDDLE), None, None, None, np.array([100, 128]))
    yield attention("scores", *operands(MIDDLE), outputs=4, qk_matmul_output_mode=3)
    yield attention("causal", *operands((1, 8, 64, 64), keys=256), is_causal=1)
    for dtype in np.float32, np.float16:
        yield attention("", *operands((1, 8, 1, 64), dtype=dtype, keys=1500))
        for tokens in 1, 16:
            step = operands((1, 16, tokens, 64), 4, dtype)
            past = [noise((1, 4, PAST, 64), dtype, seed=seed) for seed in (3, 4)]
            yield attention("past", *step, None, *past, outputs=3, is_causal=1)
            mask = np.tri(tokens, PAST + tokens, PAST, dtype=bool)
            yield attention("past, mask", *step, mask, *past, outputs=3)


def angles(rows: int, pairs: int, dtype: type = np.float32) -> list[Stored]:
    turns = noise((rows, pairs))
    return [Stored(np.cos(turns).astype(dtype)), Stored(np.sin(turns).astype(dtype))]


def rotary_entries() -> Entries:
    forms: list[tuple[Size, type, dict[str, Any]]] = [
        ((1, 16, 1, 64), np.float32, {}),
        ((1, 16, 256, 64), np.float32, {}),
        ((1, 16, 256, 64), np.float16, {}),
        ((1, 16, 256, 64), np.float32, {"interleaved": 1}),
        ((1, 16, 256, 80), np.float32, {"rotary_embedding_dim": 20}),
    ]
    for size, dtype, attributes in forms:
        tables = angles(512, attributes.get("rotary_embedding_dim", size[3]) // 2, dtype)
        x, positions = noise(size, dtype), np.arange(size[2])[None]
        options = {"note": " ".join(attributes), "num_heads": size[1], **attributes}
        yield onnx("RotaryEmbedding", x, *tables, positions, **options)
        yield onnx("com.microsoft.RotaryEmbedding", *packed([x]), positions, *tables, **options)


def group_query(tokens: int, past: int, dtype: type, note: str = "", **attributes: Any) -> Entry:
    caches = [noise((1, 4, past, 64), dtype, seed=seed) for seed in (3, 4)]
    return onnx(
        "com.microsoft.GroupQueryAttention",
        *packed(operands((1, 16, tokens, 64), 4, dtype)),
        *caches,
        np.array([past + tokens - 1], np.int32),
        np.array(past + tokens, np.int32),
        *angles(1024, 32, dtype),
        note=f"past {past} {note}",
        outputs=3,
        tolerance=1e-2,
        num_heads=16,
        kv_num_heads=4,
        do_rotary=1,
        **attributes,
    )


def contributed_entries() -> Entries:
    for size in SHORT, MIDDLE:
        samples, heads, tokens, depth = size
        qkv, hidden = packed(operands(size)), heads * depth
        bias, mask = Stored(noise((3 * hidden,))), padding(size).astype(np.int32)
        weights = Stored(noise((hidden, 3 * hidden), seed=5) / hidden**0.5)
        name = "com.microsoft.MultiHeadAttention"
        yield onnx(name, *qkv, num_heads=heads)
        yield onnx(name, *qkv, bias, mask, note="bias, padding", num_heads=heads)
        yield onnx(name, *qkv, note="causal", num_heads=heads, unidirectional=1)
        ends = mask.sum(1, dtype=np.int32)
        yield onnx("com.microsoft.Attention", qkv[0], weights, bias, ends, num_heads=heads)
        yield onnx(
            "com.microsoft.QAttention",
            codes((samples, tokens, hidden), np.uint8),
            Stored(codes((hidden, 3 * hidden), np.int8) // 2),
            bias,
            np.array(0.02, np.float32),
            Stored(np.float32(0.02 / hidden**0.5)),
            mask,
            np.array(128, np.uint8),
            num_heads=heads,
        )
    past = [noise((1, 8, PAST, 64), seed=seed) for seed in (3, 4)]
    step = packed(operands((1, 8, 1, 64)))
    yield onnx(name, *step, None, None, None, *past, note="past", outputs=3, num_heads=8)
    for dtype in np.float32, np.float16:
        yield group_query(1, PAST, dtype)
        yield group_query(128, 0, dtype)
    yield group_query(256, 0, np.float32, "window", local_window_size=64)


def linear_entries() -> Entries:
    for size in (1, 8, 1, 128), (1, 4, 64, 32), (1, 8, 64, 128):
        samples, heads, tokens, depth = size
        query, key, value = packed(operands(size))
        each = (samples, tokens, heads)
        for rule in "gated_delta", "gated", "linear":
            inputs: dict[str, Input] = {
                "q": query,
                "k": key / np.float32(2 * depth**0.5),
                "v": value,
                "state": noise((samples, heads, depth, depth)),
            }
            if rule != "linear":
                inputs["decay"] = noise(key.shape if rule == "gated" else each, low=-1, high=0)
            if rule == "gated_delta":
                inputs["rate"] = noise(each, low=0, high=1)
            node = helper.make_node(
                "LinearAttention",
                list(inputs),
                ["y", "next"],
                domain="com.microsoft",
                q_num_heads=heads,
                kv_num_heads=heads,
                update_rule=rule,
            )
            yield onnx_graph("com.microsoft.LinearAttention", [node], inputs, node.output, rule)


def entries() -> Entries:
    yield from standard_entries()
    yield from rotary_entries()
    yield from contributed_entries()
    yield from linear_entries()
